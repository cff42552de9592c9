"""Maxima on the edge of the parameter space: at infinity on a link's scale, or against a link's wall."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from likreg.errors import listing
from likreg.likelihood.constraints import Restricted
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.penalties import Penalised, Penalty
from likreg.likelihood.protocol import Inequalities, Likelihood
from likreg.numerics.arrays import Floats
from likreg.solvers.newton import EPSILON, newton
from likreg.solvers.quadratic import Quadratic

_FAR = 35.0  # on a log scale: a parameter of 1e15 gives its limiting model to the last digit


class Boundary(NamedTuple):
    """A point next to an edge, and the directions in which the limiting model is held there."""

    theta: Floats
    held: Floats
    limits: Floats  # the natural values that are on the edge; NaN for the others
    description: str


def at_infinity(objective: Restricted, iterate: Quadratic) -> Boundary | None:
    """The limit that parameters with an edge are drifting to, if the likelihood rises all the way to it."""
    parameters, space = objective.likelihood.parameters, objective.space
    step = space.basis @ iterate.newton * parameters.has_boundary
    step[np.abs(step) < 0.05] = 0  # on a link's scale, a walk to the edge takes steps of about one
    if not step.any() or iterate.decrement >= 1e-2:
        return None
    direction, remaining = (step / np.abs(step).max())[space.kept], iterate.decrement
    rounding = 100 * EPSILON * max(abs(iterate.at.value), objective.nobs)
    distance = max(_FAR - np.abs(iterate.theta[direction != 0]).min(), 8.0)
    # A user's density may lose its digits before the limit, so nearer points are tried as well.
    for length in (distance, 8.0, 4.0, 2.0):
        at = objective.evaluate(iterate.theta + length * direction)
        slope, gain = at.score @ direction, at.value - iterate.at.value
        # A slope back that has decayed with the rest of the likelihood is no rounding: the maximum lies in between.
        if length == distance and -10 * remaining * np.exp(-length) < slope < 0:
            return None
        if at.finite and remaining / 4 - rounding <= gain <= 3 * remaining + rounding:
            break
    else:
        return None

    theta = space.embed(iterate.theta + length * direction)
    involved = np.zeros(len(theta), dtype=bool)
    for span in parameters.spans:
        involved[span] = parameters.has_boundary[span] & step[span].any()
    among = np.flatnonzero(involved[space.kept])
    sizes, vectors = np.linalg.eigh(at.information[np.ix_(among, among)])
    flat = vectors[:, np.abs(sizes) < max(1e-8, 10 * remaining * np.exp(-length / 2))].T
    if not flat.size:
        return None
    held = np.zeros((len(flat), len(theta)))
    held[:, space.kept[among]] = np.where(np.abs(flat) > 1e-6, flat, 0)
    limits = parameters.limit(theta, step)
    named = [f"{label} = {end:g}" for label, end in zip(parameters.labels, limits, strict=True) if not np.isnan(end)]
    tied = [label for label, row in zip(parameters.labels, parameters.jacobian(theta), strict=True) if row @ step]
    return Boundary(theta, held, limits, listing(named) or f"{tied[0]} ties with the value before it")


@dataclass(frozen=True)
class _LogBarrier(Penalty):
    """`strength` times the sum of the logs of the constraints' slacks."""

    inequalities: Inequalities
    strength: float

    def evaluate(self, base: Likelihood, theta: Floats) -> Evaluation:
        return self.inequalities.barrier(theta).times(self.strength * base.dispersion)


def at_inequalities(objective: Restricted, inequalities: Inequalities, theta: Floats) -> Boundary:
    """Follow a log barrier as it fades. The constraints whose slack keeps shrinking are active at the maximum."""
    path, space = [theta], objective.space
    for strength in 10.0 ** -np.arange(1, 10):
        barrier = Restricted(Penalised(objective.likelihood, _LogBarrier(inequalities, strength)), space)
        guess = path[-1] + (path[-1] - path[-2]) / 10 if len(path) > 2 else path[-1]  # the path is nearly straight
        if not (at := barrier.evaluate(guess)).finite:
            guess, at = path[-1], barrier.evaluate(path[-1])
        path.append(newton(barrier, guess, at, good_enough=1e-3 * strength, iterations=100).iterate.theta)
    held, description = inequalities.active(space.embed(path[-2]), space.embed(path[-1]))
    limits = np.full(len(objective.likelihood.parameters.labels), np.nan)
    return Boundary(space.embed(path[-1]), held, limits, description)


@dataclass(frozen=True, eq=False)
class _Shortfall(Likelihood):
    """Zero where every constraint has a slack of `margin`, and negative elsewhere."""

    parameters: ParameterMap
    nobs: int
    constraints: Inequalities
    margin: float

    def evaluate(self, theta: Floats) -> Evaluation:
        return self.constraints.shortfall(theta, self.margin)


def feasible_point(objective: Restricted, inequalities: Inequalities, theta: Floats) -> Floats:
    """A point that satisfies every inequality, if there is one."""
    likelihood, space = objective.likelihood, objective.space
    for margin in (inequalities.typical_slack(space.embed(theta)) or 1.0) * 10.0 ** -np.arange(1, 9):
        shortfall = Restricted(_Shortfall(likelihood.parameters, likelihood.nobs, inequalities, margin), space)
        theta = newton(shortfall, theta, shortfall.evaluate(theta), good_enough=1e-3, iterations=50).iterate.theta
        if inequalities.barrier(space.embed(theta)).finite:
            break
    return theta
