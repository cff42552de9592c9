"""Logarithms that survive the tails.

At a predictor of 40 a logistic probability rounds to one, and log(1 - p) is lost. So a link remembers, for each value
it returns, how to get log(p) and log(1 - p) from the predictor, and `log` and `log1m` look there first. Inside a jitted
helper or a `vmap` they cannot find it, so `likreg.tracing.replay` looks again in the traced program.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from likreg.dist.calling import on_floats
from likreg.dist.quotients import divide_change
from likreg.numerics.arrays import Array

Tails: TypeAlias = tuple[Array, Array]  # log(p) and log(1 - p)

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
SERIES_RADIUS = 0.1  # within it `log1pmx_series` is exact to rounding; beyond it, log(1 + d) - d barely cancels

_remembered: dict[int, tuple[weakref.ref[Array], Callable[[], Array], Callable[[], Array]]] = {}


def remember(value: Array, log: Callable[[], Array], log1m: Callable[[], Array]) -> Array:
    """Record how to compute log(value) and log(1 - value), for as long as `value` lives."""
    key, forget = id(value), _remembered.pop
    _remembered[key] = (weakref.ref(value, lambda _: forget(key, None)), log, log1m)
    return value


def is_remembered(value: Array) -> bool:
    return id(value) in _remembered


@on_floats
def log(x: Array) -> Array:
    """log(x), exact even where x has underflowed if x is a parameter as its link gave it.

    Args:
        x: A positive number.

    >>> print(lr.dist.log(1.0))
    0.0
    """
    record = _remembered.get(id(x))
    return record[1]() if record else jnp.log(x)


@on_floats
def log1m(x: Array) -> Array:
    """log(1 - x), exact even where x has rounded to one if x is a parameter as its link gave it.

    Args:
        x: A number below one.

    >>> print(lr.dist.log1m(1e-20))
    -1e-20
    """
    record = _remembered.get(id(x))
    return record[2]() if record else plain_log1m(x)


@jax.jit
def plain_log1m(x: Array) -> Array:
    """It is jitted so as to stand in a traced program under its name."""
    return log1p(-x)


@on_floats
def log1mexp(x: Array) -> Array:
    """log(1 - exp(x)), which is the log of one tail from the log of the other (Mächler, 2012).

    Args:
        x: A log-probability, so at most zero.

    >>> print(lr.dist.log1mexp(-1e-20).round(4))
    -46.0517
    """
    return _log1mexp(x)


@jax.custom_jvp
def _log1mexp(x: Array) -> Array:
    return jnp.where(x > -math.log(2), jnp.log(-jnp.expm1(x)), log1p(-jnp.exp(x)))


_log1mexp.defjvps(lambda dx, _, x: jnp.exp(x) * divide_change(dx, jnp.expm1(x)))


@jax.custom_jvp
def log1p(x: Array) -> Array:
    """log(1 + x). JAX 0.10's own loses two digits."""
    return jnp.where(jnp.abs(x) < SERIES_RADIUS, x + log1pmx_series(x), jnp.log(1 + x))


log1p.defjvps(lambda dx, _, x: divide_change(dx, 1 + x))


@jax.custom_jvp
def log1pmx_series(d: Array) -> Array:
    """log(1 + d) - d for |d| < SERIES_RADIUS, from the series of atanh."""
    v = d / (2 + d)
    return v * (v * v * polynomial(v * v, [2 / k for k in range(3, 15, 2)]) - d)


# Beyond the radius the result is thrown away, but its derivative must not be infinite at d = -1.
log1pmx_series.defjvps(lambda dd, _, d: -d / jnp.where(d > -0.5, 1 + d, 1.0) * dd)


@on_floats
def log1pmx(d: Array, log_ratio: Array) -> Array:
    """log(1 + d) - d, given log_ratio = log(1 + d), which the caller can compute more accurately near d = -1."""
    return jnp.where(jnp.abs(d) < SERIES_RADIUS, log1pmx_series(d), log_ratio - d)


def polynomial(x: Array, coefficients: list[float]) -> Array:
    """The sum of coefficients[k] x^k."""
    total: Array = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


@jax.custom_jvp
def times(count: Array, log_value: Array) -> Array:
    """count * log_value, where a count of zero gives zero even if the log is infinite."""
    return count * jnp.where(count == 0, 0.0, log_value)


@functools.partial(times.defjvp, symbolic_zeros=True)
def _times_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """With the count as data, the derivative never needs the log itself, which is slow to compute."""
    (count, log_value), (more, change) = primals, tangents
    parts = [] if isinstance(change, SymbolicZero) else [count * jnp.where(count == 0, 0.0, change)]
    if not isinstance(more, SymbolicZero):
        parts.append(more * jnp.where((count == 0) & ~jnp.isfinite(log_value), 0.0, log_value))
    return times(count, log_value), sum(parts[1:], parts[0])


@jax.custom_jvp
def sharpened(plain: Array, exact: Array) -> Array:
    """The value of `exact` with the derivatives of `plain`, a cheaper form whose value alone loses digits."""
    return exact


sharpened.defjvp(lambda primals, tangents: (sharpened(*primals), tangents[0]))


@on_floats
def log_sum(a: Array, b: Array) -> Array:
    """log(exp(a) + exp(b)), with finite derivatives where either or both are -inf."""
    larger, smaller = jnp.where(a > b, a, b), jnp.where(a > b, b, a)
    empty = smaller == -jnp.inf
    return larger + jnp.where(empty, 0.0, log1p(jnp.exp(jnp.where(empty, 0.0, smaller - larger))))


@on_floats
def log_between(logcdf_low: Array, logsf_low: Array, logcdf_high: Array, logsf_high: Array) -> Array:
    """log(F(high) - F(low)), from whichever tail is smaller."""
    left = logcdf_high < logsf_low
    larger, smaller = jnp.where(left, logcdf_high, logsf_low), jnp.where(left, logcdf_low, logsf_high)
    empty = smaller == -jnp.inf
    return larger + jnp.where(empty, 0.0, _log1mexp(jnp.where(empty, -1.0, smaller - larger)))


def both_tails(lower: Array, log_tail: Array) -> Tails:
    """Both log tails from one, which is the lower one where `lower` holds."""
    other = log1mexp(log_tail)
    return jnp.where(lower, log_tail, other), jnp.where(lower, other, log_tail)


def within(y: Array, below: Array, above: Array, inside: float, tails: Callable[[Array], Tails]) -> Tails:
    """`tails(y)`, except where y is below or above the support. There they see `inside`, so no derivative is NaN."""
    logcdf, logsf = tails(jnp.where(below | above, inside, y))
    return (
        jnp.where(below, -jnp.inf, jnp.where(above, 0.0, logcdf)),
        jnp.where(below, 0.0, jnp.where(above, -jnp.inf, logsf)),
    )
