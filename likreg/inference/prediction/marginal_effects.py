"""Average marginal effects and contrasts, through every formula, with errors by the delta method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.derivatives import Block, Cause, Piece, block_of, causes
from likreg.design.encoder import Recipe
from likreg.design.matrix import Matrix
from likreg.errors import warn
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.covariance.wald import critical_value, wald_table
from likreg.inference.prediction.fitted_model import FittedModel, Quantity
from likreg.likelihood.regression.predictors import Predictor
from likreg.numerics.arrays import Array, Floats, float64
from likreg.tables.model_frame import read_columns


def effects(
    estimate: Estimate, model: FittedModel, covariance: Covariance, level: float, parameter: str | None
) -> pd.DataFrame:
    """A row for each numeric variable and each contrast; for a categorical response, one for each level of those."""
    regression, quantity = estimate.require_regression("An effect"), model.quantity(parameter, "An effect")
    critical_value(level)
    recipe, each = regression.data.recipe, model.predictors.each
    found = causes(recipe) if isinstance(recipe, Recipe) else [Cause(name) for name in recipe.designs[0].variables]
    if quantity.predictor is not None:
        formula = each[quantity.predictor].formula
        design = None if formula is None else recipe.designs[formula]
        names = set() if design is None else {*design.variables, *(f for term in design.terms for f in term.factors)}
        found = [cause for cause in found if getattr(cause.subject, "label", cause.subject) in names]

    totals = regression.source.sum(_visitor(recipe, regression.source.rows, quantity, found))
    values, *gradients = np.split(totals / estimate.nobs, np.cumsum([1, *map(_width, each)])[:-1], axis=1)
    values, labels = values[:, 0], [label for cause in found for label in cause.labels]
    index = pd.Index(labels, dtype=str)
    if quantity.levels:
        index = pd.MultiIndex.from_product([index, quantity.levels], names=["variable", "level"])
    if infinite := [label for k, label in enumerate(labels) if np.isnan(values[k * len(index) // len(labels)])]:
        warn(f"{', '.join(infinite)} has no average effect: its slope is infinite in some row, as sqrt(x)'s is at 0.")
    pairs = zip(each, gradients, strict=True)
    of_intercepts = sum(g[:, 0] for p, g in pairs if p.formula is None and p.parameter.link.name == "identity")
    for predictor, gradient in zip(each, gradients, strict=True):
        if predictor.basis is not None and predictor.formula is not None and predictor.formula in model.aliasings:
            of_constant = -predictor.basis.absorption * of_intercepts
            values = np.where(model.aliasings[predictor.formula].spares(gradient, of_constant), values, np.nan)
    working = np.hstack([g if p.basis is None else g @ p.basis.transform for p, g in zip(each, gradients, strict=True)])
    errors = np.sqrt(np.maximum(np.einsum("ij,ij->i", working @ covariance.matrix, working), 0))
    return wald_table(index, values, np.where(np.isnan(values), np.nan, errors), covariance.df, level)


def _width(predictor: Predictor) -> int:
    return 1 if predictor.basis is None else len(predictor.basis.transform)


def _visitor(recipe: Any, in_memory: Rows | None, quantity: Quantity, found: list[Cause]) -> Any:
    """A block's totals: a row for each effect, which holds its value and then its gradient in the coefficients."""

    def read(table: Any) -> dict[str, Any]:
        return read_columns({name: table.column(name) for name in recipe.spec.predictors}, table.n_rows)[0]

    by_formula = isinstance(recipe, Recipe)
    variables = read(in_memory.table) if by_formula and in_memory is not None else None

    def visit(rows: Rows) -> Floats:
        totals = _Totals(quantity, rows)
        with float64(), np.errstate(all="ignore"):
            if by_formula:
                block = block_of(recipe, variables or read(rows.table), rows.position, rows.table)
                records = [record for cause in found for record in totals.of_cause(block, cause)]
            else:
                ones, labels = Matrix(np.ones((len(rows), 1))), recipe.designs[0].labels
                records = [totals.of_slope([Piece(0, [labels.index(c.subject)], ones)]) for c in found]
        return np.vstack([totals.blank()[:0], *records])

    return visit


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

    def of_cause(self, block: Block, cause: Cause) -> list[Floats]:
        if cause.levels is None:
            pieces = block.derivative(cause)
            return [self.blank() if pieces is None else self.of_slope(pieces)]
        observed = block.at_level(cause, None)
        without = [eta - move for eta, move in zip(self._etas, self._moves(observed), strict=True)]
        means = []
        for code in range(len(cause.levels)):
            pieces = block.at_level(cause, code)
            etas = [eta + move for eta, move in zip(without, self._moves(pieces), strict=True)]
            slopes = self._slopes(etas)
            mean = self.quantity.at(self.rows, etas).reshape(len(self.rows), -1)
            means.append(self._record(mean, slopes, pieces, slopes, replaced=True))
        return [mean - means[0] for mean in means[1:]]

    def of_slope(self, pieces: list[Piece]) -> Floats:
        moves = self._moves(pieces)
        slope, bend = np.einsum("kn,knl->nl", moves, self._first), np.einsum("kn,knjl->jnl", moves, self._second)
        return self._record(slope, bend, pieces, self._first)

    def _moves(self, pieces: list[Piece]) -> Floats:
        """What the pieces add to each predictor."""
        model = self.quantity.model
        moves = np.zeros((len(model.predictors.each), len(self.rows)))
        for move, predictor in zip(moves, model.predictors.each, strict=True):
            for piece in pieces:
                if piece.formula == predictor.formula and predictor.basis is not None:
                    coefficients = predictor.basis.transform[piece.columns] @ model.theta[predictor.span]
                    move += piece.matrix.times(coefficients) + piece.offset
        return moves

    def _record(
        self, value: Floats, on_design: Floats, pieces: list[Piece], on_pieces: Floats, replaced: bool = False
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
            for piece in pieces:
                if piece.formula == predictor.formula:
                    kept = 0 if replaced else gradient[:, piece.columns]
                    gradient[:, piece.columns] = kept + sums(piece.matrix, on_pieces[k])
            record.append(gradient)
        return np.hstack(record)
