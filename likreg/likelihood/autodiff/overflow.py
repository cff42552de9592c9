"""Rewriting a traced program so that its derivatives overflow or underflow only where their true values do.

JAX's rules for quotients, logs and powers raise their argument to a power, so that at mu = exp(400) the second
derivative of `-y / mu - log(mu)` is finite and wrong. Each rule here is in terms of the relative change dx / x.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Literal

from likreg.dist.logs import times
from likreg.dist.quotients import divide, divide_change
from likreg.numerics.arrays import Array


@jax.custom_jvp
def _log(x: Array) -> Array:
    return jnp.log(x)


@jax.custom_jvp
def _log1p(x: Array) -> Array:
    return jnp.log1p(x)


_log.defjvps(lambda dx, _, x: divide_change(dx, x))
_log1p.defjvps(lambda dx, _, x: divide_change(dx, 1 + x))


def _power(x: Array, exponent: Array) -> Array:
    """JAX's own, but through the log for a base so far from one that a lower power of it may not be a float."""
    far = ((x > 1e30) & (x < jnp.inf)) | ((x > 0) & (x < 1e-30))
    through_log = jnp.exp(exponent * _log(jnp.where(far, x, 1.0)))
    return jnp.where(far, through_log, jax.lax.pow(jnp.where(far, 1.0, x), exponent))


_SAFER: dict[str, Any] = {"log": _log, "log1p": _log1p, "pow": _power, "rsqrt": lambda x: divide(1.0, jnp.sqrt(x))}


def _replacement(equation: Any) -> Callable[..., Array] | None:
    """A function with the equation's value and safer derivatives, if it needs one."""
    name, power = equation.primitive.name, equation.params.get("y", 0)
    if not equation.outvars or getattr(equation.outvars[0].aval, "dtype", None) != jnp.float64:
        return None
    if name == "div" and not isinstance(equation.invars[1], Literal):
        return divide
    if name == "integer_pow" and power < 0:
        return lambda x: divide(1.0, x) ** -power
    if name == "custom_jvp_call":  # the densities of jax.scipy.stats take their logs through these two
        source = equation.params["call_jaxpr"].jaxpr.debug_info.func_src_info
        log = {"xlogy": _log, "xlog1py": _log1p}.get(source.split()[0].lstrip("_")) if "jax" in source else None
        return log and (lambda count, x: times(*jnp.broadcast_arrays(count, log(x))))
    return _SAFER.get(name)


def without_overflow(program: ClosedJaxpr) -> ClosedJaxpr:
    """The same program, with the safer rules in it and in its loops, branches and jitted helpers."""
    return program.replace(jaxpr=program.jaxpr.replace(eqns=[_rewritten(each) for each in program.jaxpr.eqns]))


def _rewritten(equation: Any) -> Any:
    if function := _replacement(equation):
        shapes = [jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype, weak_type=v.aval.weak_type) for v in equation.invars]
        (call,) = jax.make_jaxpr(jax.jit(function, inline=False))(*shapes).eqns
        return equation.replace(primitive=call.primitive, params=call.params)
    if equation.primitive.name.startswith("custom_"):  # its derivatives come from its own rule
        return equation
    return equation.replace(params={name: _nested(value) for name, value in equation.params.items()})


def _nested(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_nested, value))
    return without_overflow(value) if isinstance(value, ClosedJaxpr) else value
