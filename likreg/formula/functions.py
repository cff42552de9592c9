"""The functions and operators that a formula may apply row by row. There are no others."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from likreg.errors import DataError
from likreg.formula.parser import SUM_CODED
from likreg.limits import MAX_RANGE
from likreg.numerics.arrays import Floats
from likreg.tables.columns import Factor, as_factor


def whole_number(value: Any, name: str, low: int, high: int) -> int:
    """A function's option, which must be a whole number in this range."""
    if np.ndim(value) or isinstance(value, str) or not low <= value <= high or value % 1:
        raise DataError(f"{name} must be a whole number from {low:,} to {high:,}")
    return int(value)


def _unary(function: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    return lambda x: function(x)  # a second argument would be NumPy's `out`


def _log(x: Floats, base: Floats | None = None) -> Floats:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _round(x: Floats, digits: Any = 0) -> Floats:
    if np.ndim(digits):
        raise DataError("the digits must be a constant")
    return np.round(x, int(digits))


def _logical(truth: Any, unknown: Any) -> Any:
    """`truth`, but NaN where it is `unknown`, so that the row is reported rather than counted as false."""
    return np.where(unknown, np.nan, truth) if np.any(unknown) else truth


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Floats, Floats], Any]:
    return lambda a, b: _logical(compare(a, b), np.isnan(a) | np.isnan(b))


def _and(a: Floats, b: Floats) -> Any:
    truth = (a != 0) & (b != 0)
    return _logical(truth, truth & (np.isnan(a) | np.isnan(b)))


def _or(a: Floats, b: Floats) -> Any:
    truth = (abs(a) > 0) | (abs(b) > 0)
    return _logical(truth, ~truth & (np.isnan(a) | np.isnan(b)))


def _ifelse(test: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


_COMPARE = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
OPERATORS: dict[str, Callable[..., Any]] = {
    "sum": lambda *parts: functools.reduce(np.add, parts),
    "-": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "^": lambda a, b: a ** (float(b) if b.ndim == 0 else b),
    "%%": np.mod,
    "%/%": np.floor_divide,
    "&": _and,
    "|": _or,
    "||": _or,
    "!": lambda a: _logical(a == 0, np.isnan(a)),
    "%in%": lambda a, b: _logical(np.isin(a, b), np.isnan(a)),
    **{symbol: _comparison(getattr(operator, name)) for symbol, name in _COMPARE.items()},
}

_NUMPY = "exp expm1 log1p log2 log10 sqrt abs sign floor ceil square sin cos tan sinh cosh tanh"
_INVERSES = "sin cos tan sinh cosh tanh"
NUMERIC: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _NUMPY.split()},
    **{prefix + name: _unary(getattr(np, f"arc{name}")) for name in _INVERSES.split() for prefix in ("a", "arc")},
    "log": _log,
    "plogis": _unary(special.expit),
    "pnorm": _unary(special.ndtr),
    "round": _round,
    "as.integer": _unary(np.trunc),
    "ceiling": _unary(np.ceil),
    "power": lambda x, exponent: x**exponent,
    **dict.fromkeys(["pmin", "minimum"], lambda x, y, *more: functools.reduce(np.minimum, more, np.minimum(x, y))),
    **dict.fromkeys(["pmax", "maximum"], lambda x, y, *more: functools.reduce(np.maximum, more, np.maximum(x, y))),
    **dict.fromkeys(["ifelse", "where"], _ifelse),
}
NUMERIC |= {f"np.{name}": function for name, function in NUMERIC.items() if hasattr(np, name)}
NUMERIC |= dict.fromkeys(["as.numeric", "offset"], lambda x: x)


def _seq(first: Any, /, to: Any, by: Any = None) -> tuple[float, ...]:
    by = np.copysign(1, to - first) if by is None else by
    steps = (to - first) / by + 1e-10 if by else np.inf  # as in R, rounding does not lose the last value
    if not 0 <= steps < MAX_RANGE:
        raise DataError(f"the steps must lead from the first value to the last, and be fewer than {MAX_RANGE:,}")
    return tuple(np.clip(first + by * np.arange(int(steps) + 1), *sorted([first, to])).tolist())


LISTS: dict[str, Callable[..., tuple[Any, ...]]] = {"c": lambda first, *more: (first, *more), "seq": _seq}


def _factor(x: Any, levels: Any = None, labels: Any = None, ordered: Any = False) -> Factor:
    """Listing the `levels` orders them. `ordered` changes nothing, as alone it would take the alphabet for an order."""
    x = replace(as_factor(x), guessed=False)
    if levels is None and labels is None:
        return x
    if not isinstance(levels, tuple):
        raise DataError("list the levels, as in levels=c('low', 'high')")
    levels = _as_levels(levels)
    names = _as_levels(labels) if isinstance(labels, tuple) else levels if labels is None else ()
    if len(names) != len(levels):
        raise DataError("give each level a label of its own")
    return Factor(x.coded_as(levels, "the column"), names, declared=True, ordered=True)


def _as_levels(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return as_factor(np.array(values, dtype=object if isinstance(values[0], str) else float)).levels


def _relevel(x: Any, ref: Any) -> Factor:
    if not isinstance(ref, str | float | bool):
        raise DataError("the reference must be one level")
    return replace(x := _factor(x), first=(ref, *x.first), ordered=False)


FACTORS: dict[str, Callable[..., Factor]] = dict.fromkeys(["factor", "as.factor", "C", SUM_CODED, "ordered"], _factor)
FACTORS["relevel"] = _relevel
