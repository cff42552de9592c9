"""A Dask DataFrame, read a partition at a time, and only in the columns that a model uses."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd
from dask.dataframe.utils import make_meta
from dask.sizeof import sizeof

from likreg.formula.specification import Specification
from likreg.numerics.reductions import Merge, add
from likreg.numerics.threads import claimed_cores
from likreg.sources.dask.scheduler import Job, as_task, fetched, persisted, tree_reduce
from likreg.tables.model_frame import Frame, no_rows
from likreg.tables.table import Table, require_columns

T = TypeVar("T")


class ColumnNotRead(Exception):
    """A block function asked for a column, such as cluster labels, that the pass did not read. It is then rerun."""


class Partition(Table):
    """Some columns of one partition. `all_names` are the whole table's, and `title` names it in messages."""

    def __init__(self, data: pd.DataFrame, all_names: tuple[str, ...], title: str) -> None:
        super().__init__(data)
        self.all_names, self.title = all_names, title

    def column(self, name: str) -> Any:
        if name not in self.keys:
            require_columns([name], dict.fromkeys(self.all_names))
            raise ColumnNotRead(name)
        return super().column(name)

    def only(self, names: tuple[str, ...]) -> Partition:
        """A copy of these columns, which lets the others be freed."""
        return Partition(self.data[[self.keys[name] for name in names]].copy(), self.all_names, self.title)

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
    """

    data: Any
    spec: Specification
    extra: tuple[str, ...] = ()
    tally: Counter[str] = field(default_factory=Counter)
    # By `extra`, since the columns read decide which partitions Dask joins.
    _lengths: dict[tuple[str, ...], list[int]] = field(default_factory=dict)
    _first_reading: list[Any] | None = None  # of a small table, left on the workers until `release`
    max_persisted_bytes = 500_000_000  # on all workers together; a larger table is read again for each pass

    def _read(self) -> list[Any]:
        wanted = {*self.spec.variables, *self.extra}
        return self._first_reading or self.data[[key for key in self.data.columns if str(key) in wanted]].to_delayed()

    def release(self) -> None:
        self._first_reading = None

    def map(self, function: Callable[[Partition], Any], parts: list[Any] | None = None) -> list[Any]:
        """`function` of each partition, not yet computed."""
        names, parts = tuple(map(str, self.data.columns)), parts or self._read()
        numbered = len(parts) == self.data.npartitions  # Dask may join small ones
        task = as_task(lambda part, title: function(Partition(part, names, title)))
        return [task(part, f"partition {i}" if numbered else "a partition") for i, part in enumerate(parts)]

    def sum(self, function: Callable[[Frame], T]) -> T:
        """The function's sum over the partitions that have rows. The pass also counts them, and keeps a small table."""
        spec, parts = self.spec, self._read()
        small_bytes = 0 if self._lengths else self.max_persisted_bytes / len(parts)

        def run(table: Table) -> tuple[Any, pd.DataFrame | None]:
            frame, missing = spec.model_frame(table, {})
            is_small = sizeof(table.data) < small_bytes
            tally = Counter(nobs=frame.nobs, n_dropped=frame.n_dropped, n_small=int(is_small))
            n_missing = Counter({name: int(mask.sum()) for name, mask in missing.items()})
            partial_sum = function(frame) if len(frame) else None, ([len(frame)], tally, n_missing)
            return partial_sum, table.data if is_small else None

        def combine(*sums: Any) -> tuple[Any, ...]:
            return tuple(merge_present(add, *each) for each in zip(*sums, strict=True))

        results = self.map(run, parts)
        sums, small = [result[0] for result in results], [result[1] for result in results if small_bytes]
        reduced, *small = persisted([tree_reduce(combine, sums), *small], sums)
        total, (self._lengths[self.extra], self.tally, n_missing) = fetched(reduced)
        if self.tally["n_small"] == len(parts):
            self._first_reading = small
        if total is None:
            raise no_rows(self.tally["n_dropped"], n_missing)
        return total

    def lengths(self) -> list[int]:
        """How many rows in use each partition has."""
        if self.extra not in self._lengths:
            self.sum(len)
        return self._lengths[self.extra]


def map_partitions(function: Callable[[pd.DataFrame], Any], data: Any, spec: Specification | None) -> Any:
    """A lazy Series or DataFrame of `function` on each partition, of which only the columns of `spec` are read."""

    def in_one_thread(part: pd.DataFrame) -> Any:
        with claimed_cores():
            return function(part)

    meta = function(make_meta(data))  # with all the columns, so that a misspelt one is suggested
    if spec is not None:
        data = data[[key for key in data.columns if str(key) in spec.variables]]
    return data.map_partitions(Job(in_one_thread), meta=meta)
