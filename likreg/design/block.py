"""Rows of model data, and the protocol through which everything else visits them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.matrix import Indicator, Matrix
from likreg.errors import DataError
from likreg.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Rows:
    """Some or all of a model's rows, as finite float64 numbers."""

    y: Array  # None for new data
    matrices: tuple[Matrix, ...]  # one per formula
    offsets: tuple[Array | None, ...]
    columns: Mapping[str, Array] = field(default_factory=dict)  # what the family reads, precision `weights` included
    freq: Array | None = None
    position: Any = None  # where each row stands in `table`
    table: Any = None  # the user's columns, for clusters and for naming rows
    paired: Rows | None = None  # the same observations in another model, to compare two fits

    def __len__(self) -> int:
        return len(self.matrices[0])

    def __getitem__(self, rows: Any) -> Rows:
        def pick(values: Any) -> Any:
            return None if values is None else values[rows]

        return Rows(
            pick(self.y),
            tuple(matrix[rows] for matrix in self.matrices),
            tuple(pick(offset) for offset in self.offsets),
            {name: values[rows] for name, values in self.columns.items()},
            pick(self.freq),
            pick(self.position),
            self.table,
            pick(self.paired),
        )

    @property
    def counts(self) -> Array:
        """How many observations each row stands for."""
        return np.ones(len(self)) if self.freq is None else self.freq

    def total(self, values: Array) -> float:
        """The sum over observations of a value per row."""
        return float(values.sum() if self.freq is None else values @ self.freq)


def joined(*parts: Rows | None) -> Rows:
    """Several runs of rows as one, without their tables."""
    some = [rows for rows in parts if rows is not None]

    def join(arrays: Sequence[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)

    def stack(matrices: Sequence[Matrix]) -> Matrix:
        groups = zip(*(matrix.indicators for matrix in matrices), strict=True)
        indicators = tuple(Indicator(join([i.codes for i in same]), same[0].start, same[0].width) for same in groups)
        return Matrix(join([matrix.dense for matrix in matrices]), indicators)

    return Rows(
        join([rows.y for rows in some]),
        tuple(map(stack, zip(*(rows.matrices for rows in some), strict=True))),
        tuple(map(join, zip(*(rows.offsets for rows in some), strict=True))),
        {name: join([rows.columns[name] for rows in some]) for name in some[0].columns},
        None if all(rows.freq is None for rows in some) else join([rows.counts for rows in some]),
        paired=None if some[0].paired is None else joined(*(rows.paired for rows in some)),
    )


def raw_column(rows: Rows, name: str) -> Any:
    """Any column of the user's table at these rows, as a NumPy array. `pd.isna` finds its missing values."""
    if rows.table is None:
        raise DataError(f"This model was fitted to arrays, so it has no column {name!r}.")
    column = rows.table.column(name)
    picked = (column.array if isinstance(column, pd.Series) else column)[rows.position]
    exact = picked.dtype.kind in "iu" and pd.isna(picked).any()  # as floats, long identifiers would merge
    return np.asarray(picked, dtype=object if exact else None)
