"""Getting next to the maximum of a large likelihood with few passes over its rows. Newton's method then verifies it."""

from __future__ import annotations

import numpy as np

from likreg.arrays import Floats
from likreg.likelihood.protocol import Evaluation, Sample
from likreg.likelihood.restricted import Restricted
from likreg.solvers.newton import Ending, climb
from likreg.solvers.quadratic import Quadratic, tolerance_for


def approach(objective: Restricted, sample: Sample, theta: Floats) -> tuple[Floats, Evaluation] | None:
    """Fit a sample, then correct its answer by passes that compute only the score."""
    rough = Restricted(sample.likelihood, objective.space)
    at = rough.evaluate(theta)
    if not at.finite:
        return None
    # Stopping within the sample's own error also keeps a level that only the sample separates from running off.
    top, ending = climb(rough, theta, at, good_enough=sample.thinning * len(theta) / 2, iterations=100)
    if ending is not Ending.MAXIMUM:
        return None
    if top.concave and sample.faithful:
        theta = _secant_steps(objective, top.theta, objective.score(top.theta), top.at.information)
        if (at := objective.evaluate(theta)).finite:
            return theta, at
    if not (at := objective.evaluate(top.theta)).finite:
        return None
    top, ending = climb(objective, top.theta, at, good_enough=3.0, iterations=30)
    if ending is Ending.MAXIMUM and top.concave:
        theta = _secant_steps(objective, top.theta, top.at.score, top.at.information)
        if (at := objective.evaluate(theta)).finite and at.value >= top.at.value:
            return theta, at
    return top.theta, top.at


def _secant_steps(objective: Restricted, theta: Floats, score: Floats, information: Floats) -> Floats:
    """BFGS steps from a good guess at the information, for as long as they shrink the decrement."""
    tolerance, slow = tolerance_for(objective.nobs), 0
    here = Quadratic(theta, Evaluation(0.0, score, information))
    for _ in range(25):
        step = here.newton
        score = objective.score(here.theta + step)
        expected, found = here.at.score, here.at.score - score
        if not (np.isfinite(score).all() and found @ step > 0):
            break
        information = (
            information + np.outer(found, found / (found @ step)) - np.outer(expected, expected / here.decrement)
        )
        moved = Quadratic(here.theta + step, Evaluation(0.0, score, information))
        shrinkage = moved.decrement / here.decrement
        slow += shrinkage > 0.3
        if not shrinkage < 2:
            break
        here = moved
        if slow > 3 or here.decrement * min(3 * shrinkage, 1) < tolerance:
            return here.theta + here.newton * (slow <= 3)
    return here.theta
