"""The log-logistic distribution: P(Y > y) = 1 / (1 + (y / median)^shape)."""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import Tails, log, within
from likreg.dist.sigmoids import logistic_tails
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, median: Array, shape: Array) -> Array:
    """The log-density, on y > 0.

    Args:
        y: The value.
        median: The median.
        shape: The hazard has a peak if it is above one.

    >>> print(lr.dist.loglogistic.logpdf(1.0, median=2.0, shape=3.0).round(4))
    -1.2164
    """
    log_y = jnp.log(jnp.where(y > 0, y, 1.0))
    lower, upper = logistic_tails(shape * (log_y - log(median)))
    return jnp.where(y > 0, lower + upper + log(shape) - log_y, -jnp.inf)


@on_floats
def logcdf(y: Array, median: Array, shape: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        median: The median.
        shape: The hazard has a peak if it is above one.

    >>> print(lr.dist.loglogistic.logcdf(1.0, median=2.0, shape=3.0).round(4))
    -2.1972
    """
    return _tails(y, median, shape)[0]


@on_floats
def logsf(y: Array, median: Array, shape: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        median: The median.
        shape: The hazard has a peak if it is above one.

    >>> print(lr.dist.loglogistic.logsf(1.0, median=2.0, shape=3.0).round(4))
    -0.1178
    """
    return _tails(y, median, shape)[1]


def _tails(y: Array, median: Array, shape: Array) -> Tails:
    return within(y, y <= 0, y == jnp.inf, 1.0, lambda y: logistic_tails(shape * (jnp.log(y) - log(median))))
