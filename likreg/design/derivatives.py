"""How a block's design columns and offsets change with one variable. Only the terms that it enters are rebuilt."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from likreg.design.contrasts import Design, Term, build, describe
from likreg.design.matrix import Matrix
from likreg.formula.bases import Spline
from likreg.formula.expressions import State, evaluate, number
from likreg.formula.parser import Node
from likreg.formula.penalised_splines import PenalisedSpline
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.slopes import derivative
from likreg.tables.columns import Factor, as_number, level_label
from likreg.tables.model_frame import Frame


class Increment(NamedTuple):
    """An addition to one formula's design: `matrix`, of shape (n, len(columns)), to `columns`, and `offset`."""

    formula: int
    columns: Array
    matrix: Matrix
    offset: Array = 0.0


class FocalVariable(NamedTuple):
    """A numeric variable; or with `levels` a factor, which is a variable or an expression such as `I(x > 0)`."""

    subject: str | Node
    levels: tuple[Any, ...] | None = None

    @property
    def labels(self) -> list[str]:
        name = self.subject if isinstance(self.subject, str) else self.subject.label
        return [name] if self.levels is None else [f"{name}[T.{level_label(level)}]" for level in self.levels[1:]]

    def enters(self, node: Node) -> bool:
        return self.subject in node.names if isinstance(self.subject, str) else node == self.subject


# For a numeric variable, one list: the derivative of the designs; or none, where that is infinite.
# For a factor, the terms that it enters: first as observed, and then with every row at each level in turn.
BlockIncrements = Callable[[FocalVariable], Iterator[list[Increment]]]


def focal_variables(designs: Sequence[Design]) -> list[FocalVariable]:
    """Each variable of the designs, and each factor that is made from numbers, whose steps have no derivative."""
    variables = {name: levels for design in designs for name, levels in design.variables.items()}
    parts = [part for design in designs for term in design.terms for part in term.parts]
    nodes = [part.node for part in parts if part.levels is None] + [node for d in designs for node in d.offsets]
    continuous = {name for node in nodes for name in node.names}
    found = [FocalVariable(name, levels) for name, levels in variables.items() if levels or name in continuous]
    numeric = {name for name, levels in variables.items() if levels is None}
    steps = {part.node: part.levels for part in parts if part.levels and numeric.intersection(part.node.names)}
    return found + [FocalVariable(node, levels) for node, levels in steps.items()]


@dataclass(frozen=True, eq=False)
class RawBlock:
    """A block's raw variables in `frame`, with what `build` needs to encode them again when one is changed."""

    designs: Sequence[Design]
    state: State
    n_training: int
    frame: Frame

    def increments(self, focal: FocalVariable) -> Iterator[list[Increment]]:
        """See `BlockIncrements`."""
        if focal.levels is not None:
            yield from (self.at_level(focal, code) for code in (None, *range(len(focal.levels))))
        elif (increments := self.derivative(focal)) is not None:
            yield increments

    def at_level(self, focal: FocalVariable, code: int | None) -> list[Increment]:
        """The terms that a factor enters, with every row at one level; or for no `code`, as they were observed."""
        frame, levels = self.frame, focal.levels or ()
        if code is not None:
            value: Any = Factor(np.full(len(frame), code), levels, declared=True)
            if isinstance(focal.subject, Node):
                frame = replace(frame, computed={focal.subject: value})
            else:
                if not isinstance(frame.variables[focal.subject], Factor):
                    value = pd.Index(levels).values[value.codes]
                frame = self._with(focal.subject, value)
        increments = []
        for formula, design in enumerate(self.designs):
            terms = [term for term in design.terms if any(focal.enters(part.node) for part in term.parts)]
            offset = sum(number(node, frame, self.state) for node in design.offsets if focal.enters(node))
            increments.append(self._increment(formula, terms, frame, offset))
        return increments

    def derivative(self, focal: FocalVariable) -> list[Increment] | None:
        """The derivative of the designs in a numeric variable, by the product rule; None if it is infinite."""
        name, increments = str(focal.subject), []
        x = as_number(self.frame.variables[name], name)

        def differentiate(node: Node) -> Floats:
            if node.kind == "name":
                return np.ones(len(x))
            if isinstance(spline := self.state.get(node), Spline | PenalisedSpline):
                return spline.slopes(number(node.args[0], self.frame, self.state)) * differentiate(node.args[0])
            return derivative(lambda moved: number(node, self._with(name, moved), self.state), x)

        for formula, design in enumerate(self.designs):
            offset = sum(differentiate(node) for node in design.offsets if focal.enters(node))
            nodes = {part.node: None for term in design.terms for part in term.parts if not part.levels}
            derivatives = {node: differentiate(node) for node in nodes if focal.enters(node)}
            if not all(np.isfinite(values).all() for values in (offset, *derivatives.values())):
                return None
            increments.append(self._increment(formula, [], self.frame, offset))
            for node, values in derivatives.items():
                terms = [term for term in design.terms if any(part.node == node for part in term.parts)]
                computed = {p.node: evaluate(p.node, self.frame, self.state) for term in terms for p in term.parts}
                computed[node] = values
                increments.append(self._increment(formula, terms, replace(self.frame, variables={}, computed=computed)))
        return increments

    def _with(self, name: str, values: Any) -> Frame:
        return replace(self.frame, variables=self.frame.variables | {name: values}, computed={})

    def _increment(self, formula: int, terms: list[Term], frame: Frame, offset: Array = 0.0) -> Increment:
        if not terms:
            return Increment(formula, np.zeros(0, dtype=int), Matrix(np.zeros((len(frame), 0))), offset)
        design = describe(tuple(term.parts for term in terms), False, (), {})
        matrix = build(design, frame, self.state, self.n_training)
        return Increment(formula, np.r_[tuple(term.columns for term in terms)], matrix, offset)
