"""Censoring: beyond a bound, all that is known of the response is that it lies there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from likreg.families.combinators.common import Bound, Bounds, base_family, modified, recipe_of, start_on, within_span
from likreg.families.derived import TAIL_LIMITS
from likreg.families.family import Family, FamilyFunction
from likreg.numerics.arrays import Array, Floats, namespace


def censored(family: str | Family, left: Bound = None, right: Bound = None) -> Family:
    """The family of a response that is censored at `left` where y <= left, and at `right` where y >= right.

    Such rows contribute P(Y <= left) or P(Y >= right) in place of the density, as in the tobit model (Tobin, 1958).
    The mean and variance stay those of the latent, uncensored response, and so do a fit's predictions and effects
    unless you give them `observed=True`.

    Args:
        family: The name of a family, or a family that has a cdf.
        left: The lower bound: a number or the name of a column, which may be infinite. It is never a 0/1 flag.
        right: The upper bound, likewise.

    >>> tobit = lr.censored("normal", left=0)
    >>> print(np.exp(tobit(0.0, mu=0.0, sigma=1.0)).round(10))
    0.5
    """
    base, bounds = base_family(family, "censored"), Bounds.read(left, right, "censored")
    logcdf, logsf = base.require("logcdf", "Censoring"), base.require("logsf", "Censoring")

    def logpdf(y: Array, /, **values: Array) -> Array:
        xp, (low, high) = namespace(y, *values.values()), bounds.of(values)
        seen = within_span(base, y)
        bound = xp.where(y <= low, low, xp.where(y >= high, base.below(high, values.get("weights", 1.0)), seen))
        result = base.logpdf(seen, **values)
        if bounds.has_left:
            result = xp.where(y <= low, logcdf(bound, **values), result)
        if bounds.has_right:
            result = xp.where(y >= high, logsf(bound, **values), result)
        return result

    def with_jumps(tail: Any, under: float, over: float) -> FamilyFunction:
        """A distribution function that jumps at the bounds, where the censored probability gathers."""

        def of_censored(y: Array, /, **values: Array) -> Array:
            xp, (low, high) = namespace(y, *values.values()), bounds.of(values)
            return xp.where(y < low, under, xp.where(y >= high, over, tail(y, **values)))

        return of_censored

    def clipped(function: Any) -> FamilyFunction:
        return lambda first, /, **values: np.clip(function(first, **values), *bounds.of(values))

    def censored_value(y: Array, /, **columns: Array) -> Array:
        return np.clip(y if base.censored_value is None else base.censored_value(y, **columns), *bounds.of(columns))

    def atom(y: Array, /, **columns: Array) -> Array:
        low, high = bounds.of(columns)
        return (y <= low) | (y >= high) | base.is_atom(y, columns)

    def support(y: Floats, /, **columns: Array) -> Array:
        low, high = bounds.of(columns)
        # A bound with no probability beyond it censors nothing.
        left_of = (y <= low) & ((low > base.span.low) | (low == base.span.low) & base.is_atom(low, columns))
        right_of = (y >= high) & ((high < base.span.high) | (high == base.span.high) & base.is_atom(high, columns))
        return (low < high) & (left_of | right_of | (y > low) & (y < high) & base.in_support(y, columns))

    return modified(
        base,
        f"censored({base.name}, {bounds})",
        ("censored", bounds),
        recipe=recipe_of("censored", base, bounds),
        columns={**base.columns, **bounds.columns},
        logpdf=logpdf,
        **{key: with_jumps(getattr(base, key), *limits) for key, limits in TAIL_LIMITS.items()},
        quantile=clipped(base.quantile),
        sample=clipped(base.sample),
        start=lambda y, /, **columns: start_on(base, censored_value(y, **columns), True, columns),
        censored_value=censored_value,
        censoring=(*base.censoring, bounds),
        uncensored=base.logpdf if base.atom is None else None,
        atom=atom,
        support=support,
        support_text=f"{base.support_text}; a censored row needs left < right and a bound that can be reached",
    )


def as_observed(family: Family) -> Family:
    """The family with the mean and variance of what is observed, in which a censored response lies on its bound."""
    if not family.censoring:
        return family
    from likreg.families.combinators.moments import observed_moments  # which imports JAX

    return replace(
        family,
        mean=lambda **values: observed_moments(family, values)[0],
        variance=lambda **values: observed_moments(family, values)[1],
    )
