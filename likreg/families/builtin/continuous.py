"""Families for measurements."""

from __future__ import annotations

import numpy as np
import scipy

from likreg import dist
from likreg.families.decorator import family
from likreg.families.support import average, complement, scaled, spread
from likreg.numerics.arrays import Array, Floats, namespace


def _narrowed(sigma: Array, weights: Array) -> Array:
    return scaled(sigma, weights**-0.5)


@family(
    mu="real",
    sigma="positive",
    links=("identity", "log", "inverse"),
    glm=True,
    gaussian=True,
    dispersion="sigma",
    mean=lambda mu: mu,
    variance=lambda sigma, weights: sigma**2 / weights,
    cdf=lambda y, mu, sigma, weights: scipy.special.ndtr((y - mu) / _narrowed(sigma, weights)),
    logcdf=lambda y, mu, sigma, weights: dist.normal.logcdf(y, mu, _narrowed(sigma, weights)),
    logsf=lambda y, mu, sigma, weights: dist.normal.logsf(y, mu, _narrowed(sigma, weights)),
    quantile=lambda q, mu, sigma, weights: mu + _narrowed(sigma, weights) * scipy.special.ndtri(q),
    sample=lambda rng, mu, sigma, weights: rng.normal(mu, _narrowed(sigma, weights)),
    start=lambda y, weights: {"mu": average(y, weights), "sigma": spread(y, weights)},
    support="real",
)
def normal(y: Array, mu: Array, sigma: Array, *, weights: Array) -> Array:
    return dist.normal.logpdf(y, mu, _narrowed(sigma, weights))


def _t_variance(sigma: Array, df: Array, weights: Array) -> Array:
    xp = namespace(sigma, df)
    return sigma**2 / weights * xp.where(df > 2, 1 + 2 / xp.where(df > 2, df - 2, 1.0), np.inf)


def _t_start(y: Floats, weights: Array) -> dict[str, float]:
    centre = float(np.median(y))
    deviation = float(np.median(np.abs(y - centre) * np.sqrt(weights)))
    return {"mu": centre, "sigma": 1.4 * deviation or spread(y, weights), "df": 6.0}


def _t_sample(rng: np.random.Generator, mu: Array, sigma: Array, df: Array, weights: Array) -> Floats:
    return mu + _narrowed(sigma, weights) * rng.standard_t(df, np.broadcast(mu, sigma, df, weights).shape)


@family(
    mu="real",
    sigma="positive",
    df="positive",
    links=("identity",),
    mean=lambda mu: mu,
    variance=_t_variance,
    cdf=lambda y, mu, sigma, df, weights: scipy.special.stdtr(df, (y - mu) / _narrowed(sigma, weights)),
    logcdf=lambda y, mu, sigma, df, weights: dist.student_t.logcdf(y, mu, _narrowed(sigma, weights), df),
    logsf=lambda y, mu, sigma, df, weights: dist.student_t.logsf(y, mu, _narrowed(sigma, weights), df),
    quantile=lambda q, mu, sigma, df, weights: mu + _narrowed(sigma, weights) * scipy.special.stdtrit(df, q),
    sample=_t_sample,
    start=_t_start,
    support="real",
)
def student_t(y: Array, mu: Array, sigma: Array, df: Array, *, weights: Array) -> Array:
    return dist.student_t.logpdf(y, mu, _narrowed(sigma, weights), df)


def _gamma_start(y: Floats, weights: Array) -> dict[str, float]:
    mu = average(y, weights)
    return {"mu": mu, "shape": (mu / spread(y, weights)) ** 2}


@family(
    mu="positive",
    shape="positive",
    links=("inverse", "log", "identity"),
    glm=True,
    dispersion="shape",
    mean=lambda mu: mu,
    variance=lambda mu, shape, weights: mu**2 / (shape * weights),
    cdf=lambda y, mu, shape, weights: scipy.special.gammainc(shape * weights, shape * weights * y / mu),
    logcdf=lambda y, mu, shape, weights: dist.gamma.logcdf(y, mu, scaled(shape, weights)),
    logsf=lambda y, mu, shape, weights: dist.gamma.logsf(y, mu, scaled(shape, weights)),
    quantile=lambda q, mu, shape, weights: scipy.special.gammaincinv(shape * weights, q) * mu / (shape * weights),
    sample=lambda rng, mu, shape, weights: _inside(rng.gamma(shape * weights, mu / (shape * weights))),
    start=_gamma_start,
    support="positive",
)
def gamma(y: Array, mu: Array, shape: Array, *, weights: Array) -> Array:
    return dist.gamma.logpdf(y, mu, scaled(shape, weights))


def _inverse_gaussian_cdf(y: Array, mu: Array, phi: Array, weights: Array) -> Floats:
    root = np.sqrt(phi * y / weights)
    a, b = (y / mu - 1) / root, (y / mu + 1) / root
    return scipy.special.ndtr(a) + np.exp(-a * a / 2) * scipy.special.erfcx(b / np.sqrt(2)) / 2


def _inverse_gaussian_start(y: Floats, weights: Array) -> dict[str, float]:
    mu = average(y, weights)
    return {"mu": mu, "phi": float(np.mean(weights * (y / mu - 1) ** 2 / y)) or 1 / mu}


@family(
    mu="positive",
    phi="positive",
    links=("inverse_square", "log", "inverse"),
    glm=True,
    dispersion="phi",
    mean=lambda mu: mu,
    variance=lambda mu, phi, weights: phi * mu**3 / weights,
    cdf=_inverse_gaussian_cdf,
    logcdf=lambda y, mu, phi, weights: dist.inverse_gaussian.logcdf(y, mu, scaled(phi, 1 / weights)),
    logsf=lambda y, mu, phi, weights: dist.inverse_gaussian.logsf(y, mu, scaled(phi, 1 / weights)),
    sample=lambda rng, mu, phi, weights: _inside(rng.wald(mu, weights / phi)),
    start=_inverse_gaussian_start,
    support="positive",
)
def inverse_gaussian(y: Array, mu: Array, phi: Array, *, weights: Array) -> Array:
    return dist.inverse_gaussian.logpdf(y, mu, scaled(phi, 1 / weights))


def _beta_start(y: Floats) -> dict[str, float]:
    mu = average(y)
    return {"mu": mu, "phi": max(mu * (1 - mu) / spread(y) ** 2 - 1, 0.5)}


@family(
    mu="unit",
    phi="positive",
    links=("logit", "probit", "cloglog", "cauchit"),
    response="numeric",
    mean=lambda mu: mu,
    variance=lambda mu, phi: mu * complement(mu) / (1 + phi),
    cdf=lambda y, mu, phi: scipy.special.betainc(mu * phi, (1 - mu) * phi, y),
    logcdf=lambda y, mu, phi: dist.beta.logcdf(y, mu, phi),
    logsf=lambda y, mu, phi: dist.beta.logsf(y, mu, phi),
    quantile=lambda q, mu, phi: scipy.special.betaincinv(mu * phi, (1 - mu) * phi, q),
    sample=lambda rng, mu, phi: _inside(rng.beta(mu * phi, (1 - mu) * phi), 1.0),
    start=_beta_start,
    support="unit",
)
def beta(y: Array, mu: Array, phi: Array) -> Array:
    return dist.beta.logpdf(y, mu, phi)


def _inside(draws: Floats, high: float = np.inf) -> Floats:
    """Draws that rounded onto an end of the support become the nearest float inside it."""
    return np.clip(draws, np.finfo(float).tiny, np.nextafter(high, 0))
