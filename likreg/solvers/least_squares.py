"""Least squares by QR: no optimiser and no autodiff, so that it can check them."""

from __future__ import annotations

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.batch import Batch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.regression.batched import BatchedDesign
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.normal import prior_weights
from likreg.likelihood.regression.preconditioner import gram_factor, triangular_factor
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import triangular_inverse
from likreg.solvers import tolerances as tol
from likreg.solvers.batched_newton import Maxima, invert
from likreg.solvers.failures import is_exact
from likreg.solvers.maximise import Optimum

_HOUSEHOLDER_WORK = 3e7  # rows x columns^2, beyond which Cholesky QR is worth its extra checks


def least_squares(model: Regression) -> tuple[Optimum, float]:
    """The maximum of the normal linear model's likelihood, whose last coordinate is log(sigma), and the RSS."""
    coordinates, r, rss = _solve(model)
    return normal_maximum(model, coordinates, r.T @ r, rss)


def normal_maximum(model: Regression, coordinates: Floats, gram: Floats, rss: float) -> tuple[Optimum, float]:
    """`least_squares`, from the coordinates that minimise the RSS and the Gram matrix of the mean's gradient."""
    n = model.nobs
    if n <= len(gram) or not rss or is_exact(coordinates, gram * (n / rss), n):
        rss = 0.0  # the residuals are only rounding, from which nothing may be inferred
    variance = rss / n or tol.EXACT_VARIANCE
    loglik = -n / 2 * (np.log(2 * np.pi * variance) + 1) if rss else np.inf
    if model.data.weighted:
        loglik += model.source.sum(lambda rows: rows.total(np.log(rows.columns["weights"]))) / 2
    theta = np.append(coordinates, np.log(variance) / 2)
    return Optimum(theta, loglik, _bordered(gram / variance, 2 * n), Subspace.whole(len(theta))), rss


def normal_maxima(coordinates: Floats, gram: Floats, unscaled: Floats, rss: Floats, nobs: Floats) -> Maxima:
    """`normal_maximum` for each replicate of a batch. `unscaled` is the inverse of `gram`."""
    variance = rss / nobs
    theta, variance = np.column_stack([coordinates, np.log(variance) / 2]), variance[:, None, None]
    information, inverse = _bordered(gram / variance, 2 * nobs), _bordered(unscaled * variance, 0.5 / nobs)
    is_regular = np.isfinite(theta).all(axis=1) & (nobs > gram.shape[-1]) & ~is_exact(theta, information, nobs.min())
    return Maxima(theta, information, inverse, is_regular)


def _bordered(squares: Floats, corner: Array) -> Floats:
    """With a last row and column for log(sigma), which is orthogonal to the coefficients."""
    bordered = np.zeros((*squares.shape[:-2], *(squares.shape[-1] + 1,) * 2))
    bordered[..., :-1, :-1], bordered[..., -1, -1] = squares, corner
    return bordered


def _solve(model: Regression) -> tuple[Floats, Floats, float]:
    """The coefficients, R and the RSS, by the corrected semi-normal equations R'R b = X'Wy (Bjorck, 1987).

    R comes from Householder reflections or, on large data, by Cholesky QR, which is as accurate on the
    preconditioned columns. Solving again for the residuals recovers the digits that are lost by not using Q.
    """
    source, predictors = model.source, model.predictors
    mean = predictors.each[0]
    theta = np.zeros(predictors.size)

    def residual_sums(rows: Rows, etas: list[Array]) -> tuple[Floats, float]:
        residuals, weights = rows.y - etas[0], prior_weights(rows)
        weighted = residuals if weights is None else residuals * weights
        return mean.transpose_times(rows, weighted), float(weighted @ residuals)

    def with_gram(rows: Rows, etas: list[Array]) -> tuple[Floats, tuple[Floats, float]]:
        return mean.gram(rows, prior_weights(rows)), residual_sums(rows, etas)

    def weighted_columns(rows: Rows) -> Floats:
        weights = prior_weights(rows)
        return mean.columns(rows) if weights is None else mean.columns(rows) * np.sqrt(weights)[:, None]

    if source.n_rows * mean.span.stop**2 > _HOUSEHOLDER_WORK:
        gram, (moment, rss) = source.sum(model.block_function(theta, with_gram))
        r = gram_factor(
            source, weighted_columns, gram, tol.CHOLESKY_CONDITION
        )  # uneven weights can spoil its condition
    else:
        r = triangular_factor(source, weighted_columns)
        moment, rss = source.sum(model.block_function(theta, residual_sums))
    inverse = triangular_inverse(r)
    for _ in range(4):
        explained = moment @ inverse
        theta[mean.span] += inverse @ explained
        if explained @ explained <= tol.REFINED * rss:
            break
        moment, rss = source.sum(model.block_function(theta, residual_sums))
    return theta[mean.span], r, rss


def batched_least_squares(batched: BatchedDesign, start: Floats, batch: Batch, nobs: int) -> Maxima:
    """Each replicate's maximum of the normal likelihood, by the normal equations with one refinement."""
    batched = batched.of(batch)
    y = batched.y if batch.responses is None else batch.responses
    weights = np.atleast_2d(batched.columns.get("weights", np.ones(y.shape[-1])))
    weights = weights if batch.counts is None else weights * batch.counts
    gram, theta = batched.gram(weights), np.tile(start, (len(batch), 1))
    unscaled = invert(gram)[0]
    for _ in range(2):
        residuals = y - batched.etas(theta)[0]
        weighted = residuals * weights
        theta[:, :-1] += (unscaled @ batched.transpose_times(0, weighted)[:, :, None])[:, :, 0]
    return normal_maxima(theta[:, :-1], gram, unscaled, np.einsum("ij,ij->i", weighted, residuals), batch.nobs(nobs))
