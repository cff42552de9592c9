"""The exact maximum of a likelihood with kinks, at which Newton's method would stall.

Two steps alternate. The coefficients that move rows across their kinks take the exact maximum of a local model, which
keeps each kink and expands the rest to second order. The other parameters are smooth, and go to the usual solver.
The iteration ends when the model offers no gain, which is the subgradient condition for a maximum. For absolute
deviations the model is the likelihood itself, so one round finds the vertex and a second confirms it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from likreg.errors import listing
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Kinks, Likelihood, Pieces
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.cross_products import long_gram
from likreg.numerics.linalg import ScaledSymmetric
from likreg.solvers import failures
from likreg.solvers import tolerances as tol
from likreg.solvers.newton import NewtonResult, Status
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import Quadratic
from likreg.solvers.simplex import Problem, flat_direction, simplex

if TYPE_CHECKING:
    from likreg.solvers.maximise import Optimum

_ROUNDS = 300  # the two steps converge only linearly where the likelihood is curved and ties them together
_GAIN = 1e-15  # for each observation: a gain this small is the rounding of the model's own value


def crossing(kinks: Kinks, space: Subspace) -> Array:
    """Which of the free coordinates move rows across their kinks."""
    return (kinks.span.start <= space.kept) & (space.kept < kinks.span.stop)


def across_kinks(
    objective: Restricted, kinks: Kinks, start: Floats, smooth: Callable[[Restricted, Floats], Optimum]
) -> Optimum:
    """The maximum, with the information that `kinks` gives. `smooth` maximises where no kink is crossed."""
    likelihood, space, theta = objective.likelihood, objective.space, objective.space.embed(start)
    inside = crossing(kinks, space)
    directions, others, kept = space.basis[:, inside], space.basis[:, ~inside], space.kept[~inside]
    rest, basis, at = None, None, likelihood.evaluate(theta)
    if not at.finite:
        raise failures.bad_start(objective, start, at.value)
    for _ in range(_ROUNDS):
        pieces, objective.path.iterations = kinks.pieces(theta), objective.path.iterations + 1
        if rest is not None and kept.size and pieces.rounding.max() > 1:
            raise failures.stopped(objective, theta[space.kept], at.value, failures.unbounded("its spread"))
        problem, axes = _local_model(kinks, theta, directions, pieces, at)
        # A model that only approximates may rise without limit, and is then given some curvature.
        found = simplex(problem, basis)
        found = found or simplex(problem := _damped(problem))
        if found is None:
            break
        step, gain, basis = axes @ found.step, problem.gain(found.step), found.basis
        noise = _GAIN * likelihood.nobs + float(np.linalg.norm(pieces.rounding)) / 32
        slack = 8 * tol.EPSILON * abs(at.value) + float(pieces.rounding.sum()) / 32
        if -tol.HIGHER - slack < gain <= noise and rest is not None:
            flat = flat_direction(problem, found)
            caveats = () if flat is None else (_not_unique(likelihood, axes @ flat),)
            return _with_information(objective, kinks, replace(rest, theta=theta + step, caveats=caveats))
        if (moved := _backtracked(likelihood, theta, step, at.value - slack, gain)) is None:
            break
        # A parameter on a boundary is too flat to leave it, so it starts afresh.
        begin = start[~inside] if rest is not None and rest.boundaries else moved[kept]
        rest = smooth(Restricted(likelihood, Subspace(moved - others @ moved[kept], others, kept)), begin)
        theta, at = rest.theta, likelihood.evaluate(rest.theta)
    reason = (
        "the steps across the log-density's kink do not settle. Check that it is bounded and continuous, with one kink "
        "in each row, or try another start."
    )
    raise failures.stopped(objective, theta[space.kept], at.value, reason)


def _with_information(objective: Restricted, kinks: Kinks, found: Optimum) -> Optimum:
    """A maximum of the smooth parameters as one of all, or a refusal if the data do not identify them."""
    theta, space, caveats = found.theta, objective.space, found.caveats
    for boundary in found.boundaries:
        space = space.holding(boundary.held, theta)
    for estimate in (kinks.information, kinks.score_variance):  # the two are equal if the family is true
        at = space.reduce(Evaluation(found.value, np.zeros(len(theta)), estimate(theta)))
        if ScaledSymmetric(at.information).is_definite(tol.UNIDENTIFIED):
            return replace(found, information=at.information, space=space, caveats=caveats)
        caveats += ("The data are too few to estimate the curvature, so the standard errors assume the family.",)
    last = NewtonResult(Quadratic(theta[space.kept], at), Status.FLAT)
    raise failures.no_maximum(replace(objective, space=space), last)


def _local_model(
    kinks: Kinks, theta: Floats, directions: Floats, pieces: Pieces, at: Evaluation
) -> tuple[Problem, Floats]:
    """The model in orthonormal coordinates, made concave, and their axes in theta."""
    design = kinks.design(theta, directions)
    values, vectors = (gram := ScaledSymmetric(long_gram(design, pieces.sizes + np.abs(pieces.tilts)))).eigen
    whiten = vectors / np.sqrt(np.maximum(values, tol.SINGULAR)) / gram.scale[:, None]
    axes = directions @ whiten
    values, vectors = np.linalg.eigh(axes.T @ at.information @ axes)
    curvature = (vectors * np.abs(values)) @ vectors.T
    return Problem(design @ whiten, pieces.gaps, pieces.tilts, pieces.sizes, curvature, np.zeros(len(values))), axes


def _damped(problem: Problem) -> Problem:
    """With about the curvature that the kinks have on average."""
    return problem._replace(curvature=problem.curvature + np.eye(len(problem.pull)) / problem.typical_gap)


def _backtracked(likelihood: Likelihood, theta: Floats, step: Floats, value: float, gain: float) -> Floats | None:
    for length in 0.5 ** np.arange(40):
        at = likelihood.evaluate(theta + length * step)
        if at.finite and at.value >= value + length * gain / 10:
            return theta + length * step
    return None


def _not_unique(likelihood: Likelihood, direction: Floats) -> str:
    names = listing(likelihood.parameters.moved_by(direction[:, None]), most=20)
    return (
        f"The optimum is not unique: a range of values of {names} fits equally well, as between the two middle values "
        "of an even sample. The estimate is one end of that range."
    )


def with_caveats(likelihood: Likelihood, optimum: Optimum) -> Optimum:
    """The optimum, with what the data give cause to doubt in its standard errors."""
    if (kinks := likelihood.kinks) is None or not (inside := crossing(kinks, optimum.space)).any():
        return optimum
    return replace(optimum, caveats=(*optimum.caveats, *kinks.caveats(optimum.theta, optimum.space.basis[:, inside])))
