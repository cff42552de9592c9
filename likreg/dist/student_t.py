"""Student's t distribution, by its location, scale and degrees of freedom."""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.incomplete import student_tails
from likreg.dist.logs import LOG_SQRT_2PI, SERIES_RADIUS, Tails, log, log1p, log1pmx, log1pmx_series, within
from likreg.dist.stirling import remainder
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array, sigma: Array, df: Array) -> Array:
    """The log-density, as the normal's plus terms that vanish as df grows, which keeps its derivative in df exact.

    Args:
        y: The value.
        mu: The location.
        sigma: The scale.
        df: The degrees of freedom, any positive number.

    >>> print(lr.dist.student_t.logpdf(1.0, mu=0.0, sigma=1.0, df=3).round(4))
    -1.5763
    """
    half, inverse = df / 2, 1 / df
    upper, lower = remainder(jnp.stack([half + 0.5, half]))  # one call compiles faster than two
    constant = half * log1pmx(inverse, log1p(inverse)) + (upper - lower) - LOG_SQRT_2PI
    z = (y - mu) * (1 / sigma)
    root = jnp.abs(z) * jnp.sqrt(inverse)
    far = root > 1e17  # there log(1 + root²) is 2 log(1 + root) to rounding, and the square may overflow
    square = jnp.where(far, 0.0, z) ** 2
    ratio = square * inverse
    near, spread = ~far & (ratio < SERIES_RADIUS), jnp.where(far, 2.0, 1.0) * log1p(jnp.where(far, root, ratio))
    fall = jnp.where(near, square / 2 + half * log1pmx_series(ratio), half * spread)
    return constant - log(sigma) - fall - spread / 2


@on_floats
def logcdf(y: Array, mu: Array, sigma: Array, df: Array) -> Array:
    """log P(Y <= y).

    Args:
        y: The value.
        mu: The location.
        sigma: The scale.
        df: The degrees of freedom, any positive number.

    >>> print(lr.dist.student_t.logcdf(1.0, mu=0.0, sigma=1.0, df=3).round(4))
    -0.2175
    """
    return _tails(y, mu, sigma, df)[0]


@on_floats
def logsf(y: Array, mu: Array, sigma: Array, df: Array) -> Array:
    """log P(Y > y).

    Args:
        y: The value.
        mu: The location.
        sigma: The scale.
        df: The degrees of freedom, any positive number.

    >>> print(lr.dist.student_t.logsf(1.0, mu=0.0, sigma=1.0, df=3).round(4))
    -1.6322
    """
    return _tails(y, mu, sigma, df)[1]


def _tails(y: Array, mu: Array, sigma: Array, df: Array) -> Tails:
    def inside(y: Array) -> Tails:
        z = (y - mu) / sigma
        return student_tails(z, df, logpdf(z, 0.0, 1.0, df))

    return within(y, y == -jnp.inf, y == jnp.inf, 0.0, inside)
