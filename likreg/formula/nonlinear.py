"""The right side of a nonlinear formula: an arithmetic expression in parameters and columns, as in R's nls."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from likreg.errors import DataError, suggestion
from likreg.formula.arithmetic import Tree, degree, operation
from likreg.formula.expressions import CONSTANTS, LEARNERS, check_calls, number, split_arguments
from likreg.formula.parser import Node, parse_expression
from likreg.limits import MAX_CURVE_PARAMETERS
from likreg.tables.model_frame import Frame

_ZEROS = parse_expression("0")
_KEYWORDS = ("y", "base", "exponent", "yes", "no")  # of the functions that take several arguments, in their order


@dataclass(frozen=True)
class Curve:
    """f(x; phi), the value that a nonlinear formula gives the first parameter of a family.

    Attributes:
        names: The parameters phi, in order.
        tree: f, as operations on those and on the `parts`.
        parts: The largest expressions that read the data and no parameter. Each is computed once, as a column.
    """

    names: tuple[str, ...]
    tree: Tree
    parts: tuple[Node, ...] = field(compare=False)

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        """The parameters' names in a family's functions. The space keeps them apart from the family's own."""
        return tuple(f"curve {name}" for name in self.names)

    @cached_property
    def columns(self) -> dict[str, Node]:
        """The parts, by their keywords in a family's functions."""
        return {f"part {k}": part for k, part in enumerate(self.parts)}

    @cached_property
    def linear(self) -> list[int]:
        """The positions of some parameters in which f is linear, given the others."""
        found: list[int] = []
        for k in range(len(self.names)):
            found += [k] * (degree(self.tree, [*found, k]) == 1)
        return found


def curve_parameters(
    sides: Sequence[tuple[Node, Node]], columns: Collection[str], start: Sequence[str], fixed: Sequence[str]
) -> tuple[str, ...]:
    """The names on the main right side that have a value in `start` or `fixed`. If `start` has none, it is linear."""
    free = {name for name in sides[0][1].names if name not in columns} - {"."}
    targets = [target.value for target, _ in sides[1:]]

    def among(labels: Sequence[str]) -> list[str]:
        return [name for label in labels if (name := parameter_of(label, free, targets)) is not None]

    return tuple(dict.fromkeys([*among(start), *among(fixed)])) if among(start) else ()


def parameter_of(label: str, names: Collection[str], targets: Iterable[str]) -> str | None:
    """Which of `names` a label belongs to: itself, or one with a formula, as "Vm.Intercept" does to Vm."""
    return label if label in names else next((t for t in targets if t in names and label.startswith(f"{t}.")), None)


def curve_of(right: Node, names: tuple[str, ...], columns: Collection[str], start: Sequence[str]) -> Curve:
    """Check the expression, and separate what depends on the parameters `names` from what does not."""
    if len(names) > MAX_CURVE_PARAMETERS:
        raise DataError(
            f"The formula has {len(names)} parameters, past the limit of {MAX_CURVE_PARAMETERS}. To let one vary by "
            "group, give it a formula of its own, as in 'Vm ~ group'."
        )
    check_calls(right)
    for name in right.names:
        if name in start and name in columns:
            raise DataError(f"{name} is in start, but is also a column of the table. Give the parameter another name.")
        if not (name in names or name in columns or name in CONSTANTS):
            hint = suggestion(name, [*columns, *(label for label in start if label not in names)])
            raise DataError(f"{name!r} is neither a column of the table nor a parameter in start.{hint}")
    parts: dict[Node, int] = {}

    def tree(node: Node) -> Tree:
        if node.kind == "name" and node.value in names:
            return "parameter", names.index(node.value)
        if not any(name in names for name in node.names):
            if any(name in columns for name in node.names):
                return "column", parts.setdefault(node, len(parts))
            return "number", float(number(node, Frame({}, np.arange(1), None), {})[0])
        if node.kind == "group":
            return tree(node.args[0])
        is_call = node.kind == "call"
        positional, named = split_arguments(node, node.args) if is_call else (list(node.args), {})
        arguments = [] if node.value in LEARNERS else [*positional, *(named[key] for key in _KEYWORDS if key in named)]
        if (found := operation(node.value if is_call else node.kind, [tree(arg) for arg in arguments])) is None:
            raise DataError(f"{node.label} has no derivative in its parameters, so it can be applied only to columns.")
        return found

    root = tree(right)
    if not parts:  # so that it still has a value for each row
        root, parts = ("sum", root, ("column", 0)), {_ZEROS: 0}
    return Curve(names, root, tuple(parts))
