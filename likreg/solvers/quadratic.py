"""A log-likelihood's quadratic model at one point, and the tests of whether that point is a maximum."""

from __future__ import annotations

import numpy as np

from likreg.likelihood.evaluation import Evaluation
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import TINY, ScaledSymmetric
from likreg.solvers import tolerances as tol


def pivot_change(pivots: Array, earlier: Array) -> Array:
    """The largest relative change in the information's Cholesky pivots, along the last axis."""
    return np.abs(pivots / earlier - 1).max(axis=-1)


def bfgs_updated(information: Floats, step: Floats, fall: Floats) -> Floats:
    """The information, corrected by the score's `fall` over a step. Without one, the curvature that way is halved."""
    image, bend = information @ step, fall @ step
    old = np.outer(image, image / (image @ step))
    return information - old + np.outer(fall, fall / bend) if bend > 0 else information - old / 2


class Quadratic(ScaledSymmetric):
    """The model l(theta + s) = l + g's - s'Js / 2 for the score g and information J, with the factorisation of J.

    Eigenvalues and damping refer to J scaled to a unit diagonal, so that no parameter's units matter.

    Attributes:
        theta: The point, (size,).
        at: l, g and J.
        concave: Whether J is positive definite by more than rounding.
        newton: Newton's step J^-1 g, (size,). Unless `concave`, J has the absolute values of its eigenvalues.
        decrement: g' newton, which is twice the increase that a concave model predicts.
    """

    def __init__(self, theta: Floats, at: Evaluation) -> None:
        super().__init__(at.information)
        self.theta, self.at = theta, at
        self.concave = self.least_pivot > tol.SINGULAR
        self.newton = self.solve(at.score) if self.concave else self.step(0.0)
        self.decrement = float(self.newton @ at.score)

    def step(self, damping: float) -> Floats:
        """The damped step (Levenberg, 1944; Marquardt, 1963), with absolute eigenvalues so that it always ascends."""
        if damping == 0 and self.concave:
            return self.newton
        (values, vectors), score = self.eigen, self.at.score / self.scale
        return vectors @ (score @ vectors / (np.maximum(np.abs(values), tol.SINGULAR) + damping)) / self.scale

    def curvature_along(self, step: Floats) -> float:
        """The mean absolute eigenvalue along a step, which is about the damping that would halve it."""
        values, vectors = self.eigen
        shares = ((step * self.scale) @ vectors) ** 2
        return max(float(np.abs(values) @ shares / shares.sum()), tol.SINGULAR)

    def predicted_increase(self, step: Floats) -> float:
        return float(step @ self.at.score - step @ self.at.information @ step / 2)

    @property
    def well_conditioned(self) -> bool:
        return self.least_pivot > tol.ILL_CONDITIONED

    @property
    def step_is_negligible(self) -> bool:
        """Whether J is well conditioned, and Newton's step far too short for parameters that are diverging."""
        return self.well_conditioned and bool((np.abs(self.newton) <= tol.NEGLIGIBLE_STEP * np.abs(self.theta)).all())

    @property
    def identified(self) -> bool:
        return self.concave and self.condition < 1 / tol.SINGULAR

    @property
    def negative_curvature(self) -> Floats | None:
        """The ascending eigenvector of J's least eigenvalue, if that is clearly negative."""
        if self.concave or self.eigen[0][0] > tol.NEGATIVE:
            return None
        direction = self.eigen[1][:, 0] / self.scale
        return direction if direction @ self.at.score >= 0 else -direction

    def main_part(self, step: Floats) -> Floats:
        """The step with zeros for the coordinates that move little, in their standard errors, beside the others."""
        values, vectors = self.eigen
        errors = np.sqrt(vectors**2 @ (1 / np.maximum(np.abs(values), tol.SINGULAR))) / self.scale
        sizes = np.abs(step) / errors
        return np.where(sizes / max(sizes.max(), TINY) > tol.INVOLVED, step, 0)
