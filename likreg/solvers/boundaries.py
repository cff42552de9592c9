"""Maxima on the boundary of the parameter space: at infinity on a link's scale, or on an inequality constraint."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from likreg.errors import listing
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import MAX_LINK_STEP, ParameterMap, at_limits
from likreg.likelihood.penalties import Penalised, Penalty
from likreg.likelihood.protocol import Inequalities, Likelihood
from likreg.likelihood.tied import Tied
from likreg.numerics.arrays import Array, Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.newton import newton, rounding
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import Quadratic

_STRIDES = int(tol.AT_LIMIT / MAX_LINK_STEP)  # of a walk to a boundary


class Boundary(NamedTuple):
    """A boundary of the parameter space, on which the limiting model has `held @ theta` fixed.

    Attributes:
        theta: A point so near the boundary that its likelihood is the limiting model's, (size,).
        held: The directions in which theta may no longer move, as rows, (m, size).
        limits: For each label, its natural value on the boundary, or NaN if it stays inside its domain.
        description: For a warning, as in "theta = inf".
        separated: Under separation, which labels have no finite estimate; otherwise None.
        steps: Under separation, steps from theta to other points with the same likelihood, as rows. The first leads
            further out. What changes along them is not determined by the data.
        ridge: If other parameters move on the way out, how theta moves for each unit of `held @ theta`, (size,).
        lost: Which labels have no meaning there, as a correlation with an effect that does not vary.
    """

    theta: Floats
    held: Floats
    limits: Floats
    description: str
    separated: Array = None
    steps: Array = ()
    ridge: Floats | None = None
    lost: Array = False


def at_infinity(objective: Restricted, iterate: Quadratic) -> Boundary | None:
    """The boundary that parameters are drifting to, if the likelihood rises all the way to it."""
    parameters, space = objective.likelihood.parameters, objective.space
    step = space.basis @ iterate.newton * parameters.has_boundary
    step[np.abs(step) < tol.DRIFTING] = 0
    if not step.any() or iterate.decrement >= tol.CLOSE:
        return None
    direction, remaining = (step / np.abs(step).max())[space.kept], iterate.decrement
    rounding = 100 * tol.EPSILON * max(abs(iterate.at.value), objective.nobs)
    distance = max(tol.AT_LIMIT - np.abs(iterate.theta[direction != 0]).min(), 8.0)
    # A user's density may lose its digits before the limit, so nearer points are tried as well.
    for length in (distance, 8.0, 4.0, 2.0):
        at = objective.evaluate(iterate.theta + length * direction)
        derivative, gain = at.score @ direction, at.value - iterate.at.value
        # A negative derivative that has decayed like exp(-length) is real, so the maximum lies in between.
        if length == distance and -10 * remaining * np.exp(-length) < derivative < 0:
            return None
        if at.finite and remaining / 4 - rounding <= gain <= 3 * remaining + rounding:
            break
    else:
        return None

    theta = space.embed(iterate.theta + length * direction)
    involved = np.zeros(len(theta), dtype=bool)
    for span in parameters.spans:
        involved[span] = parameters.has_boundary[span] & step[span].any()
    others = ~parameters.has_boundary[space.kept]
    if _outgrows(at, iterate.at, others) or _outgrows(iterate.at, at, others):  # the support moves with them
        return None
    among = np.flatnonzero(involved[space.kept])
    sizes, vectors = np.linalg.eigh(at.information[np.ix_(among, among)])
    flat = vectors[:, np.abs(sizes) < max(tol.VANISHED, 10 * remaining * np.exp(-length / 2))].T
    if not flat.size:
        return None
    held = np.zeros((len(flat), len(theta)))
    held[:, space.kept[among]] = np.where(np.abs(flat) > tol.ZERO_LOADING, flat, 0)
    limits = parameters.limit(theta, step)
    return Boundary(theta, held, limits, _description(parameters, step, limits))


def along_ridge(objective: Restricted, iterate: Quadratic) -> Boundary | Quadratic | None:
    """A boundary that is approached only as other parameters move too, found by walking out along its profile.

    Very near a boundary all is flat, and Newton's step is rounding. A walk inwards may then give a higher point.
    """
    parameters, space = objective.likelihood.parameters, objective.space
    drift = space.basis @ iterate.newton * parameters.has_boundary
    longest = np.abs(drift).max()
    if iterate.decrement >= tol.CLOSE or not longest**2 > tol.UNDETERMINED * iterate.decrement:
        return None
    span = next(span for span in parameters.spans if np.abs(drift[span]).max(initial=0) == longest)
    held = np.zeros(len(drift))
    held[span] = np.where(np.abs(drift[span]) > tol.INVOLVED * longest, drift[span], 0)
    held /= np.linalg.norm(held)
    stride, noise = space.basis @ iterate.newton * MAX_LINK_STEP / longest, rounding(objective, iterate)

    walk = _walk(objective, iterate, held, stride, noise)
    gains = np.diff([point.at.value for point in walk])
    # Once gains have shrunk, one that grows is from a density that has run out of digits.
    if gains.size > 1 and gains[0] > max(gains[1], tol.CLEAR_GAIN * noise):
        count = 1 + int(np.cumprod(np.diff(gains) <= noise).sum())
        if gains[count - 1] > max(tol.SUPREMUM, noise):
            return None
        walk = walk[: count + 1]
    else:
        walks = walk, _walk(objective, iterate, held, -stride, noise)
        top = max((each[-1] for each in walks), key=lambda end: end.at.value)
        if top.at.value > iterate.at.value + tol.HIGHER:
            return top
        if sum(len(each) > _STRIDES for each in walks) != 1:
            return None
        walk = max(walks, key=len)
    before, last = walk[-2:]
    if _outgrows(last.at, before.at):  # a limit with a kink has no information
        return None
    theta, step = space.embed(last.theta), last.theta - before.theta
    moves = np.abs(step) * np.sqrt(np.abs(last.at.information.diagonal())) > tol.INVOLVED
    stride = np.where((np.abs(space.basis) @ moves > 0) | (held != 0), space.basis @ step, 0)
    limits = parameters.limit(theta, stride)
    description = _description(parameters, stride, limits)
    return Boundary(theta, held[None], limits, description, ridge=stride / (held @ stride))


def _outgrows(at: Evaluation, other: Evaluation, among: Array = slice(None)) -> bool:
    """Whether the information about these coordinates is so far above the other's that it has no limit."""
    return bool(abs(at.information.diagonal()[among].sum()) > 2 * abs(other.information.diagonal()[among].sum()) + 1)


