"""Average marginal effects and contrasts, through every formula, with errors by the delta method."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.derivatives import FocalVariable, Increment, focal_variables
from likreg.design.matrix import Matrix
from likreg.errors import warn
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.prediction.curve_effects import curve_effects
from likreg.inference.prediction.fitted_model import FittedModel, Quantity, is_same
from likreg.inference.prediction.populations import Population
from likreg.inference.prediction.settings import chosen, levels_of
from likreg.inference.wald import critical_value, wald_table
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.slopes import derivative

_FEW_PREDICTORS = 6  # up to which all their second derivatives cost less than a difference for each variable


def effects(
    population: Population,
    model: FittedModel,
    covariance: Covariance,
    variables: Any,
    level: float,
    parameter: str | None,
    observed: bool = False,
) -> pd.DataFrame:
    """A row for each numeric variable and each contrast; for a categorical response, one for each level of those."""
    model = model.having(parameter).under(covariance)
    quantity = model.quantity(parameter, "An effect", observed)
    critical_value(level)
    if model.of_curve is not None:
        return curve_effects(population, quantity, covariance, variables, level)
    encoder, each, found = model.encoder, model.predictors.each, focal_for(quantity)

    in_formulas = {name for design in encoder.designs for name in design.variables}
    alone = [name for name in quantity.columns if name not in in_formulas]
    found += [FocalVariable(*item) for item in levels_of(encoder, [], alone).items()]
    found, increments_of = chosen(found, variables), encoder.increments(population.in_memory)

    def per_block(quantity: Quantity, rows: Rows) -> Floats:
        """A row for each effect, with its summed value and then its gradient in the coefficients."""
        block = _BlockEffects(quantity, rows, quantity.model.etas(rows))
        increments = increments_of(rows)
        sums = []
        for focal in found:
            unchanged: list[list[Increment]] = [[]] * (1 + len(focal.levels or ()))
            sums += block.of_variable(focal, iter(unchanged) if focal.subject in alone else increments(focal))
        return np.vstack([block.blank()[:0], *sums])

    def means_at(theta: Floats) -> Floats:
        moved = replace(quantity, model=replace(quantity.model, theta=theta))
        return population.mean(partial(per_block, moved))

    means = means_at(model.theta)
    values, of_constant, *gradients, sums = np.split(
        means, np.cumsum([1, 1, *(len(p.transform) for p in each)]), axis=1
    )
    values, labels = values[:, 0], [label for focal in found for label in focal.labels]
    index = quantity.index(labels, ["variable", "level"])
    if unknown := [label for k, label in enumerate(labels) if np.isnan(values[k * len(index) // len(labels)])]:
        warn(
            f"{', '.join(unknown)} has no average effect: in some row its slope is infinite, as sqrt(x)'s is at 0, or "
            "the change takes the predictor out of its link's range."
        )
    for step in model.steps:
        values = np.where(is_same(means_at(model.theta + step)[:, 0], values), values, np.nan)
    following, own, net = model.through_effects(sums, gradients)
    for predictor, gradient in zip(each, net, strict=True):
        if predictor.formula is not None and (aliasing := model.aliasings.get(predictor.formula)):
            values = np.where(aliasing.is_estimable(gradient, of_constant[:, 0]), values, np.nan)
    working = np.hstack([g @ p.transform for p, g in zip(each, gradients, strict=True)]) + following
    working -= of_constant * model.predictors.origin(0)  # the gradients are sums of columns that are not centred
    errors = covariance.std_errors(working := np.pad(working, ((0, 0), (0, len(covariance.matrix) - len(model.theta)))))
    errors = np.where(np.isnan(values), np.nan, model.widened(errors, own))
    return wald_table(index, values, errors, covariance.df_of(working), level)


def focal_for(quantity: Quantity) -> list[FocalVariable]:
    """The variables of the formulas that a quantity depends on."""
    designs = quantity.model.encoder.designs
    if quantity.predictor is None:
        return focal_variables(designs)
    formula = quantity.model.predictors.each[quantity.predictor].formula
    design = None if formula is None else designs[formula]
    names = set() if design is None else {*design.variables, *(f for term in design.terms for f in term.factors)}
    return [focal for focal in focal_variables(designs) if getattr(focal.subject, "label", focal.subject) in names]


def changes_of(model: FittedModel, n_rows: int, increments: Sequence[Increment]) -> Floats:
    """What the increments of the design add to each predictor, (K, n)."""
    changes = np.zeros((len(model.predictors.each), n_rows))
    for change, predictor in zip(changes, model.predictors.each, strict=True):
        for increment in increments:
            if increment.formula == predictor.formula:
                coefficients = predictor.transform[increment.columns] @ model.theta[predictor.span]
                change += increment.matrix.times(coefficients) + increment.offset
    return changes


@dataclass(frozen=True, eq=False)
class _BlockEffects:
    """Sums over one block. Arrays are indexed by predictor, row and level of the response, in that order."""

    quantity: Quantity
    rows: Rows
    etas: list[Floats]

    def _gradient(self, etas: Sequence[Floats]) -> Floats:
        return self.quantity.gradient(self.rows, etas).reshape(len(etas), len(self.rows), -1)

    @cached_property
    def _first(self) -> Floats:
        return self._gradient(self.etas)

    def _by_row(self, etas: Sequence[Floats]) -> Floats:
        return self._gradient(etas).transpose(1, 0, 2)

    @cached_property
    def _second(self) -> Floats:
        return self.quantity.model.gradient(self._by_row, self.etas)

    def _second_along(self, changes: Floats) -> Floats:
        if len(self.etas) > _FEW_PREDICTORS:
            return self.quantity.model.slope(self._by_row, self.etas, changes).transpose(1, 0, 2)
        return np.einsum("kn,knjl->jnl", changes, self._second)

    def blank(self) -> Floats:
        model = self.quantity.model
        width = 2 + sum(len(p.transform) for p in model.predictors.each) + model.n_effects
        return np.full((len(self.quantity.levels or [0]), width), np.nan)

    def of_variable(self, focal: FocalVariable, settings: Iterator[list[Increment]]) -> list[Floats]:
        """A number's summed derivative, or a factor's summed contrast of each level with the first."""
        if focal.levels is None:
            return [self._of_derivative(focal, increments) for increments in settings] or [self.blank()]
        observed = next(settings)
        without = [eta - change for eta, change in zip(self.etas, self._changes(observed), strict=True)]
        means = []
        for level, increments in zip(focal.levels, settings, strict=True):
            etas = [eta + change for eta, change in zip(without, self._changes(increments), strict=True)]
            there = self._with(focal.subject, level) if focal.subject in self.quantity.columns else self
            gradient = there._gradient(etas)
            mean = self.quantity.at(there.rows, etas).reshape(len(self.rows), -1)
            means.append(self._partial_sum(mean, gradient, increments, gradient, replaced=True))
        return [mean - means[0] for mean in means[1:]]

    def _of_derivative(self, focal: FocalVariable, increments: list[Increment]) -> Floats:
        changes = self._changes(increments)
        first, second = np.einsum("kn,knl->nl", changes, self._first), self._second_along(changes)
        if focal.subject in self.quantity.columns:  # the mean reads it directly too
            direct = partial(self._direct_slope, str(focal.subject))
            first, second = first + direct(self.etas), second + self.quantity.model.gradient(direct, self.etas)
        return self._partial_sum(first, second, increments, self._first, replaced=False)

    def _direct_slope(self, name: str, etas: Sequence[Floats]) -> Floats:
        """The mean's derivative in one of the family's columns, with the predictors held."""
        column = np.asarray(self.rows.columns[name])
        slope = derivative(lambda moved: self.quantity.at(self._with(name, moved).rows, etas).T, column)
        return slope.T.reshape(len(column), -1)

    def _with(self, name: Any, values: Array) -> _BlockEffects:
        """The block with other values in one of the family's columns."""
        columns = {**self.rows.columns, name: np.full(len(self.rows), values, dtype=float)}
        return replace(self, rows=replace(self.rows, columns=columns))

    def _changes(self, increments: list[Increment]) -> Floats:
        return changes_of(self.quantity.model, len(self.rows), increments)

    def _partial_sum(
        self, value: Floats, on_design: Floats, increments: list[Increment], on_increments: Floats, replaced: bool
    ) -> Floats:
        """The summed `value`, its derivative in a constant added to the first predictor, and its gradient.

        The gradient in the coefficients is the design's columns summed with the weights `on_design`, plus the
        increments' summed with `on_increments`. If `replaced`, an increment takes its columns' place instead.
        """
        counts = self.rows.counts
        parts = [(counts @ value)[:, None], (counts @ on_design[0])[:, None]]

        def sums(matrix: Matrix, weights: Array) -> Floats:
            return np.array(matrix.gram(counts, Matrix(weights)).T)

        for k, predictor in enumerate(self.quantity.model.predictors.each):
            if predictor.formula is None:
                parts.append((counts @ on_design[k])[:, None])
                continue
            gradient = sums(self.rows.matrices[predictor.formula], on_design[k])
            for increment in increments:
                if increment.formula == predictor.formula:
                    kept = 0 if replaced else gradient[:, increment.columns]
                    gradient[:, increment.columns] = kept + sums(increment.matrix, on_increments[k])
            parts.append(gradient)
        return np.hstack([*parts, self.quantity.model.effect_sums(self.rows, on_design)])
