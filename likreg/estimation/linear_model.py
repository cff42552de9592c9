"""The normal linear model's closed forms, which spare its tests and intervals both JAX and passes over the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.observations import Scores
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Array, Floats


def has_closed_form(estimate: Estimate) -> bool:
    """Whether this is the linear model with nothing held, whose last working coordinate is log(sigma)."""
    return estimate.is_linear and estimate.optimum.space.is_whole


def scores_of(estimate: Estimate, theta: Floats | None = None) -> Scores:
    """The observations' scores at `theta`, by default the estimate: in closed form, if the fit has one."""
    theta = estimate.theta if theta is None else theta
    if not has_closed_form(estimate):
        return estimate.likelihood.scores(theta)
    return estimate.likelihood.as_regression("A score").scores_from(theta, row_gradients(estimate.is_exact))


def row_gradients(is_exact: bool = False) -> Callable[[Rows, list[Array]], Floats]:
    """Each row's derivatives in its mean and in log(sigma). An exact fit's residuals are only rounding."""

    def gradients(rows: Rows, etas: list[Array]) -> Floats:
        residuals = np.asarray(rows.y - etas[0])
        in_mean = residuals * (np.asarray(rows.columns.get("weights", 1.0)) * np.exp(-2 * etas[1]) * (not is_exact))
        return np.stack([in_mean, in_mean * residuals - 1])

    return gradients


@dataclass(frozen=True, eq=False)
class SumOfSquares(Likelihood):
    """The likelihood of a fit that `has_closed_form`, rebuilt from its maximum without the rows.

    With d the change in the coefficients and s that in log(sigma), l = maximum - n s - (exp(-2s) (n + d'Gd) - n) / 2.

    Attributes:
        theta: The estimate, whose last coordinate is log(sigma).
        maximum: The log-likelihood there.
        gram: G = X'WX / sigma^2, the information about the coefficients there.
    """

    parameters: ParameterMap
    nobs: int
    theta: Floats
    maximum: float
    gram: Floats

    @staticmethod
    def of(estimate: Estimate) -> SumOfSquares:
        gram = estimate.information[:-1, :-1]
        return SumOfSquares(estimate.likelihood.parameters, estimate.nobs, estimate.theta, estimate.loglik, gram)

    def evaluate(self, theta: Floats) -> Evaluation:
        step, n = theta - self.theta, self.nobs
        precision, moment = np.exp(-2 * step[-1]), self.gram @ step[:-1]
        excess = n * np.expm1(-2 * step[-1]) + precision * (moment @ step[:-1])
        information = np.empty((len(theta), len(theta)))
        information[:-1, :-1] = precision * self.gram
        information[-1] = information[:, -1] = np.append(-2 * precision * moment, 2 * (n + excess))
        return Evaluation(self.maximum - n * step[-1] - excess / 2, np.append(-precision * moment, excess), information)
