"""Expectations over a distribution of counts, in a few thousand terms however large the counts are.

The counts are cut into runs. The sum over a run is that of the polynomial through some of its terms, so a
probability is only ever asked for at a whole number. Runs double in length for as long as the polynomial fits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from likreg.numerics.arrays import Array, Floats

# (counts, rows) -> the log-probability (m,) of each count in its row, and the functions to average, (q, m).
Terms = Callable[[Floats, Array], tuple[Floats, Floats]]

_NODES = 32  # terms taken from each run, and so the length of the shortest run, which is summed exactly
_LEVELS = 1000  # lengths of run, each twice the last, up to nearly the largest float
_DISTINCT = 50  # of those have their own rule. In longer ones, rounding to whole numbers changes no float
_MOST_RUNS = 6000  # of one row: only probabilities that are not smooth in the count come near it
_MISFIT = 1e-9  # of a run's probability. The last coefficients measure it, and overstate the error of the sum
_NEGLIGIBLE = 1e-16  # a probability that is lost in rounding
_STEEP = 10.0  # between neighbouring nodes whose logs differ by more, a peak may hide
_LOST_MASS = 1e-7  # with more probability than this still to find, a sum goes on


@functools.cache
def _rules() -> tuple[Floats, Floats]:
    """For each length of run, its nodes, and weights for its sum and for the interpolant's last two coefficients."""
    k, nodes, weights = np.arange(_NODES), [], []
    for length in _NODES * 2.0 ** np.arange(_DISTINCT):
        # Chebyshev's points, moved to distinct whole numbers.
        at = np.clip(np.rint((length - 1) * np.sin(k * np.pi / (2 * _NODES - 2)) ** 2), k, length - _NODES + k)
        # The polynomials that are orthonormal on the run (Gram's), by their recurrence.
        x, steps = (2 * at + 1) / length - 1, k * np.sqrt((1 - (k / length) ** 2) / np.abs(4 * k * k - 1))
        gram = [np.zeros(_NODES), np.ones(_NODES)]
        for degree in k[1:]:
            gram.append((x * gram[-1] - steps[degree - 1] * gram[-2]) / steps[degree])
        nodes.append(at)
        weights.append(length * np.linalg.inv(np.column_stack(gram[1:]))[[0, -2, -1]])
    weights[0] = np.outer([1, 0, 0], np.ones(_NODES))
    doublings = 2.0 ** np.arange(1, _LEVELS - _DISTINCT + 1)
    nodes, weights = ([*each, *np.multiply.outer(doublings, each[-1])] for each in (nodes, weights))
    return np.array(nodes), np.array(weights)


@np.errstate(all="ignore")
def expectation(terms: Terms, first: Floats, last: Floats, size: int) -> Floats:
    """Each row's means (q, n) over the counts from `first` to `last`; NaN if its probabilities do not sum to one.

    `terms` is given at most `size` counts at a time.
    """
    n, (nodes, rules) = len(first), _rules()
    start, level, runs = np.array(first, float), np.zeros(n, int), np.zeros(n, int)
    mass, slack, queue = np.zeros(n), np.full(n, _LOST_MASS), np.arange(n)
    shortened = np.zeros(n, bool)
    total: Array = None
    while len(queue):
        rows, queue = np.split(queue, [max(size // _NODES, 1)])
        counts, rule, length = start[rows, None] + nodes[level[rows]], rules[level[rows]], _NODES * 2.0 ** level[rows]
        run, node = np.nonzero((counts <= last[rows, None]) | (np.arange(_NODES) == 0))
        logs = np.full(counts.shape, -np.inf)
        found, values = terms(counts[run, node], rows[run])
        logs[run, node] = np.where(np.isnan(found), -np.inf, found)
        probability = np.exp(logs)
        gained, *misfit = np.einsum("rjk,rk->jr", rule, probability)
        # A density that is written as a difference of log-factorials has rounding errors of about this share.
        noise = np.minimum(4e-16 * np.abs(counts[:, -1]) * np.log1p(np.abs(counts[:, -1])), 0.05)
        taken = (level[rows] == 0) | _is_smooth(logs, length, gained, np.hypot(*misfit), noise)
        shares = (rule[:, 0] * probability * taken[:, None])[run, node]
        total = np.zeros((len(values), n)) if total is None else total
        total[:, rows] += np.add.reduceat(np.where(shares != 0, values * shares, 0), np.flatnonzero(node == 0), axis=1)
        mass[rows] += np.where(taken, gained, 0)
        slack[rows] += np.where(taken, gained * noise, 0)
        start[rows] += taken * length
        # What spoilt a run may lie in its second half, so the next is no longer. A level or dead stretch takes leaps.
        is_dead = (probability.max(axis=1) * length < _NEGLIGIBLE) & (logs[:, 1:] <= logs[:, :-1]).all(axis=1)
        growth = np.where(shortened[rows], 0, np.where(is_dead | (np.ptp(logs, axis=1) < 0.01), 4, 1))
        level[rows] += np.where(taken, growth, -1)
        shortened[rows] = ~taken
        runs[rows] += 1
        # Runs are short before a censoring bound, so the tail is judged by the whole way come.
        reach = np.maximum(length, start[rows] - first[rows])
        left, has_faded = 1 - mass[rows], probability[:, -8:].max(axis=1) * reach < _NEGLIGIBLE
        spent = taken & ((np.abs(left) < 100 * _NEGLIGIBLE) | (left < slack[rows]) & has_faded)
        spent |= ~(left > -10 * slack[rows])  # past one, these are no probabilities
        goes_on = ~spent & (start[rows] <= last[rows]) & (level[rows] < _LEVELS) & (runs[rows] < _MOST_RUNS)
        queue = np.concatenate([queue, rows[goes_on]])
    return np.where(np.abs(mass - 1) < 10 * slack, total / mass, np.nan)


def _is_smooth(logs: Floats, length: Floats, mass: Floats, misfit: Floats, noise: Floats) -> Array:
    """Whether a polynomial fits each run, with no edge of the support in it and no peak between its nodes."""
    top, steepest = logs.max(axis=1), np.fmax.reduce(np.abs(np.diff(logs)), axis=1)
    may_hide = (steepest > _STEEP) & (top + steepest > np.log(_NEGLIGIBLE / length))
    is_flat = top - logs.min(axis=1) < 1  # so that any small misfit is noise, which shorter runs would not cure
    return ~may_hide & (misfit <= np.abs(mass) * (_MISFIT + is_flat * noise) + 100 * _NEGLIGIBLE)
