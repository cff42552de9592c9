"""Hat values, found row by row and never through the n x n projection."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from likreg.design.block import Rows
from likreg.errors import NoExpectation
from likreg.estimation.estimate import Estimate
from likreg.likelihood.regression.fisher import RowWeights, glm_weights, has_glm_weights, row_information
from likreg.numerics.arrays import Array, Floats


def leverages(estimate: Estimate) -> Callable[[Rows, list[Array]], Floats]:
    """One observation's hat value for each row, as a function for `Regression.block_function`.

    It is the row's share of the information about the main formula's coefficients, so the values sum to their number.
    For a GLM they are R's. Where a family has no expected information, the observed one stands in.
    """
    likelihood = estimate.require_regression("Leverage")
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
    regression = estimate.require_regression("Leverage")
    h = regression.source.per_row(regression.block_function(estimate.theta, leverages(estimate)))
    return h, np.where(h < highest_leverage(estimate), 1 - h, np.nan)


def highest_leverage(estimate: Estimate) -> float:
    """Beyond this a leverage is one. A row whose mean is on the edge of its range has come only so near to it."""
    return 1 - (1e-6 if estimate.optimum.boundaries else 1e-10)


def _shares(estimate: Estimate, weights: RowWeights) -> Callable[[Rows, list[Array]], Floats]:
    likelihood, size, space = estimate.require_regression("Leverage"), estimate.main_size, estimate.space
    main = likelihood.predictors.main
    basis, free = main.each[0].basis, space.basis[:size, space.kept < size]
    assert basis is not None
    if estimate.is_linear and estimate.optimum.space.size == space.size:
        information = estimate.information[: estimate.rank, : estimate.rank]
    else:
        block_function = likelihood.block_function(
            estimate.theta, lambda rows, etas: main.curvature(rows, weights(rows, etas))
        )
        information = free.T @ likelihood.source.sum(block_function) @ free
    inverse = free @ np.linalg.inv(information) @ free.T
    to_mixed = np.eye(len(basis.kept))[:, basis.kept] * basis.scale
    blocks = {
        (j, k): to_mixed @ inverse[left.span, right.span] @ to_mixed.T
        for j, left in enumerate(main.each)
        for k, right in enumerate(main.each)
    }

    def hat_values(rows: Rows, etas: list[Array]) -> Floats:
        matrix, each = basis.mixed(rows.matrices[0]), weights(rows, etas)
        return np.sum([each[pair] * matrix.quadratic_forms(block) for pair, block in blocks.items()], axis=0)

    return hat_values