def _walk(objective: Restricted, iterate: Quadratic, held: Floats, stride: Floats, noise: float) -> list[Quadratic]:
    """The iterate, and then maxima with `held @ theta` one more stride away, for as long as they do not fall."""
    space, points = objective.space, [iterate]
    for _ in range(_STRIDES):
        theta = space.embed(points[-1].theta)
        rest = replace(objective, space=space.holding(held, theta + stride))
        free = (theta + stride)[rest.space.kept]
        if free.size and (first := rest.evaluate(free)).finite:
            free = newton(rest, free, first, iterations=20).iterate.theta
        further = rest.space.embed(free)
        if not (at := objective.evaluate(further[space.kept])).finite or at.value < points[-1].at.value - noise:
            break
        points.append(Quadratic(further[space.kept], at))
        stride = further - theta
    return points


def _description(parameters: ParameterMap, step: Floats, limits: Floats) -> str:
    pairs = zip(parameters.segments, parameters.spans, strict=True)
    edges = (each.edge(step[span]) for each, span in pairs if isinstance(each, Tied) and step[span].any())
    return listing(at_limits(parameters.labels, limits) or edges)


@dataclass(frozen=True)
class _LogBarrier(Penalty):
    """`strength` times the sum of the logs of the constraints' slacks."""

    inequalities: Inequalities
    strength: float

    def evaluate(self, base: Likelihood, theta: Floats) -> Evaluation:
        return self.inequalities.barrier(theta).times(self.strength * base.dispersion)


def at_inequalities(objective: Restricted, inequalities: Inequalities, theta: Floats) -> Boundary:
    """The barrier method (Fiacco and McCormick, 1968). Constraints whose slack keeps shrinking are active."""
    path, space = [theta], objective.space
    for strength in tol.BARRIERS:
        barrier = Restricted(Penalised(objective.likelihood, _LogBarrier(inequalities, strength)), space)
        guess = path[-1] + (path[-1] - path[-2]) / 10 if len(path) > 2 else path[-1]  # the path is nearly straight
        if not (at := barrier.evaluate(guess)).finite:
            guess, at = path[-1], barrier.evaluate(path[-1])
        last = newton(barrier, guess, at, good_enough=tol.INNER_DECREMENT * strength, iterations=100)
        path.append(last.iterate.theta)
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
    """A point that satisfies every inequality, if there is one, found by asking for ever smaller slacks."""
    likelihood, space = objective.likelihood, objective.space
    for margin in (inequalities.typical_slack(space.embed(theta)) or 1.0) * 10.0 ** -np.arange(1, 9):
        shortfall = Restricted(_Shortfall(likelihood.parameters, likelihood.nobs, inequalities, margin), space)
        last = newton(shortfall, theta, shortfall.evaluate(theta), good_enough=tol.INNER_DECREMENT, iterations=50)
        theta = last.iterate.theta
        if inequalities.barrier(space.embed(theta)).finite:
            break
    return theta
