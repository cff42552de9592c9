"""Censoring: beyond a bound, all that is known of the response is that it lies there."""

from __future__ import annotations

from typing import Any

import numpy as np

from likreg.families.combinators.common import (
    Bound,
    Bounds,
    base_family,
    derived,
    in_support,
    is_atom,
    possible,
    start_on,
)
from likreg.families.family import Family, Piece
from likreg.numerics.arrays import Array, Floats, namespace


def censored(family: str | Family, left: Bound = None, right: Bound = None) -> Family:
    """The family of a response that is censored at `left` where y <= left, and at `right` where y >= right.

    A bound is a number or the name of a column, and may be infinite. The mean and variance stay the latent ones.

    >>> tobit = lr.censored("normal", left=0)
    >>> print(np.exp(tobit(0.0, mu=0.0, sigma=1.0)).round(10))
    0.5
    """
    base, bounds = base_family(family, "censored"), Bounds.read(left, right, "censored")
    logcdf, logsf = base.require("logcdf", "Censoring"), base.require("logsf", "Censoring")

    def logpdf(y: Array, /, **values: Array) -> Array:
        xp, (low, high) = namespace(y, *values.values()), bounds.of(values)
        seen = possible(base, y)
        edge = xp.where(y <= low, low, xp.where(y >= high, base.below(high, values.get("weights", 1.0)), seen))
        result = base.logpdf(seen, **values)
        if bounds.has_left:
            result = xp.where(y <= low, logcdf(edge, **values), result)
        if bounds.has_right:
            result = xp.where(y >= high, logsf(edge, **values), result)
        return result

    def stepped(piece: Any, under: float, over: float) -> Piece:
        def of_censored(y: Array, /, **values: Array) -> Array:
            xp, (low, high) = namespace(y, *values.values()), bounds.of(values)
            return xp.where(y < low, under, xp.where(y >= high, over, piece(y, **values)))

        return of_censored

    def clipped(piece: Any) -> Piece:
        return lambda first, /, **values: np.clip(piece(first, **values), *bounds.of(values))

    def censored_value(y: Array, /, **columns: Array) -> Array:
        return np.clip(y if base.censored_value is None else base.censored_value(y, **columns), *bounds.of(columns))

    def atom(y: Array, /, **columns: Array) -> Array:
        low, high = bounds.of(columns)
        return (y <= low) | (y >= high) | is_atom(base, y, columns)

    def support(y: Floats, /, **columns: Array) -> Array:
        low, high = bounds.of(columns)
        # A bound with no probability beyond it censors nothing.
        left_of = (y <= low) & ((low > base.span.low) | (low == base.span.low) & is_atom(base, low, columns))
        right_of = (y >= high) & ((high < base.span.high) | (high == base.span.high) & is_atom(base, high, columns))
        return (low < high) & (left_of | right_of | (y > low) & (y < high) & in_support(base, y, columns))

    return derived(
        base,
        f"censored({base.name}, {bounds})",
        ("censored", bounds),
        columns={**base.columns, **bounds.columns},
        logpdf=logpdf,
        cdf=stepped(base.cdf, 0.0, 1.0),
        logcdf=stepped(logcdf, -np.inf, 0.0),
        logsf=stepped(logsf, 0.0, -np.inf),
        quantile=clipped(base.quantile),
        sample=clipped(base.sample),
        start=lambda y, /, **columns: start_on(base, censored_value(y, **columns), True, columns),
        censored_value=censored_value,
        atom=atom,
        support=support,
        support_text=f"{base.support_text}; a censored row needs left < right and a bound that can be reached",
    )
