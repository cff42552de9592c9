"""Quantiles by inverting a cdf: a bisection that serves any family, and a short cut for counts with a good guess."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import special

from likreg.families.family import Family, FamilyFunction
from likreg.families.support import at_rows, shape_of
from likreg.numerics.arrays import Array, Floats

_LARGEST = np.float64(1e150).view(np.int64)  # the rank of the furthest y tried, whose square is still finite
_STEPS = 12  # doublings from a guess, after which bisection is the faster


def quantile_from(cdf: FamilyFunction, discrete: bool) -> FamilyFunction:
    """The quantile function of a cdf. It bisects the floats by their rank, which takes 64 steps at any scale."""

    def quantile(q: Array, /, **values: Array) -> Floats:
        high, weights = np.full(shape_of(values, q), _LARGEST), values.get("weights", 1.0)
        low = -high
        with np.errstate(all="ignore"):
            for _ in range(64):
                middle = (low >> 1) + (high >> 1) + (low & high & 1)  # their mean, without overflow
                probability = cdf(y := _from_rank(middle), **values)
                # A formula that was written for the support alone may be NaN outside it.
                reached = np.where(np.isnan(probability), y > 0, probability >= q)
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
                if discrete and np.all((_from_rank(high) - _from_rank(low)) * weights < 0.4):
                    break  # under half a count apart, so rounding finds it
        y = _from_rank(high)
        known = np.isfinite(q + sum(np.where(np.isnan(value), np.nan, 0.0) for value in values.values()))
        return np.where(known, np.rint(y * weights) / weights + 0.0 if discrete else y, np.nan)

    return quantile


def _from_rank(rank: Array) -> Floats:
    """The float that lies `rank` floats from zero: read as integers, the bits of positive floats count upward."""
    return np.copysign(np.asarray(np.abs(rank)).view(np.float64), rank)


def quantiles(family: Family, q: Floats, values: Mapping[str, Array], guess: Floats | None = None) -> Floats:
    """The least response whose cdf reaches q, for each row.

    A count is bracketed by doubling steps from `guess`, by default the normal approximation, and then bisected. That
    takes a few evaluations of the cdf where `family.quantile` takes dozens.
    """
    quantile, cdf, mean, variance = family.require("quantile", "A quantile"), family.cdf, family.mean, family.variance
    if not (family.discrete and cdf and mean and variance) or family.censored_value:
        return quantile(q, **values)
    if guess is None:
        guess = mean(**values) + special.ndtri(q) * np.sqrt(variance(**values))
    trials, rows = np.broadcast_to(values.get("weights", 1.0), len(q)), np.arange(len(q))
    tried = np.floor(np.clip(guess, family.span.low, family.span.high) * trials)
    low, high = np.ceil(family.span.low * trials) - 1, np.full(len(q), np.inf)  # cdf(low) < q <= cdf(high)
    found = np.empty(len(q))
    for step in 2.0 ** np.arange(_STEPS):
        reached = cdf(tried / trials[rows], **at_rows(values, rows)) >= q[rows]
        low, high = np.where(reached, low, tried), np.where(reached, tried, high)
        found[rows], middle, is_open = high / trials[rows], np.floor((low + high) / 2), high - low != 1
        tried = np.where(reached, np.maximum(high - step, middle), np.minimum(low + step, middle))
        rows, low, high, tried = rows[is_open], low[is_open], high[is_open], tried[is_open]
        if not len(rows):
            return found
    found[rows] = quantile(q[rows], **at_rows(values, rows))
    return found
