"""The beta distribution, by its mean and precision: the shapes are mu phi and (1 - mu) phi."""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.incomplete import beta_tails
from likreg.dist.logs import Tails, log, log1m, log1p, within
from likreg.dist.stirling import beta_kernel
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array, phi: Array) -> Array:
    """The log-density, on 0 < y < 1.

    Args:
        y: The value.
        mu: The mean, between 0 and 1.
        phi: The precision, which is the sum of the two shapes.

    >>> print(lr.dist.beta.logpdf(0.25, mu=0.5, phi=4).round(4))
    0.1178
    """
    outside = (y <= 0) | (y >= 1)
    y = jnp.where(outside, 0.5, y)
    log_y, log_1my = jnp.log(y), log1p(-y)
    value = beta_kernel(phi, (log(mu), log1m(mu)), (log_y, log_1my)) - log_y - log_1my
    return jnp.where(outside, -jnp.inf, value)


@on_floats
def logcdf(y: Array, mu: Array, phi: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        mu: The mean, between 0 and 1.
        phi: The precision, which is the sum of the two shapes.

    >>> print(lr.dist.beta.logcdf(0.25, mu=0.5, phi=4).round(4))
    -1.8563
    """
    return _tails(y, mu, phi)[0]


@on_floats
def logsf(y: Array, mu: Array, phi: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        mu: The mean, between 0 and 1.
        phi: The precision, which is the sum of the two shapes.

    >>> print(lr.dist.beta.logsf(0.25, mu=0.5, phi=4).round(4))
    -0.1699
    """
    return _tails(y, mu, phi)[1]


def _tails(y: Array, mu: Array, phi: Array) -> Tails:
    a, b = mu * phi, jnp.exp(log1m(mu)) * phi
    return within(y, y <= 0, y >= 1, 0.5, lambda y: beta_tails(a, b, jnp.log(y), log1p(-y)))
