"""Second derivatives of a function with a `jax.custom_vjp` rule.

The rule gives only a gradient, in reverse mode. Whether that can be differentiated again, and in which mode, depends
on what the rule calls.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from likreg.numerics.arrays import Array
from likreg.tracing.program import equations
from likreg.tracing.replay import is_reverse_rule
from likreg.tracing.snapshot import is_library_file

Gradient = Callable[[Array], Array]
Along = Callable[[Gradient, Array, Array], tuple[Array, Array]]  # a gradient at a point, and its change in a direction

_STEP = 1e-5  # near the cube root of the machine's precision, the best relative step for a central difference
_LEAST_SIZE = 1e-2  # what a coordinate at zero counts as, for that step


def needs_reverse_mode(program: Any) -> bool:
    """Whether a program has a reverse rule that must be used.

    That of `odeint` need not be, and should not: it solves the equation backward, where a decay grows, and can lose
    all its digits. The solver's own steps can be differentiated forward.
    """
    rules = (each.params["call_jaxpr"].jaxpr.debug_info for each in equations(program) if is_reverse_rule(each))
    return not all(rule.func_name == "_odeint" and is_library_file(rule.func_filename) for rule in rules)


def without_reverse_rules(program: Any) -> Any:
    """The same program, or option of an operation, in which each function with such a rule is an ordinary one."""
    if type(program) is tuple:
        return tuple(map(without_reverse_rules, program))
    if not isinstance(program, ClosedJaxpr) or not any(map(is_reverse_rule, equations(program))):
        return program

    def plain(equation: Any) -> Any:
        if is_reverse_rule(equation):
            inner = equation.params["call_jaxpr"]
            (call,) = jax.make_jaxpr(jax.jit(jaxpr_as_fun(inner), inline=False))(*inner.in_avals).eqns
            equation = equation.replace(primitive=call.primitive, params=call.params)
        return equation.replace(params={name: without_reverse_rules(value) for name, value in equation.params.items()})

    return program.replace(jaxpr=program.jaxpr.replace(eqns=[plain(each) for each in program.jaxpr.eqns]))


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
