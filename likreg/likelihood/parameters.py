"""The map from the optimiser's unconstrained vector to labelled parameters on their natural scale."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from likreg.errors import DataError, require_choice
from likreg.families.links import Domain, Link
from likreg.likelihood.tied import MOVES, Ordered, Tied
from likreg.numerics.arrays import Array, Floats, namespace
from likreg.numerics.groups import spans_of

MAX_LINK_STEP = 4.0  # on a log or logit scale, the quadratic model is no guide over a longer step


class Segment(Protocol):
    """Parameters that are transformed together: `size` working coordinates give one natural value for each label."""

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def size(self) -> int:
        """The number of working coordinates."""

    @property
    def bounds(self) -> Any:
        """The open interval (low, high) in which the natural values lie, or a row with one for each."""

    @property
    def has_boundary(self) -> bool:
        """Whether an infinite working coordinate is a legitimate limiting model."""

    @property
    def are_coefficients(self) -> bool:
        """Whether the values are effects on some scale, which `exp=True` turns into ratios."""

    @property
    def intercept(self) -> int | None:
        """The place of the value that only sets a predictor's level, if one does."""

    def natural(self, theta: Array) -> Array:
        """Natural values, along the last axis."""

    def jacobian(self, theta: Floats) -> Floats:
        """The derivative of `natural`, (labels, size)."""

    def working(self, natural: Floats) -> Floats:
        """The inverse of `natural`."""

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        """The limits of the values that reach a boundary along `direction`; NaN for those that do not."""

    def pin(self, place: int, value: float) -> tuple[Floats, float] | None:
        """The constraint `row @ theta = target` that holds one label at `value`; None if it is not linear."""


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A formula's coefficients, beta = transform @ theta.

    Attributes:
        transform: The preconditioner's, (labels, size): upper triangular, but for zero rows at aliased columns.
        n_hidden: The last of them, which belong to smooths.
    """

    labels: Sequence[str]
    transform: Floats
    has_boundary: bool = False
    intercept: int | None = None
    n_hidden: int = 0
    bounds = (-np.inf, np.inf)
    are_coefficients = True

    @property
    def size(self) -> int:
        return self.transform.shape[1]

    def natural(self, theta: Array) -> Array:
        return theta @ self.transform.T

    def jacobian(self, theta: Floats) -> Floats:
        return self.transform

    def working(self, natural: Floats) -> Floats:
        kept = self.transform.any(axis=1)
        return solve_triangular(self.transform[kept], natural[kept], check_finite=False)

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        change = self.transform @ direction
        moves = np.abs(change) > MOVES * (np.abs(self.transform).sum(axis=1) * np.abs(direction).max(initial=0))
        return np.where(moves, np.copysign(np.inf, change), np.nan)

    def pin(self, place: int, value: float) -> tuple[Floats, float]:
        return self.transform[place], value


@dataclass(frozen=True, eq=False)
class Linked:
    """Values inside `domain`, each with a working coordinate of its own: value_j = link.inverse(theta_j)."""

    labels: Sequence[str]
    domain: Domain
    link: Link
    intercept: int | None = None  # 0 for a family's parameter that has no formula

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.domain.low, self.domain.high

    @property
    def has_boundary(self) -> bool:
        return self.link.name != "identity"

    @property
    def are_coefficients(self) -> bool:
        return self.intercept is None and not self.has_boundary

    def natural(self, theta: Array) -> Array:
        return self.link.inverse(theta)

    def jacobian(self, theta: Floats) -> Floats:
        return np.eye(self.size) * self.link.slope(theta)

    def working(self, natural: Floats) -> Floats:
        return np.asarray(self.link.forward(natural), dtype=float)

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        rising = direction * self.link.slope(np.zeros(self.size)) > 0
        return np.where(direction == 0, np.nan, np.where(rising, self.domain.high, self.domain.low))

    def pin(self, place: int, value: float) -> tuple[Floats, float]:
        return np.arange(self.size) == place, float(self.working(np.array([value]))[0])


@dataclass(frozen=True, eq=False)
class Centring:
    """What centring a design against cut points takes from some values: shares * (level @ theta).

    Attributes:
        level: The main predictor at the centre of its columns is `level @ theta`, (size,).
        shares: How much of that each value loses: 1, -1 or 0.
    """

    level: Floats
    shares: Floats

    def taken(self, theta: Array) -> Array:
        """What each value loses, along the last axis."""
        return (theta @ self.level)[..., None] * self.shares


class ParameterMap:
    """The map from theta, (size,), to the natural values, one for each label.

    Attributes:
        segments: Groups of parameters that are transformed together, in order.
        spans: Each segment's working coordinates.
        rows: Each segment's places among the labels.
        n_main: How many of the first labels are the main formula's, and so a fit's `coef`. By default, all.
        main_size: How many of the first working coordinates those take.
        shapes: The shape of each parameter that is an array, by name, if the labels are their elements in order.
        centring: What is added to the segments' values. It is linear, and all that ties one segment to another.
    """

    def __init__(
        self,
        segments: Sequence[Segment],
        main: Sequence[int] | None = None,
        shapes: Mapping[str, tuple[int, ...]] | None = None,
        centring: Centring | None = None,
    ) -> None:
        self.segments, self.shapes, self.centring = tuple(segments), shapes or {}, centring
        self.labels = _unique([label for segment in segments for label in segment.labels])
        self.spans = spans_of([segment.size for segment in segments])
        self.rows = spans_of([len(segment.labels) for segment in segments])
        self.size = self.spans[-1].stop
        self._main = main = range(len(segments)) if main is None else main
        self.n_main, self.main_size = sum(len(segments[k].labels) for k in main), self.spans[main[-1]].stop

    def followed_by(self, segments: Sequence[Segment]) -> ParameterMap:
        """With more segments, which are not main, and have one label for each coordinate."""
        more, centring = (0, sum(segment.size for segment in segments)), self.centring
        centring = centring and Centring(np.pad(centring.level, more), np.pad(centring.shares, more))
        return ParameterMap([*self.segments, *segments], self._main, centring=centring)

    def natural(self, theta: Array) -> Array:
        """Natural values along the last axis, for NumPy or JAX. Aliased coefficients are zero."""
        parts = [segment.natural(theta[..., span]) for segment, span in zip(self.segments, self.spans, strict=True)]
        values = namespace(theta).concatenate(parts, axis=-1)
        return values if self.centring is None else values + self.centring.taken(theta)

    def jacobian(self, theta: Floats) -> Floats:
        """The derivative of the natural values (rows) in the working coordinates (columns)."""
        jacobian = np.zeros((len(self.labels), self.size))
        for segment, rows, span in zip(self.segments, self.rows, self.spans, strict=True):
            jacobian[rows, span] = segment.jacobian(theta[span])
        return jacobian if self.centring is None else jacobian + np.outer(self.centring.shares, self.centring.level)

    def working(self, natural: Floats) -> Floats:
        """Working coordinates of natural values, which must lie inside their domains."""
        theta = self._by_segment(natural)
        return theta if self.centring is None else self._by_segment(natural - self.centring.taken(theta))

    def _by_segment(self, natural: Floats) -> Floats:
        parts = []
        for segment, rows in zip(self.segments, self.rows, strict=True):
            for position in range(rows.start, rows.stop):
                self.require_inside(position, natural[position])
            with np.errstate(all="ignore"):
                parts.append(segment.working(natural[rows]))
            if not np.isfinite(parts[-1]).all():
                raise DataError(f"The values of {', '.join(self.labels[rows])} are too near the edge of their domain.")
        return np.concatenate(parts)

    def require_inside(self, position: int, value: float) -> None:
        """Refuse a value outside a label's domain."""
        low, high = self.bounds[position]
        if not low < value < high:
            raise DataError(f"{self.labels[position]} = {value:g} is not inside its domain, ({low:g}, {high:g}).")

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        """The limits of the natural values that reach a boundary along `direction`; NaN for the others."""
        pairs = zip(self.segments, self.spans, strict=True)
        return np.concatenate([segment.limit(theta[span], direction[span]) for segment, span in pairs])

    def moved_by(self, steps: Floats) -> list[str]:
        """The labels of the coefficients that some column of `steps` changes by more than rounding."""
        jacobian = self.jacobian(np.zeros(self.size))
        moves = np.abs(jacobian @ steps) > 1e-6 * np.outer(np.abs(jacobian).sum(axis=1), np.abs(steps).max(axis=0))
        return [label for label, moved in zip(self.labels, moves.any(axis=1), strict=True) if moved]

    def position(self, label: str) -> int:
        """Where a label stands, or an error that lists the valid ones."""
        require_choice("parameter", label, self.labels)
        return self.labels.index(label)

    def locate(self, position: int) -> tuple[Segment, slice, int]:
        """A label's segment, that segment's working coordinates, and the label's place in it."""
        k = next(k for k, rows in enumerate(self.rows) if position < rows.stop)
        return self.segments[k], self.spans[k], position - self.rows[k].start

    def is_intercept(self, position: int) -> bool:
        """Whether a label only sets the level of a predictor."""
        segment, _, place = self.locate(position)
        return segment.intercept == place

    def pin(self, position: int, value: float) -> tuple[Floats, float] | None:
        """`Segment.pin`, in all the working coordinates."""
        segment, span, place = self.locate(position)
        if (own := segment.pin(place, value)) is None:
            return None
        row = np.zeros(self.size) if self.centring is None else self.centring.shares[position] * self.centring.level
        row[span] += own[0]
        return row, own[1]

    @cached_property
    def bounds(self) -> Floats:
        """Each label's domain, as a row (low, high)."""
        return np.concatenate([np.full((len(s.labels), 2), s.bounds) for s in self.segments])

    @cached_property
    def equalities(self) -> tuple[Floats, Floats]:
        """The rows and targets of `rows @ natural = targets`, which holds at any theta: sums to one, and symmetries."""
        tied = [(s.equalities(), own) for s, own in zip(self.segments, self.rows, strict=True) if isinstance(s, Tied)]
        size = len(self.labels)
        padded = [np.pad(rows, [(0, 0), (own.start, size - own.stop)]) for (rows, _), own in tied]
        return np.vstack([np.empty((0, size)), *padded]), np.concatenate([[], *(targets for (_, targets), _ in tied)])

    @cached_property
    def is_constant(self) -> Array:
        """Which labels have one possible value, as the diagonal of a correlation matrix has."""
        rows = self.equalities[0] != 0
        return rows[rows.sum(axis=1) == 1].any(axis=0)

    @cached_property
    def aliased(self) -> Array:
        """Which labels belong to columns that depend on earlier ones."""
        aliased = np.zeros(len(self.labels), dtype=bool)
        for segment, rows in zip(self.segments, self.rows, strict=True):
            if isinstance(segment, Coefficients):
                aliased[rows] = ~segment.transform.any(axis=1)
        return aliased

    @cached_property
    def hidden(self) -> Array:
        """Which labels belong to the columns of smooths, and so are in no table."""
        hidden = np.zeros(len(self.labels), dtype=bool)
        for segment, rows in zip(self.segments, self.rows, strict=True):
            if isinstance(segment, Coefficients) and segment.n_hidden:
                hidden[rows.stop - segment.n_hidden : rows.stop] = True
        return hidden

    @cached_property
    def is_fixed_effect(self) -> Array:
        """Which labels are the main formula's coefficients, or the cut points that are its intercepts."""
        is_main = np.arange(len(self.labels)) < self.n_main
        return is_main if self.centring is None else is_main | (self.centring.shares != 0)

    @cached_property
    def is_linear(self) -> Array:
        """Which labels' values are linear in the working coordinates."""
        return np.array([isinstance(s, Coefficients) or not s.has_boundary for s in self.segments for _ in s.labels])

    @cached_property
    def has_boundary(self) -> Array:
        """Which working coordinates give a limiting model when they go to infinity."""
        has_boundary = np.zeros(self.size, dtype=bool)
        for segment, span in zip(self.segments, self.spans, strict=True):
            has_boundary[span.start + isinstance(segment, Ordered) : span.stop] = segment.has_boundary
        return has_boundary

    @cached_property
    def max_step(self) -> Floats:
        """The longest step that a solver may take in each working coordinate."""
        return np.where(self.has_boundary, MAX_LINK_STEP, np.inf)


def element_labels(name: str, value: Any) -> tuple[str, ...]:
    """`b[0]`, `b[1]`, ..., or with the labels of a Series or a DataFrame in place of the positions."""
    axes = value.axes if isinstance(value, pd.Series | pd.DataFrame) else map(range, np.shape(value))
    return tuple(f"{name}[{','.join(map(str, index))}]" if index else str(name) for index in product(*axes))


def at_limits(labels: Iterable[str], limits: Floats) -> list[str]:
    """In words, each value whose limit is not NaN, as in "theta = inf"."""
    return [f"{label} = {end:g}" for label, end in zip(labels, limits, strict=True) if not np.isnan(end)]


def _unique(labels: Sequence[str]) -> list[str]:
    """The first use of a name keeps it; a later one goes in parentheses."""
    taken: dict[str, None] = {}
    for label in labels:
        while label in taken:
            label = f"({label})"
        taken[label] = None
    return list(taken)


def truncated(step: Floats, max_step: Floats) -> Floats:
    """The step, shortened in its own direction until no coordinate moves by more than its `max_step`."""
    excess = max((np.abs(step) / max_step).tolist())
    return step / excess if excess > 1 else step
