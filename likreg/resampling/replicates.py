"""Replicates of a fit's data: other responses on the same rows, or other counts of the same rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.estimation.estimate import Estimate
from likreg.likelihood.protocol import Draw
from likreg.limits import MAX_REFITS
from likreg.numerics.arrays import Floats

_STREAM_CELLS = 2**14  # what one generator draws. Changing it changes what every seed gives.


def require_reps(reps: Any, least: int = 1, most: int = MAX_REFITS) -> int:
    if isinstance(reps, bool) or not isinstance(reps, Integral) or int(reps) < least:
        raise DataError(f"reps must be a whole number, at least {least}, but is {reps!r}.")
    if int(reps) > most:
        raise DataError(f"reps is {reps:,}, past the limit of {most:,}. A few thousand are usually enough.")
    return int(reps)


def generators(seed: Any) -> Callable[[int], np.random.Generator]:
    """An independent generator for each number 0, 1, ..."""
    try:
        entropy = np.random.default_rng(seed).integers(2**32, size=4).tolist()
    except (TypeError, ValueError):
        raise DataError(f"seed must be a whole number from 0, or a NumPy Generator, but is {seed!r}.") from None
    return lambda number: np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(number,)))


def seeded(draw: Draw, width: int, seed: Any) -> Callable[[int, int], Floats]:
    """Replicates `start` to `stop`. Each depends on the seed and its own number alone, however they are batched."""
    generator, run = generators(seed), max(1, _STREAM_CELLS // width)

    def between(start: int, stop: int) -> Floats:
        drawn = np.empty((stop - start, width))
        for first in range(start - start % run, stop, run):
            low, high = max(first, start), min(first + run, stop)
            drawn[low - start : high - start] = draw(generator(first // run), run)[low - first : high - first]
        return drawn

    return between


def ungrouped(estimate: Estimate) -> Estimate:
    """The estimate with its frequencies written out, so that each observation can have a response of its own."""
    likelihood = estimate.likelihood.ungrouped()
    return estimate if likelihood is estimate.likelihood else replace(estimate, likelihood=likelihood)
