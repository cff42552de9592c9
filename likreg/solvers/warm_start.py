"""A start close to the maximum of a large likelihood, found in few passes over its rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Subsample
from likreg.numerics.arrays import Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.dispersion import dispersion_step
from likreg.solvers.newton import Status, newton
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import Quadratic, bfgs_updated


def warm_start(objective: Restricted, sample: Subsample, start: Floats) -> tuple[Floats, Evaluation] | None:
    """Fit a subsample, then correct its estimate by passes that mostly compute only the score; None if that fails."""
    likelihood, space = objective.likelihood, objective.space
    on_sample = replace(objective, likelihood=sample.likelihood)
    if not (first := on_sample.evaluate(start)).finite:
        return None

    def is_progress(at: Evaluation) -> bool:
        """False if the subsample, in a direction that it does not identify, led to a point worse than the start."""
        return at.finite and (at.value > first.value - likelihood.nobs or at.value > objective.evaluate(start).value)

    near = Quadratic(*dispersion_step(on_sample, start, first))
    if near.at is not first and near.decrement < tol.POLISHED:  # one step solves it, so the sample would save nothing
        return None
    # Stop within the sampling error, so that a level which is separated only in the subsample does not diverge.
    error = len(start) / sample.share / (20 if sample.passes_are_costly else 2)  # a closer start can save a pass
    iterate, status = newton(on_sample, near.theta, near.at, good_enough=error, iterations=100)
    if status is not Status.MAXIMUM:
        return None
    if sample.information_is_cheap and sample.passes_are_costly:  # then every pass may as well be Newton's
        return (iterate.theta, at) if is_progress(at := objective.evaluate(iterate.theta)) else None
    if iterate.concave and sample.is_representative:
        here = Quadratic(iterate.theta, Evaluation(0.0, objective.score(iterate.theta), iterate.at.information))
        if sample.information_is_cheap:
            theta = here.theta + here.newton
            exact = objective.reduce(likelihood.derivatives(space.embed(theta)))
            if exact.finite and (moved := Quadratic(theta, exact)).concave and moved.decrement < here.decrement:
                here = moved
        theta = _bfgs_steps(objective, here)
        if is_progress(at := objective.evaluate(theta)):
            return theta, at
    if not is_progress(at := objective.evaluate(iterate.theta)):
        return None
    iterate, status = newton(objective, iterate.theta, at, good_enough=3.0, iterations=30)
    if status is Status.MAXIMUM and iterate.concave:
        theta = _bfgs_steps(objective, iterate)
        if (at := objective.evaluate(theta)).finite and at.value >= iterate.at.value:
            return theta, at
    return iterate.theta, iterate.at


def _bfgs_steps(objective: Restricted, here: Quadratic) -> Floats:
    """BFGS steps from an approximate information, until the decrement is small, doubles, or often falls slowly."""
    tolerance, slow = tol.final_decrement(objective.nobs), 0
    while here.decrement > tolerance and slow <= 3:
        step = here.newton
        score = objective.score(here.theta + step)
        fall = here.at.score - score
        if not (np.isfinite(score).all() and fall @ step > 0):
            break
        moved = Quadratic(here.theta + step, Evaluation(0.0, score, bfgs_updated(here.at.information, step, fall)))
        shrinkage = moved.decrement / here.decrement
        if not shrinkage < 2:
            break
        here, slow = moved, slow + (shrinkage > 0.3)
        if here.decrement * min(4 * shrinkage, 1) < tolerance:
            return here.theta + here.newton
    return here.theta
