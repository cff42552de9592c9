"""The log-gamma function by Stirling's series, and the densities' shared saddle-point forms (Loader, 2000).

JAX's own gammaln and its derivatives are slow to compile, and differences of them cancel at large arguments. Cancelling
the leading terms analytically leaves only `remainder`, which is small there.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import LOG_SQRT_2PI, SERIES_RADIUS, Tails, log, log1pmx, log1pmx_series, polynomial, times
from likreg.numerics.arrays import Array

_SHIFT = 8  # the series is exact to rounding from here; smaller arguments are moved up by this much
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510}
_BERNOULLI |= {18: 43867 / 798, 20: -174611 / 330}


@on_floats
def lgamma(x: Array) -> Array:
    """log Γ(x). It compiles and runs faster than JAX's, above all in its derivatives.

    Args:
        x: A positive number.

    >>> print(np.exp(lr.dist.lgamma(5)).round(10))
    24.0
    """
    return (x - 0.5) * jnp.log(x) - x + LOG_SQRT_2PI + remainder(x)


@jax.custom_jvp
def remainder(x: Array) -> Array:
    """log Γ(x) less (x - 1/2) log x - x + log(2π) / 2."""
    small, z = _shifted(x)
    shift = (x - 0.5) * jnp.log(z / x) + jnp.log(z**_SHIFT / _rising(x)) - _SHIFT
    return _series(z) + jnp.where(small, shift, 0.0)


@jax.custom_jvp
def _remainder_slope(x: Array) -> Array:
    small, z = _shifted(x)
    a, b, c, d = _pairs(x)
    reciprocals = (2 * x + 7) * ((a + b) * c * d + (c + d) * a * b) / (a * b * c * d)
    shift = jnp.log(z / x) + _SHIFT / (2 * x * z) - reciprocals
    square = 1 / (z * z)
    return square * polynomial(square, [-b / k for k, b in _BERNOULLI.items()]) + jnp.where(small, shift, 0.0)


def _remainder_slope_change(dx: Array, _: Array, x: Array) -> Array:
    small, z = _shifted(x)
    square, inverse = 1 / (z * z), 1 / x
    squares = 1 / (x + 7) ** 2 + sum(((2 * x + 7) ** 2 - 2 * pair) / (pair * pair) for pair in _pairs(x)[1:])
    # Near zero 1 / x² overflows, and dx / x² need not.
    shift = squares * dx + (inverse * dx) * (inverse * (1 - _SHIFT * (x * z + x + _SHIFT / 2) * square))
    return square * polynomial(square, list(_BERNOULLI.values())) / z * dx + jnp.where(small, shift, 0.0)


remainder.defjvps(lambda dx, _, x: _remainder_slope(x) * dx)
_remainder_slope.defjvps(_remainder_slope_change)


def _shifted(x: Array) -> tuple[Array, Array]:
    """Whether x is too small for the series, and the argument at which the series is taken."""
    small = x < _SHIFT
    return small, jnp.where(small, x + _SHIFT, x)


def _series(z: Array) -> Array:
    """Stirling's series for `remainder`."""
    inverse = 1 / z
    return inverse * polynomial(inverse * inverse, [b / (k * (k - 1)) for k, b in _BERNOULLI.items()])


def _pairs(x: Array) -> list[Array]:
    """x (x + 7), (x + 1)(x + 6), (x + 2)(x + 5) and (x + 3)(x + 4)."""
    first = x * (x + 7)
    return [first, first + 6, first + 10, first + 12]


def _rising(x: Array) -> Array:
    """x (x + 1) ... (x + 7)."""
    a, b, c, d = _pairs(x)
    return a * b * c * d


def poisson_value(y: Array, mu: Array, log_mu: Array) -> Array:
    """y log(mu) - mu - log(y!), in two logs and without cancellation at large y. Not for differentiating."""
    y, mu, log_mu = jax.lax.stop_gradient((y, mu, log_mu))
    small, z = _shifted(y)
    log_z = jnp.log(z)
    near = ~small & (jnp.abs(mu - y) < SERIES_RADIUS * y)
    plain = times(y, log_mu) - mu + z - z * log_z + jnp.log(jnp.where(small, _rising(y + 1), 1.0))
    value = jnp.where(near, y * log1pmx_series((mu - y) / z), plain) - log_z / 2 - LOG_SQRT_2PI - _series(z)
    return jnp.where(y == 0, -mu, value)


def gamma_kernel(shape: Array, log_shape: Array, excess: Array, log_ratio: Array) -> Array:
    """log(x^shape e^-x / Γ(shape)), where x / shape = 1 + excess = exp(log_ratio)."""
    return shape * log1pmx(excess, log_ratio) + log_shape / 2 - LOG_SQRT_2PI - remainder(shape)


def beta_kernel(total: Array, log_mean: Tails, log_x: Tails) -> Array:
    """log(x^a (1 - x)^b / B(a, b)), where a + b = total and a / total is the mean."""
    mean, rest = jnp.exp(log_mean[0]), jnp.exp(log_mean[1])
    gap = jnp.exp(log_x[0]) * rest - jnp.exp(log_x[1]) * mean  # x - mean, accurate near either end
    near = jnp.abs(gap) < SERIES_RADIUS * jnp.minimum(mean, rest)
    divergence = mean * jnp.where(near, log1pmx_series(gap / mean), log_x[0] - log_mean[0])
    divergence += rest * jnp.where(near, log1pmx_series(-gap / rest), log_x[1] - log_mean[1])
    log_total = log(total)
    remainders = remainder(total) - _at_shape(total * mean, log_total + log_mean[0])
    remainders -= _at_shape(total * rest, log_total + log_mean[1])
    return total * divergence + (log_mean[0] + log_mean[1] + log_total) / 2 - LOG_SQRT_2PI + remainders


def _at_shape(x: Array, log_x: Array) -> Array:
    """`remainder` of an x that may have underflowed."""
    tiny = x < 1e-30
    return jnp.where(tiny, -log_x / 2 - LOG_SQRT_2PI, remainder(jnp.where(tiny, 1.0, x)))
