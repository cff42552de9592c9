"""Rows on Dask's workers. Each partition's rows are built where it lives, and only records come back."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from dask.sizeof import sizeof

from likreg.arrays import Array
from likreg.data.memory import block_size_for, cut, thinned
from likreg.data.partitions import Partition, Partitions, Unread, merged
from likreg.data.recipe import Recipe
from likreg.data.rows import Held, Merge, Rows, add, joined
from likreg.data.tables import IN_MEMORY_ONLY
from likreg.data.tasks import Kept, as_task, combined
from likreg.errors import DataError

T = TypeVar("T")
U = TypeVar("U")

_MOST_KEPT = 500_000_000  # bytes of rows that stay on the workers between passes
_MOST_GATHERED = 200_000  # rows: a table this short is its own sample


@sizeof.register(Rows)
def _bytes(rows: Rows) -> int:
    """So that a scheduler sends tasks to the rows, rather than rows to the tasks."""
    own = sum(8 * len(rows) * (matrix.dense.shape[1] + len(matrix.indicators) + 2) for matrix in rows.matrices)
    return own if rows.twin is None else own + _bytes(rows.twin)


class _HeldOnWorker(Held[T]):
    """`record` is a lazy object whose value a worker has. If that worker dies, Dask computes it again."""

    def ask(self, question: Callable[[T], U]) -> U:
        return combined(add, [as_task(question)(self.record)])

    def merged(self, other: Held[T], merge: Merge) -> Held[T]:
        return _HeldOnWorker(combined(merge, [self.record, other.record], keep=True))


@dataclass(eq=False)
class OnWorkers:
    """The `Source` for lazy runs of rows. A run without rows is None."""

    n_rows: int
    block_size: int
    lazy: list[Any] = field(default_factory=list)
    kept: Kept | None = None
    samples: dict[int, OnWorkers] = field(default_factory=dict)
    rows = None

    def lazy_parts(self) -> list[Any]:
        """The runs, from their beginning, so that they outlive a cluster."""
        return self.lazy

    def parts(self) -> list[Any]:
        """The runs, from whatever the workers hold now."""
        return self.lazy if self.kept is None else self.kept.parts()

    def _total(self, visit: Callable[[Rows], Any], merge: Merge, keep: bool) -> Any:
        size = self.block_size

        def run(rows: Rows | None) -> Any:
            try:
                return None if rows is None else functools.reduce(merge, map(visit, cut(rows, size)))
            except Unread as unread:
                return Unread(*unread.args)  # a new one, whose traceback holds no rows

        return combined(functools.partial(merged, merge), list(map(as_task(run), self.parts())), keep=keep)

    def _read_too(self, unread: Unread) -> None:
        raise DataError(IN_MEMORY_ONLY)

    def sum(self, visit: Callable[[Rows], T], merge: Merge = add) -> T:
        while isinstance(total := self._total(visit, merge, keep=False), Unread):
            self._read_too(total)
        return total

    def hold(self, visit: Callable[[Rows], T], merge: Merge = add) -> Held[T]:
        while True:
            held: Held[T] = _HeldOnWorker(self._total(visit, merge, keep=True))
            if (unread := held.ask(lambda total: total if isinstance(total, Unread) else None)) is None:
                return held
            self._read_too(unread)

    def per_row(self, visit: Callable[[Rows], Array]) -> Array:
        raise DataError(IN_MEMORY_ONLY)

    def sample(self, size: int) -> OnWorkers:
        """The rows drawn are kept together on one worker."""
        size = min(size, self.n_rows)
        if size not in self.samples:
            share = size / self.n_rows
            thin = as_task(lambda rows: None if rows is None else joined(thinned(rows, math.ceil(share * len(rows)))))
            lazy, shortcut = ([as_task(joined)(*map(thin, parts))] for parts in (self.lazy_parts(), self.parts()))
            sample = _Together(0, self.block_size, lazy, Kept(lazy, shortcut))
            self.samples[size] = replace(sample, n_rows=sample.gathered(len))
        return self.samples[size]

    def gathered(self, visit: Callable[[Rows], T]) -> T:
        if self.n_rows > _MOST_GATHERED:
            raise DataError(IN_MEMORY_ONLY)
        return self.sample(self.n_rows).gathered(visit)


class _Together(OnWorkers):
    """Rows in one run."""

    def gathered(self, visit: Callable[[Rows], T]) -> T:
        return _HeldOnWorker(self.parts()[0]).ask(visit)


@dataclass(eq=False, kw_only=True)
class DaskSource(OnWorkers):
    """The `Source` for a Dask DataFrame."""

    partitions: Partitions
    recipe: Recipe

    @classmethod
    def of(cls, partitions: Partitions, recipe: Recipe) -> DaskSource:
        block_size = block_size_for(recipe.n_rows // partitions.data.npartitions)
        return cls(recipe.n_rows, block_size, partitions=partitions, recipe=recipe)

    def lazy_parts(self) -> list[Any]:
        recipe, extra = self.recipe, self.partitions.extra

        def build(table: Partition) -> Rows | None:
            frame, _ = recipe.spec.frame(table, {})
            return replace(recipe.rows(frame), table=table.only(extra)) if len(frame) else None

        return self.partitions.lazily(build)

    def parts(self) -> list[Any]:
        """Rows that are few enough are built once."""
        if 8 * self.n_rows * sum(len(design.labels) + 2 for design in self.recipe.designs) > _MOST_KEPT:
            return self.lazy_parts()
        self.kept = self.kept or Kept(self.lazy_parts())
        return self.kept.parts()

    def _read_too(self, unread: Unread) -> None:
        self.partitions.extra += unread.args
        self.kept = None
