"""Finding a maximum that can be trusted, or the reason that there is none.

1. Choose a start: on large data, a warm start from a subsample; else the one given, made feasible if need be,
   and improved by a `dispersion_step`.
2. Run Newton's method. Nearly every fit ends here.
3. If it does not converge, or its curvature is in doubt, test for separation. Raise it if nothing is left to estimate.
4. Look for a boundary: separation, a parameter going to the limit of its domain, or an active inequality constraint.
   Hold the model there, and go back to step 2 with the other parameters.
5. Step past what may be an inflection point, or run Newton's method for longer, since the maximum may be far out.
6. Go back to step 2 with other dampings and starts. If all fail, raise the most telling failure.

A likelihood with kinks goes to `kinks.py`, which comes back here for its smooth parameters.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from likreg.errors import ConvergenceError
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.numerics.threads import quiet_blas_for
from likreg.solvers import failures
from likreg.solvers import tolerances as tol
from likreg.solvers.boundaries import Boundary, along_ridge, at_inequalities, at_infinity, feasible_point
from likreg.solvers.dispersion import dispersion_step
from likreg.solvers.kinks import across_kinks, crossing
from likreg.solvers.newton import NewtonResult, Status, newton, past_inflection, rounding
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import Quadratic
from likreg.solvers.separation import Cone, at_separation
from likreg.solvers.unfolded import approach, folded
from likreg.solvers.warm_start import warm_start

# What to try after a failure: a first damping, and a factor on the start. A start nearer to zero helps where
# parameters diverged together along a ridge.
_RESTARTS: tuple[tuple[float, float], ...] = ((1.0, 1.0), (0.01, 1.0), (1.0, 0.01), (0.03, 1.0), (100.0, 1.0))


@dataclass(frozen=True, eq=False)
class Optimum:
    """A maximum of a likelihood over a subspace.

    Attributes:
        theta: The maximiser, in all the working coordinates, (size,).
        value: The log-likelihood there.
        information: The observed information in the free coordinates of `space`, (space.size, space.size).
        space: The subspace that was asked for, less the directions that are held on a boundary.
        boundaries: The boundaries of the parameter space on which theta lies, in the order found.
        caveats: What else the user must be told of it, as that it is not unique.
    """

    theta: Floats
    value: float
    information: Floats
    space: Subspace
    boundaries: tuple[Boundary, ...] = ()
    caveats: tuple[str, ...] = ()


@np.errstate(all="ignore")
def maximise(
    likelihood: Likelihood, start: Floats, space: Subspace | None = None, *, supremum: bool = False
) -> Optimum:
    """Maximise over a subspace, from the free coordinates of `start`, or raise a `ConvergenceError`.

    With `supremum`, only the value matters: infinite or unidentified parameters are then no error.
    """
    objective = Restricted(likelihood, Subspace.whole(len(start)) if space is None else space)
    with quiet_blas_for(likelihood.nobs):
        if (unfolding := likelihood.unfolded(objective.space)) is not None:
            near = approach(unfolding, start, objective.space)[0]
            return folded(unfolding, maximise(unfolding, near, objective.space, supremum=supremum), supremum)
        return from_any_start(objective, start[objective.space.kept], supremum)


class _Failure(NamedTuple):
    diverged: bool  # parameters were seen going to infinity
    value: float
    error: ConvergenceError


def from_one_start(objective: Restricted, start: Floats, supremum: bool) -> Optimum:
    """`from_any_start` without its step 6."""
    outcome = _solve(objective, *next(_starts(objective, start)), supremum)
    if isinstance(outcome, _Failure):
        raise outcome.error
    return outcome


def from_any_start(objective: Restricted, start: Floats, supremum: bool) -> Optimum:
    """`maximise`, from a start in the objective's free coordinates."""
    if (kinks := objective.likelihood.kinks) is not None and crossing(kinks, objective.space).any():
        return across_kinks(objective, kinks, start, lambda rest, begin: from_any_start(rest, begin, supremum))
    failed: list[_Failure] = []
    for theta, at, damping in _starts(objective, start):
        outcome = _solve(objective, theta, at, damping, supremum)
        if isinstance(outcome, _Failure):
            failed.append(outcome)
        # Reject a local maximum if another start diverged with a higher log-likelihood.
        elif not any(failure.diverged and failure.value > outcome.value for failure in failed):
            return outcome
    raise max(failed, key=lambda failure: failure[:2]).error


def _starts(objective: Restricted, start: Floats) -> Iterator[tuple[Floats, Evaluation, float]]:
    """The starts to try in turn, each with its evaluation and its first damping."""
    likelihood, restarts = objective.likelihood, _RESTARTS
    if start.size and (sample := likelihood.subsample()) is not None:
        restarts = ()
        if (near := warm_start(objective, sample, start)) is not None:
            yield *near, 0.0
    theta, at = _first_point(objective, start)
    yield *dispersion_step(objective, theta, at), 0.0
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


