"""The normal distribution, by its mean and standard deviation.

>>> print(lr.dist.normal.logcdf(-40.0).round(4))
-804.6084
"""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import LOG_SQRT_2PI, Tails, log, within
from likreg.dist.sigmoids import normal_tails
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array = 0.0, sigma: Array = 1.0) -> Array:
    """The log-density.

    Args:
        y: The value.
        mu: The mean.
        sigma: The standard deviation.

    >>> print(lr.dist.normal.logpdf(1.0, mu=0.0, sigma=2.0).round(4))
    -1.7371
    """
    z = (y - mu) * (1 / sigma)
    return -0.5 * z * z - (log(sigma) + LOG_SQRT_2PI)


@on_floats
def logcdf(y: Array, mu: Array = 0.0, sigma: Array = 1.0) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        mu: The mean.
        sigma: The standard deviation.

    >>> print(lr.dist.normal.logcdf(1.0, mu=0.0, sigma=2.0).round(4))
    -0.3689
    """
    return _tails(y, mu, sigma)[0]


@on_floats
def logsf(y: Array, mu: Array = 0.0, sigma: Array = 1.0) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        mu: The mean.
        sigma: The standard deviation.

    >>> print(lr.dist.normal.logsf(1.0, mu=0.0, sigma=2.0).round(4))
    -1.1759
    """
    return _tails(y, mu, sigma)[1]


def _tails(y: Array, mu: Array = 0.0, sigma: Array = 1.0) -> Tails:
    return within(y, y == -jnp.inf, y == jnp.inf, 0.0, lambda y: normal_tails((y - mu) / sigma))
