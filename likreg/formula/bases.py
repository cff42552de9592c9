"""R's `poly`, `bs` and `ns`: learnt transforms with several columns, of shape (columns, n)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.formula.functions import whole_number
from likreg.formula.penalised_splines import penalised_spline
from likreg.formula.transforms import Transform, mean
from likreg.limits import MAX_DEGREE, MAX_SPLINE_WIDTH
from likreg.numerics.arrays import Floats
from likreg.numerics.quantiles import distributed_quantiles
from likreg.numerics.reductions import ColumnSum, Range

Steps = Sequence[tuple[float, float]]  # the shift and the norm of each step of a three-term recurrence


@dataclass(frozen=True)
class RawPolynomial:
    """x, x², ... up to `degree`."""

    degree: int

    def __call__(self, x: Floats) -> Floats:
        return np.stack([x**k for k in range(1, self.degree + 1)])


@dataclass(frozen=True)
class OrthogonalPolynomial:
    """Polynomials p₁, p₂, ... in u = x - center, divided by √n, which are orthonormal over the n training observations.

    With `steps[k]` = (shift, normₖ) and p₀ = 1: pₖ₊₁ = ((u - shift) pₖ - normₖ₋₁ pₖ₋₁) / normₖ.
    """

    center: float
    steps: Steps
    n: float

    def __call__(self, x: Floats) -> Floats:
        return np.stack(_recurrence(self.steps, x - self.center)[1:]) / np.sqrt(self.n)


@dataclass(frozen=True, eq=False)
class Spline:
    """Linear combinations of B-splines.

    Attributes:
        knots: All knots in order, with each boundary knot repeated `degree + 1` times.
        coefficients: Shape (B-splines, columns).
        degree: Of the polynomial pieces.
        linear_tails: Whether the columns continue past the boundary as lines, or else as the outer pieces.
    """

    knots: Floats
    coefficients: Floats
    degree: int
    linear_tails: bool

    def __call__(self, x: Floats) -> Floats:
        from scipy.interpolate import BSpline

        spline = BSpline(self.knots, self.coefficients, self.degree)
        if not self.linear_tails:
            return spline(x).T
        inside = np.clip(x, self.knots[0], self.knots[-1])
        basis, outside = spline(inside), np.flatnonzero(inside != x)
        basis[outside] += (x - inside)[outside, None] * spline(inside[outside], nu=1)
        return basis.T

    def slopes(self, x: Floats) -> Floats:
        """The columns' slopes in x. A knot may be a corner, so there those of both sides are averaged."""
        from scipy.interpolate import BSpline

        spline = BSpline(self.knots, self.coefficients, self.degree)
        slopes = spline(np.clip(x, self.knots[0], self.knots[-1]) if self.linear_tails else x, nu=1)
        on = np.isin(x, self.knots)
        slopes[on] = (slopes[on] + spline(np.nextafter(x[on], -np.inf), nu=1)) / 2
        return slopes.T


def poly(total: ColumnSum, degree: Any = 1, raw: Any = False) -> Transform:
    """Orthogonal polynomials by the Stieltjes procedure, which takes one pass for each degree."""
    degree = whole_number(degree, "the degree", 1, MAX_DEGREE)
    if raw:
        return RawPolynomial(degree)
    n, n_distinct = _count_distinct(total, degree + 1)
    if n_distinct <= degree:
        raise DataError(f"the degree must be less than the number of distinct values, {n_distinct}")
    center = mean(total).value

    def moments(steps: Steps, x: Floats, freq: Floats) -> tuple[Any, Any]:
        squares = freq * _recurrence(steps, x - center)[-1] ** 2
        return squares.sum(), squares @ (x - center)

    steps: list[tuple[float, float]] = []
    shift = total(partial(moments, []))[1] / n
    for _ in range(degree):
        squares, first_moment = total(partial(moments, [*steps, (shift, 1.0)]))
        steps.append((float(shift), float(np.sqrt(squares / n))))
        shift = first_moment / squares
    return OrthogonalPolynomial(center, tuple(steps), float(n))


def bs(
    total: ColumnSum,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    boundary_knots: Any = None,
) -> Spline:
    """B-splines, with inner knots at quantiles unless they are given."""
    degree = whole_number(degree, "the degree", 1, MAX_DEGREE)
    knots = _knots(total, degree, degree + 1, intercept, df, knots, boundary_knots)
    return Spline(knots, np.eye(len(knots) - degree - 1)[:, int(not intercept) :], degree, False)


