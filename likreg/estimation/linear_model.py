"""The normal linear model's closed forms, which spare its tests and intervals both JAX and passes over the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likreg.design.block import Rows
from likreg.errors import FirstFew
from likreg.estimation.estimate import Estimate
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Evaluation
from likreg.numerics.arrays import Array, Floats


def has_closed_form(estimate: Estimate) -> bool:
    """Whether this is the linear model with nothing held, whose last working coordinate is log(sigma)."""
    if not (estimate.is_linear and estimate.optimum.space.is_whole and estimate.regression is not None):
        return False
    family = estimate.regression.family
    if [parameter.link.name for parameter in family.parameters] != ["identity", "log"]:
        return False
    return bool(np.allclose(family.require("variance", "sigma")(**family.values([0.0, np.log(3)], {})), 9))


def row_gradients(estimate: Estimate) -> Callable[[Rows, list[Array]], Floats]:
    """Each row's derivatives in its mean and in log(sigma)."""
    inexact = estimate.rss != 0  # an exact fit's residuals are only rounding

    def gradients(rows: Rows, etas: list[Array]) -> Floats:
        residuals = np.asarray(rows.y - etas[0])
        slopes = residuals * (np.asarray(rows.columns.get("weights", 1.0)) * np.exp(-2 * etas[1]) * inexact)
        return np.stack([slopes, slopes * residuals - 1])

    return gradients


@dataclass(frozen=True, eq=False)
class SumOfSquares:
    """The `Likelihood` of a fit that `has_closed_form`, from its maximum alone."""

    parameters: ParameterMap
    nobs: int
    theta: Floats
    top: float
    gram: Floats  # the information about the coefficients
    dispersion = 1.0

    @staticmethod
    def of(estimate: Estimate) -> SumOfSquares:
        gram = estimate.information[:-1, :-1]
        return SumOfSquares(estimate.likelihood.parameters, estimate.nobs, estimate.theta, estimate.loglik, gram)

    def evaluate(self, theta: Floats) -> Evaluation:
        step, n = theta - self.theta, self.nobs
        precision, pull = np.exp(-2 * step[-1]), self.gram @ step[:-1]
        excess = n * np.expm1(-2 * step[-1]) + precision * (pull @ step[:-1])
        information = np.empty((len(theta), len(theta)))
        information[:-1, :-1] = precision * self.gram
        information[-1] = information[:, -1] = np.append(-2 * precision * pull, 2 * (n + excess))
        return Evaluation(self.top - n * step[-1] - excess / 2, np.append(-precision * pull, excess), information)

    def score(self, theta: Floats) -> Floats:
        return self.evaluate(theta).score

    def impossible(self, theta: Floats) -> FirstFew:
        return FirstFew()
