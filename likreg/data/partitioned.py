"""Rows in a Dask DataFrame. Each partition's rows are built where it lives, and only records come back."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from likreg.arrays import Array
from likreg.data.frames import Frame, no_rows
from likreg.data.matrix import Indicator, Matrix
from likreg.data.memory import block_size_for, cut, thinned
from likreg.data.recipe import Recipe
from likreg.data.rows import Rows, add
from likreg.data.specification import Specification
from likreg.data.tables import IN_MEMORY_ONLY, Table, require_columns
from likreg.data.tasks import Job, Kept, combined, on_each
from likreg.errors import DataError

T = TypeVar("T")

_MOST_KEPT = 500_000_000  # bytes of rows that stay on the workers between passes
_MOST_GATHERED = 200_000  # rows: a table this short is its own sample


@sizeof.register(Rows)
def _bytes(rows: Rows) -> int:
    """So that a scheduler sends tasks to the rows, rather than rows to the tasks."""
    return sum(8 * len(rows) * (matrix.dense.shape[1] + len(matrix.indicators) + 2) for matrix in rows.matrices)


class _Unread(Exception):
    """A visit asked for a column, such as cluster labels, that the pass did not read."""


class _Partition(Table):
    def __init__(self, data: pd.DataFrame, all_names: tuple[str, ...], title: str) -> None:
        super().__init__(data)
        self.all_names, self.title = all_names, title

    def column(self, name: str) -> Any:
        if name not in self.keys:
            require_columns([name], dict.fromkeys(self.all_names))
            raise _Unread(name)
        return super().column(name)

    def only(self, names: tuple[str, ...]) -> _Partition:
        """The same rows, holding on to these columns alone."""
        return _Partition(self.data[[self.keys[name] for name in names]].copy(), self.all_names, self.title)

    def row_names(self, positions: Any) -> list[Any]:
        return [f"{label} of {self.title}" for label in super().row_names(positions)]


@dataclass(eq=False)
class Partitions:
    """A Dask DataFrame, of which only the columns in use are read."""

    data: Any
    spec: Specification
    extra: tuple[str, ...] = ()
    tally: Counter[str] = field(default_factory=Counter)  # rows, observations and dropped rows

    def lazily(self, function: Callable[[_Partition], Any]) -> list[Any]:
        names, wanted = tuple(map(str, self.data.columns)), {*self.spec.variables, *self.extra}
        parts = self.data[[key for key in self.data.columns if str(key) in wanted]].to_delayed()
        numbered = len(parts) == self.data.npartitions  # Dask may join small ones
        return on_each(
            lambda part, i: function(_Partition(part, names, f"partition {i}" if numbered else "a partition")), parts
        )

    def each(self, function: Callable[[Frame], T]) -> list[T]:
        """The function's result on each partition that has rows. The pass also counts them."""
        spec = self.spec

        def run(table: Table) -> tuple[list[T], Counter[str], Counter[str]]:
            frame, missing = spec.frame(table, {})
            tally = Counter(n_rows=len(frame), nobs=frame.nobs, n_dropped=frame.n_dropped)
            n_missing = Counter({name: int(mask.sum()) for name, mask in missing.items()})
            return [function(frame)] if len(frame) else [], tally, n_missing

        results, self.tally, n_missing = combined(_total, self.lazily(run))
        if not results:
            raise no_rows(self.tally["n_dropped"], n_missing)
        return results


def _total(*records: Any) -> Any:
    present = [record for record in records if record is not None]
    unread = [record for record in present if isinstance(record, _Unread)]
    return unread[0] if unread else functools.reduce(add, present) if present else None


@dataclass(eq=False)
class _OnWorkers:
    n_rows: int
    block_size: int

    def _sum(self, function: Callable[[Rows], T]) -> T:
        """The sum of `function` over the partitions that have rows."""
        raise NotImplementedError

    def sum(self, visit: Callable[[Rows], T]) -> T:
        size = self.block_size
        return self._sum(lambda rows: functools.reduce(add, map(visit, cut(rows, size))))

    def map(self, visit: Callable[[Rows], T]) -> list[T]:
        return self.sum(lambda block: [visit(block)])

    def per_row(self, visit: Callable[[Rows], Array]) -> Array:
        raise DataError(IN_MEMORY_ONLY)


