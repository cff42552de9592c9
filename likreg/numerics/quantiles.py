"""Quantiles of a sample with frequencies."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from likreg.numerics.arrays import Floats
from likreg.numerics.reductions import ColumnSum

_SIGN = np.uint64(1 << 63)
_BITS = 11  # of an order statistic found by each pass, so that six passes find all 64


def sample_quantiles(values: Floats, counts: Floats, shares: Any) -> Floats:
    """R's quantiles of the values, each repeated `counts` times."""
    if (counts == 1).all():
        return np.quantile(values, shares)
    order = np.argsort(values)
    ends = counts[order].cumsum()
    places = np.column_stack([ends - counts[order], ends - np.minimum(counts[order], 1)]).ravel()
    return np.interp(np.multiply(shares, places[-1]), places, values[order].repeat(2))


def distributed_quantiles(
    total: ColumnSum, shares: Floats, low: float = -np.inf, high: float = np.inf, *, interpolate: bool = True
) -> Floats:
    """R's quantiles, exactly, of a partitioned column's values from `low` to `high`. NaN if it has none.

    This is radix selection: each pass counts the values below some candidates, so no row leaves its partition.
    """

    def count_below(candidates: Any, x: Floats, freq: Floats) -> tuple[Floats, float]:
        inside = (low <= x) & (x <= high)
        bits, freq = x[inside].view(np.uint64), freq[inside]
        keys = np.where(bits < _SIGN, bits | _SIGN, ~bits)  # integers in the floats' order
        if (freq != 1).any():
            freq = freq[np.argsort(keys)]
        cumulative = np.concatenate([[0], np.cumsum(freq)])
        return cumulative[np.searchsorted(np.sort(keys), candidates)], cumulative[-1]

    keys = np.zeros(2 * len(shares), dtype=np.uint64)
    for shift in (*range(64 - _BITS, 0, -_BITS), 0):
        candidates = keys[:, None] + (np.arange(1 << _BITS, dtype=np.uint64) << np.uint64(shift))
        below, n = total(partial(count_below, candidates))
        if n == 0:
            return np.full(len(shares), np.nan)
        rank = (n - 1) * shares
        wanted = np.concatenate([np.floor(rank), np.ceil(rank)])
        keys = candidates[np.arange(len(keys)), (below <= wanted[:, None]).sum(axis=1) - 1]
    lower, upper = np.where(keys < _SIGN, ~keys, keys ^ _SIGN).view(np.float64).reshape(2, -1)
    return lower + (rank % 1) * (upper - lower) if interpolate else lower
