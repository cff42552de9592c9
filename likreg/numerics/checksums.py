"""Noticing that data which a fit uses in place have changed since."""

from __future__ import annotations

import contextvars
import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import numpy as np

from likreg.errors import DataError

T = TypeVar("T")
P = ParamSpec("P")

CHUNK = 16_384  # rows: 128 kB a column, so that several stay in a core's cache
_FOLDED = 1024  # cells of rows laid end to end, since a loop along one short row is slow. More would leave the cache.
_NOT_FINITE = -0.6180339887  # stands for NaN and infinity in a sum: no datum is likely to equal it
_operation: contextvars.ContextVar[object | None] = contextvars.ContextVar("operation", default=None)


@functools.cache
def _weights(whole: bool) -> Any:
    weights = np.random.default_rng(0).uniform(1, 2, CHUNK)
    return weights.view(np.int64) | 1 if whole else weights


def checksum(block: Any) -> tuple[bytes, bool]:
    """A randomly weighted sum of each column of up to `CHUNK` rows, and whether all the values are surely finite.

    It takes the place of a plain sum in the search for missing values. BLAS is not used, as its rounding varies.
    """
    if block.dtype.kind != "f":
        return np.einsum("i,i", _weights(True)[: len(block)], block.astype(np.int64, copy=False)).tobytes(), True
    sums = _weighted_sums(block)
    if math.isfinite(sums if block.ndim == 1 else sum(sums.tolist())):
        return sums.tobytes(), True
    return _weighted_sums(np.where(np.isfinite(block), block, _NOT_FINITE)).tobytes(), False


def _weighted_sums(block: Any) -> Any:
    weights = _weights(False)
    if len(block) == CHUNK and block.ndim == 2 and block.flags.c_contiguous:
        fold = max(_FOLDED >> block.shape[1].bit_length(), 1)
        folded = block.reshape(CHUNK // fold, -1)
        block = np.einsum("i,ij->j", weights[-len(folded) :], folded).reshape(fold, -1)
    return np.einsum("i,i...->...", weights[: len(block)], block)


def operation(function: Callable[P, T]) -> Callable[P, T]:
    """Make a call one operation, in which data are verified once, however many passes read them."""

    @functools.wraps(function)
    def as_one(*args: P.args, **kwargs: P.kwargs) -> T:
        token = _operation.set(_operation.get() or object())
        try:
            return function(*args, **kwargs)
        finally:
            _operation.reset(token)

    return as_one


def operations(cls: type[T]) -> type[T]:
    """Make each method and property of a class an `operation`."""
    for name, member in list(vars(cls).items()):
        if isinstance(member, property) and member.fget:
            setattr(cls, name, property(operation(member.fget)))
        elif inspect.isfunction(member) and not name.startswith("__"):
            setattr(cls, name, operation(member))
    return cls


@dataclass(eq=False)
class Watch:
    """Some data's test `is_unchanged`, and the `message` if it fails. Outside an `operation`, each use tests them."""

    is_unchanged: Callable[[], bool]
    message: str

    def __post_init__(self) -> None:
        self.verified_in = _operation.get()

    def verify(self) -> None:
        current = _operation.get()
        if current is None or current is not self.verified_in:
            if not self.is_unchanged():
                raise DataError(self.message)
            self.verified_in = current

    def __reduce__(self) -> tuple[Any, ...]:
        self.verify()
        return type(None), ()  # a pickle has its own copy of the data
