"""Rows of model data, and the protocol through which everything else visits them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from likreg.arrays import Array
from likreg.data.matrix import Indicator, Matrix

T = TypeVar("T")
U = TypeVar("U")
Merge = Callable[[Any, Any], Any]  # makes one record of two, the earlier rows' first

BLOCK_SIZES = (512, 4096, 12288)  # JAX hands a column over 100 kB to another thread to copy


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
    twin: Rows | None = None  # the same observations in another model, to compare two fits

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
            pick(self.twin),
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
        twin=None if some[0].twin is None else joined(*(rows.twin for rows in some)),
    )


def add(left: Any, right: Any) -> Any:
    """Add two records. Tuples add item by item."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


@dataclass(frozen=True)
class Range:
    """A record of the least and the greatest value. A NaN spreads to both."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Array) -> Range:
        return cls(float(np.min(values)), float(np.max(values)))

    def __add__(self, other: Range) -> Range:
        return Range.of([self.low, self.high, other.low, other.high])

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def largest(self) -> float:
        """In absolute value."""
        return max(-self.low, self.high)


@dataclass(frozen=True, eq=False)
class Held(Generic[T]):
    """A record that contains rows, and so stays where they live. Only answers about it come back."""

    record: Any

    def ask(self, question: Callable[[T], U]) -> U:
        return question(self.record)

    def merged(self, other: Held[T], merge: Merge) -> Held[T]:
        return Held(merge(self.record, other.record))


class Source(Protocol):
    """Where the rows live. Functions travel to the rows, and only their results come back."""

    @property
    def rows(self) -> Rows | None:
        """All of them, or None where they must not leave their workers."""

    @property
    def n_rows(self) -> int: ...

    @property
    def block_size(self) -> int:
        """No block is longer. It takes few distinct values, so that compiled kernels are reused."""

    @property
    def rereads(self) -> bool:
        """Whether each pass reads the table again, so that passes should be few rather than light."""

    def sum(self, visit: Callable[[Rows], T], merge: Merge = add) -> T:
        """The blocks' records, merged in row order. Their size must not grow with the number of rows."""

    def hold(self, visit: Callable[[Rows], T], merge: Merge = add) -> Held[T]:
        """`sum`, for a record that contains rows."""

    def per_row(self, visit: Callable[[Rows], Array]) -> Array:
        """The blocks' results joined along their first axis. Refused where `rows` is None."""

    def sample(self, size: int) -> Source:
        """About `size` rows spread over the whole source, weighted by `freq` to stand for all of it."""

    def gathered(self, visit: Callable[[Rows], T]) -> T:
        """`visit` on all rows at once, where they live. For samples."""
