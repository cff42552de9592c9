"""The inner solve without a penalty: the effects u that maximise sum_i w_i log f(y_i; eta_i + Z_i u), given theta."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.absorbed.factors import EXACT, RIDGE, Factors, Normal
from likreg.likelihood.absorbed.predictors import Profiled, by_block
from likreg.likelihood.inner_solve import Step, inner_maximum
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.predictors import Linear
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric

T = TypeVar("T")

_LAST_STEP = 1e-9  # after a Newton step with this decrement, the next would be near rounding
_CLOSE = 1e-3  # a long step with a smaller decrement may be one to infinity
_STALLED = 1e-5  # a smaller decrement that no longer halves is rounding already
_ROUGH, _FINE = 1e-2, 1e-9  # the tolerances of the solves for a step, and for the slopes at the mode
_LONGEST = 2.0  # step in an effect on the log or logit scale, beyond which Newton's method overshoots
_FLAT = 1e-12  # of a row's information: an effect with less is as good as infinite, and stays where it is
_MOVING = 1e-3  # a shorter step in a row's predictor does not count as one
_CERTAIN = 1e-6  # minus the log-probability of a row that is predicted perfectly
_PATIENCE = 10  # further steps, for rows that still move away from their responses to turn back


class Point(NamedTuple):
    """The log-likelihood at some effects, with each row's terms times its frequency.

    Attributes:
        predictors: Those at the point. Their slopes are those of an earlier one.
        gradient: In the main predictors, (q, n).
        weights: Minus its derivatives in all predictors, (q, K, n).
    """

    predictors: Profiled
    value: float
    gradient: Floats
    weights: Floats

    @property
    def values(self) -> Floats:
        return np.array([self.value])

    @property
    def effect_weights(self) -> Floats:
        moved = self.predictors.moved
        return self.weights if len(moved) == self.weights.shape[1] else self.weights[:, moved]

    def with_effect_weights(self, own: Floats) -> Point:
        weights = self.weights.copy()
        weights[:, self.predictors.moved] = own
        return self._replace(weights=weights)


class Mode(NamedTuple):
    """The maximum.

    Attributes:
        precision: The most information that one working coordinate can have there.
        separated: Where the coefficients were free too, the rows that only infinite ones fit; None if there are none.
    """

    predictors: Profiled
    precision: float
    separated: Array = None


@dataclass(frozen=True, eq=False)
class InnerSolve:
    """The `inner_maximum` over the effects of `factors`, added to the main predictors of `regression`."""

    regression: Regression
    factors: Factors

    def _by_block(self, function: Callable[[Rows, slice], T]) -> list[T]:
        with np.errstate(all="ignore"):
            return by_block(function, self.regression.rows(), self.regression.source.block_size)

    def at(self, predictors: Profiled) -> Point:
        kernel, moved, n = self.regression.kernel, predictors.moved, self.factors.n_rows
        gradient, weights = np.empty((len(moved), n)), np.empty((len(moved), len(predictors.each), n))

        def fill(rows: Rows, some: slice) -> float:
            values, slopes, bends = kernel(rows.y, predictors.at(rows, predictors.theta), rows.columns)
            for j, k in enumerate(moved):
                np.multiply(slopes[k], 1.0 if rows.freq is None else rows.freq, out=gradient[j, some])
                np.multiply(bends[k], -1.0 if rows.freq is None else -rows.freq, out=weights[j, :, some])
            return rows.total(values)

        return Point(predictors, sum(self._by_block(fill)), gradient, weights)

    @np.errstate(all="ignore")
    def mode(self, start: Profiled, free: Floats | None = None) -> Mode | None:
        """The maximum from `start`, over the effects and any columns of `free`; None if none is found."""
        before, gain, patience, reach = np.inf, np.inf, _PATIENCE, 1.0

        def advance(point: Point, weights: Floats, is_concave: bool) -> Step[Point] | Mode | None:
            nonlocal before, gain, patience, reach
            scores = np.array([self.factors.sums(each) for each in point.gradient])[:, :, None]
            if not np.isfinite(scores.sum() + (typical := self._typical_weight(point))):
                return None
            normal = Normal(self.factors, weights, ridge=RIDGE, least=_FLAT * min(typical, 1.0))
            step = normal.solve(scores, _ROUGH ** ((2 if before > _STALLED else 3) if is_concave else 1))[:, :, 0]
            decrement, change, here = float(np.vdot(step, scores)), np.zeros(start.size), point.predictors
            # A step in the coefficients costs as much again, so it waits until the effects have caught up.
            if free is not None and free.size and decrement < max(gain, _STALLED * self._dispersion(point)):
                # A separating column has as little information as the decrement, which the slopes' error must not hide.
                tolerance = _ROUGH * np.sqrt(min(before / (typical * self.factors.n_rows), 1.0))
                weighted = point if is_concave else point.with_effect_weights(weights)
                here = self.with_slopes(weighted, normal, max(tolerance, EXACT))
                change, gain = self._coefficients(weighted, here, free)
                decrement += gain
            if not np.isfinite(decrement):
                return None
            decrement /= self._dispersion(point)
            is_last = decrement < _LAST_STEP or before / 2 < decrement < _STALLED
            if decrement < _CLOSE and is_concave:
                after = here.moved_by(change, step)
                found = None if free is None else self._separated(point, after, typical, decrement, is_last)
                if found is not None and (found[1] or not (patience := patience - is_last)):
                    return Mode(after, np.inf, found[0])
                if is_last and found is None:
                    precision = max(typical, float(np.abs(point.weights).mean(axis=2).max())) * self.factors.n_rows
                    slopes = self.with_slopes(point._replace(predictors=here), normal).slopes
                    return Mode(replace(after, slopes=slopes), precision)
            longest = _LONGEST if self._is_unitless else reach * _LONGEST / np.sqrt(typical)
            reach, before = reach * (1 + (np.abs(step).max() > longest)), decrement
            return Step(lambda lengths: self._stepped(here, change, step, longest, lengths[0]))

        return inner_maximum(self.at(start), advance)

    @property
    def _is_unitless(self) -> bool:
        family = self.regression.family
        return family.levels is not None or not family.parameters[0].link.has_units

    def _typical_weight(self, point: Point) -> float:
        return float(np.abs(point.weights[0, point.predictors.moved[0]]).mean())

    def _dispersion(self, point: Point) -> float:
        """A quasi-likelihood has none of its own to measure a decrement by."""
        if not self.regression.family.quasi:
            return 1.0
        return float(np.vdot(point.gradient, point.gradient) / np.abs(point.weights).sum()) or 1.0

    def with_slopes(self, point: Point, normal: Normal, tolerance: float = _FINE) -> Profiled:
        """The point's predictors, with the slopes that its weights give."""
        here, rows = point.predictors, self.regression.rows()
        cross = np.empty(here.slopes.shape)
        for own, weights in zip(cross, point.weights, strict=True):
            for predictor, each in zip(here.each, weights, strict=True):
                if isinstance(predictor, Linear):
                    own[:, predictor.span] = self.factors.cross(each, predictor.matrix(rows)) @ predictor.transform
                else:
                    own[:, predictor.span.start] = self.factors.sums(each)
        return replace(here, slopes=normal.solve(cross, tolerance, here.slopes))

    def _coefficients(self, point: Point, here: Profiled, free: Floats) -> tuple[Floats, float]:
        """Newton's step in the directions `free` of the main coefficients, as the effects follow, and its decrement."""

        def sums(rows: Rows, some: slice) -> tuple[Floats, Floats]:
            designs = [here.design(rows, k)[1] for k in here.moved]
            score = sum(np.dot(own[some], columns) for own, columns in zip(point.gradient, designs, strict=True))
            blocks = [
                np.dot(np.multiply(left.T, weights[k, some], order="C"), right)
                for left, weights in zip(designs, point.weights, strict=True)
                for k, right in zip(here.moved, designs, strict=True)
            ]
            return np.asarray(score), np.sum(blocks, axis=0)

        score, information = (np.sum(each, axis=0) for each in zip(*self._by_block(sums), strict=True))
        score, factored = score @ free, ScaledSymmetric(free.T @ information @ free)
        step = factored.solve(score) if factored.is_definite() else factored.pseudo_solve(score, RIDGE)
        return free @ step, float(step @ score)

    def _stepped(self, here: Profiled, change: Floats, step: Floats, longest: float, length: float) -> Point:
        """At first with each effect's step cut short apart, so that one that overshoots holds no other back."""
        step = step.clip(-longest, longest) if length > 0.1 else step
        return self.at(here.moved_by(length * change, length * step))

    def _separated(
        self, point: Point, after: Profiled, typical: float, decrement: float, is_last: bool
    ) -> tuple[Array, bool] | None:
        """The rows that a step still takes towards certainty, and whether it moves no others.

        If so, it is a direction in which the likelihood rises for ever (Albert and Anderson, 1984).
        """
        before, kernel = point.predictors, self.regression.kernel
        unit = 1.0 if self._is_unitless else 1 / np.sqrt(typical)
        longest = max(np.abs(after.effects - before.effects).max(), np.abs(after.theta - before.theta).max(initial=0))
        if longest < unit * _MOVING * (0.01 if is_last else 100):  # which spares most fits a pass
            return None

        def of_block(rows: Rows, some: slice) -> Array:
            etas, further = before.at(rows, before.theta), after.at(rows, after.theta)
            steps = np.array([further[k] - etas[k] for k in before.moved])
            is_moving = np.abs(steps).max(axis=0) > unit * _MOVING
            is_certain = np.abs(kernel(rows.y, etas, rows.columns)[0]) < max(_CERTAIN, 10 * decrement)
            is_arriving = is_certain & ((steps * point.gradient[:, some]).sum(axis=0) >= 0)
            return np.array([is_moving & is_arriving, is_moving & ~is_arriving])

        separated, others = np.concatenate(self._by_block(of_block), axis=1)
        return (separated, not others.any()) if separated.any() else None
