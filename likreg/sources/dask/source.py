"""Rows on Dask's workers. Each partition's rows are built where it lives, and only partial sums come back."""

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
from likreg.sources.dask.partitions import ColumnNotRead, Partition, Partitions, merge_present
from likreg.sources.dask.scheduler import Persisted, as_task, fetched, persisted, tree_reduce
from likreg.sources.memory import block_size_for, cut
from likreg.sources.protocol import IN_MEMORY_ONLY, Remote
from likreg.sources.sampling import subsampled

T = TypeVar("T")
U = TypeVar("U")

_MAX_GATHERED = 200_000  # rows that may be joined on one worker


@sizeof.register(Rows)
def _sizeof_rows(rows: Rows) -> int:
    """Tell Dask the size of a block, so that it sends tasks to the rows, rather than rows to the tasks."""
    own = stored_bytes(len(rows), (matrix.n_stored for matrix in rows.matrices))
    return own if rows.paired is None else own + _sizeof_rows(rows.paired)


class _OnWorker(Remote[T]):
    """`value` is a lazy object whose value a worker has. If that worker dies, Dask computes it again."""

    def apply(self, function: Callable[[T], U]) -> U:
        return fetched(as_task(function)(self.value))

    def merged(self, other: Remote[T], merge: Merge) -> Remote[T]:
        return _OnWorker(*persisted([as_task(merge)(self.value, other.value)], []))


@dataclass(eq=False)
class OnWorkers:
    """The `Source` for rows in lazy parts, each of which is `Rows`, or None if it has none."""

    n_rows: int
    block_size: int
    _samples: dict[float, _Sample] = field(default_factory=dict, init=False)
    rows = None

    @property
    def rereads(self) -> bool:
        return False

    def lazy_parts(self) -> list[Any]:
        """The parts as computed from the table, which stay valid after a cluster restarts."""
        raise NotImplementedError

    def parts(self) -> list[Any]:
        """The parts, using any that are persisted on the workers."""
        return self.lazy_parts()

    def lengths(self) -> list[int]:
        raise NotImplementedError

    def verify(self) -> None:
        """Refuse to compute `lazy_parts` from a table that has changed."""

    def _read_too(self, unread: ColumnNotRead) -> None:
        raise DataError(IN_MEMORY_ONLY)

    def _total(self, per_block: Callable[[Rows], Any], merge: Merge) -> Any:
        """One pass, whose total stays on a worker. It also draws the samples that are waiting."""
        waiting = [sample for sample in self._samples.values() if not sample.cache.is_ready]
        size, shares = self.block_size, [sample.share for sample in waiting]

        def partial_sum(rows: Rows | None) -> Any:
            try:
                return None if rows is None else functools.reduce(merge, map(per_block, cut(rows, size)))
            except ColumnNotRead as unread:
                return ColumnNotRead(*unread.args)  # a new one, whose traceback holds no rows

        def all_at_once(rows: Rows | None) -> tuple[Any, ...]:
            """One task does all, since a partition stays in memory until its last task has run."""
            return partial_sum(rows), *(_drawn(share, rows) for share in shares)

        results = list(map(as_task(all_at_once if waiting else partial_sum), self.parts()))
        sums, *draws = [[each[k] for each in results] for k in range(1 + len(waiting))] if waiting else [results]
        wanted = [
            tree_reduce(functools.partial(merge_present, merge), sums),
            *(as_task(joined)(*each) for each in draws),
        ]
        total, *drawn = persisted(wanted, sums)
        for sample, rows in zip(waiting, drawn, strict=True):
            sample.cache.adopt([rows])
        return total

    def sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> T:
        while isinstance(total := fetched(self._total(per_block, merge)), ColumnNotRead):
            self._read_too(total)
        return total

    def remote_sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> Remote[T]:
        while True:
            remote: Remote[T] = _OnWorker(self._total(per_block, merge))
            if (unread := remote.apply(lambda total: total if isinstance(total, ColumnNotRead) else None)) is None:
                return remote
            self._read_too(unread)

    def per_row(self, per_block: Callable[[Rows], Array]) -> Array:
        raise DataError(IN_MEMORY_ONLY)

    def sample(self, size: int) -> _Sample:
        """If each pass rereads the table, the sample is drawn during the next pass, or else on its first use."""
        share = min(size / self.n_rows, 1)

        def draw(parts: list[Any]) -> list[Any]:
            return [as_task(joined)(*map(as_task(functools.partial(_drawn, share)), parts))]

        if share not in self._samples:
            n_rows = sum(math.ceil(share * length) for length in self.lengths())
            self._samples[share] = _Sample(n_rows, self.block_size, share, Persisted(draw(self.lazy_parts())))
            if not self.rereads:
                self._samples[share].cache.adopt(persisted(draw(self.parts()), []))
        return self._samples[share]

    def uncut(self, by: tuple[str, ...] = ()) -> OnWorkers:
        raise NotImplementedError

    def gathered(self, per_block: Callable[[Rows], T]) -> T:
        if self.n_rows > _MAX_GATHERED:
            raise DataError(f"This needs all rows on one worker, and the limit for that is {_MAX_GATHERED:,} rows.")
        self.verify()
        return self.sample(self.n_rows).gathered(per_block)


