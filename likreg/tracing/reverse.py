"""Second derivatives of a function with a `jax.custom_vjp` rule, such as `odeint`.

The rule gives only a gradient, in reverse mode. Whether that can be differentiated again, and in which mode, depends
on what the rule calls.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from likreg.numerics.arrays import Array

Gradient = Callable[[Array], Array]
Along = Callable[[Gradient, Array, Array], tuple[Array, Array]]  # a gradient at a point, and its change in a direction

_STEP = 1e-5  # near the cube root of the machine's precision, the best relative step for a central difference
_LEAST_SIZE = 1e-2  # what a coordinate at zero counts as, for that step


def forward(gradient: Gradient, at: Array, direction: Array) -> tuple[Array, Array]:
    return jax.jvp(gradient, (at,), (direction,))


def _reverse(gradient: Gradient, at: Array, direction: Array) -> tuple[Array, Array]:
    value, pullback = jax.vjp(gradient, at)
    return value, pullback(direction)[0]  # a Hessian is symmetric


def _by_difference(gradient: Gradient, at: Array, direction: Array) -> tuple[Array, Array]:
    length = direction @ direction
    step = _STEP * (jnp.abs(at) @ jnp.abs(direction) / jnp.where(length > 0, length, 1) + _LEAST_SIZE)
    centre, up, down = jax.lax.map(lambda side: gradient(at + side * step * direction), jnp.array([0.0, 1.0, -1.0]))
    return centre, (up - down) / (2 * step)


def compiles(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether JAX has all the rules that a function needs. Tracing alone does not show it."""
    try:
        jax.jit(function).lower(*arguments)
    except (TypeError, ValueError, NotImplementedError):
        return False
    return True


def second_derivative(function: Callable[..., Array], at: Any, *rest: Any) -> Along:
    """The best way that works to differentiate the gradient of `function(at, *rest)`, for arguments of these shapes."""

    def works(way: Along) -> bool:
        def use(at: Array, direction: Array, *rest: Any) -> tuple[Array, Array]:
            return way(jax.grad(lambda moved: function(moved, *rest).sum()), at, direction)

        return compiles(use, at, at, *rest)

    return next(filter(works, (forward, _reverse)), _by_difference)


def with_forward_rules(function: Callable[..., Array], n_parameters: int, n_columns: int) -> Callable[..., Array]:
    """`function(y, *parameters, *columns)` of numbers, which can be differentiated twice forward in the parameters."""

    def packed(parameters: Array, data: Array) -> Array:
        return function(data[0], *parameters, *data[1:])

    shapes = (jax.ShapeDtypeStruct((size,), jnp.float64) for size in (n_parameters, 1 + n_columns))
    along = second_derivative(packed, *shapes)
    value, gradient = jax.custom_jvp(packed), jax.custom_jvp(jax.grad(packed))
    value.defjvp(lambda at, change: (value(*at), gradient(*at) @ change[0]))
    gradient.defjvp(lambda at, change: along(lambda moved: jax.grad(packed)(moved, at[1]), at[0], change[0]))
    return lambda y, *others: value(jnp.stack(others[:n_parameters]), jnp.stack([y, *others[n_parameters:]]))
