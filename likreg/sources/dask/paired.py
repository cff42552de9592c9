"""Two sources, of which one at least is on Dask's workers, lined up row for row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
from dask.base import tokenize

from likreg.design.block import Rows
from likreg.sources.dask.partitions import Partitions
from likreg.sources.dask.scheduler import as_task
from likreg.sources.dask.source import DaskSource, OnWorkers
from likreg.sources.protocol import Source


def lined_up(source: Source, other: Source, block_size: int) -> Source:
    """`side_by_side` on Dask. Models of one table read it together, since a shuffle may reorder its rows each time."""
    if isinstance(source, DaskSource) and isinstance(other, DaskSource):
        table = source.partitions.data
        if tokenize(table) == tokenize(other.partitions.data):
            source.verify()
            other.verify()
            both = Partitions(table, source.encoder.spec, extra=other.encoder.spec.variables)
            return DaskSource.of(both, source.encoder, other.encoder)
    return _Paired(source.n_rows, block_size, (source, other))


@dataclass(eq=False)
class _Paired(OnWorkers):
    """Two sources' rows, paired. They may be partitioned differently, so both are cut wherever either is."""

    sources: tuple[Source, Source]

    def _cuts(self) -> list[int]:
        return np.union1d(*map(_edges, self.sources)).tolist()

    def lengths(self) -> list[int]:
        return np.diff(self._cuts()).tolist()

    def lazy_parts(self) -> list[Any]:
        cuts, starts = self._cuts(), []
        for source in self.sources:
            edges, parts = _edges(source), _parts(source)
            runs = np.searchsorted(edges, cuts[:-1], side="right") - 1
            starts.append([(parts[k], start - edges[k]) for k, start in zip(runs, cuts, strict=False)])
        pair = as_task(_pair)
        return [pair(*one, *other, length) for one, other, length in zip(*starts, self.lengths(), strict=True)]


def _edges(source: Source) -> list[int]:
    return np.cumsum([0, *(source.lengths() if isinstance(source, OnWorkers) else [source.n_rows])]).tolist()


def _parts(source: Source) -> list[Any]:
    if isinstance(source, OnWorkers):
        return source.parts()
    without_table = source.gathered(lambda rows: replace(rows, table=None))
    return [dask.delayed(without_table, pure=False, traverse=False)]


def _pair(rows: Rows, start: int, paired: Rows, paired_start: int, length: int) -> Rows:
    return replace(rows[start : start + length], paired=paired[paired_start : paired_start + length])
