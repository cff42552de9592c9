"""Maximising a likelihood that is an integral, whose exact information costs a score for each coordinate.

1. In its `Unfolding`, take quasi-Newton steps from each start, with a rough information.
2. From the highest end, run the usual solver, whose first evaluation normally confirms the maximum.
3. Fold that back into the likelihood's own coordinates, where a singular covariance is a boundary.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from likreg.errors import ConvergenceError, LikregError, SeparationError, listing, warn
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import truncated
from likreg.likelihood.protocol import Likelihood, Unfolding
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.numerics.progress import count_step
from likreg.solvers import failures
from likreg.solvers import tolerances as tol
from likreg.solvers.boundaries import Boundary
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import Quadratic, bfgs_updated

if TYPE_CHECKING:
    from likreg.solvers.maximise import Optimum

_FAR = 10.0  # above this decrement the rough information is computed afresh, and below it only updated
_COMPARED = 1e-6  # the decrement to which each start is followed before the highest is chosen
_SAME_HILL = 0.1  # the squared distance, in standard errors, within which a step heads for a maximum already found
_STEPS, _HALVINGS = 100, 25
_UNIDENTIFIED = 1e-6  # an eigenvalue of the scaled information that is within the error of its differences
_SETTLED = 0.01  # standard errors by which a finer approximation may move an estimate
_SETTLED_VALUE, _SETTLED_BY_ROW = 1e-3, 1e-6  # and how far it may move the log-likelihood, in all plus for each row


def approach(likelihood: Unfolding, start: Floats, space: Subspace) -> tuple[Floats, int]:
    """The highest end of the quasi-Newton runs, and their number. `start` is in the original coordinates."""
    starts = [space.embed(theta[space.kept]) for theta in likelihood.starts(start)]
    ends: list[Quadratic] = []
    for theta in starts:
        ends += filter(None, [_climb(likelihood, space, theta, ends)])
    if not ends:
        return starts[0], 1
    best = max(ends, key=lambda here: here.at.value + 100 * _COMPARED * (here is ends[0]))
    end = _quasi_newton(likelihood, space, best, tol.final_decrement(likelihood.nobs) / 4)
    return space.embed(end.theta), len(starts)


def folded(likelihood: Unfolding, optimum: Optimum, supremum: bool) -> Optimum:
    """A maximum in the original coordinates, with any boundary that it lies on there."""
    if not supremum:
        _refuse_complete_separation(likelihood, optimum)
        _require_identified(Restricted(likelihood, optimum.space), optimum)
    precisions = np.zeros(len(optimum.theta))
    precisions[optimum.space.kept] = optimum.information.diagonal()
    theta, jacobian, held, limits, lost, description = likelihood.folded(optimum.theta, precisions)
    boundaries = tuple(boundary._replace(theta=theta) for boundary in optimum.boundaries)
    free = optimum.space.holding(held, theta) if len(held) else optimum.space
    if len(held):
        boundaries += (Boundary(theta, held, limits, description, lost=lost),)
    jacobian = (jacobian @ free.basis)[optimum.space.kept]
    information = jacobian.T @ optimum.information @ jacobian
    return replace(optimum, theta=theta, information=information, space=free, boundaries=boundaries)


@np.errstate(all="ignore")
def settled(likelihood: Likelihood, start: Floats, space: Subspace) -> tuple[Likelihood, Floats]:
    """The first of ever finer approximations whose maximum the next one would hardly move, and a start near it."""
    here = None
    while (coarse := likelihood.unfolded(space)) is not None:
        try:
            if (finer := likelihood.finer()) is None or (fine := finer.unfolded(space)) is None:
                break
        except LikregError as last:
            warn(f"The estimates had not settled, so {last}. Some groups say very little about their effects.")
            break
        theta = space.embed(next(coarse.starts(start))[space.kept] if here is None else here.theta)
        if (here := _climb(coarse, space, theta)) is None:
            break
        at = space.reduce(fine.rough(space.embed(here.theta)))
        move = Quadratic(here.theta, at._replace(score=at.score - here.at.score, information=here.at.information))
        is_close = abs(at.value - here.at.value) < _SETTLED_VALUE + _SETTLED_BY_ROW * likelihood.nobs
        if is_close and move.decrement < (_SETTLED / 2) ** 2:
            break
        likelihood = finer
    if here is None or coarse is None:
        return likelihood, start
    return likelihood, coarse.folded(space.embed(here.theta), np.full(len(start), np.inf)).theta


def _climb(likelihood: Unfolding, space: Subspace, theta: Floats, known: Sequence[Quadratic] = ()) -> Quadratic | None:
    """Quasi-Newton steps from theta; None if the likelihood is not finite there."""
    if not (space.size and (at := space.reduce(likelihood.rough(theta, True))).finite):
        return None
    return _quasi_newton(likelihood, space, Quadratic(theta[space.kept], at), _COMPARED, known)


def _quasi_newton(
    likelihood: Unfolding, space: Subspace, here: Quadratic, tolerance: float, known: Sequence[Quadratic] = ()
) -> Quadratic:
    """BFGS steps, shortened until they ascend, up to where Newton's method takes over or a `known` end is near."""
    longest, slow = likelihood.parameters.max_step[space.kept], 0
    for _ in range(_STEPS):
        is_drifting = here.decrement < tol.FLAT and (np.abs(here.newton) > tol.DRIFTING)[np.isfinite(longest)].any()
        if not here.decrement > tolerance or is_drifting or slow > tol.UNSTEADY_STEPS:
            break
        gaps = [(here.theta + here.newton - end.theta, end.at) for end in known if end.at.value > here.at.value]
        if any(abs(gap @ end.information @ gap) < _SAME_HILL for gap, end in gaps):
            break
        step, is_far = truncated(here.newton, longest), here.decrement > _FAR
        for _ in range(_HALVINGS):
            count_step()
            at = space.reduce(likelihood.rough(space.embed(here.theta + step), is_far))
            gain, slope = at.value - here.at.value, float(step @ here.at.score)
            if here.decrement < tol.FLAT:  # the values differ by little more than rounding, so use the trapezoid rule
                gain = (slope + float(step @ at.score)) / 2
            if at.finite and gain > tol.LEAST_GAIN_RATIO * slope:
                break
            step = step * (np.clip(slope / (slope - gain) / 2, 0.1, 0.5) if at.finite else 0.1)
        else:
            break
        information = _definite(Quadratic(here.theta, at) if is_far else here)
        if not is_far:
            information = bfgs_updated(information, step, here.at.score - at.score)
        before, here = here.decrement, Quadratic(here.theta + step, Evaluation(at.value, at.score, information))
        slow = slow + (before < tol.SUPREMUM and here.decrement > before / 2)
    return here


