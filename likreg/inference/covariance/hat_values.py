"""Hat values, found row by row and never through the n x n projection."""

from __future__ import annotations

import itertools

import numpy as np

from likreg.design.block import Rows
from likreg.errors import NoExpectation
from likreg.estimation.estimate import Estimate
from likreg.likelihood.regression.fisher import RowWeights, glm_weights, has_glm_weights, row_information
from likreg.likelihood.regression.model import OfBlock
from likreg.likelihood.regression.predictors import Predictor
from likreg.numerics.arrays import Array, Floats

_ROUNDING = 1e-10  # a leverage this near one is one
_ON_BOUNDARY = 1e-6  # the same in a fit on a boundary, which the solver only approaches


def leverages(estimate: Estimate) -> OfBlock[Floats]:
    """One observation's hat value for each row, as a function for the `per_row` of `estimate.tangent`.

    It is the row's share of the information about the main formula's coefficients and any cut points, so the values
    sum to their number. For a GLM they are R's. Without an expected information, the observed one stands in.
    """
    likelihood = (estimate := estimate.linearised).likelihood.as_regression("Leverage")
    if has_glm_weights(family := likelihood.family):
        return _hat_values(estimate, lambda rows, etas: glm_weights(family, rows, etas)[None, None])
    if (kinks := likelihood.kinks) is not None:
        return _hat_values(estimate, kinks.squared_slopes(estimate.theta))
    try:
        return _hat_values(estimate, row_information(likelihood))
    except NoExpectation:
        kernel = likelihood.kernel
        return _hat_values(estimate, lambda rows, etas: -np.asarray(kernel(rows.y, etas, rows.columns)[2]))


def leverage_by_row(estimate: Estimate) -> tuple[Floats, Floats]:
    """Each row's leverage h, and 1 - h, which is NaN for a row that is fitted exactly whatever its response."""
    h = estimate.tangent.as_regression("Leverage").per_row(estimate.theta, leverages(estimate))
    return h, np.where(h < highest_leverage(estimate), 1 - h, np.nan)


def highest_leverage(estimate: Estimate) -> float:
    """The value from which a leverage counts as one."""
    return 1 - (_ON_BOUNDARY if estimate.optimum.boundaries else _ROUNDING)


def _hat_values(estimate: Estimate, weights: RowWeights) -> OfBlock[Floats]:
    """h_i = trace(W_i Z_i I^-1 Z_i'), where I = sum_i Z_i' W_i Z_i is the main coefficients' information."""
    if (absorbed := estimate.likelihood.absorbed) is not None:
        from likreg.inference.covariance.absorbed import absorbed_hat_values

        return absorbed_hat_values(estimate, absorbed, weights)
    likelihood, space = estimate.likelihood.as_regression("Leverage"), estimate.finite_space
    main = likelihood.predictors.with_cut_points
    free = space.first(main.size).basis
    if estimate.is_linear and estimate.optimum.space.size == space.size:
        information = estimate.information[: estimate.rank, : estimate.rank]
    else:
        total = likelihood.sum(estimate.theta, lambda rows, etas: main.curvature(rows, weights(rows, etas)))
        information = free.T @ (total + estimate.prior(main.size)) @ free
    inverse, design = free @ np.linalg.inv(information) @ free.T, main.of_formula(0)
    is_sampled = likelihood.has_sampling_weights

    def forms(rows: Rows, a: Predictor, b: Predictor) -> Floats:
        if a.formula == b.formula == 0:
            return design.quadratic_forms(rows, inverse[a.span, b.span])
        return np.einsum("ij,ij->i", np.atleast_2d(a.jvp(rows, inverse[:, b.span])), b.columns(rows))

    def hat_values(rows: Rows, etas: list[Array]) -> Floats:
        each = weights(rows, etas) * (np.asarray(rows.counts) if is_sampled else 1)
        pairs = itertools.product(enumerate(main.each), repeat=2)
        return np.sum([each[j, k] * forms(rows, a, b) for (j, a), (k, b) in pairs], axis=0)

    return hat_values
