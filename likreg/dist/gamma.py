"""The gamma distribution, by its mean and shape: the variance is mu² / shape.

>>> print(lr.dist.gamma.logsf(2000.0, 2.0, shape=1).round(8))
-1000.0
"""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.incomplete import gamma_tails
from likreg.dist.logs import Tails, log, sharpened, within
from likreg.dist.quotients import reciprocal
from likreg.dist.stirling import gamma_kernel
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array, shape: Array) -> Array:
    """The log-density, on y > 0.

    Args:
        y: The value.
        mu: The mean.
        shape: The shape, so that the variance is mu² / shape.

    >>> print(lr.dist.gamma.logpdf(1.0, mu=2.0, shape=3).round(4))
    -0.9768
    """
    outside = y <= 0
    y = jnp.where(outside, 1.0, y)
    log_y, log_mu = jnp.log(y), log(mu)
    inverse = reciprocal(mu, log_mu)
    excess = sharpened(y * inverse, (y - mu) * inverse)
    return jnp.where(outside, -jnp.inf, gamma_kernel(shape, log(shape), excess, log_y - log_mu) - log_y)


@on_floats
def logcdf(y: Array, mu: Array, shape: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        mu: The mean.
        shape: The shape, so that the variance is mu² / shape.

    >>> print(lr.dist.gamma.logcdf(1.0, mu=2.0, shape=3).round(4))
    -1.6547
    """
    return _tails(y, mu, shape)[0]


@on_floats
def logsf(y: Array, mu: Array, shape: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        mu: The mean.
        shape: The shape, so that the variance is mu² / shape.

    >>> print(lr.dist.gamma.logsf(1.0, mu=2.0, shape=3).round(4))
    -0.2121
    """
    return _tails(y, mu, shape)[1]


def _tails(y: Array, mu: Array, shape: Array) -> Tails:
    def inside(y: Array) -> Tails:
        return gamma_tails(shape, shape * (y / mu), log(shape) + (jnp.log(y) - log(mu)))

    return within(y, y <= 0, y == jnp.inf, 1.0, inside)
