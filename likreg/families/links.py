"""Domains of parameters, and links: the maps between a parameter and its linear predictor."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from likreg import dist
from likreg.errors import DataError, suggestion
from likreg.numerics.arrays import Array, is_jax, namespace

Map = Callable[[Array], Array]
_NAMED = {"real": (-math.inf, math.inf), "positive": (0.0, math.inf), "unit": (0.0, 1.0)}
PROBABILITY_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
_NAMED_LINKS = {_NAMED["real"]: "identity", _NAMED["positive"]: "log", _NAMED["unit"]: "logit"}


@dataclass(frozen=True)
class Link:
    """A link function g, with eta = g(mu) for a parameter mu and its predictor eta.

    Attributes:
        name: Its name. Links with the same name and range are equal.
        forward: mu -> g(mu), in NumPy.
        inverse: eta -> mu, in NumPy or JAX. A JAX result carries its exact logs: see `lr.dist.log`.
        slope: eta -> d mu / d eta, in NumPy or JAX.
        range: The values of mu on which g is monotone.

    >>> print(LINKS["logit"].inverse(0.0), LINKS["logit"].slope(0.0))
    0.5 0.25
    """

    name: str
    forward: Map = field(compare=False, repr=False)
    inverse: Map = field(compare=False, repr=False)
    slope: Map = field(compare=False, repr=False)
    range: tuple[float, float] = (-math.inf, math.inf)

    def __snapshot__(self) -> None:
        """No link has a user's code, so a snapshot shares it."""

    @property
    def has_units(self) -> bool:
        """Whether the predictor is a power of the parameter, so that a change of one has no meaning alone."""
        return self.name in ("identity", "sqrt", "inverse", "inverse_square")

    def limits(self, domain: Domain) -> tuple[float, float]:
        """The open range of the predictor that gives a value inside `domain`."""
        low, high = max(domain.low, self.range[0]), min(domain.high, self.range[1])
        if low >= high or (self.name == "inverse" and domain.low < 0):  # the inverse link has a second branch
            return -math.inf, math.inf
        with np.errstate(divide="ignore"):
            first, last = sorted(float(self.forward(np.float64(end))) for end in (low, high))
        return first, last


def _exp(eta: Array) -> Array:
    """The inverse of the log link."""
    if not is_jax(eta):
        return np.exp(eta)
    return dist.logs.remember(namespace(eta).exp(eta), lambda: eta, lambda: dist.log1mexp(eta))


def _power(inverse: Map, exponent: float) -> Map:
    """The inverse link mu = eta^exponent, with its exact log."""

    def remembering(eta: Array) -> Array:
        mu = inverse(eta)
        if not is_jax(eta):
            return mu
        return dist.logs.remember(
            mu, lambda: exponent * namespace(eta).log(eta), lambda: dist.logs.log1p(-inverse(eta))
        )

    return remembering


def _probability_link(name: str, quantile: Map, cdf: Map, density: Map, tails: str) -> Link:
    """The link whose inverse is a distribution function. `tails` names its logs in `dist.sigmoids`."""

    def inverse(eta: Array) -> Array:
        if not is_jax(eta):
            return cdf(eta)
        eta = eta * 1.0
        log_p, log_q = getattr(dist.sigmoids, tails)(eta)
        p = dist.sigmoids.logistic(eta)[0] if name == "logit" else namespace(eta).exp(log_p)
        return dist.logs.remember(p, lambda: log_p, lambda: log_q)

    return Link(name, quantile, inverse, density, (0.0, 1.0))


def _logistic_density(eta: Array) -> Array:
    if is_jax(eta):
        return math.prod(dist.sigmoids.logistic(eta))
    odds = np.exp(-np.abs(eta))
    return odds / (1 + odds) ** 2


def _normal_density(eta: Array) -> Array:
    return namespace(eta).exp(-eta * eta / 2) / math.sqrt(2 * math.pi)


def _extreme_value_rate(eta: Array) -> Array:
    """exp(eta), capped short of overflow. exp(-rate) is zero long before the cap."""
    return namespace(eta).exp(namespace(eta).minimum(eta, 700.0))


