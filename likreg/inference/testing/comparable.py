"""Whether two likelihoods are of the same observations, without which their values cannot be compared."""

from __future__ import annotations

from collections.abc import Callable
from operator import and_

import numpy as np

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.sources.paired import side_by_side
from likreg.sources.protocol import Source


def paired_rows(first: Estimate, second: Estimate) -> Source | None:
    """The second fit's rows with the first's as their twins, if both are regressions of as many rows."""
    one, other = first.regression, second.regression
    if one is None or other is None or one.source.n_rows != other.source.n_rows:
        return None
    return side_by_side(other.source, one.source)


def difference(first: Estimate, second: Estimate, pairs: Source | None) -> str | None:
    """What sets the fits' observations apart, to complete "they have ...", or None. `pairs` is their `paired_rows`."""
    if first.nobs != second.nobs:
        return f"different rows ({first.nobs} and {second.nobs} observations)"
    one, other = first.regression, second.regression
    if one is None or other is None:
        by_moments = any(fit is not None and fit.source.rows is None for fit in (one, other))
        ours, theirs = _observed(first, by_moments), _observed(second, by_moments)
        shared = any(_same(a, b) for a in ours for b in theirs)
        return None if shared or not (ours and theirs) else "different data"
    if pairs is not None and pairs.n_rows == first.nobs:
        same_response = _agree(pairs, _response(one), _response(other))
    else:  # a row with a frequency equals its repeats
        same_response = _same(*_observed(first, by_moments=True), *_observed(second, by_moments=True))
    labels = one.data.response.label, other.data.response.label
    if not same_response and labels[0] != labels[1]:
        return f"different responses ({labels[0]} and {labels[1]})"
    if not same_response or _other_rows_of_one_table(one, other):
        return f"different rows, rows in another order, or other values of {labels[0]} ({first.nobs} observations each)"
    if one.family.response == other.family.response == "binary" and not _same(_trials(one), _trials(other)):
        return "different numbers of trials"
    return None


def have_other_weights(first: Regression, second: Regression, pairs: Source) -> bool:
    """Whether `paired_rows` differ in a frequency or a precision weight."""

    def weights(rows: Rows) -> Floats:
        return np.array([rows.counts, np.broadcast_to(rows.columns.get("weights", 1.0), len(rows))])

    may_differ = first.data.weighted or second.data.weighted or pairs.n_rows < first.nobs
    return may_differ and not _agree(pairs, weights, weights)


def _same(a: Floats, b: Floats) -> bool:
    return a.shape == b.shape and bool(np.array_equal(a, b) or np.allclose(a, b, rtol=1e-12, atol=0))


def _agree(pairs: Source, of_first: Callable[[Rows], Floats], of_second: Callable[[Rows], Floats]) -> bool:
    return pairs.sum(lambda rows: rows.paired is not None and _same(of_first(rows.paired), of_second(rows)), and_)


def _response(likelihood: Regression) -> Callable[[Rows], Floats]:
    levels = likelihood.data.response.levels
    # Families may code the same levels in another order.
    ranks = None if levels is None else np.argsort(np.argsort([str(level) for level in levels]))
    return lambda rows: np.asarray(rows.y) if ranks is None else ranks[np.asarray(rows.y, dtype=int)]


def _moments(values: Floats, counts: Array = 1.0) -> Floats:
    return np.array([(counts * np.abs(values) ** power).sum() for power in (0.5, 1, 2)])


def _observed(estimate: Estimate, by_moments: bool) -> list[Floats]:
    """A regression's response, or all the arrays that a free-form likelihood reads."""
    likelihood = estimate.likelihood
    if not isinstance(likelihood, Regression):
        return [_moments(np.asarray(array)) if by_moments else np.asarray(array) for array in likelihood.arrays]
    response, source = _response(likelihood), likelihood.source
    return [source.sum(lambda rows: _moments(response(rows), rows.counts)) if by_moments else source.gathered(response)]


def _trials(likelihood: Regression) -> Floats:
    return np.array(likelihood.source.sum(lambda rows: rows.total(rows.columns.get("weights", np.ones(len(rows))))))


def _other_rows_of_one_table(first: Regression, second: Regression) -> bool:
    one, other = first.source.rows, second.source.rows
    if one is None or other is None or one.table is None or other.table is None:
        return False
    return one.table.index.equals(other.table.index) and not np.array_equal(one.position, other.position)
