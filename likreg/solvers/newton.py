"""The one optimiser: Newton's method, damped where its quadratic model fails."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import numpy as np

from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import truncated
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import Quadratic, pivot_change


class Status(Enum):
    """Why an iteration ended."""

    MAXIMUM = "at a maximum"
    FLAT = "the likelihood has flattened out, but its curvature keeps changing or is singular"
    STALLED = "no step raises the likelihood, although its score is not zero"
    EXHAUSTED = "the likelihood was still rising at the iteration limit"


class NewtonResult(NamedTuple):
    """The last iterate, which is a maximum only if the status says so."""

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
    """Iterate until the decrement is small and the information has stopped changing.

    A small decrement alone does not show a maximum, because it also vanishes as parameters go to infinity.

    Args:
        objective: The function to maximise.
        theta: The start, in its free coordinates.
        at: Its evaluation there, which must be finite.
        damping: That of the first step.
        patient: Whether to go on while the information keeps changing, instead of stopping early for a diagnosis.
        good_enough: A decrement that counts as a maximum without the test of the information.
        iterations: The most steps to take.
    """
    tolerance = tol.final_decrement(objective.nobs)
    most_unsteady = tol.PATIENT_STEPS if patient else tol.UNSTEADY_STEPS
    # `change` is the pivots' over the last Newton step, and `unsteady` counts the steps in a row with a large one.
    here, change, unsteady = Quadratic(theta, at), np.inf, 0
    path = objective.path
    for _ in range(iterations):
        path.iterations += 1
        path.has_convex_row |= bool(here.at.has_convex_row)
        path.is_concave &= here.negative_curvature is None
        if here.decrement < good_enough and here.negative_curvature is None:
            return NewtonResult(here, Status.MAXIMUM)
        stationary, flat = here.decrement <= tolerance, here.decrement < tol.FLAT
        if stationary and (change <= tol.STEADY or (unsteady < 2 and not patient and here.step_is_negligible)):
            return _converged(here)
        may_escape = unsteady <= tol.UNSTEADY_STEPS or unsteady % tol.SADDLE_STEPS == 0
        if flat and may_escape and (escaped := _off_saddle(objective, here)) is not None:
            here, change, unsteady = escaped, np.inf, 0
            continue
        unsteady = unsteady + 1 if here.decrement < tol.CLOSE and change > 10 * tol.STEADY else 0
        if flat and (unsteady > most_unsteady or (stationary and not here.concave)):
            return NewtonResult(here, Status.FLAT)

        close = here.concave and here.decrement < tol.CLOSE
        if close and (trial := _moved(objective, here, here.newton)) is not None:
            if unsteady > tol.UNSTEADY_STEPS and (trial.theta == here.theta).all():  # the step is below rounding
                return NewtonResult(here, Status.FLAT)
            change = float(pivot_change(trial.pivots, here.pivots)) if trial.concave else np.inf
            steady = change <= tol.STEADY
            if steady and trial.decrement > here.decrement / 4 and _is_rounding(objective, here):
                return _converged(here)
            converging = steady and trial.decrement <= here.decrement / 4
            if converging or trial.at.value >= here.at.value - rounding(objective, here):
                here, damping = trial, 0.0
                continue
        moved, damping = _damped_step(objective, here, damping)
        if moved is None:
            return NewtonResult(here, Status.FLAT if flat and not here.well_conditioned else Status.STALLED)
        here, change = moved, np.inf
    return NewtonResult(here, Status.EXHAUSTED)


def past_inflection(objective: Restricted, here: Quadratic) -> NewtonResult | None:
    """Newton's method again from each side of a point that is flat in some direction; None unless it ends higher.

    Towards an inflection point each step goes half of the way, so four times the step goes past it.
    """
    weakest = here.eigen[1][:, np.abs(here.eigen[0]).argmin()] / here.scale
    for side in (1, -1):
        if (trial := _moved(objective, here, 4 * here.newton + side * weakest)) is not None:
            beyond = newton(objective, trial.theta, trial.at, iterations=50)
            if beyond.iterate.at.value > here.at.value + 10 * (here.decrement + rounding(objective, here)) + tol.HIGHER:
                return beyond
    return None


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
        if decrement < tol.POLISHED:
            return theta, at.value + here.decrement / 2, at
    return None


def _converged(here: Quadratic) -> NewtonResult:
    return NewtonResult(here, Status.MAXIMUM if here.identified else Status.FLAT)


def rounding(objective: Restricted, here: Quadratic) -> float:
    """A bound on the value's rounding error, from its own last digits and from those of theta in each row."""
    return 8 * tol.EPSILON * (abs(here.at.value) + np.sqrt(objective.nobs) * np.linalg.norm(here.theta * here.scale))


def damping_factor(gain_ratio: float) -> float:
    """By which an accepted step changes the damping, given its share of the predicted increase (Nielsen, 1999)."""
    return max(0.1, 1 - (2 * min(gain_ratio, 1) - 1) ** 3)


def _moved(objective: Restricted, here: Quadratic, step: Floats) -> Quadratic | None:
    """The model after a step; None outside the likelihood's domain."""
    theta = here.theta + truncated(step, objective.max_step)
    at = objective.evaluate(theta)
    return Quadratic(theta, at) if at.finite else None


def _damped_step(objective: Restricted, here: Quadratic, damping: float) -> tuple[Quadratic | None, float]:
    """Raise the damping until a step is accepted, and set the next damping by the gain ratio."""
    for failures in range(40):
        step = truncated(here.step(damping), objective.max_step)
        theta, predicted = here.theta + step, here.predicted_increase(step)
        if not predicted > 0 or (theta == here.theta).all():
            break
        at = objective.evaluate(theta)
        gain_ratio = (at.value - here.at.value) / predicted
        if at.finite and gain_ratio > tol.LEAST_GAIN_RATIO:
            damping *= damping_factor(gain_ratio)
            moved = Quadratic(theta, at)
            negligible = damping and moved.concave and damping < tol.NEGLIGIBLE_DAMPING * moved.eigen[0][0]
            return moved, 0.0 if negligible else damping
        damping += (damping + here.curvature_along(step)) * 2.0**failures
    return None, 0.0


def _off_saddle(objective: Restricted, here: Quadratic) -> Quadratic | None:
    """A clearly higher point along the direction of negative curvature, if there is one."""
    if (direction := here.negative_curvature) is None:
        return None
    direction = truncated(direction / np.sqrt(-here.eigen[0][0]), objective.max_step)
    for length in 0.25 ** np.arange(12):
        for side in (1, -1):
            trial = _moved(objective, here, side * length * direction)
            if trial is not None and trial.at.value > here.at.value + rounding(objective, here):
                return trial
    return None


def _is_rounding(objective: Restricted, here: Quadratic) -> bool:
    """Whether the predicted increase is within the noise that theta's last digits cause in the value."""
    if here.decrement < max(tol.ROUNDING, 8 * tol.EPSILON * abs(here.at.value)):
        return True
    nudges = np.random.default_rng(0).choice([-4, 4], (3, len(here.theta))) * tol.EPSILON * np.abs(here.theta)
    return any(
        10 * abs(objective.evaluate(here.theta + nudge).value - here.at.value) > here.decrement for nudge in nudges
    )
