"""The pieces of a distribution that follow from others: any tail gives the rest, the quantiles and a sampler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from likreg import dist
from likreg.families.family import Piece
from likreg.families.links import Domain, as_domain
from likreg.families.support import count, interior
from likreg.numerics.arrays import Array, Floats, namespace

_SIGN_BIT = np.int64(-(2**63))


def complete(fields: dict[str, Any]) -> None:
    """Derive the pieces of the distribution that follow from those given."""
    discrete, span = fields.get("discrete", False), fields.get("span")
    for key, below, above in (("cdf", 0.0, 1.0), ("logcdf", -np.inf, 0.0), ("logsf", 0.0, -np.inf)):
        if key in fields:
            fields[key] = _everywhere(fields[key], span, discrete, below, above)
    cdf, logcdf, logsf = (fields.get(key) for key in ("cdf", "logcdf", "logsf"))
    if logcdf or logsf:
        lower = logcdf or _then(logsf, lambda x: dist.log1mexp(x))
        fields |= {"logcdf": lower, "logsf": logsf or _then(logcdf, lambda x: dist.log1mexp(x))}
        fields.setdefault("cdf", _then(lower, lambda x: namespace(x).exp(x)))
    elif cdf:
        fields |= {"logcdf": _then(cdf, lambda p: dist.log(p)), "logsf": _then(cdf, lambda p: dist.log1m(p))}
    if "cdf" in fields:
        fields.setdefault("quantile", quantile_from(fields["cdf"], discrete))
    if "quantile" in fields:
        fields.setdefault("sample", _sampler_from(fields["quantile"]))


def _then(piece: Any, outer: Callable[[Array], Array]) -> Piece:
    return lambda y, /, **values: outer(piece(y, **values))


def _everywhere(piece: Piece, span: Domain | None, discrete: bool, below: float, above: float) -> Piece:
    """A distribution function for any y, from one that was written for the values that y can take."""
    span = span or as_domain("real")
    low, high, inside = span.low, span.high, interior(span, discrete)

    def extended(y: Array, /, **values: Array) -> Array:
        xp, weights = namespace(y, *values.values()), values.get("weights", 1.0)
        y = count(y, weights) / weights if discrete else y
        under, over = (y < low) | (y == -np.inf) if discrete else y <= low, y >= high
        return xp.where(under, below, xp.where(over, above, piece(xp.where(under | over, inside, y), **values)))

    return extended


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


def _sampler_from(quantile: Callable[..., Floats]) -> Callable[..., Floats]:
    def sample(rng: np.random.Generator, /, **values: Array) -> Floats:
        return quantile(rng.random(np.broadcast_shapes(*map(np.shape, values.values()))), **values)

    return sample
