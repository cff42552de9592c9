"""Quantiles by inverting a cdf: a search that serves any family, and a short cut for counts with a good guess."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from scipy import special

from likreg.families.family import Family, FamilyFunction
from likreg.families.links import Domain
from likreg.families.support import at_rows, flattened, shape_of
from likreg.numerics.arrays import Array, Floats

_LARGEST, _LEAST = 1e150, 1e-307  # the furthest y tried, whose square is still finite, and the nearest to zero
_SECANTS = 20  # steps of a row, after which its cdf is too rough for them, and bisection alone goes on
_SOLVED = 1e-16  # the product of the last two errors in the normal score, which is about the secant's own error
_STEPS = 12  # doublings from a guess, after which bisection is the faster


def quantile_from(cdf: FamilyFunction, discrete: bool, span: Domain) -> FamilyFunction:
    """The quantile function of a cdf, at any scale."""

    def quantile(q: Array, /, **values: Array) -> Floats:
        shape = shape_of(values, q)
        q, values = np.broadcast_to(q, shape).ravel(), flattened(values, shape)
        weights = np.broadcast_to(values.get("weights", 1.0), len(q))
        known = np.isfinite(q + sum(np.where(np.isnan(value), np.nan, 0.0) for value in values.values()))
        rows, gaps = np.flatnonzero(known), discrete / weights
        y = _inverted(lambda y, rows: cdf(y, **at_rows(values, rows)), q, rows, span, gaps)
        return ((np.rint(y * weights) / weights if discrete else y) + 0.0).reshape(shape)

    return quantile


@np.errstate(all="ignore")
def _inverted(cdf: Callable[[Floats, Array], Floats], q: Floats, rows: Array, span: Domain, gaps: Floats) -> Floats:
    """The least y whose cdf reaches q in these rows, or within 0.4 of the `gaps` between a count's values.

    Each row keeps a bracket, with cdf(low) < q <= cdf(high). Secant steps on the normal scores close in on a smooth
    part of the cdf, and bisection finds the rest.
    """
    found, q, gaps = np.full(len(q), np.nan), q[rows], gaps[rows]
    low, high = (np.full(len(q), end) for end in (max(np.nextafter(span.low, -np.inf), -_LARGEST), _LARGEST))
    target, secants = special.ndtri(q), np.where(gaps, 0, _SECANTS)
    y, last, error = _between(low, high, gaps), np.full(len(q), np.nan), np.full(len(q), np.nan)
    while len(rows):
        probability = cdf(y, rows)
        # A formula that was written for the support alone may be NaN outside it.
        reached = np.where(np.isnan(probability), y > 0, probability >= q)
        low, high = np.where(reached, low, y), np.where(reached, y, high)
        now = special.ndtri(probability) - target
        share, middle = now / (now - error), _between(low, high, gaps)
        secant = np.where(y * last > 0, y * (last / y) ** share, y + share * (last - y))
        is_solved = (np.abs(now * error) < _SOLVED) & (low <= secant) & (secant <= high) & (secants > 0)
        found[rows] = np.where(is_solved, secant, high)
        is_secant = (low < secant) & (secant < high) & (secants > 0)
        last, error = np.where(np.isfinite(now), y, last), np.where(np.isfinite(now), now, error)
        y, secants = np.where(is_secant, secant, middle), secants - is_secant
        if not (is_open := ~is_solved & (low < middle) & (middle < high) & (high - low >= 0.4 * gaps)).all():
            state = (rows, q, gaps, target, secants, low, high, y, last, error)
            rows, q, gaps, target, secants, low, high, y, last, error = (each[is_open] for each in state)
    return found


def _between(low: Floats, high: Floats, gaps: Floats) -> Floats:
    """Zero, or a point that halves the bracket: by its order of magnitude while it is wide, and nearer to one."""
    orders = sum(np.arcsinh(np.log(np.maximum(np.abs(end), _LEAST))) for end in (low, high))
    is_wide = high - low > np.maximum(np.minimum(np.abs(low), np.abs(high)), 16 * gaps)
    middle = np.where(is_wide, np.copysign(np.exp(np.sinh(orders / 2)), low + high), (low + high) / 2)
    return np.where((low < 0) & (high > 0), 0.0, middle)


def quantiles(family: Family, q: Floats, values: Mapping[str, Array], guess: Floats | None = None) -> Floats:
    """The least response whose cdf reaches q, for each row.

    A count is bracketed by doubling steps from `guess`, by default the normal approximation, and then bisected. That
    takes a few evaluations of the cdf where `family.quantile` takes a dozen.
    """
    quantile, cdf, mean, variance = family.require("quantile", "A quantile"), family.cdf, family.mean, family.variance
    if not (family.discrete and cdf and mean and variance) or family.censored_value:
        return quantile(q, **values)
    if guess is None:
        guess = mean(**values) + special.ndtri(q) * np.sqrt(variance(**values))
    trials, rows = np.broadcast_to(values.get("weights", 1.0), len(q)), np.arange(len(q))
    tried = np.floor(np.clip(guess, family.span.low, family.span.high) * trials)
    low, high = np.ceil(family.span.low * trials) - 1, np.full(len(q), np.inf)  # cdf(low) < q <= cdf(high)
    found = np.empty(len(q))
    for step in 2.0 ** np.arange(_STEPS):
        reached = cdf(tried / trials[rows], **at_rows(values, rows)) >= q[rows]
        low, high = np.where(reached, low, tried), np.where(reached, tried, high)
        found[rows], middle, is_open = high / trials[rows], np.floor((low + high) / 2), high - low != 1
        tried = np.where(reached, np.maximum(high - step, middle), np.minimum(low + step, middle))
        rows, low, high, tried = rows[is_open], low[is_open], high[is_open], tried[is_open]
        if not len(rows):
            return found
    found[rows] = quantile(q[rows], **at_rows(values, rows))
    return found
