"""Two models' rows side by side, wherever each lives, so that one pass can compare them row for row."""

from __future__ import annotations

from dataclasses import replace

from likreg.sources.memory import MemorySource
from likreg.sources.protocol import Source


def side_by_side(source: Source, other: Source) -> Source:
    """The rows of `source`, with those of `other` in each block's `paired`. Both must have as many rows.

    On Dask, `paired` is None in a partition where the two models use different rows.
    """
    block_size = min(source.block_size, other.block_size)
    if source.rows is not None and other.rows is not None:
        return MemorySource(replace(source.rows, paired=other.rows), block_size)
    from likreg.sources.dask.paired import lined_up

    return lined_up(source, other, block_size)
