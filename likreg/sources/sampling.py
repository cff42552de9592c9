"""A weighted sample of rows, whose likelihood is nearly that of them all."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Indicator
from likreg.numerics.arrays import Array, Floats

_PILOT, _PILOT_HIGHEST = 8192, 32  # the most rows that locate an upper quantile of the response, and those above it
_FAR_OUT = 4.0  # interquartile ranges above the upper quartile, which a normal response does not reach
_PER_LEVEL = 100  # rows of a factor's level that show its information to a tenth
_GLANCE = 17  # every such row shows whether a factor has rare levels. It is prime, so that few cycles share it.


def subsampled(rows: Rows, size: int) -> Rows:
    """`size` rows, weighted to stand for all (Horvitz and Thompson, 1952).

    Most come at random, one from each of many equal runs, so that neither sorting nor cycles bias the sample. The rows
    of a long upper tail are all taken: a few large counts, or rare events, can hold most of the information.
    Those of a factor's rare levels are taken more often than the rest.
    """
    if len(rows) <= size:
        return rows
    apart, chances = _with_rare_levels(rows, size, _highest(rows, size))
    is_taken = _uniform(size).take(np.arange(len(apart)), mode="wrap") < chances
    count = size - np.count_nonzero(is_taken)
    runs, order = np.full(count, (len(rows) - len(apart)) / count), np.arange(count)
    drawn = ((order + _uniform(size)[size - count :]) * runs).astype(np.intp)
    drawn = np.maximum.accumulate(drawn - order) + order  # a row that two runs share is taken once, and then the next
    if len(apart):
        drawn += np.searchsorted(apart - np.arange(len(apart)), drawn, side="right")  # stepping over those
        drawn, runs = np.append(drawn, apart[is_taken]), np.append(runs, 1 / chances[is_taken])
    chosen = rows[drawn]
    freq = runs if chosen.freq is None else runs * chosen.freq
    return replace(chosen, freq=freq * ((len(rows) if rows.freq is None else rows.freq.sum()) / freq.sum()))


@functools.lru_cache(maxsize=4)
def _uniform(size: int) -> Floats:
    return np.random.default_rng(0).random(size)


def _highest(rows: Rows, size: int) -> Array:
    """The rows with the highest responses, if some are far out: about a quarter of `size`, and at most half."""
    count = min(size, 4 * _PILOT_HIGHEST * len(rows) // size, _PILOT)
    pilot = np.sort(rows.y[(_uniform(_PILOT)[:count] * len(rows)).astype(np.intp)])
    lower, upper = pilot[count // 4], pilot[3 * count // 4]
    if rows.y.max() - upper < _FAR_OUT * (upper - lower):
        return np.zeros(0, np.intp)
    return np.flatnonzero(rows.y > pilot[-1 - count * size // (4 * len(rows))])[: size // 2]


def _with_rare_levels(rows: Rows, size: int, certain: Array) -> tuple[Array, Floats]:
    """The rows that are `certain` or have a rare level, in order, and the chance with which each is to be taken."""
    least = _PER_LEVEL * len(rows) / size  # a level with fewer rows is rare
    factors = [each for matrix in rows.matrices for each in matrix.indicators]
    rare = [(each, _counts(each)) for each in factors if _GLANCE * _counts(each[::_GLANCE]).min() < least / 2]
    wanted = sum(np.minimum(counts[counts < least], _PER_LEVEL).sum() for _, counts in rare)
    if not 0 < wanted <= size / 3:
        return certain, np.ones(len(certain))
    is_apart = functools.reduce(np.logical_or, ((counts < least)[each.codes] for each, counts in rare))
    is_apart[certain] = True
    if len(apart := np.flatnonzero(is_apart)) > len(rows) - size:
        return certain, np.ones(len(certain))
    fewest = np.min([counts[each.codes[apart]] for each, counts in rare], axis=0)
    chances = np.minimum(_PER_LEVEL / fewest, 1)
    chances[np.searchsorted(apart, certain)] = 1
    return apart, chances


def _counts(factor: Indicator) -> Array:
    """The rows at each level, with the reference last."""
    return np.bincount(factor.codes, minlength=factor.width + 1)
