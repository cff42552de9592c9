"""Rows in this process. A pass runs on every core, in blocks that fit the cache."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.numerics.arrays import Array
from likreg.numerics.reductions import Merge, add
from likreg.numerics.threads import BLOCK_SIZES, THREADS, in_parallel
from likreg.sources.protocol import Remote, Source
from likreg.sources.sampling import subsampled

T = TypeVar("T")

_WIDE = 64  # dense columns, past which the longest block no longer fits the cache
_COMPACT_BLOCK = 65_536  # rows, for a design that is mostly codes: every block returns a large Gram matrix
_LONG_BLOCK = 65_536  # rows, past which NumPy's arithmetic on a few columns is no quicker
_MANY_DUMMIES, _FEW_DENSE = 100, 16  # columns of such a design
_RUNS_PER_THREAD = 8  # enough to balance the threads, and few enough that their partial sums take little memory
_WIDE_SUMS = 1000  # columns, past which a partial Gram matrix is so large that each thread keeps only one


def block_size_for(n_rows: int, largest: int = BLOCK_SIZES[-1]) -> int:
    """The smallest block size that holds this many rows, or else the largest."""
    return next((size for size in BLOCK_SIZES if n_rows <= size), largest) if n_rows < largest else largest


def _largest_block(rows: Rows) -> int:
    """The best block size for many rows of this design."""
    dense = sum(len(matrix.dense_columns) for matrix in rows.matrices)
    compact = sum(matrix.width for matrix in rows.matrices) - dense
    if compact > _MANY_DUMMIES and dense <= _FEW_DENSE and len(rows) > 2 * _COMPACT_BLOCK:
        return _COMPACT_BLOCK
    return BLOCK_SIZES[-2] if dense > _WIDE > compact else BLOCK_SIZES[-1]


def in_long_blocks(source: Source) -> Source:
    """Rows in memory in longer blocks than JAX takes, for work on a few columns, where each call's own cost counts."""
    size = min(-(-source.n_rows // 4), _LONG_BLOCK)
    return source if source.rows is None or size <= source.block_size else MemorySource(source.rows, size)


def cut(rows: Rows, size: int) -> list[Rows]:
    """Consecutive blocks of at most `size` rows."""
    return [rows] if len(rows) <= size else [rows[start : start + size] for start in range(0, len(rows), size)]


@dataclass(frozen=True, eq=False)
class MemorySource:
    """The `Source` for `rows` in memory. A `block_size` of 0 chooses one for their shape."""

    rows: Rows
    block_size: int = 0
    rereads = False

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "block_size", self.block_size or block_size_for(len(self.rows), _largest_block(self.rows))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return MemorySource, (self.rows, self.block_size)  # the blocks are views, which would be copied

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def _cut(self) -> list[Rows]:
        return cut(self.rows, self.block_size)

    @property
    def blocks(self) -> list[Rows]:
        self.rows.verified()
        return self._cut

    def sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> T:
        blocks = self.blocks
        if len(blocks) == 1:
            return per_block(blocks[0])
        is_wide = sum(matrix.width for matrix in self.rows.matrices) > _WIDE_SUMS
        count = min(len(blocks), THREADS * (1 if is_wide else _RUNS_PER_THREAD))
        runs = [blocks[len(blocks) * k // count : len(blocks) * (k + 1) // count] for k in range(count)]
        return functools.reduce(merge, in_parallel(lambda some: functools.reduce(merge, map(per_block, some)), runs))

    def remote_sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> Remote[T]:
        return Remote(self.sum(per_block, merge))

    def per_row(self, per_block: Callable[[Rows], Array]) -> Array:
        return np.concatenate(in_parallel(per_block, self.blocks))

    def sample(self, size: int) -> MemorySource:
        return self if self.n_rows <= size else MemorySource(subsampled(self.rows.verified(), size), self.block_size)

    def uncut(self, by: tuple[str, ...] = ()) -> MemorySource:
        return MemorySource(self.rows, self.n_rows)

    def gathered(self, per_block: Callable[[Rows], T]) -> T:
        return per_block(self.rows.verified())
