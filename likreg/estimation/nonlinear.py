"""Nonlinear least squares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from likreg.errors import ConvergenceError
from likreg.estimation.estimate import Estimate
from likreg.estimation.estimators import FitBatch, LeastSquares, batched_curves
from likreg.likelihood.batch import Batch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.batched import batched_design
from likreg.likelihood.regression.curves import squares_of, start_of
from likreg.numerics.arrays import Floats
from likreg.numerics.threads import quiet_blas_for
from likreg.solvers import failures
from likreg.solvers.gauss_newton import gauss_newton, is_only_rounding
from likreg.solvers.least_squares import normal_maximum
from likreg.solvers.newton import NewtonResult, Status
from likreg.solvers.objective import Restricted, Tally
from likreg.solvers.quadratic import Quadratic


class NonlinearLeastSquares(LeastSquares):
    """Least squares for a curve with the gradient J. As in R's nls, the information is J'WJ / sigma^2."""

    title = "Nonlinear least squares"
    information = "Gauss-Newton information (J'J)"

    def fit(
        self, likelihood: Likelihood, start: Floats | None = None, fixed: Mapping[str, Any] | None = None
    ) -> Estimate:
        model, n = likelihood.as_regression(self.title), likelihood.nobs
        start = np.append((start_of(model) if start is None else start)[:-1], 0.0)
        with quiet_blas_for(n):
            found = gauss_newton(squares_of(model), start[:-1], Subspace.whole(len(start) - 1), tally := Tally())
        if found is None or found.status is not Status.MAXIMUM:
            whole = Subspace.whole(len(start))
            raise _failure(Restricted(model, whole.holding(np.eye(len(start))[-1:], start)), start[:-1], found)
        here = found.iterate
        rss = -2 * here.at.value - here.decrement
        rss = 0.0 if is_only_rounding(here, rss) else rss
        optimum, rss = normal_maximum(model, here.theta + here.newton, here.at.information, rss)
        return Estimate(likelihood, self, Subspace.whole(len(start)), optimum, known_deviance=rss, steps=tally)

    def refit(self, estimate: Estimate, replicate: Likelihood, start: Floats) -> Estimate:
        return self.fit(replicate, start)

    def batched(self, estimate: Estimate, start: Floats, example: Batch) -> FitBatch | None:
        pays = batched_design(estimate.likelihood.as_regression(self.title)) is not None
        return batched_curves(estimate, start) if pays else None


@np.errstate(all="ignore")
def _failure(objective: Restricted, start: Floats, found: NewtonResult | None) -> ConvergenceError:
    if found is None:
        return failures.bad_start(objective, start, np.nan)
    here, n = found.iterate, objective.nobs
    variance = -2 * here.at.value / n or 1.0
    at = here.at.times(1 / variance)._replace(value=-n / 2 * (np.log(2 * np.pi * variance) + 1))
    return failures.no_curve(objective, NewtonResult(Quadratic(here.theta, at), found.status))
