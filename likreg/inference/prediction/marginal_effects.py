"""Average marginal effects and contrasts, through every formula, with errors by the delta method."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.derivatives import FocalVariable, Increment, focal_variables
from likreg.design.matrix import Matrix
from likreg.errors import warn
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.prediction.fitted_model import FittedModel, Quantity
from likreg.inference.wald import critical_value, wald_table
from likreg.likelihood.regression.predictors import Predictor
from likreg.numerics.arrays import Array, Floats, float64


def effects(
    estimate: Estimate, model: FittedModel, covariance: Covariance, level: float, parameter: str | None
) -> pd.DataFrame:
    """A row for each numeric variable and each contrast; for a categorical response, one for each level of those."""
    regression, quantity = estimate.likelihood.as_regression("An effect"), model.quantity(parameter, "An effect")
    critical_value(level)
    encoder, each = regression.data.encoder, model.predictors.each
    found = focal_variables(encoder.designs)
    if quantity.predictor is not None:
        formula = each[quantity.predictor].formula
        design = None if formula is None else encoder.designs[formula]
        names = set() if design is None else {*design.variables, *(f for term in design.terms for f in term.factors)}
        found = [focal for focal in found if getattr(focal.subject, "label", focal.subject) in names]

    increments_of = encoder.increments(regression.source.rows)

    def per_block(rows: Rows) -> Floats:
        """A row for each effect, with its summed value and then its gradient in the coefficients."""
        block, increments = _Totals(quantity, rows), increments_of(rows)
        with float64(), np.errstate(all="ignore"):
            sums = [row for focal in found for row in block.of_variable(focal, increments(focal))]
        return np.vstack([block.blank()[:0], *sums])

    totals = regression.source.sum(per_block)
    values, *gradients = np.split(totals / estimate.nobs, np.cumsum([1, *map(_width, each)])[:-1], axis=1)
    values, labels = values[:, 0], [label for focal in found for label in focal.labels]
    index = pd.Index(labels, dtype=str)
    if quantity.levels:
        index = pd.MultiIndex.from_product([index, quantity.levels], names=["variable", "level"])
    if infinite := [label for k, label in enumerate(labels) if np.isnan(values[k * len(index) // len(labels)])]:
        warn(f"{', '.join(infinite)} has no average effect: its slope is infinite in some row, as sqrt(x)'s is at 0.")
    pairs = zip(each, gradients, strict=True)
    of_intercepts = sum(g[:, 0] for p, g in pairs if p.formula is None and p.parameter.link.name == "identity")
    for predictor, gradient in zip(each, gradients, strict=True):
        if predictor.formula is not None and predictor.formula in model.aliasings:
            of_constant = -model.aliasings[predictor.formula].absorption * of_intercepts
            values = np.where(model.aliasings[predictor.formula].is_estimable(gradient, of_constant), values, np.nan)
    working = np.hstack([g @ p.transform for p, g in zip(each, gradients, strict=True)])
    errors = np.sqrt(np.maximum(np.einsum("ij,ij->i", working @ covariance.matrix, working), 0))
    return wald_table(index, values, np.where(np.isnan(values), np.nan, errors), covariance.df, level)


def _width(predictor: Predictor) -> int:
    return len(predictor.transform)


@dataclass(frozen=True, eq=False)
class _Totals:
    """Sums over one block. Arrays are indexed by predictor, row and level of the response, in that order."""

    quantity: Quantity
    rows: Rows

    @cached_property
    def _etas(self) -> list[Floats]:
        return self.quantity.model.etas(self.rows)

    def _slopes(self, etas: Sequence[Floats]) -> Floats:
        return self.quantity.slopes(self.rows, etas).reshape(len(etas), len(self.rows), -1)

    @cached_property
    def _first(self) -> Floats:
        return self._slopes(self._etas)

    @cached_property
    def _second(self) -> Floats:
        return self.quantity.model.slopes(lambda etas: self._slopes(etas).transpose(1, 0, 2), self._etas)

    def blank(self) -> Floats:
        width = 1 + sum(map(_width, self.quantity.model.predictors.each))
        return np.full((len(self.quantity.levels or [0]), width), np.nan)

    def of_variable(self, focal: FocalVariable, changes: Iterator[list[Increment]]) -> list[Floats]:
        if focal.levels is None:
            return [self.of_slope(increments) for increments in changes] or [self.blank()]
        observed = next(changes)
        without = [eta - move for eta, move in zip(self._etas, self._moves(observed), strict=True)]
        means = []
        for increments in changes:
            etas = [eta + move for eta, move in zip(without, self._moves(increments), strict=True)]
            slopes = self._slopes(etas)
            mean = self.quantity.at(self.rows, etas).reshape(len(self.rows), -1)
            means.append(self._record(mean, slopes, increments, slopes, replaced=True))
        return [mean - means[0] for mean in means[1:]]

    def of_slope(self, increments: list[Increment]) -> Floats:
        moves = self._moves(increments)
        slope, bend = np.einsum("kn,knl->nl", moves, self._first), np.einsum("kn,knjl->jnl", moves, self._second)
        return self._record(slope, bend, increments, self._first)

    def _moves(self, increments: list[Increment]) -> Floats:
        """What the pieces add to each predictor."""
        model = self.quantity.model
        moves = np.zeros((len(model.predictors.each), len(self.rows)))
        for move, predictor in zip(moves, model.predictors.each, strict=True):
            for increment in increments:
                if increment.formula == predictor.formula:
                    coefficients = predictor.transform[increment.columns] @ model.theta[predictor.span]
                    move += increment.matrix.times(coefficients) + increment.offset
        return moves

    def _record(
        self,
        value: Floats,
        on_design: Floats,
        increments: list[Increment],
        on_increments: Floats,
        replaced: bool = False,
    ) -> Floats:
        """The gradient is the design's columns summed with one set of weights, and the pieces' with another."""
        counts, record = self.rows.counts, [(self.rows.counts @ value)[:, None]]

        def sums(matrix: Matrix, weights: Array) -> Floats:
            return np.array([matrix.weighted_sum(counts * column) for column in weights.T])

        for k, predictor in enumerate(self.quantity.model.predictors.each):
            if predictor.formula is None:
                record.append((counts @ on_design[k])[:, None])
                continue
            gradient = sums(self.rows.matrices[predictor.formula], on_design[k])
            for increment in increments:
                if increment.formula == predictor.formula:
                    kept = 0 if replaced else gradient[:, increment.columns]
                    gradient[:, increment.columns] = kept + sums(increment.matrix, on_increments[k])
            record.append(gradient)
        return np.hstack(record)
