"""Quantiles of a fitted distribution, and of a sample with frequencies."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import special

from likreg.families.family import Family
from likreg.numerics.arrays import Array, Floats

_PROBES = 12  # after which a row is left to the family's own quantile function


def quantiles(family: Family, q: Floats, values: Mapping[str, Array], guess: Floats | None = None) -> Floats:
    """The least response whose cdf reaches q, for each row. A count is sought by steps outward from `guess`."""
    own, cdf, mean, variance = family.require("quantile", "A quantile"), family.cdf, family.mean, family.variance
    if not (family.discrete and cdf and mean and variance) or family.censored_value:
        return own(q, **values)
    if guess is None:
        guess = mean(**values) + special.ndtri(q) * np.sqrt(variance(**values))
    trials = np.broadcast_to(values.get("weights", 1.0), len(q))
    probe = np.floor(np.clip(guess, family.span.low, family.span.high) * trials)
    short, enough = np.ceil(family.span.low * trials) - 1, np.full(len(q), np.inf)  # counts on either side of each
    rows = np.arange(len(q))
    for step in 2.0 ** np.arange(_PROBES):
        reached = cdf(probe / trials[rows], **_at(values, rows)) >= q[rows]
        low, high = np.where(reached, short[rows], probe), np.where(reached, probe, enough[rows])
        short[rows], enough[rows], unsettled = low, high, high - low != 1
        rows, low, high = rows[unsettled], low[unsettled], high[unsettled]
        if not len(rows):
            return enough / trials
        middle = np.floor((low + high) / 2)
        probe = np.where(reached[unsettled], np.maximum(high - step, middle), np.minimum(low + step, middle))
    found = enough / trials
    found[rows] = own(q[rows], **_at(values, rows))
    return found


def _at(values: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: value[rows] if np.ndim(value) else value for name, value in values.items()}
