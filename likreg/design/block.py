"""A block of a model's rows, as numbers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.matrix import Matrix
from likreg.errors import DataError
from likreg.numerics.arrays import Array

UNKNOWN, UNSEEN = -1, -2  # the codes of a new row whose level is missing, and of one that training did not have


@dataclass(frozen=True, eq=False)
class Grouped:
    """A random-effects term at n rows: its `columns` (n, q), and each row's level, or None without that column."""

    columns: Array
    codes: Array

    def __getitem__(self, rows: Any) -> Grouped:
        return Grouped(self.columns[rows], None if self.codes is None else self.codes[rows])


@dataclass(frozen=True, eq=False)
class Rows:
    """Some or all of a model's rows, n of them, as float64 numbers.

    Attributes:
        y: The response, shape (n,): a number, a level's code, or a proportion of trials. None for new data.
        matrices: The design matrix of each formula.
        offsets: The offset of each formula, shape (n,), or None.
        columns: What else the family reads, by its keyword, each of shape (n,). `weights` are precisions or trials.
        freq: How many observations each row stands for, shape (n,), or None for one each.
        position: Where each row stands in the user's table or arrays, shape (n,).
        table: The user's `Table`, for cluster labels and for naming rows. None for arrays.
        paired: The same observations as another model encodes them. Only `side_by_side` sets it.
        grouped: Each random-effects term.
        absorbed: For each absorbed factor, each row's level, (n,). None where new rows lack its columns.
    """

    y: Array
    matrices: tuple[Matrix, ...]
    offsets: tuple[Array | None, ...]
    columns: Mapping[str, Array] = field(default_factory=dict)
    freq: Array | None = None
    position: Any = None
    table: Any = None
    paired: Rows | None = None
    grouped: tuple[Grouped, ...] = ()
    absorbed: tuple[Array, ...] = field(default=(), kw_only=True)

    def __len__(self) -> int:
        return len(self.matrices[0])

    def __getitem__(self, rows: Any) -> Rows:
        def at(values: Any) -> Any:
            return None if values is None else values[rows]

        return Rows(
            at(self.y),
            tuple(matrix[rows] for matrix in self.matrices),
            tuple(at(offset) for offset in self.offsets),
            {name: values[rows] for name, values in self.columns.items()},
            at(self.freq),
            at(self.position),
            self.table,
            at(self.paired),
            tuple(term[rows] for term in self.grouped),
            absorbed=tuple(map(at, self.absorbed)) if self.absorbed else (),
        )

    def verified(self) -> Rows:
        """These rows, unless they rest on a matrix of the user's that has changed since the fit."""
        if (watch := self.matrices[0].watch) is not None:
            watch.verify()
        if self.paired is not None:
            self.paired.verified()
        return self

    @property
    def counts(self) -> Array:
        """How many observations each row stands for."""
        return np.ones(len(self)) if self.freq is None else self.freq

    @property
    def numpy_columns(self) -> dict[str, Array]:
        """`columns` as NumPy arrays, even if the rows are on a device."""
        return {name: np.asarray(values) for name, values in self.columns.items()}

    def total(self, values: Array) -> float:
        """The sum over observations of a value per row."""
        return float(values.sum() if self.freq is None else values @ self.freq)


def stored_bytes(n_rows: int, stored_widths: Iterable[int]) -> int:
    """About what rows take, given the numbers that each matrix stores a row. Two more allow for y and the like."""
    return 8 * n_rows * sum(width + 2 for width in stored_widths)


def joined(*parts: Rows | None) -> Rows:
    """Several blocks as one, without their tables. A None is skipped."""
    some = [rows for rows in parts if rows is not None]

    def join(arrays: Sequence[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)

    return Rows(
        join([rows.y for rows in some]),
        tuple(map(Matrix.stack, zip(*(rows.matrices for rows in some), strict=True))),
        tuple(map(join, zip(*(rows.offsets for rows in some), strict=True))),
        {name: join([rows.columns[name] for rows in some]) for name in some[0].columns},
        None if all(rows.freq is None for rows in some) else join([rows.counts for rows in some]),
        paired=None if some[0].paired is None else joined(*(rows.paired for rows in some)),
        grouped=tuple(
            Grouped(join([term.columns for term in same]), join([term.codes for term in same]))
            for same in zip(*(rows.grouped for rows in some), strict=True)
        ),
        absorbed=tuple(map(join, zip(*(rows.absorbed for rows in some), strict=True))),
    )


def raw_column(rows: Rows, name: str) -> Any:
    """Any column of the user's table at these rows, as a NumPy array. `pd.isna` finds its missing values."""
    if rows.table is None:
        raise DataError(f"This model was fitted to arrays, so it has no column {name!r}.")
    column = rows.table.column(name)
    picked = (column.array if isinstance(column, pd.Series) else column)[rows.position]
    exact = picked.dtype.kind in "iu" and pd.isna(picked).any()  # as floats, long identifiers would merge
    return np.asarray(picked, dtype=object if exact else None)
