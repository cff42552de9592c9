"""Estimates of a survival curve that assume no model, to set a fitted one against."""

from __future__ import annotations

import numpy as np

from likreg.numerics.arrays import Array, Floats

_SETTLED = 1e-6  # a change in any probability that no plot could show
_MOST_STEPS = 1000


def kaplan_meier(entry: Floats, time: Floats, event: Array, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct times, the curve just after each (Kaplan and Meier, 1958), and Greenwood's variance of its log."""
    times, place = np.unique(time, return_inverse=True)
    entering = np.bincount(np.searchsorted(times, entry, "right"), counts, len(times))
    leaving, events = np.bincount(place, counts), np.bincount(place, counts * event)
    at_risk = np.maximum(np.cumsum(entering - leaving) + leaving, leaving)
    with np.errstate(divide="ignore"):
        return times, np.cumprod(1 - events / at_risk), np.cumsum(events / (at_risk * (at_risk - events)))


def turnbull(low: Floats, high: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """The intervals in which the curve can fall, as their two ends, and the curve after each (Turnbull, 1976)."""
    low = np.where(low == high, np.nextafter(low, -np.inf), low)
    lows, highs = np.unique(low), np.unique(high)
    starts, first = np.unique(lows[np.searchsorted(lows, highs) - 1], return_index=True)
    ends = highs[first]
    before, through = np.searchsorted(ends, low, "right"), np.searchsorted(ends, high, "right")
    masses, size = np.full(len(ends), 1 / len(ends)), len(ends) + 1
    for _ in range(_MOST_STEPS):
        cumulative = np.append(0, masses.cumsum())
        shares = counts / counts.sum() / (cumulative[through] - cumulative[before])
        masses = masses * np.cumsum(np.bincount(before, shares, size) - np.bincount(through, shares, size))[:-1]
        if np.abs(masses.cumsum() - cumulative[1:]).max() < _SETTLED:
            break
    return starts, ends, np.maximum(1 - masses.cumsum(), 0)
