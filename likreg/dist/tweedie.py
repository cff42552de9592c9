"""The Tweedie distribution with the variance phi mu^power, for 1 < power < 2: a Poisson number of gamma amounts.

The density is a series over that number j (Dunn and Smyth, 2005). With the deviance taken out, and Stirling's form
of each factorial, no two large terms cancel. Where many terms matter, their sum is an integral that 80 nodes give.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.dist.calling import on_floats
from likreg.dist.logs import LOG_SQRT_2PI, SERIES_RADIUS, log, log1p, log1pmx, polynomial
from likreg.dist.stirling import remainder
from likreg.numerics.arrays import Array

_NODES = np.arange(80.0)
_BEFORE = 30  # nodes below the largest term
_PER_SD = 3.0  # nodes of the integral to each standard deviation of j
_SMOOTH = 1.6  # from this standard deviation, a sum over whole j equals the integral to rounding
_CLEAR = 30.0  # if also the terms fall by this much on the way to j = 0


@on_floats
def logpdf(y: Array, mu: Array, phi: Array, power: Array) -> Array:
    """The log-density on y > 0, and the log-probability of y = 0.

    Args:
        y: The value.
        mu: The mean.
        phi: The dispersion.
        power: Between 1 and 2, so that the variance is phi mu^power.

    >>> print(lr.dist.tweedie.logpdf([0.0, 1.0], mu=1.0, phi=1.0, power=1.5).round(4))
    [-2.     -1.0286]
    """
    log_y, rise, fall = jnp.log(jnp.where(y > 0, y, 1.0)), 2 - power, power - 1
    shape, gap = rise / fall, log(mu) - log_y
    log_count = rise * log_y - log(phi) - jnp.log(rise)  # of the mean of j, were mu equal to y
    half_deviance = jnp.exp(log_count) * (_expm1mx(rise * gap) + shape * _expm1mx(-fall * gap))
    log_count = jnp.where(y > 0, log_count, 0.0)
    series = jax.lax.cond(jnp.all(log_count < math.log(_BEFORE)), _from_one, _around_peak, log_count, shape)
    positive = series + jnp.log(shape) / 2 - 2 * LOG_SQRT_2PI - log_y - half_deviance
    return jnp.where(y > 0, positive, jnp.where(y == 0, logzero(mu, phi, power), -jnp.inf))


@on_floats
def logzero(mu: Array, phi: Array, power: Array) -> Array:
    """log P(Y = 0).

    Args:
        mu: The mean.
        phi: The dispersion.
        power: Between 1 and 2.

    >>> print(lr.dist.tweedie.logzero(mu=4.0, phi=1.0, power=1.5).round(10))
    -4.0
    """
    return -jnp.exp((2 - power) * log(mu) - log(phi)) / (2 - power)


def _expm1mx(x: Array) -> Array:
    """exp(x) - 1 - x."""
    near = jnp.abs(x) < SERIES_RADIUS
    small = jnp.where(near, x, 0.0)
    series = small * small * polynomial(small, [1 / math.factorial(k) for k in range(2, 13)])
    return jnp.where(near, series, jnp.exp(x) - 1 - x)


def _log_total(term: Callable[[Any], Array], nodes: Any, like: Array) -> Array:
    """The log of the sum of exp(term(node)). As a loop its derivatives share each term, which a reduction's do not."""
    lowest = jnp.full_like(like, -jnp.inf)
    top = jax.lax.scan(lambda top, node: (jnp.maximum(top, jax.lax.stop_gradient(term(node))), None), lowest, nodes)[0]
    total = jax.lax.scan(lambda total, node: (total + jnp.exp(term(node) - top), None), jnp.zeros_like(like), nodes)[0]
    return top + jnp.log(total)


def _from_one(log_count: Array, shape: Array) -> Array:
    """`_around_peak` where every row's terms start at j = 1, so that the rows share all but an exponential."""
    j, slope = 1 + _NODES.reshape(-1, *[1] * shape.ndim), (1 + shape) * log_count
    shared = (1 + shape) * j * (1 - np.log(j)) - remainder(j) - remainder(j * shape)
    return _log_total(lambda node: node[0] * slope + node[1], (j, shared), slope) - (1 + shape) * jnp.exp(log_count)


def _around_peak(log_count: Array, shape: Array) -> Array:
    """The log of the series at mu = y, where j has the mean exp(log_count) and each amount has `shape`."""
    count = jnp.exp(log_count)
    size = (1 + shape) * count  # j has a relative standard deviation of 1 / sqrt(size)
    is_integral = (size > _CLEAR) & (count > _SMOOTH**2 * (1 + shape))
    # The integral's nodes move with the parameters, so that its derivatives do not cancel either.
    log_spacing = -(log_count + log1p(shape)) / 2 - math.log(_PER_SD)
    spacing = jnp.exp(jnp.where(is_integral, log_spacing, -jnp.inf))
    first = jax.lax.stop_gradient(jnp.maximum(jnp.round(count) - _BEFORE, 1))

    def term(k: Array) -> Array:
        is_inside = (k - _BEFORE) * spacing > -0.999
        excess, whole = jnp.where(is_inside, (k - _BEFORE) * spacing, 0.0), first + k
        j = jnp.where(is_integral, count * (1 + excess), whole)
        ratio = jnp.where(is_integral, -excess / (1 + excess), (count - whole) / whole)  # count / j - 1
        log_ratio = jnp.where(is_integral, -log1p(excess), log_count - jnp.log(whole))
        value = (1 + shape) * j * log1pmx(ratio, log_ratio) - remainder(j) - remainder(j * shape)
        return jnp.where(is_inside, value, -jnp.inf)

    return _log_total(term, _NODES, size) + jnp.where(is_integral, log_count + log_spacing, 0.0)
