"""The density and the sampler of a family of which only some values are kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from likreg.families.family import Family, Piece
from likreg.numerics.arrays import Array, Floats, namespace

_REDRAWS = 20


def given(log_joint: Array, log_condition: Array, possible: Array) -> Array:
    """A conditional log-probability. A condition that has underflowed gives NaN, never +inf."""
    xp = namespace(log_joint, log_condition, possible)
    return xp.where(possible, log_joint - xp.where(log_condition > -np.inf, log_condition, np.nan), -np.inf)


def by_rejection(base: Family, kept: Callable[[Array, dict[str, Array]], Array], quantile: Any) -> Piece:
    """Draw from `base` until a draw is kept. Rows that keep failing are drawn by their quantiles."""

    def sample(rng: np.random.Generator, /, **values: Array) -> Floats:
        draw = base.require("sample", "Simulation")
        y = np.array(draw(rng, **values), dtype=float)
        flat = {k: np.broadcast_to(v, y.shape).ravel() if np.ndim(v) else v for k, v in values.items()}
        draws, rows = y.reshape(-1), np.arange(y.size)
        for attempt in range(_REDRAWS if quantile else 1000 * _REDRAWS):
            part = {k: v[rows] if np.ndim(v) else v for k, v in flat.items()}
            if attempt:
                draws[rows] = draw(rng, **part)
            rows = rows[~kept(draws[rows], part)]
            if not len(rows):
                return draws.reshape(y.shape)
        base.require("cdf", "Drawing values that are this rare")
        draws[rows] = quantile(rng.random(len(rows)), **{k: v[rows] if np.ndim(v) else v for k, v in flat.items()})
        return draws.reshape(y.shape)

    return sample
