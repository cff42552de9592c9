"""How the functions of `likreg.dist` take their arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from likreg.numerics.arrays import Array, float64, is_jax


def on_floats(function: Callable[..., Array]) -> Callable[..., Array]:
    """Hand `function` JAX floats. If the caller gave no JAX value, compute in float64 and return NumPy."""
    compiled = jax.jit(function)

    @functools.wraps(function)
    def call(*args: Array, **kwargs: Array) -> Array:
        positional, named = [_floats(arg) for arg in args], {name: _floats(arg) for name, arg in kwargs.items()}
        if is_jax(*args, *kwargs.values()):
            return function(*map(_on_device, positional), **{name: _on_device(arg) for name, arg in named.items()})
        with float64(), jax.ensure_compile_time_eval():
            return np.array(compiled(*positional, **named))[()]

    return call


def _floats(value: Array) -> Array:
    if not is_jax(value):
        return np.asarray(value, dtype=float).view()  # a new object, of which JAX can hold no float32 copy
    # A JAX float stays the very same object, which is how its remembered logs are found.
    return value if jnp.issubdtype(value.dtype, jnp.floating) else value.astype(float)


def _on_device(value: Array) -> Array:
    return value if is_jax(value) else jnp.asarray(value)
