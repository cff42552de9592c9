"""The binomial distribution of y successes, by the probability of success and the number of trials."""

from __future__ import annotations

import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.incomplete import beta_tails
from likreg.dist.logs import Tails, log, log1m, sharpened, times, within
from likreg.dist.stirling import lgamma, poisson_value
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, mu: Array, trials: Array = None) -> Array:
    """The log-probability. With one trial it is y log(mu) + (1 - y) log(1 - mu), for any y in [0, 1].

    Args:
        y: The number of successes.
        mu: The probability of success.
        trials: The number of trials; one if not given.

    >>> print(lr.dist.binomial.logpdf(1, mu=0.25, trials=3).round(4))
    -0.863
    """
    log_p, log_q = log(mu), log1m(mu)
    failures = (1 if trials is None else trials) - y
    value = times(y, log_p) + times(failures, log_q)
    if trials is not None:
        # Two Poisson counts, given their sum, are binomial: a form that does not cancel when there are many trials.
        log_n = jnp.log(trials)
        exact = poisson_value(y, trials * mu, log_n + log_p) - poisson_value(trials, trials, log_n)
        exact += poisson_value(failures, trials * jnp.exp(log_q), log_n + log_q)
        plain = value + lgamma(trials + 1) - lgamma(y + 1) - lgamma(failures + 1)
        value = sharpened(plain, jnp.where((y == 0) | (failures == 0), value, exact))
    return jnp.where((y < 0) | (failures < 0), -jnp.inf, value)


@on_floats
def logcdf(y: Array, mu: Array, trials: Array = None) -> Array:
    """log P(Y <= y).

    Args:
        y: The number of successes.
        mu: The probability of success.
        trials: The number of trials; one if not given.

    >>> print(lr.dist.binomial.logcdf(1, mu=0.25, trials=3).round(4))
    -0.1699
    """
    return _tails(y, mu, trials)[0]


@on_floats
def logsf(y: Array, mu: Array, trials: Array = None) -> Array:
    """log P(Y > y).

    Args:
        y: The number of successes.
        mu: The probability of success.
        trials: The number of trials; one if not given.

    >>> print(lr.dist.binomial.logsf(1, mu=0.25, trials=3).round(4))
    -1.8563
    """
    return _tails(y, mu, trials)[1]


def _tails(y: Array, mu: Array, trials: Array = None) -> Tails:
    if trials is None:
        return within(y, y < 0, y >= 1, 0.0, lambda _: (log1m(mu), log(mu)))

    def inside(y: Array) -> Tails:
        return beta_tails(trials - jnp.floor(y), jnp.floor(y) + 1, log1m(mu), log(mu))

    return within(y, y < 0, y >= trials, 0.0, inside)
