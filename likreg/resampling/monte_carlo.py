"""Refitting an estimator to the responses, or to the whole tables, of a Monte Carlo study."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from likreg.errors import ConvergenceError, DataError, LikregWarning
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.likelihood.batch import Batch
from likreg.numerics.arrays import Floats
from likreg.numerics.progress import progress
from likreg.resampling.draws import generators, ungrouped
from likreg.resampling.refits import Refits, refit

_CHECKED_CELLS = 2**15  # responses checked at once, few enough to stay in the cache
_PATIENCE = 50  # a refusal of every table so far is then no chance, and ends the study

Fitted = tuple[Estimate, Covariance]


def on_responses(name: str, fitted: Fitted, responses: Floats) -> Refits:
    """Keep the design, and put each row of `responses` in place of the response."""
    estimate, cov = ungrouped(fitted[0]), fitted[1]
    if responses.shape[1] != estimate.nobs:
        raise DataError(
            f"responses has shape {responses.shape}, but {name} has {estimate.nobs:,} observations. "
            f"Give one row for each replicate: (reps, {estimate.nobs})."
        )
    possible, wanted = estimate.likelihood.support()
    run = max(1, _CHECKED_CELLS // estimate.nobs)

    def batch(start: int, stop: int) -> Batch:
        some = responses[start:stop]
        with np.errstate(invalid="ignore"):
            fine = np.concatenate([possible(some[k : k + run]) for k in range(0, len(some), run)])
        if not fine.all():
            row, column = np.argwhere(~fine)[0]
            raise DataError(f"responses[{start + row}, {column}] is {some[row, column]:g}, but {name} needs {wanted}.")
        return Batch(some)

    return refit(estimate, batch, len(responses), name, cov)


def on_tables(
    named: Mapping[str, Fitted], draw: Callable[[np.random.Generator], Any], reps: int, seed: Any
) -> dict[str, Refits]:
    """Fit every estimator, from its formulas, to each table that `draw` returns."""
    generator = generators(seed)
    results = {name: Refits.failing(reps, len(estimate.labels)) for name, (estimate, _) in named.items()}
    refusals: dict[str, DataError] = {}
    with progress(reps * len(named), "study") as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", LikregWarning)
        for k in range(reps):
            data = draw(generator(k))
            for name, (original, cov) in named.items():
                try:
                    estimate = original.estimator.fit_like(original, original.likelihood.with_data(data))
                    _require_same_parameters(original, estimate)
                    results[name].enter(k, estimate, cov)
                except ConvergenceError:
                    pass
                except DataError as error:  # by chance, as when a level is not drawn, or else every time
                    refusals.setdefault(name, error)
                advance(1)
            for name, refusal in refusals.items():
                if (k == _PATIENCE or k == reps - 1) and results[name].failed.all():
                    raise DataError(f"{name} cannot be fitted to what draw returns. {refusal}") from refusal
    return results


def _require_same_parameters(original: Estimate, estimate: Estimate) -> None:
    before, after = original.likelihood.parameters, estimate.likelihood.parameters
    if before.labels != after.labels or (before.aliased != after.aliased).any():
        raise DataError(f"It estimates {list(np.array(after.labels)[~after.aliased].tolist())}, unlike the fit itself.")
