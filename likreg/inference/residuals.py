"""Every kind of residual, and the influence of each row."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from likreg.arrays import Array, Floats
from likreg.data.rows import Rows
from likreg.errors import require_choice
from likreg.families.family import Family
from likreg.inference.deviance import require_glm, unit_deviances
from likreg.inference.estimate import Estimate
from likreg.inference.prediction import by_row, labelled
from likreg.inference.surface import Surface

KINDS = ("response", "pearson", "deviance", "standardized", "studentized", "quantile")
_FAR_TAIL = 1e-10


def residuals(estimate: Estimate, surface: Surface, kind: str, seed: Any = 0) -> Any:
    """One residual for each row used. In a GLM, Pearson and deviance residuals leave the dispersion out, as R's do."""
    require_choice("kind of residual", kind, KINDS)
    data = estimate.require_regression("A residual").data
    if kind in ("standardized", "studentized"):
        return labelled(_for_leverage(estimate, surface, kind), data.index, kind)
    if kind == "quantile":
        return labelled(_normal_scores(estimate, surface, seed), data.index, kind)
    family, levels = surface.family, surface.family.levels
    mean = family.require("mean", f"A {kind} residual")
    variance = family.require("variance", "A Pearson residual") if kind == "pearson" and not levels else None
    deviances = unit_deviances(estimate) if kind == "deviance" else None
    unit = {family.dispersion: 1.0} if estimate.has_dispersion and family.dispersion else {}

    def function(rows: Rows) -> Floats:
        y, values = np.asarray(rows.y), surface.values(rows, surface.etas(rows))
        fitted = mean(**values)
        gap = (y[:, None] == np.arange(len(levels)) if levels else y) - fitted
        if deviances:
            return np.copysign(np.sqrt(deviances(rows, surface.predictors.at(rows, estimate.theta))), gap)
        if kind == "response":
            return gap
        return np.where(gap == 0, 0, gap / np.sqrt(variance(**values | unit) if variance else fitted * (1 - fitted)))

    return by_row(data, None, function, list(levels) if levels else kind)


def _dispersion(estimate: Estimate) -> float:
    return estimate.dispersion if estimate.has_dispersion else 1.0


def _leverages(estimate: Estimate) -> tuple[Floats, Floats]:
    """Each row's leverage h, and 1 - h, which is NaN for a row that is fitted exactly whatever its response."""
    from likreg.inference.leverage import leverages

    h = np.asarray(leverages(estimate))
    return h, np.where(h < 1 - 1e-10, 1 - h, np.nan)


@np.errstate(all="ignore")
def _for_leverage(estimate: Estimate, surface: Surface, kind: str) -> Floats:
    regression = require_glm(estimate, f"A {kind} residual (unlike a quantile residual)")
    (h, rest), signed = _leverages(estimate), residuals(estimate, surface, "deviance").to_numpy()
    if kind == "standardized":
        return signed / np.sqrt(_dispersion(estimate) * rest)
    pearson = residuals(estimate, surface, "pearson").to_numpy()
    deleted = np.copysign(np.sqrt(signed**2 + h * pearson**2 / rest), signed)
    if not estimate.has_dispersion:
        return deleted
    total = regression.source.per_row(lambda rows: rows.counts) @ signed**2
    return deleted / np.sqrt((total - signed**2 / rest) / (estimate.df_resid - 1 or np.nan))


@np.errstate(all="ignore")
def influence(estimate: Estimate, surface: Surface) -> pd.DataFrame:
    """Leverage and Cook's distance, for one observation of each row."""
    data = require_glm(estimate, "Influence").data
    (h, rest), pearson = _leverages(estimate), residuals(estimate, surface, "pearson").to_numpy()
    cooks = (pearson / rest) ** 2 * h / (_dispersion(estimate) * estimate.rank)
    return labelled(np.column_stack([h, cooks]), data.index, ["leverage", "cooks_distance"])


def _normal_scores(estimate: Estimate, surface: Surface, seed: Any) -> Floats:
    """Dunn and Smyth's residuals: the cdf at the response, drawn uniformly within any jump, as a normal deviate."""
    regression, family = estimate.require_regression("A residual"), surface.family
    family.require("cdf", "A quantile residual")
    if estimate.is_linear:
        with np.errstate(all="ignore"):
            return residuals(estimate, surface, "pearson").to_numpy() / np.exp(surface.theta[-1])

    def function(rows: Rows) -> Floats:
        return _jump(family, np.asarray(rows.y), surface.values(rows, surface.etas(rows)))

    before, after, sign = by_row(regression.data, None, function, ["before", "after", "sign"]).to_numpy().T
    share = np.random.default_rng(seed).random(len(sign))
    with np.errstate(divide="ignore"):
        return sign * special.ndtri_exp(np.minimum(np.logaddexp(before + np.log1p(-share), after + np.log(share)), 0))


def _jump(family: Family, y: Floats, values: dict[str, Array]) -> Floats:
    """The logs of a tail's probability just before y and at y, and a sign: 1 for the lower tail, -1 for the upper."""
    cdf = family.require("cdf", "A quantile residual")
    jumps = True if family.discrete else family.atom(y, **values) if family.atom else False
    points = np.stack([np.where(jumps, family.below(y, values.get("weights", 1.0)), y), y])
    at_y = cdf(y, **values)
    lower = np.stack([cdf(points[0], **values) if np.any(jumps) else at_y, at_y])
    logs, is_upper = np.log(lower), lower[0] > 1 - _FAR_TAIL
    for far, piece in ((is_upper, family.logsf), (lower[1] < 1e-300, family.logcdf)):  # where the cdf has no digits
        if piece and far.any():
            there = {name: value[far] if np.ndim(value) else value for name, value in values.items()}
            logs[:, far] = [piece(point[far], **there) for point in points]
    return np.column_stack([*logs, np.where(is_upper, -1.0, 1.0)])
