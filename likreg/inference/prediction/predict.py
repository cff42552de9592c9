"""Predictions of the mean, of a parameter or of quantiles, for the rows fitted or for new ones."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, LikregError
from likreg.estimation.estimate import Estimate
from likreg.families.quantiles import quantiles
from likreg.inference.prediction.by_row import by_row, where_estimable
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.numerics.arrays import Floats
from likreg.sources.model_data import ModelData


def predict(estimate: Estimate, model: FittedModel, new: Any, parameter: str | None, quantile: Any) -> Any:
    """The mean, a parameter or quantiles of the response."""
    data = estimate.likelihood.as_regression("A prediction").data
    if quantile is not None:
        if parameter is not None:
            raise DataError("Give parameter= or quantile=, not both.")
        return _quantiles(data, model, new, quantile)
    quantity = model.quantity(parameter, "A prediction")
    names = list(quantity.levels) if quantity.levels else parameter or data.response.label
    if quantity.predictor is not None and model.predictors.each[quantity.predictor].formula is None:
        label = estimate.likelihood.parameters.labels[estimate.likelihood.parameters.rows[quantity.predictor].start]
        # As reported: on a boundary, the working coordinate stops short of the limit.
        value = estimate.fixed[label] if label in estimate.fixed else estimate.values[estimate.labels.get_loc(label)]
        return by_row(data, new, lambda rows: np.full(len(rows), value), names)
    function = where_estimable(lambda rows: quantity.at(rows, model.etas(rows)), model, quantity.predictor)
    return by_row(data, new, function, names)


def require_distribution(model: FittedModel, piece: str, purpose: str) -> Callable[..., Floats]:
    if model.family.levels:
        raise LikregError(f"{purpose} needs a numeric response. For each level's probability, use predict().")
    return model.family.require(piece, purpose)


def _quantiles(data: ModelData, model: FittedModel, new: Any, given: Any) -> Any:
    shares = list(given) if np.ndim(given) == 1 else [given]
    if not (shares and all(isinstance(share, Real) and 0 < float(share) < 1 for share in shares)):
        raise DataError(f"quantile must lie between 0 and 1, as in quantile=0.9 or [0.1, 0.9], but is {given!r}.")
    require_distribution(model, "quantile", "A quantile")
    several = np.ndim(given) == 1

    def function(rows: Rows) -> Floats:
        values = model.values(rows, model.etas(rows))
        found = [quantiles(model.family, np.full(len(rows), share), values) for share in shares]
        return np.column_stack(found) if several else found[0]

    return by_row(
        data, new, where_estimable(function, model), shares if several else data.response.label, need_columns=True
    )
