"""Intervals by row: for the mean or a parameter, and for a new observation."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from likreg.design.block import Rows
from likreg.errors import DataError, LikregError, require_choice
from likreg.families.quantiles import quantiles
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.prediction.distribution import require_distribution
from likreg.inference.prediction.fitted_model import FittedModel, Quantity
from likreg.inference.prediction.link_scale import quantity_on
from likreg.inference.prediction.predict import ByRow, by_row, where_estimable
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Array, Floats
from likreg.sources.model_data import ModelData

_CERTAIN = 1 - 1e-9  # a cdf this near one has no usable normal score, so the point before it is used
ENDS = ["estimate", "conf_low", "conf_high"]


def predict_interval(
    model: FittedModel,
    covariance: Covariance,
    new: Any,
    kind: str = "confidence",
    level: float = 0.95,
    parameter: str | None = None,
    fitted: ModelData | None = None,
    observed: bool = False,
    scale: str = "response",
) -> Any:
    """An interval for the mean, a parameter or a new observation: at the rows of `new`, or else of `fitted`."""
    require_choice("kind of interval", kind, ["confidence", "prediction"])
    model = model.having(parameter).under(covariance)
    critical, size = critical_value(level, covariance.df), len(model.theta)
    if model.target and kind != "confidence":
        raise DataError(f"A prediction interval is for a new response. With {model.target.option}=, leave kind out.")
    if model.target and not model.target.is_smooth:
        raise LikregError(f"The quantiles of {model.family.name} move in jumps, so they have no Wald interval.")
    if kind == "confidence":
        quantity = quantity_on(scale, model, parameter, "A confidence interval", observed)
        matrix = covariance.matrix[:size, :size] * model.error_factors * model.error_factors[:, None]
        if (k := quantity.predictor) is None:
            function = _by_delta_method(quantity, matrix, critical)
        else:
            function = _through_link(quantity, matrix, covariance.critical_values(level, model.predictors.each[k]))
        if (unseen := model.unseen(covariance)) is not None:
            function = _where_measured(function, quantity, unseen)
        function = where_estimable(function, model, quantity.predictor)
        return by_row(model.encoder, new, function, quantity.index(ENDS), fitted, need_columns=bool(model.target))
    if parameter is not None or scale != "response":
        raise DataError(
            "A prediction interval is for a new response. For a parameter or the link's scale, use kind='confidence'."
        )
    has_mean = model.family.mean or (observed and model.family.censoring)
    mean = model.quantity(None, "A prediction", observed) if has_mean else None
    names = pd.Index(ENDS, name="latent estimate, observed limits" if mean and mean.latent else None)
    if model.residual_variance is not None:
        function = _linear_prediction(model, covariance.matrix, critical, model.residual_variance)
    else:
        function = _any_prediction(model, mean, covariance.matrix[:size, :size], critical_value(level) * model.widening)
    return by_row(model.encoder, new, where_estimable(function, model), names, fitted, need_columns=True)


def _where_measured(function: ByRow, quantity: Quantity, excess: Floats) -> ByRow:
    """No ends where clustered errors miss too much of the quantity's variance."""

    def measured(rows: Rows) -> Floats:
        is_missed = _variance(quantity, rows, quantity.model.etas(rows), excess) > 0
        return np.where(np.column_stack([np.zeros_like(is_missed), is_missed, is_missed]), np.nan, function(rows))

    return measured


def _variance(quantity: Quantity, rows: Rows, etas: list[Floats], matrix: Floats) -> Floats:
    """By the delta method, in each row and for each level of the response."""
    gradient, covariances = quantity.gradient(rows, etas), quantity.model.covariances(rows, matrix, range(len(etas)))
    return np.einsum("jn...,jkn,kn...->n...", gradient, covariances, gradient)


def _through_link(quantity: Quantity, matrix: Floats, critical: ByRow) -> ByRow:
    """The Wald interval for a predictor, mapped through its inverse link."""
    model, k, link = quantity.model, quantity.predictor or 0, quantity.link

    def function(rows: Rows) -> Floats:
        eta, variance = model.natural_predictor(rows, matrix, k)
        half = critical(rows) * np.sqrt(np.maximum(variance, 0))
        centre = quantity.at(rows, model.etas(rows)) if len(model.steps) else link.inverse(eta)
        return _with_ends(centre, wald_ends(quantity, eta, half), quantity.is_at_limit(rows))

    return function


