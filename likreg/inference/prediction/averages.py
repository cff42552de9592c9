"""Intervals and marginal effects for the mean over the random effects, which depends on their variances too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.derivatives import Increment
from likreg.errors import LikregError
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.prediction import marginal_effects
from likreg.inference.prediction.fitted_model import FittedModel, Quantity
from likreg.inference.prediction.intervals import ENDS, within_domain
from likreg.inference.prediction.populations import Population
from likreg.inference.prediction.predict import by_row, where_estimable
from likreg.inference.prediction.random_effects import AnyGroup, Averaged, with_effects
from likreg.inference.prediction.settings import chosen
from likreg.inference.wald import critical_value, wald_table
from likreg.numerics.arrays import Floats

_STEP = 1e-3  # standard errors, for central differences
_LONGEST = 1e-3  # on the scale of log(sd), where a standard error may be huge


def _with_gradient(estimate: Estimate, quantity: Averaged) -> Callable[[Callable[[Averaged], Floats]], Floats]:
    """Applies a function of the quantity, and gives its value and then its derivative in each working coordinate."""
    latent, theta, size = estimate.likelihood.latent, estimate.theta, len(quantity.model.theta)
    assert latent is not None
    steps = _STEP * np.sqrt(estimate.inverse_information.diagonal())
    steps = np.where(estimate.likelihood.parameters.has_boundary, np.minimum(steps, _LONGEST), steps)

    def at(point: Floats) -> Averaged:
        return replace(quantity, model=replace(quantity.model, theta=point[:size], roots=latent.in_cholesky(point)))

    moved = [(at(theta + change), at(theta - change), step) for change, step in zip(np.diag(steps), steps, strict=True)]

    def apply(function: Callable[[Averaged], Floats]) -> Floats:
        value = function(quantity)
        return np.stack(
            [value, *((function(up) - function(down)) / (2 * h) if h else 0 * value for up, down, h in moved)]
        )

    return apply


def confidence_interval(
    estimate: Estimate,
    model: FittedModel,
    covariance: Covariance,
    new: Any,
    level: float,
    parameter: str | None,
    observed: bool,
) -> Any:
    """By the delta method, on the log or logit scale where the mean is bounded."""
    quantity = model.quantity(parameter, "A confidence interval", observed)
    assert isinstance(quantity, Averaged)
    with_gradient = _with_gradient(estimate, quantity)
    critical_value(level)

    def function(rows: Rows) -> Floats:
        found = with_gradient(lambda each: each.at(rows, each.model.etas(rows)))
        mean, gradient = found[0], found[1:].reshape(len(found) - 1, -1).T
        half = (critical_value(level, covariance.df_of(gradient)) * covariance.std_errors(gradient)).reshape(mean.shape)
        return within_domain(quantity, rows, mean, half)

    fitted = estimate.likelihood.as_regression("A prediction").data
    estimable = where_estimable(function, model, quantity.predictor)
    return by_row(model.encoder, new, estimable, quantity.index(ENDS), fitted, need_columns=bool(model.target))


def effects(
    estimate: Estimate,
    population: Population,
    model: FittedModel,
    covariance: Covariance,
    variables: Any,
    level: float,
    parameter: str | None,
    observed: bool = False,
) -> pd.DataFrame:
    """The average marginal effects on the mean over all groups. `model` has no random effects."""
    if estimate.likelihood.latent is not None and estimate.likelihood.latent.regression.data.curve:
        raise LikregError("A nonlinear formula with random effects or REML has no effects(). Use predict or derive.")
    typical = marginal_effects.effects(population, model, covariance, variables, level, parameter, observed)
    quantity = with_effects(estimate, model, "average", lambda: None).quantity(parameter, "An effect", observed)
    k = quantity.predictor
    is_linear = k is not None and model.family.parameters[k].link.name == "identity"
    if is_linear or typical.empty or not isinstance(quantity, Averaged):
        return typical
    found = chosen(marginal_effects.focal_for(quantity), variables)
    increments_of = model.encoder.increments(population.in_memory)
    with_gradient = _with_gradient(estimate, quantity)

    def per_block(rows: Rows) -> Floats:
        settings = [list(increments_of(rows)(focal)) for focal in found]

        def totals(quantity: Averaged) -> Floats:
            each = [
                _contrasts(quantity, rows, own) if focal.levels else _slope(quantity, rows, own)
                for focal, own in zip(found, settings, strict=True)
            ]
            return np.concatenate([np.ravel(rows.counts @ values) for effects in each for values in effects])

        return with_gradient(totals)

    means = population.mean(per_block)
    values, gradient = np.where(typical.estimate.isna(), np.nan, means[0]), means[1:].T
    errors = np.where(np.isnan(values), np.nan, covariance.std_errors(gradient))
    return wald_table(typical.index, values, errors, covariance.df_of(gradient), level)


def _changes(model: AnyGroup, rows: Rows, increments: Sequence[Increment]) -> tuple[Floats, list[Floats]]:
    """What increments of the designs add to each predictor, and to the columns of each random-effects term."""
    columns = [np.zeros(term.columns.shape) for term in rows.grouped]
    for increment in increments:
        if (source := increment.formula - len(rows.matrices)) >= 0:
            columns[source][:, increment.columns] += increment.matrix.to_array()
    return marginal_effects.changes_of(model, len(rows), increments), columns


def _contrasts(quantity: Averaged, rows: Rows, settings: Sequence[list[Increment]]) -> list[Floats]:
    model, means = quantity.model, []
    observed, *levels = (_changes(model, rows, increments) for increments in settings)
    for etas, columns in levels:
        moved = [term.columns + new - old for term, new, old in zip(rows.grouped, columns, observed[1], strict=True)]
        means.append(quantity.at(rows, list(model.etas(rows) + etas - observed[0]), moved))
    return [mean - means[0] for mean in means[1:]]


def _slope(quantity: Averaged, rows: Rows, settings: Sequence[list[Increment]]) -> list[Floats]:
    """A variable moves each predictor, and through a random slope its standard deviation."""
    model, given = quantity.model, Quantity(**vars(quantity))
    if not settings:
        return [np.full((len(rows), len(quantity.levels or [0])), np.nan)]
    changes, columns = _changes(model, rows, settings[0])
    at, up, down = (
        model.variances([t.columns + s * c for t, c in zip(rows.grouped, columns, strict=True)]) for s in (0, 1, -1)
    )
    widening = {k: np.nan_to_num((up[k] - down[k]) / (4 * np.sqrt(at[k])), posinf=0, neginf=0) for k in at}

    def slopes(copies: Rows, etas: list[Floats], z: dict[int, Floats]) -> Floats:
        moves = np.tile(changes, count := len(copies) // len(rows))
        for k in z:
            moves[k] += z[k] * np.tile(widening[k], count)
        return given.slope(copies, etas, moves)

    return [quantity.mean(slopes, rows, model.etas(rows), at)]
