"""The log-likelihood J(theta) given the smooths' coefficients, with what integrating over those needs of it.

Laplace's method over the coefficients has log det(I + P) in it, where I is J's information about them. So beside J it
needs the `drift`: how tr(V I) changes as theta moves, for a fixed V. Random effects stay at their mode in all of this.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.latent.marginal import Marginal
from likreg.likelihood.latent.model import Mixed
from likreg.likelihood.latent.modes import Joint
from likreg.likelihood.latent.structure import Structure
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.normal import is_linear
from likreg.numerics.arrays import Array, Floats

_STEP = 1e-3  # of a coordinate's scale, for central differences of terms that do not grow with the rows


class Conditional(ABC):
    """J, in the regression's coordinates and then in those of any random effects' covariances.

    Attributes:
        marginal: What gives the latter; None if there are none.
    """

    marginal: Marginal | None = None

    def unfolded(self, start: Floats, space: Subspace) -> Floats:
        """A start in these coordinates, from one in the model's."""
        return start if self.marginal is None else space.embed(next(self.marginal.starts(start))[space.kept])

    @abstractmethod
    def at(self, theta: Floats) -> Evaluation:
        """J and its score, with an information that is exact in the coefficients."""

    def completed(self, theta: Floats, at: Evaluation, scales: Floats) -> Evaluation:
        """`at`, with the information between coefficients and other coordinates wherever `drift` depends on it."""
        return at

    @abstractmethod
    def drift(self, theta: Floats, covariance: Floats, tangents: Floats, scales: Floats) -> tuple[float, Floats]:
        """What integrating the random effects adds to J, and the slopes of that less tr(V I) / 2 along `tangents`.

        Each column of those is for a unit of one coordinate, over whose `scales` the curvature may change.
        """


def conditional_of(base: Regression | Mixed, space: Subspace) -> Conditional:
    """The one that suits the model."""
    regression = base.as_regression("A smooth")
    if is_linear(regression):
        mixed = base.latent or Mixed(regression, Structure((), (), regression.parameters.size), False)
        return FromCrossProducts(mixed.unfolded(space))
    return Summed(regression) if base.latent is None else AtModes(base.latent.unfolded(space))


@dataclass(frozen=True, eq=False)
class Summed(Conditional):
    """Without random effects, each result is one pass over the rows. A quasi-likelihood is over its dispersion."""

    regression: Regression

    def at(self, theta: Floats) -> Evaluation:
        return self.regression.evaluate(theta).times(1 / self.regression.dispersion)

    def drift(self, theta: Floats, covariance: Floats, tangents: Floats, scales: Floats) -> tuple[float, Floats]:
        return 0.0, self.gradient(theta, covariance) @ tangents

    def gradient(self, theta: Floats, covariance: Floats) -> Floats:
        """That of -tr(V I) / 2, from each row's third derivatives."""
        kernel, predictors = self.regression.kernel, self.regression.predictors
        varying = predictors.with_coefficients

        def partial_sum(rows: Rows, etas: list[Array]) -> Floats:
            [third] = kernel(rows.y, etas, rows.columns, (3,))
            within, pairs = predictors.covariances(rows, covariance, varying), product(enumerate(varying), repeat=2)
            return predictors.score(rows, sum(third[j, k] * within[a, b] for (a, j), (b, k) in pairs) / 2)

        return self.regression.sum(theta, partial_sum) / self.regression.dispersion


@dataclass(frozen=True, eq=False)
class FromCrossProducts(Conditional):
    """The normal linear model, from cross products. Its random effects integrate exactly, so J has that in it."""

    marginal: Marginal

    def at(self, theta: Floats) -> Evaluation:
        if not self.marginal.segments:
            return self.marginal.integral.evaluate(theta)
        return self.marginal.rough(theta, True)

    def drift(self, theta: Floats, covariance: Floats, tangents: Floats, scales: Floats) -> tuple[float, Floats]:
        integral: Any = self.marginal.integral
        p, slopes = self.marginal.parameters.main_size, np.zeros(len(scales))

        def trace(point: Floats) -> float:
            information = integral.solved(self.marginal.in_cholesky(point)[0]).projection[1]
            return (information[:p, :p] * covariance[:p, :p]).sum()

        if not self.marginal.segments:  # I is proportional to 1 / sigma^2
            return 0.0, trace(theta) * tangents[p]
        for k in np.flatnonzero(tangents[p:].any(axis=0)):
            step = _STEP * scales[k] * tangents[:, k]
            slopes[k] = (trace(theta - step) - trace(theta + step)) / (4 * _STEP * scales[k])
        return 0.0, slopes


@dataclass(frozen=True, eq=False)
class AtModes(Conditional):
    """Any other family with random effects, through the inner solve for their modes."""

    marginal: Marginal

    def _evaluated(self, theta: Floats) -> tuple[Evaluation, float]:
        """`at`, and log det H."""
        integral: Any = self.marginal.integral
        point, jacobian = self.marginal.in_cholesky(theta)
        value, score, information, logdet = integral.sum(lambda joint: _at_mode(joint, point))
        return Evaluation(value, score @ jacobian, np.pad(information, (0, len(theta) - len(information)))), logdet

    def at(self, theta: Floats) -> Evaluation:
        return self._evaluated(theta)[0]

    def completed(self, theta: Floats, at: Evaluation, scales: Floats) -> Evaluation:
        size, information = self.marginal.integral.structure.n_fixed, at.information.copy()
        information[size:, size:] = self.marginal.rough(theta, True).information[size:, size:]
        for k, step in enumerate(np.diag(_STEP * scales)[size:], size):
            change = (self.at(theta - step).score - self.at(theta + step).score)[:size] / (2 * step[k])
            information[k, :size] = information[:size, k] = change
        return at._replace(information=information)

    def drift(self, theta: Floats, covariance: Floats, tangents: Floats, scales: Floats) -> tuple[float, Floats]:
        def added(point: Floats) -> float:
            at, logdet = self._evaluated(point)
            return -(logdet + (at.information * covariance).sum()) / 2

        value, steps = -self._evaluated(theta)[1] / 2, _STEP * scales
        return value, np.array([added(theta + step) - added(theta - step) for step in (tangents * steps).T]) / steps / 2


def _at_mode(joint: Joint, theta: Floats) -> tuple[float, Floats, Floats, float]:
    """J, its score, `Joint.information` and log det H."""
    structure, rows, predictors = joint.structure, joint.unweighted, joint.predictors
    if (mode := joint.mode(theta)) is None:
        return np.nan, np.full(len(theta), np.nan), np.zeros((structure.n_fixed,) * 2), np.nan
    roots, point, curvature = mode
    of_roots = structure.score(roots.outer(point.level_scores[:, None], point.latent[:, None]))
    score = np.concatenate([predictors.score(rows, point.gradient), *of_roots])
    return point.values.sum(), score, joint.information(mode), curvature.logdet


@dataclass(frozen=True, eq=False)
class Expanded(Conditional):
    """The second-order expansion of a `Summed` at `centre`, with its drift to first order. It reads no rows."""

    centre: Floats
    there: Evaluation
    gradient: Floats

    def at(self, theta: Floats) -> Evaluation:
        step, (value, score, information) = theta - self.centre, self.there[:3]
        return Evaluation(value + step @ (score - (image := information @ step) / 2), score - image, information)

    def drift(self, theta: Floats, covariance: Floats, tangents: Floats, scales: Floats) -> tuple[float, Floats]:
        return float(self.gradient @ (theta - self.centre)), self.gradient @ tangents
