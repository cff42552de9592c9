"""Every kind of residual."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from likreg.design.block import Rows
from likreg.errors import LikregError, NoExpectation, require_choice
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import pearson_dispersion, require_glm, unit_deviances
from likreg.families.combinators.censoring import as_observed
from likreg.families.expectations import standardised
from likreg.families.family import Family
from likreg.formula.survival import ENTRY
from likreg.inference.covariance.hat_values import leverage_by_row
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.inference.prediction.predict import ByRow, as_pandas, by_row
from likreg.likelihood.regression.fisher import glm_weights, has_glm_weights, row_information
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.seeds import generator_from

KINDS = ("response", "pearson", "deviance", "standardized", "studentized", "quantile")
_FAR_TAIL = 1e-10  # an upper tail this small keeps only six digits as 1 - cdf, so logsf is used
_UNDERFLOW = 1e-300  # a cdf this small is about to underflow, so logcdf is used


def residuals(estimate: Estimate, model: FittedModel, kind: str, seed: Any = 0) -> Any:
    """One residual for each row used. In a GLM, Pearson and deviance residuals leave the dispersion out, as R's do."""
    require_choice("kind of residual", kind, KINDS, known_as={"martingale": "response"} if model.family.ends else {})
    data = estimate.likelihood.as_regression("A residual").data
    if kind in ("standardized", "studentized"):
        return as_pandas(_leverage_adjusted(estimate.linearised, model, kind), data.index, kind)
    names = list(model.family.levels) if model.family.levels and kind != "quantile" else kind
    return by_row(model.encoder, None, residuals_of_block(estimate, model, kind, seed), names, data)


def residuals_of_block(estimate: Estimate, model: FittedModel, kind: str, seed: Any = 0) -> ByRow:
    """The kinds that need no leverage, as a function of a block."""
    if kind == "quantile":
        return _quantile_residuals(estimate, model, seed)
    if model.family.ends:
        if kind != "response":
            raise LikregError("A Surv response has residuals of the kinds 'response' (martingale) and 'quantile'.")
        return lambda rows: _martingale(model.family, np.asarray(rows.y), model.values(rows, model.etas(rows)))
    family, levels = as_observed(model.family), model.family.levels
    mean = family.require("mean", f"A {kind} residual")
    if kind == "pearson" and not levels:
        family.require("variance", "A Pearson residual")
    deviances, theta = unit_deviances(estimate) if kind == "deviance" else None, estimate.theta
    unit_dispersion = {family.dispersion: 1.0} if estimate.has_dispersion and family.dispersion else {}

    def function(rows: Rows) -> Floats:
        y, values = _response(family, rows), model.values(rows, model.etas(rows))
        fitted = mean(**values)
        raw = (y[:, None] == np.arange(len(levels)) if levels else y) - fitted
        if deviances:
            return np.copysign(np.sqrt(deviances(rows, model.predictors.at(rows, theta))), raw)
        if kind == "response":
            return raw
        if levels:
            return np.where(raw == 0, 0, raw / np.sqrt(fitted * (1 - fitted)))
        return standardised(family, raw, values | unit_dispersion, "A Pearson residual")

    return function


@np.errstate(all="ignore")
def working_residuals(regression: Regression, model: FittedModel, rows: Rows) -> Floats:
    """Each row's score in each predictor over its information, (K, n)."""
    etas = model.kernel_etas(rows)
    _, gradient, hessian = regression.kernel(rows.y, etas, rows.columns)
    if regression.is_glm and has_glm_weights(regression.family):
        return gradient / glm_weights(regression.family, rows, etas)
    try:
        return gradient / np.einsum("kkn->kn", row_information(regression)(rows, etas))
    except NoExpectation:
        return gradient / -np.einsum("kkn->kn", hessian).mean(axis=1, keepdims=True)


def _response(family: Family, rows: Rows) -> Floats:
    """The response, with a value beyond a censoring bound replaced by the bound."""
    y, columns = np.asarray(rows.y), rows.numpy_columns
    return family.censored_value(y, **columns) if family.censored_value else y


