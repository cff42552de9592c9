"""Where a regression's cluster labels come from: a column of its table, or an array beside its rows."""

from __future__ import annotations

from typing import Any

import pandas as pd

from likreg.design.block import raw_column
from likreg.design.from_arrays import aligned
from likreg.errors import DataError
from likreg.likelihood.observations import ClusterLabels, labels_by_position
from likreg.sources.model_data import ModelData


def cluster_labels(data: ModelData, by: Any) -> ClusterLabels:
    """`by` is a column's name, or has a label for every input row, those that were dropped included."""
    if (used := data.source.rows) is None:
        if not isinstance(by, str):
            raise DataError("With a Dask DataFrame, by= names its columns; it cannot be an array.")
        return lambda rows: (found := raw_column(rows, by), pd.isna(found))
    if (table := used.table) is not None:
        if not isinstance(by, str) and len(by) != table.n_rows and set(map(str, by)) <= set(table.names):
            raise DataError(f"Errors can be clustered in two ways at most, but by= names {len(by)} columns.")
        labels = table.column(by) if isinstance(by, str) else aligned(by, "by", table.n_rows, table)
        return labels_by_position(labels, {}, table.n_rows)
    if isinstance(by, str):
        raise DataError(f"This model was fitted to arrays, so it has no column {by!r}. Pass the labels themselves.")
    least = max(len(used) + data.n_dropped, int(used.position.max()) + 1)
    may_have_zero_weights = data.weighted or used.freq is not None
    return labels_by_position(by, {}, max(least, len(by)) if may_have_zero_weights else least)
