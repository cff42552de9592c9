"""The standard errors of a whole batch, under the covariances that allow it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import has_closed_form, row_gradients
from likreg.inference.covariance.hat_values import highest_leverage, leverage_by_row
from likreg.inference.covariance.kinds import Covariance, pearson_factors
from likreg.inference.covariance.sandwich import LEVERAGE_POWERS, small_sample_factor
from likreg.likelihood.batch import Batch
from likreg.likelihood.parameters import Coefficients, Linked, ParameterMap
from likreg.likelihood.regression.batched import BatchedDesign, RandomDesigns
from likreg.likelihood.regression.model import pearson_terms
from likreg.numerics.arrays import Floats

# From a batch of new data, their maxima and the inverse informations there: each replicate's standard errors.
BatchErrors = Callable[[Batch, Floats, Floats], Floats]


def batched_errors(estimate: Estimate, cov: Covariance) -> BatchErrors | None:
    """A way to find a batch's standard errors at once; None if `cov` needs one fit at a time."""
    space, parameters = estimate.space, estimate.likelihood.parameters
    by_pearson, by_sandwich = cov.kind == "default" and estimate.has_dispersion, cov.kind in LEVERAGE_POWERS
    if estimate.likelihood.latent is not None or cov.is_sampled:
        return None
    if cov.kind not in ("default", "observed") and not (by_sandwich and has_closed_form(estimate)):
        return None
    if by_pearson or by_sandwich:
        design = BatchedDesign(estimate.likelihood.as_regression("A batch of covariances"))

    def errors(batch: Batch, theta: Floats, inverse: Floats) -> Floats:
        matrices = inverse if space.is_whole else space.basis @ inverse @ space.basis.T
        reported = estimate.estimator.reported(theta, batch.nobs(estimate.nobs), estimate.rank)
        scale = np.ones(theta.shape) * reported.error_factors
        if by_pearson:
            scale *= pearson_factors(estimate, _dispersion_ratios(estimate, design.of(batch), batch, theta))
        elif by_sandwich:
            matrices = matrices @ _linear_meats(estimate, cov.kind, design.of(batch), batch, theta, matrices) @ matrices
        variances = _natural_variances(parameters, reported.theta, matrices * scale[:, None] * scale[:, :, None])
        return np.where(parameters.aliased, np.nan, np.sqrt(variances))[:, estimate.shown]

    return errors


def _dispersion_ratios(estimate: Estimate, batched: BatchedDesign, batch: Batch, theta: Floats) -> Floats:
    """Each replicate's `Estimate.dispersion_ratio`, as a column."""
    if estimate.is_normal or estimate.df_resid <= 0:
        return np.array([[estimate.nobs / estimate.df_resid if estimate.df_resid > 0 else np.nan]])
    family = estimate.likelihood.as_regression("A dispersion").family
    terms = pearson_terms(family, batch.responses, family.values(batched.etas(theta), batched.columns))
    return terms.sum(axis=1, keepdims=True) / estimate.df_resid


def _linear_meats(
    estimate: Estimate, kind: str, batched: BatchedDesign, batch: Batch, theta: Floats, inverse: Floats
) -> Floats:
    """The squared scores of a linear model.

    The terms between sigma and the coefficients are left out, as they affect no standard error.
    """
    if isinstance(batched, RandomDesigns):
        precisions = batched.columns.get("weights", 1.0) * np.exp(-2 * theta[:, -1:])
        h = precisions * batched.quadratic_forms(inverse[:, :-1, :-1])
        rest = np.where(h < highest_leverage(estimate), 1 - h, np.nan)
    else:
        rest = leverage_by_row(estimate)[1]
    factors = small_sample_factor(estimate, kind) / rest ** LEVERAGE_POWERS[kind]
    rows = replace(estimate.likelihood.rows(), y=batch.responses, columns=batched.columns)
    in_mean, in_sigma = row_gradients()(rows, batched.etas(theta))
    meats = np.zeros((len(theta), batched.size, batched.size))
    meats[:, :-1, :-1], meats[:, -1, -1] = batched.gram(in_mean**2 * factors), (in_sigma**2 * factors).sum(axis=1)
    return meats


def _natural_variances(parameters: ParameterMap, theta: Floats, matrices: Floats) -> Floats:
    """The diagonal of J V J' for each replicate, by segment, so that a constant Jacobian is formed once."""
    if parameters.centring is not None:
        jacobians = np.array([parameters.jacobian(point) for point in theta])
        return (jacobians @ matrices * jacobians).sum(axis=2)
    variances = []
    for segment, span in zip(parameters.segments, parameters.spans, strict=True):
        block, own = matrices[:, span, span], theta[:, span]
        if isinstance(segment, Linked):
            variances.append(block.diagonal(0, 1, 2) * segment.link.slope(own) ** 2)
            continue
        is_constant = isinstance(segment, Coefficients)
        jacobians = np.array([segment.jacobian(point) for point in (own[:1] if is_constant else own)])
        variances.append((jacobians @ block * jacobians).sum(axis=2))
    return np.concatenate(variances, axis=1)
