"""Families for times. Each is an accelerated failure time model, with survreg's coefficients."""

from __future__ import annotations

import numpy as np
from scipy import special

from likreg import dist
from likreg.families.decorator import family
from likreg.families.support import average, spread
from likreg.numerics.arrays import Array, Floats

_TIME = {"links": ("log",), "support": "positive"}


def _weibull_start(y: Floats) -> dict[str, float]:
    """The shape from the spread of log y, but small enough that one far time does not decide the scale."""
    logs = np.log(y)
    shape = min(np.pi / np.sqrt(6) / spread(logs), 3 / (logs.max() - logs.mean() or 1))
    return {"scale": np.exp((special.logsumexp(shape * logs) - np.log(len(y))) / shape), "shape": shape}


def _weibull_variance(scale: Array, shape: Array) -> Floats:
    first, second = (special.gammaln(1 + order / shape) for order in (1, 2))
    return (scale * np.exp(first)) ** 2 * np.expm1(second - 2 * first)


@family(
    **_TIME,
    scale="positive",
    shape="positive",
    mean=lambda scale, shape: scale * special.gamma(1 + 1 / shape),
    variance=_weibull_variance,
    cdf=lambda y, scale, shape: -np.expm1(-((y / scale) ** shape)),
    logcdf=lambda y, scale, shape: dist.weibull.logcdf(y, scale, shape),
    logsf=lambda y, scale, shape: dist.weibull.logsf(y, scale, shape),
    quantile=lambda q, scale, shape: scale * (-np.log1p(-q)) ** (1 / shape),
    start=_weibull_start,
)
def weibull(y: Array, scale: Array, shape: Array) -> Array:
    """P(Y > y) = exp(-(y / scale)^shape). What survreg calls the scale is 1 / shape."""
    return dist.weibull.logpdf(y, scale, shape)


@family(
    **_TIME,
    mu="positive",
    glm=True,
    mean=lambda mu: mu,
    variance=lambda mu: mu**2,
    cdf=lambda y, mu: -np.expm1(-y / mu),
    logcdf=lambda y, mu: dist.weibull.logcdf(y, mu, 1.0),
    logsf=lambda y, mu: dist.weibull.logsf(y, mu, 1.0),
    quantile=lambda q, mu: -mu * np.log1p(-q),
    start=lambda y: {"mu": average(y)},
)
def exponential(y: Array, mu: Array) -> Array:
    """P(Y > y) = exp(-y / mu), whose hazard is 1 / mu at all times."""
    return dist.weibull.logpdf(y, mu, 1.0)


@family(
    **_TIME,
    median="positive",
    sigma="positive",
    mean=lambda median, sigma: median * np.exp(sigma**2 / 2),
    variance=lambda median, sigma: median**2 * np.exp(sigma**2) * np.expm1(sigma**2),
    cdf=lambda y, median, sigma: special.ndtr(np.log(y / median) / sigma),
    logcdf=lambda y, median, sigma: dist.lognormal.logcdf(y, median, sigma),
    logsf=lambda y, median, sigma: dist.lognormal.logsf(y, median, sigma),
    quantile=lambda q, median, sigma: median * np.exp(sigma * special.ndtri(q)),
    start=lambda y: {"median": np.exp(average(np.log(y))), "sigma": spread(np.log(y))},
)
def lognormal(y: Array, median: Array, sigma: Array) -> Array:
    """log Y is normal, with mean log(median) and standard deviation sigma."""
    return dist.lognormal.logpdf(y, median, sigma)


def _loglogistic_moment(order: int, shape: Array) -> Floats:
    """E Y^order at a median of one, which is infinite unless shape > order."""
    return np.where(shape <= order, np.inf, 1 / np.sinc(order / shape))


def _loglogistic_variance(median: Array, shape: Array) -> Floats:
    return median**2 * (_loglogistic_moment(2, shape) - _loglogistic_moment(1, np.maximum(shape, 2)) ** 2)


@family(
    **_TIME,
    median="positive",
    shape="positive",
    mean=lambda median, shape: median * _loglogistic_moment(1, shape),
    variance=_loglogistic_variance,
    cdf=lambda y, median, shape: special.expit(shape * np.log(y / median)),
    logcdf=lambda y, median, shape: dist.loglogistic.logcdf(y, median, shape),
    logsf=lambda y, median, shape: dist.loglogistic.logsf(y, median, shape),
    quantile=lambda q, median, shape: median * np.exp(special.logit(q) / shape),
    start=lambda y: {"median": np.exp(average(np.log(y))), "shape": np.pi / np.sqrt(3) / spread(np.log(y))},
)
def loglogistic(y: Array, median: Array, shape: Array) -> Array:
    """P(Y > y) = 1 / (1 + (y / median)^shape). What survreg calls the scale is 1 / shape."""
    return dist.loglogistic.logpdf(y, median, shape)
