"""Refitting an estimator to the responses, or to the whole tables, of a Monte Carlo study."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from likreg.design.encoder import FormulaEncoder
from likreg.errors import ConvergenceError, DataError, LikregError, LikregWarning
from likreg.estimation import estimators
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.likelihood.batch import Batch
from likreg.likelihood.regression.build import model_of
from likreg.likelihood.regression.model import Regression, rows_of
from likreg.numerics.arrays import Floats
from likreg.numerics.progress import progress
from likreg.resampling.refits import Refits, inner_start, refit
from likreg.resampling.replicates import generators, one_row_each
from likreg.tables.model_frame import FREQ, WEIGHTS

_CHECKED_CELLS = 2**15  # responses checked at once, few enough to stay in the cache

Estimator = tuple[Estimate, Covariance]


def on_responses(name: str, estimator: Estimator, responses: Floats) -> Refits:
    """Keep the design, and put each row of `responses` in place of the response."""
    estimate, cov = one_row_each(estimator[0]), estimator[1]
    likelihood = estimate.likelihood
    if responses.shape[1] != estimate.nobs:
        raise DataError(
            f"responses has shape {responses.shape}, but {name} has {estimate.nobs:,} observations. "
            f"Give one row for each replicate: (reps, {estimate.nobs})."
        )
    if not isinstance(likelihood, Regression) and getattr(likelihood.data, "shape", None) != (estimate.nobs,):
        raise DataError(
            f"The data of {name} are not one vector, so it is not clear which part the responses replace. "
            "Pass a function draw(rng) that returns all the data."
        )
    possible, wanted = _support(estimate)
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


def _support(estimate: Estimate) -> tuple[Callable[[Floats], Any], str]:
    if estimate.regression is None or (support := estimate.regression.family.support) is None:
        return np.isfinite, "finite numbers"
    columns = {name: np.asarray(values) for name, values in rows_of(estimate.regression).columns.items()}
    return lambda y: np.isfinite(y) & support(y, **columns), estimate.regression.family.support_text


def on_tables(
    named: Mapping[str, Estimator], draw: Callable[[np.random.Generator], Any], reps: int, seed: Any
) -> dict[str, Refits]:
    """Fit every estimator, from its formulas, to each table that `draw` returns."""
    generator = generators(seed)
    fitters = {name: _fitter(name, estimate) for name, (estimate, _) in named.items()}
    results = {name: Refits.failing(reps, len(estimate.labels)) for name, (estimate, _) in named.items()}
    refusals: dict[str, DataError] = {}
    with progress(reps * len(named), "study") as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", LikregWarning)
        for k in range(reps):
            data = draw(generator(k))
            for name, (original, cov) in named.items():
                try:
                    estimate = fitters[name](data)
                    _require_same_parameters(original, estimate)
                    results[name].record(k, estimate, cov)
                except ConvergenceError:
                    pass
                except DataError as error:  # by chance, as when a level is not drawn, or else every time
                    refusals.setdefault(name, error)
                advance(1)
            for name, refusal in refusals.items():
                if (k == 50 or k == reps - 1) and results[name].failed.all():
                    raise DataError(f"{name} cannot be fitted to what draw returns. {refusal}") from refusal
    return results


def _require_same_parameters(original: Estimate, estimate: Estimate) -> None:
    before, after = original.likelihood.parameters, estimate.likelihood.parameters
    if before.labels != after.labels or (before.aliased != after.aliased).any():
        raise DataError(f"It estimates {list(np.array(after.labels)[~after.aliased].tolist())}, unlike the fit itself.")


def _fitter(name: str, original: Estimate) -> Callable[[Any], Estimate]:
    """What `lr.fit`, `lr.ols` or `lr.mle` did for the original, as a function of other data."""
    likelihood = original.likelihood
    if not isinstance(likelihood, Regression):
        from likreg.likelihood.user_defined import user_defined

        loglik, layout, start = likelihood.loglik, likelihood.layout, inner_start(original)
        return lambda data: estimators.by_likelihood(user_defined(loglik, layout, data), start, original.fixed)

    encoder, rows = likelihood.data.encoder, rows_of(likelihood)
    if isinstance(encoder, FormulaEncoder):
        loose = encoder.spec.weights == WEIGHTS or encoder.spec.freq == FREQ
    else:
        loose = likelihood.data.weighted or rows.freq is not None
    if loose:
        raise LikregError(f"The weights of {name} are an array, which a new table lacks. Give a column's name instead.")

    def fit(data: Any) -> Estimate:
        if isinstance(encoder, FormulaEncoder):
            given = encoder.spec.formulas, data, likelihood.requested, encoder.spec.weights, encoder.spec.freq
        elif isinstance(data, tuple) and len(data) == 2:
            given = data[0], data[1], likelihood.requested, None, None
        else:
            raise DataError("It was fitted to arrays, so draw must return a pair (X, y).")
        model = model_of(*given, any_fixed=bool(original.fixed))
        if original.rss is not None:
            return estimators.by_least_squares(model)
        return estimators.of_regression(model, fixed=original.fixed, firth=original.is_penalised)

    return fit
