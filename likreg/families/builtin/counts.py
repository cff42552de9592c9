"""Families for counts and proportions."""

from __future__ import annotations

import numpy as np
import scipy

from likreg import dist
from likreg.families.decorator import family
from likreg.families.support import average, complement, count, is_count, scaled, spread, unweighted
from likreg.numerics.arrays import Array, Floats, namespace

_POISSON_LINKS = ("log", "identity", "sqrt")
_BINOMIAL_LINKS = ("logit", "probit", "cloglog", "cauchit", "log")


def _rate_start(y: Floats, weights: Array = 1.0) -> dict[str, float]:
    return {"mu": average(y, weights) or 0.5 / len(y)}


@family(
    mu="positive",
    links=_POISSON_LINKS,
    glm=True,
    discrete=True,
    weights_are_powers=True,
    mean=lambda mu: mu,
    variance=lambda mu, weights: mu / weights,
    logzero=lambda mu: -mu,
    cdf=lambda y, mu, weights: scipy.special.gammaincc(count(y, weights) + 1, mu * weights),
    logcdf=lambda y, mu, weights: dist.poisson.logcdf(count(y, weights), scaled(mu, weights)),
    logsf=lambda y, mu, weights: dist.poisson.logsf(count(y, weights), scaled(mu, weights)),
    sample=lambda rng, mu, weights: rng.poisson(mu * weights) / weights,
    start=_rate_start,
    span="positive",
    support=lambda y, weights: is_count(y) if unweighted(weights) else is_count(y) | is_count(y, weights),
    support_text="whole numbers from 0; for other non-negative values use family='quasipoisson'",
)
def poisson(y: Array, mu: Array, *, weights: Array) -> Array:
    return scaled(dist.poisson.logpdf(y, mu), weights)


@family(
    mu="positive",
    links=_POISSON_LINKS,
    glm=True,
    quasi=True,
    mean=lambda mu: mu,
    variance=lambda mu, weights: mu / weights,
    start=_rate_start,
    support=lambda y: y >= 0,
    support_text="numbers from 0",
)
def quasipoisson(y: Array, mu: Array, *, weights: Array) -> Array:
    # Less its value at mu = y, this scales with y. The Poisson's log(y!) would swamp a response in small units.
    xp = namespace(y, mu)
    positive = xp.where(y > 0, y, 1.0)
    divergence = positive * dist.logs.log1pmx(mu / positive - 1, dist.log(mu) - xp.log(positive))
    return scaled(xp.where(y > 0, divergence, -mu), weights)


def _proportion_start(y: Floats, weights: Array) -> dict[str, float]:
    mu, margin = average(y, weights), 0.5 / (len(y) + 1)
    return {"mu": mu if 0 < mu < 1 else abs(mu - margin)}


def _successes(y: Array, mu: Array, weights: Array) -> tuple[Array, ...]:
    """The arguments of `dist.binomial` for a proportion y of `weights` trials."""
    return (y, mu) if unweighted(weights) else (namespace(y, weights).round(y * weights), mu, weights)


@family(
    mu="unit",
    links=_BINOMIAL_LINKS,
    glm=True,
    discrete=True,
    mean=lambda mu: mu,
    variance=lambda mu, weights: mu * complement(mu) / weights,
    cdf=lambda y, mu, weights: scipy.special.betaincc(count(y, weights) + 1, weights - count(y, weights), mu),
    logcdf=lambda y, mu, weights: dist.binomial.logcdf(*_successes(y, mu, weights)),
    logsf=lambda y, mu, weights: dist.binomial.logsf(*_successes(y, mu, weights)),
    sample=lambda rng, mu, weights: rng.binomial(np.rint(weights).astype(np.int64), mu) / weights,
    start=_proportion_start,
    span="unit",
    support=lambda y, weights: is_count(y, weights) & is_count(1 - y, weights),
    support_text=(
        "0 and 1, or proportions of a whole number of trials given as weights=; "
        "for other values from 0 to 1 use family='quasibinomial'"
    ),
)
def binomial(y: Array, mu: Array, *, weights: Array) -> Array:
    return dist.binomial.logpdf(y, mu) if unweighted(weights) else dist.binomial.logpdf(y * weights, mu, weights)


@family(
    mu="unit",
    links=_BINOMIAL_LINKS,
    glm=True,
    quasi=True,
    mean=lambda mu: mu,
    variance=lambda mu, weights: mu * complement(mu) / weights,
    start=_proportion_start,
    support=lambda y: (y >= 0) & (y <= 1),
    support_text="numbers from 0 to 1",
)
def quasibinomial(y: Array, mu: Array, *, weights: Array) -> Array:
    return scaled(dist.binomial.logpdf(y, mu), weights)


def _negative_binomial_start(y: Floats) -> dict[str, float]:
    mu = _rate_start(y)["mu"]
    return {"mu": mu, "theta": 1 / float(np.clip((spread(y) ** 2 - mu) / mu**2, 0.1, 10))}


def _negative_binomial_cdf(y: Array, mu: Array, theta: Array) -> Floats:
    # Whichever of p and 1 - p is the smaller keeps its digits.
    by_p = scipy.special.betainc(theta, y + 1, theta / (theta + mu))
    return np.where(theta < mu, by_p, scipy.special.betaincc(y + 1, theta, mu / (theta + mu)))


@family(
    mu="positive",
    theta="positive",
    links=_POISSON_LINKS,
    glm=True,
    discrete=True,
    mean=lambda mu: mu,
    variance=lambda mu, theta: mu + mu**2 / theta,
    logzero=lambda mu, theta: dist.negative_binomial.logzero(mu, theta),
    cdf=_negative_binomial_cdf,
    logcdf=lambda y, mu, theta: dist.negative_binomial.logcdf(y, mu, theta),
    logsf=lambda y, mu, theta: dist.negative_binomial.logsf(y, mu, theta),
    sample=lambda rng, mu, theta: rng.poisson(rng.gamma(theta, mu / theta)) * 1.0,
    start=_negative_binomial_start,
    support="positive",
)
def negative_binomial(y: Array, mu: Array, theta: Array) -> Array:
    return dist.negative_binomial.logpdf(y, mu, theta)
