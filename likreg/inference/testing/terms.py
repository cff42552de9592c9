"""A model's terms, each as the linear hypothesis that it can be left out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likreg.estimation.estimate import Estimate
from likreg.likelihood.regression.estimability import reproducing
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Floats


class ModelTerm(NamedTuple):
    """One term of one formula, over all the predictors that share the formula."""

    formula: int
    columns: slice
    droppable: bool  # no other term contains it


def terms_of(likelihood: Regression) -> dict[str, ModelTerm]:
    """By label. Those of later formulas carry their parameter's prefix, as in `sigma.z`."""
    terms = {}
    for formula, design in enumerate(likelihood.data.designs):
        owner = next(p.parameter for p in likelihood.predictors.each if p.formula == formula)
        interactions = [term.factors for term in design.terms if len(term.factors) > 1]
        for term in design.terms:
            droppable = not any(term.factors < other for other in interactions)
            terms[f"{owner.label}.{term.label}" if formula else term.label] = ModelTerm(
                formula, term.columns, droppable
            )
    return terms


def rows_of(estimate: Estimate, term: ModelTerm) -> Floats:
    """Combinations of the natural values that are all zero in the model without the term. Fixed ones stay."""
    likelihood = estimate.require_regression("A term")
    parameters, blocks = likelihood.parameters, []
    lost = _lost_with(likelihood, term)
    for predictor, labels in zip(likelihood.predictors.each, parameters.rows, strict=True):
        if predictor.formula == term.formula:
            blocks.append(np.pad(lost, ((0, 0), (labels.start, len(parameters.labels) - labels.stop))))
    rows = np.vstack(blocks)
    return rows[rows[:, estimate.shown].any(axis=1)]


def _lost_with(likelihood: Regression, term: ModelTerm) -> Floats:
    """The term's coefficients, less what aliased columns of other terms would take over from them."""
    formula = term.formula
    basis = next(p.basis for p in likelihood.predictors.each if p.formula == formula and p.basis is not None)
    inside = np.zeros(len(basis.kept), dtype=bool)
    inside[term.columns] = True
    own, spare = np.flatnonzero(inside & basis.kept), np.flatnonzero(~inside & ~basis.kept)
    lost = np.zeros((len(own), len(inside)))
    lost[:, own] = np.eye(len(own))
    if not (len(own) and len(spare)):
        return lost
    coordinates, lengths, _ = reproducing(likelihood.source, formula, basis, spare)
    shares = basis.transform[own] @ coordinates
    directions, sizes, _ = np.linalg.svd(shares * lengths[own, None] / lengths[spare])
    taken = int((sizes > 1e-7).sum())
    return (directions[:, taken:].T * lengths[own]) @ lost if taken else lost
