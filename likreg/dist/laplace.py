"""The Laplace distribution, with the share `tau` of its probability below mu.

The density is 2 tau (1 - tau) / scale x exp(-2 (tau - [y < mu]) (y - mu) / scale). At the default tau of a half,
that is exp(-|y - mu| / scale) / (2 scale).

>>> print(np.exp(lr.dist.laplace.logcdf(0.0, tau=0.9)).round(4))
0.9
"""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import Tails, log, within
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array = 0.0, scale: Array = 1.0, tau: Array = 0.5) -> Array:
    """The log-density.

    Args:
        y: The value.
        mu: The mode, which is the `tau` quantile.
        scale: At a `tau` of a half, the mean absolute deviation.
        tau: P(Y <= mu).

    >>> print(lr.dist.laplace.logpdf(1.0, mu=0.0, scale=2.0).round(4))
    -1.8863
    """
    return jnp.log(2 * tau * (1 - tau)) - log(scale) - _fall(y, mu, scale, tau)


@on_floats
def logcdf(y: Array, mu: Array = 0.0, scale: Array = 1.0, tau: Array = 0.5) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        mu: The mode, which is the `tau` quantile.
        scale: At a `tau` of a half, the mean absolute deviation.
        tau: P(Y <= mu).

    >>> print(lr.dist.laplace.logcdf(-1.0, mu=0.0, scale=2.0).round(4))
    -1.1931
    """
    return _tails(y, mu, scale, tau)[0]


@on_floats
def logsf(y: Array, mu: Array = 0.0, scale: Array = 1.0, tau: Array = 0.5) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        mu: The mode, which is the `tau` quantile.
        scale: At a `tau` of a half, the mean absolute deviation.
        tau: P(Y <= mu).

    >>> print(lr.dist.laplace.logsf(1.0, mu=0.0, scale=2.0).round(4))
    -1.1931
    """
    return _tails(y, mu, scale, tau)[1]


def _fall(y: Array, mu: Array, scale: Array, tau: Array) -> Array:
    """How far the log-density lies below its peak."""
    return jnp.where(y < mu, tau - 1, tau) * (y - mu) * (2 / scale)


def _tails(y: Array, mu: Array, scale: Array, tau: Array) -> Tails:
    def finite(y: Array) -> Tails:
        outer = jnp.log(jnp.where(y < mu, tau, 1 - tau)) - _fall(y, mu, scale, tau)
        inner = jnp.log1p(-jnp.exp(outer))
        return jnp.where(y < mu, outer, inner), jnp.where(y < mu, inner, outer)

    return within(y, y == -jnp.inf, y == jnp.inf, 0.0, finite)