def _solve(objective: Restricted, first: Floats, at: Evaluation, damping: float, supremum: bool) -> Optimum | _Failure:
    """Steps 2 to 5, from one start. Only complete separation is raised, because no other start can cure it."""
    likelihood, space = objective.likelihood, objective.space
    if not first.size:
        return Optimum(space.embed(first), at.value * likelihood.dispersion, at.information, space)
    inequalities = likelihood.inequalities()
    last = newton(objective, first, at, damping=damping, iterations=1000 if inequalities is None else 40)
    if last.status is Status.MAXIMUM and last.iterate.least_pivot < tol.UNIDENTIFIED:  # it may have started on one
        last = past_inflection(objective, last.iterate) or last
    if isinstance(concluded := _conclusion(objective, last), _Failure):
        return concluded
    if concluded and not likelihood.doubts_curvature(concluded.theta, last.iterate.least_pivot):
        return concluded

    if outcome := _on_boundary(objective, _separation(objective, last, supremum), supremum) or concluded:
        return outcome
    # Where the gain is lost in rounding, Newton's step may point the wrong way, and only the walk looks both ways.
    is_lost = last.iterate.decrement < tol.CLEAR_GAIN * rounding(objective, last.iterate)
    for find in (along_ridge, at_infinity) if is_lost else (at_infinity, along_ridge):
        if isinstance(found := find(objective, last.iterate), Quadratic):
            return _solve(objective, found.theta, found.at, 0.0, supremum)
        if (outcome := _on_boundary(objective, found, supremum)) is not None:
            return outcome
    if last.status is Status.FLAT and (beyond := past_inflection(objective, last.iterate)) is not None:
        return _solve(objective, beyond.iterate.theta, beyond.iterate.at, 0.0, supremum)
    theta, at, diverging = last.iterate.theta, last.iterate.at, _diverging(objective, last)
    if inequalities is not None:
        boundary = at_inequalities(objective, inequalities, first)
        if (outcome := _on_boundary(objective, boundary, supremum)) is not None:
            return outcome
        theta = boundary.theta[space.kept]  # the constraints blocked the path, but none is active at the maximum
        at = objective.evaluate(theta)

    # No diagnosis applies, so the maximum may be finite but far out.
    for patient in [True] if inequalities is None else [False, True]:
        last = newton(objective, theta, at, patient=patient, iterations=300)
        outcome = _conclusion(objective, last)
        outcome = outcome or _on_boundary(objective, at_infinity(objective, last.iterate), supremum)
        if outcome is not None:
            return outcome
        theta, at = last.iterate.theta, last.iterate.at
    if supremum and last.iterate.decrement < tol.SUPREMUM:
        return _optimum(objective, last)
    if diverging:
        return _Failure(True, at.value, failures.separation(objective, last.iterate, diverging))
    return _Failure(False, at.value, failures.no_maximum(objective, last))


def _conclusion(objective: Restricted, last: NewtonResult) -> Optimum | _Failure | None:
    """A maximum or an exact fit; None if the iteration's end needs a diagnosis."""
    if failures.is_exact(last.iterate.theta, last.iterate.at.information, objective.nobs):
        return _Failure(False, last.iterate.at.value, failures.no_maximum(objective, last))
    return _optimum(objective, last) if last.status is Status.MAXIMUM else None


def _on_boundary(objective: Restricted, boundary: Boundary | None, supremum: bool) -> Optimum | _Failure | None:
    """The limiting model's maximum; None unless the boundary holds a direction that was free."""
    space = objective.space
    if boundary is None or (held := space.holding(boundary.held, boundary.theta)).size == space.size:
        return None
    limiting, theta = replace(objective, space=held), boundary.theta[held.kept]
    outcome = _solve(limiting, theta, limiting.evaluate(theta), 0.0, supremum)
    return outcome if isinstance(outcome, _Failure) else replace(outcome, boundaries=(boundary, *outcome.boundaries))


def _optimum(objective: Restricted, last: NewtonResult) -> Optimum:
    iterate, dispersion = last.iterate, objective.likelihood.dispersion
    # The last step is too short to change the information, and costs nothing.
    theta = objective.space.embed(iterate.theta + iterate.newton if last.status is Status.MAXIMUM else iterate.theta)
    return Optimum(theta, iterate.at.value * dispersion, iterate.at.information * dispersion, objective.space)


def _separation(objective: Restricted, last: NewtonResult, supremum: bool) -> Boundary | None:
    """The limit at which some rows are predicted perfectly, if there is one. Raises if all are."""
    parameters, theta = objective.likelihood.parameters, objective.space.embed(last.iterate.theta)
    if (constraints := objective.likelihood.separation(theta)) is None:
        return None
    if (recession := (cone := Cone(constraints, len(theta))).recession(objective.space)) is None:
        return None
    signs, rays = cone.signs(recession, parameters.jacobian(np.zeros(len(theta))))
    # A constant or a lone intercept that takes a second parameter to its limit is an ordinary boundary.
    if all(k >= parameters.n_main and parameters.is_intercept(k) for k in np.flatnonzero(signs).tolist()):
        return None
    if not recession.direction.any():  # no row is raised, so the family may simply ignore a parameter
        unused = (np.isnan(signs[rows]) | parameters.aliased[rows] for rows in parameters.rows)
        if any(each.size and each.all() for each in unused):
            return None
    elif recession.span.shape[1] == objective.space.size and not supremum:
        infinite = np.abs(signs) == 1 if (np.abs(signs) == 1).any() else np.isnan(signs)
        raise failures.separation(objective, last.iterate, np.array(parameters.labels)[infinite].tolist())
    return at_separation(objective, theta, recession, signs, rays)


def _diverging(objective: Restricted, last: NewtonResult) -> list[str]:
    """The parameters that Newton's step keeps moving, if the likelihood is still higher much further that way.

    It stands in for the exact test of separation, where a likelihood has none.
    """
    iterate = last.iterate
    if last.status is not Status.FLAT or not iterate.concave:
        return []
    if objective.likelihood.separation(objective.space.embed(iterate.theta)) is not None:
        return []
    step = iterate.main_part(iterate.newton)
    gains = [objective.evaluate(iterate.theta + length * step).value - iterate.at.value for length in (3, 10)]
    return failures.moved_by(objective, iterate, step) if all(gain > iterate.decrement / 4 for gain in gains) else []
