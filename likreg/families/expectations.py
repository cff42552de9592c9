"""Averages over a family's response, and distances from its mean in standard deviations, at any scale."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from likreg.families.family import Family
from likreg.families.support import at_rows, count
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.counts import Terms, expectation

_TAIL = 1e-15  # the probability that a sum may leave out below its first count, which is below rounding
_PLAIN = 1e50  # a parameter within this factor of one can be raised to any power that a variance has


@np.errstate(all="ignore")
def standardised(family: Family, gap: Array, values: Mapping[str, Array], purpose: str) -> Floats:
    """`gap` over the response's standard deviation, even where the variance is too large or small for a float.

    That far out a variance is a power of the first parameter, so its log is continued along a straight line.
    """
    variance, name = family.require("variance", purpose), family.parameters[0].name
    plain = np.asarray(variance(**values))
    ratio, lost = gap / np.sqrt(plain), ~((plain > 1e-300) & (plain < np.inf))
    if not lost.any():
        return ratio
    size = np.abs(values[name])
    near = np.copysign(np.clip(size, 1 / _PLAIN, _PLAIN), values[name])
    at_near, at_half = (np.log(variance(**{**values, name: point})) for point in (near, near / 2))
    log_variance = at_near + np.round((at_near - at_half) / np.log(2), 10) * np.log(size / np.abs(near))
    far = np.copysign(np.exp(np.log(np.abs(gap)) - log_variance / 2), gap)
    return np.where(gap == 0, 0.0, np.where(lost & np.isfinite(log_variance), far, ratio))


def over_counts(family: Family, values: Mapping[str, Array], n: int, terms: Terms, size: int) -> Floats:
    """Means (q, n) over each row's discrete response, or NaN. `terms` gives the log-density and q functions of y."""
    trials, low = np.broadcast_to(values.get("weights", 1.0), n), np.full(n, family.span.low)
    # A sum starts at a far quantile, unless the least count is likely enough in every row to start there.
    if family.levels is None and family.quantile and not (family.cdf and np.all(family.cdf(low, **values) > 1e-30)):
        low = family.quantile(np.full(n, _TAIL), **values)
    first, high = count(low, trials), family.span.high
    if family.censored_value:
        high = np.minimum(high, family.censored_value(np.full(n, np.inf), **values) + 1 / trials)

    def of_counts(counts: Floats, rows: Array) -> tuple[Floats, Floats]:
        y = counts / trials[rows]
        logs, functions = terms(y, rows)
        if family.censored_value:  # all the counts beyond a censoring bound are one outcome
            own = at_rows(values, rows)
            here, before = (family.censored_value(each, **own) for each in (y, (counts - 1) / trials[rows]))
            logs = np.where((here == before) & (counts > first[rows]), -np.inf, logs)
        return logs, functions

    return expectation(of_counts, first, count(high, trials), size)
