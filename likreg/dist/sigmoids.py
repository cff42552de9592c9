"""Both log tails of the logistic, normal, extreme-value and Cauchy distributions, which the links of (0, 1) invert."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp

from likreg.dist.logs import LOG_SQRT_2PI, Tails, log1mexp, log1p, polynomial
from likreg.numerics.arrays import Array

_FAR = 10.0  # from here the normal tail's asymptotic series is exact to rounding
_MILLS_SERIES = [float((-1) ** k * math.prod(range(1, 2 * k + 2, 2))) for k in range(20)]


@jax.custom_jvp
def logistic(x: Array) -> tuple[Array, Array]:
    """p and 1 - p, from one exponential."""
    odds = jnp.exp(-jnp.abs(x))
    larger = 1 / (1 + odds)
    return _by_sign(x, odds * larger, larger)


@logistic.defjvp
def _logistic_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Tails, Tails]:
    p, q = logistic(*primals)
    change = p * q * tangents[0]
    return (p, q), (change, -change)


@jax.custom_jvp
def logistic_tails(x: Array) -> Tails:
    """Both log tails of F(x) = 1 / (1 + exp(-x))."""
    shared = log1p(jnp.exp(-jnp.abs(x)))
    return jnp.minimum(x, 0) - shared, -jnp.maximum(x, 0) - shared


@logistic_tails.defjvp
def _logistic_tails_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Tails, Tails]:
    p, q = logistic(*primals)
    return logistic_tails(*primals), (q * tangents[0], -p * tangents[0])


@jax.custom_jvp
def normal_tails(x: Array) -> Tails:
    """log Φ(x) and log Φ(-x)."""
    t = jnp.abs(x)
    smaller, far = _normal_tail(t), t > _FAR
    log_smaller = jnp.log(jnp.where(far, 1 / (t + _far_excess(t)), smaller))
    return _by_sign(x, log_smaller - jnp.where(far, t * t / 2 + LOG_SQRT_2PI, 0.0), log1p(-smaller))


@normal_tails.defjvp
def _normal_tails_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Tails, Tails]:
    lower, upper = _normal_hazards(*primals)
    return normal_tails(*primals), (lower * tangents[0], -upper * tangents[0])


@jax.custom_jvp
def _normal_hazards(x: Array) -> tuple[Array, Array]:
    """The density over the lower tail, and over the upper."""
    t = jnp.abs(x)
    smaller, density = _normal_tail(t), jnp.exp(-t * t / 2 - LOG_SQRT_2PI)
    return _by_sign(x, jnp.where(t > _FAR, t + _far_excess(t), density / smaller), density / (1 - smaller))


@_normal_hazards.defjvp
def _normal_hazards_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Tails, Tails]:
    (x,), (dx,) = primals, tangents
    lower, upper = _normal_hazards(x)
    far = _far_excess(jnp.abs(x))
    lower_excess, upper_excess = jnp.where(x < -_FAR, far, lower + x), jnp.where(x > _FAR, far, upper - x)
    return (lower, upper), (-lower * lower_excess * dx, upper * upper_excess * dx)


def normal_hazard(x: Array) -> Array:
    """The normal density over its upper tail: one over Mills' ratio."""
    return _normal_hazards(x)[1]


def _normal_tail(t: Array) -> Array:
    return jax.lax.erfc(t * math.sqrt(0.5)) / 2


def _far_excess(t: Array) -> Array:
    """The normal hazard minus t, for t beyond _FAR."""
    inverse = 1 / jnp.maximum(t, _FAR)
    series = inverse * polynomial(inverse * inverse, _MILLS_SERIES)
    return series / (1 - inverse * series)


def extreme_value_tails(x: Array) -> Tails:
    """Both log tails of F(x) = 1 - exp(-exp(x))."""
    left = x < -3
    rate = jnp.exp(jnp.where(x < 7, x, 7.0))  # beyond 7, log F and its derivatives are zero in float64
    series = x - rate / 2 + polynomial(rate * rate, [0.0, 1 / 24, -1 / 2880, 1 / 181440, -1 / 9676800])
    return jnp.where(left, series, log1mexp(-jnp.where(left, 1.0, rate))), -jnp.exp(x)


def gumbel_tails(x: Array) -> Tails:
    """Both log tails of F(x) = exp(-exp(-x))."""
    return extreme_value_tails(-x)[::-1]


def cauchy_tails(x: Array) -> Tails:
    """Both log tails of F(x) = 1/2 + arctan(x) / π."""
    t = jnp.where(x < 0, -x, x)
    smaller, far = jnp.arctan2(1.0, t) / math.pi, t > 1e9  # there the tail is 1 / (π t), whose derivatives underflow
    log_smaller = jnp.where(far, -1.0, 1.0) * jnp.log(jnp.where(far, math.pi * t, smaller))
    return _by_sign(x, log_smaller, log1p(-smaller))


def _by_sign(x: Array, of_smaller: Array, of_larger: Array) -> tuple[Array, Array]:
    """Two values, for the smaller and the larger tail of a symmetric distribution at x, as (lower, upper)."""
    return jnp.where(x < 0, of_smaller, of_larger), jnp.where(x < 0, of_larger, of_smaller)
