"""The Weibull distribution: P(Y > y) = exp(-(y / scale)^shape)."""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import Tails, log, within
from likreg.dist.sigmoids import extreme_value_tails
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, scale: Array, shape: Array) -> Array:
    """The log-density, on y > 0.

    Args:
        y: The value.
        scale: The time by which 63% have failed.
        shape: The hazard rises with time if it is above one.

    >>> print(lr.dist.weibull.logpdf(1.0, scale=2.0, shape=3.0).round(4))
    -1.1058
    """
    log_y = jnp.log(jnp.where(y > 0, y, 1.0))
    z = shape * (log_y - log(scale))
    return jnp.where(y > 0, z - jnp.exp(z) + log(shape) - log_y, -jnp.inf)


@on_floats
def logcdf(y: Array, scale: Array, shape: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        scale: The time by which 63% have failed.
        shape: The hazard rises with time if it is above one.

    >>> print(lr.dist.weibull.logcdf(1.0, scale=2.0, shape=3.0).round(4))
    -2.1413
    """
    return _tails(y, scale, shape)[0]


@on_floats
def logsf(y: Array, scale: Array, shape: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        scale: The time by which 63% have failed.
        shape: The hazard rises with time if it is above one.

    >>> print(lr.dist.weibull.logsf(1.0, scale=2.0, shape=3.0).round(4))
    -0.125
    """
    return _tails(y, scale, shape)[1]


def _tails(y: Array, scale: Array, shape: Array) -> Tails:
    return within(y, y <= 0, y == jnp.inf, 1.0, lambda y: extreme_value_tails(shape * (jnp.log(y) - log(scale))))
