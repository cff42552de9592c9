"""Families for measurements. Each `cdf` is SciPy's, for speed; `logcdf` and `logsf` are differentiable."""

from __future__ import annotations

import numpy as np
from scipy import special

from likreg import dist
from likreg.families.decorator import family
from likreg.families.links import PROBABILITY_LINKS
from likreg.families.support import average, complement, scaled, spread
from likreg.numerics.arrays import Array, Floats, namespace


def _row_sigma(sigma: Array, weights: Array) -> Array:
    """The scale of a row with this precision weight."""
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
    cdf=lambda y, mu, sigma, weights: special.ndtr((y - mu) / _row_sigma(sigma, weights)),
    logcdf=lambda y, mu, sigma, weights: dist.normal.logcdf(y, mu, _row_sigma(sigma, weights)),
    logsf=lambda y, mu, sigma, weights: dist.normal.logsf(y, mu, _row_sigma(sigma, weights)),
    quantile=lambda q, mu, sigma, weights: mu + _row_sigma(sigma, weights) * special.ndtri(q),
    sample=lambda rng, mu, sigma, weights: rng.normal(mu, _row_sigma(sigma, weights)),
    vectorised=True,
    start=lambda y, weights: {"mu": average(y, weights), "sigma": spread(y, weights)},
    support="real",
)
def normal(y: Array, mu: Array, sigma: Array, *, weights: Array) -> Array:
    """The normal distribution, with mean mu and variance sigma² / weights."""
    return dist.normal.logpdf(y, mu, _row_sigma(sigma, weights))


def _t_variance(sigma: Array, df: Array, weights: Array) -> Array:
    xp = namespace(sigma, df)
    return sigma**2 / weights * xp.where(df > 2, 1 + 2 / xp.where(df > 2, df - 2, 1.0), np.inf)


def _t_start(y: Floats, weights: Array) -> dict[str, float]:
    """The median, and the median absolute deviation scaled for a t with 6 degrees of freedom."""
    centre = float(np.median(y))
    deviation = float(np.median(np.abs(y - centre) * np.sqrt(weights)))
    return {"mu": centre, "sigma": 1.4 * deviation or spread(y, weights), "df": 6.0}


def _t_sample(rng: np.random.Generator, mu: Array, sigma: Array, df: Array, weights: Array) -> Floats:
    return mu + _row_sigma(sigma, weights) * rng.standard_t(df, np.broadcast(mu, sigma, df, weights).shape)


@family(
    mu="real",
    sigma="positive",
    df="positive",
    links=("identity",),
    mean=lambda mu: mu,
    variance=_t_variance,
    cdf=lambda y, mu, sigma, df, weights: special.stdtr(df, (y - mu) / _row_sigma(sigma, weights)),
    logcdf=lambda y, mu, sigma, df, weights: dist.student_t.logcdf(y, mu, _row_sigma(sigma, weights), df),
    logsf=lambda y, mu, sigma, df, weights: dist.student_t.logsf(y, mu, _row_sigma(sigma, weights), df),
    quantile=lambda q, mu, sigma, df, weights: mu + _row_sigma(sigma, weights) * special.stdtrit(df, q),
    sample=_t_sample,
    vectorised=True,
    start=_t_start,
    support="real",
)
def student_t(y: Array, mu: Array, sigma: Array, df: Array, *, weights: Array) -> Array:
    """mu + sigma T / √weights, for T on df degrees of freedom. The variance is sigma² df / ((df - 2) weights)."""
    return dist.student_t.logpdf(y, mu, _row_sigma(sigma, weights), df)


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
    cdf=lambda y, mu, shape, weights: special.gammainc(shape * weights, shape * weights * y / mu),
    logcdf=lambda y, mu, shape, weights: dist.gamma.logcdf(y, mu, scaled(shape, weights)),
    logsf=lambda y, mu, shape, weights: dist.gamma.logsf(y, mu, scaled(shape, weights)),
    quantile=lambda q, mu, shape, weights: special.gammaincinv(shape * weights, q) * mu / (shape * weights),
    sample=lambda rng, mu, shape, weights: _inside(rng.gamma(shape * weights, mu / (shape * weights))),
    vectorised=True,
    start=_gamma_start,
    support="positive",
)
def gamma(y: Array, mu: Array, shape: Array, *, weights: Array) -> Array:
    """The gamma distribution, with mean mu and variance mu² / (shape weights)."""
    return dist.gamma.logpdf(y, mu, scaled(shape, weights))


