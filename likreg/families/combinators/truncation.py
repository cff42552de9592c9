"""Truncation: a family conditioned on an event, that y lies between two bounds or that it is not zero."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from likreg import dist
from likreg.families.combinators.common import Bound, Bounds, base_family, modified, recipe_of
from likreg.families.family import Family, FamilyFunction
from likreg.families.quantiles import quantile_from
from likreg.families.support import at_rows, flattened
from likreg.numerics.arrays import Array, Floats, namespace

_REDRAWS = 20  # rounds of rejection, after which inverting the cdf is the faster
_LEAST_SHARE = 1e-6  # a smaller difference of two cdfs, relative to them, has lost over six digits
_LEAST_CDF = 1e-290  # near underflow


def truncated(family: str | Family, left: Bound = None, right: Bound = None) -> Family:
    """The family of a response that is seen only where left < y < right, so `left=0` removes a count's zeros.

    Its density is f(y) / P(left < Y < right). The mean and variance are those of what is seen.

    Args:
        family: The name of a family, or a family. It needs a cdf, unless only a count's zeros are removed.
        left: The lower bound: a number or the name of a column, which may be infinite.
        right: The upper bound, likewise.

    >>> positive = lr.truncated("poisson", left=0)
    >>> print(positive.mean(mu=1.0).round(6))
    1.581977
    """
    base, bounds = base_family(family, "truncated"), Bounds.read(left, right, "truncated")
    name, recipe = f"truncated({base.name}, {bounds})", recipe_of("truncated", base, bounds)
    if base.discrete and base.span.low == 0 and bounds == Bounds(0.0, np.inf):
        return modified(without_zero(base), name, "truncated", recipe=recipe)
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
        on_bound = namespace(y, *columns.values()).where(base.is_atom(y, columns), False, (y == low) | (y == high))
        return (y > low) & (y < high) | on_bound

    def log_tail(y: Array, lower: bool, values: dict[str, Array]) -> Array:
        low, high = ends(values)
        y = namespace(y, *values.values()).clip(y, low, high)
        if bounds.has_left if lower else bounds.has_right:
            joint = log_between(*((low, y) if lower else (y, high)), values)
        else:
            joint = (logcdf if lower else logsf)(y, **values)
        return _log_conditional(joint, log_kept(values), True)

    seen = _conditioned(base, f"values between the bounds ({bounds})", kept, log_kept, log_tail)

    def quantile(q: Array, /, **values: Array) -> Floats:
        before, through = (base.require("cdf", "Truncation")(end, **values) for end in ends(values))
        if np.any(through - before < _LEAST_SHARE * through) or np.any(through < _LEAST_CDF):
            return seen.require("quantile", "Truncation")(q, **values)  # which works from the logs of the tails
        return base.require("quantile", "Truncation")(before + q * (through - before), **values)

    def given_log_kept(y: Array, /, **values: Array) -> Array:
        return _log_conditional(base.logpdf(y, **values), values["log kept"], kept(y, values))

    def moment(order: int) -> FamilyFunction | None:
        def of_seen(**values: Array) -> Array:
            from likreg.families.combinators.moments import truncated_moments  # which imports JAX

            values["log kept"] = log_kept(values)  # once for each row, and not for each term of its sum
            summed = replace(seen, logpdf=given_log_kept, quantile=quantile)
            return truncated_moments(base, summed, bounds, values)[order]

        return of_seen if base.mean and (base.discrete or base.atom is None) else None

    columns, sample = {**base.columns, **bounds.columns}, _rejection_sampler(base, kept, quantile)
    moments = {"mean": moment(0), "variance": moment(1)}
    return modified(seen, name, bounds, columns=columns, quantile=quantile, sample=sample, recipe=recipe, **moments)


def without_zero(base: Family) -> Family:
    """`base`, given that y is not zero. Its density, mean and variance need no cdf."""

    def log_zero(values: dict[str, Array]) -> Array:
        if base.logzero:
            return base.logzero(**values)
        xp = namespace(*values.values())
        return xp.where(base.is_atom(xp.zeros(()), values), base.logpdf(xp.zeros(()), **values), -np.inf)

    def log_kept(values: dict[str, Array]) -> Array:
        return dist.log1mexp(log_zero(values))

    def mean(**values: Array) -> Array:
        return base.require("mean", "The mean")(**values) / namespace(*values.values()).exp(log_kept(values))

    def variance(**values: Array) -> Array:
        exp, of_base = namespace(*values.values()).exp, base.require("variance", "The variance")(**values)
        return of_base / exp(log_kept(values)) - exp(log_zero(values)) * mean(**values) ** 2

    def log_tail(y: Array, lower: bool, values: dict[str, Array]) -> Array:
        """The tail beyond y that does not hold zero is only rescaled, and the other is its complement."""
        xp = namespace(y, *values.values())
        logcdf, logsf = (base.require(tail, "The cdf")(y, **values) for tail in ("logcdf", "logsf"))
        away = xp.minimum(xp.where(y < 0, logcdf, logsf) - log_kept(values), 0.0)
        if base.span.low == 0:  # all the probability lies above a y that is short of the first count
            away = xp.where((y >= 0) & (y < 1 / values.get("weights", 1.0) - 1e-9) & base.discrete, 0.0, away)
        other = xp.where(away < 0, dist.log1mexp(xp.where(away < 0, away, -1)), -np.inf)
        return xp.where((y < 0) == lower, away, other)

    nonzero = _conditioned(base, "values other than 0", lambda y, _: y != 0, log_kept, log_tail)
    return replace(nonzero, mean=base.mean and mean, variance=base.mean and base.variance and variance)


def _conditioned(base: Family, text: str, kept: Callable, log_kept: Callable, log_tail: Callable) -> Family:
    """`base` given an event, but for its mean and variance, which the caller replaces.

    Args:
        text: The event in words.
        kept: (y, columns) -> whether y is in the event.
        log_kept: (values) -> the event's log-probability.
        log_tail: (y, lower, values) -> the conditional log P(Y <= y) if `lower`, and otherwise log P(Y > y).
    """

    def cdf(y: Array, /, **values: Array) -> Array:
        return namespace(y, *values.values()).exp(log_tail(y, True, values))

    quantile = base.cdf and quantile_from(cdf, base.discrete, base.span)
    return modified(
        base,
        base.name,
        text,
        logpdf=lambda y, /, **values: _log_conditional(base.logpdf(y, **values), log_kept(values), kept(y, values)),
        cdf=base.cdf and cdf,
        logcdf=base.cdf and (lambda y, /, **values: log_tail(y, True, values)),
        logsf=base.cdf and (lambda y, /, **values: log_tail(y, False, values)),
        quantile=quantile,
        sample=base.sample and _rejection_sampler(base, kept, quantile),
        support=lambda y, /, **columns: kept(y, columns) & base.in_support(y, columns),
        support_text=f"{text} that are {base.support_text}",
    )


def _log_conditional(log_joint: Array, log_event: Array, in_event: Array) -> Array:
    """A conditional log-probability. An event whose probability has underflowed gives NaN, never +inf."""
    xp = namespace(log_joint, log_event, in_event)
    return xp.where(in_event, log_joint - xp.where(log_event > -np.inf, log_event, np.nan), -np.inf)


def _rejection_sampler(base: Family, kept: Callable, quantile: Any) -> FamilyFunction:
    """Draw from `base` until a draw is kept. Rows that are rejected many times are drawn by `quantile`, if given."""

    def sample(rng: np.random.Generator, /, **values: Array) -> Floats:
        draw = base.require("sample", "Simulation")
        y = np.array(draw(rng, **values), dtype=float)
        flat = flattened(values, y.shape)
        draws, rows = y.reshape(-1), np.arange(y.size)
        for attempt in range(_REDRAWS if quantile else 1000 * _REDRAWS):
            of_rows = at_rows(flat, rows)
            if attempt:
                draws[rows] = draw(rng, **of_rows)
            if not len(rows := rows[~kept(draws[rows], of_rows)]):
                return draws.reshape(y.shape)
        base.require("cdf", "Drawing values that are this rare")
        draws[rows] = quantile(rng.random(len(rows)), **at_rows(flat, rows))
        return draws.reshape(y.shape)

    return sample
