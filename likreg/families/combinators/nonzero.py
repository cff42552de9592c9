"""A family with its zeros removed, which is what a hurdle draws from."""

from __future__ import annotations

import numpy as np

from likreg import dist
from likreg.families.combinators.common import derived, in_support, is_atom
from likreg.families.combinators.conditioning import by_rejection, given
from likreg.families.derived import quantile_from
from likreg.families.family import Family
from likreg.numerics.arrays import Array, namespace


def without_zero(base: Family) -> Family:
    """`base`, given that y is not zero. Its density needs no cdf."""

    def log_zero(values: dict[str, Array]) -> Array:
        if base.logzero:
            return base.logzero(**values)
        xp = namespace(*values.values())
        zero = xp.zeros(())
        return xp.where(is_atom(base, zero, values), base.logpdf(zero, **values), -np.inf)

    def share(values: dict[str, Array]) -> Array:
        return namespace(*values.values()).exp(dist.log1mexp(log_zero(values)))

    def logpdf(y: Array, /, **values: Array) -> Array:
        return given(base.logpdf(y, **values), dist.log1mexp(log_zero(values)), y != 0)

    def mean(**values: Array) -> Array:
        return base.require("mean", "The mean")(**values) / share(values)

    def variance(**values: Array) -> Array:
        at_zero = namespace(*values.values()).exp(log_zero(values))
        return base.require("variance", "The variance")(**values) / share(values) - at_zero * mean(**values) ** 2

    def log_tail(y: Array, lower: bool, values: dict[str, Array]) -> Array:
        """From the tail of `base` that leaves zero out."""
        xp = namespace(y, *values.values())
        logcdf, logsf = (base.require(piece, "The cdf")(y, **values) for piece in ("logcdf", "logsf"))
        away = xp.minimum(xp.where(y < 0, logcdf, logsf) - dist.log1mexp(log_zero(values)), 0.0)
        if base.span.low == 0:
            away = xp.where((y >= 0) & (y < 1 / values.get("weights", 1.0) - 1e-9) & base.discrete, 0.0, away)
        return xp.where(
            (y < 0) == lower, away, xp.where(away < 0, dist.log1mexp(xp.where(away < 0, away, -1)), -np.inf)
        )

    def cdf(y: Array, /, **values: Array) -> Array:
        return namespace(y, *values.values()).exp(log_tail(y, True, values))

    quantile = quantile_from(cdf, base.discrete) if base.cdf else None
    return derived(
        base,
        base.name,
        "without zero",
        logpdf=logpdf,
        mean=mean if base.mean else None,
        variance=variance if base.mean and base.variance else None,
        cdf=cdf if base.cdf else None,
        logcdf=(lambda y, /, **values: log_tail(y, True, values)) if base.cdf else None,
        logsf=(lambda y, /, **values: log_tail(y, False, values)) if base.cdf else None,
        quantile=quantile,
        sample=by_rejection(base, lambda y, _: y != 0, quantile) if base.sample else None,
        support=lambda y, /, **columns: (y != 0) & in_support(base, y, columns),
        support_text=f"values other than 0 that are {base.support_text}",
    )
