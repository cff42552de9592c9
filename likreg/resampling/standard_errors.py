"""The standard errors of a whole batch, under the covariances that allow it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from likreg.estimation.estimate import Estimate, pearson_terms
from likreg.estimation.linear_model import has_closed_form, row_gradients
from likreg.inference.covariance.hat_values import leverage_by_row
from likreg.inference.covariance.kinds import Covariance
from likreg.likelihood.batch import Batch
from likreg.likelihood.parameters import Coefficients, Linked, ParameterMap
from likreg.likelihood.regression.batched import BatchedDesign
from likreg.likelihood.regression.model import rows_of
from likreg.numerics.arrays import Floats

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def batched_errors(
    estimate: Estimate, cov: Covariance, batched: BatchedDesign | None, batch: Batch, theta: Floats, inverse: Floats
) -> tuple[Floats, float] | None:
    """The errors and the reference's degrees of freedom, for new responses. None if `cov` needs a fit at a time."""
    space, parameters = estimate.space, estimate.likelihood.parameters
    matrices = inverse if space.is_whole else space.basis @ inverse @ space.basis.T
    if cov.kind == "default":
        if estimate.has_dispersion and batched is not None:
            scale = np.ones(theta.shape)
            scale[:, : estimate.main_size] = np.sqrt(_dispersion_ratios(estimate, batched, batch, theta))
            matrices = matrices * scale[:, None] * scale[:, :, None]
    elif cov.kind in _LEVERAGE_POWERS and batched is not None and has_closed_form(estimate):
        matrices = matrices @ _linear_meats(estimate, cov.kind, batched, batch, theta) @ matrices
    elif cov.kind != "observed":
        return None
    errors = np.where(parameters.aliased, np.nan, np.sqrt(_natural_variances(parameters, theta, matrices)))
    if estimate.rss is not None:
        errors[:, -1] *= estimate.nobs / estimate.df_resid  # of S, as in `Estimate.jacobian`
    return errors[:, estimate.shown], cov.df


def _dispersion_ratios(estimate: Estimate, batched: BatchedDesign, batch: Batch, theta: Floats) -> Floats:
    if estimate.is_linear or estimate.df_resid <= 0:
        return np.array([[estimate.nobs / estimate.df_resid if estimate.df_resid > 0 else np.nan]])
    family = estimate.require_regression("A dispersion").family
    terms = pearson_terms(family, batch.responses, family.values(batched.etas(theta), batched.columns))
    return terms.sum(axis=1, keepdims=True) / estimate.df_resid


def _linear_meats(estimate: Estimate, kind: str, batched: BatchedDesign, batch: Batch, theta: Floats) -> Floats:
    """The squared scores of a linear model, whose leverages are the same for every response.

    The terms between sigma and the coefficients are left out, as they reach no standard error.
    """
    likelihood = estimate.require_regression("A sandwich")
    left = leverage_by_row(estimate)[1]
    factors = left ** -_LEVERAGE_POWERS[kind] * (estimate.nobs / estimate.df_resid if kind == "HC1" else 1)
    rows = replace(rows_of(likelihood), y=batch.responses, columns=batched.columns)
    in_mean, in_sigma = row_gradients(replace(estimate, rss=None))(rows, batched.etas(theta))
    meats = np.zeros((len(theta), batched.size, batched.size))
    meats[:, :-1, :-1], meats[:, -1, -1] = batched.gram(in_mean**2 * factors), in_sigma**2 @ factors
    return meats


def _natural_variances(parameters: ParameterMap, theta: Floats, matrices: Floats) -> Floats:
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