class DaskSample(_OnWorkers):
    """A few rows of a Dask DataFrame, kept together on one worker."""

    def __init__(self, kept: Kept, block_size: int) -> None:
        self.kept, self.block_size = kept, block_size
        self.n_rows = self.gathered(len)

    def gathered(self, visit: Callable[[Rows], T]) -> T:
        return combined(_total, on_each(lambda rows, _: visit(rows), self.kept.parts()))

    def _sum(self, function: Callable[[Rows], T]) -> T:
        return self.gathered(function)

    def sample(self, size: int) -> DaskSample:
        if self.n_rows <= size:
            return self
        return DaskSample(Kept([dask.delayed(thinned)(self.kept.lazy[0], size)]), self.block_size)


@dataclass(eq=False)
class DaskSource(_OnWorkers):
    """The `Source` for a Dask DataFrame."""

    partitions: Partitions
    recipe: Recipe
    kept: Kept | None = None
    samples: dict[int, DaskSample] = field(default_factory=dict)

    @classmethod
    def of(cls, partitions: Partitions, recipe: Recipe) -> DaskSource:
        return cls(recipe.n_rows, block_size_for(recipe.n_rows // partitions.data.npartitions), partitions, recipe)

    def _rows(self) -> list[Any]:
        """Each partition's rows, or None where it has none, not yet computed."""
        recipe, extra = self.recipe, self.partitions.extra

        def build(table: _Partition) -> Rows | None:
            frame, _ = recipe.spec.frame(table, {})
            return replace(recipe.rows(frame), table=table.only(extra)) if len(frame) else None

        return self.partitions.lazily(build)

    def _parts(self) -> list[Any]:
        """Rows that are few enough are built once."""
        if 8 * self.n_rows * sum(len(design.labels) + 2 for design in self.recipe.designs) > _MOST_KEPT:
            return self._rows()
        self.kept = self.kept or Kept(self._rows())
        return self.kept.parts()

    def _sum(self, function: Callable[[Rows], T]) -> T:
        def run(rows: Rows | None, _: int) -> Any:
            try:
                return None if rows is None else function(rows)
            except _Unread as unread:
                return _Unread(*unread.args)  # a new one, whose traceback holds no rows

        while isinstance(total := combined(_total, on_each(run, self._parts())), _Unread):
            self.partitions.extra += total.args
            self.kept = None
        return total

    def sample(self, size: int) -> DaskSample:
        size = min(size, self.n_rows)
        if size not in self.samples:
            share = size / self.n_rows

            def thin(rows: Rows | None, _: int) -> Rows | None:
                return None if rows is None else _joined(thinned(rows, math.ceil(share * len(rows))))

            def draw(parts: list[Any]) -> Any:
                return dask.delayed(_joined)(*on_each(thin, parts))

            self.samples[size] = DaskSample(Kept([draw(self._rows())], [draw(self._parts())]), self.block_size)
        return self.samples[size]

    def gathered(self, visit: Callable[[Rows], T]) -> T:
        if self.n_rows > _MOST_GATHERED:
            raise DataError(IN_MEMORY_ONLY)
        return self.sample(self.n_rows).gathered(visit)


def _joined(*parts: Rows | None) -> Rows:
    """The rows of several partitions as one, without their tables."""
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
    )


def lazily(recipe: Any, new: Any, function: Callable[[Rows], Array], names: Any, need_columns: bool) -> Any:
    """`function` of the new rows as a Dask Series, or a DataFrame where `names` is a list. NaN at incomplete rows."""
    if isinstance(recipe, Recipe):
        new = new[[key for key in new.columns if str(key) in recipe.spec.variables]]
    shape = () if isinstance(names, str) else (len(names),)

    def labelled(part: pd.DataFrame) -> Any:
        rows, index = recipe.new_rows(part, need_columns, False)
        values = np.full((len(index), *shape), np.nan)
        if len(rows):
            blocks = cut(rows, block_size_for(len(rows)))
            values[rows.position] = np.concatenate([function(block) for block in blocks])
        return pd.DataFrame(values, index, names) if shape else pd.Series(values, index, name=names)

    return new.map_partitions(Job(labelled), meta=labelled(new._meta))