LINKS: dict[str, Link] = {
    link.name: link
    for link in [
        Link("identity", lambda mu: mu, lambda eta: eta, lambda eta: namespace(eta).ones_like(eta)),
        Link("log", np.log, _exp, lambda eta: namespace(eta).exp(eta), _NAMED["positive"]),
        Link("sqrt", np.sqrt, lambda eta: eta * eta, lambda eta: 2 * eta, _NAMED["positive"]),
        Link(
            "inverse",
            lambda mu: 1 / mu,
            _power(lambda eta: 1 / eta, -1),
            lambda eta: -1 / (eta * eta),
            _NAMED["positive"],
        ),
        Link(
            "inverse_square",
            lambda mu: 1 / (mu * mu),
            _power(lambda eta: 1 / namespace(eta).sqrt(eta), -0.5),
            lambda eta: -0.5 / (eta * namespace(eta).sqrt(eta)),
            _NAMED["positive"],
        ),
        _probability_link("logit", special.logit, special.expit, _logistic_density, "logistic_tails"),
        _probability_link("probit", special.ndtri, special.ndtr, _normal_density, "normal_tails"),
        _probability_link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            lambda eta: -np.expm1(-_extreme_value_rate(eta)),
            lambda eta: namespace(eta).exp(eta - _extreme_value_rate(eta)),
            "extreme_value_tails",
        ),
        _probability_link(
            "loglog",
            lambda mu: -np.log(-np.log(mu)),
            lambda eta: np.exp(-_extreme_value_rate(-eta)),
            lambda eta: namespace(eta).exp(-eta - _extreme_value_rate(-eta)),
            "gumbel_tails",
        ),
        _probability_link(
            "cauchit",
            lambda mu: np.sin(np.pi * (mu - 0.5)) / np.sin(np.pi * np.minimum(mu, 1 - mu)),
            lambda eta: np.arctan2(1.0, -eta) / np.pi,
            lambda eta: 1 / (math.pi * (1 + eta * eta)),
            "cauchy_tails",
        ),
    ]
}


def _rescaled(link: Link, origin: float, scale: float) -> Link:
    """The link of origin + scale * x, where x has `link`."""
    low, high = sorted(origin + scale * end for end in link.range)
    return Link(
        f"{link.name} on ({low:g}, {high:g})",
        lambda mu: link.forward((mu - origin) / scale),
        lambda eta: origin + scale * link.inverse(eta),
        lambda eta: scale * link.slope(eta),
        (low, high),
    )


@dataclass(frozen=True)
class Domain:
    """The open interval low < x < high. Either end may be infinite.

    Its own link is the identity on the whole line, log(x - low) or log(high - x) on a half-line, and
    logit((x - low) / (high - low)) between two finite ends.
    """

    low: float
    high: float

    @property
    def link(self) -> Link:
        """The link that maps the whole line onto the interval."""
        if (self.low, self.high) in _NAMED_LINKS:
            return LINKS[_NAMED_LINKS[self.low, self.high]]
        if self.high == math.inf:
            return _rescaled(LINKS["log"], self.low, 1.0)
        if self.low == -math.inf:
            return _rescaled(LINKS["log"], self.high, -1.0)
        return _rescaled(LINKS["logit"], self.low, self.high - self.low)


def as_domain(spec: Any) -> Domain:
    """Read "real", "positive", "unit" or (low, high), where an end may be infinite or None.

    >>> as_domain((2, None))
    Domain(low=2.0, high=inf)
    """
    if isinstance(spec, Domain):
        return spec
    if isinstance(spec, str) and spec in _NAMED:
        return Domain(*_NAMED[spec])
    try:
        low, high = [spec] if isinstance(spec, str) else spec
        domain = Domain(-math.inf if low is None else float(low), math.inf if high is None else float(high))
    except (TypeError, ValueError):
        raise DataError(
            f"Unknown domain {spec!r}.{suggestion(spec, _NAMED)} "
            "The valid ones are: 'real', 'positive', 'unit' and a pair (low, high)."
        ) from None
    if not domain.low < domain.high:
        raise DataError(f"The domain {spec!r} is empty: it needs low < high.")
    return domain
