"""The beta-binomial distribution of y successes, whose probability is beta with the shapes mu phi and (1 - mu) phi."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import Tails, log, log1m, log1p, log1pmx, log_sum, within
from likreg.dist.stirling import lgamma, remainder
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array, phi: Array, trials: Array) -> Array:
    """The log-probability, in terms that each converge as phi grows, which keeps its derivative in phi exact.

    Args:
        y: The number of successes.
        mu: The mean probability of success.
        phi: The precision: two trials of a row have the correlation 1 / (1 + phi).
        trials: The number of trials.

    >>> print(np.exp(lr.dist.beta_binomial.logpdf(1, mu=0.5, phi=2.0, trials=3)).round(10))
    0.25
    """
    failures = trials - y
    ways = jnp.where((y == 0) | (failures == 0), 0.0, lgamma(trials + 1) - lgamma(y + 1) - lgamma(failures + 1))
    value = _log_rising(y, log(mu), phi) + _log_rising(failures, log1m(mu), phi) - _log_rising(trials, 0.0, phi)
    return jnp.where((y < 0) | (failures < 0), -jnp.inf, ways + value)


def _log_rising(count: Array, log_share: Array, phi: Array) -> Array:
    """The sum of log(share + k / phi) over k < count. After its first term, Stirling's form has no singular limit."""
    more, shape = jnp.maximum(count - 1, 0), 1 + jnp.exp(log_share) * phi
    log_growth = log1p(ratio := more / shape)
    stirling = (
        shape * log1pmx(ratio, log_growth) + (more - 0.5) * log_growth + (remainder(shape + more) - remainder(shape))
    )
    later = jnp.where(count > 1, more * log_sum(log_share, -log(phi)) + stirling, 0.0)
    return jnp.where(count > 0, log_share, 0.0) + later


@on_floats
def logcdf(y: Array, mu: Array, phi: Array, trials: Array) -> Array:
    """log P(Y <= y). It takes a step for each trial.

    Args:
        y: The number of successes.
        mu: The mean probability of success.
        phi: The precision.
        trials: The number of trials.

    >>> print(np.exp(lr.dist.beta_binomial.logcdf(2, mu=0.5, phi=2.0, trials=3)).round(10))
    0.75
    """
    return _tails(y, mu, phi, trials)[0]


@on_floats
def logsf(y: Array, mu: Array, phi: Array, trials: Array) -> Array:
    """log P(Y > y). It takes a step for each trial.

    Args:
        y: The number of successes.
        mu: The mean probability of success.
        phi: The precision.
        trials: The number of trials.

    >>> print(np.exp(lr.dist.beta_binomial.logsf(2, mu=0.5, phi=2.0, trials=3)).round(10))
    0.25
    """
    return _tails(y, mu, phi, trials)[1]


def _tails(y: Array, mu: Array, phi: Array, trials: Array) -> Tails:
    """Each probability follows from the one before it, and the two sums then normalise each other."""
    rest = jnp.exp(log1m(mu))

    def inside(y: Array) -> Tails:
        def add(k: Array, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            term, lower, upper = sums
            left = jnp.maximum(trials - k - 1, 0)
            term += jnp.log((left + 1) / (k + 1)) + jnp.log(mu + k / phi) - jnp.log(rest + left / phi)
            is_lower = k + 1 <= y
            more = log_sum(jnp.where(is_lower, lower, upper), jnp.where(k < trials, term, -jnp.inf))
            return term, jnp.where(is_lower, more, lower), jnp.where(is_lower, upper, more)

        zeros = jnp.zeros(jnp.broadcast_shapes(*map(jnp.shape, (y, mu, phi, trials))))
        most = jnp.max(jnp.where(trials < jnp.inf, trials, 0.0), initial=0.0)
        _, lower, upper = jax.lax.fori_loop(0.0, most, add, (zeros, zeros, zeros - jnp.inf))
        return -log_sum(0.0, upper - lower), -log_sum(0.0, lower - upper)

    return within(y, y < 0, y >= trials, 0.0, inside)
