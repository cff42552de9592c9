"""A function of blocks of rows, as a pandas or Dask result on the index of the rows fitted or of new ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.numerics.arrays import Floats, float64
from likreg.sources.memory import MemorySource
from likreg.sources.model_data import ModelData
from likreg.tables.table import is_dask

ByRow = Callable[[Rows], Floats]


def by_row(data: ModelData, new: Any, function: ByRow, names: Any, *, need_columns: bool = False) -> Any:
    """`function` of the rows as a Series, or for several names a DataFrame, with NaN at incomplete rows."""
    encoder = data.encoder  # `of_table` may travel to workers, and must not take the rows with it

    def quietly(rows: Rows) -> Floats:
        with float64(), np.errstate(all="ignore"):
            return function(rows)

    def of_table(table: Any) -> Any:
        rows, index = encoder.new_rows(table, need_columns)
        values = np.full((len(index),) if isinstance(names, str) else (len(index), len(names)), np.nan)
        if len(rows):
            values[rows.position] = MemorySource(rows).per_row(quietly)
        return labelled(values, index, names)

    if is_dask(new):
        from likreg.sources.dask.partitions import map_partitions

        return map_partitions(of_table, new, encoder.spec)
    return labelled(data.source.per_row(quietly), data.index, names) if new is None else of_table(new)


def labelled(values: Floats, index: pd.Index, names: Any) -> Any:
    index = index.copy()
    return pd.Series(values, index, name=names) if isinstance(names, str) else pd.DataFrame(values, index, names)


def where_estimable(function: ByRow, model: FittedModel, only: int | None = None) -> ByRow:
    if not model.aliasings:
        return function
    return lambda rows: np.where(model.estimable(rows, only), function(rows).T, np.nan).T