@np.errstate(all="ignore")
def _leverage_adjusted(estimate: Estimate, model: FittedModel, kind: str) -> Floats:
    """Standardized residuals, or studentized ones by Williams's (1987) one-step approximation, as in R."""
    if kind == "standardized" and not estimate.is_glm and not model.family.levels:
        variances = estimate.quasi_dispersion * leverage_by_row(estimate)[1]
        return residuals(estimate, model, "pearson").to_numpy() / np.sqrt(variances)
    if estimate.likelihood.smoothed is not None and not model.family.levels:
        raise LikregError("Studentized residuals are not given with smooths. Use 'standardized'.")
    regression = require_glm(estimate, f"A {kind} residual (unlike a quantile residual)")
    (h, rest), signed = leverage_by_row(estimate), residuals(estimate, model, "deviance").to_numpy()
    if kind == "standardized":
        return signed / np.sqrt(pearson_dispersion(estimate) * rest)
    pearson = residuals(estimate, model, "pearson").to_numpy()
    deleted = np.copysign(np.sqrt(signed**2 + h * pearson**2 / rest), signed)
    if not estimate.has_dispersion:
        return deleted
    total = regression.source.per_row(lambda rows: rows.counts) @ signed**2
    return deleted / np.sqrt((total - signed**2 / rest) / (estimate.df_resid - 1 or np.nan))


def _quantile_residuals(estimate: Estimate, model: FittedModel, seed: Any) -> ByRow:
    """Dunn and Smyth's (1996): the cdf at the response, drawn uniformly within any jump, as a normal deviate."""
    if model.family.response == "nominal":
        raise LikregError("Levels without an order have no quantile residuals. Use residuals(), or plot('fit').")
    model.family.require("cdf", "A quantile residual")
    if estimate.is_normal:
        pearson = residuals_of_block(estimate, model, "pearson")
        return lambda rows: pearson(rows) / np.exp(model.theta[-1])
    stream = int(generator_from(seed).integers(2**63))

    def function(rows: Rows) -> Floats:
        jump = _interval if model.family.ends else _jump
        before, after, sign = jump(model.family, _response(model.family, rows), model.values(rows, model.etas(rows)))
        share = np.random.default_rng([stream, int(rows.position[0])]).random(len(rows))
        return sign * special.ndtri_exp(np.minimum(np.logaddexp(before + np.log1p(-share), after + np.log(share)), 0))

    return function


def _cumulative_hazards(family: Family, y: Floats, values: dict[str, Array]) -> list[Floats]:
    """From a row's entry to each end of the interval that holds its event."""
    logsf, (low, high) = family.require("logsf", "A residual"), family.require("ends", "A residual")(y, **values)
    low = np.where(low == high, family.below(low, values.get("weights", 1.0)), low)
    at_entry = logsf(values[ENTRY], **values) if ENTRY in values else 0.0
    return [at_entry - logsf(end, **values) for end in (low, high)]


def _martingale(family: Family, y: Floats, values: dict[str, Array]) -> Floats:
    """One less the mean cumulative hazard at the event, given its interval: the events seen less those expected."""
    first, last = _cumulative_hazards(family, y, values)
    return 1 / special.exprel(last - first) - first


def _interval(family: Family, y: Floats, values: dict[str, Array]) -> list[Array]:
    """`_jump` for a Surv response."""
    return [*(-each for each in _cumulative_hazards(family, y, values)), -1.0]


def _jump(family: Family, y: Floats, values: dict[str, Array]) -> Floats:
    """The logs of a tail's probability just before y and at y, and a sign: 1 for the lower tail, -1 for the upper."""
    cdf = family.require("cdf", "A quantile residual")
    jumps = True if family.discrete else family.atom(y, **values) if family.atom else False
    points = np.stack([np.where(jumps, family.below(y, values.get("weights", 1.0)), y), y])
    at_y = cdf(y, **values)
    lower = np.stack([cdf(points[0], **values) if np.any(jumps) else at_y, at_y])
    logs, is_upper = np.log(lower), lower[0] > 1 - _FAR_TAIL
    for far, log_tail in ((is_upper, family.logsf), (lower[1] < _UNDERFLOW, family.logcdf)):
        if log_tail and far.any():
            there = {name: value[far] if np.ndim(value) else value for name, value in values.items()}
            logs[:, far] = [log_tail(point[far], **there) for point in points]
    return np.stack([*logs, np.where(is_upper, -1.0, 1.0)])