def _definite(model: Quadratic) -> Floats:
    """The information with the absolute values of its eigenvalues."""
    if model.concave:
        return model.at.information
    values, vectors = model.eigen
    return (vectors * np.maximum(np.abs(values), tol.ILL_CONDITIONED)) @ vectors.T * np.outer(model.scale, model.scale)


def _refuse_complete_separation(likelihood: Unfolding, optimum: Optimum) -> None:
    """The variances stay finite when every row is predicted perfectly, so the usual solver takes it for partial."""
    for boundary in optimum.boundaries:
        if boundary.separated is not None and abs(optimum.value) < tol.FLAT:
            names = listing(np.array(likelihood.parameters.labels)[boundary.separated])
            raise SeparationError(
                f"The maximum likelihood estimate is infinite for {names}: "
                "every row can be predicted perfectly (separation)."
            )


def _require_identified(objective: Restricted, optimum: Optimum) -> None:
    """Refuse a flat direction among the variances, which the error of the information can pass off as curvature."""
    other = objective.space.kept >= objective.likelihood.parameters.main_size
    if other.any() and (scaled := ScaledSymmetric(optimum.information[other][:, other])).eigen[0][0] < _UNIDENTIFIED:
        step = np.zeros(len(other))
        step[other] = scaled.eigen[1][:, 0] / scaled.scale
        here = Quadratic(optimum.theta[objective.space.kept], Evaluation(optimum.value, 0 * step, optimum.information))
        raise ConvergenceError(
            f"No maximum was found: the data do not identify {failures.names_along(objective, here, step[None])}. "
            "Two factors may have the same groups, or a slope's variable may not vary within its groups."
        )
