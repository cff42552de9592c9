"""Maxima under constraints that are linear in the natural values, but curved in the working coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from likreg.errors import ConvergenceError
from likreg.families.links import LINKS
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.penalties import Penalised, Penalty
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Array, Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.maximise import Optimum, maximise


@dataclass(frozen=True, eq=False)
class _Augmented(Penalty):
    """-multipliers'c - penalty_parameter c'c / 2, for constraints c = 0 (Hestenes, 1969; Powell, 1969).

    It needs no feasible start, and the domains stay built into the working coordinates. Each c is
    `rows @ natural - targets` over `scale`. Where `in_logits`, it compares the logits of the two instead, which keeps
    its gradient however near a weight is to zero or one.
    """

    rows: Floats
    targets: Floats
    in_logits: Array
    scale: Floats
    multipliers: Floats
    penalty_parameter: float

    def violations(self, parameters: ParameterMap, theta: Floats) -> Floats:
        values, logit = self.rows @ parameters.natural(theta), LINKS["logit"].forward
        return np.where(self.in_logits, logit(values) - logit(self.targets), values - self.targets) / self.scale

    def jacobian(self, parameters: ParameterMap, theta: Floats) -> Floats:
        values = self.rows @ parameters.natural(theta)
        divisors = np.where(self.in_logits, values * (1 - values), 1) * self.scale
        return self.rows @ parameters.jacobian(theta) / divisors[:, None]

    def evaluate(self, base: Likelihood, theta: Floats) -> Evaluation:
        parameters = base.parameters
        violations, jacobian = self.violations(parameters, theta), self.jacobian(parameters, theta)
        updated = self.multipliers + self.penalty_parameter * violations
        second = np.zeros((len(theta), len(theta)))
        for k in np.flatnonzero(parameters.has_boundary & jacobian.any(axis=0)).tolist():
            nudge = tol.DIFFERENCE_STEP * np.eye(1, len(theta), k)[0]
            change = self.jacobian(parameters, theta + nudge) - self.jacobian(parameters, theta - nudge)
            second[k] = updated @ change / (2 * tol.DIFFERENCE_STEP)
        information = self.penalty_parameter * jacobian.T @ jacobian + (second + second.T) / 2
        return Evaluation(-float((self.multipliers + updated) @ violations) / 2, -updated @ jacobian, information)


def maximise_given(
    likelihood: Likelihood, start: Floats, space: Subspace, rows: Floats, targets: Floats, errors: Floats
) -> Optimum:
    """The supremum over `space` where `rows @ natural = targets`. `errors` are the rows' rough standard errors.

    Of the result, only `theta`, `value` and `boundaries` refer to the constrained problem.
    """
    violations = np.abs(rows @ likelihood.parameters.natural(start) - targets)
    scale = np.where(errors > tol.USABLE_ERROR * violations, errors, np.where(violations > 0, violations, 1.0))
    is_share = (likelihood.parameters.bounds == (0, 1)).all(axis=1)
    in_logits = ((rows != 0).sum(axis=1) == 1) & (rows @ is_share == 1) & (targets > 0) & (targets < 1)
    scale[in_logits] = likelihood.nobs**-0.5  # no logit's standard error is smaller
    penalty = _Augmented(rows, targets, in_logits, scale, np.zeros(len(rows)), 10.0)
    before = np.inf
    for _ in range(30):
        optimum = maximise(Penalised(likelihood, penalty), start, space, supremum=True)
        start, violations = optimum.theta, penalty.violations(likelihood.parameters, optimum.theta)
        if (worst := np.abs(violations).max()) < tol.SATISFIED:
            return optimum
        multipliers = penalty.multipliers + penalty.penalty_parameter * violations
        penalty_parameter = penalty.penalty_parameter * (10 if worst > before / 50 else 1)
        if penalty_parameter > tol.LARGEST_PENALTY:
            break
        penalty, before = replace(penalty, multipliers=multipliers, penalty_parameter=penalty_parameter), worst
    raise ConvergenceError("No values inside the parameters' domains were found that satisfy the hypothesis.")
