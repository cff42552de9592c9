"""Hat values, found row by row and never through the n x n projection."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from likreg.design.block import Rows
from likreg.errors import NoExpectation
from likreg.estimation.estimate import Estimate
from likreg.likelihood.regression.fisher import RowWeights, glm_weights, has_glm_weights, row_information
from likreg.numerics.arrays import Array, Floats


def leverages(estimate: Estimate) -> Callable[[Rows], Floats]:
    """One observation's hat value for each row, as a function of a block.

    It is the row's share of the information about the main formula's coefficients, so the values sum to their number.
    For a GLM they are R's. Where a family has no expected information, the observed one stands in.
    """
    likelihood = estimate.likelihood.as_regression("Leverage")
    family = likelihood.family
    if has_glm_weights(family):
        return _shares(estimate, lambda rows, etas: glm_weights(family, rows, etas)[None, None])
    try:
        return _shares(estimate, row_information(likelihood))
    except NoExpectation:
        kernel = likelihood.kernel
        return _shares(estimate, lambda rows, etas: -np.asarray(kernel(rows.y, etas, rows.columns)[2]))


def leverage_by_row(estimate: Estimate) -> tuple[Floats, Floats]:
    """Each row's leverage h, and 1 - h, which is NaN for a row that is fitted exactly whatever its response."""
    regression = estimate.likelihood.as_regression("Leverage")
    h = regression.source.per_row(leverages(estimate))
    return h, np.where(h < highest_leverage(estimate), 1 - h, np.nan)


def highest_leverage(estimate: Estimate) -> float:
    """Beyond this a leverage is one. A row whose mean is on the edge of its range has come only so near to it."""
    return 1 - (1e-6 if estimate.optimum.boundaries else 1e-10)


def _shares(estimate: Estimate, weights: RowWeights) -> Callable[[Rows], Floats]:
    likelihood, size, space = estimate.likelihood.as_regression("Leverage"), estimate.main_size, estimate.space
    main, free = likelihood.predictors.main, space.basis[:size, space.kept < size]
    if estimate.is_linear and estimate.optimum.space.size == space.size:
        information = estimate.information[: estimate.rank, : estimate.rank]
    else:
        information = (
            free.T @ likelihood.sum(estimate.theta, lambda rows, etas: main.curvature(rows, weights(rows, etas))) @ free
        )
    inverse, design = free @ np.linalg.inv(information) @ free.T, main.of_formula(0)

    def hat_values(rows: Rows, etas: list[Array]) -> Floats:
        each, pairs = weights(rows, etas), itertools.product(enumerate(main.each), repeat=2)
        shares = [each[j, k] * design.quadratic_forms(rows, inverse[a.span, b.span]) for (j, a), (k, b) in pairs]
        return np.sum(shares, axis=0)

    return likelihood.block_function(estimate.theta, hat_values)