def _drawn(share: float, rows: Rows | None) -> Rows | None:
    return None if rows is None else joined(subsampled(rows, math.ceil(share * len(rows))))


@dataclass(eq=False)
class _Sample(OnWorkers):
    """A `share` of each part's rows, joined in one part that is persisted on a worker."""

    share: float
    cache: Persisted

    def lazy_parts(self) -> list[Any]:
        return self.cache.lazy

    def parts(self) -> list[Any]:
        return self.cache.parts()

    def lengths(self) -> list[int]:
        return [self.n_rows]

    def gathered(self, per_block: Callable[[Rows], T]) -> T:
        return _OnWorker(*self.parts()).apply(per_block)


@dataclass(eq=False)
class DaskSource(OnWorkers):
    """The `Source` for a Dask DataFrame.

    Attributes:
        partitions: The table.
        encoder: What turns each partition into `Rows`.
        paired: Another model of the same table, for `Rows.paired`.
        cache: The encoded partitions, if they are small enough to stay on the workers.
    """

    partitions: Partitions
    encoder: FormulaEncoder
    paired: FormulaEncoder | None = None
    cache: Persisted | None = None

    @classmethod
    def of(cls, partitions: Partitions, encoder: FormulaEncoder, paired: FormulaEncoder | None = None) -> DaskSource:
        block_size = block_size_for(encoder.n_rows // partitions.data.npartitions)
        source = cls(encoder.n_rows, block_size, partitions, encoder, paired)
        source.lengths()  # before `release`, as counting them may make a first reading
        built = [] if source.rereads else source.lazy_parts()  # from the first reading, if the workers still have it
        partitions.release()
        if built:
            source.cache = Persisted(source.lazy_parts())
            source.cache.adopt(persisted(built, built))
        return source

    @property
    def rereads(self) -> bool:
        return self.encoder.n_bytes + (self.paired.n_bytes if self.paired else 0) > Partitions.max_persisted_bytes

    def lazy_parts(self) -> list[Any]:
        encoder, paired, extra = self.encoder, self.paired, self.partitions.extra

        def encode(table: Partition) -> Rows | None:
            frame, _ = encoder.spec.model_frame(table, {})
            if not len(frame):
                return None
            if paired is None:
                return replace(encoder.rows(frame), table=table.only(extra))
            other, _ = paired.spec.model_frame(table, {})
            same = np.array_equal(other.position, frame.position)
            theirs = replace(paired.rows(other), table=None) if same else None
            return replace(encoder.rows(frame), table=None, paired=theirs)

        return self.partitions.map(encode)

    def parts(self) -> list[Any]:
        if self.rereads or not (self.cache and self.cache.is_ready):
            self.partitions.verify()
        if self.rereads:
            return self.lazy_parts()
        self.cache = self.cache or Persisted(self.lazy_parts())
        return self.cache.parts()

    def lengths(self) -> list[int]:
        return self.partitions.lengths()

    def verify(self) -> None:
        self.partitions.verify()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": None, "_samples": {}}  # their tasks may hold cluster labels

    def uncut(self, by: tuple[str, ...] = ()) -> DaskSource:
        if not by:
            return replace(self, block_size=self.n_rows)
        data = self.partitions.data
        shuffled = Partitions(data.shuffle([key for key in data.columns if str(key) in by]), self.partitions.spec)
        return replace(DaskSource.of(shuffled, self.encoder), block_size=self.n_rows)

    def _read_too(self, unread: ColumnNotRead) -> None:
        self.partitions.read_too(*unread.args)
        self.cache = None
