"""Limits on a predictor, where a link can give an impossible value: a negative mean, or a probability above one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.block import Rows
from likreg.errors import FirstFew
from likreg.families.family import Parameter
from likreg.likelihood.evaluation import Evaluation
from likreg.numerics.arrays import Array, Floats
from likreg.tables.table import row_labels

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression


_RIDGE = 1e-9  # curvature given to satisfied constraints, so that the shortfall's Hessian is never singular
_NULL = 1e-12  # an eigenvalue this small, relative to the largest, is rounding


def link_limits(likelihood: Regression) -> LinkLimits | None:
    limits = _limits(likelihood.family.parameters)
    return LinkLimits(likelihood, limits) if limits else None


@dataclass(frozen=True, eq=False)
class LinkLimits:
    """The `Inequalities` of a regression: in each row, side * (eta[k] - limit) > 0 for each (k, side, limit)."""

    likelihood: Regression
    limits: tuple[tuple[int, float, float], ...]

    def total(self, theta: Floats, shape: Callable[[Floats], tuple[Array, Array, Array]]) -> Evaluation:
        """The sum of a function of each constraint's slack. `shape` gives its value and two derivatives."""
        limits = self.limits

        def derivatives(rows: Rows, etas: list[Array]) -> tuple[Floats, Floats, Floats]:
            n, k = len(rows), len(etas)
            value, gradient, hessian = np.zeros(n), np.zeros((k, n)), np.zeros((k, k, n))
            for j, side, limit in limits:
                own, first, second = shape(side * (np.asarray(etas[j]) - limit))
                value += own
                gradient[j] += side * first
                hessian[j, j] += second
            return value, gradient, hessian

        return self.likelihood.assemble(theta, derivatives)

    def barrier(self, theta: Floats) -> Evaluation:
        return self.total(theta, lambda slack: (np.log(slack), 1 / slack, -1 / slack**2))

    def shortfall(self, theta: Floats, margin: float) -> Evaluation:
        """Minus half the sum of squares by which rows fail to keep `margin`, in margins."""

        def shape(slack: Floats) -> tuple[Array, Array, Array]:
            short = np.maximum(1 - slack / margin, 0)
            return -0.5 * short**2, short / margin, -((short > 0) + _RIDGE) / margin**2

        return self.total(theta, shape)

    def typical_slack(self, theta: Floats) -> float:
        return float(self.total(theta, lambda slack: (np.abs(slack), 0, 0)).value / self.likelihood.nobs)

    def active(self, before: Floats, after: Floats) -> tuple[Floats, str]:
        limits, predictors = self.limits, self.likelihood.predictors

        def per_block(rows: Rows, etas: list[Array]) -> tuple[Floats, FirstFew]:
            earlier, weights = predictors.at(rows, before), np.zeros((len(etas), len(etas), len(rows)))
            for j, _, limit in limits:
                weights[j, j] += np.abs(etas[j] - limit) < 0.5 * np.abs(earlier[j] - limit)
            return predictors.curvature(rows, weights), row_labels(rows, weights.any(axis=(0, 1)))

        gram, rows = self.likelihood.source.sum(self.likelihood.block_function(after, per_block))
        sizes, directions = np.linalg.eigh(gram)
        parameter = predictors.family.parameters[limits[0][0]]
        end = "a probability of one" if parameter.domain.high == 1 else f"{parameter.label} at the end of its range"
        return directions.T[sizes > _NULL * sizes.max()], f"rows {rows} are fitted with {end}"


@functools.lru_cache(maxsize=256)
def _limits(parameters: tuple[Parameter, ...]) -> tuple[tuple[int, float, float], ...]:
    return tuple(
        (k, side, limit)
        for k, parameter in enumerate(parameters)
        for side, limit in zip((1.0, -1.0), parameter.link.limits(parameter.domain), strict=True)
        if np.isfinite(limit)
    )
