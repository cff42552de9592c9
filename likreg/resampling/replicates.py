"""Replicates of a fit's data: other responses on the same rows, or other counts of the same rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, LikregError
from likreg.estimation.estimate import Estimate
from likreg.likelihood.batch import Batch
from likreg.likelihood.regression.model import Regression, rows_of
from likreg.likelihood.regression.preconditioner import sample_of
from likreg.limits import MAX_REFITS
from likreg.numerics.arrays import Floats, float64, namespace
from likreg.sources.memory import MemorySource

_STREAM_CELLS = 2**14  # what one generator draws. Changing it changes what every seed gives.
_MOST_REPEATED = 10**8

Draw = Callable[[np.random.Generator, int], Floats]  # a row for each of so many replicates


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


def on_rows(likelihood: Regression, rows: Rows) -> Regression:
    """The same model, in the same coordinates, on other rows."""
    source = MemorySource(rows, likelihood.source.block_size)
    data = replace(likelihood.data, source=source, nobs=round(float(np.asarray(rows.counts).sum())))
    subsample = sample_of(source, max(len(design.labels) for design in data.designs))
    return replace(likelihood, data=data, source=source, subsample=subsample)


def one_row_each(estimate: Estimate) -> Estimate:
    """The estimate with its frequencies written out, so that each observation can have a response of its own."""
    if estimate.regression is None or (rows := rows_of(estimate.regression)).freq is None:
        return estimate
    if estimate.nobs > _MOST_REPEATED:
        raise LikregError(
            f"This needs a response for each of {estimate.nobs:,} observations, and the limit is {_MOST_REPEATED:,}. "
            "The pairs bootstrap works on the frequencies as they are."
        )
    with float64():
        repeated = rows[np.repeat(np.arange(len(rows)), np.asarray(rows.freq).astype(np.intp))]
    likelihood = on_rows(estimate.regression, replace(repeated, freq=None))
    objective = with_penalty(likelihood) if estimate.is_penalised else likelihood
    return replace(estimate, likelihood=likelihood, objective=objective)


def with_penalty(likelihood: Any) -> Any:
    from likreg.likelihood.regression.firth import penalised

    return penalised(likelihood)


def likelihood_of(original: Any, replicate: Batch) -> Any:
    """The likelihood of one replicate, whose arrays are single rows."""
    y, counts = replicate.responses, replicate.counts
    if not isinstance(original, Regression):
        if counts is None:
            from likreg.likelihood.user_defined import user_defined

            return user_defined(original.loglik, original.layout, y)
        return replace(original, counts=counts, nobs=round(counts.sum()))
    rows = rows_of(original)
    with float64():
        if counts is None:
            return on_rows(original, replace(rows, y=namespace(rows.y).asarray(y)))
        drawn = np.flatnonzero(counts)
        return on_rows(original, replace(rows[drawn], freq=namespace(rows.y).asarray(counts[drawn])))
