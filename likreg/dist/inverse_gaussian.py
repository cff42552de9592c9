"""The inverse Gaussian distribution, by its mean and dispersion: the variance is phi mu³."""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import LOG_SQRT_2PI, Tails, both_tails, log, log1p, within
from likreg.dist.quotients import reciprocal
from likreg.dist.sigmoids import normal_hazard, normal_tails
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array, phi: Array) -> Array:
    """The log-density, on y > 0.

    Args:
        y: The value.
        mu: The mean.
        phi: The dispersion, so that the variance is phi mu³.

    >>> print(lr.dist.inverse_gaussian.logpdf(1.0, mu=2.0, phi=0.5).round(4))
    -0.8224
    """
    outside = y <= 0
    y = jnp.where(outside, 1.0, y)
    excess = y * reciprocal(mu, log(mu)) - 1
    value = -excess * (excess / y * (0.5 / phi)) - 1.5 * jnp.log(y) - (log(phi) / 2 + LOG_SQRT_2PI)
    return jnp.where(outside, -jnp.inf, value)


@on_floats
def logcdf(y: Array, mu: Array, phi: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        mu: The mean.
        phi: The dispersion, so that the variance is phi mu³.

    >>> print(lr.dist.inverse_gaussian.logcdf(1.0, mu=2.0, phi=0.5).round(4))
    -1.0079
    """
    return _tails(y, mu, phi)[0]


@on_floats
def logsf(y: Array, mu: Array, phi: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        mu: The mean.
        phi: The dispersion, so that the variance is phi mu³.

    >>> print(lr.dist.inverse_gaussian.logsf(1.0, mu=2.0, phi=0.5).round(4))
    -0.4541
    """
    return _tails(y, mu, phi)[1]


def _tails(y: Array, mu: Array, phi: Array) -> Tails:
    def inside(y: Array) -> Tails:
        # F = Φ(a) + exp(2 / (phi mu)) Φ(-b). The second term is φ(a) / hazard(b), which cannot overflow.
        root = jnp.sqrt(phi * y)
        a, b = (y / mu - 1) / root, (y / mu + 1) / root
        lower = a < 0
        log_normal = normal_tails(jnp.where(lower, a, -a))[0]
        share = normal_hazard(jnp.where(lower, -a, a)) / normal_hazard(b)
        return both_tails(lower, log_normal + log1p(jnp.where(lower, share, -share)))

    return within(y, y <= 0, y == jnp.inf, 1.0, inside)
