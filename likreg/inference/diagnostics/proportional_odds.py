"""Whether each predictor of an ordinal model has one effect at every cut point."""

from __future__ import annotations

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.estimation.estimate import Estimate
from likreg.inference.diagnostics.conditional_moments import quadratic_form
from likreg.inference.diagnostics.findings import Finding
from likreg.inference.wald import chi_square_or_f
from likreg.likelihood.regression.fisher import row_information
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import inverse_within

_MOST_ADDED = 300  # coefficients; past this the test costs far more than the fit


def proportional_odds(estimate: Estimate) -> Finding | None:
    """The score test of the main columns in each cut point but the first (Peterson and Harrell, 1990)."""
    regression = estimate.likelihood.as_regression("A check")
    predictors, kernel = regression.predictors, regression.kernel
    main, cuts = predictors.of_formula(0), range(2, len(predictors.with_cut_points.each))
    if regression.family.response != "ordered" or not 0 < len(cuts) * estimate.rank <= _MOST_ADDED:
        return None
    weights = row_information(regression)

    def sums(rows: Rows, etas: list[Array]) -> tuple[Floats, ...]:
        columns, each = main.columns(rows), weights(rows, etas)
        gradient, design = np.asarray(kernel(rows.y, etas, rows.columns)[1]), Matrix(columns)
        score = np.concatenate([(rows.counts * gradient[j]) @ columns for j in cuts])
        raw = np.block([[design.gram(rows.counts * each[j, k]) for k in cuts] for j in cuts])
        crossed = np.column_stack([predictors.score(rows, each[:, j] * x) for j in cuts for x in columns.T])
        return score, raw, crossed, predictors.curvature(rows, each)

    score, raw, crossed, information = regression.sum(estimate.theta, sums)
    variance = raw - crossed.T @ inverse_within(information, estimate.finite_space.basis) @ crossed
    test = chi_square_or_f("Score", *quadratic_form(score, variance, raw))
    failed = (
        "Some predictor's effect differs between the cut points. Give a cut point a formula of its own, as in "
        f"'{predictors.each[cuts[-1]].parameter.name} ~ x', or try family='multinomial'."
    )
    return Finding(test, "No sign that an effect differs between the cut points.", failed) if test.df else None
