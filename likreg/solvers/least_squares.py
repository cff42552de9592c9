"""Least squares by QR: no optimiser and no autodiff, so that it can check them."""

from __future__ import annotations

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.batch import Batch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.regression.batched import BatchedDesign
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.normal import prior_weights
from likreg.likelihood.regression.preconditioner import triangular_factor
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import condition, triangular_inverse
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
    information = np.zeros((model.parameters.size,) * 2)
    information[:-1, :-1], information[-1, -1] = gram / variance, 2 * n
    loglik = -n / 2 * (np.log(2 * np.pi * variance) + 1) if rss else np.inf
    if model.data.weighted:
        loglik += model.source.sum(lambda rows: rows.total(np.log(rows.columns["weights"]))) / 2
    theta = np.append(coordinates, np.log(variance) / 2)
    return Optimum(theta, loglik, information, Subspace.whole(len(theta))), rss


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

    r = None
    if source.n_rows * mean.span.stop**2 > _HOUSEHOLDER_WORK:
        gram, (moment, rss) = source.sum(model.block_function(theta, with_gram))
        if condition(gram) < tol.CHOLESKY_CONDITION:  # uneven weights can undo the preconditioner's work
            r = np.linalg.cholesky(gram).T
    if r is None:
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
    batched, count, n = batched.of(batch), len(batch), batch.nobs(nobs)
    y = batched.y if batch.responses is None else batch.responses
    weights = np.atleast_2d(batched.columns.get("weights", np.ones(y.shape[-1])))
    weights = weights if batch.counts is None else weights * batch.counts
    gram, theta = batched.gram(weights), np.tile(start, (count, 1))
    unscaled = invert(gram)[0]
    for _ in range(2):
        residuals = y - batched.etas(theta)[0]
        weighted = residuals * weights
        theta[:, :-1] += (unscaled @ batched.transpose_times(0, weighted)[:, :, None])[:, :, 0]
    variance = np.einsum("ij,ij->i", weighted, residuals) / n
    theta[:, -1] = np.log(variance) / 2
    information, inverse = np.zeros((2, count, batched.size, batched.size))
    information[:, :-1, :-1], information[:, -1, -1] = gram / variance[:, None, None], 2 * n
    inverse[:, :-1, :-1], inverse[:, -1, -1] = unscaled * variance[:, None, None], 0.5 / n
    converged = np.isfinite(theta).all(axis=1) & (n > batched.size - 1) & ~is_exact(theta, information, nobs)
    return Maxima(theta, information, inverse, converged)
