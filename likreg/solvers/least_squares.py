"""Least squares by QR: no optimiser and no autodiff, so that it can check them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.preconditioner import triangular_factor
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import condition, triangular_inverse

_HOUSEHOLDER_WORK = 3e7  # rows x columns^2


class LeastSquares(NamedTuple):
    coordinates: Floats  # of the coefficients, in the model's basis
    r: Floats
    rss: float


def least_squares(model: Regression) -> LeastSquares:
    """Solve R'R b = X'Wy with the R of a QR decomposition, and again for the residuals.

    R comes from Householder reflections or, on large data, by Cholesky QR, which is as accurate on the
    well-conditioned columns of the model's basis. The second solve recovers what going without Q costs.
    """
    source, predictors = model.source, model.predictors
    mean, basis = predictors.each[0], predictors.each[0].basis
    assert basis is not None
    theta = np.zeros(predictors.size)

    def residual_sums(rows: Rows, etas: list[Array]) -> tuple[Floats, float]:
        residuals, weights = rows.y - etas[0], _weights(rows)
        weighted = residuals if weights is None else residuals * weights
        return mean.weighted_sum(rows, weighted), float(weighted @ residuals)

    def with_gram(rows: Rows, etas: list[Array]) -> tuple[Floats, tuple[Floats, float]]:
        return basis.finished(basis.mixed(rows.matrices[0]).gram(_weights(rows)), basis), residual_sums(rows, etas)

    def rooted(rows: Rows) -> Floats:
        weights = _weights(rows)
        return mean.columns(rows) if weights is None else mean.columns(rows) * np.sqrt(weights)[:, None]

    r = None
    if source.n_rows * mean.span.stop**2 > _HOUSEHOLDER_WORK:
        gram, (moment, rss) = source.sum(model.block_function(theta, with_gram))
        if condition(gram) < 1e10:  # uneven weights can undo the basis's conditioning
            r = np.linalg.cholesky(gram).T
    if r is None:
        r = triangular_factor(source, rooted)
        moment, rss = source.sum(model.block_function(theta, residual_sums))
    inverse = triangular_inverse(r)
    for _ in range(4):
        explained = moment @ inverse
        theta[mean.span] += inverse @ explained
        if explained @ explained <= 1e-18 * rss:
            break
        moment, rss = source.sum(model.block_function(theta, residual_sums))
    return LeastSquares(theta[mean.span], r, rss)


def _weights(rows: Rows) -> Array | None:
    weights = rows.columns.get("weights")
    return weights if rows.freq is None else rows.freq if weights is None else weights * rows.freq
