"""X'WZ, which is most of a large fit's time."""

from __future__ import annotations

import threading

import numpy as np

from likreg.numerics.arrays import Array, Floats
from likreg.numerics.threads import BLOCK_SIZES, has_small_kernels, in_parallel

_MIN_SYMMETRIC_CELLS = 50_000  # with fewer, taking square roots costs more than a symmetric product saves
_SCRATCH_CELLS = 1 << 20  # 8 MB a thread, enough for a block of 12,288 rows by 85 columns
_RUN, _NARROW = 256, range(5, 33)  # the rows and columns of matrices on which BLAS's small kernels are quickest


def cross_product(left: Array, weights: Array | None, right: Array) -> Array:
    """left' diag(weights) right."""
    is_own = left is right and isinstance(left, np.ndarray)
    if is_own and len(left) > 8 * _RUN and left.shape[1] in _NARROW and has_small_kernels():
        if weights is not None:
            return _by_runs(left, _scaled_rows(left, weights))
        half = left.shape[1] // 2  # NumPy would give a matrix and its own transpose to another kernel
        return np.vstack([_by_runs(left[:, :half], left), _by_runs(left[:, half:], left)])
    if weights is None:
        if is_own and not left.flags.forc:
            left = right = np.asfortranarray(left)
        return product(left.T, right)
    if left is right and left.size - len(left) > _MIN_SYMMETRIC_CELLS:  # half the work, when the weights have one sign
        sign = 1 if weights.min() >= 0 else -1 if weights.max() <= 0 else 0
        if sign:
            rooted = _scaled_rows(left, (weights if sign > 0 else -weights) ** 0.5)
            return sign * product(rooted.T, rooted)
    return product(left.T * weights, right)


def long_gram(columns: Floats, weights: Floats) -> Floats:
    """X'WX for any number of rows, a block at a time."""

    def of_block(start: int) -> Floats:
        block = columns[start : start + BLOCK_SIZES[-1]]
        return cross_product(block, weights[start : start + len(block)], block)

    return np.sum(in_parallel(of_block, range(0, len(columns), BLOCK_SIZES[-1])), axis=0)


def product(left: Array, right: Array) -> Array:
    """`dot` lets other threads run, which `@` does not when its result is small; but `dot` copies a strided view."""
    return left.dot(right) if isinstance(right, np.ndarray) and right.flags.forc else left @ right


def _by_runs(left: Floats, right: Floats) -> Floats:
    """left' right, as a sum over short runs of rows."""
    whole = len(left) - len(left) % _RUN
    first, second = (each[:whole].reshape(-1, _RUN, each.shape[1]) for each in (left, right))
    return (first.swapaxes(1, 2) @ second).sum(axis=0) + left[whole:].T @ right[whole:]


class _Scratch(threading.local):
    """Dask's workers return freed memory to the system, so a new array for each block costs ten times its product."""

    def __init__(self) -> None:
        self.cells = np.empty(_SCRATCH_CELLS)


_scratch = _Scratch()


def _scaled_rows(dense: Array, factors: Array) -> Array:
    """Each row times its factor. The result may be overwritten by this thread's next call."""
    if not isinstance(dense, np.ndarray) or dense.size > _SCRATCH_CELLS:
        return dense * factors[:, None]
    out = _scratch.cells[: dense.size].reshape(dense.shape, order="C" if dense.flags.c_contiguous else "F")
    return np.multiply(dense, factors[:, None], out=out)
