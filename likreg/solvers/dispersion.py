"""A step for a GLM with a dispersion, which Newton's quadratic model fits badly from afar.

With s the log of a power of the dispersion, the log-likelihood is close to -D(b) exp(-ks) - cs (Jorgensen, 1987). The
coefficients b do not depend on s, and s has a closed form given D. The derivatives at one point give k, D and c.
"""

from __future__ import annotations

import numpy as np

from likreg.likelihood.evaluation import Evaluation
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.solvers import tolerances as tol
from likreg.solvers.objective import Restricted


def dispersion_step(objective: Restricted, theta: Floats, at: Evaluation) -> tuple[Floats, Evaluation]:
    """Newton's step in the coefficients alone, and the dispersion that then suits them, if that leads higher."""
    likelihood, kept = objective.likelihood, objective.space.kept
    has_one_other = len(kept) > 1 and kept[-2] < likelihood.parameters.main_size <= kept[-1]
    if not (has_one_other and likelihood.is_glm and likelihood.is_unimodal):
        return theta, at
    score, information = at.score[:-1], at.information
    step = ScaledSymmetric(information[:-1, :-1]).solve(score)
    if not (decrement := step @ score) > tol.CLOSE:
        return theta, at
    power = step @ information[-1, :-1] / decrement
    misfit = information[-1, -1] / power**2
    if not (left := misfit - decrement / 2) > tol.UNEXPLAINED * misfit:
        return theta, at
    moved = theta + np.append(step, np.log(left / (misfit - at.score[-1] / power)) / power)
    if not ((there := objective.evaluate(moved)).finite and there.value > at.value):
        return theta, at
    objective.path.iterations += 1
    return moved, there
