"""How a block's design columns and offsets change with one variable. Only the terms that it enters are rebuilt."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from likreg.design.contrasts import build, describe
from likreg.design.encoder import Recipe
from likreg.design.matrix import Matrix
from likreg.formula.expressions import evaluate
from likreg.formula.parser import Node
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.differences import derivative
from likreg.tables.columns import Factor, as_number, spelling
from likreg.tables.model_frame import Frame


class Piece(NamedTuple):
    """Some columns of one formula's design, and a part of its offset. Pieces add."""

    formula: int
    columns: Array
    matrix: Matrix
    offset: Array = 0.0


class Cause(NamedTuple):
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


def causes(recipe: Recipe) -> list[Cause]:
    """Each variable of the formulas, and each factor that is made from numbers, whose steps have no slope."""
    variables = {name: levels for design in recipe.designs for name, levels in design.variables.items()}
    parts = [part for coding in recipe.codings for parts in coding for part in parts]
    smooth = [part.node for part in parts if part.levels is None]
    smooth += [node for expansion in recipe.spec.expansions for node in expansion.offsets]
    found = [
        Cause(name, levels) for name, levels in variables.items() if levels or any(name in _names(n) for n in smooth)
    ]
    numeric = {name for name, levels in variables.items() if levels is None}
    steps = {part.node: part.levels for part in parts if part.levels and _names(part.node) & numeric}
    return found + [Cause(node, levels) for node, levels in steps.items()]


@dataclass(frozen=True, eq=False)
class Block:
    """The raw variables of some rows, to be changed one at a time."""

    recipe: Recipe
    frame: Frame

    def at_level(self, cause: Cause, code: int | None) -> list[Piece]:
        """The terms that a factor enters, with every row at one level; or for no `code`, as they were observed."""
        frame, levels = self.frame, cause.levels or ()
        if code is not None:
            value: Any = Factor(np.full(len(frame), code), levels, declared=True)
            if isinstance(cause.subject, Node):
                frame = replace(frame, computed={cause.subject: value})
            else:
                if not isinstance(frame.variables[cause.subject], Factor):
                    value = pd.Index(levels).values[value.codes]
                frame = self._with(cause.subject, value)
        pieces = []
        for formula, coding in enumerate(self.recipe.codings):
            terms = [k for k, parts in enumerate(coding) if any(cause.enters(part.node) for part in parts)]
            offset = sum(self._number(node, frame) for node in self._offsets(formula, cause))
            pieces.append(self._piece(formula, terms, frame, offset))
        return pieces

    def derivative(self, cause: Cause) -> list[Piece] | None:
        """The derivative of the designs in a numeric variable, by the product rule; None if it is infinite."""
        name, pieces = str(cause.subject), []
        x = as_number(self.frame.variables[name], name)

        def slope(node: Node) -> Floats:
            if node.kind == "name":
                return np.ones(len(x))
            return derivative(lambda moved: self._number(node, self._with(name, moved)), x)

        for formula, coding in enumerate(self.recipe.codings):
            offset = sum(slope(node) for node in self._offsets(formula, cause))
            nodes = {part.node: None for parts in coding for part in parts if not part.levels}
            slopes = {node: slope(node) for node in nodes if cause.enters(node)}
            if not all(np.isfinite(values).all() for values in (offset, *slopes.values())):
                return None
            pieces.append(self._piece(formula, [], self.frame, offset))
            for node, values in slopes.items():
                terms = [k for k, parts in enumerate(coding) if any(part.node == node for part in parts)]
                others = {part.node for k in terms for part in coding[k]}
                computed = {other: evaluate(other, self.frame, self.recipe.state) for other in others} | {node: values}
                pieces.append(self._piece(formula, terms, replace(self.frame, variables={}, computed=computed)))
        return pieces

    def _with(self, name: str, values: Any) -> Frame:
        return replace(self.frame, variables=self.frame.variables | {name: values}, computed={})

    def _number(self, node: Node, frame: Frame) -> Floats:
        return as_number(evaluate(node, frame, self.recipe.state), node.label)

    def _offsets(self, formula: int, cause: Cause) -> list[Node]:
        return [node for node in self.recipe.spec.expansions[formula].offsets if cause.enters(node)]

    def _piece(self, formula: int, terms: list[int], frame: Frame, offset: Array = 0.0) -> Piece:
        if not terms:
            return Piece(formula, np.zeros(0, dtype=int), Matrix(np.zeros((len(frame), 0))), offset)
        coding = tuple(self.recipe.codings[formula][k] for k in terms)
        matrix = build(describe(coding, False, False, {}), coding, frame, self.recipe.state, self.recipe.n_rows)
        return Piece(
            formula, np.r_[tuple(self.recipe.designs[formula].terms[k].columns for k in terms)], matrix, offset
        )


def block_of(recipe: Recipe, variables: Mapping[str, Any], position: Array, table: Any) -> Block:
    return Block(recipe, Frame({name: values[position] for name, values in variables.items()}, position, table))
