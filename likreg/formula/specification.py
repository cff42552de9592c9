"""What a model asks of a table, before any row is read."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.formula.expressions import CONSTANTS, LEARNERS, check_calls, options_of
from likreg.formula.groups import GroupedTerm, Grouping, grouped_terms, split_absorbed
from likreg.formula.nonlinear import Curve, curve_of, curve_parameters
from likreg.formula.parser import Node, parse, parse_expression
from likreg.formula.response import Response, ResponseColumns, ResponseKind, match_columns
from likreg.formula.survival import survival_response
from likreg.formula.terms import Expansion, expand, is_bar
from likreg.tables.columns import Mask
from likreg.tables.model_frame import AS_ARRAYS, Frame, read_columns, select
from likreg.tables.table import Table, require_columns


@dataclass(frozen=True, eq=False)
class Specification:
    """Parsed formulas, tied to the columns that they and the family read.

    Attributes:
        formulas: As the user wrote them, the main one first.
        targets: The parameter that each later formula models.
        left: The main formula's left side.
        response: What it means. Its levels are not yet known.
        expansions: Each formula's right side.
        intercept: False where the family has intercepts of its own, such as cut points.
        weights: The column of precision weights, or `WEIGHTS` if they are an array.
        freq: The column of frequencies, or `FREQ` if they are an array.
        columns: The column for each keyword of the family, "weights" included.
        response_variables: The columns that the left side reads.
        design_variables: The columns that each right side reads.
        expressions: Those of all terms, each once.
        transforms: The calls that learn from the data, inner ones first.
        curve: The main right side, if it is nonlinear. Its expansion then has no terms.
        grouped: The random-effects terms.
        effect_variables: The columns that they read before the bar.
        grouping_variables: The columns that they read after it, and those of the absorbed factors.
        absorbed: The factors after the main formula's own bar.
        sampling: The column of sampling weights, or `SAMPLING` if they are an array.
    """

    formulas: tuple[str, ...]
    targets: tuple[str, ...]
    left: Node
    response: Response
    expansions: tuple[Expansion, ...]
    intercept: bool
    weights: str | None
    freq: str | None
    columns: Mapping[str, str]
    response_variables: tuple[str, ...]
    design_variables: tuple[tuple[str, ...], ...]
    expressions: tuple[Node, ...]
    transforms: tuple[Node, ...]
    curve: Curve | None
    grouped: tuple[GroupedTerm, ...]
    effect_variables: tuple[str, ...]
    grouping_variables: tuple[str, ...]
    absorbed: tuple[Grouping, ...]
    sampling: str | None

    @functools.cached_property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in (*self.design_variables, self.effect_variables) for name in names))

    @functools.cached_property
    def variables(self) -> tuple[str, ...]:
        """Every column that the fit reads."""
        names = [*self.response_variables, *self.predictors, *self.grouping_variables, *self.columns.values()]
        return tuple(dict.fromkeys(name for name in (*names, self.freq, self.sampling) if name is not None))

    @functools.cached_property
    def explanatory(self) -> tuple[str, ...]:
        """The columns of the right sides and of the family."""
        return *self.predictors, *self.columns.values()

    def model_frame(self, table: Table, arrays: Mapping[str, Any]) -> tuple[Frame, dict[str, Mask]]:
        """The rows to fit, and where each column was missing. `arrays` holds weights that are not columns."""
        columns = {name: arrays[name] if name in arrays else table.column(name) for name in self.variables}
        variables, missing = read_columns(columns, table.n_rows, table.checksums)
        self.response.keep_missing(variables, missing, self.explanatory)
        frame = select(
            Frame(variables, np.arange(table.n_rows), table), missing, self.weights, self.freq, self.sampling
        )
        return self.response.informative(frame), missing


@functools.lru_cache(maxsize=256)
def specify(
    formulas: tuple[str, ...],
    names: tuple[str, ...],
    kind: ResponseKind,
    forms: tuple[ResponseColumns, ...],
    intercept: bool,
    weights: str | None,
    freq: str | None,
    family_columns: tuple[tuple[str, str], ...],
    start: tuple[str, ...] = (),
    fixed: tuple[str, ...] = (),
    sampling: str | None = None,
) -> Specification:
    """Parse and check the formulas against a table with these column `names`. `start` and `fixed` are labels."""
    known = dict.fromkeys(names)
    sides = [parse(formula) for formula in formulas]
    for target, _ in sides[1:]:
        if target.kind != "name":
            raise DataError(f"A later formula starts with a parameter's name, as in 'sigma ~ z', not {target.label}.")
    left = sides[0][0]
    response = Response(left.label, kind, (left,))
    if left.is_call("Surv"):
        response = survival_response(left, kind)
    elif (forms := tuple(form for form in forms if left.is_call(form.function))) or left.is_call("cbind"):
        response = Response(
            left.label, kind, left.args, match_columns(forms, len(left.args), left.label, bool(weights))
        )
    for node in response.expressions:
        check_calls(node)
    response_variables = _variables([left], known)
    if not response_variables:
        raise DataError(f"The response {left.label} uses no column. A column's name takes backticks, not quotes.")

    columns = dict(family_columns) | ({"weights": weights} if weights else {})
    require_columns([name for name in (*columns.values(), freq, sampling) if name and name not in AS_ARRAYS], known)
    right, absorbed = split_absorbed(sides[0][1], left)
    curve, sides[0], factors = None, (left, right), [node for grouping in absorbed for node in grouping]
    if parameters := curve_parameters(sides, known, start, fixed):
        curve, sides[0] = curve_of(sides[0][1], parameters, known, start), (left, parse_expression("1"))
    offsets = [node for _, right in sides for node in right.walk() if node.is_call("offset")]
    groups = [node.args[0].args[1] for _, right in sides for node in right.args if is_bar(node)]
    reserved = {*_variables([left, *offsets, *groups, *factors], known), *columns.values(), freq, sampling}
    expansions = tuple(expand(right, left, [name for name in names if name not in reserved]) for _, right in sides)
    if absorbed and any(expansion.smooths for expansion in expansions):
        raise DataError("s() and ridge() do not work beside absorbed effects. Write + factor(g), or + (1 | g).")
    grouped = grouped_terms(expansions, left)
    effects = [node for term in grouped for node in term.columns.expressions]
    groups = [*(node for term in grouped for node in term.grouping), *factors]
    mentioned = [*(node for expansion in expansions for node in expansion.mentioned), *effects, *groups]
    for node in mentioned:
        check_calls(node, may_be_basis=True)
        if any(inner.is_call("offset") for arg in node.args for inner in arg.walk()):
            raise DataError(f"An offset is a term of its own, so it cannot stand inside {node.label}.")
    _variables(mentioned, known)  # a removed term must name known columns too
    require_columns([node.value for node in mentioned if node.kind == "name"], known)

    used = [expansion.evaluated for expansion in expansions]
    used[0] += () if curve is None else curve.parts
    inner = [part for nodes in [[left], *used, effects, groups] for node in nodes for part in node.walk()]
    return Specification(
        formulas,
        tuple(target.value for target, _ in sides[1:]),
        left,
        response,
        expansions,
        intercept,
        weights,
        freq,
        columns,
        response_variables,
        tuple(_variables(nodes, known) for nodes in used),
        tuple(dict.fromkeys([*(node for expansion in expansions for node in expansion.expressions), *effects])),
        tuple(dict.fromkeys(node for node in inner if node.is_call(*LEARNERS))),
        curve,
        grouped,
        _variables(effects, known),
        _variables(groups, known),
        absorbed,
        sampling,
    )


def _variables(nodes: Iterable[Node], known: Mapping[str, None]) -> tuple[str, ...]:
    """The columns that these expressions read. The options of a transform or a factor are constants."""
    names: dict[str, None] = {}
    for node in nodes:
        if node.kind == "name" and (node.value in known or node.value not in CONSTANTS):
            require_columns([node.value], known)
            names[node.value] = None
        names |= dict.fromkeys(_variables(node.args[: len(node.args) - len(options_of(node))], known))
    return tuple(names)
