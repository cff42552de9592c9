"""Truncation: rows whose response lies beyond a bound never reach the data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from likreg import dist
from likreg.arrays import Array, Floats, namespace
from likreg.families.combinators.common import Bound, Bounds, base_family, derived, in_support, is_atom
from likreg.families.family import Family, Piece
from likreg.families.pieces import quantile_from

_REDRAWS = 20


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

    def logpdf(y: Array, **values: Array) -> Array:
        return _given(base.logpdf(y, **values), log_kept(values), kept(y, values))

    def log_tail(y: Array, lower: bool, values: dict[str, Array]) -> Array:
        xp, (low, high) = namespace(y, *values.values()), ends(values)
        y = xp.clip(y, low, high)
        return _given(log_between(*((low, y) if lower else (y, high)), values), log_kept(values), True)

    def cdf(y: Array, **values: Array) -> Array:
        return namespace(y, *values.values()).exp(log_tail(y, True, values))

    def quantile(q: Array, **values: Array) -> Floats:
        before, through = (base.require("cdf", "Truncation")(end, **values) for end in ends(values))
        if np.any(through - before < 1e-6 * through) or np.any(through < 1e-290):  # so deep that only logs will do
            return quantile_from(cdf, base.discrete)(q, **values)
        return base.require("quantile", "Truncation")(before + q * (through - before), **values)

    def moment(order: int) -> Piece | None:
        def of_kept(**values: Array) -> Array:
            from likreg.families.combinators.moments import moments

            return moments(base, logpdf, *bounds.of(values), values)[order]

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
        logcdf=lambda y, **values: log_tail(y, True, values),
        logsf=lambda y, **values: log_tail(y, False, values),
        quantile=quantile,
        sample=_by_rejection(base, kept, quantile),
        support=lambda y, **columns: kept(y, columns) & in_support(base, y, columns),
        support_text=f"values between the bounds ({bounds}) that are {base.support_text}",
    )


def without_zero(base: Family) -> Family:
    """`base`, given that y is not zero. Its density needs no cdf."""

    def log_zero(values: dict[str, Array]) -> Array:
        xp = namespace(*values.values())
        zero = xp.zeros(())
        return xp.where(is_atom(base, zero, values), base.logpdf(zero, **values), -np.inf)

    def share(values: dict[str, Array]) -> Array:
        return namespace(*values.values()).exp(dist.log1mexp(log_zero(values)))

    def logpdf(y: Array, **values: Array) -> Array:
        return _given(base.logpdf(y, **values), dist.log1mexp(log_zero(values)), y != 0)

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

    def cdf(y: Array, **values: Array) -> Array:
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
        logcdf=(lambda y, **values: log_tail(y, True, values)) if base.cdf else None,
        logsf=(lambda y, **values: log_tail(y, False, values)) if base.cdf else None,
        quantile=quantile,
        sample=_by_rejection(base, lambda y, _: y != 0, quantile) if base.sample else None,
        support=lambda y, **columns: (y != 0) & in_support(base, y, columns),
        support_text=f"values other than 0 that are {base.support_text}",
    )


def _given(log_joint: Array, log_condition: Array, possible: Array) -> Array:
    """A conditional log-probability. A condition that has underflowed gives NaN, never +inf."""
    xp = namespace(log_joint, log_condition, possible)
    return xp.where(possible, log_joint - xp.where(log_condition > -np.inf, log_condition, np.nan), -np.inf)


def _by_rejection(base: Family, kept: Callable[[Array, dict[str, Array]], Array], quantile: Any) -> Piece:
    """Draw from `base` until a draw is kept. Rows that keep failing are drawn by their quantiles."""

    def sample(rng: np.random.Generator, **values: Array) -> Floats:
        draw = base.require("sample", "Simulation")
        y = np.array(draw(rng, **values), dtype=float)
        flat = {k: np.broadcast_to(v, y.shape).ravel() if np.ndim(v) else v for k, v in values.items()}
        draws, rows = y.reshape(-1), np.arange(y.size)
        for attempt in range(_REDRAWS if quantile else 1000 * _REDRAWS):
            part = {k: v[rows] if np.ndim(v) else v for k, v in flat.items()}
            if attempt:
                draws[rows] = draw(rng, **part)
            rows = rows[~kept(draws[rows], part)]
            if not len(rows):
                return draws.reshape(y.shape)
        base.require("cdf", "Drawing values that are this rare")
        draws[rows] = quantile(rng.random(len(rows)), **{k: v[rows] if np.ndim(v) else v for k, v in flat.items()})
        return draws.reshape(y.shape)

    return sample
