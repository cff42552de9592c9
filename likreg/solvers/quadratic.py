"""A log-likelihood's quadratic model at one point, and the unit-free rules that say when the point is a maximum."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from likreg.likelihood.evaluation import Evaluation
from likreg.numerics.arrays import Array, Floats
from likreg.solvers.tolerances import SINGULAR


def pivot_change(pivots: Array, earlier: Array) -> Array:
    """How much the information's Cholesky pivots changed. On the way to infinity they never hold `STEADY`."""
    return np.abs(pivots / earlier - 1).max(axis=-1)


class Quadratic:
    """All of it is in coordinates scaled to unit curvature, so that no parameter's units matter."""

    def __init__(self, theta: Floats, at: Evaluation) -> None:
        self.theta, self.at = theta, at
        self.scale = np.sqrt(np.abs(at.information.diagonal()))
        if min(self.scale.tolist()) < 1e-150:
            self.scale[self.scale < 1e-150] = 1.0
        self.gradient = at.score / self.scale
        self.matrix = at.information / self.scale / self.scale[:, None]
        self._factor, step, failed = lapack.dposv(self.matrix, self.gradient)
        self._least_pivot = 0.0 if failed else min(self._factor.diagonal().tolist()) ** 2
        self.concave = self._least_pivot > SINGULAR
        self.newton = step / self.scale if self.concave else self.step(0.0)
        self.decrement = float(self.newton @ at.score)

    @cached_property
    def eigen(self) -> tuple[Floats, Floats]:
        values, vectors, _ = lapack.dsyevd(self.matrix, lower=True)  # np.linalg adds as much again
        return values, vectors

    @property
    def pivots(self) -> Floats:
        return self._factor.diagonal() * self.scale

    def step(self, damping: float) -> Floats:
        """Levenberg's step. With absolute eigenvalues it climbs where the surface curves upward, too."""
        if damping == 0 and self.concave:
            return self.newton
        values, vectors = self.eigen
        return vectors @ (self.gradient @ vectors / (np.maximum(np.abs(values), SINGULAR) + damping)) / self.scale

    def curvature_along(self, step: Floats) -> float:
        """The mean absolute eigenvalue that a step meets: the damping that would halve it."""
        values, vectors = self.eigen
        shares = ((step * self.scale) @ vectors) ** 2
        return max(float(np.abs(values) @ shares / shares.sum()), SINGULAR)

    def predicted_increase(self, step: Floats) -> float:
        """The gain that the model predicts."""
        return float(step @ self.at.score - step @ self.at.information @ step / 2)

    @property
    def well_conditioned(self) -> bool:
        return bool(self._least_pivot > 1e-6)

    @property
    def plainly_at_rest(self) -> bool:
        """Well conditioned, with a next step far too short to be part of a walk to infinity."""
        return self.well_conditioned and bool((np.abs(self.newton) <= 1e-4 * np.abs(self.theta)).all())

    @property
    def identified(self) -> bool:
        return self.concave and lapack.dpocon(self._factor, 1.0)[0] > SINGULAR

    @property
    def upward(self) -> Floats | None:
        """The direction in which the surface curves upward most, if it does."""
        if self.concave or self.eigen[0][0] > -1e-8:
            return None
        direction = self.eigen[1][:, 0] / self.scale
        return direction if direction @ self.at.score >= 0 else -direction

    def shares(self, step: Floats) -> Floats:
        """Each coordinate's part in a step, in its standard errors, relative to the largest."""
        values, vectors = self.eigen
        errors = np.sqrt(vectors**2 @ (1 / np.maximum(np.abs(values), SINGULAR))) / self.scale
        sizes = np.abs(step) / errors
        return sizes / max(sizes.max(), 1e-300)
