"""Everything learnt from the training rows, and how it turns any rows into numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows, stored_bytes
from likreg.design.contrasts import Coding, Design, build, code, describe, stored_width
from likreg.errors import DataError
from likreg.formula.expressions import State, evaluate, finite_number, learn
from likreg.formula.functions import FACTORS
from likreg.formula.parser import Node, name_node
from likreg.formula.response import Response, response_counts, settle_response
from likreg.formula.specification import Specification
from likreg.formula.transforms import Transform
from likreg.limits import MAX_ID_LEVELS
from likreg.tables.columns import Factor, as_factor, as_number, kind_of
from likreg.tables.levels import LevelCounts
from likreg.tables.model_frame import WEIGHTS, Frame, read_columns, select
from likreg.tables.table import Table

Summed = Callable[[Callable[[Frame], Any]], Any]  # adds up a function over the partitions that have rows


@dataclass(frozen=True, eq=False)
class FormulaEncoder:
    """A specification with its levels and transforms fixed."""

    spec: Specification
    response: Response
    designs: tuple[Design, ...]
    codings: tuple[Coding, ...]
    state: State
    kinds: Mapping[str, str]  # of the variables
    n_rows: int

    @functools.cached_property
    def n_bytes(self) -> int:
        """About what the training rows take, once built."""
        widths = (stored_width(d, c, self.n_rows) for d, c in zip(self.designs, self.codings, strict=True))
        return stored_bytes(self.n_rows, widths)

    def rows(self, frame: Frame, *, with_response: bool = True) -> Rows:
        """The frame as numbers."""
        spec, is_empty = self.spec, not len(frame)

        def offset(nodes: tuple[Node, ...]) -> Any:
            return sum((finite_number(node, frame, self.state) for node in nodes if not is_empty), np.zeros(len(frame)))

        columns = {key: np.array(frame.number(name)) for key, name in spec.columns.items() if name in frame.variables}
        y = None
        if spec.has_trials and all(name in frame.variables for name in spec.response_variables):
            successes, columns["weights"] = (np.empty(0), np.empty(0)) if is_empty else spec.counts(frame)
            y = successes / columns["weights"] if with_response else None
        elif with_response:
            y = np.empty(0) if is_empty else self.response.numbers(evaluate(spec.left, frame, self.state), frame)
        matrices = (
            build(d, c, frame, self.state, self.n_rows) for d, c in zip(self.designs, self.codings, strict=True)
        )
        offsets = tuple(offset(expansion.offsets) if expansion.offsets else None for expansion in spec.expansions)
        return Rows(y, tuple(matrices), offsets, columns, frame.freq, frame.position, frame.table)

    def new_rows(self, new: Any, need_columns: bool, need_response: bool) -> tuple[Rows, pd.Index]:
        spec, table = self.spec, Table(new)
        if need_columns and spec.weights == WEIGHTS:
            raise DataError("New rows need their weights. Fit with weights='name' of a column that `new` has too.")
        needed = [*spec.predictors, *(spec.columns.values() if need_columns else ())]
        if need_response or (need_columns and spec.has_trials):
            needed += spec.response_variables
        optional = [name for name in spec.columns.values() if name in table.keys and name not in needed]
        variables, missing = read_columns({name: table.column(name) for name in needed + optional}, table.n_rows)
        for name in optional:
            variables[name] = np.where(missing.pop(name, False), np.nan, as_number(variables[name], name))
        frame = select(Frame(variables, np.arange(table.n_rows), table), missing)
        for name in needed:
            kind = kind_of(variables[name])
            if len(frame) and kind in ("date", "duration") and self.kinds[name] not in (kind, "factor"):
                raise DataError(f"Column {name!r} holds {kind}s, but held {self.kinds[name]}s when it was fitted.")
        if spec.weights in frame.variables:
            weights = frame.number(spec.weights)
            frame.refuse((weights < 0) | np.isinf(weights), f"The weight {spec.weights!r} is negative or infinite")
        if need_response and spec.has_trials and len(frame):
            frame = frame.where(spec.counts(frame)[1] > 0)
        return self.rows(frame, with_response=need_response), table.index

    def variables_at(self, rows: Rows) -> dict[str, Any]:
        """The raw variables: factors as categoricals, and other times and numbers as float64."""
        factors = {name: lv for design in self.designs for name, lv in design.variables.items() if lv is not None}
        names = [name for name in self.spec.variables if name in rows.table.keys]
        variables, _ = read_columns({name: rows.table.column(name) for name in names}, rows.table.n_rows)
        for name, values in variables.items():
            values = values[rows.position]
            if isinstance(values, Factor):
                levels = factors.get(name) or LevelCounts.of(values).levels(name)
                values = pd.Categorical.from_codes(values.coded_as(levels, name), levels)
            elif name not in factors and kind_of(values) != "logical":
                values = as_number(values, name)
            variables[name] = values
        return variables


def learn_encoder(spec: Specification, summed: Summed) -> FormulaEncoder:
    """Fix transforms, then levels, from summaries that add over partitions."""
    state: dict[Node, Transform] = {}
    for call in spec.transforms:
        state[call] = learn(call, functools.partial(_total, summed, call.args[0], dict(state)))
    survey: _Survey = summed(functools.partial(_survey, spec, state))
    n_rows, factor_counts = survey.n_rows, survey.factor_counts

    levels = {node: _levels(node, factor_counts[node], n_rows) for node in spec.expressions if node in factor_counts}
    by_variable = {node.value: factor_counts[node].levels(node.label) for node in factor_counts if node.kind == "name"}
    by_variable |= {name: levels[node] for node in levels if (name := _factor_of(node))}
    designs, codings = [], []
    for i, (expansion, names) in enumerate(zip(spec.expansions, spec.design_variables, strict=True)):
        is_implied = i == 0 and not spec.intercept
        codings.append(code(expansion, levels, survey.widths, expansion.intercept or is_implied))
        variables = {name: by_variable.get(name) for name in names}
        designs.append(
            describe(codings[-1], expansion.intercept and not is_implied, bool(expansion.offsets), variables)
        )
    response = settle_response(survey.response, spec.kind, spec.left.label)
    return FormulaEncoder(spec, response, tuple(designs), tuple(codings), state, survey.kinds, n_rows)


def _total(summed: Summed, column: Node, state: State, summary: Callable[..., Any]) -> Any:
    def summarise(frame: Frame) -> Any:
        return summary(finite_number(column, frame, state), np.ones(len(frame)) if frame.freq is None else frame.freq)

    return summed(summarise)


@dataclass(frozen=True)
class _Survey:
    n_rows: int
    kinds: dict[str, str]
    widths: dict[Node, int]
    factor_counts: dict[Node, LevelCounts]
    response: LevelCounts | None

    def __add__(self, later: _Survey) -> _Survey:
        if mixed := sorted(node.label for node in self.factor_counts.keys() ^ later.factor_counts.keys()):
            raise DataError(f"{mixed[0]} is a factor in some partitions and numeric in others.")
        factor_counts = {
            node: level_counts + later.factor_counts[node] for node, level_counts in self.factor_counts.items()
        }
        ours, theirs = self.response, later.response
        response = ours + theirs if ours and theirs else ours or theirs
        return _Survey(self.n_rows + later.n_rows, self.kinds, self.widths, factor_counts, response)


def _survey(spec: Specification, state: State, frame: Frame) -> _Survey:
    kinds = {name: kind_of(values) for name, values in frame.variables.items()}
    widths, factor_counts = {}, {}
    for node in spec.expressions:
        value = evaluate(node, frame, state)
        if kind_of(value) in ("factor", "logical"):
            factor_counts[node] = LevelCounts.of(as_factor(value)).require_few(node.label)
            continue
        widths[node] = len(value) if value.ndim == 2 else 1
        if node.kind not in ("name", "call"):  # a comparison, which is numeric only where it met a NaN
            frame.require_finite(value, node.label)
    covered = {_factor_of(node) for node in factor_counts}
    for name in spec.predictors:
        if name not in covered and kinds[name] in ("factor", "logical"):
            factor_counts[name_node(name)] = LevelCounts.of(as_factor(frame.variables[name]))
    value = None if spec.has_trials else evaluate(spec.left, frame, state)
    response = None if value is None else response_counts(value, spec.kind, spec.left.label, frame)
    return _Survey(len(frame), kinds, widths, factor_counts, response)


def _levels(node: Node, level_counts: LevelCounts, n_rows: int) -> tuple[Any, ...]:
    level_counts.require_categories(node.label)
    levels = level_counts.levels(node.label)
    if len(levels) == 1 and isinstance(levels[0], bool):
        return (False, True)
    if len(levels) == 1:
        raise DataError(f"{node.label} has only one level, {levels[0]!r}, in the rows used. Leave it out.")
    if len(levels) == n_rows > MAX_ID_LEVELS:
        raise DataError(
            f"{node.label} has a level for each of its {n_rows:,} rows, so it identifies them. Leave it out. "
            f"The limit for such a factor is {MAX_ID_LEVELS:,} levels."
        )
    return levels


def _factor_of(node: Node) -> str | None:
    """The column whose values are the levels of this expression, if there is one."""
    while node.kind == "call" and node.value in FACTORS:
        node = node.args[0]
    return node.value if node.kind == "name" else None
