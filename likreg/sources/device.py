"""Rows whose blocks are kept on a JAX device, such as a GPU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, require_choice
from likreg.numerics.arrays import Array, float64
from likreg.numerics.reductions import Merge, add
from likreg.numerics.threads import BLOCK_SIZES
from likreg.sources.memory import MemorySource, cut
from likreg.sources.protocol import Source
from likreg.sources.sampling import subsampled

T = TypeVar("T")

_BLOCK_SIZES = tuple(4**k for k in range(4, 11))  # each operation on a block is a launch, so blocks are long
_FEWEST_BLOCKS = 4  # so that the short one is under a fifth of the rows


@dataclass(frozen=True, eq=False)
class DeviceSource(MemorySource):
    """The `Source` whose dense blocks are on `device`. `rows`, the codes of factors and a pickle stay on the host.

    So do a sample and a last, short block, since JAX compiles each operation anew for each length.
    """

    device: Any = None

    @functools.cached_property
    def _cut(self) -> list[Rows]:
        return [self._moved(rows) if len(rows) == self.block_size else rows for rows in cut(self.rows, self.block_size)]

    def _moved(self, rows: Rows) -> Rows:
        with float64():
            numbers = (rows.y, [matrix.dense for matrix in rows.matrices], rows.offsets, dict(rows.columns), rows.freq)
            y, dense, offsets, columns, freq = jax.device_put(numbers, self.device)
        matrices = tuple(replace(matrix, dense=moved) for matrix, moved in zip(rows.matrices, dense, strict=True))
        return replace(rows, y=y, matrices=matrices, offsets=offsets, columns=columns, freq=freq)

    def _on_device(self, per_block: Callable[[Rows], T], rows: Rows) -> T:
        """Results come back as NumPy arrays, since JAX's would lose their precision outside this context."""
        with float64(self.device):
            return jax.tree.map(lambda leaf: np.array(leaf) if isinstance(leaf, jax.Array) else leaf, per_block(rows))

    def sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> T:
        return functools.reduce(merge, (self._on_device(per_block, block) for block in self.blocks))

    def per_row(self, per_block: Callable[[Rows], Array]) -> Array:
        return np.concatenate([self._on_device(per_block, block) for block in self.blocks])

    def sample(self, size: int) -> MemorySource:
        if self.n_rows <= size:
            return self
        return MemorySource(subsampled(self.rows.verified(), size), min(self.block_size, BLOCK_SIZES[-1]))


def find_device(device: Any) -> Any:
    """A JAX device, from itself or from the name of its kind."""
    if isinstance(device, jax.Device):
        return device
    require_choice("device", device, ["cpu", "gpu"])
    try:
        return jax.devices(device)[0]
    except RuntimeError:
        raise DataError(
            f"device={device!r} was asked for, but JAX finds no {device.upper()}. Install JAX's build for your "
            "hardware, such as 'jax[cuda13]', or leave device out."
        ) from None


def on_device(source: Source, device: Any) -> DeviceSource:
    """The same rows, with passes run on a device."""
    if source.rows is None:
        raise DataError("device= needs a table in memory. The rows of a Dask DataFrame stay on their workers.")
    size = max((size for size in _BLOCK_SIZES if size * _FEWEST_BLOCKS <= source.n_rows), default=_BLOCK_SIZES[0])
    return DeviceSource(source.rows, size, find_device(device))
