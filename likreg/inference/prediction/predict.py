"""Predictions of the mean, of a parameter or of quantiles, for the rows fitted or for new ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.protocol import Encoder
from likreg.errors import DataError
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.inference.prediction.link_scale import quantity_on
from likreg.numerics.arrays import Floats, float64
from likreg.sources.memory import MemorySource
from likreg.sources.model_data import ModelData
from likreg.tables.table import is_dask

ByRow = Callable[[Rows], Floats]


def predict(
    model: FittedModel,
    new: Any,
    parameter: str | None = None,
    fitted: ModelData | None = None,
    observed: bool = False,
    scale: str = "response",
) -> Any:
    """The mean, a parameter or the model's target: at the rows of `new` or, if that is None, of `fitted`."""
    model = model.having(parameter)
    names: Any = parameter or model.encoder.response.label
    quantity = quantity_on(scale, model, parameter, "A prediction", observed)
    names = list(quantity.levels) if quantity.levels else quantity.latent or names
    if quantity.predictor is not None and quantity.predictor in model.constants:
        value = model.constants[quantity.predictor]
        with np.errstate(divide="ignore"):
            value = model.family.parameters[quantity.predictor].link.forward(value) if scale == "link" else value
        return by_row(model.encoder, new, lambda rows: np.full(len(rows), value), names, fitted)
    function = where_estimable(lambda rows: quantity.at(rows, model.etas(rows)), model, quantity.predictor)
    return by_row(model.encoder, new, function, names, fitted, need_columns=bool(model.target))


def by_row(
    encoder: Encoder, new: Any, function: ByRow, names: Any, fitted: ModelData | None = None, need_columns: bool = False
) -> Any:
    """`function` at the rows of `new`, or else of `fitted`, on their index. It is NaN at incomplete rows.

    One name gives a Series, and several a DataFrame. A Dask table gives a lazy one.
    """

    def quietly(rows: Rows) -> Floats:
        with float64(), np.errstate(all="ignore"):
            return function(rows)

    def of_table(table: Any) -> Any:
        rows, index = encoder.new_rows(table, need_columns)
        values = np.full((len(index),) if isinstance(names, str) else (len(index), len(names)), np.nan)
        if len(rows):
            values[rows.position] = MemorySource(rows).per_row(quietly)
        return as_pandas(values, index, names)

    if is_dask(new):
        from likreg.sources.dask.partitions import map_partitions

        return map_partitions(of_table, new, encoder.spec)
    if new is not None:
        return of_table(new)
    if fitted is None:
        raise DataError("This model does not hold the rows that it was fitted to. Give the rows to predict as `new`.")
    return as_pandas(fitted.source.per_row(quietly), fitted.index, names)


def as_pandas(values: Floats, index: pd.Index, names: Any) -> Any:
    """A Series for one name, and a DataFrame for several."""
    index = index.copy()
    return pd.Series(values, index, name=names) if isinstance(names, str) else pd.DataFrame(values, index, names)


def where_estimable(function: ByRow, model: FittedModel, only: int | None = None) -> ByRow:
    """`function`, with NaN at the rows that are not `FittedModel.estimable`."""
    if not (model.aliasings or len(model.steps)):
        return function
    return lambda rows: np.where(model.estimable(rows, only), function(rows).T, np.nan).T
