"""The encoder for a design matrix that the user built, which is used as given."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.contrasts import Design, Part, Term, require_distinct
from likreg.design.derivatives import BlockIncrements, Increment
from likreg.design.matrix import Matrix
from likreg.errors import DataError, noting
from likreg.formula.parser import name_node
from likreg.formula.response import Response, ResponseColumns, ResponseKind, match_columns
from likreg.limits import MAX_COLUMNS
from likreg.numerics.arrays import Floats
from likreg.numerics.checksums import Watch, checksum
from likreg.tables.columns import as_number, read_column
from likreg.tables.fitted import COPIED_CELLS, FittedTable
from likreg.tables.model_frame import (
    FREQ,
    SAMPLING,
    WEIGHTS,
    Frame,
    by_chunks,
    dropped_rows,
    no_rows,
    read_columns,
    select,
)
from likreg.tables.table import Table, as_column, is_table

_COPY_BYTES = 32 << 20  # a smaller X is copied, so that the user may change theirs
_CHANGED = "X was changed after the fit, which uses so large a matrix in place. Fit again, or fit X.copy()."


@dataclass(frozen=True, eq=False)
class ArrayEncoder:
    """The `Encoder` for a design matrix: it reads new rows as the training matrix was read.

    Attributes:
        designs: One, with a term for each column but the first constant one.
        named: Whether the columns had names, by which those of a new table are then found.
        weighted: Whether the rows have precision weights or trials.
        has_array_weights: Whether they have those, frequencies or sampling weights.
        sampling_mean: The mean of their sampling weights, if they have any.
    """

    response: Response
    designs: tuple[Design, ...]
    named: bool
    weighted: bool
    has_array_weights: bool
    sampling_mean: float | None = field(default=None, kw_only=True)
    kinds: Mapping[str, str] = field(default_factory=dict)
    spec: None = None
    grouped: tuple[()] = ()
    absorbed: tuple[()] = ()

    def fit_arguments(self, new: Any) -> tuple[Any, Any, None, None]:
        (X, y), labels = new, self.designs[0].labels
        lacks_names = self.named and isinstance(X, np.ndarray) and X.shape[1:] == (len(labels),)
        return pd.DataFrame(X, columns=labels) if lacks_names else X, y, None, None

    def new_rows(self, new: Any, need_columns: bool = False, need_response: bool = False) -> tuple[Rows, pd.Index]:
        if need_response or (need_columns and (self.weighted or self.response.supplies)):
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

    def increments(self, in_memory: Rows | None) -> Callable[[Rows], BlockIncrements]:
        def of_block(rows: Rows) -> BlockIncrements:
            ones, labels = Matrix(np.ones((len(rows), 1))), self.designs[0].labels
            return lambda focal: iter([[Increment(0, [labels.index(focal.subject)], ones)]])

        return of_block


def read_arrays(
    X: Any,
    y: Any,
    kind: ResponseKind,
    forms: tuple[ResponseColumns, ...],
    may_have_intercept: bool,
    weights: Any,
    freq: Any,
    sampling: Any = None,
) -> tuple[ArrayEncoder, Rows, Frame, str]:
    """The rows of X and y that are complete and have weight."""
    table = None if isinstance(X, np.ndarray) or not is_table(X) else FittedTable(X)
    given, X = X, _matrix(X, table)
    named = table is not None and not all(isinstance(key, int) for key in table.keys.values())
    labels = table.names if table is not None and named else _numbered(X.shape[1])
    label = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "y"
    y = aligned(y, "y", len(X), table, widths=(2, *(len(form.names) for form in forms)))
    form = None if y.ndim == 1 else match_columns(forms, y.shape[1], label, weights is not None)
    columns = {"y": y} if form is None else dict(zip(form.names, y.T, strict=True))
    response = Response(label, kind, tuple(map(name_node, columns)), form)
    for name, values in ((WEIGHTS, weights), (FREQ, freq), (SAMPLING, sampling)):
        if values is not None:
            columns[name] = aligned(values, name.strip("()"), len(X), table)

    variables, missing = read_columns(columns, len(X))
    response.keep_missing(variables, missing)
    frame = Frame({**variables, "X": X}, np.arange(len(X)), table)
    is_finite, intercept, checksums = _scan(X)
    if not is_finite:
        missing["X"] = np.isnan(X).any(axis=1)
    frame = select(frame, missing, *(name if name in columns else None for name in (WEIGHTS, FREQ, SAMPLING)))
    frame = response.informative(frame)
    if not len(frame):
        raise no_rows(frame.n_dropped, missing)
    watch = None
    if len(frame) == len(X) and (X is given or not X.flags.owndata):
        watch = Watch(functools.partial(_has_checksums, X, checksums), _CHANGED)
    if table is not None:
        table.hold(())  # X holds the numbers, so its table is read again only for cluster labels
        table.used = table.names
    if len(frame) < len(X) or not is_finite:
        X, intercept = frame.variables["X"], _require_finite(frame, labels)

    with noting(dropped := dropped_rows(frame.n_dropped, missing)):
        response = response.with_levels(response.level_counts(frame, {}))
    y, columns = response.encode(frame, {})
    if weights is not None:
        columns["weights"] = np.array(frame.number(WEIGHTS))
    mean = None if sampling is None else float(np.sum(frame.number(SAMPLING) / len(frame)))
    counts = frame.freq if mean is None else frame.number(SAMPLING) / mean
    rows = Rows(y, (Matrix(X, watch=watch),), (None,), columns, counts, frame.position, table)
    design, weighted = design_of(labels, intercept if may_have_intercept else None), "weights" in columns
    encoder = ArrayEncoder(response, (design,), named, weighted, weighted or counts is not None, sampling_mean=mean)
    return encoder, rows, frame, dropped


def aligned(values: Any, name: str, n_rows: int, table: Table | None, widths: tuple[int, ...] = ()) -> Any:
    """An array with a value for each row of the table, in its order. It may have as many columns as one of `widths`."""
    if isinstance(values, str):
        raise DataError(f"With a design matrix, give {name} as an array, not as the name {values!r}.")
    labels: Any = None if table is None else table.labels
    has_index = isinstance(values, pd.Series | pd.DataFrame) and len(values) == n_rows
    differs = labels is not None and has_index and not values.index.equals(labels)
    if differs and values.index.isin(labels).all() and values.index.tolist() != list(labels):  # categories may differ
        raise DataError(
            f"{name} has the table's row labels in another order. Match them with .reindex(table.index), "
            "or pass .to_numpy() to go by position."
        )
    column = as_column(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.shape != (n_rows,) and column.shape not in [(n_rows, width) for width in widths]:
        raise DataError(f"{name} must have a value for each of the {n_rows:,} rows, but has shape {column.shape}.")
    return column


def _matrix(X: Any, table: Table | None, names: tuple[str, ...] | None = None) -> Floats:
    """X in float64, with NaN for a missing value. If it is a `table`, only its columns `names`."""
    if table is not None:
        names = names or table.names
        if isinstance(X, pd.DataFrame) and names == tuple(X.columns) and set(X.dtypes) == {np.dtype(np.float64)}:
            return np.array(table.data.to_numpy(), copy=True if table.n_rows * len(names) <= COPIED_CELLS else None)
        matrix = np.empty((table.n_rows, len(names)), order="F")
        for j, name in enumerate(names):
            values, missing = read_column(table.column(name), name)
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


def _scan(X: Floats) -> tuple[bool, int | None, tuple[bytes, ...]]:
    """In one pass, whether X is surely finite, its first constant column that is not zero, and its checksums."""
    if X.shape[1] > MAX_COLUMNS:
        raise DataError(f"X has {X.shape[1]:,} columns, past the limit of {MAX_COLUMNS:,}.")
    if not X.size:
        return True, None, ()
    first, last = X[0].tolist(), X[-1].tolist()
    candidates = [j for j, value in enumerate(first) if value == last[j] != 0]

    def scan_chunk(rows: slice) -> tuple[bytes, bool, set[int]]:
        block = X[rows]
        sums, finite = checksum(block)
        return sums, finite, {j for j in candidates if block[-1, j] == first[j] and (block[:, j] == first[j]).all()}

    checksums, finite, constant = zip(*by_chunks(scan_chunk, len(X)), strict=True)
    return all(finite), min(set.intersection(*constant), default=None), checksums


def _has_checksums(X: Floats, checksums: tuple[bytes, ...]) -> bool:
    return tuple(by_chunks(lambda rows: checksum(X[rows])[0], len(X))) == checksums


def _require_finite(frame: Frame, labels: tuple[str, ...]) -> int | None:
    """Refuse an infinite value in the rows kept, and return their constant column."""
    is_finite, intercept, _ = _scan(frame.variables["X"])
    if not is_finite:
        for label, column in zip(labels, frame.variables["X"].T, strict=True):
            frame.require_finite(column, label)
    return intercept


@functools.cache
def _numbered(width: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(width))


@functools.lru_cache(maxsize=64)
def design_of(labels: tuple[str, ...], intercept: int | None) -> Design:
    """That of a matrix, with a term for each column but the intercept's."""
    require_distinct(labels)
    parts = {j: (Part(name_node(name), None, 0, 1),) for j, name in enumerate(labels) if j != intercept}
    terms = tuple(Term(labels[j], slice(j, j + 1), frozenset([labels[j]]), parts[j]) for j in parts)
    return Design(labels, terms, intercept, (), dict.fromkeys(term.label for term in terms))
