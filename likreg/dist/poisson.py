"""The Poisson distribution, by its mean."""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.incomplete import gamma_tails
from likreg.dist.logs import Tails, log, sharpened, times, within
from likreg.dist.stirling import lgamma, poisson_value
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array) -> Array:
    """The log-probability. Between the whole numbers it is continued by the gamma function.

    Args:
        y: The count.
        mu: The mean.

    >>> print(lr.dist.poisson.logpdf(1, mu=2.0).round(4))
    -1.3069
    """
    log_mu = log(mu)
    value = sharpened(times(y, log_mu) - mu - lgamma(y + 1), poisson_value(y, mu, log_mu))
    return jnp.where(y < 0, -jnp.inf, value)


@on_floats
def logcdf(y: Array, mu: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The count.
        mu: The mean.

    >>> print(lr.dist.poisson.logcdf(1, mu=2.0).round(4))
    -0.9014
    """
    return _tails(y, mu)[0]


@on_floats
def logsf(y: Array, mu: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The count.
        mu: The mean.

    >>> print(lr.dist.poisson.logsf(1, mu=2.0).round(4))
    -0.5209
    """
    return _tails(y, mu)[1]


def _tails(y: Array, mu: Array) -> Tails:
    return within(y, y < 0, y == jnp.inf, 0.0, lambda y: gamma_tails(jnp.floor(y) + 1, mu, log(mu))[::-1])
