"""The functions of a distribution that follow from others: either tail gives the rest, the quantiles and a sampler."""

from __future__ import annotations

from typing import Any

import numpy as np

from likreg import dist
from likreg.families.family import FamilyFunction
from likreg.families.links import Domain, as_domain
from likreg.families.quantiles import quantile_from
from likreg.families.support import count, interior, shape_of
from likreg.numerics.arrays import Array, namespace

# Each distribution function's value below the support, and above it.
TAIL_LIMITS = {"cdf": (0.0, 1.0), "logcdf": (-np.inf, 0.0), "logsf": (0.0, -np.inf)}


def complete(fields: dict[str, Any]) -> dict[str, Any]:
    """A family's fields, with the functions added that follow from those among them."""
    discrete, span = fields.get("discrete", False), fields.get("span", as_domain("real"))
    fields = fields | {
        key: _extended(fields[key], span, discrete, *TAIL_LIMITS[key]) for key in TAIL_LIMITS & fields.keys()
    }
    cdf, logcdf, logsf = (fields.get(key) for key in TAIL_LIMITS)
    if logcdf or logsf:
        fields.setdefault("logcdf", _composed(lambda x: dist.log1mexp(x), logsf))
        fields.setdefault("logsf", _composed(lambda x: dist.log1mexp(x), logcdf))
        fields.setdefault("cdf", _composed(lambda x: namespace(x).exp(x), fields["logcdf"]))
    elif cdf:
        fields |= {"logcdf": _composed(lambda p: dist.log(p), cdf), "logsf": _composed(lambda p: dist.log1m(p), cdf)}
    if "cdf" in fields:
        fields.setdefault("quantile", quantile_from(fields["cdf"], discrete, span))
    if quantile := fields.get("quantile"):
        fields.setdefault("sample", lambda rng, /, **values: quantile(rng.random(shape_of(values)), **values))
    return fields


def _composed(outer: FamilyFunction, inner: Any) -> FamilyFunction:
    """outer(inner(y, ...)). Callers wrap `dist`'s functions in a lambda, since naming one imports JAX."""
    return lambda y, /, **values: outer(inner(y, **values))


def _extended(tail: FamilyFunction, span: Domain, discrete: bool, below: float, above: float) -> FamilyFunction:
    """A distribution function for any real y, from one that was written for the support alone."""
    low, high, inside = span.low, span.high, interior(span, discrete)

    def extended(y: Array, /, **values: Array) -> Array:
        xp, weights = namespace(y, *values.values()), values.get("weights", 1.0)
        y = count(y, weights) / weights if discrete else y
        under, over = (y < low) | (y == -np.inf) if discrete else y <= low, y >= high
        return xp.where(under, below, xp.where(over, above, tail(xp.where(under | over, inside, y), **values)))

    return extended
