"""Maxima on the edge of the parameter space: at infinity on a link's scale, or against a link's wall."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from likreg.errors import listing
from likreg.likelihood.constraints import Restricted
from likreg.likelihood.protocol import Evaluation
from likreg.likelihood.regression.inequalities import Inequalities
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
class _Barrier:
    """An objective that is pushed away from the walls with some strength."""

    inner: Restricted
    inequalities: Inequalities
    strength: float

    @property
    def nobs(self) -> int:
        return self.inner.nobs

    @property
    def max_step(self) -> Floats:
        return self.inner.max_step

    def evaluate(self, theta: Floats) -> Evaluation:
        push = self.inner.space.reduce(self.inequalities.barrier(self.inner.space.embed(theta)))
        if not push.finite:
            return push
        own, k = self.inner.evaluate(theta), self.strength
        return Evaluation(
            own.value + k * push.value, own.score + k * push.score, own.information + k * push.information
        )


def at_wall(objective: Restricted, inequalities: Inequalities, theta: Floats) -> Boundary:
    """Follow a log barrier as it fades. The rows that keep closing on a wall are those that the maximum rests on."""
    path = [theta]
    for strength in 10.0 ** -np.arange(1, 10):
        barrier = _Barrier(objective, inequalities, strength)
        guess = path[-1] + (path[-1] - path[-2]) / 10 if len(path) > 2 else path[-1]  # the path is nearly straight
        if not (at := barrier.evaluate(guess)).finite:
            guess, at = path[-1], barrier.evaluate(path[-1])
        path.append(newton(barrier, guess, at, good_enough=1e-3 * strength, iterations=100).iterate.theta)
    theta = objective.space.embed(path[-1])
    held, rows = inequalities.closing(objective.space.embed(path[-2]), theta)
    limits = np.full(len(objective.likelihood.parameters.labels), np.nan)
    name = inequalities.likelihood.family.parameters[inequalities.limits[0][0]]
    edge = "a probability of one" if name.domain.high == 1 else f"{name.label} at the end of its range"
    return Boundary(theta, held, limits, f"rows {rows} are fitted with {edge}")


@dataclass(frozen=True)
class _Shortfall(_Barrier):
    """How far the rows are from keeping a margin, of `strength`, from the walls."""

    def evaluate(self, theta: Floats) -> Evaluation:
        return self.inner.space.reduce(self.inequalities.shortfall(self.inner.space.embed(theta), self.strength))


def inside_walls(objective: Restricted, inequalities: Inequalities, theta: Floats) -> Floats:
    """A point at which every row's parameters are possible, if there is one."""
    distance = inequalities.typical_distance(objective.space.embed(theta)) or 1.0
    for margin in distance * 10.0 ** -np.arange(1, 9):
        shortfall = _Shortfall(objective, inequalities, margin)
        theta = newton(shortfall, theta, shortfall.evaluate(theta), good_enough=1e-3, iterations=50).iterate.theta
        if inequalities.barrier(objective.space.embed(theta)).finite:
            break
    return theta
