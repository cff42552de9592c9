"""Checking an expression against the allowed functions, and computing it on a frame."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from likreg.errors import DataError, suggestion
from likreg.formula.bases import BASES
from likreg.formula.functions import FACTORS, LISTS, NUMERIC, OPERATORS
from likreg.formula.parser import COMPARISONS, Node
from likreg.formula.smooths import TWO_VARIABLES, is_smooth
from likreg.formula.transforms import TRANSFORMS, Transform
from likreg.limits import MAX_RANGE
from likreg.numerics.arrays import Floats
from likreg.numerics.reductions import ColumnSum
from likreg.tables.columns import Factor, as_number, kind_of
from likreg.tables.mistyped_text import refuse_mistyped_text
from likreg.tables.model_frame import Frame

State = Mapping[Node, Transform]  # what each call of a learner learnt from the training rows

LEARNERS = TRANSFORMS | BASES
CONSTANTS = {"pi": np.pi, "np.pi": np.pi, "T": True, "F": False, "Inf": np.inf}  # a column of the same name wins
_FUNCTIONS: dict[str, Callable[..., Any]] = {**NUMERIC, **FACTORS, **LEARNERS, **LISTS, "I": lambda x: x}
_ADVICE = {  # for a function that is out of place, or is another library's
    "cbind": "cbind(successes, failures) can only be the whole left side of a binomial formula.",
    "Surv": "Surv(time, event) can only be the whole left side of the main formula.",
    "strata": "For strata(g), give the family's other parameter a formula: ['Surv(time, event) ~ x', 'shape ~ g'].",
    "frailty": "For frailty(g), add the random effect (1 | g).",
    "cluster": "For cluster(g), leave the term out and use fit.with_cov('cluster', by='g').",
    "i": "For i(g), write factor(g), or relevel(g, ref=1); for i(g, x), factor(g):x. Arithmetic goes inside I().",
    **dict.fromkeys(["te", "ti", "t2"], f"There is no smooth of two variables. {TWO_VARIABLES}"),
}
_signature = functools.cache(inspect.signature)


def check_calls(node: Node, *, may_be_basis: bool = False) -> None:
    """Refuse a function that is not allowed, or is called with the wrong arguments. No data is needed."""
    if node.kind == ":" and _range(node) is None:
        raise DataError(f"In {node.label}, ':' only joins terms. Multiply with *, and list values with c(1, 2, 3).")
    if node.kind == "call":
        if node.value in _ADVICE:
            raise DataError(_ADVICE[node.value])
        if is_smooth(node) and not (may_be_basis and node.value == "s"):
            raise DataError(f"{node.label} can only be a term of its own, added with +.")
        if node.value not in _FUNCTIONS:
            raise DataError(
                f"A formula cannot call {node.value[:40]!r}.{suggestion(node.value, _FUNCTIONS)} It can call I, log, "
                "exp, sqrt, abs, factor, relevel, cut, poly, bs, ns, s, scale, offset and other such functions. "
                "Compute anything else as a column."
            )
        if node.value in BASES and not may_be_basis:
            raise DataError(f"{node.label} has several columns, so it can only be a term or part of an interaction.")
        positional, named = split_arguments(node, node.args)
        try:
            _signature(_FUNCTIONS[node.value]).bind(*positional, **named)
        except TypeError as error:
            raise DataError(f"{node.label}: {error}.") from None
        if node.keywords[0] is not None or len(positional) + len(named) < len(node.args):
            raise DataError(f"{node.label}: give the first argument without a keyword, and each of the others once.")
    for arg in node.args:
        check_calls(arg)
    for option in options_of(node):
        if any(_depends_on_rows(part) for part in option.walk()):
            raise DataError(f"In {node.label}, {option.label} must be a constant. Text goes in quotes.")


def _range(node: Node) -> tuple[float, ...] | None:
    """The values of 1:5, which is R's way to list levels."""
    first, last = (arg.value if arg.kind == "literal" else None for arg in node.args)
    if not (isinstance(first, float) and isinstance(last, float) and abs(last - first) < MAX_RANGE):
        return None
    return tuple(first + (k if last > first else -k) for k in range(int(abs(last - first)) + 1))


def options_of(node: Node) -> tuple[Node, ...]:
    """The last arguments of a call, which must be constants."""
    return node.args if node.is_call(*LISTS) else node.args[1:] if node.is_call(*LEARNERS, *FACTORS) else ()


def _depends_on_rows(node: Node) -> bool:
    return node.is_call(*LEARNERS, *FACTORS) or (node.kind == "name" and node.value not in CONSTANTS)


def split_arguments(call: Node, values: Any) -> tuple[list[Any], dict[str, Any]]:
    """Arguments by position and by keyword, with R's `Boundary.knots` spelt as in Python."""
    pairs = list(zip(call.keywords[-len(values) :], values, strict=True)) if values else []
    return [v for k, v in pairs if k is None], {k.lower().replace(".", "_"): v for k, v in pairs if k is not None}


@contextlib.contextmanager
def _naming(node: Node) -> Iterator[None]:
    """Report a bad argument as an error in this expression."""
    try:
        yield
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise DataError(f"{node.label}: {str(error).rstrip('.')}.") from None


