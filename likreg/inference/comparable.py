"""Whether two likelihoods are of the same observations, without which their values cannot be compared."""

from __future__ import annotations

import numpy as np

from likreg.arrays import Floats
from likreg.data.rows import Rows
from likreg.inference.estimate import Estimate
from likreg.likelihood.regression import Regression


def difference(first: Estimate, second: Estimate) -> str | None:
    """What sets the fits' observations apart, to complete "they have ...", or None if nothing does."""
    if first.nobs != second.nobs:
        return f"different rows ({first.nobs} and {second.nobs} observations)"
    one, other = first.regression, second.regression
    if one is None or other is None:
        shared = any(_same(a, b) for a in _observed(first) for b in _observed(second))
        return None if shared or not (_observed(first) and _observed(second)) else "different data"
    by_moments = not (_is_listed(one) and _is_listed(other))
    same_response = _same(_observed(first, by_moments)[0], _observed(second, by_moments)[0])
    labels = one.data.response.label, other.data.response.label
    if not same_response and labels[0] != labels[1]:
        return f"different responses ({labels[0]} and {labels[1]})"
    if not same_response or _other_rows_of_one_table(one, other):
        return f"different rows, or other values of {labels[0]} ({first.nobs} observations each)"
    if one.family.response == other.family.response == "binary" and not _same(_trials(one), _trials(other)):
        return "different numbers of trials"
    return None


def _same(a: Floats, b: Floats) -> bool:
    return a.shape == b.shape and bool(np.allclose(a, b, rtol=1e-12, atol=0))


def _observed(estimate: Estimate, by_moments: bool = False) -> list[Floats]:
    """A regression's response, or all the arrays that a free-form likelihood reads."""
    likelihood = estimate.likelihood
    if not isinstance(likelihood, Regression):
        return [np.asarray(array) for array in likelihood.arrays]
    levels = likelihood.data.response.levels
    # Families may code the same levels in another order.
    ranks = None if levels is None else np.argsort(np.argsort([str(level) for level in levels]))

    def response(rows: Rows) -> Floats:
        return np.asarray(rows.y) if ranks is None else ranks[np.asarray(rows.y, dtype=int)]

    def moments(rows: Rows) -> Floats:
        return np.array([rows.total(np.abs(response(rows)) ** power) for power in (0.5, 1, 2)])

    rows = getattr(likelihood.source, "rows", None)
    return [likelihood.source.sum(moments) if rows is None or by_moments else response(rows)]


def _is_listed(likelihood: Regression) -> bool:
    """Whether there is a row at hand for each observation."""
    return hasattr(likelihood.source, "rows") and likelihood.source.n_rows == likelihood.nobs


def _trials(likelihood: Regression) -> Floats:
    return np.array(likelihood.source.sum(lambda rows: rows.total(rows.columns.get("weights", np.ones(len(rows))))))


def _other_rows_of_one_table(first: Regression, second: Regression) -> bool:
    one, other = (getattr(likelihood.source, "rows", None) for likelihood in (first, second))
    if one is None or other is None or one.table is None or other.table is None:
        return False
    return one.table.index.equals(other.table.index) and not np.array_equal(one.position, other.position)
