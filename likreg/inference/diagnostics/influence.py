"""How much each row moves the fit: its leverage and Cook's distance."""

from __future__ import annotations

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import pearson_dispersion
from likreg.inference.covariance.hat_values import leverage_by_row
from likreg.inference.diagnostics.residuals import residuals
from likreg.inference.prediction.by_row import labelled
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.numerics.arrays import Array, Floats


@np.errstate(all="ignore")
def influence(estimate: Estimate, model: FittedModel) -> pd.DataFrame:
    """Leverage and Cook's distance, for one observation of each row."""
    data, (h, rest) = estimate.likelihood.as_regression("Influence").data, leverage_by_row(estimate)
    if estimate.is_glm:
        pull = residuals(estimate, model, "pearson").to_numpy() ** 2 * h / pearson_dispersion(estimate)
    else:
        pull = _squared_scores(estimate)
    return labelled(np.column_stack([h, pull / rest**2 / estimate.rank]), data.index, ["leverage", "cooks_distance"])


def _squared_scores(estimate: Estimate) -> Floats:
    """The size of each row's score for the main coefficients, measured by their information."""
    regression, space, size = estimate.likelihood.as_regression("Influence"), estimate.optimum.space, estimate.main_size
    main, kernel = space.kept < size, regression.kernel
    predictors = regression.predictors.main
    whiten = space.basis[:size, main] @ np.linalg.inv(np.linalg.cholesky(estimate.information[main][:, main])).T

    def per_block(rows: Rows, etas: list[Array]) -> Floats:
        scores = predictors.row_scores(rows, kernel(rows.y, etas, rows.columns, orders=(1,))[0]) @ whiten
        return np.einsum("ij,ij->i", scores, scores)

    return regression.per_row(estimate.theta, per_block)
