"""The one optimiser: Newton's method, damped where its quadratic model fails."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import numpy as np

from likreg.likelihood.constraints import Restricted, Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.solvers import tolerances
from likreg.solvers.quadratic import Quadratic, pivot_change
from likreg.solvers.tolerances import STEADY, tolerance_for

EPSILON = float(np.finfo(float).eps)
_CLOSE = 1e-2  # the decrement below which the gain may be lost in the value's rounding
_SUSPECT = 1e-4  # below this, a true maximum is two steps away


class Status(Enum):
    MAXIMUM = "at a maximum"
    UNSETTLED = "the likelihood has flattened out, but its curvature keeps changing or is singular"
    STALLED = "no step raises the likelihood, although its score is not zero"
    EXHAUSTED = "the likelihood was still rising at the iteration limit"


class NewtonResult(NamedTuple):
    iterate: Quadratic
    status: Status


def newton(
    objective: Restricted,
    theta: Floats,
    at: Evaluation,
    *,
    damping: float = 0.0,
    patient: bool = False,
    good_enough: float = 0.0,
    iterations: int = 1000,
) -> NewtonResult:
    """Climb from `theta`, where the objective is `at`.

    A small decrement proves nothing, as it also vanishes on the way to infinity. The curvature must settle too.
    When it does not, the climb ends early for a diagnosis, unless `patient`. A decrement of `good_enough` ends it
    without proof.
    """
    tolerance = tolerance_for(objective.nobs)
    here, change, unsettled = Quadratic(theta, at), np.inf, 0  # `change` is the curvature's, over a Newton step
    for _ in range(iterations):
        if here.decrement < good_enough and here.upward is None:
            return NewtonResult(here, Status.MAXIMUM)
        if here.decrement <= tolerance and (
            change <= STEADY or (unsettled < 2 and not patient and here.plainly_at_rest)
        ):
            return _arrived(here)
        flattened = here.decrement < _SUSPECT
        if flattened and (escaped := _off_saddle(objective, here)) is not None:
            here, change, unsettled = escaped, np.inf, 0
            continue
        unsettled = unsettled + 1 if here.decrement < _CLOSE and change > 10 * STEADY else 0
        if flattened and (unsettled > (250 if patient else 3) or (here.decrement <= tolerance and not here.concave)):
            return NewtonResult(here, Status.UNSETTLED)

        if here.concave and here.decrement < _CLOSE and (trial := _moved(objective, here, here.newton)) is not None:
            if unsettled > 3 and (trial.theta == here.theta).all():  # only the digits ran out
                return NewtonResult(here, Status.UNSETTLED)
            change = float(pivot_change(trial.pivots, here.pivots)) if trial.concave else np.inf
            steady = change <= STEADY
            if steady and trial.decrement > here.decrement / 4 and _is_rounding(objective, here):
                return _arrived(here)
            converging = steady and trial.decrement <= here.decrement / 4
            if converging or trial.at.value >= here.at.value - _rounding(objective, here):
                here, damping = trial, 0.0
                continue
        moved, damping = _damped_step(objective, here, damping)
        if moved is None:
            return NewtonResult(here, Status.UNSETTLED if flattened and not here.well_conditioned else Status.STALLED)
        here, change = moved, np.inf
    return NewtonResult(here, Status.EXHAUSTED)


def polish(likelihood: Likelihood, theta: Floats, space: Subspace) -> tuple[Floats, float, Evaluation] | None:
    """A few undamped Newton steps from a point of `space` that is already near its maximum, as along a profile.

    Returns the maximiser, the maximum and the last full evaluation. It returns None, for `maximise` to take over,
    unless the steps are short and the decrement falls fast.
    """
    longest, bound = likelihood.parameters.max_step[space.kept] / 8, 1.0
    for _ in range(4):
        if not (at := likelihood.evaluate(theta)).finite:
            break
        if not space.size:
            return theta, at.value, at
        here = Quadratic(theta[space.kept], space.reduce(at))
        decrement = here.decrement / likelihood.dispersion
        if not (here.concave and decrement < bound and (np.abs(here.newton) < longest).all()):
            break
        theta, bound = space.embed(here.theta + here.newton), decrement / 4
        if decrement < tolerances.POLISHED:
            return theta, at.value + here.decrement / 2, at
    return None


def _arrived(here: Quadratic) -> NewtonResult:
    return NewtonResult(here, Status.MAXIMUM if here.identified else Status.UNSETTLED)


def _rounding(objective: Restricted, here: Quadratic) -> float:
    """How far the value can be off: by its own last digits, and by those of theta in each row."""
    return 8 * EPSILON * (abs(here.at.value) + np.sqrt(objective.nobs) * np.linalg.norm(here.theta * here.scale))


def _truncated(objective: Restricted, step: Floats) -> Floats:
    excess = max((np.abs(step) / objective.max_step).tolist())
    return step / excess if excess > 1 else step


def _moved(objective: Restricted, here: Quadratic, step: Floats) -> Quadratic | None:
    """The model after a step; None outside the likelihood's domain."""
    theta = here.theta + _truncated(objective, step)
    at = objective.evaluate(theta)
    return Quadratic(theta, at) if at.finite else None


def _damped_step(objective: Restricted, here: Quadratic, damping: float) -> tuple[Quadratic | None, float]:
    """Raise the damping until a step gains, and set the next damping by how well the gain was predicted."""
    for failures in range(40):
        step = _truncated(objective, here.step(damping))
        theta, promised = here.theta + step, here.predicted_increase(step)
        if not promised > 0 or (theta == here.theta).all():
            break
        at = objective.evaluate(theta)
        kept = (at.value - here.at.value) / promised
        if at.finite and kept > 1e-4:
            damping *= max(0.1, 1 - (2 * min(kept, 1) - 1) ** 3)
            moved = Quadratic(theta, at)
            return moved, 0.0 if damping and moved.concave and damping < 0.05 * moved.eigen[0][0] else damping
        damping += (damping + here.curvature_along(step)) * 2.0**failures
    return None, 0.0


def _off_saddle(objective: Restricted, here: Quadratic) -> Quadratic | None:
    """A clearly higher point along the upward curve, where the score gives no lead."""
    if (direction := here.upward) is None:
        return None
    direction = _truncated(objective, direction / np.sqrt(-here.eigen[0][0]))
    for length in 0.25 ** np.arange(12):
        for side in (1, -1):
            trial = _moved(objective, here, side * length * direction)
            if trial is not None and trial.at.value > here.at.value + _rounding(objective, here):
                return trial
    return None


def _is_rounding(objective: Restricted, here: Quadratic) -> bool:
    """Whether the gain that Newton's step failed to collect is within the noise of theta's last digits."""
    if here.decrement < max(1e-14, 8 * EPSILON * abs(here.at.value)):
        return True
    nudges = np.random.default_rng(0).choice([-4, 4], (3, len(here.theta))) * EPSILON * np.abs(here.theta)
    return any(
        10 * abs(objective.evaluate(here.theta + nudge).value - here.at.value) > here.decrement for nudge in nudges
    )
