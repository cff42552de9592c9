"""What lets one piece of code serve NumPy and JAX arrays, without importing JAX before it is needed."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]  # of float64
Array: TypeAlias = Any  # a NumPy array, a number, a JAX array or a tracer
_device: contextvars.ContextVar[Any] = contextvars.ContextVar("device", default="cpu")
UNCHANGED = contextlib.nullcontext()
_LENGTHS = (128, 4096)  # that are compiled: few, and short enough for a long series in each row

# glibc keeps freed memory up to twice the largest block that it has freed. Without this one, a pass over some ten
# thousand rows would give its arrays back to the system, and the next would wait for fresh pages.
np.empty(1 << 21)


def is_jax(*values: Array) -> bool:
    """Whether any value is a JAX array or tracer."""
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(value, jax.Array) for value in values)


def namespace(*values: Array) -> Any:
    """`jax.numpy` if any value belongs to JAX, else `numpy`."""
    return sys.modules["jax.numpy"] if is_jax(*values) else np


@functools.cache
def _dispatch_inline(jax: Any) -> None:
    """Handing a kernel to JAX's own thread takes longer than running it. JAX reads this at its first computation."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def float64(device: Any = None) -> contextlib.AbstractContextManager[None]:
    """A context in which JAX, if it is loaded, computes in double precision. It holds for this thread only.

    Work runs on `device`, else on that of an enclosing context, else on the CPU: never on JAX's own default.
    """
    if (jax := sys.modules.get("jax")) is None:
        return UNCHANGED
    is_set = device is None and jax.enable_x64.value and jax.default_device.value is _device.get()  # noqa: TID251
    return UNCHANGED if is_set else _in_float64(jax, device or _device.get())


@contextlib.contextmanager
def _in_float64(jax: Any, device: Any) -> Iterator[None]:
    _dispatch_inline(jax)
    token = _device.set(device)
    try:
        with jax.enable_x64(True), jax.default_device(device):  # noqa: TID251
            yield
    finally:
        _device.reset(token)


def in_fixed_lengths(compiled: Callable[..., Array], *columns: Floats) -> Floats:
    """A function of each row of these vectors or numbers. It sees few lengths, since JAX compiles for each."""
    n = max(len(column) for column in columns if column.ndim)
    size, parts = _LENGTHS[n > 8 * _LENGTHS[0]], []
    for first in range(0, n, size):
        rows = slice(first, first + size) if first + size <= n else np.minimum(np.arange(first, first + size), n - 1)
        parts.append(compiled(*(column[rows] if column.ndim else column for column in columns)))
    return np.concatenate(parts)[:n]
