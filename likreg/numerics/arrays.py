"""What lets one piece of code serve NumPy and JAX arrays, without importing JAX before it is needed."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]  # of float64
Array: TypeAlias = Any  # a NumPy array, a number, a JAX array or a tracer


def is_jax(*values: Array) -> bool:
    """Whether any value is a JAX array or tracer."""
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(value, jax.Array) for value in values)


def namespace(*values: Array) -> Any:
    """`jax.numpy` if any value belongs to JAX, else `numpy`."""
    return sys.modules["jax.numpy"] if is_jax(*values) else np


def float64() -> contextlib.AbstractContextManager[Any]:
    """A context in which JAX, if it is loaded, computes in double precision. It holds for this thread only."""
    jax = sys.modules.get("jax")
    return contextlib.nullcontext() if jax is None else jax.enable_x64(True)
