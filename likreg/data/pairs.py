"""Two models' rows side by side, wherever each lives, so that one pass can compare them row for row."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, cast

import numpy as np

from likreg.data.memory import MemorySource
from likreg.data.rows import Rows, Source


def side_by_side(source: Source, other: Source) -> Source:
    """The rows of `source`, with those of `other` as their twins. Both must have the same number."""
    block_size = min(source.block_size, other.block_size)
    if source.rows is not None and other.rows is not None:
        return MemorySource(replace(source.rows, twin=other.rows), block_size)
    from likreg.data.partitioned import OnWorkers
    from likreg.data.tasks import as_task

    # The tables may be partitioned differently, so both are cut wherever either is.
    (parts, edges), (twins, twin_edges) = _runs(source), _runs(other)
    cuts, pair, pairs = np.union1d(edges, twin_edges).tolist(), as_task(_pair), []
    for start, stop in itertools.pairwise(cuts):
        j, k = (int(np.searchsorted(each, start, side="right")) - 1 for each in (edges, twin_edges))
        pairs.append(pair(parts[j], start - edges[j], twins[k], start - twin_edges[k], stop - start))
    return OnWorkers(source.n_rows, block_size, pairs)


def twin_of(rows: Rows) -> Rows:
    assert rows.twin is not None
    return rows.twin


def _runs(source: Source) -> tuple[list[Any], list[int]]:
    """Lazy runs of rows, and the row at which each starts."""
    import dask

    from likreg.data.partitioned import DaskSource

    if source.rows is not None:
        return [dask.delayed(replace(source.rows, table=None), pure=False, traverse=False)], [0, source.n_rows]
    on_dask = cast(DaskSource, source)
    return on_dask.parts(), np.cumsum([0, *on_dask.partitions.lengths()]).tolist()


def _pair(rows: Rows, start: int, twin: Rows, twin_start: int, length: int) -> Rows:
    return replace(rows[start : start + length], twin=twin[twin_start : twin_start + length])
