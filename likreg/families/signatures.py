"""From the functions that a user writes to the calling convention of a Family."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from likreg.errors import DataError, listing, require_choice, suggestion
from likreg.families.family import FamilyFunction
from likreg.families.one_row import OneRow
from likreg.families.support import shape_of
from likreg.numerics.arrays import Array, Floats, float64, is_jax


def adapt_row(
    function: Callable[..., Any], title: str, first: str | None, known: Sequence[str], needed: Collection[str] = ()
) -> FamilyFunction:
    """`adapt` for a function of one row. A built-in one is written for arrays too, and is called as it is."""
    if is_built_in(function):
        return adapt(function, title, first, known, needed)
    subject = f"The log-density of {title}" if first and not needed else f"{title}="
    return OneRow(function, subject, _asked(function, title, first, known, needed))


def is_built_in(function: Any) -> bool:
    """Whether this is a function of a built-in family, which reads nothing that can change."""
    return isinstance(function, FunctionType) and function.__globals__.get("__package__") == "likreg.families.builtin"


def adapt(
    function: Callable[..., Any], title: str, first: str | None, known: Sequence[str], needed: Collection[str] = ()
) -> FamilyFunction:
    """`function`, wrapped so that it accepts every name, receives only those that it asks for, and runs in float64.

    Args:
        title: What error messages call it.
        first: The name of its positional argument, such as "y", if it has one.
        known: The names that it may ask for.
        needed: The names that it must ask for.
    """
    asked = _asked(function, title, first, known, needed)

    def adapted(*leading: Any, **values: Array) -> Any:
        values = {"weights": 1.0} | values
        passed = {key: values[key] for key in asked if key in values}
        if is_jax(*leading, *values.values()):
            return function(*leading, **passed)
        with float64():
            result = function(*leading, **passed)
        traced = is_jax(result) and isinstance(result, sys.modules["jax"].core.Tracer)
        return np.asarray(result) if is_jax(result) and not traced else result

    return adapted


def _arguments(function: Any, title: str) -> list[inspect.Parameter]:
    if not callable(function):
        raise DataError(f"{title}= must be a function, not {function!r}.")
    return list(inspect.signature(function).parameters.values())


def _asked(function: Any, title: str, first: str | None, known: Sequence[str], needed: Collection[str]) -> list[str]:
    """The known names that `function` takes after its first argument. It must take those that are `needed`."""
    arguments, available = _arguments(function, title), [first, *known] if first else known
    example = f"as in lambda {', '.join(name for name in available if name != 'size')}: ..."
    if first and (not arguments or arguments[0].name in known):
        raise DataError(f"{title}= must take {first} first, {example}")
    arguments = arguments[1:] if first else arguments
    for a in arguments:
        if a.name not in known and a.default is a.empty and a.kind not in (a.VAR_KEYWORD, a.VAR_POSITIONAL):
            raise DataError(
                f"{title}= asks for {a.name!r}.{suggestion(a.name, known)} It can ask for: {listing(available, 40)}."
            )
    kinds, asked = {a.kind for a in arguments}, [a.name for a in arguments if a.name in known]
    if inspect.Parameter.VAR_POSITIONAL in kinds and not asked:
        raise DataError(f"{title}= must take its arguments by name, {example}")
    if inspect.Parameter.VAR_KEYWORD in kinds:
        return list(known)
    # Otherwise a library's cdf(x, loc=0, scale=1) would keep its defaults in silence.
    if ignored := [name for name in needed if name not in asked]:
        raise DataError(f"{title}= does not take the parameter {ignored[0]!r}. Take each by its name, {example}")
    return asked


def adapt_sampler(function: Callable[..., Any], parameters: list[str], columns: list[str]) -> FamilyFunction:
    """A sampler that draws anew for every row. It may take `size`, and a JAX `key` in place of `rng`."""
    wants_key = [argument.name for argument in _arguments(function, "sample")[:1]] == ["key"]
    draw = adapt(function, "sample", "rng", list(dict.fromkeys([*parameters, *columns, "size"])), parameters)

    def sample(rng: np.random.Generator, /, **values: Array) -> Floats:
        shape = shape_of(values)
        values = {"size": shape} | {name: np.broadcast_to(value, shape) for name, value in values.items()}
        if not wants_key:
            return np.asarray(draw(_PerRow(rng, shape), **values), dtype=float)
        import jax

        with float64():
            y = np.asarray(draw(jax.random.key(rng.integers(2**32)), **values), dtype=float)
            # Rows with equal parameters must still differ. Counts can tie by chance, so they are let through.
            alike = {name: np.full(64, value.flat[0]) for name, value in values.items() if name != "size"}
            if np.ptp(draw(jax.random.key(0), **{"size": (64,)} | alike)) == 0 and np.any(y % 1):
                raise DataError("sample= gives every row the same draw. Take `size`, and pass it as the draw's shape.")
        return y

    return sample


class _PerRow(np.random.Generator):
    """A generator whose scalar draws become one draw per row, as `mu + sigma * rng.normal()` needs."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> None:
        super().__init__(rng.bit_generator)
        self._rng, self._shape = rng, shape

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or not callable(method := getattr(self._rng, name)):
            return super().__getattribute__(name)

        def draw(*args: Any, **kwargs: Any) -> Any:
            drawn = method(*args, **kwargs)
            return drawn if np.ndim(drawn) else method(*args, **kwargs | {"size": self._shape})

        return draw


def adapt_start(declared: Any, parameters: list[str], columns: list[str]) -> FamilyFunction:
    """Start values from a dict, or from a function of y that returns a dict or one value per parameter."""
    function = adapt((lambda y: declared) if isinstance(declared, Mapping) else declared, "start", "y", columns)

    def start(y: Floats, /, **values: Array) -> dict[str, float]:
        found = function(y, **values)
        if not isinstance(found, Mapping):
            found = found if isinstance(found, tuple | list) else [found]
            if len(found) != len(parameters) or found[0] is None:
                raise DataError(f"start= must return a dict with values for any of: {listing(parameters, 40)}.")
            found = dict(zip(parameters, found, strict=True))
        for name in found:
            require_choice("parameter in start=", name, parameters)
        return {name: float(np.mean(np.asarray(value))) for name, value in found.items()}

    return start
