"""Rows of model data, and the protocol through which everything else visits them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from likreg.arrays import Array
from likreg.data.matrix import Matrix

T = TypeVar("T")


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

    def __len__(self) -> int:
        return len(self.matrices[0])

    def __getitem__(self, rows: Any) -> Rows:
        def pick(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        return Rows(
            pick(self.y),
            tuple(matrix[rows] for matrix in self.matrices),
            tuple(pick(offset) for offset in self.offsets),
            {name: values[rows] for name, values in self.columns.items()},
            pick(self.freq),
            pick(self.position),
            self.table,
        )

    @property
    def counts(self) -> Array:
        """How many observations each row stands for."""
        return np.ones(len(self)) if self.freq is None else self.freq

    def total(self, values: Array) -> float:
        """The sum over observations of a value per row."""
        return float(values.sum() if self.freq is None else values @ self.freq)


class Source(Protocol):
    """Where the rows live. Functions travel to the rows, and only their results come back."""

    @property
    def n_rows(self) -> int: ...

    @property
    def block_size(self) -> int:
        """No block is longer. It takes few distinct values, so that compiled kernels are reused."""

    def map(self, visit: Callable[[Rows], T]) -> list[T]:
        """`visit` on each block, in row order. For small results."""

    def sum(self, visit: Callable[[Rows], T]) -> T:
        """The sum of `visit` over the blocks. Tuples add item by item."""

    def per_row(self, visit: Callable[[Rows], Array]) -> Array:
        """The blocks' results joined along their first axis. Refused where rows must not leave their workers."""

    def sample(self, size: int) -> Source:
        """About `size` rows spread over the whole source, weighted by `freq` to stand for all of it."""

    def gathered(self, visit: Callable[[Rows], T]) -> T:
        """`visit` on all rows at once, where they live. For samples."""


def add(left: Any, right: Any) -> Any:
    """Add two records."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right
