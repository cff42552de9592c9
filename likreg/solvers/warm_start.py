"""Getting next to the maximum of a large regression in few passes over its rows. Newton's method then verifies it."""

from __future__ import annotations

import numpy as np

from likreg.likelihood.constraints import Restricted, Subspace
from likreg.likelihood.protocol import Evaluation
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Floats
from likreg.solvers.newton import Status, newton
from likreg.solvers.quadratic import Quadratic
from likreg.solvers.tolerances import tolerance_for

_NARROW = 64  # dense columns, up to which one exact information costs less than the passes that it saves


def warm_start(likelihood: Regression, space: Subspace, start: Floats) -> tuple[Floats, Evaluation] | None:
    """Fit a sample, then correct its answer by passes that mostly compute only the score."""
    objective, rough = Restricted(likelihood, space), Restricted(likelihood.on(likelihood.subsample), space)
    if not (first := rough.evaluate(start)).finite:
        return None

    def is_progress(at: Evaluation) -> bool:
        """A sample can lead anywhere in a direction that it does not identify."""
        return at.finite and (at.value > first.value - likelihood.nobs or at.value > objective.evaluate(start).value)

    # Stopping within the sample's own error also keeps a level that only the sample separates from running off.
    error = len(start) * likelihood.source.n_rows / likelihood.subsample.n_rows
    iterate, status = newton(rough, start, first, good_enough=error / 2, iterations=100)
    if status is not Status.MAXIMUM:
        return None
    bases = [predictor.basis for predictor in likelihood.predictors.each if predictor.basis is not None]
    is_narrow = sum(basis.n_dense for basis in bases) <= _NARROW
    if is_narrow and likelihood.source.rereads:  # reading costs most, so every pass may as well be Newton's
        return (iterate.theta, at) if is_progress(at := objective.evaluate(iterate.theta)) else None
    if iterate.concave and not any(basis.rests_on_few_rows for basis in bases):
        here = Quadratic(iterate.theta, Evaluation(0.0, objective.score(iterate.theta), iterate.at.information))
        if is_narrow:
            theta = here.theta + here.newton
            exact = objective.reduce(likelihood.derivatives(space.embed(theta)))
            if exact.finite and (moved := Quadratic(theta, exact)).concave and moved.decrement < here.decrement:
                here = moved
        theta = _secant_steps(objective, here)
        if is_progress(at := objective.evaluate(theta)):
            return theta, at
    if not is_progress(at := objective.evaluate(iterate.theta)):
        return None
    iterate, status = newton(objective, iterate.theta, at, good_enough=3.0, iterations=30)
    if status is Status.MAXIMUM and iterate.concave:
        theta = _secant_steps(objective, iterate)
        if (at := objective.evaluate(theta)).finite and at.value >= iterate.at.value:
            return theta, at
    return iterate.theta, iterate.at


def _secant_steps(objective: Restricted, here: Quadratic) -> Floats:
    """BFGS steps from a good guess at the information, for as long as they shrink the decrement."""
    tolerance, slow = tolerance_for(objective.nobs), 0
    while here.decrement > tolerance and slow <= 3:
        step, expected = here.newton, here.at.score
        score = objective.score(here.theta + step)
        found = expected - score
        if not (np.isfinite(score).all() and found @ step > 0):
            break
        update = np.outer(found, found / (found @ step)) - np.outer(expected, expected / here.decrement)
        moved = Quadratic(here.theta + step, Evaluation(0.0, score, here.at.information + update))
        shrinkage = moved.decrement / here.decrement
        if not shrinkage < 2:
            break
        here, slow = moved, slow + (shrinkage > 0.3)
        if here.decrement * min(4 * shrinkage, 1) < tolerance:
            return here.theta + here.newton
    return here.theta
