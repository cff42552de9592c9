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

T = TypeVar("T")


def total(estimate: Estimate, per_block: Callable[[Rows], T]) -> T:
    regression = estimate.likelihood.as_regression("A check")
    return regression.sum(estimate.theta, lambda rows, _: per_block(rows))


def partialled(estimate: Estimate, columns: ByRow, weights: ByRow | None = None) -> tuple[Floats, Floats]:
    """The cross-products of `columns`: as they are, and after regressing them on the main formula's free columns."""
    main = estimate.likelihood.as_regression("A check").predictors.of_formula(0)

    def products(rows: Rows) -> tuple[Floats, ...]:
        extra, each = Matrix(columns(rows)), rows.freq if weights is None else rows.counts * weights(rows)
        return main.gram(rows, each), main.cross(rows, each, extra), extra.gram(each)

    gram, crossed, raw = total(estimate, products)
    free = estimate.space.basis[main.span]
    free = free[:, free.any(axis=0)]
    return raw, raw - crossed.T @ free @ np.linalg.solve(free.T @ gram @ free, free.T @ crossed)


def quadratic_form(score: Floats, variance: Floats, raw: Floats) -> tuple[float, int]:
    """score' variance^-1 score and its rank, without the directions in which `variance` is only `raw`'s rounding."""
    scale = np.sqrt(np.where(raw.diagonal() > 0, raw.diagonal(), 1.0))
    sizes, directions = np.linalg.eigh(variance / scale / scale[:, None])
    real = sizes > 1e-9
    return float(((score / scale @ directions[:, real]) ** 2 / sizes[real]).sum()), int(real.sum())


def efficient_moments(
    estimate: Estimate, moments: Callable[[Rows, Floats], Floats], slopes: Callable[[Rows, Floats], Floats]
) -> tuple[Floats, Floats, Floats, Floats]:
    """Sums that should be near zero, less the part that estimation forces on them; and three variances of them.

    `moments(rows, gradient)` is (n, m), and `slopes(rows, hessian)` is minus their derivative (K, n, m) in the
    predictors. The variances are empirical, empirical before the adjustment, and what the information says it removes.
    """
    regression = estimate.likelihood.as_regression("A check")
    kernel, predictors, theta = regression.kernel, regression.predictors, estimate.theta

    def derivative(rows: Rows, order: int) -> Array:
        return np.asarray(kernel(rows.y, predictors.at(rows, theta), rows.columns, orders=(order,))[0])

    def sensitivity(rows: Rows) -> Floats:
        by_moment = np.moveaxis(slopes(rows, derivative(rows, 2)), -1, 0)
        return np.column_stack([predictors.score(rows, each) for each in by_moment])

    crossed = np.nan_to_num(total(estimate, sensitivity))
    pull = estimate.inverse_information @ crossed

    def sums(rows: Rows) -> tuple[Floats, ...]:
        gradient = derivative(rows, 1)
        raw = moments(rows, gradient)
        adjusted = raw - sum(gradient[k][:, None] * p.jvp(rows, pull) for k, p in enumerate(predictors.each))
        return rows.counts @ adjusted, Matrix(adjusted).gram(rows.freq), Matrix(raw).gram(rows.freq)

    score, variance, raw = total(estimate, sums)
    return score, variance, raw, crossed.T @ pull