def wald_ends(quantity: Quantity, eta: Floats, half: Floats) -> Floats:
    """The quantity at eta - half and at eta + half on its link's scale, (2, n), cut at the ends of its domain."""
    link = quantity.link
    ends = link.inverse(np.clip([eta - half, eta + half], *link.limits(quantity.domain)))
    if link.name == "inverse":  # an end that passes the pole is infinite
        return np.where(ends * eta < 0, np.copysign(np.inf, eta), ends)
    return np.asarray(ends)


def _by_delta_method(quantity: Quantity, matrix: Floats, critical: float) -> ByRow:
    def function(rows: Rows) -> Floats:
        etas = quantity.model.etas(rows)
        half = critical * np.sqrt(np.maximum(_variance(quantity, rows, etas, matrix), 0))
        return within_domain(quantity, rows, quantity.at(rows, etas), half)

    return function


def within_domain(quantity: Quantity, rows: Rows, mean: Floats, half: Floats) -> Floats:
    """The `ENDS` of mean +- half, taken on the log or logit scale where the mean is bounded."""
    link = quantity.domain.link
    centre = link.forward(mean)
    ends = np.stack([link.inverse(centre + sign * half / link.slope(centre)) for sign in (-1, 1)])
    ends = np.where(np.isfinite(centre), ends, [mean - half, mean + half])
    return _with_ends(mean, ends, quantity.is_at_limit(rows))


def _with_ends(centre: Floats, ends: Floats, unknown: Array) -> Floats:
    ends = np.where(unknown, np.nan, ends)
    return np.column_stack([centre, ends.min(axis=0), ends.max(axis=0)])


def _linear_prediction(model: FittedModel, matrix: Floats, critical: float, s2: float) -> ByRow:
    """The linear model's interval: the mean +- t sqrt(Var(mean) + S^2 / weight)."""

    def function(rows: Rows) -> Floats:
        mean, variance = model.etas(rows)[0], model.covariances(rows, matrix, [0])[0, 0]
        half = critical * np.sqrt(variance + s2 / np.asarray(rows.columns.get("weights", 1.0)))
        return np.column_stack([mean, mean - half, mean + half])

    return function


def _any_prediction(model: FittedModel, mean: Quantity | None, matrix: Floats, critical: float) -> ByRow:
    """Each end lies `critical` standard deviations out, jointly in the new response's normal score and the estimates.

    The distance is shared between the two in proportion to how much each moves that end. This is the first-order
    reliability method (Hasofer and Lind, 1974). It is exact where the predictors only shift a normal response.
    """
    family = model.family
    cdf = require_distribution(model, "cdf", "A prediction interval")
    is_shape = np.array([not p.main and p.link.name != "identity" for p in family.parameters])[:, None]

    def end(rows: Rows, etas: list[Floats], covariances: Floats, z: float) -> Floats:
        values = model.values(rows, etas)
        y = quantiles(family, np.full(len(rows), special.ndtr(z)), values)
        y = np.where(cdf(y, **values) < _CERTAIN, y, family.below(y, values.get("weights", 1.0)))
        gradient = model.gradient(lambda moved: -special.ndtri(cdf(y, **model.values(rows, moved))), etas)
        gradient = np.where(np.isfinite(gradient), gradient, 0)
        direction = np.einsum("jkn,kn->jn", covariances, gradient)
        score = z / np.sqrt(1 + np.maximum((direction * gradient).sum(axis=0), 0))
        shift = score * direction
        # Near a limiting model, log(df) and its like have huge errors, though 1 / df has not: step on that scale.
        shift = np.where(is_shape, np.sign(shift) * np.log1p(np.abs(shift)), shift)
        moved = [
            np.clip(eta + step, *p.link.limits(p.domain))
            for eta, step, p in zip(etas, shift, family.parameters, strict=True)
        ]
        return quantiles(family, special.ndtr(score), model.values(rows, moved), guess=y)

    def function(rows: Rows) -> Floats:
        etas = model.etas(rows)
        covariances = model.covariances(rows, matrix, range(len(etas)))
        centre = mean.at(rows, etas) if mean else quantiles(family, np.full(len(rows), 0.5), model.values(rows, etas))
        return np.column_stack([centre, *(end(rows, etas, covariances, z) for z in (-critical, critical))])

    return function
