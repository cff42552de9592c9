"""Two likelihoods side by side: whether they have the same observations, and how their parameters correspond."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from operator import and_
from typing import Any, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.errors import LikregError
from likreg.families.freezing import same_density
from likreg.families.probing import with_known_atoms
from likreg.formula.survival import ENTRY
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.column_space import ColumnSpace
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.predictors import Predictor
from likreg.numerics.arrays import Array, Floats
from likreg.sources.memory import MemorySource
from likreg.sources.paired import side_by_side
from likreg.sources.protocol import Source

T = TypeVar("T")
Pointwise = Callable[[Floats, int], Floats]  # from theta and an order: each log-likelihood (0) or score (1)
_SAME = 1e-12  # the relative difference that summing in another order can make


def pair(small: Likelihood, large: Likelihood) -> Pairing:
    """Two regressions are matched by their predictors, and any other two likelihoods by their labels."""
    small, large = (each.latent.regression if each.latent else each for each in (small, large))
    both = isinstance(small, Regression) and isinstance(large, Regression)
    return _Regressions(small, large) if both else Pairing(small, large)


def point_masses(likelihood: Likelihood) -> Callable[[Rows], Floats] | None:
    """For some rows, (2, n): which contribute a probability, and each one's censoring or entry. None if unknown."""
    if likelihood.family is None or likelihood.family.quasi or (family := with_known_atoms(likelihood.family)) is None:
        return None

    def of_rows(rows: Rows) -> Floats:
        y, columns = np.asarray(rows.y), rows.numpy_columns
        seen = y if family.censored_value is None else family.censored_value(y, **columns)
        return np.array(
            np.broadcast_arrays(family.is_atom(y, columns) | np.isnan(y), y - seen + columns.get(ENTRY, 0)), float
        )

    return of_rows


def not_nested(reason: str) -> LikregError:
    return LikregError(f"The first fit is not nested in the second: {reason}. Compare such fits by aic or bic.")


class Pairing:
    """Any two likelihoods. Where nesting matters, `small` is the one that may lie within `large`."""

    def __init__(self, small: Likelihood, large: Likelihood) -> None:
        self.small, self.large = small, large
        self._sources = [each.source for each in (large, small) if isinstance(each, Regression)]

    @property
    def same_density(self) -> bool:
        """Whether equal parameters are known to give equal log-likelihoods."""
        return False

    def difference(self) -> str | None:
        """What sets their observations apart, to complete "they have ...", or None."""
        if self.small.nobs != self.large.nobs:
            return f"different rows ({self.small.nobs} and {self.large.nobs} observations)"
        return self._other_difference()

    def _other_difference(self) -> str | None:
        by_moments = any(source.rows is None for source in self._sources)
        ours, theirs = _observed(self.small, by_moments), _observed(self.large, by_moments)
        shared = any(_same(a, b) for a in ours for b in theirs)
        return None if shared or not (ours and theirs) else "different data"

    def have_other_weights(self) -> bool:
        """Whether some row's frequency or precision weight differs."""
        return False

    def require_row_for_row(self) -> None:
        """Refuse likelihoods that group the same observations into different rows."""
        rows = [source.n_rows for source in self._sources] + [self.small.nobs] * (len(self._sources) < 2)
        if len(set(rows)) > 1:
            raise LikregError(
                "The fits hold their rows differently. Fit both to the same table, with the same weights."
            )

    def translate(self, theta: Floats, otherwise: Floats) -> tuple[Floats, Array]:
        """A point of `small` in the coordinates of `large`, and which of those have no counterpart."""
        point, extra = otherwise.copy(), np.ones(len(otherwise), dtype=bool)
        ours, theirs = self.large.parameters, self.small.parameters
        known = dict(zip(theirs.labels, theirs.natural(theta), strict=True))
        for segment, span in zip(ours.segments, ours.spans, strict=True):
            given = np.array([known.get(label, np.nan) for label in segment.labels])
            if not (segment.has_boundary and np.isnan(given).any()):
                with np.errstate(all="ignore"):
                    found = segment.working(np.nan_to_num(given))
                point[span] = np.where(np.isfinite(found), found, point[span])
                extra[span] = np.isnan(given).any()
        return point, extra

    def towards_boundaries(self, extra: Array) -> list[Floats]:
        """For each extra parameter with a boundary, the direction that raises it by one on its link's scale."""
        bounded = extra & self.large.parameters.has_boundary
        if not self._column_spaces:
            return list(np.eye(len(extra))[bounded])
        directions = []
        for space in self._column_spaces:
            if bounded[span := space.predictor.span].any():
                found = (np.ones(1), 0) if space.predictor.formula is None else space.coordinates_of(lambda _: 1.0)
                directions.append(np.zeros(len(extra)))
                directions[-1][span] = 0 if found is None else found[0]
        return directions

    def on_observations(self, function: Callable[[Pointwise, Pointwise], T], enough: int) -> T:
        """`function` of the `Pointwise` of both, run where the rows live, on all of them or on `enough`."""
        small, large = _pointwise(self.small), _pointwise(self.large)
        if not self._sources:
            return function(partial(small, None), partial(large, None))
        return self._sources[0].gathered(lambda rows: function(partial(small, rows), partial(large, rows)))

    @cached_property
    def _column_spaces(self) -> list[ColumnSpace]:
        each = self.large.predictors.each if isinstance(self.large, Regression) else ()
        absorbs = self.large.parameters.centring is not None
        return [ColumnSpace(predictor, self._rows, absorbs and predictor.parameter.main) for predictor in each]

    @cached_property
    def _rows(self) -> Source:
        return self._sources[0]


