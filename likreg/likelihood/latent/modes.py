"""The mode of J(v, b) = sum_i w_i log f(y_i; eta_i + Z_i Lambda v + X_i b) - v'v / 2.

v are the standardised effects. b is a change of the coefficients that REML integrates out, which has no penalty.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from likreg.design.block import Rows
from likreg.errors import ConvergenceError
from likreg.likelihood.inner_solve import Step, inner_maximum
from likreg.likelihood.latent.columns import EffectColumns
from likreg.likelihood.latent.structure import Roots, Structure
from likreg.likelihood.regression.predictors import Predictors
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import BlockCholesky
from likreg.numerics.linalg import ScaledSymmetric

if TYPE_CHECKING:
    from likreg.likelihood.autodiff.kernel import Kernel

_LAST_STEP = 1e-10  # after a Newton step with this decrement in every effect, the next would be near rounding
_NO_STEP = 1e-22  # a decrement that is rounding already
_ROUGH = 1e-4  # of the first step's decrement: what a rough mode may leave
_SAME_ROOT = 0.05  # the relative change in Lambda within which the last mode's curvature serves for a first step


class Point(NamedTuple):
    """J and its derivatives at one value of the latent coefficients.

    Attributes:
        latent: v and then b.
        etas: Each predictor.
        values: J, by level where levels are independent, and otherwise in one sum.
        gradient: Each row's derivatives in the predictors, times its frequency, (K, n).
        weights: Minus their derivatives, (K, K, n).
        level_scores: Z' gradient.
        score: The derivative of J.
    """

    latent: Floats
    etas: list[Array]
    values: Floats
    gradient: Floats
    weights: Floats
    level_scores: Floats
    score: Floats

    @property
    def effect_weights(self) -> Floats:
        return self.weights


class Curvature:
    """Minus the Hessian of J, factorised: first H = Lambda' Z'WZ Lambda + I, and then what is left of X'WX.

    Attributes:
        gram: Z'WZ.
        factor: Of H.
        cross: Z'WX, (size, r).
        projected: A = H^-1 Lambda' Z'WX.
        schur: S = X'WX - A'HA, the information about b; None without REML.
        logdet: log det H + log det S; NaN unless both are positive definite.
    """

    def __init__(self, joint: Joint, roots: Roots, weights: Floats) -> None:
        self.gram = joint.columns.gram(weights)
        self.factor = BlockCholesky(roots.pattern, roots.curvature(self.gram))
        self.logdet, self.schur = self.factor.logdet, None
        if (directions := joint.integrated) is not None and not np.isnan(self.logdet):
            main, rows = joint.predictors.with_cut_points, joint.unweighted
            self.cross = joint.columns.cross(rows, weights, main.each) @ directions
            self.projected = self.factor.solve(scaled := roots.times(self.cross, transposed=True))
            self.information = directions.T @ main.curvature(rows, weights) @ directions - scaled.T @ self.projected
            self.schur = ScaledSymmetric(self.information)
            self.logdet += self.schur.logdet

    def solve(self, right: Floats) -> Floats:
        if self.schur is None:
            return self.factor.solve(right)
        of_v, of_b = np.split(right, [len(self.projected)])
        b = self.schur.solve(of_b - of_v @ self.projected)
        return np.concatenate([self.factor.solve(of_v) - self.projected @ b, b])


class Mode(NamedTuple):
    """The maximum of J, or as near to it as `point.score` says, with the curvature there."""

    roots: Roots
    point: Point
    curvature: Curvature


@dataclass(eq=False)
class Joint:
    """J on some rows that share no effect with any others.

    Attributes:
        unweighted: The rows without their frequencies, which every `Point` already includes.
        freq: The frequencies.
        columns: Z.
        levels: With one factor, the number of each of these rows' levels among all of them.
        integrated: Under REML, the directions of b in the first working coordinates, as columns.
        last: The last mode, from which the next search starts.
    """

    unweighted: Rows
    freq: Floats | None
    predictors: Predictors
    kernel: Kernel
    structure: Structure
    columns: EffectColumns
    levels: Array
    integrated: Floats | None
    last: Mode | None = None

    @property
    def by_level(self) -> bool:
        return len(self.columns.codes) == 1 and self.integrated is None

    def terms(self, etas: Sequence[Array], orders: tuple[int, ...]) -> list[Array]:
        """Each row's derivatives of these orders, times its frequency."""
        terms = self.kernel(self.unweighted.y, etas, self.unweighted.columns, orders)
        return terms if self.freq is None else [each * self.freq for each in terms]

    def moved(self, etas: Sequence[Array], roots: Roots, latent: Floats) -> list[Array]:
        """eta + Z Lambda v + X b, with the rows last. `latent` may have several columns."""
        size = roots.pattern.size
        etas = self.columns.added(etas, roots.times(latent[:size]).T)
        if self.integrated is not None:
            for k, predictor in enumerate(self.predictors.with_cut_points.each):
                change = predictor.jvp(self.unweighted, self.integrated @ latent[size:]).T
                if predictor.formula is None and latent.ndim > 1:
                    change = np.repeat(change[:, None], len(self.unweighted), axis=1)
                etas[k] = etas[k] + change
        return etas

    def pulled_back(self, roots: Roots, gradient: Floats) -> tuple[Floats, Floats]:
        """Z'g, and the derivative in the latent coefficients that each row's derivatives g in the predictors give."""
        level_scores = self.columns.transpose_times(gradient)
        score = roots.times(level_scores, transposed=True)
        if self.integrated is not None:
            score = np.append(score, self.predictors.with_cut_points.score(self.unweighted, gradient) @ self.integrated)
        return level_scores, score

    def at(self, fixed: Sequence[Array], roots: Roots, latent: Floats) -> Point:
        etas, v = self.moved(fixed, roots, latent), latent[: roots.pattern.size]
        values, gradient, hessian = self.terms(etas, (0, 1, 2))
        if self.by_level:
            values = np.bincount(self.columns.codes[0], values) - (roots.pattern.split(v)[0] ** 2).sum(axis=0) / 2
        else:
            values = np.array([values.sum() - v @ v / 2])
        level_scores, score = self.pulled_back(roots, gradient)
        score = score - (v if self.integrated is None else np.pad(v, (0, len(latent) - len(v))))
        return Point(latent, etas, values, gradient, -hessian, level_scores, score)

    def mode(self, theta: Floats, is_rough: bool = False) -> Mode | None:
        """None if J has no maximum at which it is finite and curved.

        If `is_rough`, the error need only be small beside the distance from the last mode. So it vanishes as a search
        over theta converges.
        """
        fixed, roots = self.predictors.at(self.unweighted, theta), self.structure.roots(theta, self.columns.pattern)
        (first, distance), size = self._first(fixed, roots), np.inf

        def advance(point: Point, weights: Floats, is_concave: bool) -> Step[Point] | Mode | None:
            nonlocal distance, size
            if not np.isfinite(point.score.sum()) or np.isnan((curvature := Curvature(self, roots, weights)).logdet):
                return None
            if size >= _LAST_STEP:
                latent, step = point.latent, curvature.solve(point.score)
                size = np.abs(step * point.score).max(initial=0)
                distance = max(distance, size)
                if size > max(is_rough * _ROUGH * min(distance, 1.0), _NO_STEP):
                    size = size if is_concave else max(size, _LAST_STEP)
                    by_term = step.reshape(-1, len(point.values))
                    return Step(lambda lengths: self.at(fixed, roots, latent + (by_term * lengths).ravel()))
            return Mode(roots, point, curvature) if is_concave else None

        mode = inner_maximum(first, advance)
        self.last = mode or self.last
        return mode

    def require_mode(self, theta: Floats) -> Mode:
        if (mode := self.mode(theta)) is None:
            raise ConvergenceError("The random effects have no mode at these values of the parameters.")
        return mode

    def information(self, mode: Mode) -> Floats:
        """J's information about the regression's coordinates, as the mode of v follows them."""
        rows, weights = self.unweighted, mode.point.weights
        cross = mode.roots.times(self.columns.cross(rows, weights, self.predictors.each), transposed=True)
        return self.predictors.curvature(rows, weights) - cross.T @ mode.curvature.factor.solve(cross)

    def beside(self, mode: Mode, theta: Floats) -> Mode:
        """The mode at a theta so near to that of `mode` that one step with its curvature reaches it."""
        fixed, roots = self.predictors.at(self.unweighted, theta), self.structure.roots(theta, self.columns.pattern)
        point = self._predicted(fixed, roots, mode.point, mode.curvature)[0]
        return Mode(roots, point, Curvature(self, roots, point.weights))

    def _predicted(self, fixed: Sequence[Array], roots: Roots, old: Point, curvature: Curvature) -> tuple[Point, float]:
        """The mode of J's quadratic model in the predictors of an `old` point, and the decrement of the step to it."""
        gradient = old.gradient
        for weights, eta, before in zip(old.weights, self.moved(fixed, roots, old.latent), old.etas, strict=True):
            gradient = gradient - weights * (eta - before)
        score = self.pulled_back(roots, gradient)[1]
        score[: roots.pattern.size] -= old.latent[: roots.pattern.size]
        step = curvature.solve(score)
        return self.at(fixed, roots, old.latent + step), np.abs(step * score).max(initial=0)

    def _first(self, fixed: Sequence[Array], roots: Roots) -> tuple[Point, float]:
        """The point `_predicted` from the last mode, unless theta has moved so far that no effects are better."""
        zeros = np.zeros(roots.pattern.size + (0 if self.integrated is None else self.integrated.shape[1]))
        if self.last is None:
            return self.at(fixed, roots, zeros), 0.0
        before, old, curvature = self.last
        if any(abs(a - b).max() > _SAME_ROOT * abs(b).max() for a, b in zip(roots.each, before.each, strict=True)):
            fresh = Curvature(self, roots, old.weights)
            curvature = curvature if np.isnan(fresh.logdet) else fresh
        warm, distance = self._predicted(fixed, roots, old, curvature)
        if warm.values.sum() > old.values.sum() - len(self.unweighted):
            return warm, distance
        cold = self.at(fixed, roots, zeros)
        return warm if warm.values.sum() > np.nan_to_num(cold.values.sum(), nan=-np.inf) else cold, 0.0
