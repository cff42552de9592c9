"""The normal linear model, in which effects need no inner solve: which regressions are one, and their weights."""

from __future__ import annotations

from likreg.design.block import Rows
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Floats


def is_linear(regression: Regression) -> bool:
    """Whether the log-density is quadratic in the mean's predictor, with one curvature up to known weights."""
    return regression.family.is_normal_linear and regression.is_glm


def prior_weights(rows: Rows) -> Floats | None:
    """Precision weights times frequencies; None for ones."""
    weights = rows.columns.get("weights")
    return weights if rows.freq is None else rows.freq if weights is None else weights * rows.freq
