"""The negative binomial distribution, by its mean and theta: the variance is mu + mu² / theta.

>>> print(lr.dist.negative_binomial.logpdf(0, 2.0, theta=1e15).round(10))
-2.0
"""

from __future__ import annotations

import jax.numpy as jnp

from likreg.arrays import Array
from likreg.dist.calling import on_floats
from likreg.dist.incomplete import beta_tails, within
from likreg.dist.logs import LOG_SQRT_2PI, SERIES_RADIUS, Tails, log, log1p, log1pmx, log1pmx_series
from likreg.dist.sigmoids import logistic_tails
from likreg.dist.stirling import remainder


@on_floats
def logpdf(y: Array, mu: Array, theta: Array) -> Array:
    """The log-probability, in terms that each settle as theta grows, so that its slope in theta is not lost."""
    inverse = 1 / theta
    residual = (y - mu) / (1 + mu * inverse)
    excess = residual * inverse  # (y + theta) / (mu + theta) - 1
    near = jnp.abs(excess) < SERIES_RADIUS
    direct = jnp.log((y + theta) / (mu + theta))
    series = log1pmx_series(jnp.where(near, excess, 0.0))
    log_ratio = jnp.where(near, series + excess, direct)

    count = jnp.where(y > 0, y, 1.0)
    log_count = jnp.log(count)
    divergence = theta * jnp.where(near, series, direct - excess)
    positive = count * log1pmx(-residual / count, log(mu) - log_count + log_ratio) - log1p(y * inverse) / 2
    positive += (remainder(y + theta) - remainder(theta)) - (remainder(count) + log_count / 2 + LOG_SQRT_2PI)
    return jnp.where(y < 0, -jnp.inf, divergence + jnp.where(y > 0, positive, residual))


@on_floats
def logcdf(y: Array, mu: Array, theta: Array) -> Array:
    """log P(Y <= y)."""
    return _tails(y, mu, theta)[0]


@on_floats
def logsf(y: Array, mu: Array, theta: Array) -> Array:
    """log P(Y > y)."""
    return _tails(y, mu, theta)[1]


def _tails(y: Array, mu: Array, theta: Array) -> Tails:
    log_p, log_q = logistic_tails(log(theta) - log(mu))
    return within(y, y < 0, y == jnp.inf, 0.0, lambda y: beta_tails(theta, jnp.floor(y) + 1, log_p, log_q))
