"""The Tweedie family, for amounts that may be exactly zero."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from likreg import dist
from likreg.errors import LikregError
from likreg.families.decorator import family
from likreg.families.family import FamilyFunction
from likreg.families.quantiles import quantile_from
from likreg.families.support import average, scaled, spread
from likreg.numerics.arrays import Array, Floats, is_jax

_SDS = 9.0  # standard deviations of the number of amounts, beyond which its probability is rounding
_MARGIN = 20.0  # further counts, for the long upper tail of a small mean
_STRIDED_FROM = 100.0  # from this mean, the sum over counts never reaches zero, so it may take strides


def _parts(mu: Array, phi: Array, power: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The mean number of amounts, and the shape and scale of each."""
    phi = phi / weights
    return mu ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1), phi * (power - 1) * mu ** (power - 1)


@np.errstate(all="ignore")
def _log_tails(y: Array, mu: Array, phi: Array, power: Array, weights: Array) -> Floats:
    """log P(Y <= y) and log P(Y > y). The one away from the mean is summed over the counts that could give y."""
    if is_jax(y, mu, phi, power):
        raise LikregError("The tails of tweedie have no derivatives, so it cannot be censored or truncated.")
    inside = np.where((y > 0) & (y < np.inf), y, mu)
    given = np.broadcast_arrays(inside, mu, _parts(inside, phi, power, weights)[0], *_parts(mu, phi, power, weights))
    at, mean, centre, rate, shape, scale = (np.ravel(each) for each in given)
    first = np.maximum(np.floor(centre - _SDS * np.sqrt(centre)), 1)
    stride = np.where(centre > _STRIDED_FROM, np.maximum(np.sqrt(centre / (1 + shape)) / 2, 1), 1)
    steps, is_lower = (2 * _SDS * np.sqrt(centre) + _MARGIN) / stride, at <= mean
    total = np.where(is_lower, -rate, -np.inf)
    for k in range(int(steps[np.isfinite(steps)].max(initial=0))):
        for side, tail in ((is_lower, special.gammainc), (~is_lower, special.gammaincc)):
            i = np.flatnonzero(side & (k < steps))
            j = first[i] + k * stride[i]
            term = np.log(stride[i] * tail(j * shape[i], at[i] / scale[i]))
            total[i] = np.logaddexp(total[i], term + j * np.log(rate[i]) - rate[i] - special.gammaln(j + 1))
    total, is_lower = np.where(np.isnan(steps + rate), np.nan, np.minimum(total, 0)), is_lower.reshape(given[0].shape)
    total = np.where(y == 0, -given[3], total.reshape(given[0].shape))
    other = np.where(total < -1, np.log1p(-np.exp(total)), np.log(-np.expm1(total)))
    lower, upper = np.where(is_lower, total, other), np.where(is_lower, other, total)
    return np.array(
        [np.select([y < 0, y == np.inf], ends, tail) for ends, tail in (((-np.inf, 0), lower), ((0, -np.inf), upper))]
    )


def _tail(side: int) -> FamilyFunction:
    return lambda y, /, mu, phi, power, weights=1.0, **_: _log_tails(y, mu, phi, power, weights)[side]


def _cdf(y: Array, /, **values: Array) -> Floats:
    return np.exp(_tail(0)(y, **values))


def _sample(rng: np.random.Generator, mu: Array, phi: Array, power: Array, weights: Array) -> Floats:
    rate, shape, scale = _parts(mu, phi, power, weights)
    return rng.gamma(rng.poisson(rate) * shape, scale)


def _start(y: Floats, weights: Array) -> dict[str, float]:
    mu = average(y, weights) or 0.5 / len(y)
    return {"mu": mu, "phi": (spread(y, weights) / mu) ** 2 * mu**0.5, "power": 1.5}


@family(
    mu="positive",
    phi="positive",
    power=(1, 2),
    name="tweedie",
    links=("log",),
    glm=True,
    dispersion="phi",
    discrete=False,
    mean=lambda mu: mu,
    variance=lambda mu, phi, power, weights: phi * mu**power / weights,
    logzero=lambda mu, phi, power, weights: dist.tweedie.logzero(mu, scaled(phi, 1 / weights), power),
    sample=_sample,
    vectorised=True,
    start=_start,
    span="positive",
    support=lambda y: y >= 0,
    support_text="numbers from 0",
)
def _density(y: Array, mu: Array, phi: Array, power: Array, *, weights: Array) -> Array:
    """A Poisson number of gamma amounts, with mean mu and variance phi mu^power / weights (Jørgensen, 1987)."""
    return dist.tweedie.logpdf(y, mu, scaled(phi, 1 / weights), power)


# The decorator would take the cdf of a continuous family to be zero at the end of its span, where this has its mass.
tweedie = replace(
    _density,
    atom=lambda y, /, **_: y == 0,
    cdf=_cdf,
    logcdf=_tail(0),
    logsf=_tail(1),
    quantile=quantile_from(_cdf, False, _density.span),
)
