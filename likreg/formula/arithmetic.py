"""Arithmetic on parameters and columns: its value in NumPy or JAX, and its gradient in NumPy.

A dose of zero makes log(dose) infinite, and yet the curve has a limit there. The chain rule then meets 0 times
infinity, and the derivative through that path is taken to be zero.
"""

from __future__ import annotations

import functools
import importlib
import math
import operator
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from likreg.numerics.arrays import Array, namespace

# ("parameter", k), ("column", k), ("number", value), or an operation's name followed by its operands.
Tree: TypeAlias = tuple[Any, ...]
_LEAVES = ("parameter", "column", "number")
_ZERO, _ONE = np.float64(0), np.float64(1)

# For each operation, the derivative in each operand, from the result r and the operands.
_SLOPES: dict[str, tuple[Callable[..., Array], ...]] = {
    "-": (lambda r, x: np.float64(-1),),
    "*": (lambda r, a, b: b, lambda r, a, b: a),
    "/": (lambda r, a, b: 1 / b, lambda r, a, b: -r / b),
    "^": (lambda r, a, b: b * r / a, lambda r, a, b: r * np.log(a)),
    "where": (
        lambda r, *_: np.float64(0),
        lambda r, test, *_: (test != 0) * 1.0,
        lambda r, test, *_: (test == 0) * 1.0,
    ),
    "minimum": (lambda r, a, b: (a < b) * 1.0, lambda r, a, b: (a >= b) * 1.0),
    "maximum": (lambda r, a, b: (a > b) * 1.0, lambda r, a, b: (a <= b) * 1.0),
    "exp": (lambda r, x: r,),
    "expm1": (lambda r, x: np.exp(x),),
    "log": (lambda r, x: 1 / x,),
    "log1p": (lambda r, x: 1 / (1 + x),),
    "sqrt": (lambda r, x: 0.5 / r,),
    "abs": (lambda r, x: np.sign(x),),
    "sin": (lambda r, x: np.cos(x),),
    "cos": (lambda r, x: -np.sin(x),),
    "tan": (lambda r, x: 1 + r * r,),
    "sinh": (lambda r, x: np.cosh(x),),
    "cosh": (lambda r, x: np.sinh(x),),
    "tanh": (lambda r, x: np.cosh(x) ** -2,),
    "arcsin": (lambda r, x: 1 / np.cos(r),),
    "arccos": (lambda r, x: -1 / np.sin(r),),
    "arctan": (lambda r, x: 1 / (1 + x * x),),
    "arcsinh": (lambda r, x: 1 / np.cosh(r),),
    "arccosh": (lambda r, x: 1 / np.sinh(r),),
    "arctanh": (lambda r, x: 1 / (1 - x * x),),
    "expit": (lambda r, x: 0.25 / np.cosh(x / 2) ** 2,),
    "ndtr": (lambda r, x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi),),
}
_STEPS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "&": "logical_and"}
_STEPS |= {"|": "logical_or", "!": "logical_not", "sign": "sign"}  # these choose a piece, and have a slope of zero
_SYNONYMS = {"power": "^", "ifelse": "where", "pmin": "minimum", "pmax": "maximum", "plogis": "expit", "pnorm": "ndtr"}
_SYNONYMS |= {f"a{name[3:]}": name for name in _SLOPES if name.startswith("arc")}
_NUMPY_NAMES = {"/": "divide", "^": "power"}
_PLAIN: dict[str, Callable[..., Array]] = {"-": operator.neg, "*": operator.mul}
_PLAIN["sum"] = lambda *terms: functools.reduce(operator.add, terms)


def operation(name: str, operands: list[Tree]) -> Tree | None:
    """A formula's operator or function as a tree; None if it cannot be applied to a parameter."""
    name = name.removeprefix("np.")
    name = _SYNONYMS.get(name, name)
    if name in ("I", "as.numeric"):
        return operands[0]
    if name == "square":
        return "^", operands[0], ("number", 2.0)
    if name in ("log2", "log10") or (name == "log" and len(operands) == 2):
        return "/", ("log", operands[0]), ("log", operands[1] if name == "log" else ("number", float(name[3:])))
    if name in ("minimum", "maximum"):
        return functools.reduce(lambda a, b: (name, a, b), operands)
    return (name, *operands) if name == "sum" or name in _SLOPES or name in _STEPS else None