def ns(
    total: ColumnSum, df: Any = None, knots: Any = None, intercept: Any = False, boundary_knots: Any = None
) -> Spline:
    """Natural cubic splines: the combinations of B-splines with no curvature at the boundary knots."""
    from scipy.interpolate import BSpline

    knots = _knots(total, 3, 2, intercept, df, knots, boundary_knots)
    columns = np.eye(len(knots) - 4)[:, int(not intercept) :]
    curvature_at_ends = BSpline(knots, columns, 3)(knots[[0, -1]], nu=2)
    return Spline(knots, columns @ np.linalg.qr(curvature_at_ends.T, mode="complete").Q[:, 2:], 3, True)


def _recurrence(steps: Steps, u: Floats) -> list[Floats]:
    """p₀, p₁, ... of `OrthogonalPolynomial`."""
    columns, last_norm = [np.zeros(len(u)), np.ones(len(u))], 0.0
    for shift, norm in steps:
        columns.append(((u - shift) * columns[-1] - last_norm * columns[-2]) / norm)
        last_norm = norm
    return columns[1:]


def _knots(total: ColumnSum, degree: int, order: int, intercept: Any, df: Any, knots: Any, boundary: Any) -> Floats:
    """All knots, the boundary ones repeated. `order` is the basis's width with an intercept and no inner knots."""
    fewest = order - (not intercept)
    ends = total(lambda x, _: Range.of(x)) if boundary is None else Range.of(np.asarray(boundary, dtype=float))
    low, high = ends.low, ends.high
    if knots is None:
        n_inner = 0 if df is None else whole_number(df, "df", fewest, MAX_SPLINE_WIDTH) - fewest
        knots = distributed_quantiles(total, np.linspace(0, 1, n_inner + 2)[1:-1], low, high) if n_inner else []
        if np.isnan(knots).any():
            raise DataError("no value lies between the boundary knots")
        if n_inner and (knots[0] == low or knots[-1] == high or (knots[degree:] == knots[:-degree]).any()):
            if (n_distinct := _count_distinct(total, n_inner + degree + 1)[1]) < (needed := n_inner + order):
                raise DataError(f"df={df:g} needs {needed} distinct values, but there are {n_distinct}. Lower df")
            knots = _untied(total, knots, low, high)
    inner = np.sort(np.asarray(knots, dtype=float).ravel())
    whole_number(len(inner), "the number of knots", 0, MAX_SPLINE_WIDTH - fewest)
    if not (-np.inf < low < high < np.inf and np.all((low < inner) & (inner < high))):
        raise DataError(f"the knots {inner.tolist()} must lie strictly between {low:g} and {high:g}")
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])


def _untied(total: ColumnSum, knots: Floats, low: float, high: float) -> Floats:
    """As many distinct knots strictly between the ends, for quantiles that fell on an end or on each other."""
    kept = np.unique(knots[(low < knots) & (knots < high)])
    if len(kept):  # R's rule: a knot on an end moves an eighth of the way to the next knot
        moved = np.unique(np.clip(knots, low + (kept[0] - low) / 8, high - (high - kept[-1]) / 8))
        if len(moved) == len(knots):
            return moved

    def of_other_values(function: Callable[[Floats, Floats], Any]) -> Any:
        taken = [low, *kept, high]
        return total(lambda x, freq: function(x, freq * ~np.isin(x, taken)))

    while n_left := len(knots) - len(kept):
        more = distributed_quantiles(of_other_values, np.linspace(0, 1, n_left + 2)[1:-1], low, high, interpolate=False)
        if np.isnan(more).any():
            raise DataError("too few distinct values lie between the boundary knots. Lower df")
        kept = np.union1d(kept, more)
    return kept


def _count_distinct(total: ColumnSum, enough: int) -> tuple[float, int]:
    """The number of observations, and that of distinct values, which is exact up to `enough`."""
    n, lowest = total(lambda x, freq: (freq.sum(), [np.unique(x)[:enough]]))
    return n, len(np.unique(np.concatenate(lowest)))


BASES: dict[str, Callable[..., Transform]] = {"poly": poly, "bs": bs, "ns": ns, "s": penalised_spline}
