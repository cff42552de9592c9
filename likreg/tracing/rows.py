"""A function of one row, in JAX: applying it to many rows, and noticing that it was written to combine them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from likreg.numerics.arrays import Array, Floats, float64, in_fixed_lengths
from likreg.tracing.program import SCALAR, Program, constants, equations, reused, trace
from likreg.tracing.replay import replay

_REDUCING = ("reduce_sum", "reduce_prod", "reduce_m", "reduce_or", "reduce_and", "argm", "cum", "sort", "dot_general")
_MANY = jax.ShapeDtypeStruct((1013,), np.float64)  # a length that no series or table is likely to have


def over_rows(function: Callable[..., Array], *arguments: Array) -> Array:
    """`function` of each element of its broadcast arguments, which keep their exact logs."""
    return replay(trace(functools.partial(_mapped, function), *arguments), *arguments)[0]


def _mapped(function: Callable[..., Array], *arguments: Array) -> Array:
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    if not shape:
        return function(*arguments)
    axes = [0 if np.ndim(value) == len(shape) and len(value) == shape[0] else None for value in arguments]
    arguments = tuple(
        value[0] if axis is None and np.ndim(value) == len(shape) else value
        for value, axis in zip(arguments, axes, strict=True)
    )
    return jax.vmap(functools.partial(_mapped, function), axes)(*arguments)


def in_blocks(program: Program, *columns: Floats) -> Floats:
    """The program's result for each row of these NumPy vectors."""
    compiled = reused((program.key, "rows"), lambda: jax.jit(jax.vmap(program.__call__)))
    with float64(), jax.core.eval_context():
        return in_fixed_lengths(compiled, *columns) if len(columns[0]) else np.empty((0, *program.shape))


def reduces_rows(program: Any) -> bool:
    """Whether a program of one row reduces, sorts or shifts a lone number, as `y.mean()` and `jnp.cumsum(y)` do.

    A `while` loop may do so, to ask whether all its values have converged, and so may a solver such as `odeint`.
    """
    found = list(equations(program, skip=("while", "custom_vjp_call")))
    operations = [(e.primitive.name, e.params.get("name", ""), e.invars[0].aval, e) for e in found if e.invars]
    # A series or a stack of one term is no mistake, so a vector of one counts only if a number was flattened.
    flattens = any(
        name == "reshape" and not x.shape and e.outvars[0].aval.shape == (1,) for name, _, x, e in operations
    )
    return any(
        (name.startswith(_REDUCING) or helper.startswith("_roll"))
        and all(v.aval.shape == () or (flattens and v.aval.shape == (1,)) for v in e.invars)
        for name, helper, _, e in operations
    )


def counts_rows(function: Callable[..., Array], count: int) -> bool:
    """Whether a function of `count` arguments needs many rows, as `len(y)` does, or changes with `y.size`."""
    one, many = (_traced_or_none(function, [shape] * count) for shape in (SCALAR, _MANY))
    if one is None or many is None:
        return many is not None
    if any(equation.primitive.name.startswith(_REDUCING) for equation in equations(one)):
        return False  # a mean over a stack of its own has a divisor that grows with the rows too
    numbers = {value for value in constants(many) - constants(one) if len(value) == np.float32().nbytes}
    return any(np.frombuffer(value, np.float32)[0] not in (0, 1) for value in numbers)


def _traced_or_none(function: Callable[..., Array], arguments: list[Any]) -> Any:
    try:
        with float64():
            return trace(function, *arguments)
    except Exception:  # whatever is wrong shows when the function is used
        return None
