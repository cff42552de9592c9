"""Each row's slope by finite differences, for functions that JAX cannot trace."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from likreg.numerics.arrays import Array, Floats

_FIRST_STEP = 2.0**-13  # of the range of x. It is no round number, which could span whole steps of floor(x).
_SHRINK = 100  # the ratio of one step to the next
_RESOLUTION = 1e-9  # of |x|, or near zero of a typical |x|: a kink or a jump that is closer counts as at x
_LEAST_STEP = 1e-12  # of |x|: a step that follows it would be lost in the rounding of x
_LEAST_AT_ZERO = 1e-24  # of the range of x
_ROUNDING = 2.0**-48  # of a function's value
_SETTLED = 2e-3  # relative change of a slope as the step shrinks; its limit is then right to about seven digits
_SLOW = 0.05  # such a change that will do if none is less, as for x^1.2 at 0. An infinite slope changes by more.
_SLOWEST = 0.8  # the largest ratio of one such change to the one before


@np.errstate(all="ignore")
def derivative(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """The slope of a function that acts on each x alone, with rows along the last axis. NaN where it is infinite.

    A row's step shrinks until the slope on each side settles and the two agree, so it fits any unit, and `log(1 + x)`
    at zero beside millions. On a kink the sides are averaged; on a jump or at the end of a domain, only the side that
    has a slope counts.

    >>> derivative(lambda x: np.abs(x) + (x >= 2), np.array([-1.0, 0.0, 2.0])).round(6)
    array([-1.,  0.,  1.])
    """
    centre, spread = function(x), float(np.ptp(x)) or float(np.abs(x).max()) or 1.0
    typical = np.ptp(centre, axis=-1, keepdims=True) / spread
    if not np.ptp(x):  # one value shows no typical slope, which a turning point needs
        typical = np.abs(function(x + spread) - centre) / spread
    typical, sizes, first = np.nan_to_num(typical, posinf=0), np.abs(x), _FIRST_STEP * spread
    step = np.maximum(np.clip(sizes / _SHRINK, first / _SHRINK, first), 10 * _RESOLUTION * sizes)  # shorter near a pole

    def sides(rows: Array, step: Floats) -> list[Floats]:
        """The slopes of these rows to their right and to their left."""
        found = []
        for signed in (step, -step):
            (moved := x.astype(float))[rows] += signed
            found.append((function(moved)[..., rows] - centre[..., rows]) / (moved[rows] - x[rows]))
        return found

    coarse, (right, left) = sides(slice(None), step), sides(slice(None), step / _SHRINK)
    slopes = (right + left) / 2
    # The sides of a function that is odd about x, as asinh is about 0, agree at any step, so two steps must agree too.
    is_plain = 10 * np.abs(right - left) + np.abs(sum(coarse) / 2 - slopes) <= _SETTLED * (np.abs(slopes) + typical)
    rows = np.flatnonzero(~(is_plain & np.isfinite(slopes)).reshape(-1, len(x)).all(axis=0))
    if rows.size:
        sizes, some = sizes[rows], sizes[sizes > 0][:: 1 + len(x) // 1000]
        slopes[..., rows] = _by_shrinking(
            lambda step: np.stack(sides(rows, step)),
            [np.stack([side[..., rows] for side in both]) for both in (coarse, (right, left))],
            step[rows] / _SHRINK,
            resolution=_RESOLUTION * np.maximum(sizes, np.median(some) if len(some) else spread),
            least=np.where(sizes, _LEAST_STEP * sizes, _LEAST_AT_ZERO * spread),
            noise=_ROUNDING * np.abs(centre[..., rows]),
            typical=typical,
        )
    return slopes


def _by_shrinking(
    sides: Callable[[Floats], Floats],
    first_two: list[Floats],
    step: Floats,
    resolution: Floats,
    least: Floats,
    noise: Floats,
    typical: Floats,
) -> Floats:
    """Follow each side to its own limit, from its first two slopes, of which the second was at `step`."""
    (coarse, fine), is_open = first_two, np.ones(len(step), dtype=bool)
    earlier, slopes, errors = np.full(1, np.inf), np.zeros(fine.shape), np.full(fine.shape, np.inf)
    while True:
        limit, error, margin = _limit(earlier, coarse, fine, typical, noise / step, step * _SHRINK > resolution)
        # A side that had settled changes only once the step falls short of a kink.
        is_new = np.where(errors > _SETTLED, error < errors, (error <= _SETTLED) & (np.abs(limit - slopes) > margin))
        slopes, errors = np.where(is_new & is_open, limit, slopes), np.where(is_new & is_open, error, errors)
        is_smooth = ((errors <= _SETTLED) & (np.abs(slopes[0] - slopes[1]) <= margin)).all(axis=0)
        may_stop = np.where(step > resolution, is_smooth, errors.min(axis=0) <= _SETTLED)
        is_open &= ~may_stop.reshape(-1, len(step)).all(axis=0) & (step > least)
        if not is_open.any():
            counts = errors <= np.where(errors.min(axis=0) <= _SETTLED, _SETTLED, _SLOW)
            return np.where(counts, slopes, 0).sum(axis=0) / counts.sum(axis=0)
        step = np.where(is_open, step / _SHRINK, step)
        earlier, coarse, fine = coarse, fine, sides(step)


def _limit(
    earlier: Floats, coarse: Floats, fine: Floats, typical: Floats, rounding: Floats, is_resolved: Array
) -> tuple[Floats, Floats, Floats]:
    """From each side's last three slopes: their limit, its relative error, and a difference too small to count."""
    change, size = np.abs(fine - coarse), np.minimum(np.abs(fine), np.abs(coarse))
    # Past the resolution, rounding can hide an infinite slope, or make one look like zero.
    is_flat, margin = (change <= rounding) & is_resolved, _SETTLED * (size + typical) + rounding
    error = np.where(is_flat, 0, np.where(is_resolved | (size > 0), change + rounding, np.inf) / (size + typical))
    # What is left of the change follows Richardson's rule where it has settled, and Aitken's where it is slow.
    ratio = np.where(error <= _SETTLED, 1 / _SHRINK, np.fmin(change / np.abs(coarse - earlier), _SLOWEST))
    limit = np.where(np.abs(fine[0] - fine[1]) <= margin, fine.mean(0), fine + (fine - coarse) * ratio / (1 - ratio))
    return np.where(is_flat, coarse, limit), error, margin
