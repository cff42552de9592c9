"""The negative binomial distribution, by its mean and theta: the variance is mu + mu² / theta.

>>> print(lr.dist.negative_binomial.logpdf(0, 2.0, theta=1e15).round(10))
-2.0
"""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.incomplete import beta_tails
from likreg.dist.logs import LOG_SQRT_2PI, SERIES_RADIUS, Tails, log, log1p, log1pmx_series, within
from likreg.dist.sigmoids import logistic_tails
from likreg.dist.stirling import remainder
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array, theta: Array) -> Array:
    """The log-probability, in terms that each converge as theta grows, which keeps its derivative in theta exact.

    Args:
        y: The count.
        mu: The mean.
        theta: The shape, so that the variance is mu + mu² / theta.

    >>> print(lr.dist.negative_binomial.logpdf(1, mu=2.0, theta=3.0).round(4))
    -1.3502
    """
    inverse, count = 1 / theta, jnp.where(y > 0, y, 1.0)
    log_count = jnp.log(count)
    residual = (y - mu) / (1 + mu * inverse)
    # The core is theta log(1 + a) + y log(1 + b), and theta a + y b = 0. Where a or b is small, its share of that
    # sum is cancelled analytically.
    a, b = residual * inverse, -residual / count
    small_a, small_b = jnp.abs(a) < SERIES_RADIUS, (jnp.abs(b) < SERIES_RADIUS) & (y > 0)
    first = jnp.where(small_a, log1pmx_series(a), -jnp.log((mu + theta) / (y + theta)))
    second = jnp.where(small_b, log1pmx_series(b), log(mu) - log_count + jnp.where(small_a, first + a, first))
    core = theta * first + jnp.where(small_a == small_b, 0.0, jnp.where(small_a, residual, -residual))
    stirling = (remainder(y + theta) - remainder(theta)) - log1p(y * inverse) / 2
    rest = count * second + stirling - (remainder(count) + log_count / 2 + LOG_SQRT_2PI)
    return jnp.where(y < 0, -jnp.inf, core + jnp.where(y > 0, rest, 0.0))


@on_floats
def logzero(mu: Array, theta: Array) -> Array:
    """log P(Y = 0), which compiles much faster than `logpdf` at zero.

    Args:
        mu: The mean.
        theta: The shape, so that the variance is mu + mu² / theta.

    >>> print(lr.dist.negative_binomial.logzero(mu=2.0, theta=3.0).round(4))
    -1.5325
    """
    ratio = mu / theta
    return jnp.where(ratio < SERIES_RADIUS, -mu - theta * log1pmx_series(ratio), -theta * jnp.log(1 + ratio))


@on_floats
def logcdf(y: Array, mu: Array, theta: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The count.
        mu: The mean.
        theta: The shape, so that the variance is mu + mu² / theta.

    >>> print(lr.dist.negative_binomial.logcdf(1, mu=2.0, theta=3.0).round(4))
    -0.744
    """
    return _tails(y, mu, theta)[0]


@on_floats
def logsf(y: Array, mu: Array, theta: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The count.
        mu: The mean.
        theta: The shape, so that the variance is mu + mu² / theta.

    >>> print(lr.dist.negative_binomial.logsf(1, mu=2.0, theta=3.0).round(4))
    -0.6447
    """
    return _tails(y, mu, theta)[1]


def _tails(y: Array, mu: Array, theta: Array) -> Tails:
    log_p, log_q = logistic_tails(log(theta) - log(mu))
    return within(y, y < 0, y == jnp.inf, 0.0, lambda y: beta_tails(theta, jnp.floor(y) + 1, log_p, log_q))
