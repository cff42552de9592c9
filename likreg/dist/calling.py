"""How the functions of `likreg.dist` take their arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from likreg.numerics.arrays import Array, float64, in_fixed_lengths, is_jax

# JAX reuses the trace of a jitted helper or a loop's body only under the same value of this. A user's function is
# traced under a new one. The functions here cannot change, so they go back to the default and keep their traces.
trace_context = jax.make_user_context(None)


def on_floats(function: Callable[..., Array]) -> Callable[..., Array]:
    """Hand `function` JAX floats. If the caller gave no JAX value, compute in float64 and return NumPy."""
    compiled = jax.jit(function)

    @functools.wraps(function)
    def call(*args: Array, **kwargs: Array) -> Array:
        positional, named = [_floats(arg) for arg in args], {name: _floats(arg) for name, arg in kwargs.items()}
        if is_jax(*args, *kwargs.values()):
            with trace_context(None):
                return function(*map(_on_device, positional), **{name: _on_device(arg) for name, arg in named.items()})
        with float64(), trace_context(None), jax.ensure_compile_time_eval():
            given, structure = jax.tree.flatten((positional, named))
            if not (shape := np.broadcast_shapes(*map(np.shape, given))) or 0 in shape:
                return np.array(compiled(*positional, **named))[()]

            def of_block(*columns: Array) -> Array:
                own, by_name = jax.tree.unflatten(structure, columns)
                return compiled(*own, **by_name)

            flat = (np.broadcast_to(value, shape).ravel() if value.ndim else value for value in given)
            return in_fixed_lengths(of_block, *flat).reshape(shape)

    return call


def _floats(value: Array) -> Array:
    if not is_jax(value):
        return np.asarray(value, dtype=float).view()  # a new object, of which JAX can hold no float32 copy
    # A JAX float stays the very same object, which is how its remembered logs are found.
    return value if jnp.issubdtype(value.dtype, jnp.floating) else value.astype(float)


def _on_device(value: Array) -> Array:
    return value if is_jax(value) else jnp.asarray(value)
