"""The encoder for formulas: what it learns from the training rows, and how it turns any rows into numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows, stored_bytes
from likreg.design.contrasts import Design, code, describe
from likreg.design.derivatives import BlockIncrements, RawBlock
from likreg.design.grouped import AbsorbedFactor, GroupedDesign, GroupLevels, without
from likreg.design.protocol import all_designs
from likreg.design.smooths import matrix_of, n_stored, with_smooths
from likreg.errors import DataError
from likreg.formula.expressions import State, evaluate, finite_number, learn, number
from likreg.formula.functions import FACTORS
from likreg.formula.parser import Node, name_node
from likreg.formula.response import Response
from likreg.formula.specification import Specification
from likreg.formula.transforms import Transform
from likreg.limits import MAX_ID_LEVELS
from likreg.tables.columns import Factor, as_factor, as_number, kind_of
from likreg.tables.levels import LevelCounts
from likreg.tables.model_frame import AS_ARRAYS, WEIGHTS, Frame, read_table, select
from likreg.tables.table import Table

FrameSum = Callable[[Callable[[Frame], Any]], Any]  # sums a function over the partitions that have rows


@dataclass(frozen=True, eq=False)
class FormulaEncoder:
    """The `Encoder` for formulas: a specification with its levels and transforms fixed.

    Attributes:
        spec: The parsed formulas.
        response: The specification's, with its levels.
        designs: The columns of each formula.
        state: The learnt transform for each call such as `scale(x)`.
        kinds: The `kind_of` each raw variable in training.
        n_rows: The number of training rows.
        grouped: The columns and levels of each random-effects term.
        absorbed: The factors after the main formula's bar, the one with most levels first.
        sampling_mean: The mean of the training rows' sampling weights, if they have any.
    """

    spec: Specification
    response: Response
    designs: tuple[Design, ...]
    state: State
    kinds: Mapping[str, str]
    n_rows: int
    grouped: tuple[GroupedDesign, ...] = ()
    absorbed: tuple[AbsorbedFactor, ...] = field(default=(), kw_only=True)
    sampling_mean: float | None = field(default=None, kw_only=True)

    @functools.cached_property
    def n_bytes(self) -> int:
        """About what the training rows take, once built."""
        widths = [n_stored(design, self.n_rows) for design in self.designs]
        return stored_bytes(self.n_rows, [*widths, *(len(each.design.labels) for each in self.grouped)])

    @property
    def has_array_weights(self) -> bool:
        return any(name in AS_ARRAYS for name in (self.spec.weights, self.spec.freq, self.spec.sampling))

    def fit_arguments(self, new: Any) -> tuple[Any, Any, str | None, str | None]:
        return self.spec.formulas, new, self.spec.weights, self.spec.freq

    def rows(self, frame: Frame, *, with_response: bool = True) -> Rows:
        """The frame as numbers."""
        spec, n = self.spec, len(frame)

        def offset(nodes: tuple[Node, ...]) -> Any:
            return sum((finite_number(node, frame, self.state) for node in nodes if n), np.zeros(n)) if nodes else None

        columns = {key: frame.kept(frame.number(name)) for key, name in spec.columns.items() if name in frame.variables}
        for key, part in spec.curve.columns.items() if spec.curve else ():  # they may be infinite, as log(0) is
            columns[key] = frame.kept(number(part, frame, self.state)) if n else np.zeros(0)
        can_supply = self.response.supplies and all(name in frame.variables for name in spec.response_variables)
        y, supplied = self.response.encode(frame, self.state) if with_response or can_supply else (None, {})
        y = y if with_response else None
        matrices = tuple(matrix_of(design, frame, self.state, self.n_rows) for design in self.designs)
        offsets = tuple(offset(design.offsets) for design in self.designs)
        grouped = tuple(each.encode(frame, self.state, self.n_rows) for each in self.grouped)
        freq = frame.freq
        if self.sampling_mean and spec.sampling in frame.variables:
            freq = frame.number(spec.sampling) / self.sampling_mean
        absorbed = tuple(each.encode(frame, self.state) for each in self.absorbed)
        return Rows(
            y,
            matrices,
            offsets,
            columns | supplied,
            freq,
            frame.position,
            frame.table,
            None,
            grouped,
            absorbed=absorbed,
        )

    def new_rows(self, new: Any, need_columns: bool = False, need_response: bool = False) -> tuple[Rows, pd.Index]:
        spec, table = self.spec, Table(new)
        if need_columns and spec.weights == WEIGHTS:
            raise DataError("New rows need their weights. Fit with weights='name' of a column that `new` has too.")
        needed = [*spec.predictors, *(spec.columns.values() if need_columns else ())]
        if need_response or (need_columns and "weights" in self.response.supplies):
            needed += spec.response_variables
        optional = [name for name in spec.columns.values() if name in table.keys and name not in needed]
        groups = [name for name in spec.grouping_variables if name in table.keys and name not in needed]
        variables, missing = read_table(table, needed + optional + groups)
        for name in missing.keys() & groups:  # only some predictions need the level
            variables[name] = without(variables[name], missing.pop(name))
        for name in optional:
            variables[name] = np.where(missing.pop(name, False), np.nan, as_number(variables[name], name))
        self.response.keep_missing(variables, missing, spec.explanatory)
        frame = select(Frame(variables, np.arange(table.n_rows), table), missing)
        for name in needed:
            kind = kind_of(variables[name])
            if len(frame) and kind in ("date", "duration") and self.kinds[name] not in (kind, "factor"):
                raise DataError(f"Column {name!r} holds {kind}s, but held {self.kinds[name]}s when it was fitted.")
        if spec.weights in frame.variables:
            frame.require_weights(frame.number(spec.weights), f"The weight {spec.weights!r}")
        frame = self.response.informative(frame) if need_response else frame
        return self.rows(frame, with_response=need_response), table.index

    def variables_at(self, rows: Rows) -> dict[str, Any]:
        factors = {name: lv for design in self.designs for name, lv in design.variables.items() if lv is not None}
        variables, _ = read_table(rows.table, [name for name in self.spec.variables if name in rows.table.keys])
        for name, values in variables.items():
            values = values[rows.position]
            if isinstance(values, Factor):
                levels = factors.get(name) or LevelCounts.of(values).levels(name)
                values = pd.Categorical.from_codes(values.coded_as(levels, name), levels)
            elif name not in factors and kind_of(values) != "logical":
                values = as_number(values, name)
            variables[name] = values
        return variables

    def increments(self, in_memory: Rows | None) -> Callable[[Rows], BlockIncrements]:
        frame_of, designs = frames_of(self, in_memory), all_designs(self)
        return lambda rows: RawBlock(designs, self.state, self.n_rows, frame_of(rows)).increments


def frames_of(encoder: Any, in_memory: Rows | None) -> Callable[[Rows], Frame]:
    """The raw variables at a block of training rows. Pass `source.rows`, which are then read once for all blocks."""
    names = encoder.spec.predictors
    shared = None if in_memory is None else read_table(in_memory.table, names)[0]

    def of_block(rows: Rows) -> Frame:
        variables = shared or read_table(rows.table, names)[0]
        return Frame({name: variables[name][rows.position] for name in names}, rows.position, rows.table)

    return of_block


def learn_encoder(spec: Specification, frame_sum: FrameSum) -> FormulaEncoder:
    """Fix transforms, then levels, from summaries that add over partitions."""
    state: dict[Node, Transform] = {}
    for call in spec.transforms:
        state[call] = learn(call, functools.partial(_column_sum, frame_sum, call.args[0], dict(state)))
    summary: _Summary = frame_sum(functools.partial(_summarise, spec, state))
    n_rows, factor_counts = summary.n_rows, summary.factor_counts

    levels = {node: _levels_of(node, factor_counts[node], n_rows) for node in spec.expressions if node in factor_counts}
    by_variable = {node.value: factor_counts[node].levels(node.label) for node in factor_counts if node.kind == "name"}
    by_variable |= {name: levels[node] for node in levels if (name := factor_of(node))}
    response, groups = spec.response.with_levels(summary.response), summary.groups.in_order()
    encoder = encoder_of(spec, response, state, levels, summary.widths, by_variable, groups, summary.kinds, n_rows)
    if (sampling := spec.sampling) is None:
        return encoder
    return replace(encoder, sampling_mean=frame_sum(lambda frame: float(np.sum(frame.number(sampling) / n_rows))))


def encoder_of(
    spec: Specification,
    response: Response,
    state: State,
    levels: Mapping[Node, tuple[Any, ...]],
    widths: Mapping[Node, int],
    by_variable: Mapping[str, tuple[Any, ...] | None],
    group_levels: list[pd.Index],
    kinds: Mapping[str, str],
    n_rows: int,
) -> FormulaEncoder:
    """Code the terms, given the `levels` or `widths` of their expressions, and the levels of variables and groups."""
    designs = []
    for i, (expansion, names) in enumerate(zip(spec.expansions, spec.design_variables, strict=True)):
        is_implied = i == 0 and bool(spec.absorbed or not spec.intercept)  # by the effects, or the family's intercepts
        coding = code(expansion, levels, widths, expansion.intercept or is_implied)
        variables = {name: by_variable.get(name) for name in names}
        designs.append(describe(coding, expansion.intercept and not is_implied, expansion.offsets, variables))
        designs[-1] = with_smooths(designs[-1], expansion.smooths, state, levels, widths)
    grouped = []
    for term, groups in zip(spec.grouped, group_levels, strict=False):
        coding = code(term.columns, levels, widths, term.columns.intercept)
        variables = {name: by_variable.get(name) for name in _read_by(term.columns.expressions, spec.effect_variables)}
        design = describe(coding, term.columns.intercept, (), variables)
        grouped.append(GroupedDesign(term, design, groups, _read_by(term.grouping, spec.grouping_variables)))
    factors = [
        AbsorbedFactor(grouping, groups, _read_by(grouping, spec.grouping_variables))
        for grouping, groups in zip(spec.absorbed, group_levels[len(grouped) :], strict=True)
    ]
    absorbed = tuple(sorted(factors, key=lambda factor: -len(factor.levels)))
    return FormulaEncoder(spec, response, tuple(designs), state, kinds, n_rows, tuple(grouped), absorbed=absorbed)


def _read_by(nodes: tuple[Node, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if any(name in node.names for node in nodes))


def _column_sum(frame_sum: FrameSum, column: Node, state: State, function: Callable[..., Any]) -> Any:
    """With all but its last argument given, the `ColumnSum` of an expression."""
    return frame_sum(lambda frame: function(finite_number(column, frame, state), frame.counts))


@dataclass(frozen=True)
class _Summary:
    """What the encoder needs to know of some rows, as a partial sum. `widths` are those of numeric expressions."""

    n_rows: int
    kinds: dict[str, str]
    widths: dict[Node, int]
    factor_counts: dict[Node, LevelCounts]
    response: LevelCounts | None
    groups: GroupLevels

    def __add__(self, later: _Summary) -> _Summary:
        if mixed := sorted(node.label for node in self.factor_counts.keys() ^ later.factor_counts.keys()):
            raise DataError(f"{mixed[0]} is a factor in some partitions and numeric in others.")
        factor_counts = {node: counts + later.factor_counts[node] for node, counts in self.factor_counts.items()}
        ours, theirs = self.response, later.response
        response = ours + theirs if ours and theirs else ours or theirs
        groups = self.groups + later.groups
        return _Summary(self.n_rows + later.n_rows, self.kinds, self.widths, factor_counts, response, groups)


def _summarise(spec: Specification, state: State, frame: Frame) -> _Summary:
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
    covered = {factor_of(node) for node in factor_counts}
    for name in spec.predictors:
        if name not in covered and kinds[name] in ("factor", "logical"):
            factor_counts[name_node(name)] = LevelCounts.of(as_factor(frame.variables[name]))
    groups = GroupLevels.of(spec.grouped, frame, state, *spec.absorbed)
    return _Summary(len(frame), kinds, widths, factor_counts, spec.response.level_counts(frame, state), groups)


def _levels_of(node: Node, level_counts: LevelCounts, n_rows: int) -> tuple[Any, ...]:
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


def factor_of(node: Node) -> str | None:
    """The column whose values are the levels of this expression, if there is one."""
    while node.is_call(*FACTORS):
        node = node.args[0]
    return node.value if node.kind == "name" else None
