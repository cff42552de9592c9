"""The table that a fit keeps: safe from later edits, and pickled without the columns that the fit does not use."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import DataError
from likreg.numerics.checksums import Watch
from likreg.tables.columns import read_column
from likreg.tables.model_frame import read_columns
from likreg.tables.table import Table, as_column

COPIED_CELLS = 1 << 17  # up to 1 MB, copying a table takes a small part of a fit's time
_MAX_UNUSED = 16  # columns watched beside those in use, so that a wide table does not slow a narrow fit
_also_pickled: contextvars.ContextVar[tuple[str, ...]] = contextvars.ContextVar("also_pickled", default=())


class FittedTable(Table):
    """A `Table` whose columns stay as they were fitted, though other libraries' tables may rest on the user's arrays.

    Attributes:
        used: The columns that the model reads. Set by `hold`.
        copies: A small table's numbers, by column.
        watches: A large table's tests that they are unchanged, by column.
        is_loaded: Whether it came from a pickle.
    """

    def __init__(self, data: Any, is_loaded: bool = False) -> None:
        self.used: tuple[str, ...] = ()
        if isinstance(data, FittedTable):  # for another model of the same values
            vars(self).update(vars(data), watches=dict(data.watches), checksums=None if data.checksums is None else {})
            return
        super().__init__(data)
        self.watches: dict[str, Watch] = {}
        self.is_loaded = is_loaded
        is_small = self.n_rows * len(self.keys) <= COPIED_CELLS
        self.copies = {name: detached(column) for name, column in self._shared()} if is_small else {}
        self.is_private = isinstance(self.data, Mapping) and not any(self._shared())
        self.checksums = None if is_small or self.is_private else {}

    def _shared(self) -> Iterator[tuple[str, Any]]:
        """The columns that may share memory with a NumPy array, as their library holds them."""
        data = self.data
        columns: Iterable[tuple[Any, Any]]
        if isinstance(data, Mapping):  # whose arrays `Table` has copied
            columns = ((key, column) for key, column in data.items() if not isinstance(column, np.ndarray))
        elif isinstance(data, pd.DataFrame):  # its public ways to a column would slow a small fit by a tenth
            columns = zip(data.columns.tolist(), data._iter_column_arrays(), strict=True)
        else:
            columns = ((name, data[name]) for name in self.keys if name not in self.repeated)
        return ((str(key), column) for key, column in columns if _kind(column) and str(key) not in self.repeated)

    def hold(self, used: Iterable[str]) -> None:
        """Once the model has read these columns, watch them, and others that may later name clusters or groups."""
        self.used = tuple(name for name in used if name in self.keys)
        if (checksums := self.checksums) is None:
            return
        shared = dict(self._shared())
        unused = (name for name, column in shared.items() if name not in self.used and _may_label(column))
        for name in [*filter(shared.__contains__, self.used), *itertools.islice(unused, _MAX_UNUSED)]:
            with contextlib.suppress(DataError):  # a column that cannot be read cannot change a result
                fitted = checksums.get(name) or _checksums(shared[name], name)
                self.watches[name] = Watch(
                    functools.partial(_has_checksums, shared[name], name, fitted),
                    f"Column {name!r} was changed after the fit, which uses so large a table in place. "
                    "Fit again, or fit a copy of the data.",
                )

    def column(self, name: str) -> Any:
        if name in self.watches:
            self.watches[name].verify()
        if self.is_loaded and name not in self.keys:
            raise not_pickled(name)
        if name in self.copies and self.copies[name].ndim == 1:
            return self.copies[name]
        return super().column(name)

    def __reduce__(self) -> tuple[Any, ...]:
        columns = {name: alone(self.column(name)) for name in pickled_columns(self.used) if name in self.keys}
        return _loaded, (columns, None if self.labels is None else alone(self.labels), self.used)


def _loaded(columns: dict[str, Any], labels: pd.Index | None, used: tuple[str, ...]) -> FittedTable:
    table = FittedTable(columns, is_loaded=True)
    table.labels, table.used = labels, used
    return table


@contextlib.contextmanager
def also_pickling(names: Iterable[str]) -> Iterator[None]:
    """Within this, a pickle of a fit's table holds these columns too."""
    token = _also_pickled.set(tuple(names))
    try:
        yield
    finally:
        _also_pickled.reset(token)


def pickled_columns(used: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*used, *_also_pickled.get()]))


def not_pickled(name: str) -> DataError:
    return DataError(
        f"This fit was loaded from a pickle, which holds only the columns that it uses, and {name!r} is not one of "
        "them. Choose with_cov('cluster', by=...) before pickling, or fit the whole table again."
    )


def detached(values: Any) -> Any:
    """A column's values as a NumPy or pandas array that shares no memory with them."""
    if type(values) is np.ndarray:
        return values.copy()
    column = as_column(values)
    column = column.array if isinstance(column, pd.Series | pd.Index) else column
    if isinstance(column.dtype, pd.ArrowDtype):  # whose copies are views
        return column.take(np.arange(len(column)))
    return np.array(column) if isinstance(column, pd.arrays.NumpyExtensionArray) else column.copy()


def alone(values: Any) -> Any:
    """A column or an index without the levels, or the memory, of the longer one that it may be a slice of."""
    if isinstance(values, pd.MultiIndex):
        return pd.MultiIndex.from_arrays([alone(values.get_level_values(k)) for k in range(values.nlevels)])
    column = values if isinstance(values, pd.Index) else detached(values)
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "OU":
        plain = detached(column).__arrow_array__().to_pandas(date_as_object=False)
        column = pd.Index(plain, name=values.name) if isinstance(values, pd.Index) else plain.array
    return column.remove_unused_categories() if isinstance(column.dtype, pd.CategoricalDtype) else column


def _kind(column: Any) -> str:
    """NumPy's letter for a column's type, or nothing for a type that cannot rest on a NumPy array."""
    dtype = getattr(column, "dtype", None)
    dtype = pd.ArrowDtype(column.type) if dtype is None else dtype
    if not hasattr(dtype, "kind"):  # polars
        return "f" if dtype.is_float() else "i" if dtype.is_integer() or dtype.is_temporal() else ""
    is_text = isinstance(dtype, pd.StringDtype) or (isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "fiuMm")
    return "" if is_text else dtype.kind


def _may_label(column: Any) -> bool:
    """Whether a column is quick to read and may name groups, which one that starts with a fraction hardly does."""
    if _kind(column) == "O":
        return isinstance(column.dtype, pd.CategoricalDtype)
    return _kind(column) != "f" or not float(read_column(as_column(column[:1]), "")[0][0]) % 1 > 0


def _checksums(column: Any, name: str) -> list[bytes]:
    checksums: dict[str, list[bytes]] = {}
    read_columns({name: as_column(column)}, len(column), checksums)
    return checksums[name]


def _has_checksums(column: Any, name: str, fitted: list[bytes]) -> bool:
    return _checksums(column, name) == fitted
