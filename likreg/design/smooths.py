"""The columns of smooths and ridge terms. Free ones follow a formula's other terms, and penalised ones go last."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from likreg.design.contrasts import Design, Part, Smooth, build, describe, numbers_or_codes, stored_width
from likreg.design.matrix import Matrix
from likreg.design.spline_matrix import SplineColumns, SplineMatrix
from likreg.errors import DataError
from likreg.formula.expressions import State, evaluate, finite_number
from likreg.formula.parser import Node
from likreg.formula.smooths import SmoothTerm
from likreg.limits import MAX_SMOOTHS
from likreg.numerics.arrays import Floats
from likreg.numerics.threads import BLOCK_SIZES
from likreg.tables.columns import as_factor, level_label
from likreg.tables.model_frame import Frame

_FORMED_ROWS = BLOCK_SIZES[-1]  # up to this, a spline's columns are stored like any others


def with_smooths(
    design: Design, written: tuple[SmoothTerm, ...], state: Any, levels: Mapping[Node, Any], widths: Mapping[Node, int]
) -> Design:
    """The design of a formula's other terms, followed by these."""
    if not written:
        return design
    free, penalised = {}, {}
    for term in written:
        by = _by(term, levels, widths)
        nodes = [term.level] * (bool(by) and by[0].levels is None) + [term.line] * (term.line is not None)
        free[term] = [(Part(node, None, 0, 1), *by) for node in nodes if node]
        penalised[term] = [(Part(node, None, 0, state[node].width if term.x else 1), *by) for node in term.penalised]
    last = sorted(written, key=lambda term: term.x is not None)  # splines go after ridge terms
    added = [*(parts for term in written for parts in free[term]), *(p for term in last for p in penalised[term])]
    coding = (*(term.parts for term in design.terms), *added)
    whole = describe(coding, design.intercept is not None, design.offsets, design.variables)
    places, smooths = iter(term.columns for term in whole.terms[len(design.terms) :]), []
    free_at = {term: [next(places) for _ in free[term]] for term in written}
    penalised_at = {term: [next(places) for _ in penalised[term]] for term in last}
    for term in written:
        own = levels.get(term.by, [None]) if term.by else [None]
        start, stop = penalised_at[term][0].start, penalised_at[term][-1].stop
        for k, level in enumerate(own):
            label, width = term.name + ("" if level is None else f"[{level_label(level)}]"), (stop - start) // len(own)
            columns = slice(start + k * width, start + (k + 1) * width)
            smooths.append(Smooth(label, term, level, tuple(each.start + k for each in free_at[term]), columns))
    if len(smooths) > MAX_SMOOTHS:
        raise DataError(
            f"The formula has {len(smooths):,} smooths, past the limit of {MAX_SMOOTHS}. Each level of a by= has one. "
            "For many groups, add random effects to one smooth: s(x) + (x | g)."
        )
    return replace(whole, smooths=tuple(smooths))


def _by(term: SmoothTerm, levels: Mapping[Node, Any], widths: Mapping[Node, int]) -> tuple[Part, ...]:
    if term.by is None:
        return ()
    if term.by in levels:
        return (Part(term.by, levels[term.by], 0, len(levels[term.by])),)
    if widths[term.by] > 1:
        raise DataError(f"In {term.label}, by= must be one column or a factor, and {term.by.label} has several.")
    return (Part(term.by, None, 0, 1),)


def _splines(design: Design) -> dict[SmoothTerm, Smooth]:
    """Each spline term's first smooth."""
    splines: dict[SmoothTerm, Smooth] = {}
    for smooth in design.smooths:
        if smooth.term.x is not None:
            splines.setdefault(smooth.term, smooth)
    return splines


def n_stored(design: Design, n_rows: int) -> int:
    """How many numbers `matrix_of` keeps for a row."""
    splines = design.terms[len(design.terms) - len(_splines(design)) :] if n_rows > _FORMED_ROWS else ()
    return stored_width(design, n_rows) - sum(term.width - 1 for term in splines)


def matrix_of(design: Design, frame: Frame, state: Any, n_training: int) -> Matrix:
    """`build`, but on many rows without forming the splines."""
    if len(frame) <= _FORMED_ROWS or not (splines := _splines(design)):
        return build(design, frame, state, n_training)
    plain = build(replace(design, terms=design.terms[: -len(splines)]), replace(frame, computed={}), state, n_training)
    terms = zip(splines.values(), design.terms[-len(splines) :], strict=True)
    return SplineMatrix(plain, tuple(_stored(smooth, term.parts[1:], plain, frame, state) for smooth, term in terms))


def _stored(smooth: Smooth, by: tuple[Part, ...], plain: Matrix, frame: Frame, state: State | Any) -> SplineColumns:
    term: Any = smooth.term
    spline: Any = state[term.penalised[0]]
    x, piece = spline.located(finite_number(term.x, frame, state))
    powers = np.arange(4)[:, None]
    if term.line is not None and not by:  # its line's column is x in other units, so no copy is needed
        line: Any = state[term.line]
        column = plain.dense[:, np.searchsorted(plain.dense_columns, smooth.free[0])]
        return SplineColumns(spline.pieces * (line.scale / spline.unit) ** powers, line(spline.anchors), column, piece)
    origin = spline.knots[0]
    columns = SplineColumns(spline.pieces, (spline.anchors - origin) / spline.unit, (x - origin) / spline.unit, piece)
    if not by:
        return columns
    values = numbers_or_codes(by[0], frame, state)
    stored = np.array(values, float if by[0].levels is None else np.min_scalar_type(by[0].width))
    return replace(columns, by=stored, n_levels=by[0].width)


def placed(smooth: Smooth, frame: Frame, state: State) -> tuple[Floats, Floats]:
    """A spline's variable at some rows, and what multiplies its curve in each."""
    term: Any = smooth.term
    x = finite_number(term.x, frame, state)
    if smooth.level is None:
        return x, np.ones(len(x)) if term.by is None else finite_number(term.by, frame, state)
    by = as_factor(evaluate(term.by, frame, state))
    return x, np.array([level == smooth.level for level in by.levels], float)[by.codes]
