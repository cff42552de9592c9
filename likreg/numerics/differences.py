"""Derivatives by finite differences, for functions that JAX cannot trace."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from likreg.numerics.arrays import Floats

_FIRST_STEP = 2e-6  # of the range of x: near the cube root of the machine's precision, as suits a central difference
_LOCAL_STEP = 1e-5  # of |x|, where the first step is too coarse, as for log(x) near zero
_LEAST_STEP = 1e-10  # of |x|: a smaller one would be lost in the rounding of x
_SHRINK = 100  # the ratio of one step to the next
_SIDES_AGREE = 2e-4  # relative difference of the one-sided slopes; their mean is then right to about its square
_CONVERGED = 0.05  # relative change of a one-sided slope as the step shrinks; at a jump it grows `_SHRINK` times


def derivative(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """The slope of a function that acts on each x alone, with rows along the last axis. NaN where it is infinite.

    A row's step shrinks until the slopes on its two sides agree, so it fits any unit, and `log(x)` near zero. On a
    kink the sides are averaged; on a jump or at the end of a domain, only the side that has a slope counts.

    >>> derivative(lambda x: np.abs(x) + (x >= 2), np.array([-1.0, 0.0, 2.0])).round(6)
    array([-1.,  0.,  1.])
    """
    centre, spread = function(x), float(np.ptp(x)) or float(np.abs(x).max()) or 1.0
    typical = np.ptp(centre, axis=-1, keepdims=True) / spread
    if not np.ptp(x):  # one value shows no typical slope, which a turning point needs
        typical = np.nan_to_num(np.abs(function(x + spread) - centre) / spread, posinf=0)

    def sides(step: Floats) -> Floats:
        return np.stack([(function(moved) - centre) / (moved - x) for moved in (x + step, x - step)])

    step = np.maximum(_FIRST_STEP * spread, _LEAST_STEP * np.abs(x))
    floor = 10 * _SHRINK * _LEAST_STEP * np.abs(x)  # leaves room for the last, closer look
    slopes = sides(step)
    while True:
        agree = np.abs(slopes[0] - slopes[1]) <= _SIDES_AGREE * (np.abs(slopes).min(axis=0) + typical)
        uneven = ~agree.reshape(-1, len(x)).all(axis=0)
        if not uneven.any():
            return slopes.mean(axis=0)
        shrink = uneven & (x != 0) & (step > floor)
        if not shrink.any():
            break
        step = np.where(shrink, np.maximum(np.minimum(step / _SHRINK, _LOCAL_STEP * np.abs(x)), floor), step)
        slopes = sides(step)
    closer = sides(step / _SHRINK)
    converged = np.abs(closer - slopes) <= _CONVERGED * (np.minimum(np.abs(slopes), np.abs(closer)) + typical)
    return np.where(uneven, np.where(converged, closer, 0).sum(axis=0) / converged.sum(axis=0), slopes.mean(axis=0))


def symmetrised(information: Floats, noise: Floats) -> Floats:
    """Differences of a score, with each mixed derivative weighted towards the one of its two that has less noise."""
    noise = np.maximum(noise / (noise.max(initial=0) or 1.0), 1e-100)
    return (weighted := information * (noise[:, None] / (noise + noise[:, None]))) + weighted.T
