"""Maxima under constraints that are linear in the natural values, but curved in the working coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from likreg.errors import ConvergenceError
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.penalties import Penalised, Penalty
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.maximise import Optimum, maximise


@dataclass(frozen=True, eq=False)
class _Augmented(Penalty):
    """-multipliers'c - penalty_parameter c'c / 2, where c = rows @ natural - targets (Hestenes, 1969; Powell, 1969).

    It needs no feasible start, and the domains stay built into the working coordinates.
    """

    rows: Floats
    targets: Floats
    multipliers: Floats
    penalty_parameter: float

    def violations(self, parameters: ParameterMap, theta: Floats) -> Floats:
        return self.rows @ parameters.natural(theta) - self.targets

    def evaluate(self, base: Likelihood, theta: Floats) -> Evaluation:
        parameters = base.parameters
        violations, jacobian = self.violations(parameters, theta), self.rows @ parameters.jacobian(theta)
        updated = self.multipliers + self.penalty_parameter * violations
        second = np.zeros((len(theta), len(theta)))
        for segment, rows, span in zip(parameters.segments, parameters.rows, parameters.spans, strict=True):
            for k, nudge in enumerate(tol.DIFFERENCE_STEP * np.eye(segment.size) if segment.has_boundary else []):
                change = segment.jacobian(theta[span] + nudge) - segment.jacobian(theta[span] - nudge)
                second[span.start + k, span] = updated @ self.rows[:, rows] @ change / (2 * tol.DIFFERENCE_STEP)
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
    penalty = _Augmented(rows / scale[:, None], targets / scale, np.zeros(len(rows)), 10.0)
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
