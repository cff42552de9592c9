"""A Dask DataFrame, read a partition at a time, and only in the columns that a model uses."""

from __future__ import annotations

import functools
import weakref
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from dask.sizeof import sizeof

from likreg.formula.specification import Specification
from likreg.numerics.arrays import Floats
from likreg.numerics.checksums import CHUNK, Watch
from likreg.numerics.cross_products import cross_product
from likreg.numerics.reductions import Merge, add, concluded
from likreg.numerics.threads import claimed_cores
from likreg.sources.dask.scheduler import Job, as_task, fetched, persisted, tree_reduce
from likreg.tables.columns import Factor, as_number
from likreg.tables.fitted import not_pickled, pickled_columns
from likreg.tables.model_frame import Frame, dropped_rows, no_rows
from likreg.tables.table import Table, require_columns

T = TypeVar("T")

_ROUNDING = 1e-12  # of a sum of products, relative to its terms, when the same rows come in another order
_CHANGED = (
    "The Dask DataFrame no longer gives the rows that were fitted, as when its files are rewritten. Fit it again, or "
    "restore them."
)


class ColumnNotRead(Exception):
    """A block function asked for a column, such as cluster labels, that the pass did not read. It is then rerun."""


class Partition(Table):
    """Some columns of one partition. `title` names it in messages."""

    def __init__(self, data: pd.DataFrame, title: str) -> None:
        super().__init__(data)
        self.title = title

    def column(self, name: str) -> Any:
        if name not in self.keys:
            raise ColumnNotRead(name)
        return super().column(name)

    def only(self, names: tuple[str, ...]) -> Partition:
        """A copy of these columns, which lets the others be freed."""
        return Partition(self.data[[self.keys[name] for name in names]].copy(), self.title)

    def row_names(self, positions: Any) -> list[Any]:
        return [f"{label} of {self.title}" for label in super().row_names(positions)]


def merge_present(merge: Merge, *sums: Any) -> Any:
    """Merge the partitions' partial sums. A partition without rows gives None, and a `ColumnNotRead` wins."""
    present = [partial_sum for partial_sum in sums if partial_sum is not None]
    unread = [partial_sum for partial_sum in present if isinstance(partial_sum, ColumnNotRead)]
    return unread[0] if unread else functools.reduce(merge, present) if present else None


