"""The way to a maximum that can be trusted: climb, and when the climb does not settle, find out why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from likreg.errors import ConvergenceError
from likreg.likelihood.constraints import Restricted, Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.numerics.threads import quiet_blas_for
from likreg.solvers import failures
from likreg.solvers.boundaries import Boundary, at_inequalities, at_infinity, feasible_point
from likreg.solvers.newton import NewtonResult, Status, newton
from likreg.solvers.separation import infinite_coefficients
from likreg.solvers.warm_start import warm_start

# Other paths to try after a failure: a first damping, and a factor on the start. A start nearer to zero helps where
# parameters ran off together along a ridge.
_RESTARTS: tuple[tuple[float, float], ...] = ((1.0, 1.0), (0.01, 1.0), (1.0, 0.01), (0.03, 1.0), (100.0, 1.0))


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


class _Failure(NamedTuple):
    ran_off: bool  # parameters were seen going to infinity
    value: float
    error: ConvergenceError


def _by_any_path(objective: Restricted, start: Floats, supremum: bool) -> Optimum:
    failed: list[_Failure] = []
    for theta, at, damping in _paths(objective, start):
        outcome = _settle(objective, theta, at, damping, supremum)
        if isinstance(outcome, _Failure):
            failed.append(outcome)
        # A lower hill is no answer when another path showed that the top is out of reach.
        elif not any(failure.ran_off and failure.value > outcome.value for failure in failed):
            return outcome
    raise max(failed, key=lambda failure: failure[:2]).error


def _paths(objective: Restricted, start: Floats) -> Iterator[tuple[Floats, Evaluation, float]]:
    """Points to climb from, each with its first damping."""
    likelihood, restarts = objective.likelihood, _RESTARTS
    if start.size and (sample := likelihood.subsample()) is not None:
        restarts = ()
        if (near := warm_start(objective, sample, start)) is not None:
            yield *near, 0.0
    theta, at = _first_point(objective, start)
    yield theta, at, 0.0
    for damping, factor in restarts:
        moved = np.where(np.isfinite(objective.max_step), theta, theta * factor)
        if (there := at if factor == 1 else objective.evaluate(moved)).finite:
            yield moved, there, damping


def _first_point(objective: Restricted, theta: Floats) -> tuple[Floats, Evaluation]:
    at = objective.evaluate(theta)
    if not at.finite and theta.size and (inequalities := objective.likelihood.inequalities()) is not None:
        theta = feasible_point(objective, inequalities, theta)
        at = objective.evaluate(theta)
    if not at.finite:
        raise failures.bad_start(objective, theta, at.value)
    return theta, at


def _settle(objective: Restricted, first: Floats, at: Evaluation, damping: float, supremum: bool) -> Optimum | _Failure:
    """One path to a maximum, on a boundary if need be. Only proven separation is raised: no other path can cure it."""
    likelihood, space = objective.likelihood, objective.space
    if not first.size:
        return Optimum(space.embed(first), at.value * likelihood.dispersion, at.information, space)
    inequalities = likelihood.inequalities()
    last = newton(objective, first, at, damping=damping, iterations=1000 if inequalities is None else 40)
    if (outcome := _conclusion(objective, last)) is not None:
        return outcome

    if not supremum:
        _refuse_separation(objective, last)
    if (outcome := _on_boundary(objective, at_infinity(objective, last.iterate), supremum)) is not None:
        return outcome
    theta, at, runaways = last.iterate.theta, last.iterate.at, _runaways(objective, last)
    if inequalities is not None:
        boundary = at_inequalities(objective, inequalities, first)
        if (outcome := _on_boundary(objective, boundary, supremum)) is not None:
            return outcome
        theta = boundary.theta[space.kept]  # the wall was only in the way
        at = objective.evaluate(theta)

    # Nothing explains it, so the maximum may be finite and merely far out.
    for patient in [True] if inequalities is None else [False, True]:
        last = newton(objective, theta, at, patient=patient, iterations=300)
        outcome = _conclusion(objective, last) or _on_boundary(
            objective, at_infinity(objective, last.iterate), supremum
        )
        if outcome is not None:
            return outcome
        theta, at = last.iterate.theta, last.iterate.at
    if supremum and last.iterate.decrement < 1e-8:
        return _optimum(objective, last)
    error = failures.separation(objective, last.iterate, runaways) if runaways else failures.no_maximum(objective, last)
    return _Failure(bool(runaways), at.value, error)


def _conclusion(objective: Restricted, last: NewtonResult) -> Optimum | _Failure | None:
    """What a climb shows without further inquiry, if anything."""
    if failures.is_exact(last.iterate.theta, last.iterate.at.information, objective.nobs):
        return _Failure(False, last.iterate.at.value, failures.no_maximum(objective, last))
    return _optimum(objective, last) if last.status is Status.MAXIMUM else None


def _on_boundary(objective: Restricted, boundary: Boundary | None, supremum: bool) -> Optimum | _Failure | None:
    """The limiting model's maximum, if there is a boundary that holds something new."""
    if (
        boundary is None
        or (held := objective.space.holding(boundary.held, boundary.theta)).size == objective.space.size
    ):
        return None
    limiting, theta = Restricted(objective.likelihood, held), boundary.theta[held.kept]
    outcome = _settle(limiting, theta, limiting.evaluate(theta), 0.0, supremum)
    return outcome if isinstance(outcome, _Failure) else replace(outcome, boundaries=(boundary, *outcome.boundaries))


def _optimum(objective: Restricted, last: NewtonResult) -> Optimum:
    iterate, dispersion = last.iterate, objective.likelihood.dispersion
    # The last step is too short to change the information, and costs nothing.
    theta = objective.space.embed(iterate.theta + iterate.newton if last.status is Status.MAXIMUM else iterate.theta)
    return Optimum(theta, iterate.at.value * dispersion, iterate.at.information * dispersion, objective.space)


def _refuse_separation(objective: Restricted, last: NewtonResult) -> None:
    parameters, theta = objective.likelihood.parameters, objective.space.embed(last.iterate.theta)
    if (constraints := objective.likelihood.separation(theta)) is None:
        return
    infinite, is_all = infinite_coefficients(constraints, parameters, objective.space, theta)
    # A constant or a lone intercept that takes a second parameter to its limit is a boundary instead.
    if named := [k for k in infinite if k < parameters.n_main or not parameters.is_intercept(k)]:
        raise failures.separation(objective, last.iterate, [parameters.labels[k] for k in named], is_all)


def _runaways(objective: Restricted, last: NewtonResult) -> list[str]:
    """The parameters that Newton's step keeps moving, if going much further that way loses nothing.

    It stands in for the exact test of separation, where a likelihood has none.
    """
    iterate = last.iterate
    if last.status is not Status.UNSETTLED or not iterate.concave:
        return []
    if objective.likelihood.separation(objective.space.embed(iterate.theta)) is not None:
        return []
    step = np.where(iterate.shares(iterate.newton) > 0.1, iterate.newton, 0)
    gains = [objective.evaluate(iterate.theta + length * step).value - iterate.at.value for length in (3, 10)]
    return failures.moved_by(objective, iterate, step) if all(gain > iterate.decrement / 4 for gain in gains) else []
