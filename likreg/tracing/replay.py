"""Running a traced program again: with its arguments' exact logs, or so that an index out of range shows."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Literal
from jax.lax import GatherScatterMode

from likreg.dist import logs
from likreg.numerics.arrays import Array


def is_plain_index(equation: Any) -> bool:
    """Whether an operation was written as x[i], with no word on an index out of range.

    JAX compiles `x.at[i].get(mode="clip")` to the same operation, so only the call stack tells the two apart.
    """
    if equation.primitive.name not in ("gather", "dynamic_slice"):
        return False
    stack = equation.source_info.traceback
    is_subscript = stack is not None and any(code.co_name == "_getitem" for code in stack.raw_frames()[0])
    return is_subscript or equation.params.get("mode") == GatherScatterMode.PROMISE_IN_BOUNDS


def is_reverse_rule(equation: Any) -> bool:
    return equation.primitive.name.startswith("custom_vjp")


def replay(program: ClosedJaxpr, *arguments: Array, strict: bool = False) -> list[Array]:
    """The program's results. Jitted helpers are inlined, so that `dist.log` sees the very value that a link gave.

    With `strict`, a plain index out of range gives NaN, where JAX would clamp it.
    """
    jaxpr = program.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *arguments], strict=True))

    def read(variables: Any) -> list[Array]:
        return [variable.val if isinstance(variable, Literal) else known[variable] for variable in variables]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, _results(equation, read(equation.invars), strict), strict=True))
    return read(jaxpr.outvars)


def _results(equation: Any, inputs: list[Array], strict: bool) -> list[Array]:
    primitive, options = equation.primitive, equation.params
    if primitive.name == "log" and logs.is_remembered(inputs[0]):
        return [logs.log(inputs[0])]
    if primitive.name == "jit":
        steps = [inner.primitive.name for inner in options["jaxpr"].eqns]
        # A derivative of the function has its name too, but other steps.
        if options["name"] == "plain_log1m" and steps == ["neg", "custom_jvp_call"]:
            return [logs.log1m(inputs[0]) if logs.is_remembered(inputs[0]) else logs.plain_log1m(inputs[0])]
        return replay(options["jaxpr"], *inputs, strict=strict)
    if strict:
        options = {name: _strictly(value) for name, value in options.items()}
    poison = _poison(inputs[0]) if strict and is_plain_index(equation) else None
    if poison is not None and primitive.name == "gather":
        options |= {"mode": GatherScatterMode.FILL_OR_DROP, "fill_value": poison}

    def bind(*given: Array) -> Any:
        return primitive.bind(*given, **primitive.get_bind_params(options))

    with source_info_util.user_context(equation.source_info.traceback), equation.ctx.manager:
        # A reverse rule may index its inputs by a traced value, as odeint's does, which NumPy's constants refuse.
        results = (jax.jit(bind) if is_reverse_rule(equation) else bind)(*inputs)
    if poison is not None and primitive.name == "dynamic_slice":
        starts, last = jnp.array(inputs[1:]), jnp.array(inputs[0].shape) - jnp.array(options["slice_sizes"])
        results = jnp.where(((starts < 0) | (starts > last)).any(), poison, results)
    return results if primitive.multiple_results else [results]


def _strictly(option: Any) -> Any:
    """An operation's option, in which the body of a loop or a branch is made strict."""
    if isinstance(option, ClosedJaxpr) and option.eqns:
        return jax.make_jaxpr(functools.partial(replay, option, strict=True))(*option.in_avals)
    return tuple(map(_strictly, option)) if type(option) is tuple else option


def _poison(like: Array) -> Any:
    """A value of this type that changes any result that it enters."""
    if jnp.issubdtype(like.dtype, jnp.integer):
        return jnp.iinfo(like.dtype).max // 2
    return jnp.nan if jnp.issubdtype(like.dtype, jnp.inexact) else None
