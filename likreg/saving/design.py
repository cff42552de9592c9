"""The section "design": how a new row becomes numbers, by formulas or as a row of a matrix."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pandas as pd

from likreg.design.encoder import FormulaEncoder, encoder_of
from likreg.design.from_arrays import ArrayEncoder, design_of
from likreg.design.protocol import all_designs
from likreg.families.family import Family
from likreg.formula.expressions import CONSTANTS
from likreg.formula.parser import Node, deparse, name_node, parse_expression, term_label
from likreg.formula.response import Response, match_columns
from likreg.formula.specification import Specification, specify
from likreg.saving.file import Section
from likreg.saving.transforms import read_transform, stored_transform
from likreg.saving.values import read_levels, stored_levels
from likreg.tables.model_frame import FREQ, SAMPLING, WEIGHTS

_ARRAYS = {"precision": WEIGHTS, "frequency": FREQ, "sampling": SAMPLING}  # each kind of weight, if it is no column


def stored_design(encoder: Any) -> Section:
    response = {"name": encoder.response.label, "levels": stored_levels(encoder.response.levels)}
    if encoder.spec is None:
        response["columns"] = len(encoder.response.expressions)
        matrix = {"columns": list(encoder.designs[0].labels), "constant": encoder.designs[0].intercept}
        has = {"precision": encoder.weighted, "sampling": encoder.sampling_mean is not None}
        weights = dict.fromkeys(kind for kind in has if has[kind])
        return {"matrix": matrix | {"by_name": encoder.named}, "response": response, "weights": weights}
    return {"formulas": list(encoder.spec.formulas), "response": response, **_stored_formulas(encoder)}


def _stored_formulas(encoder: FormulaEncoder) -> Section:
    spec, designs = encoder.spec, all_designs(encoder)
    levels = {name: levels for design in designs for name, levels in design.variables.items()}
    every = {part.node: part for design in designs for term in design.terms for part in term.parts}
    parts = {node: every[node] for node in spec.expressions}
    groups = {each.term.group: each.levels for each in encoder.grouped}
    groups |= {each.label: each.levels for each in encoder.absorbed}
    weights = dict(zip(_ARRAYS, (spec.weights, spec.freq, spec.sampling), strict=True))
    return {
        "curve_parameters": list(spec.curve.names) if spec.curve else [],
        "weights": {kind: None if name == _ARRAYS[kind] else name for kind, name in weights.items() if name},
        "variables": [
            {"name": name, "type": encoder.kinds.get(name), "levels": stored_levels(levels.get(name))}
            for name in _columns(spec)
        ],
        "transforms": {_as_call(node): stored_transform(each, node.label) for node, each in encoder.state.items()},
        "factors": {deparse(node): stored_levels(part.levels) for node, part in parts.items() if part.levels},
        "widths": {node.label: part.width for node, part in parts.items() if not part.levels and part.width > 1},
        "groups": {
            name: [stored_levels(index.get_level_values(k).tolist()) for k in range(index.nlevels)]
            for name, index in groups.items()
        },
    }


def _as_call(node: Node) -> str:
    """In full, since a smooth's label leaves out its options, and some of its calls are not written."""
    pairs = zip(node.keywords, map(deparse, node.args), strict=True)
    return f"{node.value}({', '.join(text if keyword is None else f'{keyword}={text}' for keyword, text in pairs)})"


def _columns(spec: Specification) -> list[str]:
    """Those that the formulas name. The ones that a dot stands for come first, in its order."""
    dot = [name for expansion in spec.expansions for name in expansion.dot]
    nodes = [node for expansion in spec.expansions for node in expansion.mentioned]
    mentioned = [name for node in nodes for name in node.names if name not in CONSTANTS]
    return [name for name in dict.fromkeys([*dot, *spec.variables, *mentioned]) if name not in _ARRAYS.values()]


def read_design(stored: Section, family: Family) -> Any:
    """The `Encoder`."""
    levels, named = read_levels(stored["response"]["levels"]), stored["weights"]
    weights, freq, sampling = ((named[kind] or name) if kind in named else None for kind, name in _ARRAYS.items())
    sampling_mean = 1.0 if sampling else None
    if (matrix := stored.get("matrix")) is not None:
        label, width, weighted = stored["response"]["name"], stored["response"]["columns"], bool(weights)
        form = None if width == 1 else match_columns(family.response_columns, width, label, False)
        kind: Any = family.response
        response = Response(label, kind, tuple(map(name_node, form.names if form else ["y"])), form, levels)
        design = design_of(tuple(matrix["columns"]), matrix["constant"])
        return ArrayEncoder(response, (design,), matrix["by_name"], weighted, weighted, sampling_mean=sampling_mean)

    variables = {each["name"]: each for each in stored["variables"]}
    spec = specify(
        tuple(stored["formulas"]),
        tuple(variables),
        family.response,
        family.response_columns,
        family.intercept,
        weights,
        freq,
        tuple(family.columns.items()),
        tuple(stored["curve_parameters"]),
        sampling=sampling,
    )
    transforms, factors, widths = (
        {parse_expression(text): value for text, value in stored[key].items()}
        for key in ("transforms", "factors", "widths")
    )
    groupings = [*(term.grouping for term in spec.grouped), *spec.absorbed]
    encoder = encoder_of(
        spec,
        replace(spec.response, levels=levels),
        {call: read_transform(transforms[call]) for call in spec.transforms},
        {node: read_levels(each) or () for node, each in factors.items()},
        dict.fromkeys(spec.expressions, 1) | widths,
        {name: read_levels(each["levels"]) for name, each in variables.items()},
        [_group_levels(stored["groups"][term_label(each)]) for each in groupings],
        {name: each["type"] for name, each in variables.items() if each["type"]},
        0,
    )
    return replace(encoder, sampling_mean=sampling_mean)


def _group_levels(columns: list[list[Any]]) -> pd.Index:
    each = [pd.Index(read_levels(column), tupleize_cols=False) for column in columns]
    return each[0] if len(each) == 1 else pd.MultiIndex.from_arrays(each)
