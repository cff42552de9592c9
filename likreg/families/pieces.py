"""Small tools from which families build their pieces, and the pieces that follow from others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from likreg import dist
from likreg.arrays import Array, Floats, is_jax, namespace
from likreg.families.domains import Domain

_SIGN_BIT = np.int64(-(2**63))


def unweighted(weights: Array) -> bool:
    return isinstance(weights, float) and weights == 1.0


def scaled(value: Array, factor: Array) -> Array:
    """value * factor. Without weights it is the very same object, which keeps its remembered logs."""
    return value if unweighted(factor) else value * factor


def complement(p: Array) -> Array:
    """1 - p, exact in the tail for a JAX value that came through a link."""
    return namespace(p).exp(dist.log1m(p)) if is_jax(p) else 1 - p


def _slack(weights: Array) -> float:
    """How far from whole a count may be. A proportion in a file is rounded, so times its trials it is only near."""
    return 1e-7 if unweighted(weights) else 1e-3


def is_count(y: Array, weights: Array = 1.0) -> Array:
    """Whether y * weights is one of 0, 1, 2, ..."""
    counts = scaled(y, weights)
    return (y >= 0) & (np.abs(counts - np.rint(counts)) <= _slack(weights))


def count(y: Array, weights: Array = 1.0) -> Array:
    """The largest whole number at or below y * weights."""
    return namespace(y, weights).floor(scaled(y, weights) + _slack(weights))


def just_below(y: Array, weights: Array, discrete: bool) -> Array:
    """The last possible value before y. A discrete response moves in steps of 1 / weights."""
    xp = namespace(y, weights)
    if discrete:
        return (xp.ceil(scaled(y, weights) - _slack(weights)) - 1) / weights
    return xp.where(y > 0, y * (1 - 2.0**-53), y * (1 + 2.0**-52)) - 1e-300


def interior(span: Domain, discrete: bool) -> float:
    """Some value that the response can take."""
    return float(np.clip(0.0, span.low, span.high) if discrete else span.link.inverse(0.0))


def average(y: Floats, weights: Array = 1.0) -> float:
    return float(np.mean(y) if np.ndim(weights) == 0 else np.average(y, weights=weights))


def spread(y: Floats, weights: Array = 1.0) -> float:
    """The standard deviation at a weight of one, or for a constant y some positive number in its units."""
    centre = average(y, weights)
    return float(np.sqrt(np.mean(scaled((y - centre) ** 2, weights)))) or abs(centre) or 1.0


def quantile_from(cdf: Callable[..., Array], discrete: bool) -> Callable[..., Floats]:
    """The least y whose cdf reaches q, by bisecting the floats in their order: 64 steps at any scale."""

    def quantile(q: Array, /, **values: Array) -> Floats:
        shape = np.broadcast_shapes(np.shape(q), *map(np.shape, values.values()))
        low, high = np.full(shape, _rank(-1e150)), np.full(shape, _rank(1e150))
        weights = values.get("weights", 1.0)
        with np.errstate(all="ignore"):
            for _ in range(64):
                middle = (low >> 1) + (high >> 1) + (low & high & 1)
                y = _from_rank(middle)
                probability = cdf(y, **values)
                # A formula that was written for the support alone may be NaN outside it.
                reached = np.where(np.isnan(probability), y > 0, probability >= q)
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
                if discrete and np.all((_from_rank(high) - _from_rank(low)) * weights < 0.4):
                    break
        y = _from_rank(high)
        known = np.isfinite(q + sum(np.where(np.isnan(value), np.nan, 0.0) for value in values.values()))
        return np.where(known, np.rint(y * weights) / weights + 0.0 if discrete else y, np.nan)

    return quantile


def _rank(x: float) -> Any:
    bits = np.float64(x).view(np.int64)
    return bits if bits >= 0 else _SIGN_BIT - bits


def _from_rank(rank: Array) -> Floats:
    return np.copysign(np.asarray(np.abs(rank)).view(np.float64), rank)


def sampler_from(quantile: Callable[..., Floats]) -> Callable[..., Floats]:
    def sample(rng: np.random.Generator, /, **values: Array) -> Floats:
        return quantile(rng.random(np.broadcast_shapes(*map(np.shape, values.values()))), **values)

    return sample
