"""The mean and variance of a truncated or censored response, by summing or integrating its density."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.families.combinators.common import Bounds
from likreg.families.expectations import over_counts
from likreg.families.family import Family, FamilyFunction
from likreg.families.support import at_rows, shape_of, varying
from likreg.numerics.arrays import Array, Floats, float64
from likreg.tracing.program import Program, reused
from likreg.tracing.snapshot import snapshot

Values = dict[str, Array]

_NODES, _SPACING = np.linspace(-5, 5, 161, retstep=True)  # the outermost lie exp(±sinh 5) = 1e±32 scales out
_BLOCK = 4096  # counts whose probabilities are computed at once
_LOST_MASS = 1e-6  # an integral that misses more probability than this is NaN


def _by_row(function: Callable[..., Floats]) -> Callable[..., Floats]:
    """Let a function of complete rows, (n,), take values of any shape. It gives NaN where one of them is NaN."""

    @functools.wraps(function)
    def on_any(*arguments: Any) -> Floats:
        *leading, values = arguments
        shape = shape_of(values)
        flat = values | {name: np.broadcast_to(values[name], shape).ravel() for name in varying(values)}
        known = ~np.any([np.isnan(value) for value in flat.values() if np.ndim(value)], axis=0)
        found = np.full((2, len(known)), np.nan)
        if known.any():
            with float64(), np.errstate(all="ignore"):
                found[:, known] = function(*leading, at_rows(flat, known))
        return found.reshape(2, *shape)

    return on_any


@_by_row
def truncated_moments(base: Family, seen: Family, bounds: Bounds, values: Values) -> Floats:
    """The mean and variance of `seen`, which is `base` between `bounds`."""
    low, high = (np.clip(end, base.span.low, base.span.high) for end in bounds.of(values))
    centre, scale = _from_moments(base, low, high, values)
    sums = _summed(seen, centre, values) if base.discrete else _integrated(seen, centre, scale, low, high, values)
    return _mean_and_variance(base, centre, sums / sums[0], low, high, values)


@_by_row
def observed_moments(family: Family, values: Values) -> Floats:
    """The mean and variance of a censored response that is recorded at its bound."""
    n, span = shape_of(values)[0], family.span
    low, high = (family.require("censored_value", "A mean")(np.full(n, end), **values) for end in (span.low, span.high))
    if family.discrete:
        median = None if family.mean else family.require("quantile", "A mean")(np.full(n, 0.5), **values)
        centre = _from_moments(family, low, high, values)[0] if median is None else median
        return _mean_and_variance(family, centre, _summed(family, centre, values), low, high, values)
    # The point masses are at the bounds, and at any extra zero between them.
    points = np.stack([low, high, np.where((low < 0) & (high > 0), 0.0, np.nan)])
    is_mass = np.isfinite(points) & family.is_atom(points, values)
    points = np.where(is_mass, points, 0.0)
    logpdf = _compiled(family, family.logpdf, points[0], values)
    masses = np.where(is_mass, np.exp([logpdf(point, values) for point in points]), 0.0)

    def about(centre: Floats, scale: Floats, first: Floats, last: Floats) -> tuple[Floats, Floats]:
        between = _integrated(family, centre, scale, first, last, values)
        return centre, between + [(masses * (points - centre) ** order).sum(axis=0) for order in range(3)]

    has_moments = family.uncensored and family.mean and family.variance
    if has_moments:
        centre, sums = about(*_from_moments(family, low, high, values), low, high)
    if not (has_moments and (abs(sums[0] - 1) < _LOST_MASS).all()):  # quantiles are slower, but find any edge
        centre, sums = about(*_from_quantiles(family, masses, values))
    return _mean_and_variance(family, centre, np.where(abs(sums[0] - 1) < _LOST_MASS, sums, np.nan), low, high, values)


def _mean_and_variance(latent: Family, centre: Array, sums: Floats, low: Array, high: Array, values: Values) -> Floats:
    """From the moments of order 0, 1 and 2 about the centre. An open side keeps an infinite variance infinite."""
    is_infinite = (np.isinf(low) | np.isinf(high)) & (latent.variance(**values) == np.inf if latent.variance else False)
    return np.stack([centre + sums[1], np.where(is_infinite, np.inf, sums[2] - sums[1] ** 2)])


def _from_moments(family: Family, low: Array, high: Array, values: Values) -> tuple[Floats, Floats]:
    """Where the density between the bounds lies, and how wide it is, from the latent mean and variance."""
    mean = np.broadcast_to(family.require("mean", "The mean")(**values), shape_of(values))
    variance = family.variance(**values) if family.variance else np.nan
    rough = np.abs(mean) + np.abs(np.where(np.isfinite(low), low, high))
    return np.clip(mean, low, high), np.where(np.isfinite(variance), np.sqrt(variance), np.where(rough > 0, rough, 1.0))


def _from_quantiles(family: Family, masses: Floats, values: Values) -> tuple[Floats, Floats, Floats, Floats]:
    """The centre, width and ends of the continuous part, which lies beside masses at the two bounds and at zero."""
    quantile, cdf = (family.require(name, "The mean") for name in ("quantile", "cdf"))
    under_zero = cdf(np.zeros(masses.shape[1]), **values) - masses[2]
    shares = [masses[0] + share * (1 - masses.sum(axis=0)) for share in (0.25, 0.5, 0.75)]
    shares = [np.zeros(len(under_zero)), *(q + masses[2] * (q > under_zero) for q in shares), np.ones(len(under_zero))]
    low, first, median, third, high = (quantile(np.clip(q, 1e-15, 1 - 1e-15), **values) for q in shares)
    return median, np.where(third > first, third - first, 1.0), low, high


def _integrated(family: Family, centre: Array, scale: Array, low: Array, high: Array, values: Values) -> Floats:
    """A double-exponential rule (Takahasi and Mori, 1974) on each side, which copes with singular ends and tails."""
    logpdf = family.uncensored or family.logpdf

    def integrate(places: Array, /, **values: Array) -> Array:
        centre, scale, low, high = places

        def add(sums: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
            side, u = node
            end, free = jnp.where(side > 0, high, low), scale * jnp.exp(jnp.sinh(u))
            room = jnp.abs(end - centre)
            squeeze = 1 / (1 + free / room)
            y = jnp.where(free < room, centre + side * free * squeeze, end - side * room * squeeze)
            mass = _SPACING * free * jnp.cosh(u) * squeeze**2 * jnp.exp(logpdf(y, **values))
            counted = (mass > 0) & (mass < jnp.inf) & (y >= low) & (y <= high)
            return sums + jnp.where(counted, jnp.stack([mass * (y - centre) ** order for order in range(3)]), 0.0), None

        nodes = np.repeat([-1.0, 1.0], len(_NODES)), np.tile(_NODES, 2)
        return jax.lax.scan(add, jnp.zeros((3, *centre.shape)), nodes)[0]

    places = np.stack(np.broadcast_arrays(centre, scale, low, high))
    return _compiled(family, integrate, places, values, ("integral", logpdf))(places, values)


def _summed(family: Family, centre: Floats, values: Values) -> Floats:
    """The moments of order 0, 1 and 2 of a count about the centre."""
    logpdf = _compiled(family, family.logpdf, np.zeros(_BLOCK), at_rows(values, np.zeros(_BLOCK, int)))

    def terms(y: Floats, rows: Array) -> tuple[Floats, Floats]:
        logs = logpdf(np.resize(y, _BLOCK), at_rows(values, np.resize(rows, _BLOCK)))[: len(y)]
        gap = (family.censored_value(y, **at_rows(values, rows)) if family.censored_value else y) - centre[rows]
        return logs, np.stack([np.ones(len(y)), gap, gap * gap])

    return over_counts(family, values, len(centre), terms, _BLOCK)


def _compiled(
    family: Family, function: FamilyFunction, first: Floats, values: Values, key: Hashable = None
) -> Callable[[Floats, Values], Floats]:
    """`function` for arguments of these shapes. It is compiled once for each distinct program.

    Only a user's code, which may have changed, is traced again. `key` stands for a function that is made anew.
    """
    names = tuple(sorted(name for name, value in values.items() if np.ndim(value)))
    scalars = {name: value for name, value in values.items() if name not in names}

    def arrays(values: Values) -> list[Floats]:
        return [np.array(values[name], float) for name in names]

    def of_arrays(first: Array, *columns: Array) -> Array:
        return function(first, **dict(zip(names, columns, strict=True)), **scalars)

    shapes = tuple(jax.ShapeDtypeStruct(each.shape, np.float64) for each in (first, *arrays(values)))
    if family.has_user_code:
        program = Program(of_arrays, snapshot(of_arrays), shapes)
    else:
        numbers = tuple((name, float(value)) for name, value in scalars.items())
        program = reused((key or function, names, numbers, shapes), lambda: Program(of_arrays, of_arrays, shapes))
    compiled = reused((program.key, "moments"), lambda: jax.jit(program.__call__))
    return lambda first, values: np.array(compiled(first, *arrays(values)))
