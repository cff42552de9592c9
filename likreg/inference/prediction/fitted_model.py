"""The fitted model as a function of rows: its mean or any parameter, with slopes and estimation error."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, listing, require_choice
from likreg.estimation.estimate import Estimate
from likreg.families.family import Family
from likreg.families.links import Domain
from likreg.likelihood.regression.estimability import Aliasing, aliasings
from likreg.likelihood.regression.predictors import Predictors
from likreg.numerics.arrays import Array, Floats

OfPredictors = Callable[[Sequence[Array]], Floats]


@dataclass(frozen=True, eq=False)
class FittedModel:
    """It holds no rows, so it can travel to them."""

    predictors: Predictors
    theta: Floats
    scales: tuple[float, ...]  # for each predictor, the change that one observation could detect
    aliasings: Mapping[int, Aliasing]  # by formula
    columns: Mapping[str, str]  # that the family read in the fit, by keyword

    @property
    def family(self) -> Family:
        return self.predictors.family

    def etas(self, rows: Rows) -> list[Floats]:
        """Each predictor, with a value for every row."""
        return [np.broadcast_to(np.asarray(eta), len(rows)) for eta in self.predictors.at(rows, self.theta)]

    def values(self, rows: Rows, etas: Sequence[Array]) -> dict[str, Array]:
        """What the family's pieces take. A column that new rows lack is NaN."""
        absent = {key: np.full(len(rows), np.nan) for key in self.columns if key not in rows.columns}
        return self.family.values(etas, {key: np.asarray(column) for key, column in rows.columns.items()} | absent)

    def estimable(self, rows: Rows, only: int | None = None) -> Array:
        """Which rows have predictors (or `only` that one) that no aliased coefficient could change."""
        known = np.ones(len(rows), dtype=bool)
        for formula, aliased in self.aliasings.items():
            if only is None or formula == self.predictors.each[only].formula:
                known &= aliased.is_estimable(np.asarray(rows.matrices[formula].to_array()))
        return known

    def slopes(self, function: OfPredictors, etas: Sequence[Floats]) -> Floats:
        """Central differences in each predictor, along a new first axis. A family's pieces need not be JAX code."""
        slopes = []
        for k, (predictor, eta) in enumerate(zip(self.predictors.each, etas, strict=True)):
            link, domain = predictor.parameter.link, predictor.parameter.domain
            step: Array = 5e-5 * (self.scales[k] if link.name == "identity" else min(self.scales[k], 1.0))
            for wall in filter(np.isfinite, link.limits(domain)):
                step = np.minimum(step, 5e-5 * np.abs(eta - wall))
            step = np.maximum(step, 1e-12 * np.abs(eta))
            up, down = ([*etas[:k], eta + sign * step, *etas[k + 1 :]] for sign in (1, -1))
            slopes.append(((function(up) - function(down)).T / (up[k] - down[k])).T)
        return np.stack(slopes)

    def covariances(self, rows: Rows, matrix: Floats, which: Sequence[int]) -> Floats:
        """The covariance (K, K, n) of some predictors in each row, from that of the working coordinates."""
        each = [self.predictors.each[k] for k in which]
        columns = [predictor.columns(rows) for predictor in each]
        result = np.empty((len(each), len(each), len(rows)))
        for j, left in enumerate(each):
            for k, right in enumerate(each[j:], j):
                block = matrix[left.span, right.span]
                result[j, k] = result[k, j] = np.einsum("ij,ij->i", columns[j] @ block, columns[k])
        return result

    def quantity(self, parameter: str | None, purpose: str) -> Quantity:
        """The mean, or one of the family's parameters."""
        parameters = self.family.parameters
        if parameter is not None:
            labels = [p.label for p in parameters]
            require_choice(f"parameter of {self.family.name}", parameter, labels)
            return Quantity(self, labels.index(parameter))
        self.family.require("mean", f"{purpose}, unless you give parameter=,")
        return Quantity(self, self.family.mean_parameter)


@dataclass(frozen=True, eq=False)
class Quantity:
    """The mean or a parameter, by row. A categorical response's mean has a column for each level."""

    model: FittedModel
    predictor: int | None  # the one that gives it through a link; None where the mean is any other function

    @property
    def levels(self) -> tuple[Any, ...] | None:
        return self.model.family.levels if self.predictor is None else None

    @property
    def domain(self) -> Domain:
        family = self.model.family
        if self.predictor is not None:
            return family.parameters[self.predictor].domain
        return Domain(0.0, 1.0) if self.levels else family.span

    def at(self, rows: Rows, etas: Sequence[Array]) -> Floats:
        family = self.model.family
        if self.predictor is not None:
            return np.array(family.parameters[self.predictor].link.inverse(etas[self.predictor]))
        mean = np.asarray(family.require("mean", "A mean")(**self.model.values(rows, etas)), dtype=float)
        absent = [name for key, name in self.model.columns.items() if key not in rows.columns]
        if absent and len(rows) and np.isnan(mean).all():
            raise DataError(f"The mean of {family.name} needs the column {listing(map(repr, absent))} in the new rows.")
        return mean if mean.ndim else np.full(len(rows), mean)

    def slopes(self, rows: Rows, etas: Sequence[Floats]) -> Floats:
        """The derivative in each predictor, along a new first axis."""
        if self.predictor is None:
            return self.model.slopes(lambda moved: self.at(rows, moved), etas)
        slopes = np.zeros((len(etas), len(rows)))
        slopes[self.predictor] = self.model.family.parameters[self.predictor].link.slope(etas[self.predictor])
        return slopes


def fitted_model(estimate: Estimate, purpose: str) -> FittedModel:
    """The model at the estimates as they are reported, so that least squares has S for sigma."""
    regression, theta = estimate.likelihood.as_regression(purpose), estimate.reported.theta
    precision = np.zeros(len(theta))
    precision[estimate.optimum.space.kept] = np.abs(estimate.optimum.information.diagonal()) / estimate.nobs
    scales = tuple(float(precision[p.span].max(initial=0) or 1.0) ** -0.5 for p in regression.predictors.each)
    columns = dict(regression.family.columns) | ({"weights": "weights"} if regression.data.weighted else {})
    return FittedModel(regression.predictors, theta, scales, aliasings(regression), columns)
