"""A design matrix that the user built, used as given."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.contrasts import Design, Term, require_distinct
from likreg.design.matrix import Matrix
from likreg.errors import DataError
from likreg.formula.response import Response, ResponseKind, require_countable, response_counts, settle_response, trials
from likreg.limits import MAX_COLUMNS
from likreg.numerics.arrays import Floats
from likreg.tables.columns import as_number, read
from likreg.tables.model_frame import FREQ, WEIGHTS, Frame, by_chunks, no_rows, read_columns, select
from likreg.tables.table import Table, as_column, is_table

_COPY_BYTES = 32 << 20  # a smaller X is copied, so that the user may change theirs


@dataclass(frozen=True, eq=False)
class ArrayEncoder:
    """Reads new rows as the training matrix was read."""

    response: Response
    designs: tuple[Design, ...]
    named: bool
    weighted: bool

    def new_rows(self, new: Any, need_columns: bool, need_response: bool) -> tuple[Rows, pd.Index]:
        if need_response or (need_columns and self.weighted):
            raise DataError("A new matrix has no response or weights. Fit with a formula and name their columns.")
        labels = self.designs[0].labels
        table = Table(new) if is_table(new) or isinstance(new, dict) else None
        X = _matrix(new, table, labels if self.named else None)
        if X.shape[1] != len(labels):
            raise DataError(f"The new matrix has shape {X.shape}, but the fit has {len(labels)} columns.")
        frame = Frame({"X": X}, np.arange(len(X)), table)
        frame = select(frame, {"X": np.isnan(X).any(axis=1)} if not _scan(X)[0] else {})
        _require_finite(frame, labels)
        rows = Rows(None, (Matrix(frame.variables["X"]),), (None,), {}, None, frame.position, table)
        return rows, pd.RangeIndex(len(X)) if table is None else table.index

    def variables_at(self, rows: Rows) -> dict[str, Any]:
        return dict(zip(self.designs[0].labels, rows.matrices[0].dense.T, strict=True))


def read_arrays(
    X: Any, y: Any, kind: ResponseKind, may_have_intercept: bool, weights: Any, freq: Any
) -> tuple[ArrayEncoder, Rows, Frame]:
    """The rows of X and y that are complete and have weight."""
    table = None if isinstance(X, np.ndarray) or not is_table(X) else Table(X)
    X = _matrix(X, table)
    named = table is not None and not all(isinstance(key, int) for key in table.keys.values())
    labels = table.names if table is not None and named else _numbered(X.shape[1])
    label = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "y"
    y = aligned(y, "y", len(X), table, most_columns=2)
    columns = {"y": y} if y.ndim == 1 else {"y": y[:, 0], "failures": y[:, 1]}
    for name, values in ((WEIGHTS, weights), (FREQ, freq)):
        if values is not None:
            columns[name] = aligned(values, name.strip("()"), len(X), table)

    variables, missing = read_columns(columns, len(X))
    frame = Frame({**variables, "X": X}, np.arange(len(X)), table)
    is_finite, intercept = _scan(X)
    if not is_finite:
        missing["X"] = np.isnan(X).any(axis=1)
    frame = select(frame, missing, None if weights is None else WEIGHTS, None if freq is None else FREQ)
    if y.ndim == 2:
        require_countable(kind, weights is not None)
        frame.variables[WEIGHTS] = trials(frame.number("y"), frame.number("failures"), label, frame)
        frame = frame.where(frame.variables[WEIGHTS] > 0)
        frame.variables["y"] = frame.number("y") / frame.variables[WEIGHTS]
    if not len(frame):
        raise no_rows(frame.n_dropped, {name: int(mask.sum()) for name, mask in missing.items()})
    if len(frame) < len(X) or not is_finite:
        X, intercept = frame.variables["X"], _require_finite(frame, labels)

    response = settle_response(response_counts(frame.variables["y"], kind, label, frame), kind, label)
    y = response.numbers(frame.variables["y"], frame)
    read_by_family = {"weights": np.array(frame.number(WEIGHTS))} if WEIGHTS in frame.variables else {}
    rows = Rows(y, (Matrix(X),), (None,), read_by_family, frame.freq, frame.position, table)
    design = _design(labels, intercept if may_have_intercept else None)
    return ArrayEncoder(response, (design,), named, bool(read_by_family)), rows, frame


def aligned(values: Any, name: str, n_rows: int, table: Table | None, most_columns: int = 1) -> Any:
    """An array with a value for each row of the table, in its order."""
    if isinstance(values, str):
        raise DataError(f"With a design matrix, give {name} as an array, not as the name {values!r}.")
    labels = None if table is None else table.labels
    is_labelled = isinstance(values, pd.Series | pd.DataFrame) and len(values) == n_rows
    if labels is not None and is_labelled and not values.index.equals(labels) and values.index.isin(labels).all():
        raise DataError(
            f"{name} has the table's row labels in another order. Match them with .reindex(table.index), "
            "or pass .to_numpy() to go by position."
        )
    column = as_column(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.shape not in ((n_rows,), (n_rows, most_columns)):
        raise DataError(f"{name} must have a value for each of the {n_rows:,} rows, but has shape {column.shape}.")
    return column


def _matrix(X: Any, table: Table | None, names: tuple[str, ...] | None = None) -> Floats:
    if table is not None:
        names = names or table.names
        if isinstance(X, pd.DataFrame) and names == tuple(X.columns) and set(X.dtypes) == {np.dtype(np.float64)}:
            return table.data.to_numpy()
        matrix = np.empty((table.n_rows, len(names)), order="F")
        for j, name in enumerate(names):
            values, missing = read(table.column(name), name)
            known: Any = slice(None) if missing is None else ~missing
            matrix[:, j] = np.nan
            matrix[known, j] = as_number(values[known], name)
        return matrix
    if hasattr(X, "toarray") or hasattr(X, "dask"):
        raise DataError("X must be a dense matrix in memory. For many factor levels or for Dask, use a formula.")
    given = np.asarray(as_column(X))
    if given.ndim not in (1, 2) or given.dtype.kind not in "fiubO":
        raise DataError(f"X must be a matrix of numbers, but has shape {given.shape} and type {given.dtype}.")
    given = given[:, None] if given.ndim == 1 else given
    if given.dtype.kind == "O":
        return _matrix(None, Table(dict(zip(_numbered(given.shape[1]), given.T, strict=True))))
    return np.array(given, dtype=np.float64, copy=True if given.nbytes <= _COPY_BYTES else None)


def _scan(X: Floats) -> tuple[bool, int | None]:
    """In one pass, whether X is surely finite, and its first constant column that is not zero."""
    if X.shape[1] > MAX_COLUMNS:
        raise DataError(f"X has {X.shape[1]:,} columns, past the limit of {MAX_COLUMNS:,}.")
    if not X.size:
        return True, None
    first, last = X[0].tolist(), X[-1].tolist()
    candidates = [j for j, value in enumerate(first) if value == last[j] != 0]

    def look(rows: slice) -> tuple[bool, set[int]]:
        block = X[rows]
        finite = math.isfinite(np.einsum("ij->", block))
        return finite, {j for j in candidates if block[-1, j] == first[j] and (block[:, j] == first[j]).all()}

    finite, constant = zip(*by_chunks(look, len(X)), strict=True)
    return all(finite), min(set.intersection(*constant), default=None)


def _require_finite(frame: Frame, labels: tuple[str, ...]) -> int | None:
    """Refuse an infinite value in the rows kept, and return their constant column."""
    is_finite, intercept = _scan(frame.variables["X"])
    if not is_finite:
        for label, column in zip(labels, frame.variables["X"].T, strict=True):
            frame.require_finite(column, label)
    return intercept


@functools.cache
def _numbered(width: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(width))


@functools.lru_cache(maxsize=64)
def _design(labels: tuple[str, ...], intercept: int | None) -> Design:
    require_distinct(labels)
    terms = tuple(Term(name, slice(j, j + 1), frozenset([name])) for j, name in enumerate(labels) if j != intercept)
    return Design(labels, terms, intercept, False, dict.fromkeys(term.label for term in terms))
