"""A regression's formulas as users name them: the terms that can be tested, and the model in words."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from likreg.likelihood.protocol import Description, ModelTerm
from likreg.likelihood.regression.estimability import ESTIMABLE, reproducing
from likreg.likelihood.regression.predictors import Linear
from likreg.numerics.arrays import Floats

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression


def model_terms(likelihood: Regression) -> dict[str, ModelTerm]:
    """By label. Those of later formulas carry their parameter's prefix, as in `sigma.z`."""
    terms = {}
    for formula, design in enumerate(likelihood.data.designs):
        predictor = likelihood.predictors.of_formula(formula)
        interactions = [term.factors for term in design.terms if len(term.factors) > 1]
        for term in design.terms:
            label = f"{predictor.parameter.label}.{term.label}" if formula else term.label
            droppable = not any(term.factors < other for other in interactions)
            terms[label] = ModelTerm(partial(_constraints, likelihood, predictor, term.columns), droppable)
    return terms


def _constraints(likelihood: Regression, predictor: Linear, columns: slice) -> Floats:
    """The same constraints for each predictor that shares the formula."""
    parameters, lost = likelihood.parameters, _lost_with(likelihood, predictor, columns)
    return np.vstack(
        [
            np.pad(lost, ((0, 0), (labels.start, len(parameters.labels) - labels.stop)))
            for each, labels in zip(likelihood.predictors.each, parameters.rows, strict=True)
            if each.formula == predictor.formula
        ]
    )


def _lost_with(likelihood: Regression, predictor: Linear, columns: slice) -> Floats:
    """The term's coefficients, less what aliased columns of other terms would take over from them."""
    inside = np.zeros(len(predictor.kept), dtype=bool)
    inside[columns] = True
    own, spare = np.flatnonzero(inside & predictor.kept), np.flatnonzero(~inside & ~predictor.kept)
    lost = np.zeros((len(own), len(inside)))
    lost[:, own] = np.eye(len(own))
    if not (len(own) and len(spare)):
        return lost
    coordinates, lengths, _ = reproducing(likelihood.source, predictor, spare)
    shares = predictor.transform[own] @ coordinates
    directions, sizes, _ = np.linalg.svd(shares * lengths[own, None] / lengths[spare])
    taken = int((sizes > ESTIMABLE).sum())
    return (directions[:, taken:].T * lengths[own]) @ lost if taken else lost


def describe(likelihood: Regression) -> Description:
    data, family, response = likelihood.data, likelihood.family, likelihood.data.response
    formulas = tuple(
        formula + (f"  ({likelihood.predictors.of_formula(k).parameter.link.name} link)" if k else "")
        for k, formula in enumerate(data.formulas)
    )
    event = f"{response.label} = {response.levels[-1]}" if family.response == "binary" and response.levels else ""
    references = {
        name: f"{name} = {levels[0]}"
        for design in data.designs
        for name, levels in design.variables.items()
        if levels and f"{name}[T.{levels[-1]}]" in design.labels
    }
    return Description(
        response.label, family.name, family.link_name, formulas, data.n_dropped, event, tuple(references.values())
    )