class _Regressions(Pairing):
    small: Regression
    large: Regression

    @cached_property
    def _rows(self) -> Source:
        """The rows of `large`, each paired with that of `small`."""
        return side_by_side(self.large.source, self.small.source)

    @property
    def same_density(self) -> bool:
        return same_density(self.small.family, self.large.family)

    def _other_difference(self) -> str | None:
        one, other = self.small, self.large
        if one.source.n_rows == other.source.n_rows == one.nobs:
            same_response = self._agree(_response(one), _response(other))
        else:  # a row with a frequency equals its repeats
            same_response = _same(*_observed(one, by_moments=True), *_observed(other, by_moments=True))
        labels = one.data.response.label, other.data.response.label
        if not same_response and labels[0] != labels[1]:
            return f"different responses ({labels[0]} and {labels[1]})"
        if not same_response or _other_rows_of_one_table(one, other):
            return (
                f"different rows, rows in another order, or other values of {labels[0]} ({one.nobs} observations each)"
            )
        if one.family.response == other.family.response == "binary" and not _same(_trials(one), _trials(other)):
            return "different numbers of trials"
        return self._other_point_masses()

    def _other_point_masses(self) -> str | None:
        """A probability and a density have different units, so their logs cannot be compared."""
        one, other = self.small, self.large
        if self.same_density and not one.family.columns:
            return None
        if (ours := point_masses(one)) is None or (theirs := point_masses(other)) is None:
            return None
        totals = _mass_totals(one, ours), _mass_totals(other, theirs)
        if (counts := [int(total[0, 0]) for total in totals])[0] != counts[1]:
            return (
                f"a probability, not a density, for different observations ({counts[0]:,} and {counts[1]:,} "
                f"of {one.nobs:,})"
            )
        row_for_row = one.source.n_rows == other.source.n_rows == one.nobs
        same = self._agree(ours, theirs) if row_for_row else _same(*totals)
        return None if same else "different censoring or entry, or point masses on different observations"

    def have_other_weights(self) -> bool:
        def weights(rows: Rows) -> Floats:
            return np.array([rows.counts, np.broadcast_to(rows.columns.get("weights", 1.0), len(rows))])

        one, other = self.small, self.large
        may_differ = one.data.weighted or other.data.weighted or one.source.n_rows < one.nobs
        return may_differ and one.source.n_rows == other.source.n_rows and not self._agree(weights, weights)

    def _agree(self, of_small: Callable[[Rows], Floats], of_large: Callable[[Rows], Floats]) -> bool:
        return self._rows.sum(
            lambda rows: (own := _paired(rows)) is not None and _same(of_small(own), of_large(rows)), and_
        )

    def translate(self, theta: Floats, otherwise: Floats) -> tuple[Floats, Array]:
        point, extra = otherwise.copy(), np.ones(len(otherwise), dtype=bool)
        small, centring = self.small.predictors, self.large.predictors.centring
        curves = self.small.data.curve, self.large.data.curve  # their parameters correspond by name, if at all
        mains = [k for k, p in enumerate(small.each) if p.parameter.main and not any(curves)]
        by_name = {p.parameter.name: k for k, p in enumerate(small.each) if k not in mains}
        if any(curves) and not all(curves):
            by_name = {name: k for name, k in by_name.items() if not small.each[k].parameter.main}
        left_over = 0.0  # the constant by which the main predictors differ, which cut points absorb
        for j, space in enumerate(self._column_spaces):
            own, span = space.predictor.parameter, space.predictor.span
            if (k := mains.pop(0) if own.main and mains else by_name.get(own.name)) is None:
                continue
            shift = float(small.origin(k) @ theta) if centring is None else -centring.shares[j] * left_over
            relinking = [False] if small.each[k].parameter.link == own.link else [True, False]
            tries = (_matched(space, small.each[k], theta, shift, relink) for relink in relinking)
            if (matched := next((each for each in tries if each is not None), None)) is None:
                if own.main and curves[0] != curves[1]:
                    continue
                raise not_nested(f"the second's terms and offset for {own.label} cannot reproduce the first's")
            point[span], extra[span], left_over = matched[0], False, left_over + matched[1]
        return point, extra

    def on_observations(self, function: Callable[[Pointwise, Pointwise], T], enough: int) -> T:
        small, large = _pointwise(self.small), _pointwise(self.large)
        sample = self._rows.sample(enough)
        return sample.gathered(lambda rows: function(partial(small, _paired(rows)), partial(large, rows)))


