"""The lognormal distribution: log Y is normal, with mean log(median) and standard deviation sigma."""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import LOG_SQRT_2PI, Tails, log, within
from likreg.dist.sigmoids import normal_tails
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, median: Array, sigma: Array) -> Array:
    """The log-density, on y > 0.

    Args:
        y: The value.
        median: The median of Y.
        sigma: The standard deviation of log Y.

    >>> print(lr.dist.lognormal.logpdf(1.0, median=2.0, sigma=0.5).round(4))
    -1.1867
    """
    log_y = jnp.log(jnp.where(y > 0, y, 1.0))
    z = (log_y - log(median)) * (1 / sigma)
    return jnp.where(y > 0, -0.5 * z * z - (log(sigma) + LOG_SQRT_2PI) - log_y, -jnp.inf)


@on_floats
def logcdf(y: Array, median: Array, sigma: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        median: The median of Y.
        sigma: The standard deviation of log Y.

    >>> print(lr.dist.lognormal.logcdf(1.0, median=2.0, sigma=0.5).round(4))
    -2.491
    """
    return _tails(y, median, sigma)[0]


@on_floats
def logsf(y: Array, median: Array, sigma: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        median: The median of Y.
        sigma: The standard deviation of log Y.

    >>> print(lr.dist.lognormal.logsf(1.0, median=2.0, sigma=0.5).round(4))
    -0.0865
    """
    return _tails(y, median, sigma)[1]


def _tails(y: Array, median: Array, sigma: Array) -> Tails:
    return within(y, y <= 0, y == jnp.inf, 1.0, lambda y: normal_tails((jnp.log(y) - log(median)) * (1 / sigma)))
