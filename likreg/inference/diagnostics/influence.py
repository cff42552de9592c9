"""Diagnostics of the design: each row's leverage and influence, the model and hat matrices, and collinearity."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.errors import DataError, Unavailable, require_choice
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import pearson_dispersion
from likreg.inference.covariance.hat_values import leverage_by_row
from likreg.inference.diagnostics.residuals import residuals
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.inference.prediction.predict import as_pandas, by_row
from likreg.limits import MAX_PROJECTION_ROWS
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric


@np.errstate(all="ignore")
def influence(estimate: Estimate, model: FittedModel) -> pd.DataFrame:
    """Leverage and Cook's (1977) distance, for one observation of each row. Beyond the linear model it is one-step."""
    estimate = estimate.linearised
    data, (h, rest) = estimate.likelihood.as_regression("Influence").data, leverage_by_row(estimate)
    if estimate.is_glm:
        size = residuals(estimate, model, "pearson").to_numpy() ** 2 * h / pearson_dispersion(estimate) / estimate.rank
    else:
        size = _squared_scores(estimate) / estimate.quasi_dispersion
    if estimate.likelihood.has_sampling_weights:  # they multiply the score, and h has them once
        size = size * np.asarray(data.rows.counts) ** (1 if estimate.is_glm else 2)
    return as_pandas(np.column_stack([h, size / rest**2]), data.index, ["leverage", "cooks_distance"])


def _squared_scores(estimate: Estimate) -> Floats:
    """u' I^-1 u / p for each row, with the score u and information I of the p main coefficients and cut points.

    Absorbed effects count among the coefficients.
    """
    regression, space = estimate.likelihood.as_regression("Influence"), estimate.optimum.space
    kernel, predictors, errors = regression.kernel, regression.predictors.with_cut_points, None
    size = predictors.size
    if (absorbed := regression.absorbed) is not None:
        from likreg.inference.covariance.absorbed import EffectErrors

        predictors, errors = absorbed.profiled(estimate.theta), EffectErrors(estimate, absorbed)
        moved = predictors.moved
        size = absorbed.parameters.main_size if absorbed.family.intercept else predictors.size
    main = space.kept < size
    whiten = space.basis[: predictors.size, main] @ ScaledSymmetric(estimate.information[main][:, main]).inverse_root

    def per_block(rows: Rows, etas: list[Array]) -> Floats:
        gradient = np.asarray(kernel(rows.y, etas, rows.columns, orders=(1,))[0])
        scores = predictors.row_scores(rows, gradient) @ whiten
        own = np.einsum("jn,jkn,kn->n", gradient[moved], errors.of_rows(rows), gradient[moved]) if errors else 0.0
        return np.einsum("ij,ij->i", scores, scores) + own

    count = (estimate.space.kept < size).sum() + regression.n_absorbed - estimate.shrinkage(size)
    return regression.per_row(estimate.theta, per_block) / count


def model_matrix(estimate: Estimate, parameter: str | None, new: Any = None) -> Any:
    """The columns of the main formula, or of the one for `parameter`, at the rows of `new` or else at those used."""
    regression = estimate.likelihood.as_regression("A model matrix")
    formulas = {p.parameter.label: p.formula for p in regression.predictors.each if p.formula is not None}
    if parameter is not None:
        require_choice("parameter with a formula", parameter, formulas)
    else:
        estimate.require_linear_formula("A model matrix", "Name a parameter that has a formula of its own.")
    formula, data = 0 if parameter is None else formulas[parameter], regression.data
    labels = list(data.designs[formula].labels)
    return by_row(data.encoder, new, lambda rows: np.asarray(rows.matrices[formula].to_array()), labels, data)


def projection_matrix(estimate: Estimate) -> pd.DataFrame:
    """H = X (X'WX)^-1 X'W, which takes the response to the fitted values."""
    if not estimate.is_linear:
        raise Unavailable("A projection matrix belongs to the normal linear model. For its diagonal, use influence().")
    regression = estimate.likelihood.as_regression("A projection matrix")
    regression.require_unabsorbed("A projection matrix")
    source, index, mean = regression.source, regression.data.index, regression.predictors.each[0]
    if source.n_rows > MAX_PROJECTION_ROWS:
        raise DataError(
            f"The projection matrix of {source.n_rows:,} rows would take {8e-9 * source.n_rows**2:,.1f} GB. The limit "
            f"is {MAX_PROJECTION_ROWS:,} rows. Its diagonal is influence().leverage, and H y is predict()."
        )
    root = np.sqrt(source.per_row(lambda rows: np.asarray(rows.counts * rows.columns.get("weights", 1.0))))[:, None]
    columns = source.per_row(mean.columns) @ estimate.space.basis[mean.span, : estimate.rank]
    q = np.linalg.qr(columns * root).Q
    return pd.DataFrame((q / root) @ (q * root).T, index.copy(), index.copy(), copy=False)


def variance_inflation(estimate: Estimate) -> pd.DataFrame:
    """Fox and Monette's (1992) generalised factor for each term of the main formula, from the information."""
    estimate.require_linear_formula("Variance inflation", "For how the estimates correlate, see vcov.")
    regression = estimate.likelihood.as_regression("Variance inflation")
    design, parameters = regression.data.designs[0], regression.parameters
    column = estimate.shown[: estimate.n_main] % len(design.labels)  # each level of a response repeats the columns
    used = np.flatnonzero((column != design.intercept) & ~estimate.undetermined[: estimate.n_main])
    jacobian = estimate.jacobian[used]
    covariance = jacobian @ estimate.inverse_information @ jacobian.T
    inverse = ScaledSymmetric(covariance).inverse
    factors, sizes = np.ones(len(terms := design.plain_terms)), np.zeros(len(terms), dtype=int)
    for k, term in enumerate(terms):
        own = (term.columns.start <= column[used]) & (column[used] < term.columns.stop)
        factors[k] = np.exp(sum(ScaledSymmetric(matrix[own][:, own]).logdet for matrix in (covariance, inverse)))
        factors[k], sizes[k] = np.inf if parameters.aliased[term.columns].any() else factors[k], own.sum()
    factors[(sizes == 0) & np.isfinite(factors) & bool(estimate.separations)] = np.nan
    table = {"vif": factors, "df": sizes, "se_factor": factors ** (0.5 / np.maximum(sizes, 1))}
    return pd.DataFrame(table, [term.label for term in terms])