def _paired(rows: Any) -> Any:
    return rows.paired


def _matched(
    space: ColumnSpace, counterpart: Predictor, theta: Floats, shift: float, relink: bool
) -> tuple[Floats, float] | None:
    """The coordinates at which a predictor equals the small model's plus `shift`, through their links if `relink`."""
    link = space.predictor.parameter.link

    def converted(eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return link.forward(counterpart.parameter.link.inverse(eta + shift)) if relink else eta + shift

    if counterpart.formula is None and space.predictor.formula is None:
        constant = converted(theta[counterpart.span])
        return (constant, 0.0) if np.isfinite(constant).all() else None
    return space.coordinates_of(lambda rows: converted(np.asarray(counterpart.value(_paired(rows), theta))))


def _pointwise(likelihood: Likelihood) -> Callable[[Any, Floats, int], Floats]:
    """A `Pointwise` with the rows as its first argument. A regression's holds no data, so it can go to a worker."""
    if not isinstance(likelihood, Regression):
        return lambda _, theta, order: likelihood.row_scores(theta) if order else likelihood.pointwise(theta)
    kernel, predictors = likelihood.kernel, likelihood.predictors

    def terms(rows: Rows, theta: Floats, order: int) -> Floats:
        def per_block(block: Rows, etas: list[Array]) -> Floats:
            found = np.asarray(kernel(block.y, etas, block.columns)[order])
            return predictors.row_scores(block, found) if order else found

        return MemorySource(rows, kernel.size).per_row(predictors.block_function(theta, per_block))

    return terms


def _same(a: Floats, b: Floats) -> bool:
    return a.shape == b.shape and bool(np.array_equal(a, b) or np.allclose(a, b, rtol=_SAME, atol=0, equal_nan=True))


def _response(likelihood: Regression) -> Callable[[Rows], Floats]:
    levels = likelihood.data.response.levels
    # Families may code the same levels in another order.
    ranks = None if levels is None else np.argsort(np.argsort([str(level) for level in levels]))
    return lambda rows: np.asarray(rows.y) if ranks is None else ranks[np.asarray(rows.y, dtype=int)]


def _moments(values: Floats, counts: Array = 1.0) -> Floats:
    return np.array([np.nansum(counts * np.abs(values) ** power) for power in (0.5, 1, 2)])


def _observed(likelihood: Likelihood, by_moments: bool) -> list[Floats]:
    """A regression's response, or all the arrays that another likelihood reads."""
    if not isinstance(likelihood, Regression):
        return [_moments(np.asarray(array)) if by_moments else np.asarray(array) for array in likelihood.arrays]
    response, source = _response(likelihood), likelihood.source
    return [source.sum(lambda rows: _moments(response(rows), rows.counts)) if by_moments else source.gathered(response)]


def _mass_totals(likelihood: Regression, masses: Callable[[Rows], Floats]) -> Floats:
    """Sums that a row with a frequency shares with its repeats. The first is the number of point masses."""
    response = _response(likelihood)

    def totals(rows: Rows) -> Floats:
        is_atom, moved = masses(rows)
        return np.array([_moments(each, rows.counts) for each in (is_atom, is_atom * response(rows), moved)])

    return likelihood.source.sum(totals)


def _trials(likelihood: Regression) -> Floats:
    return np.array(likelihood.source.sum(lambda rows: rows.total(rows.columns.get("weights", np.ones(len(rows))))))


def _other_rows_of_one_table(first: Regression, second: Regression) -> bool:
    one, other = first.source.rows, second.source.rows
    if one is None or other is None or one.table is None or other.table is None:
        return False
    return one.table.index.equals(other.table.index) and not np.array_equal(one.position, other.position)
