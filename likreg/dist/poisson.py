"""The Poisson distribution, by its mean.

>>> print(np.exp(lr.dist.poisson.logcdf(1, 2.0)).round(6))
0.406006
"""

from __future__ import annotations

import jax.numpy as jnp

from likreg.numerics.arrays import Array
from likreg.dist.calling import on_floats
from likreg.dist.incomplete import gamma_tails, within
from likreg.dist.logs import Tails, log, sharpened, times
from likreg.dist.stirling import lgamma, poisson_value


@on_floats
def logpdf(y: Array, mu: Array) -> Array:
    """The log-probability. Between the whole numbers it is continued by the gamma function."""
    log_mu = log(mu)
    value = sharpened(times(y, log_mu) - mu - lgamma(y + 1), poisson_value(y, mu, log_mu))
    return jnp.where(y < 0, -jnp.inf, value)


@on_floats
def logcdf(y: Array, mu: Array) -> Array:
    """log P(Y <= y)."""
    return _tails(y, mu)[0]


@on_floats
def logsf(y: Array, mu: Array) -> Array:
    """log P(Y > y)."""
    return _tails(y, mu)[1]


def _tails(y: Array, mu: Array) -> Tails:
    return within(y, y < 0, y == jnp.inf, 0.0, lambda y: gamma_tails(jnp.floor(y) + 1, mu, log(mu))[::-1])
