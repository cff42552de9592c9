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
_ZERO, _ONE = ("number", 0.0), ("number", 1.0)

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
_CHOICES: dict[str, Callable[..., Array]] = {"where": lambda test, *_: test != 0}  # whether the first of two is taken
_CHOICES |= {"minimum": operator.lt, "maximum": operator.gt}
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
    return _Tape.of(tree, len(parameters), len(columns), namespace(*parameters, *columns)).run(parameters, columns)[0]


def with_gradient(tree: Tree, parameters: Sequence[Array], columns: Sequence[Array]) -> tuple[Array, list[Array]]:
    """The value, and its derivative in each parameter by reverse accumulation. They may share memory with `columns`."""
    height, *slopes = _Tape.of(tree, len(parameters), len(columns), np, True).run(parameters, columns)
    return height, [slope if slope.shape == height.shape else np.full(height.shape, slope) for slope in slopes]


class _Tape:
    """A tree as a list of steps (Wengert, 1964), in which no step comes twice.

    Attributes:
        steps: Each is a function and the places of its arguments, and gives the value at the next place. The
            parameters and then the columns have the first places.
        outputs: The places of the value and of any gradient.
    """

    def __init__(self, n_parameters: int, n_columns: int, xp: Any) -> None:
        self.first = {"parameter": 0, "column": n_parameters, "step": n_parameters + n_columns}
        self.xp, self.outputs = xp, list[int]()
        self.steps: dict[tuple[Callable[..., Array], tuple[int, ...]], int] = {}
        self.place = functools.cache(self._place)

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def of(tree: Tree, n_parameters: int, n_columns: int, xp: Any, with_gradient: bool = False) -> _Tape:
        tape = _Tape(n_parameters, n_columns, xp)
        tape.outputs.append(tape.place(tree))
        if with_gradient:
            paths: list[list[int]] = [[] for _ in range(n_parameters)]
            tape._backward(tree, None, paths)
            for own in paths:
                total = functools.reduce(functools.partial(tape._step, operator.add), own or [tape.place(_ZERO)])
                tape.outputs.append(total)
        return tape

    @np.errstate(all="ignore")
    def run(self, parameters: Sequence[Array], columns: Sequence[Array]) -> list[Array]:
        values = [*parameters, *columns]
        at = values.__getitem__
        for function, places, spent in self._program:
            values.append(function(*map(at, places)))
            for place in spent:  # so that the next step gets memory that is still in the cache
                values[place] = None
        return list(map(at, self.outputs))

    @functools.cached_property
    def _program(self) -> list[tuple[Any, ...]]:
        """Each step, with the places that no later one reads."""
        last = {place: step for step in self.steps for place in step[1] if place not in self.outputs}
        return [(*step, [place for place in step[1] if last.get(place) == step]) for step in self.steps]

    def _step(self, function: Callable[..., Array], *places: int) -> int:
        return self.steps.setdefault((function, places), self.first["step"] + len(self.steps))

    def _place(self, tree: Tree) -> int:
        name, *operands = tree
        if name == "number":
            return self._step(functools.partial(np.float64, operands[0]))
        if name in _LEAVES:
            return self.first[name] + operands[0]
        return self._step(_function(tree, self.xp), *map(self.place, operands))

    def _backward(self, tree: Tree, weight: int | None, paths: list[list[int]]) -> None:
        """Add to `paths` the derivatives through this tree, in which the whole has the derivative `weight`, or 1."""
        name, *operands = tree
        if name == "parameter":
            paths[operands[0]].append(self.place(_ONE) if weight is None else self._step(_without_nan, weight))
        elif name in _SLOPES or name == "sum":
            for k, operand in enumerate(operands):
                if degree(operand, range(len(paths))):
                    through = weight
                    if name != "sum":
                        slope = self._step(_SLOPES[name][k], self.place(tree), *map(self.place, operands))
                        through = slope if weight is None else self._step(operator.mul, weight, slope)
                    self._backward(operand, through, paths)


def _without_nan(slopes: Array) -> Array:
    has_nan = math.isnan(np.vdot(slopes, slopes))  # quicker than np.isnan(slopes).any()
    return np.where(np.isnan(slopes), 0, slopes) if has_nan else slopes


def _function(tree: Tree, xp: Any) -> Callable[..., Array]:
    """The tree's last operation, as a function of the values of its operands."""
    name, *operands = tree
    if name in _PLAIN:
        return _PLAIN[name]
    if name in _STEPS:
        return lambda *values: getattr(xp, _STEPS[name])(*values).astype(np.float64)
    if name in _CHOICES:
        return lambda *values: xp.where(xp.isnan(values[0]), np.nan, xp.where(_CHOICES[name](*values), *values[-2:]))
    is_whole_power = name == "^" and operands[1][0] == "number" and operands[1][1].is_integer()
    if name in ("expit", "ndtr"):
        function = getattr(importlib.import_module("scipy.special" if xp is np else "jax.scipy.special"), name)
    elif is_whole_power and abs(operands[1][1]) < 100:
        function = lambda base, power: base ** int(power)  # noqa: E731
    else:
        function = getattr(xp, _NUMPY_NAMES.get(name) or name)

    def constant_at_limits(*values: Array) -> Array:
        """Forward differentiation drops the derivatives of the branch that is not chosen."""
        result, is_limit = function(*values), functools.reduce(operator.or_, map(xp.isinf, values))
        is_limit |= values[0] == 0 if name in ("^", "sqrt") and not is_whole_power else False
        return xp.where(is_limit, sys.modules["jax"].lax.stop_gradient(result), result)

    return function if xp is np else constant_at_limits
