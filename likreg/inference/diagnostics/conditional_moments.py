"""The sums behind tests of a model's assumptions. None of them refits the model."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.estimation.estimate import Estimate
from likreg.inference.prediction.predict import ByRow
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric

T = TypeVar("T")
_ROUNDING = 1e-9  # of a variance before adjustment: a direction with less left of it has no information


def total(estimate: Estimate, per_block: Callable[[Rows], T]) -> T:
    """The sum of `per_block` over the rows fitted."""
    return estimate.likelihood.as_regression("A check").sum(estimate.theta, lambda rows, _: per_block(rows))


def partialled(estimate: Estimate, columns: ByRow, weights: ByRow | None = None) -> tuple[Floats, Floats]:
    """The cross-products of `columns`: as they are, and after regressing them on the main formula's free columns."""
    main = estimate.likelihood.as_regression("A check").predictors.of_formula(0)

    def products(rows: Rows) -> tuple[Floats, ...]:
        extra, each = Matrix(columns(rows)), rows.freq if weights is None else rows.counts * weights(rows)
        return main.gram(rows, each), main.cross(rows, each, extra), extra.gram(each)

    gram, crossed, raw = total(estimate, products)
    free = estimate.finite_space.basis[main.span]
    free = free[:, free.any(axis=0)]
    return raw, raw - crossed.T @ free @ np.linalg.solve(free.T @ gram @ free, free.T @ crossed)


def quadratic_form(score: Floats, variance: Floats, raw: Floats) -> tuple[float, int]:
    """score' variance^-1 score and its rank, without the directions in which `variance` is only `raw`'s rounding."""
    return ScaledSymmetric(variance, like=raw).pseudo_quadratic_form(score, _ROUNDING)


def efficient_moments(
    estimate: Estimate, moments: Callable[[Rows, Floats], Floats], derivatives: Callable[[Rows, Floats], Floats]
) -> tuple[Floats, Floats, Floats, Floats]:
    """The sums of a conditional moment test (Newey, 1985; Tauchen, 1985), allowing for the estimation of theta.

    Each row has m moments with mean zero under the model. Their projection on the row's score is taken out.

    Args:
        moments: From the rows and their gradients (K, n) in the predictors, the moments, (n, m).
        derivatives: From the rows and their Hessians, minus the moments' derivatives in the predictors, (K, n, m).

    Returns:
        The sum of the adjusted moments, (m,), and three (m, m) matrices: their empirical variance, that before
        the adjustment, and the variance that the information says the adjustment removes.
    """
    regression = estimate.likelihood.as_regression("A check")
    kernel, predictors, theta = regression.kernel, regression.predictors, estimate.theta

    def sensitivity(rows: Rows, etas: list[Array]) -> Floats:
        hessian = np.asarray(kernel(rows.y, etas, rows.columns, orders=(2,))[0])
        by_moment = np.moveaxis(derivatives(rows, hessian), -1, 0)
        return np.column_stack([predictors.score(rows, each) for each in by_moment])

    crossed = np.nan_to_num(regression.sum(theta, sensitivity))
    projection = estimate.inverse_information @ crossed

    def sums(rows: Rows, etas: list[Array]) -> tuple[Floats, ...]:
        gradient = np.asarray(kernel(rows.y, etas, rows.columns, orders=(1,))[0])
        raw = moments(rows, gradient)
        adjusted = raw - sum(gradient[k][:, None] * p.jvp(rows, projection) for k, p in enumerate(predictors.each))
        return rows.counts @ adjusted, Matrix(adjusted).gram(rows.freq), Matrix(raw).gram(rows.freq)

    score, variance, raw = regression.sum(theta, sums)
    return score, variance, raw, crossed.T @ projection
