"""Maxima under constraints that are linear in the natural values, but curved in the working coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from likreg.errors import ConvergenceError, FirstFew
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Evaluation, Likelihood
from likreg.numerics.arrays import Floats
from likreg.solvers.maximise import Optimum, maximise


@dataclass(frozen=True, eq=False)
class _Augmented:
    """A likelihood less an augmented Lagrangian's penalty. It needs no feasible start, and domains stay built in."""

    inner: Likelihood
    rows: Floats
    targets: Floats
    multipliers: Floats
    penalty_parameter: float

    @property
    def parameters(self) -> ParameterMap:
        return self.inner.parameters

    @property
    def nobs(self) -> int:
        return self.inner.nobs

    @property
    def dispersion(self) -> float:
        return self.inner.dispersion

    def gaps(self, theta: Floats) -> Floats:
        return self.rows @ self.parameters.natural(theta) - self.targets

    def evaluate(self, theta: Floats) -> Evaluation:
        at, gaps, parameters = self.inner.evaluate(theta), self.gaps(theta), self.parameters
        slopes, pull = self.rows @ parameters.jacobian(theta), self.multipliers + self.penalty_parameter * gaps
        bend = np.zeros_like(at.information)
        for segment, rows, span in zip(parameters.segments, parameters.rows, parameters.spans, strict=True):
            for k, nudge in enumerate(1e-5 * np.eye(segment.size) if segment.has_boundary else []):
                change = segment.jacobian(theta[span] + nudge) - segment.jacobian(theta[span] - nudge)
                bend[span.start + k, span] = pull @ self.rows[:, rows] @ change / 2e-5
        return Evaluation(
            at.value - float((self.multipliers + pull) @ gaps) / 2,
            at.score - pull @ slopes,
            at.information + self.penalty_parameter * slopes.T @ slopes + (bend + bend.T) / 2,
        )

    def score(self, theta: Floats) -> Floats:
        return self.evaluate(theta).score

    def impossible(self, theta: Floats) -> FirstFew:
        return self.inner.impossible(theta)


def maximise_given(
    likelihood: Likelihood, start: Floats, space: Subspace, rows: Floats, targets: Floats, errors: Floats
) -> Optimum:
    """The supremum over `space` where `rows @ natural = targets`. `errors` are the rows' rough standard errors.

    Of the result, only `theta`, `value` and `boundaries` refer to the constrained problem.
    """
    gaps = np.abs(rows @ likelihood.parameters.natural(start) - targets)
    scale = np.where(errors > 1e-6 * gaps, errors, np.where(gaps > 0, gaps, 1.0))
    penalised = _Augmented(likelihood, rows / scale[:, None], targets / scale, np.zeros(len(rows)), 10.0)
    before = np.inf
    for _ in range(30):
        optimum = maximise(penalised, start, space, supremum=True)
        start, gaps = optimum.theta, penalised.gaps(optimum.theta)
        if (worst := np.abs(gaps).max()) < 1e-7:
            return optimum
        multipliers = penalised.multipliers + penalised.penalty_parameter * gaps
        if (penalty_parameter := penalised.penalty_parameter * (10 if worst > before / 50 else 1)) > 1e11:
            break
        penalised, before = replace(penalised, multipliers=multipliers, penalty_parameter=penalty_parameter), worst
    raise ConvergenceError("No values inside the parameters' domains were found that satisfy the hypothesis.")
