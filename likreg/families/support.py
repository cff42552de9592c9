"""Arithmetic that families share: precision weights, counts, the ends of a support, and moments for start values."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from likreg import dist
from likreg.families.links import Domain
from likreg.numerics.arrays import Array, Floats, is_jax, namespace


def shape_of(values: Mapping[str, Array], *others: Array) -> tuple[int, ...]:
    """The shape to which the arguments of a family's function broadcast."""
    return np.broadcast_shapes(*map(np.shape, (*values.values(), *others)))


def at_rows(values: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    """The arguments of a family's function for some of the rows. A scalar serves them all."""
    return {name: value[rows] if np.ndim(value) else value for name, value in values.items()}


def flattened(values: Mapping[str, Array], shape: tuple[int, ...]) -> dict[str, Array]:
    """The arguments of a family's function with a row for each element of `shape`. A scalar stays one."""
    return {name: np.broadcast_to(value, shape).ravel() if np.ndim(value) else value for name, value in values.items()}


def unweighted(weights: Array) -> bool:
    """Whether `weights` is the plain 1.0 that stands for no weights."""
    return isinstance(weights, float) and weights == 1.0


def varying(values: Mapping[str, Array]) -> tuple[str, ...]:
    """The names of the values that may differ by row: all but the 1.0 that stands for no weights."""
    return tuple(name for name, value in values.items() if not (name == "weights" and unweighted(value)))


def scaled(value: Array, factor: Array) -> Array:
    """value * factor. Without weights it is the very same object, whose exact logs `dist.log` can still find."""
    return value if unweighted(factor) else value * factor


def complement(p: Array) -> Array:
    """1 - p, exact in the tail for a JAX value that came through a link."""
    return namespace(p).exp(dist.log1m(p)) if is_jax(p) else 1 - p


def _count_tolerance(weights: Array) -> float:
    """How far from whole a count may be. A proportion in a file is rounded, so times its trials it is only near."""
    return 1e-7 if unweighted(weights) else 1e-3


def is_number(y: Array, **columns: Array) -> Array:
    """The support that is the whole real line."""
    return abs(y) < np.inf


def is_count(y: Array, weights: Array = 1.0) -> Array:
    """Whether y * weights is one of 0, 1, 2, ..."""
    counts = scaled(y, weights)
    return (y >= 0) & (np.abs(counts - np.rint(counts)) <= _count_tolerance(weights))


def count(y: Array, weights: Array = 1.0) -> Array:
    """The largest whole number at or below y * weights."""
    return namespace(y, weights).floor(scaled(y, weights) + _count_tolerance(weights))


def just_below(y: Array, weights: Array, discrete: bool) -> Array:
    """The last possible value before y. A discrete response moves in steps of 1 / weights."""
    xp = namespace(y, weights)
    if discrete:
        return (xp.ceil(scaled(y, weights) - _count_tolerance(weights)) - 1) / weights
    return xp.where(y > 0, y * (1 - 2.0**-53), y * (1 + 2.0**-52)) - 1e-300  # one float down, and off zero


def interior(span: Domain, discrete: bool) -> float:
    """Some value that the response can take."""
    return float(np.clip(0.0, span.low, span.high) if discrete else span.link.inverse(0.0))


def average(y: Floats, weights: Array = 1.0) -> float:
    """The weighted mean."""
    return float(np.mean(y) if np.ndim(weights) == 0 else np.average(y, weights=weights))


def spread(y: Floats, weights: Array = 1.0) -> float:
    """The standard deviation at a weight of one, or for a constant y some positive number in its units."""
    centre = average(y, weights)
    return float(np.sqrt(np.mean(scaled((y - centre) ** 2, weights)))) or abs(centre) or 1.0
