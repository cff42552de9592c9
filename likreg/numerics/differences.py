"""Derivatives by finite differences, for functions that JAX cannot trace."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from likreg.numerics.arrays import Floats


def derivative(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """The slope of a function that acts on each x alone, with rows along the last axis. NaN where it is infinite.

    A row's step shrinks until the slopes on its two sides agree, so it fits any unit, and `log(x)` near zero. On a
    kink the sides are averaged; on a jump or at the end of a domain, only the side that has a slope counts.

    >>> derivative(lambda x: np.abs(x) + (x >= 2), np.array([-1.0, 0.0, 2.0])).round(6)
    array([-1.,  0.,  1.])
    """
    centre, spread = function(x), float(np.ptp(x)) or float(np.abs(x).max()) or 1.0
    typical = np.ptp(centre, axis=-1, keepdims=True) / spread

    def sides(step: Floats) -> Floats:
        return np.stack([(function(moved) - centre) / (moved - x) for moved in (x + step, x - step)])

    floor = 1e-10 * np.abs(x)
    step = np.maximum(2e-6 * spread, floor)
    slopes = sides(step)
    while True:
        agree = np.abs(slopes[0] - slopes[1]) <= 2e-4 * (np.abs(slopes).min(axis=0) + typical)
        open_rows = ~agree.reshape(-1, len(x)).all(axis=0)
        if not open_rows.any():
            return slopes.mean(axis=0)
        shrink = open_rows & (x != 0) & (step > 1e3 * floor)
        if not shrink.any():
            break
        step = np.where(shrink, np.maximum(np.minimum(step / 100, 1e-5 * np.abs(x)), 1e3 * floor), step)
        slopes = sides(step)
    closer = sides(step / 100)
    settled = np.abs(closer - slopes) <= 0.05 * (np.minimum(np.abs(slopes), np.abs(closer)) + typical)
    return np.where(open_rows, np.where(settled, closer, 0).sum(axis=0) / settled.sum(axis=0), slopes.mean(axis=0))
