"""Truncation: rows whose response lies beyond a bound never reach the data."""

from __future__ import annotations

import numpy as np

from likreg import dist
from likreg.families.combinators.common import Bound, Bounds, base_family, derived, in_support, is_atom
from likreg.families.combinators.conditioning import by_rejection, given
from likreg.families.combinators.nonzero import without_zero
from likreg.families.derived import quantile_from
from likreg.families.family import Family, Piece
from likreg.numerics.arrays import Array, Floats, namespace


def truncated(family: str | Family, left: Bound = None, right: Bound = None) -> Family:
    """The family of a response that is seen only where left < y < right, so `left=0` removes a count's zeros.

    A bound is a number or the name of a column, and may be infinite. The mean and variance are those of what is seen.

    >>> positive = lr.truncated("poisson", left=0)
    >>> print(positive.mean(mu=1.0).round(6))
    1.581977
    """
    base, bounds = base_family(family, "truncated"), Bounds.read(left, right, "truncated")
    name = f"truncated({base.name}, {bounds})"
    if base.discrete and base.span.low == 0 and bounds == Bounds(0.0, np.inf):
        return derived(without_zero(base), name, "truncated")
    logcdf, logsf = base.require("logcdf", "Truncation"), base.require("logsf", "Truncation")

    def ends(values: dict[str, Array]) -> tuple[Array, Array]:
        """What is kept lies above the first, and at or below the second."""
        low, high = bounds.of(values)
        return low, base.below(high, values.get("weights", 1.0))

    def log_between(low: Array, high: Array, values: dict[str, Array]) -> Array:
        return dist.logs.log_between(*(tail(end, **values) for end in (low, high) for tail in (logcdf, logsf)))

    def log_kept(values: dict[str, Array]) -> Array:
        low, high = ends(values)
        if bounds.has_left and bounds.has_right:
            return log_between(low, high, values)
        return logsf(low, **values) if bounds.has_left else logcdf(high, **values)

    def kept(y: Array, columns: dict[str, Array]) -> Array:
        low, high = bounds.of(columns)
        on_bound = namespace(y, *columns.values()).where(is_atom(base, y, columns), False, (y == low) | (y == high))
        return (y > low) & (y < high) | on_bound

    def logpdf(y: Array, /, **values: Array) -> Array:
        return given(base.logpdf(y, **values), log_kept(values), kept(y, values))

    def log_tail(y: Array, lower: bool, values: dict[str, Array]) -> Array:
        xp, (low, high) = namespace(y, *values.values()), ends(values)
        y = xp.clip(y, low, high)
        return given(log_between(*((low, y) if lower else (y, high)), values), log_kept(values), True)

    def cdf(y: Array, /, **values: Array) -> Array:
        return namespace(y, *values.values()).exp(log_tail(y, True, values))

    def quantile(q: Array, /, **values: Array) -> Floats:
        before, through = (base.require("cdf", "Truncation")(end, **values) for end in ends(values))
        if np.any(through - before < 1e-6 * through) or np.any(through < 1e-290):  # so deep that only logs will do
            return quantile_from(cdf, base.discrete)(q, **values)
        return base.require("quantile", "Truncation")(before + q * (through - before), **values)

    def moment(order: int) -> Piece | None:
        def of_kept(**values: Array) -> Array:
            from likreg.families.combinators.moments import moments

            return moments(base, logpdf, bounds, values)[order]

        return of_kept if base.mean and (base.discrete or base.atom is None) else None

    return derived(
        base,
        name,
        ("truncated", bounds),
        columns={**base.columns, **bounds.columns},
        logpdf=logpdf,
        mean=moment(0),
        variance=moment(1),
        cdf=cdf,
        logcdf=lambda y, /, **values: log_tail(y, True, values),
        logsf=lambda y, /, **values: log_tail(y, False, values),
        quantile=quantile,
        sample=by_rejection(base, kept, quantile),
        support=lambda y, /, **columns: kept(y, columns) & in_support(base, y, columns),
        support_text=f"values between the bounds ({bounds}) that are {base.support_text}",
    )
