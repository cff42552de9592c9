"""The sums behind tests of a model's assumptions. None of them refits the model."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.estimation.estimate import Estimate
from likreg.inference.prediction.predict import ByRow
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric, inverse_within

T = TypeVar("T")
_ROUNDING = 1e-9  # of a variance before adjustment: a direction with less left of it has no information


class MomentSums(NamedTuple):
    """The sums over rows of m moments from which their projection on the score has been taken out.

    Attributes:
        score: Their sum, (m,).
        bias: The mean that fitting the coefficients gives that sum, to second order, (m,).
        variance: Their empirical variance, (m, m).
        raw: The same before the projection is taken out.
        explained: The variance of the projection, according to the information.
    """

    score: Floats
    bias: Floats
    variance: Floats
    raw: Floats
    explained: Floats


def total(estimate: Estimate, per_block: Callable[[Rows], T]) -> T:
    """The sum of `per_block` over the rows fitted."""
    return estimate.likelihood.as_regression("A check").sum(estimate.theta, lambda rows, _: per_block(rows))


def free_inverse(estimate: Estimate, gram: Floats) -> Floats:
    """The inverse of the main formula's cross-products in its free directions, with zeros in those that are held."""
    free = estimate.finite_space.basis[: len(gram)]
    return inverse_within(gram, free[:, free.any(axis=0)])


def partialled(
    estimate: Estimate, columns: ByRow, weights: ByRow | None = None
) -> tuple[Floats, Floats, tuple[Floats, Floats]]:
    """The cross-products of `columns`: as they are, and after regressing them on the main formula's free columns.

    Last come that regression's coefficients and the inverse of its cross-products.
    """
    main = estimate.likelihood.as_regression("A check").predictors.of_formula(0)

    def products(rows: Rows) -> tuple[Floats, ...]:
        extra, each = Matrix(columns(rows)), rows.freq if weights is None else rows.counts * weights(rows)
        return main.gram(rows, each), main.cross(rows, each, extra), extra.gram(each)

    gram, crossed, raw = total(estimate, products)
    inverse = free_inverse(estimate, gram)
    return raw, raw - crossed.T @ inverse @ crossed, (inverse @ crossed, inverse)


def quadratic_form(score: Floats, variance: Floats, raw: Floats) -> tuple[float, int]:
    """score' variance^-1 score and its rank, without the directions in which `variance` is only `raw`'s rounding."""
    return ScaledSymmetric(variance, like=raw).pseudo_quadratic_form(score, _ROUNDING)


def efficient_moments(
    estimate: Estimate, moments: Callable[[Rows, Floats], Floats], derivatives: Callable[[Rows, Floats], Floats]
) -> MomentSums:
    """The sums of a conditional moment test (Newey, 1985; Tauchen, 1985), allowing for the estimation of theta.

    Each row has m moments with mean zero under the model. Their projection on the row's score is taken out.

    Args:
        moments: From the rows and their gradients (K, n) in the predictors, the moments, (n, m).
        derivatives: From the rows and their Hessians, minus the moments' derivatives in the predictors, (K, n, m).
    """
    regression = estimate.likelihood.as_regression("A check")
    predictors, theta = regression.predictors, estimate.theta
    row_derivatives = regression.row_derivatives(theta)

    def sensitivity(rows: Rows, etas: list[Array]) -> Floats:
        by_moment = np.moveaxis(derivatives(rows, row_derivatives(rows, etas)[1]), -1, 0)
        return np.column_stack([predictors.score(rows, each) for each in by_moment])

    crossed = np.nan_to_num(regression.sum(theta, sensitivity))
    covariance, main = estimate.inverse_information, predictors.of_formula(0)
    projection = covariance @ crossed

    def sums(rows: Rows, etas: list[Array]) -> tuple[Floats, ...]:
        gradient, hessian = row_derivatives(rows, etas)
        raw = moments(rows, gradient)
        adjusted = raw - sum(gradient[k][:, None] * p.jvp(rows, projection) for k, p in enumerate(predictors.each))
        # Bartlett's identities give the bias from the variance of the row's main predictor.
        shift = main.quadratic_forms(rows, covariance[main.span, main.span]) * (gradient[0] ** 2 + hessian[0, 0]) / 2
        bias = -(rows.counts * shift) @ adjusted
        return rows.counts @ adjusted, bias, Matrix(adjusted).gram(rows.freq), Matrix(raw).gram(rows.freq)

    score, bias, variance, raw = regression.sum(theta, sums)
    return MomentSums(score, bias, variance, raw, crossed.T @ projection)
