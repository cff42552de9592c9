"""Rows on Dask's workers. Each partition's rows are built where it lives, and only records come back."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from dask.sizeof import sizeof

from likreg.design.block import Rows, joined, stored_bytes
from likreg.design.encoder import FormulaEncoder
from likreg.errors import DataError
from likreg.numerics.arrays import Array
from likreg.numerics.reductions import Merge, add
from likreg.sources.dask.partitions import Partition, Partitions, Unread, merged
from likreg.sources.dask.scheduler import Persisted, as_task, fetched, persisted, tree_reduce
from likreg.sources.memory import block_size_for, cut, subsampled
from likreg.sources.protocol import Remote
from likreg.tables.table import IN_MEMORY_ONLY

T = TypeVar("T")
U = TypeVar("U")

_MOST_GATHERED = 200_000  # rows: a table this short is its own sample


@sizeof.register(Rows)
def _bytes(rows: Rows) -> int:
    """So that a scheduler sends tasks to the rows, rather than rows to the tasks."""
    own = stored_bytes(len(rows), (matrix.dense.shape[1] + len(matrix.indicators) for matrix in rows.matrices))
    return own if rows.paired is None else own + _bytes(rows.paired)


class _OnWorker(Remote[T]):
    """`record` is a lazy object whose value a worker has. If that worker dies, Dask computes it again."""

    def apply(self, question: Callable[[T], U]) -> U:
        return fetched(as_task(question)(self.record))

    def merged(self, other: Remote[T], merge: Merge) -> Remote[T]:
        return _OnWorker(*persisted([as_task(merge)(self.record, other.record)], []))


@dataclass(eq=False)
class OnWorkers:
    """The `Source` for lazy runs of rows. A run without rows is None."""

    n_rows: int
    block_size: int
    _samples: dict[float, _Sample] = field(default_factory=dict, init=False)
    rows = None

    @property
    def rereads(self) -> bool:
        return False

    def lazy_parts(self) -> list[Any]:
        """The runs, from their beginning, so that they outlive a cluster."""
        raise NotImplementedError

    def parts(self) -> list[Any]:
        """The runs, from whatever the workers hold now."""
        return self.lazy_parts()

    def lengths(self) -> list[int]:
        raise NotImplementedError

    def _read_too(self, unread: Unread) -> None:
        raise DataError(IN_MEMORY_ONLY)

    def _total(self, per_block: Callable[[Rows], Any], merge: Merge) -> Any:
        """One pass, whose total stays on a worker. It also draws the samples that are waiting."""
        waiting = [sample for sample in self._samples.values() if not sample.kept.is_ready]
        size, shares = self.block_size, [sample.share for sample in waiting]

        def record(rows: Rows | None) -> Any:
            try:
                return None if rows is None else functools.reduce(merge, map(per_block, cut(rows, size)))
            except Unread as unread:
                return Unread(*unread.args)  # a new one, whose traceback holds no rows

        def all_at_once(rows: Rows | None) -> tuple[Any, ...]:
            """As separate tasks, these left many partitions in memory, waiting for the last of them."""
            return record(rows), *(_drawn(share, rows) for share in shares)

        results = list(map(as_task(all_at_once if waiting else record), self.parts()))
        records, *draws = [[each[k] for each in results] for k in range(1 + len(waiting))] if waiting else [results]
        wanted = [tree_reduce(functools.partial(merged, merge), records), *(as_task(joined)(*each) for each in draws)]
        total, *drawn = persisted(wanted, records)
        for sample, rows in zip(waiting, drawn, strict=True):
            sample.kept.adopt([rows])
        return total

    def sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> T:
        while isinstance(total := fetched(self._total(per_block, merge)), Unread):
            self._read_too(total)
        return total

    def remote_sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> Remote[T]:
        while True:
            held: Remote[T] = _OnWorker(self._total(per_block, merge))
            if (unread := held.apply(lambda total: total if isinstance(total, Unread) else None)) is None:
                return held
            self._read_too(unread)

    def per_row(self, per_block: Callable[[Rows], Array]) -> Array:
        raise DataError(IN_MEMORY_ONLY)

    def sample(self, size: int) -> _Sample:
        """Where passes are slow, the draw waits for the next one, or else for its first use."""
        share = min(size / self.n_rows, 1)

        def draw(parts: list[Any]) -> list[Any]:
            return [as_task(joined)(*map(as_task(functools.partial(_drawn, share)), parts))]

        if share not in self._samples:
            n_rows = sum(math.ceil(share * length) for length in self.lengths())
            self._samples[share] = _Sample(n_rows, self.block_size, share, Persisted(draw(self.lazy_parts())))
            if not self.rereads:
                self._samples[share].kept.adopt(persisted(draw(self.parts()), []))
        return self._samples[share]

    def gathered(self, per_block: Callable[[Rows], T]) -> T:
        if self.n_rows > _MOST_GATHERED:
            raise DataError(f"This needs all rows on one worker, and the limit for that is {_MOST_GATHERED:,} rows.")
        return self.sample(self.n_rows).gathered(per_block)


def _drawn(share: float, rows: Rows | None) -> Rows | None:
    return None if rows is None else joined(subsampled(rows, math.ceil(share * len(rows))))


@dataclass(eq=False)
class _Sample(OnWorkers):
    """Rows in one run, which a worker keeps."""

    share: float
    kept: Persisted

    def lazy_parts(self) -> list[Any]:
        return self.kept.lazy

    def parts(self) -> list[Any]:
        return self.kept.parts()

    def lengths(self) -> list[int]:
        return [self.n_rows]

    def gathered(self, per_block: Callable[[Rows], T]) -> T:
        return _OnWorker(*self.parts()).apply(per_block)


@dataclass(eq=False)
class DaskSource(OnWorkers):
    """The `Source` for a Dask DataFrame."""

    partitions: Partitions
    encoder: FormulaEncoder
    paired: FormulaEncoder | None = (
        None  # another model of the same table. Where it uses other rows, a partition has no twins
    )
    kept: Persisted | None = None

    @classmethod
    def of(cls, partitions: Partitions, encoder: FormulaEncoder, paired: FormulaEncoder | None = None) -> DaskSource:
        block_size = block_size_for(encoder.n_rows // partitions.data.npartitions)
        source = cls(encoder.n_rows, block_size, partitions, encoder, paired)
        source.lengths()  # before `release`, as counting them may make a first reading
        built = [] if source.rereads else source.lazy_parts()  # from the first reading, if the workers still have it
        partitions.release()
        if built:
            source.kept = Persisted(source.lazy_parts())
            source.kept.adopt(persisted(built, built))
        return source

    @property
    def rereads(self) -> bool:
        return self.encoder.n_bytes + (self.paired.n_bytes if self.paired else 0) > Partitions.most_kept

    def lazy_parts(self) -> list[Any]:
        encoder, paired, extra = self.encoder, self.paired, self.partitions.extra

        def build(table: Partition) -> Rows | None:
            frame, _ = encoder.spec.model_frame(table, {})
            if not len(frame):
                return None
            if paired is None:
                return replace(encoder.rows(frame), table=table.only(extra))
            other, _ = paired.spec.model_frame(table, {})
            same = np.array_equal(other.position, frame.position)
            return replace(
                encoder.rows(frame), table=None, paired=replace(paired.rows(other), table=None) if same else None
            )

        return self.partitions.lazily(build)

    def parts(self) -> list[Any]:
        if self.rereads:
            return self.lazy_parts()
        self.kept = self.kept or Persisted(self.lazy_parts())
        return self.kept.parts()

    def lengths(self) -> list[int]:
        return self.partitions.lengths()

    def _read_too(self, unread: Unread) -> None:
        self.partitions.extra += unread.args
        self.kept = None
