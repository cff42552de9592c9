"""A likelihood's observations, block by block: their scores and their cluster labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.errors import DataError
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.reductions import Merge, add
from likreg.sources.memory import MemorySource
from likreg.sources.protocol import Remote, Source
from likreg.tables.table import as_column, require_columns

T = TypeVar("T")
ClusterLabels = Callable[[Rows], tuple[Array, Array]]  # a block's labels, and which of them are missing


class ScoreBlock(Protocol):
    """The scores s_i of some rows, whose frequencies are w_i."""

    @property
    def rows(self) -> Rows: ...

    def dense(self) -> Floats:
        """Each s_i, (n, size)."""

    def outer(self, factors: Array = 1.0) -> Floats:
        """The sum of w_i factors_i s_i s_i', (size, size)."""

    def group_sums(self, codes: Array, n_groups: int) -> Any:
        """The sum of w_i s_i in each group, (n_groups, size), dense or sparse."""


@dataclass(frozen=True, eq=False)
class Scores:
    """All observations' scores: `block` gives those of one block of `source`, and runs where its rows live."""

    source: Source
    block: Callable[[Rows, Callable[[ScoreBlock], Any]], Any]  # applies a function to the rows' ScoreBlock

    def sum(self, function: Callable[[ScoreBlock], T]) -> T:
        return self.source.sum(self._of_rows(function))

    def remote_sum(self, function: Callable[[ScoreBlock], T], merge: Merge = add) -> Remote[T]:
        return self.source.remote_sum(self._of_rows(function), merge)

    def per_row(self, function: Callable[[ScoreBlock], Array]) -> Array:
        return self.source.per_row(self._of_rows(function))

    def _of_rows(self, function: Callable[[ScoreBlock], T]) -> Callable[[Rows], T]:
        block = self.block  # so that the source does not travel with it
        return lambda rows: block(rows, function)


@dataclass(frozen=True, eq=False)
class DenseBlock:
    """Rows whose one matrix holds their scores."""

    rows: Rows

    def dense(self) -> Floats:
        return self.rows.matrices[0].dense

    def outer(self, factors: Array = 1.0) -> Floats:
        return self.rows.matrices[0].gram(self.rows.counts * factors)

    def group_sums(self, codes: Array, n_groups: int) -> Floats:
        return group_adder(codes, n_groups, self.rows.counts) @ self.dense()


def dense_scores(scores: Floats, rows: Rows) -> Scores:
    """`Scores` from a matrix with a row for each of `rows`."""
    source = MemorySource(replace(rows, matrices=(Matrix(scores),)))
    return Scores(source, lambda block, function: function(DenseBlock(block)))


def numbered_rows(n: int, freq: Floats | None = None) -> Rows:
    """Observations that have only a position and a frequency."""
    return Rows(None, (Matrix(np.empty((n, 0))),), (None,), freq=freq, position=np.arange(n))


def group_adder(codes: Array, n_groups: int, weights: Floats) -> Any:
    """The sparse matrix that sums weighted rows by group."""
    from scipy import sparse

    return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), shape=(n_groups, len(codes)))


def labels_by_position(by: Any, columns: Mapping[str, Any], n_rows: int) -> ClusterLabels:
    """Cluster labels that are in memory: `by` itself, or the column that it names. There must be `n_rows`."""
    if isinstance(by, str):
        require_columns([by], columns)
        by = as_column(columns[by])
    if len(by) != n_rows:
        raise DataError(
            f"by= has {len(by):,} labels, but the data have {n_rows:,} rows. Give one or two column names, "
            "or one label for every input row, those with missing values included."
        )
    try:
        codes = pd.factorize(by)[0]
    except TypeError:
        raise DataError("A cluster label must be one number or text, but by= holds lists or other objects.") from None
    return lambda rows: (found := codes[rows.position], found < 0)
