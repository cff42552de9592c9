"""A regression's formulas as users name them: the terms that can be tested, and the model in words."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.contrasts import Design, Part, Term
from likreg.design.encoder import factor_of
from likreg.design.protocol import all_designs
from likreg.likelihood.protocol import Description, ModelTerm
from likreg.likelihood.regression.estimability import ESTIMABLE, aliasing
from likreg.likelihood.regression.predictors import Linear
from likreg.numerics.arrays import Array, Floats
from likreg.tables.columns import level_label

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression


def model_terms(likelihood: Regression) -> dict[str, ModelTerm]:
    """By label. Those of later formulas carry their parameter's prefix, as in `sigma.z`."""
    terms = {}
    for formula, design in enumerate(likelihood.data.designs):
        prefix, interactions = _prefix(likelihood, formula), [t for t in design.plain_terms if len(t.factors) > 1]
        for term in design.plain_terms:
            containing = {
                prefix + other.label: tuple(_vanishes(p) for p in other.parts if p.node.label not in term.factors)
                for other in interactions
                if term.factors < other.factors
            }
            terms[prefix + term.label] = ModelTerm(formula, containing)
    return terms


def _prefix(likelihood: Regression, formula: int) -> str:
    return f"{likelihood.predictors.of_formula(formula).parameter.label}." if formula else ""


def _vanishes(part: Part) -> str:
    if part.sums_to_zero:
        return f"the mean over {part.node.label}"
    return f"{part.node.label} = {0 if part.levels is None else level_label(part.levels[0])}"


def without_terms(likelihood: Regression, labels: Collection[str], averaged: bool) -> Floats:
    """The same constraints for each predictor that shares a term's formula."""
    parameters, wanted, found = likelihood.parameters, set(labels), []
    for formula, design in enumerate(likelihood.data.designs):
        prefix = _prefix(likelihood, formula)
        if rows := [_effects(design, term, averaged) for term in design.plain_terms if prefix + term.label in wanted]:
            lost = estimable_part(likelihood, likelihood.predictors.of_formula(formula), np.vstack(rows))
            for each, span in zip(likelihood.predictors.each, parameters.rows, strict=True):
                if each.formula == formula:
                    found.append(np.pad(lost, ((0, 0), (span.start, len(parameters.labels) - span.stop))))
    return np.vstack(found)


def _effects(design: Design, term: Term, averaged: bool) -> Floats:
    """A term's coefficients as combinations of the design's. Averaged, they are contrasts of marginal means."""
    rows = np.eye(term.width, len(design.labels), term.columns.start)
    if not averaged:
        return rows
    ours = positions_in_parts(term)
    for other in design.plain_terms[design.terms.index(term) + 1 :]:
        theirs = positions_in_parts(other)
        if {part.node for part in ours if not part.levels} != {part.node for part in theirs if not part.levels}:
            continue
        shares, their_part = np.ones((term.width, other.width)), {part.node: part for part in theirs}
        for part, at in ours.items():
            if (counterpart := their_part.pop(part.node, None)) is None:
                shares *= not part.skip  # a contrast of something that is the same at each level is zero
            else:
                values = _by_level(counterpart)[:, theirs[counterpart]]
                shares *= values[part.first + at] - part.skip * (
                    values.mean(axis=0) if part.sums_to_zero else values[0]
                )
        for part in their_part.values():
            shares *= _by_level(part).mean(axis=0)[theirs[part]]
        rows[:, other.columns] = shares
    return rows


def _by_level(part: Part) -> Floats:
    """A factor's columns at each of its levels, (levels, width). Each column of numbers counts as a level."""
    return part.columns_at(np.arange(part.width + part.skip)).T * 1.0


def positions_in_parts(term: Term) -> dict[Part, Array]:
    """For each of a term's columns, which column of each of its parts it multiplies."""
    positions = np.unravel_index(np.arange(term.width), [part.width for part in term.parts], order="F")
    return dict(zip(term.parts, positions, strict=True))


def estimable_part(likelihood: Regression, predictor: Linear, rows: Floats) -> Floats:
    """The combinations of these constraints on the coefficients that aliased columns cannot get round."""
    kept = predictor.kept
    if not np.delete(~kept, np.flatnonzero(rows.any(axis=0))).any() and (np.count_nonzero(rows, axis=1) == 1).all():
        return rows[rows[:, kept].any(axis=1)]  # they drop columns, and no aliased one is left to take over
    if kept.all():
        return rows
    null_space = aliasing(likelihood.source, predictor)
    rows = rows / np.abs(rows / null_space.sizes).max(axis=1, keepdims=True)
    shares = rows / null_space.sizes @ null_space.null_directions
    involved = np.abs(shares).max(axis=1) > ESTIMABLE
    directions, sizes, _ = np.linalg.svd(shares[involved])
    return np.vstack([rows[~involved], directions[:, (sizes > ESTIMABLE).sum() :].T @ rows[involved]]) * kept


def describe(likelihood: Regression) -> Description:
    data, family, response = likelihood.data, likelihood.family, likelihood.data.response
    formulas = tuple(
        formula + (f"  ({likelihood.predictors.of_formula(k).parameter.link.name} link)" if k else "")
        for k, formula in enumerate(data.formulas)
    )
    event = f"{response.label} = {response.levels[-1]}" if family.response == "binary" and response.levels else ""
    designs = all_designs(data.encoder)
    parts = [part for design in designs for term in design.terms for part in term.parts if part.first]
    named = [(factor_of(part.node) or part.node.label, part.levels) for part in parts]
    if family.response == "nominal":
        named.insert(0, (factor_of(response.expressions[0]) or response.label, response.levels))
    references = dict.fromkeys(f"{name} = {level_label(levels[0])}" for name, levels in named if levels)
    return Description(
        response.label,
        family.name,
        family.link_name,
        formulas,
        data.n_dropped,
        event,
        tuple(references),
        likelihood.censored,
        data.dropped,
    )
