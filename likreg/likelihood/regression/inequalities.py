"""Limits on a predictor, where a link can give an impossible value: a negative mean, or a probability above one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likreg.design.block import Rows
from likreg.errors import FirstFew
from likreg.families.family import Parameter
from likreg.likelihood.protocol import Evaluation
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.tables.table import row_labels


@dataclass(frozen=True, eq=False)
class Inequalities:
    """Each row must keep `side * (eta[k] - limit)` positive, for each (k, side, limit)."""

    likelihood: Regression
    limits: tuple[tuple[int, float, float], ...]

    @staticmethod
    def of(likelihood: Regression) -> Inequalities | None:
        limits = _limits(likelihood.family.parameters)
        return Inequalities(likelihood, limits) if limits else None

    def total(self, theta: Floats, shape: Callable[[Floats], tuple[Array, Array, Array]]) -> Evaluation:
        """The sum of a function of each distance to a wall. `shape` gives its value and two derivatives."""
        limits = self.limits

        def derivatives(rows: Rows, etas: list[Array]) -> tuple[Floats, Floats, Floats]:
            n, k = len(rows), len(etas)
            value, gradient, hessian = np.zeros(n), np.zeros((k, n)), np.zeros((k, k, n))
            for j, side, limit in limits:
                height, slope, bend = shape(side * (np.asarray(etas[j]) - limit))
                value += height
                gradient[j] += side * slope
                hessian[j, j] += bend
            return value, gradient, hessian

        return self.likelihood.assemble(theta, derivatives)

    def barrier(self, theta: Floats) -> Evaluation:
        return self.total(theta, lambda distance: (np.log(distance), 1 / distance, -1 / distance**2))

    def shortfall(self, theta: Floats, margin: float) -> Evaluation:
        """Minus half the sum of squares by which rows fail to keep `margin`, in margins."""

        def shape(distance: Floats) -> tuple[Array, Array, Array]:
            short = np.maximum(1 - distance / margin, 0)
            return -0.5 * short**2, short / margin, -((short > 0) + 1e-9) / margin**2

        return self.total(theta, shape)

    def typical_distance(self, theta: Floats) -> float:
        return float(self.total(theta, lambda distance: (np.abs(distance), 0, 0)).value / self.likelihood.nobs)

    def closing(self, before: Floats, after: Floats) -> tuple[Floats, FirstFew]:
        """The directions (rows) that move the rows which closed on a wall between two points, and those rows."""
        limits, predictors = self.limits, self.likelihood.predictors

        def per_block(rows: Rows, etas: list[Array]) -> tuple[Floats, FirstFew]:
            earlier, weights = predictors.at(rows, before), np.zeros((len(etas), len(etas), len(rows)))
            for j, _, limit in limits:
                weights[j, j] += np.abs(etas[j] - limit) < 0.5 * np.abs(earlier[j] - limit)
            return predictors.curvature(rows, weights), row_labels(rows, weights.any(axis=(0, 1)))

        gram, rows = self.likelihood.source.sum(self.likelihood.block_function(after, per_block))
        sizes, directions = np.linalg.eigh(gram)
        return directions.T[sizes > 1e-12 * sizes.max()], rows


@functools.lru_cache(maxsize=256)
def _limits(parameters: tuple[Parameter, ...]) -> tuple[tuple[int, float, float], ...]:
    return tuple(
        (k, side, limit)
        for k, parameter in enumerate(parameters)
        for side, limit in zip((1.0, -1.0), parameter.link.limits(parameter.domain), strict=True)
        if np.isfinite(limit)
    )
