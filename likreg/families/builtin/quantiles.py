"""Families whose maximum likelihood estimate is a regression quantile (Koenker and Bassett, 1978)."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real

import numpy as np

from likreg import dist
from likreg.errors import DataError
from likreg.families.decorator import family
from likreg.families.family import Family
from likreg.families.support import spread
from likreg.numerics.arrays import Array, Floats


def _asymmetric_laplace(name: str, tau: float, unit: float) -> Family:
    """The family whose row has `dist.laplace` with the scale `unit` x scale / weights."""

    def cdf(y: Array, mu: Array, scale: Array, weights: Array) -> Floats:
        z = 2 * (y - mu) * weights / (unit * scale)
        return np.where(z < 0, tau * np.exp((1 - tau) * -np.abs(z)), 1 - (1 - tau) * np.exp(tau * -np.abs(z)))

    def inverse(q: Array, mu: Array, scale: Array, weights: Array) -> Floats:
        with np.errstate(divide="ignore"):
            z = np.where(q < tau, np.log(q / tau) / (1 - tau), np.log((1 - tau) / (1 - q)) / tau)
        return mu + z * unit * scale / (2 * weights)

    def start(y: Floats, weights: Array) -> dict[str, float]:
        mu = float(np.sort(y)[int(tau * len(y))])
        return {"mu": mu, "scale": 2 / unit * float(np.mean(weights * (tau - (y < mu)) * (y - mu))) or spread(y)}

    @family(
        mu="real",
        scale="positive",
        name=name,
        links=("identity", "log"),
        mean=lambda mu: mu,
        variance=lambda scale, weights: (unit * scale / weights) ** 2 / 2 * (tau / (1 - tau) ** 2 + (1 - tau) / tau**2),
        cdf=cdf,
        logcdf=lambda y, mu, scale, weights: dist.laplace.logcdf(y, mu, unit * scale / weights, tau),
        logsf=lambda y, mu, scale, weights: dist.laplace.logsf(y, mu, unit * scale / weights, tau),
        quantile=inverse,
        start=start,
        support="real",
    )
    def logpdf(y: Array, mu: Array, scale: Array, *, weights: Array) -> Array:
        return dist.laplace.logpdf(y, mu, unit * scale / weights, tau)

    return replace(logpdf, key=name, as_counts=None)


laplace = _asymmetric_laplace("laplace", 0.5, 1.0)


def quantile(tau: float) -> Family:
    """The asymmetric Laplace family, whose maximum likelihood estimate is the regression quantile `tau`.

    Its density is tau (1 - tau) / scale x exp(-(tau - [y < mu]) (y - mu) / scale). Predictions, effects and residuals
    are about the quantile mu, which stands in for the mean.

    Args:
        tau: The share of responses that lie below mu, between 0 and 1.

    >>> lr.fit("Balance ~ Limit", lr.datasets.credit(), lr.quantile(0.9)).coef.round(3).tolist()
    [-174.988, 0.205]
    """
    if not (isinstance(tau, Real) and 0 < float(tau) < 1):
        raise DataError(f"A quantile is one number between 0 and 1, as in quantile(0.9), not {tau!r}.")
    made = _asymmetric_laplace(f"quantile({float(tau)})", float(tau), 2.0)
    return replace(made, recipe={"name": "quantile", "tau": float(tau)})
