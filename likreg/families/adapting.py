"""From the functions that a user writes to the pieces that a Family holds."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from likreg import dist
from likreg.arrays import Array, float64, is_jax, namespace
from likreg.errors import DataError, listing, suggestion
from likreg.families.domains import Domain, as_domain
from likreg.families.family import Piece
from likreg.families.pieces import count, interior, quantile_from, sampler_from


def adapt(function: Callable[..., Any], title: str, first: str | None, known: list[str]) -> Piece:
    """`function` as a piece: given only the names it asks for, and computing in float64."""
    if not callable(function):
        raise DataError(f"{title}= must be a function, not {function!r}.")
    arguments = list(inspect.signature(function).parameters.values())
    if first and (not arguments or arguments[0].name in known):
        raise DataError(f"{title}= must take {first} first, as in lambda {', '.join([first, *known])}: ...")
    arguments = arguments[1:] if first else arguments
    takes_all = any(a.kind is a.VAR_KEYWORD for a in arguments)
    for a in arguments:
        if a.name not in known and a.default is a.empty and a.kind not in (a.VAR_KEYWORD, a.VAR_POSITIONAL):
            raise DataError(
                f"{title}= asks for {a.name!r}.{suggestion(a.name, known)} "
                f"It can ask for: {listing([first, *known] if first else known, 40)}."
            )
    asked = known if takes_all else [a.name for a in arguments if a.name in known]

    def piece(*leading: Any, **values: Array) -> Any:
        values = {"weights": 1.0} | values
        given = {key: values[key] for key in asked if key in values}
        if is_jax(*leading, *values.values()):
            return function(*leading, **given)
        with float64():
            result = function(*leading, **given)
        traced = is_jax(result) and isinstance(result, sys.modules["jax"].core.Tracer)
        return np.asarray(result) if is_jax(result) and not traced else result

    return piece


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
        fields.setdefault("sample", sampler_from(fields["quantile"]))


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
