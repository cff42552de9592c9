"""A user's table, whichever library made it, read a column at a time."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import SHOWN, DataError, FirstFew, listing, suggestion
from likreg.tables.columns import CodedText, Factor, as_number, read_column

_POLARS, _ARROW = ("polars", "DataFrame", "LazyFrame"), ("pyarrow", "Table", "RecordBatch")


class Table:
    """A table in memory, which later assignments to the user's table do not reach.

    Attributes:
        data: A pandas, polars or Arrow table, or a dict of arrays.
        labels: A pandas table's index, or else None.
        n_rows: Its length.
        keys: The key in `data` of each column, by its name as text.
        repeated: The names of more than one column, which are refused only if they are used.
        checksums: Where a model that reads the columns is to leave their checksums, if anywhere.
        is_private: Whether no column rests on an array of the user's.
    """

    checksums: dict[str, list[bytes]] | None = None
    is_private = False

    def __init__(self, data: Any) -> None:
        self.labels: pd.Index | None = None
        if isinstance(data, pd.DataFrame):
            self.data, self.labels, keys = data.copy(deep=False), data.index, data.columns.tolist()
        elif _is_from(data, *_POLARS):
            self.data = data.lazy().collect()
            keys = self.data.columns
        elif _is_from(data, *_ARROW):
            self.data, keys = data, data.column_names
        elif isinstance(data, Mapping):
            self.data, keys = {key: _copied_column(column, key) for key, column in data.items()}, list(data)
        elif is_dask(data):
            raise DataError("This needs a table in memory, not a Dask DataFrame. Pass table.compute() if it fits.")
        else:
            raise DataError(
                f"Expected a pandas, polars or Arrow table or a dict of columns, but got {type(data).__name__}."
            )
        self.n_rows = _common_length(self.data) if isinstance(data, Mapping) else len(self.data)
        self.keys = {str(key): key for key in keys}
        self.repeated = (
            set() if len(self.keys) == len(keys) else {k for k, n in Counter(map(str, keys)).items() if n > 1}
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.keys)

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.n_rows) if self.labels is None else self.labels

    def column(self, name: str) -> Any:
        """One column, as a NumPy or pandas object."""
        require_columns([name], self.keys)
        if name in self.repeated:
            raise DataError(f"The table has more than one column named {name!r}. Rename all but one.")
        column = as_column(self.data[self.keys[name]])
        if column.ndim != 1:
            raise DataError(f"Column {name!r} must hold one value per row, but has shape {column.shape}.")
        return column

    def row_names(self, positions: Any) -> list[Any]:
        """How messages name the rows at these positions."""
        return self.index[positions].tolist()


def require_columns(wanted: Iterable[str], known: Mapping[str, Any]) -> None:
    """Refuse an unknown column, and suggest close names."""
    for name in wanted:
        if name not in known:
            hint = suggestion(name, known) or f" The columns are {listing(map(repr, known), most=12) or 'none'}."
            raise DataError(f"The table has no column {name!r}.{hint}")


def as_column(values: Any) -> Any:
    """Any sequence as a NumPy or pandas object."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if isinstance(values, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return values
    if _is_from(values, "polars", "Series"):
        return _from_polars(values)
    if _is_from(values, "pyarrow", "Array", "ChunkedArray"):
        return pd.arrays.ArrowExtensionArray(values)
    try:
        array = np.asarray(values)
    except ValueError:  # ragged
        return np.array(values, dtype=object)
    return np.array(values, dtype=object) if array.dtype.kind == "U" else array  # or NaN would become "nan"


def _from_polars(series: Any) -> Any:
    polars = sys.modules["polars"]
    if series.dtype in (polars.String, polars.Categorical, polars.Enum):
        is_enum, is_text = series.dtype == polars.Enum, series.dtype == polars.String
        levels = series.dtype.categories if is_enum else series.drop_nulls().unique().cast(polars.String).sort()
        codes = series.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
        return (CodedText if is_text else pd.Categorical).from_codes(codes, levels.to_list(), ordered=is_enum)
    if series.dtype.is_integer() and series.has_nulls():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_numpy()


def _is_from(value: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without importing an optional library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def _copied_column(values: Any, name: Any) -> Any:
    column = as_column(values)
    if column.ndim == 0:
        raise DataError(f"Column {name!r} is a single value. Give a list, such as [{values!r}].")
    return column.copy(deep=False) if isinstance(column, pd.Series) else column.copy()


def _common_length(columns: Mapping[Any, Any]) -> int:
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        raise DataError(f"The columns differ in length: {listing(f'{name!r} has {n}' for n, name in lengths.items())}.")
    return next(iter(lengths), 0)


def row_labels(rows: Any, mask: Any) -> FirstFew:
    """How messages name the rows that `mask` picks: by the table's index, or else by position from 0."""
    picked = np.flatnonzero(mask)
    if not len(picked):
        return FirstFew()
    positions = picked[:SHOWN] if rows.position is None else rows.position[picked[:SHOWN]]
    return FirstFew(tuple(positions.tolist() if rows.table is None else rows.table.row_names(positions)), len(picked))


def is_table(data: Any) -> bool:
    """Whether `data` is a pandas, polars or Arrow table."""
    return isinstance(data, pd.DataFrame) or _is_from(data, *_POLARS) or _is_from(data, *_ARROW)


def column_names(data: Any) -> list[Any] | None:
    """The keys of a dict's or a table's columns; None if `data` is neither."""
    if isinstance(data, Mapping | pd.DataFrame):
        return list(data)
    return list(Table(data).keys) if is_table(data) else None


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask DataFrame."""
    return _is_from(data, "dask.dataframe", "DataFrame")


def as_columns(table: Any) -> dict[str, Any]:
    """Every column as a NumPy array: numbers, logicals and times as float64 with NaN for missing, others as they are.

    >>> as_columns(pd.DataFrame({"k": [1, None], "g": ["a", "b"]}))
    {'k': array([ 1., nan]), 'g': array(['a', 'b'], dtype=object)}
    """
    table = Table(table)
    columns = {}
    for name in table.names:
        column = table.column(name)
        values, missing = read_column(column, name)
        if isinstance(values, Factor):
            columns[name] = np.array(column)
        else:
            columns[name] = np.where(False if missing is None else missing, np.nan, as_number(values, name))
    return columns
