"""Families for counts and proportions."""

from __future__ import annotations

import numpy as np
from scipy import special

from likreg import dist
from likreg.families.decorator import family
from likreg.families.links import PROBABILITY_LINKS
from likreg.families.support import average, complement, count, is_count, scaled, spread, unweighted
from likreg.numerics.arrays import Array, Floats, namespace


def _rate_start(y: Floats, weights: Array = 1.0) -> dict[str, float]:
    return {"mu": average(y, weights) or 0.5 / len(y)}


# What the Poisson, the quasi-Poisson and the negative binomial share.
_RATE = {"mu": "positive", "links": ("log", "identity", "sqrt"), "glm": True, "mean": lambda mu: mu}


@family(
    **_RATE,
    discrete=True,
    weights_are_powers=True,
    variance=lambda mu, weights: mu / weights,
    logzero=lambda mu: -mu,
    cdf=lambda y, mu, weights: special.gammaincc(count(y, weights) + 1, mu * weights),
    logcdf=lambda y, mu, weights: dist.poisson.logcdf(count(y, weights), scaled(mu, weights)),
    logsf=lambda y, mu, weights: dist.poisson.logsf(count(y, weights), scaled(mu, weights)),
    sample=lambda rng, mu, weights: rng.poisson(mu * weights) / weights,
    vectorised=True,
    start=_rate_start,
    span="positive",
    support=lambda y, weights: is_count(y) if unweighted(weights) else is_count(y) | is_count(y, weights),
    support_text="whole numbers from 0; for other non-negative values use family='quasipoisson'",
)
def poisson(y: Array, mu: Array, *, weights: Array) -> Array:
    """P(Y = y) = exp(-mu) mu^y / y!, with variance mu. Weights multiply the log-density."""
    return scaled(dist.poisson.logpdf(y, mu), weights)


@family(
    **_RATE,
    quasi=True,
    variance=lambda mu, weights: mu / weights,
    start=_rate_start,
    support=lambda y: y >= 0,
    support_text="numbers from 0",
)
def quasipoisson(y: Array, mu: Array, *, weights: Array) -> Array:
    """The quasi-likelihood y log(mu / y) - (mu - y), for a variance proportional to mu / weights."""
    # Unlike the Poisson's log(y!), the constant here scales with y, so it cannot swamp a response in small units.
    xp = namespace(y, mu)
    positive = xp.where(y > 0, y, 1.0)
    divergence = positive * dist.logs.log1pmx(mu / positive - 1, dist.log(mu) - xp.log(positive))
    return scaled(xp.where(y > 0, divergence, -mu), weights)


def _proportion_start(y: Floats, weights: Array) -> dict[str, float]:
    mu, margin = average(y, weights), 0.5 / (len(y) + 1)
    return {"mu": mu if 0 < mu < 1 else abs(mu - margin)}


def _incomplete_beta(a: Array, b: Array, x: Array, rest: Array) -> Floats:
    """I_x(a, b), from the smaller of x and `rest` = 1 - x, which has all its digits."""
    a, b, x, rest = np.broadcast_arrays(a, b, x, rest)
    flips = rest < x
    value = special.betainc(np.where(flips, b, a), np.where(flips, a, b), np.minimum(x, rest))
    value = np.where(flips, 1 - value, value)
    cancels = flips & (value < 0.01)  # only there is the complement's own function worth its tenfold cost
    value[cancels] = special.betaincc(b[cancels], a[cancels], rest[cancels])
    return value


def _successes(y: Array, mu: Array, weights: Array) -> tuple[Array, ...]:
    """The arguments of `dist.binomial` for a proportion y of `weights` trials."""
    return (y, mu) if unweighted(weights) else (namespace(y, weights).round(y * weights), mu, weights)


# What the binomial and the quasi-binomial share.
_PROPORTION = {
    "mu": "unit",
    "links": (*PROBABILITY_LINKS, "log", "identity"),
    "glm": True,
    "mean": lambda mu: mu,
    "variance": lambda mu, weights: mu * complement(mu) / weights,
    "start": _proportion_start,
}