def degree(tree: Tree, among: Collection[int]) -> int:
    """0 if the tree is free of these parameters, 1 if it is linear in them, and more otherwise."""
    name, *operands = tree
    if name in _LEAVES:
        return int(name == "parameter" and operands[0] in among)
    degrees = [degree(operand, among) for operand in operands]
    if name == "*" or (name == "/" and not degrees[1]):
        return sum(degrees)
    return max(degrees) if name in ("sum", "-") or (name == "where" and not degrees[0]) else 2 * any(degrees)


def value(tree: Tree, parameters: Sequence[Array], columns: Sequence[Array]) -> Array:
    """The tree's value in each row."""
    with np.errstate(all="ignore"):
        return _forward(tree, parameters, columns, namespace(*parameters, *columns))[0]


def with_gradient(tree: Tree, parameters: Sequence[Array], columns: Sequence[Array]) -> tuple[Array, list[Array]]:
    """The value, and its derivative in each parameter by reverse accumulation. They may share memory with `columns`."""
    with np.errstate(all="ignore"):
        found, slopes = _forward(tree, parameters, columns, np), dict[int, Array]()
        _backward(tree, found, _ONE, slopes)
    shape, each = found[0].shape, (slopes.get(k, _ZERO) for k in range(len(parameters)))
    return found[0], [slope if slope.shape == shape else np.full(shape, slope) for slope in each]


def _backward(tree: Tree, found: tuple[Array, list[Any]], weight: Array, slopes: dict[int, Array]) -> None:
    """Add to `slopes` the derivatives through this tree, in whose value the whole has the derivative `weight`."""
    (name, *operands), (result, inner) = tree, found
    if name == "parameter":
        weight = np.where(np.isnan(weight), 0, weight) if _has_nan(weight) else weight
        slopes[operands[0]] = slopes[operands[0]] + weight if operands[0] in slopes else weight
    elif name not in _STEPS:
        for k, operand in enumerate(operands):
            if _has_parameter(operand):
                slope = _ONE if name == "sum" else _SLOPES[name][k](result, *(each[0] for each in inner))
                total = weight if slope is _ONE else slope if weight is _ONE else weight * slope
                _backward(operand, inner[k], total, slopes)


def _has_nan(values: Array) -> bool:
    return math.isnan(np.vdot(values, values))  # the quickest pass that there is


@functools.lru_cache(maxsize=1024)
def _has_parameter(tree: Tree) -> bool:
    return tree[0] == "parameter" or (tree[0] not in _LEAVES and any(map(_has_parameter, tree[1:])))


def _forward(tree: Tree, parameters: Sequence[Array], columns: Sequence[Array], xp: Any) -> tuple[Array, list[Any]]:
    """The value, with the same pair for each operand."""
    name, *operands = tree
    if name in _LEAVES:
        leaf = operands[0]
        return np.float64(leaf) if name == "number" else (parameters if name == "parameter" else columns)[leaf], []
    inner = [_forward(operand, parameters, columns, xp) for operand in operands]
    values = [each[0] for each in inner]
    if name in _PLAIN:
        return _PLAIN[name](*values), inner
    if name in _STEPS:
        return getattr(xp, _STEPS[name])(*values).astype(np.float64), inner
    if name in ("where", "minimum", "maximum"):
        test = (
            values[0] != 0 if name == "where" else values[0] < values[1] if name == "minimum" else values[0] > values[1]
        )
        return xp.where(xp.isnan(values[0]), np.nan, xp.where(test, *values[-2:])), inner
    is_whole_power = name == "^" and operands[1][0] == "number" and operands[1][1].is_integer()
    if name in ("expit", "ndtr"):
        result = getattr(importlib.import_module("scipy.special" if xp is np else "jax.scipy.special"), name)(*values)
    elif is_whole_power and abs(values[1]) < 100:
        result = values[0] ** int(values[1])
    else:
        result = getattr(xp, _NUMPY_NAMES.get(name) or name)(*values)
    if xp is not np:  # forward differentiation drops the derivatives of the branch that is not chosen
        is_limit = functools.reduce(operator.or_, map(xp.isinf, values))
        is_limit |= values[0] == 0 if name in ("^", "sqrt") and not is_whole_power else False
        result = xp.where(is_limit, sys.modules["jax"].lax.stop_gradient(result), result)
    return result, inner