def evaluate(node: Node, frame: Frame, state: State) -> Any:
    """One value per row: a Factor, or an array whose last axis runs over the rows."""
    if node.kind == "name" and node.value in frame.variables:
        return frame.variables[node.value]
    if node not in frame.computed:
        with np.errstate(all="ignore"):
            frame.computed[node] = _per_row(_value(node, frame, state), node, frame)
    return frame.computed[node]


def number(node: Node, frame: Frame, state: State) -> Floats:
    """The expression as numbers."""
    return as_number(evaluate(node, frame, state), node.label)


def finite_number(node: Node, frame: Frame, state: State) -> Floats:
    """The expression as numbers, none of them NaN or infinite."""
    frame.require_finite(values := number(node, frame, state), node.label)
    return values


def learn(call: Node, total: ColumnSum) -> Transform:
    """The transform that `call` stands for, fitted to the column that `total` sums over."""
    return _with_options(call, total)


def _with_options(call: Node, *first: Any) -> Any:
    """The function's result on `first` and the call's constant arguments."""
    positional, named = split_arguments(call, [_option(arg) for arg in options_of(call)])
    with _naming(call):
        return _FUNCTIONS[call.value](*first, *positional, **named)


def _option(node: Node) -> Any:
    """The value of a constant argument."""
    with np.errstate(all="ignore"):
        value = _value(node, Frame({}, np.arange(1), None), {})
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value


def _per_row(value: Any, node: Node, frame: Frame) -> Any:
    if isinstance(value, str | tuple):
        raise DataError(f"{node.label} is not a column. A column's name takes backticks, not quotes.")
    return value if isinstance(value, Factor) or np.ndim(value) else np.full(len(frame), value)


def _value(node: Node, frame: Frame, state: State) -> Any:
    """`evaluate`, except that a constant stays a scalar, a string or a tuple."""
    if node.kind == "literal":
        return node.value
    if node.kind == "name":
        return frame.variables[node.value] if node.value in frame.variables else CONSTANTS[node.value]
    if node.kind == ":":
        return _range(node)
    function = node.value if node.kind == "call" else None
    if function in LISTS:
        return _with_options(node)
    first = _value(node.args[0], frame, state)
    if node.kind == "group" or function == "I":
        return first
    if function in LEARNERS:
        if node not in state:
            raise DataError(f"{node.label} cannot be used here. Compute it as a column.")
        value = state[node](as_number(_per_row(first, node.args[0], frame), node.args[0].label))
        if isinstance(value, Factor):
            remedy = "Widen the breaks with -Inf or Inf. For a value on the outermost one, add include.lowest=TRUE."
            frame.refuse(value.codes < 0, f"{node.label} has no interval for the value", remedy)
        return value
    if function in FACTORS:
        if kind_of(first := _per_row(first, node.args[0], frame)) == "number":
            frame.require_finite(first, node.args[0].label)
        return _with_options(node, first)
    values = [first, *(_value(arg, frame, state) for arg in node.args[1:])]
    if node.kind in (*COMPARISONS, "%in%"):
        return _compare(node, *values)
    numbers = [_operand(value, arg) for value, arg in zip(values, node.args, strict=True)]
    if function is None:
        return OPERATORS[node.kind](*numbers)
    positional, named = split_arguments(node, numbers)
    with _naming(node):
        return NUMERIC[node.value](*positional, **named)


def _operand(value: Any, node: Node) -> Floats:
    if isinstance(value, tuple):
        raise DataError(f"{node.label} can only follow %in%, or list knots or levels.")
    return as_number(value, node.label)


def _compare(node: Node, left: Any, right: Any) -> Any:
    (left_node, right_node), symbol = node.args, node.kind
    if symbol == "%in%" and not isinstance(right, tuple | str | float):
        raise DataError(f"In {node.label}, %in% takes a list of values, as in c('a', 'b').")
    if isinstance(right, Factor) and not isinstance(left, Factor):
        left, right = right, left
    if isinstance(left, Factor):
        return _compare_levels(node, left, right)
    left, right = _date_or_itself(left, node), _date_or_itself(right, node)
    right = as_number(right, right_node.label) if symbol == "%in%" else _operand(right, right_node)
    return OPERATORS[symbol](_operand(left, left_node), right)


def _date_or_itself(value: Any, node: Node) -> Any:
    if not isinstance(value, str):
        return value
    if value[4:5] != "-":  # NumPy would read "12" as a year
        raise DataError(f"{node.label} compares a number with text that is not a date like '2020-01-31'.")
    with _naming(node):
        return np.datetime64(value)


def _compare_levels(node: Node, left: Factor, right: Any) -> Any:
    is_equality = node.kind in ("==", "!=", "%in%")
    wanted = right if isinstance(right, tuple) and node.kind == "%in%" else (right,)
    if is_equality and isinstance(right, Factor):
        equal = np.array(left.levels, dtype=object)[left.codes] == np.array(right.levels, dtype=object)[right.codes]
    elif is_equality and all(isinstance(v, str if isinstance(left.levels[0], str) else float | bool) for v in wanted):
        equal = np.array([level in wanted for level in left.levels])[left.codes]
    else:
        if left.guessed:
            refuse_mistyped_text(left.counts(), node.args[0].label, may_be_factor=False)
        raise DataError(f"{node.label}: a factor is compared by ==, != or %in% with levels like {left.levels[0]!r}.")
    return ~equal if node.kind == "!=" else equal
