"""Extra zeros: with probability `zero` the response is 0, and otherwise it comes from another family."""

from __future__ import annotations

from typing import Any

import numpy as np

from likreg import dist
from likreg.errors import DataError
from likreg.families.combinators.common import base_family, modified, recipe_of, start_on, within_span
from likreg.families.combinators.truncation import without_zero
from likreg.families.family import Family, FamilyFunction, Parameter
from likreg.families.links import Domain, as_domain
from likreg.families.probing import is_ambiguous_at_zero
from likreg.families.support import complement
from likreg.numerics.arrays import Array, Floats, namespace

_ZERO = Parameter("zero", "zero", as_domain("unit"), as_domain("unit").link)


def zero_inflated(family: str | Family) -> Family:
    """With probability `zero` the response is 0. Otherwise it is drawn from `family`, which may give a 0 as well.

    So P(Y = 0) = zero + (1 - zero) f(0), and any other y has the density (1 - zero) f(y) (Lambert, 1992).

    Args:
        family: The name of a family, or a family.

    >>> print(np.exp(lr.zero_inflated("poisson")(0.0, mu=np.log(2), zero=0.5)).round(10))
    0.75
    """
    base = _base(family, "zero_inflated")
    return _with_zeros(base, base, "zero_inflated")


def hurdle(family: str | Family) -> Family:
    """With probability `zero` the response is 0. Otherwise it is drawn from `family`, given that it is not 0.

    So P(Y = 0) = zero, and any other y has the density (1 - zero) f(y) / (1 - P_f(0)) (Cragg, 1971; Mullahy, 1986).

    Args:
        family: The name of a family, or a family.

    >>> print(np.exp(lr.hurdle("poisson")(0.0, mu=np.log(2), zero=0.5)).round(10))
    0.5
    """
    base = _base(family, "hurdle")
    return _with_zeros(base, without_zero(base) if base.discrete or base.atom else base, "hurdle")


def _base(family: str | Family, combinator: str) -> Family:
    """The base family, refused if it has a `zero` already or if its value at 0 may be a probability or a density."""
    base = base_family(family, combinator)
    if "zero" in [*base.columns, *(parameter.name for parameter in base.parameters)]:
        raise DataError(f"{combinator} adds the parameter 'zero', and {base.name} already uses that name.")
    if is_ambiguous_at_zero(base):
        raise DataError(
            f"{combinator} must know whether {base.name} gives a probability or a density at 0. "
            "Add discrete=True (for counts) or discrete=False to @lr.family."
        )
    return base


def _with_zeros(base: Family, rest: Family, name: str) -> Family:
    """The mixture of a point mass at 0 and `rest`, which is `base` with or without its own zeros."""
    own_zeros = rest is base and (base.discrete or base.atom is not None)

    def logpdf(y: Array, /, zero: Array, **values: Array) -> Array:
        xp = namespace(y, zero, *values.values())
        drawn = dist.log1m(zero) + rest.logpdf(y if rest.censored_value else within_span(rest, y), **values)
        at_zero = dist.log(zero)
        if own_zeros and base.logzero:  # so that no derivative needs the value of `drawn`
            at_zero = dist.logs.log_sum(at_zero, dist.log1m(zero) + base.logzero(**values))
        elif own_zeros:
            shared = base.is_atom(y, values) & (base.span.low <= 0 <= base.span.high)
            at_zero = dist.logs.log_sum(at_zero, xp.where(shared, drawn, -np.inf))
        outside = (y < rest.span.low) | (y > rest.span.high) if rest.censored_value is None else False
        return xp.where(y == 0, at_zero, xp.where(outside, -np.inf, drawn))

    def log_tail(of_rest: Any, lower: bool) -> FamilyFunction:
        def tail(y: Array, /, zero: Array, **values: Array) -> Array:
            xp = namespace(y, zero, *values.values())
            extra = xp.where((y >= 0) == lower, dist.log(zero), -np.inf)
            return dist.logs.log_sum(extra, dist.log1m(zero) + of_rest(y, **values))

        return tail

    def start(y: Floats, /, **columns: Array) -> dict[str, float]:
        share = (np.sum(y == 0) + 0.5) / (len(y) + 1)
        rows = (y != 0) | (own_zeros or not y.any())
        return start_on(base, y, rows, columns) | {"zero": float(share / 2 if own_zeros else share)}

    def quantile(q: Array, /, zero: Array, **values: Array) -> Floats:
        of_rest = rest.require("quantile", "A quantile")
        above = np.where(q > zero, of_rest(np.clip((q - zero) / (1 - zero), 0, 1), **values), 0.0)
        below = of_rest(np.minimum(q / (1 - zero), 1), **values) if rest.span.low < 0 else 0.0
        return np.where(below < 0, below, np.maximum(above, 0.0))

    def sample(rng: np.random.Generator, /, zero: Array, **values: Array) -> Floats:
        y = rest.require("sample", "Simulation")(rng, **values)
        return np.where(rng.random(np.broadcast(y, zero).shape) < zero, 0.0, y)

    mean, variance, cdf, censored_value = rest.mean, rest.variance, rest.cdf, rest.censored_value
    return modified(
        rest,
        f"{name}({base.name})",
        name,
        recipe=recipe_of(name, base),
        parameters=(*base.parameters, _ZERO),
        logpdf=logpdf,
        mean=mean and (lambda zero, **values: complement(zero) * mean(**values)),
        variance=mean and variance and (lambda zero, **v: complement(zero) * (variance(**v) + zero * mean(**v) ** 2)),
        cdf=cdf and (lambda y, /, zero, **values: zero * (y >= 0) + (1 - zero) * cdf(y, **values)),
        logcdf=rest.logcdf and log_tail(rest.logcdf, True),
        logsf=rest.logsf and log_tail(rest.logsf, False),
        quantile=rest.quantile and quantile,
        sample=rest.sample and sample,
        start=start,
        censored_value=censored_value and (lambda y, /, **columns: np.where(y == 0, 0.0, censored_value(y, **columns))),
        atom=lambda y, /, **columns: (y == 0) | base.is_atom(y, columns),
        support=lambda y, /, **columns: (y == 0) | base.in_support(y, columns),
        support_text=base.support_text if base.discrete else f"0, and {base.support_text}",
        span=Domain(min(base.span.low, 0.0), max(base.span.high, 0.0)),
    )
