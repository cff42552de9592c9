"""Nonlinear least squares by Gauss-Newton steps, damped as Levenberg (1944) and Marquardt (1963) did.

1. Descend twice from the start: in all the parameters at once, and with the linear ones solved for after each step,
   which is variable projection (Golub and Pereyra, 1973; Kaufman, 1975). Each survives starts that the other does not.
2. Unless both reach the same minimum, descend also from the best of many seeded rescalings of the start.
3. On large data, do all that on a sample, and then descend once on more rows, and once on all the rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Likelihood, Squares
from likreg.numerics.arrays import Array, Floats, float64
from likreg.numerics.progress import count_step
from likreg.numerics.threads import quiet_blas_for
from likreg.solvers import tolerances as tol
from likreg.solvers.batched_newton import Maxima, invert
from likreg.solvers.least_squares import normal_maxima
from likreg.solvers.newton import NewtonResult, Status, damping_factor, newton
from likreg.solvers.objective import Restricted, Tally
from likreg.solvers.quadratic import Quadratic

_STEPS = 600  # a descent that needs more is crawling along a valley
_PASSES = 50  # a replicate that needs more is left to a single fit
_OTHER_STEPS = 12  # enough to shrink a spread by many orders of magnitude
_FIRST_DAMPING = 1e-3  # Marquardt's
_DECADES = (1, -1, 2, -2, 3, -3, 4, -4, 6, -6, 9, -9)  # by which a start may be wrong, as when its unit is
_RANDOM, _RESTARTS = 60, 6  # rescalings of all the parameters at once, and how many of the best are followed


@np.errstate(all="ignore")
def gauss_newton(
    squares: Squares, start: Floats, space: Subspace, tally: Tally, *, roughly: bool = False
) -> NewtonResult | None:
    """The least RSS in the free coordinates of `space`; None if the curve is finite nowhere near the start.

    The iterate's value is -RSS / 2 and its information is J'WJ. With `roughly`, a sample's minimum is enough.
    """
    problem = _Problem(squares, space, tally)
    with float64():
        return ((problem.on_sample() or problem) if roughly else problem).solve(start[space.kept])


@np.errstate(all="ignore")
def from_least_squares(likelihood: Likelihood, start: Floats, space: Subspace) -> Floats:
    """A better start for a likelihood whose mean is a curve: the least squares fit, unless that is less likely."""
    size, kept = likelihood.parameters.main_size, space.kept
    if (squares := likelihood.squares()) is None or not (main := kept < size).any():
        return start
    start, sample = space.embed(start[kept]), likelihood.subsample()
    with quiet_blas_for(likelihood.nobs):
        of_curve = space.first(size)
        if (found := gauss_newton(squares, start[:size], of_curve, Tally(), roughly=True)) is None:
            return start
        best, highest = start, -np.inf
        fitted = np.append(of_curve.embed(found.iterate.theta), start[size:])
        for theta in (fitted, start) if found.status is Status.MAXIMUM else (start,):
            others = space.holding(np.eye(len(theta))[kept[main]], theta)  # such as sigma, given the curve
            objective = Restricted(likelihood if sample is None else sample.likelihood, others)
            if not (at := objective.evaluate(theta[others.kept])).finite:
                continue
            if others.size:
                end = newton(objective, theta[others.kept], at, good_enough=1.0, iterations=_OTHER_STEPS).iterate
                theta, at = others.embed(end.theta), end.at
            best, highest = (theta, at.value) if at.value > highest else (best, highest)
    return best


def batched_gauss_newton(sums: Callable[[Floats, Array], Floats], start: Floats, nobs: Floats) -> Maxima:
    """Each replicate's maximum of the normal likelihood, by halving steps. `sums` gives [J r]'W[J r]."""
    count, size = len(nobs), len(start) - 1
    theta, rss, least = np.tile(start[:-1], (count, 1)), np.full(count, np.inf), np.full(count, np.nan)
    grams, inverses = np.zeros((2, count, size, size))
    active, trial = np.arange(count), theta.copy()
    for _ in range(_PASSES):
        found = sums(trial, active)
        gram, moment, squares = found[:, :-1, :-1], found[:, :-1, -1], found[:, -1, -1]
        unscaled = invert(gram)[0]
        step = np.einsum("ijk,ik->ij", unscaled, moment)
        explained = np.einsum("ij,ij->i", step, moment)
        taken = (squares <= rss[active] * (1 + tol.BATCH_EXPLAINED)) & np.isfinite(explained)
        theta[active[taken]], rss[active[taken]] = trial[taken], squares[taken]
        trial = np.where(taken[:, None], trial + step, (trial + theta[active]) / 2)
        finished = taken & (explained <= tol.BATCH_EXPLAINED * squares)
        done = active[finished]
        theta[done], least[done] = trial[finished], (squares - explained)[finished]
        grams[done], inverses[done] = gram[finished], unscaled[finished]
        going = ~finished & np.isfinite(rss[active])
        if not len(active := active[going]):
            break
        trial = trial[going]
    return normal_maxima(theta, grams, inverses, least, nobs)


def is_only_rounding(here: Quadratic, squares: float) -> bool:
    """Whether the last digits of the parameters move the curve by as much as this sum of squares."""
    moves = tol.LAST_DIGITS * here.theta * np.sqrt(here.at.information.diagonal())
    return bool(squares <= moves.dot(moves))


class _Point(NamedTuple):
    theta: Floats
    at: Evaluation


@dataclass(frozen=True, eq=False)
class _Problem:
    """A sum of squares in the free coordinates of `space`. A descent ends at a share `final` to explain."""

    squares: Squares
    space: Subspace
    tally: Tally
    final: float = tol.FINAL_EXPLAINED

    @cached_property
    def linear(self) -> Array:
        return self.squares.linear[self.space.kept]

    def on_sample(self) -> _Problem | None:
        sample = self.squares.on_sample()
        return None if sample is None else replace(self, squares=sample, final=tol.SAMPLE_EXPLAINED)

    def solve(self, start: Floats) -> NewtonResult | None:
        near = None if (sample := self.on_sample()) is None else sample.solve(start)
        if near is not None and near.status is Status.MAXIMUM:
            # From one sample to a larger, one step comes within the sampling error.
            problem = self if self.final < tol.SAMPLE_EXPLAINED else replace(self, final=tol.NEAR_EXPLAINED)
            found = problem.descend(near.iterate.theta + near.iterate.newton, False, 0.0)
            if found is not None and found.status is Status.MAXIMUM:
                return found
        return self.search(start)

    def search(self, start: Floats) -> NewtonResult | None:
        ways = [False, True] if self.linear.any() else [False]
        ends = [end for projects in ways if (end := self.descend(start, projects)) is not None]
        minima = [end.iterate for end in ends if end.status is Status.MAXIMUM]
        if len(minima) < len(ways) or self._is_lower(minima[0], minima[-1]) or self._is_lower(minima[-1], minima[0]):
            ends += [end for theta in self._rescaled(start) if (end := self.descend(theta, True)) is not None]
        ends.sort(key=lambda end: (end.status is not Status.MAXIMUM, np.sum(end.iterate.theta * start < 0)))
        best = ends[0] if ends else None
        for end in ends[1:]:  # of equal minima the first is kept, as it is labelled most like the start
            if best is not None and self._is_lower(end.iterate, best.iterate):
                best = end
        return best

    def _is_lower(self, one: Quadratic, other: Quadratic) -> bool:
        gain = one.at.value - other.at.value
        return gain > max(tol.SAME_SQUARES, 10 * self.final) * -other.at.value and not is_only_rounding(
            other, gain**2 / -other.at.value
        )

    def _rescaled(self, start: Floats) -> list[Floats]:
        """The most promising starts, among those with other sizes or signs of the nonlinear parameters."""
        bent, rng, sized = ~self.linear, np.random.default_rng(0), np.where(start == 0, 1.0, start)
        factors = [-1.0, *(10.0**decades for decades in _DECADES)]
        starts = [np.where(one, sized * factor, start) for one in np.diag(bent)[bent][:10] for factor in factors]
        starts += [np.where(bent, sized * factor, start) for factor in factors]
        spreads = np.geomspace(0.1, 3, _RANDOM)[:, None] * rng.normal(size=(_RANDOM, len(start)))
        points = [self.point(theta, True) for theta in (*starts, *np.where(bent, sized * np.exp(spreads), start))]
        ranked = sorted((point for point in points if point.at.finite), key=lambda point: -point.at.value)
        return [point.theta for point in ranked[:_RESTARTS]]

    def point(self, theta: Floats, projects: bool) -> _Point:
        """The sums at theta or, if it `projects`, with the linear parameters at their best values."""
        count_step()
        at = self.space.reduce(self.squares.evaluate(self.space.embed(theta)))
        if not (projects and at.finite and (linear := self.linear).any()):
            return _Point(theta, at)
        within = Quadratic(theta, Evaluation(0.0, at.score[linear], at.information[linear][:, linear]))
        if within.decrement <= self.final * -at.value:
            return _Point(theta, at)
        theta = theta.copy()
        theta[linear] += within.newton
        return self.point(theta, False)

    def descend(self, start: Floats, projects: bool, damping: float = _FIRST_DAMPING) -> NewtonResult | None:
        if not (first := self.point(start, projects)).at.finite:
            return None
        here, sizes = Quadratic(*first), np.zeros(len(start))
        self.tally.starts += 1
        for _ in range(_STEPS):
            self.tally.iterations += 1
            rss = -2 * here.at.value
            if here.decrement <= self.final * rss or is_only_rounding(here, here.decrement):
                return NewtonResult(here, Status.MAXIMUM if here.identified else Status.FLAT)
            if here.concave and here.decrement < tol.CLOSE_EXPLAINED * rss:  # the RSS may be too rounded to judge by
                trial = self.point(here.theta + here.newton, False)
                is_level = trial.at.finite and trial.at.value > here.at.value * (1 + tol.CLOSE_EXPLAINED)
                if is_level and (moved := Quadratic(*trial)).decrement < here.decrement / 2:
                    here = moved
                    continue
            # A column that has shrunk keeps its damping, so that its parameter does not run off (More, 1978).
            sizes = np.where(self.linear, 0, here.scale) if projects else np.maximum(sizes, here.scale)
            further, damping = self._damped_step(here, sizes**2, damping, projects)
            if further is None:
                break
            here = further
        if not here.identified:
            return NewtonResult(here, Status.FLAT)
        is_done = here.decrement < tol.STALLED_EXPLAINED * -2 * here.at.value
        return NewtonResult(
            here, Status.MAXIMUM if is_done else Status.STALLED if further is None else Status.EXHAUSTED
        )

    def _damped_step(
        self, here: Quadratic, sizes: Floats, damping: float, projects: bool
    ) -> tuple[Quadratic | None, float]:
        """Raise the damping until the RSS falls, and set the next damping by the gain ratio."""
        at = here.at
        for failures in range(16):
            step = here.newton
            if damping:
                step = Quadratic(here.theta, at._replace(information=at.information + np.diag(damping * sizes))).newton
            if not (predicted := here.predicted_increase(step)) > tol.EPSILON * -at.value:
                break
            trial = self.point(here.theta + step, projects)
            if trial.at.finite and (ratio := (trial.at.value - at.value) / predicted) > tol.LEAST_GAIN_RATIO:
                return Quadratic(*trial), damping * damping_factor(ratio)
            damping = (damping or _FIRST_DAMPING) * 2.0 ** (failures + 1)
        return None, damping
