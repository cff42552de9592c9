"""Rows held in this process, visited in blocks that fit the cache, on every core."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from likreg.arrays import Array
from likreg.data.rows import Rows, add

T = TypeVar("T")
Item = TypeVar("Item")

BLOCK_SIZES = (512, 4096, 16384)
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREADS = min(_CORES, 8)  # beyond this the interpreter's lock is the limit
_one_team = threading.Lock()


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def _cores() -> Iterator[bool]:
    """Claim the cores, if no one else has. BLAS's own threads would only fight ours for them."""
    if not _one_team.acquire(blocking=False):
        yield False
        return
    try:
        with _blas().limit(limits=1):
            yield True
    finally:
        _one_team.release()


def in_parallel(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """`function` on each item, in threads, with the results in order."""
    if len(items) < 2 or _THREADS < 2:
        return [function(item) for item in items]
    with _cores() as ours:
        if not ours:
            return [function(item) for item in items]
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(function, items))


def block_size_for(n_rows: int) -> int:
    """The smallest block size that holds this many rows, or the largest there is."""
    return next((size for size in BLOCK_SIZES if n_rows <= size), BLOCK_SIZES[-1])


def cut(rows: Rows, size: int) -> list[Rows]:
    """Consecutive blocks of at most `size` rows."""
    return [rows] if len(rows) <= size else [rows[start : start + size] for start in range(0, len(rows), size)]


def thinned(rows: Rows, size: int) -> Rows:
    """One row at random from each of `size` equal runs, so that neither sorting nor cycles bias the sample."""
    if len(rows) <= size:
        return rows
    edges = np.linspace(0, len(rows), size + 1).astype(np.intp)
    chosen = rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
    return replace(chosen, freq=chosen.counts * np.diff(edges))


@dataclass(frozen=True, eq=False)
class MemorySource:
    """The `Source` for rows in memory."""

    rows: Rows
    block_size: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "block_size", self.block_size or block_size_for(len(self.rows)))

    def __reduce__(self) -> tuple[Any, ...]:
        return MemorySource, (self.rows, self.block_size)  # the blocks are views, which would be copied

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def blocks(self) -> list[Rows]:
        return cut(self.rows, self.block_size)

    def map(self, visit: Callable[[Rows], T]) -> list[T]:
        return in_parallel(visit, self.blocks)

    def sum(self, visit: Callable[[Rows], T]) -> T:
        blocks = self.blocks
        if len(blocks) == 1:
            return visit(blocks[0])
        # Runs of blocks are summed as they go, so that few records are alive at once.
        run = -(-len(blocks) // (8 * _THREADS))
        runs = [blocks[start : start + run] for start in range(0, len(blocks), run)]
        return functools.reduce(add, in_parallel(lambda some: functools.reduce(add, map(visit, some)), runs))

    def per_row(self, visit: Callable[[Rows], Array]) -> Array:
        return np.concatenate(self.map(visit))

    def sample(self, size: int) -> MemorySource:
        return self if self.n_rows <= size else MemorySource(thinned(self.rows, size), self.block_size)

    def gathered(self, visit: Callable[[Rows], T]) -> T:
        return visit(self.rows)