@family(
    **_PROPORTION,
    discrete=True,
    cdf=lambda y, mu, weights: _incomplete_beta(weights - count(y, weights), count(y, weights) + 1, 1 - mu, mu),
    logcdf=lambda y, mu, weights: dist.binomial.logcdf(*_successes(y, mu, weights)),
    logsf=lambda y, mu, weights: dist.binomial.logsf(*_successes(y, mu, weights)),
    sample=lambda rng, mu, weights: rng.binomial(np.rint(weights).astype(np.int64), mu) / weights,
    vectorised=True,
    span="unit",
    support=lambda y, weights: is_count(y, weights) & is_count(1 - y, weights),
    support_text=(
        "0 and 1, or proportions of a whole number of trials given as weights=; "
        "for other values from 0 to 1 use family='quasibinomial'"
    ),
)
def binomial(y: Array, mu: Array, *, weights: Array) -> Array:
    """The proportion of successes in `weights` trials, with mean mu and variance mu (1 - mu) / weights."""
    return dist.binomial.logpdf(y, mu) if unweighted(weights) else dist.binomial.logpdf(y * weights, mu, weights)


@family(**_PROPORTION, quasi=True, support=lambda y: (y >= 0) & (y <= 1), support_text="numbers from 0 to 1")
def quasibinomial(y: Array, mu: Array, *, weights: Array) -> Array:
    """The quasi-likelihood y log(mu) + (1 - y) log(1 - mu), for a variance proportional to mu (1 - mu) / weights."""
    return scaled(dist.binomial.logpdf(y, mu), weights)


def _beta_binomial_start(y: Floats, weights: Array) -> dict[str, float]:
    """The method of moments, with phi kept between 1 and 100."""
    mu, trials = _proportion_start(y, weights)["mu"], float(np.mean(weights))
    correlation = (spread(y, weights) ** 2 / (mu * (1 - mu)) - 1) / max(trials - 1, 1e-3)
    return {"mu": mu, "phi": 1 / float(np.clip(correlation, 0.01, 0.5)) - 1}


def _mixed_successes(y: Array, mu: Array, phi: Array, weights: Array) -> tuple[Array, ...]:
    """The arguments of `dist.beta_binomial` for a proportion y of `weights` trials."""
    xp = namespace(y, weights)
    return xp.round(y * weights), mu, phi, xp.round(weights)


def _beta_binomial_sample(rng: np.random.Generator, mu: Array, phi: Array, weights: Array) -> Floats:
    return rng.binomial(np.rint(weights).astype(np.int64), rng.beta(mu * phi, (1 - mu) * phi)) / weights


@family(
    mu="unit",
    phi="positive",
    links=("logit", "probit", "cloglog"),
    discrete=True,
    mean=lambda mu: mu,
    variance=lambda mu, phi, weights: mu * complement(mu) / weights * (1 + (weights - 1) / (1 + phi)),
    logcdf=lambda y, mu, phi, weights: dist.beta_binomial.logcdf(*_mixed_successes(y, mu, phi, weights)),
    logsf=lambda y, mu, phi, weights: dist.beta_binomial.logsf(*_mixed_successes(y, mu, phi, weights)),
    sample=_beta_binomial_sample,
    vectorised=True,
    start=_beta_binomial_start,
)
def beta_binomial(y: Array, mu: Array, phi: Array, *, weights: Array) -> Array:
    """The proportion of successes in `weights` trials, whose probability is beta with mean mu and precision phi."""
    return dist.beta_binomial.logpdf(*_mixed_successes(y, mu, phi, weights))


def _negative_binomial_start(y: Floats) -> dict[str, float]:
    """The method of moments, with theta kept between 0.1 and 10."""
    mu = _rate_start(y)["mu"]
    return {"mu": mu, "theta": 1 / float(np.clip((spread(y) ** 2 - mu) / mu**2, 0.1, 10))}


@family(
    **_RATE,
    theta="positive",
    discrete=True,
    variance=lambda mu, theta: mu + mu**2 / theta,
    logzero=lambda mu, theta: dist.negative_binomial.logzero(mu, theta),
    cdf=lambda y, mu, theta: _incomplete_beta(theta, y + 1, theta / (theta + mu), mu / (theta + mu)),
    logcdf=lambda y, mu, theta: dist.negative_binomial.logcdf(y, mu, theta),
    logsf=lambda y, mu, theta: dist.negative_binomial.logsf(y, mu, theta),
    sample=lambda rng, mu, theta: rng.poisson(rng.gamma(theta, mu / theta)) * 1.0,
    vectorised=True,
    start=_negative_binomial_start,
    support="positive",
)
def negative_binomial(y: Array, mu: Array, theta: Array) -> Array:
    """A Poisson count whose rate is gamma with shape theta. Its mean is mu and its variance mu + mu² / theta."""
    return dist.negative_binomial.logpdf(y, mu, theta)
