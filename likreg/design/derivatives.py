"""How a block's design columns and offsets change with one variable. Only the terms that it enters are rebuilt."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from likreg.design.contrasts import build, describe
from likreg.design.encoder import FormulaEncoder
from likreg.design.matrix import Matrix
from likreg.formula.expressions import evaluate
from likreg.formula.parser import Node
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.differences import derivative
from likreg.tables.columns import Factor, as_number, spelling
from likreg.tables.model_frame import Frame


class Increment(NamedTuple):
    """Some columns of one formula's design, and a part of its offset. Pieces add."""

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
        return [name] if self.levels is None else [f"{name}[T.{spelling(level)}]" for level in self.levels[1:]]

    def enters(self, node: Node) -> bool:
        return self.subject in _names(node) if isinstance(self.subject, str) else node == self.subject


def _names(node: Node) -> set[str]:
    return {inner.value for inner in node.walk() if inner.kind == "name"}


def focal_variables(encoder: FormulaEncoder) -> list[FocalVariable]:
    """Each variable of the formulas, and each factor that is made from numbers, whose steps have no slope."""
    variables = {name: levels for design in encoder.designs for name, levels in design.variables.items()}
    parts = [part for coding in encoder.codings for parts in coding for part in parts]
    smooth = [part.node for part in parts if part.levels is None]
    smooth += [node for expansion in encoder.spec.expansions for node in expansion.offsets]
    found = [
        FocalVariable(name, levels)
        for name, levels in variables.items()
        if levels or any(name in _names(n) for n in smooth)
    ]
    numeric = {name for name, levels in variables.items() if levels is None}
    steps = {part.node: part.levels for part in parts if part.levels and _names(part.node) & numeric}
    return found + [FocalVariable(node, levels) for node, levels in steps.items()]


@dataclass(frozen=True, eq=False)
class RawBlock:
    """The raw variables of some rows, to be changed one at a time."""

    encoder: FormulaEncoder
    frame: Frame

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
        for formula, coding in enumerate(self.encoder.codings):
            terms = [k for k, parts in enumerate(coding) if any(focal.enters(part.node) for part in parts)]
            offset = sum(self._number(node, frame) for node in self._offsets(formula, focal))
            increments.append(self._increment(formula, terms, frame, offset))
        return increments

    def derivative(self, focal: FocalVariable) -> list[Increment] | None:
        """The derivative of the designs in a numeric variable, by the product rule; None if it is infinite."""
        name, increments = str(focal.subject), []
        x = as_number(self.frame.variables[name], name)

        def slope(node: Node) -> Floats:
            if node.kind == "name":
                return np.ones(len(x))
            return derivative(lambda moved: self._number(node, self._with(name, moved)), x)

        for formula, coding in enumerate(self.encoder.codings):
            offset = sum(slope(node) for node in self._offsets(formula, focal))
            nodes = {part.node: None for parts in coding for part in parts if not part.levels}
            slopes = {node: slope(node) for node in nodes if focal.enters(node)}
            if not all(np.isfinite(values).all() for values in (offset, *slopes.values())):
                return None
            increments.append(self._increment(formula, [], self.frame, offset))
            for node, values in slopes.items():
                terms = [k for k, parts in enumerate(coding) if any(part.node == node for part in parts)]
                others = {part.node for k in terms for part in coding[k]}
                computed = {other: evaluate(other, self.frame, self.encoder.state) for other in others} | {node: values}
                increments.append(self._increment(formula, terms, replace(self.frame, variables={}, computed=computed)))
        return increments

    def _with(self, name: str, values: Any) -> Frame:
        return replace(self.frame, variables=self.frame.variables | {name: values}, computed={})

    def _number(self, node: Node, frame: Frame) -> Floats:
        return as_number(evaluate(node, frame, self.encoder.state), node.label)

    def _offsets(self, formula: int, focal: FocalVariable) -> list[Node]:
        return [node for node in self.encoder.spec.expansions[formula].offsets if focal.enters(node)]

    def _increment(self, formula: int, terms: list[int], frame: Frame, offset: Array = 0.0) -> Increment:
        if not terms:
            return Increment(formula, np.zeros(0, dtype=int), Matrix(np.zeros((len(frame), 0))), offset)
        coding = tuple(self.encoder.codings[formula][k] for k in terms)
        matrix = build(describe(coding, False, False, {}), coding, frame, self.encoder.state, self.encoder.n_rows)
        return Increment(
            formula, np.r_[tuple(self.encoder.designs[formula].terms[k].columns for k in terms)], matrix, offset
        )


def block_of(encoder: FormulaEncoder, variables: Mapping[str, Any], position: Array, table: Any) -> RawBlock:
    return RawBlock(encoder, Frame({name: values[position] for name, values in variables.items()}, position, table))