def _inverse_gaussian_cdf(y: Array, mu: Array, phi: Array, weights: Array) -> Floats:
    """Φ(a) + exp(2 / (phi mu)) Φ(-b), with the second term in a form that cannot overflow."""
    root = np.sqrt(phi * y / weights)
    a, b = (y / mu - 1) / root, (y / mu + 1) / root
    return special.ndtr(a) + np.exp(-a * a / 2) * special.erfcx(b / np.sqrt(2)) / 2


def _inverse_gaussian_start(y: Floats, weights: Array) -> dict[str, float]:
    mu = average(y, weights)
    return {"mu": mu, "phi": float(np.mean(weights * (y / mu - 1) ** 2 / y)) or 1 / mu}


@family(
    mu="positive",
    phi="positive",
    links=("inverse_square", "log", "inverse", "identity"),
    glm=True,
    dispersion="phi",
    mean=lambda mu: mu,
    variance=lambda mu, phi, weights: phi * mu**3 / weights,
    cdf=_inverse_gaussian_cdf,
    logcdf=lambda y, mu, phi, weights: dist.inverse_gaussian.logcdf(y, mu, scaled(phi, 1 / weights)),
    logsf=lambda y, mu, phi, weights: dist.inverse_gaussian.logsf(y, mu, scaled(phi, 1 / weights)),
    sample=lambda rng, mu, phi, weights: _inside(rng.wald(mu, weights / phi)),
    vectorised=True,
    start=_inverse_gaussian_start,
    support="positive",
)
def inverse_gaussian(y: Array, mu: Array, phi: Array, *, weights: Array) -> Array:
    """The inverse Gaussian distribution, with mean mu and variance phi mu³ / weights."""
    return dist.inverse_gaussian.logpdf(y, mu, scaled(phi, 1 / weights))


def _beta_start(y: Floats) -> dict[str, float]:
    mu = average(y)
    return {"mu": mu, "phi": max(mu * (1 - mu) / spread(y) ** 2 - 1, 0.5)}


@family(
    mu="unit",
    phi="positive",
    links=PROBABILITY_LINKS,
    response="numeric",
    mean=lambda mu: mu,
    variance=lambda mu, phi: mu * complement(mu) / (1 + phi),
    cdf=lambda y, mu, phi: special.betainc(mu * phi, (1 - mu) * phi, y),
    logcdf=lambda y, mu, phi: dist.beta.logcdf(y, mu, phi),
    logsf=lambda y, mu, phi: dist.beta.logsf(y, mu, phi),
    quantile=lambda q, mu, phi: special.betaincinv(mu * phi, (1 - mu) * phi, q),
    sample=lambda rng, mu, phi: _inside(rng.beta(mu * phi, (1 - mu) * phi), 1.0),
    vectorised=True,
    start=_beta_start,
    support="unit",
)
def beta(y: Array, mu: Array, phi: Array) -> Array:
    """The beta distribution, with mean mu and variance mu (1 - mu) / (1 + phi) (Ferrari and Cribari-Neto, 2004)."""
    return dist.beta.logpdf(y, mu, phi)


def _inside(draws: Floats, high: float = np.inf) -> Floats:
    """Draws that rounded onto an end of the support become the nearest float inside it."""
    return np.clip(draws, np.finfo(float).tiny, np.nextafter(high, 0))