@dataclass(eq=False)
class Partitions:
    """A Dask DataFrame, of which only the columns in use are read.

    Attributes:
        data: The Dask DataFrame.
        spec: The model, which says which columns and rows are in use.
        extra: Other columns to read, such as cluster labels.
        tally: `nobs` and `n_dropped`, counted by the last `sum`.
        is_loaded: Whether it came from a pickle, so that `data` has only the columns in use.
        dropped: A sentence on the rows that it dropped, to add to a failure.
    """

    data: Any
    spec: Specification
    extra: tuple[str, ...] = ()
    tally: Counter[str] = field(default_factory=Counter)
    is_loaded: bool = False
    dropped: str = ""
    _fingerprint: Floats | None = None  # of the first reading
    # By `extra`, since the columns read decide which partitions Dask joins.
    _lengths: dict[tuple[str, ...], list[int]] = field(default_factory=dict)
    _first_reading: list[Any] | None = None  # of a small table, left on the workers until `release`
    max_persisted_bytes = 500_000_000  # on all workers together; a larger table is read again for each pass

    def __post_init__(self) -> None:
        self._watch = Watch(functools.partial(Partitions._is_unchanged, weakref.proxy(self)), _CHANGED)

    def _only(self, names: tuple[str, ...]) -> Any:
        return self.data[[key for key in self.data.columns if str(key) in names]]

    def _read(self) -> list[Any]:
        return self._first_reading or self._only((*self.spec.variables, *self.extra)).to_delayed()

    def __reduce__(self) -> tuple[Any, ...]:
        kept = self._only(pickled_columns(self.spec.variables))  # its tasks, unlike itself, hold no other column
        data = dd.from_delayed(kept.to_delayed(), make_meta(kept), verify_meta=False)
        return Partitions, (data, self.spec, (), self.tally, True, self.dropped, self._fingerprint)

    def read_too(self, name: str) -> None:
        names = dict.fromkeys(map(str, self.data.columns))
        if self.is_loaded and name not in names:
            raise not_pickled(name)
        require_columns([name], names)
        self.extra += (name,) * (name not in self.extra)  # each source of these partitions asks for itself

    def verify(self) -> None:
        """Refuse a table whose rows have changed since it was first read. That takes a pass, once in an operation."""
        self._watch.verify()

    def _is_unchanged(self) -> bool:
        spec = self.spec
        sums = self.map(lambda table: _fingerprint(spec.model_frame(table, {})[0]))
        now = fetched(*persisted([tree_reduce(functools.partial(merge_present, add), sums)], sums))
        with np.errstate(all="ignore"):
            lengths = np.sqrt(now.diagonal())
            return not (abs(now - self._fingerprint) > _ROUNDING * np.outer(lengths, lengths)).any()

    def release(self) -> None:
        self._first_reading = None

    def map(self, function: Callable[[Partition], Any], parts: list[Any] | None = None) -> list[Any]:
        """`function` of each partition, not yet computed."""
        parts = parts or self._read()
        numbered = len(parts) == self.data.npartitions  # Dask may join small ones
        task = as_task(lambda part, title: function(Partition(part, title)))
        return [task(part, f"partition {i}" if numbered else "a partition") for i, part in enumerate(parts)]

    def sum(self, function: Callable[[Frame], T]) -> T:
        """The function's sum over the partitions that have rows. The pass also counts them, and keeps a small table."""
        spec, parts = self.spec, self._read()
        small_bytes = 0 if self._lengths else self.max_persisted_bytes / len(parts)
        is_first = self._fingerprint is None

        def run(table: Table) -> tuple[Any, pd.DataFrame | None]:
            frame, missing = spec.model_frame(table, {})
            is_small = sizeof(table.data) < small_bytes
            tally = Counter(nobs=frame.nobs, n_dropped=frame.n_dropped, n_small=int(is_small))
            n_missing = Counter({name: int(mask.sum()) for name, mask in missing.items()})
            fingerprint = _fingerprint(frame) if is_first else None
            partial_sum = function(frame) if len(frame) else None, fingerprint, ([len(frame)], tally, n_missing)
            return partial_sum, table.data if is_small else None

        def combine(*sums: Any) -> tuple[Any, ...]:
            return tuple(merge_present(add, *each) for each in zip(*sums, strict=True))

        def conclude(sums: tuple[Any, ...]) -> tuple[Any, ...]:
            return concluded(sums[0]), *sums[1:]

        results = self.map(run, parts)
        sums, small = [result[0] for result in results], [result[1] for result in results if small_bytes]
        reduced, *small = persisted([as_task(conclude)(tree_reduce(combine, sums)), *small], sums)
        total, fingerprint, (self._lengths[self.extra], self.tally, n_missing) = fetched(reduced)
        self._fingerprint = fingerprint if is_first else self._fingerprint
        if self.tally["n_small"] == len(parts):
            self._first_reading = small
        if total is None:
            raise no_rows(self.tally["n_dropped"], n_missing)
        self.dropped = dropped_rows(self.tally["n_dropped"], n_missing)
        return total

    def lengths(self) -> list[int]:
        """How many rows in use each partition has."""
        if self.extra not in self._lengths:
            self.sum(len)
        return self._lengths[self.extra]


def _fingerprint(frame: Frame) -> Floats:
    """The cross-products of a constant and the variables, which do not depend on the order of the rows."""
    codes = {
        name: np.array([zlib.crc32(repr(level).encode()) / 2**32 for level in values.levels])
        for name, values in frame.variables.items()
        if isinstance(values, Factor)
    }
    block = np.ones((1 + len(frame.variables), min(len(frame), CHUNK)))
    total = np.zeros((len(block), len(block)))
    for start in range(0, len(frame), CHUNK):
        rows, numbers = slice(start, start + CHUNK), block[:, : len(frame) - start]
        for k, (name, values) in enumerate(frame.variables.items(), 1):
            numbers[k] = codes[name][values.codes[rows]] if name in codes else as_number(values[rows], name)
        with np.errstate(all="ignore"):
            total += cross_product(columns := numbers.T, None, columns)
    return total


def map_partitions(function: Callable[[pd.DataFrame], Any], data: Any, spec: Specification | None) -> Any:
    """A lazy Series or DataFrame of `function` on each partition, of which only the columns of `spec` are read."""

    keys = [key for key in data.columns if spec is None or str(key) in spec.variables] or [data.columns[0]]

    def in_one_thread(*columns: pd.Series) -> Any:
        with claimed_cores():
            return function(pd.concat(columns, axis=1, keys=keys))

    meta = function(make_meta(data))  # with all the columns, so that a misspelt one is suggested
    # Given a table, Dask may join its Parquet files otherwise than for `data.y`, and the two could not be subtracted.
    return dd.map_partitions(Job(in_one_thread), *(data[key] for key in keys), meta=meta)
