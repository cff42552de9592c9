"""Both log tails of the gamma, beta and t distributions, differentiable in every argument.

After a change of variable each density is log-concave, so a tail is the density at its start times the integral of
exp(-fall(s)) over s > 0, where `fall`, the decrease of the log-density at a distance s, is convex. One fixed
double-exponential rule (Takahasi and Mori, 1974) does that integral. Unlike a continued fraction, it costs the same at
any shape and has no loop for autodiff to pass through.
"""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from likreg.dist.logs import Tails, both_tails, log1p
from likreg.dist.stirling import beta_kernel, gamma_kernel
from likreg.numerics.arrays import Array

_NODES = 80  # enough for the accuracy that the tests against mpmath ask, at every shape
_FIRST_NODE = -3.6  # there s is 4e-18 of its scale, so what lies before it is below rounding
_LINEAR_FROM = 300.0  # a fall is a straight line by here, and exp(s) would soon overflow


def gamma_tails(shape: Array, x: Array, log_x: Array) -> Tails:
    """Both log tails of a gamma variable of unit scale, at x."""
    lower = x < shape + 1

    def fall(s: Array) -> Array:
        step = jnp.where(lower, -s, s)
        return x * jnp.expm1(step) - shape * step

    area = _log_area(fall, jnp.abs(shape - x) + jnp.sqrt(x), jnp.where(lower, shape, x))
    log_shape = jnp.log(shape)
    return both_tails(lower, gamma_kernel(shape, log_shape, (x - shape) / shape, log_x - log_shape) + area)


def beta_tails(a: Array, b: Array, log_x: Array, log_1mx: Array) -> Tails:
    """Both log tails of a beta variable, at x."""
    x, rest = jnp.exp(log_x), jnp.exp(log_1mx)
    lower = (b + 1) * x < (a + 1) * rest
    # Written around the nearer end of (0, 1), the two terms of the fall are as small as they can be.
    near_zero = x < rest
    distance, shape = jnp.where(near_zero, x, rest), jnp.where(near_zero, a, b)

    def fall(s: Array) -> Array:
        step = jnp.where(lower == near_zero, -s, s)
        curved = jnp.minimum(step, _LINEAR_FROM)
        return (a + b) * (log1p(distance * jnp.expm1(curved)) + (step - curved)) - shape * step

    area = _log_area(fall, jnp.abs(a * rest - b * x) + jnp.sqrt((a + b) * x * rest), jnp.where(lower, a, b))
    return both_tails(lower, beta_kernel(a + b, (-log1p(b / a), -log1p(a / b)), (log_x, log_1mx)) + area)


def student_tails(z: Array, df: Array, log_density: Array) -> Tails:
    """Both log tails of a t variable, from its log-density at z. In u = asinh(z / √df) the density is cosh(u)^-df."""
    lower = z < 0
    radius = jnp.sqrt(df + z * z)
    tanh = jnp.where(lower, -z, z) / radius

    def fall(s: Array) -> Array:
        curved = jnp.minimum(s, _LINEAR_FROM)
        grown = jnp.expm1(curved)
        return df * (log1p(grown / (2 + 2 * grown) * (grown + tanh * (2 + grown))) + (s - curved))

    return both_tails(lower, log_density + jnp.log(radius) + _log_area(fall, df * (tanh + 1 / radius), df))


def _log_area(fall: Callable[[Array], Array], first_rate: Array, last_rate: Array) -> Array:
    """log ∫ exp(-fall(s)) ds over s > 0, where `fall` rises at about `first_rate` from 0 and `last_rate` far out."""
    first_rate, last_rate = jax.lax.stop_gradient(jnp.broadcast_arrays(first_rate + 1, last_rate))
    # The trapezoid rule in u, for s = exp(u - exp(-u)) / first_rate, up to where the fall has passed 40.
    spacing = (jnp.log(50 * (1 + first_rate / last_rate)) - _FIRST_NODE) / (_NODES - 1)
    u = _FIRST_NODE + spacing * np.arange(_NODES, dtype=float).reshape(-1, *[1] * spacing.ndim)
    squeeze = jnp.exp(-u)
    s = jnp.exp(u - squeeze) / first_rate
    return jnp.log(jnp.sum(spacing * (1 + squeeze) * s * jnp.exp(-fall(s)), axis=0))
