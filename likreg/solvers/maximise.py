"""The way to a maximum that can be trusted: climb, and when the climb does not settle, find out why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from likreg.arrays import Floats
from likreg.data.threads import quiet_blas_for
from likreg.errors import SeparationError
from likreg.likelihood.protocol import Evaluation, Likelihood
from likreg.likelihood.regression import Regression
from likreg.likelihood.restricted import Restricted, Subspace
from likreg.likelihood.walls import Walls
from likreg.solvers import failures
from likreg.solvers.approach import approach
from likreg.solvers.boundaries import Boundary, at_infinity, at_wall, inside_walls
from likreg.solvers.newton import Climb, Ending, climb
from likreg.solvers.separation import infinite_coefficients

# Other paths to try after a failure: a first damping, and a factor on the start. A start nearer to zero helps where
# parameters ran off together along a ridge.
_RESTARTS = ((1.0, 1.0), (0.01, 1.0), (1.0, 0.01), (0.03, 1.0), (100.0, 1.0))


@dataclass(frozen=True, eq=False)
class Optimum:
    """A maximum over `space`, whose free coordinates `information` refers to."""

    theta: Floats
    value: float
    information: Floats
    space: Subspace  # the one asked for, less what is held on a boundary
    boundaries: tuple[Boundary, ...] = ()


@np.errstate(all="ignore")
def maximise(
    likelihood: Likelihood, start: Floats, space: Subspace | None = None, *, supremum: bool = False
) -> Optimum:
    """Maximise over a subspace, from the free coordinates of `start`, or raise a `ConvergenceError`.

    With `supremum`, only the value matters: infinite or unidentified parameters are then no error.
    """
    objective = Restricted(likelihood, Subspace.whole(len(start)) if space is None else space)
    with quiet_blas_for(likelihood.nobs):
        return _by_any_path(objective, start[objective.space.kept], supremum)


def _by_any_path(objective: Restricted, start: Floats, supremum: bool) -> Optimum:
    failed: list[tuple[Climb, Exception]] = []
    for theta, at, damping in _paths(objective, start):
        outcome = _settle(objective, theta, at, damping, supremum)
        if isinstance(outcome, Optimum):
            # A lower hill is no answer when another path showed that the likelihood's top is out of reach.
            tops = [last.top.at.value for last, error in failed if isinstance(error, SeparationError)]
            if outcome.value >= max(tops, default=-np.inf):
                return outcome
        else:
            failed.append(outcome)
    raise max(failed, key=lambda failure: (isinstance(failure[1], SeparationError), failure[0].top.at.value))[1]


def _walls(likelihood: Likelihood) -> Walls | None:
    return Walls.of(likelihood) if isinstance(likelihood, Regression) else None


def _large(likelihood: Likelihood) -> Regression | None:
    return likelihood if isinstance(likelihood, Regression) and likelihood.is_large else None


def _paths(objective: Restricted, start: Floats) -> Iterator[tuple[Floats, Evaluation, float]]:
    theta, at = _first_point(objective, start)
    yield theta, at, 0.0
    for damping, factor in _RESTARTS if _large(objective.likelihood) is None else _RESTARTS[:1]:
        moved = np.where(np.isfinite(objective.reach), theta, theta * factor)
        if (there := at if factor == 1 else objective.evaluate(moved)).finite:
            yield moved, there, damping


def _first_point(objective: Restricted, theta: Floats) -> tuple[Floats, Evaluation]:
    large = _large(objective.likelihood)
    if large is not None and theta.size and (near := approach(large, objective.space, theta)) is not None:
        return near
    at = objective.evaluate(theta)
    if not at.finite and theta.size and (walls := _walls(objective.likelihood)) is not None:
        theta = inside_walls(objective, walls, theta)
        at = objective.evaluate(theta)
    if not at.finite:
        raise failures.bad_start(objective, theta, at.value)
    return theta, at


def _settle(
    objective: Restricted, theta: Floats, at: Evaluation, damping: float, supremum: bool
) -> Optimum | tuple[Climb, Exception]:
    """One path to a maximum, on a boundary if need be. Only proven separation is raised: a new path cannot cure it."""
    likelihood, space = objective.likelihood, objective.space
    if not theta.size:
        return Optimum(space.embed(theta), at.value * likelihood.unit, at.information, space)
    walls, runaways = _walls(likelihood), []
    last = climb(objective, theta, at, damping=damping, iterations=1000 if walls is None else 40)
    for patient in (False, True):
        if patient:
            last = climb(objective, last.top.theta, last.top.at, patient=True, iterations=300)
        if failures.is_exact(last.top.theta, last.top.at.information, objective.nobs):
            break
        if last.ending is Ending.MAXIMUM:
            return _optimum(objective, last)
        if not (patient or supremum):
            _refuse_separation(objective, last)
        boundary = at_infinity(objective, last.top) if last.top.decrement < 1e-2 else None
        if boundary is None and walls is not None and not patient:
            boundary = at_wall(objective, walls, theta)
            if not boundary.held.size:  # the wall was only in the way
                inside = boundary.theta[space.kept]
                last, boundary = climb(objective, inside, objective.evaluate(inside)), None
        if boundary is not None and (held := space.holding(boundary.held, boundary.theta)).size < space.size:
            limiting, theta = Restricted(likelihood, held), boundary.theta[held.kept]
            outcome = _settle(limiting, theta, limiting.evaluate(theta), 0.0, supremum)
            return (
                replace(outcome, boundaries=(boundary, *outcome.boundaries))
                if isinstance(outcome, Optimum)
                else outcome
            )
        if not patient and not isinstance(likelihood, Regression):
            runaways = _runaways(objective, last)
    else:
        if supremum and last.top.decrement < 1e-8:
            return _optimum(objective, last)
    return last, failures.separation(objective, last.top, runaways) if runaways else failures.no_maximum(
        objective, last
    )


def _optimum(objective: Restricted, last: Climb) -> Optimum:
    top, unit = last.top, objective.likelihood.unit
    # The last step is too short to change the information, and costs nothing. Against a wall it could cross.
    finish = last.ending is Ending.MAXIMUM and _walls(objective.likelihood) is None
    theta = objective.space.embed(top.theta + top.newton if finish else top.theta)
    return Optimum(theta, top.at.value * unit, top.at.information * unit, objective.space)


def _refuse_separation(objective: Restricted, last: Climb) -> None:
    likelihood, space = objective.likelihood, objective.space
    if not isinstance(likelihood, Regression):
        return
    infinite = infinite_coefficients(likelihood, space, space.embed(last.top.theta))
    # A constant or a lone intercept that takes a second parameter to its edge is a boundary instead.
    named = [position for position in infinite if not likelihood.is_level(position)]
    if named:
        raise failures.separation(objective, last.top, [likelihood.parameters.labels[position] for position in named])


def _runaways(objective: Restricted, last: Climb) -> list[str]:
    """The parameters that Newton's step keeps moving, if going much further that way loses nothing."""
    top = last.top
    if last.ending is not Ending.UNSETTLED or not top.concave:
        return []
    step = np.where(top.shares(top.newton) > 0.1, top.newton, 0)
    gains = [objective.evaluate(top.theta + length * step).value - top.at.value for length in (3, 10)]
    return failures.moved_by(objective, top, step) if all(gain > top.decrement / 4 for gain in gains) else []
