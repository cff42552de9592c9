"""The design itself: its matrix, its projection, and how collinear its terms are."""

from __future__ import annotations

import numpy as np
import pandas as pd

from likreg.errors import DataError, Unavailable, require_choice
from likreg.estimation.estimate import Estimate

MAX_PROJECTION_ROWS = 5000


def model_matrix(estimate: Estimate, parameter: str | None) -> pd.DataFrame:
    """The columns of the main formula, or of the one for `parameter`, at the rows used."""
    regression = estimate.likelihood.as_regression("A model matrix")
    formulas = {p.parameter.label: p.formula for p in regression.predictors.each if p.formula is not None}
    if parameter is not None:
        require_choice("parameter with a formula", parameter, formulas)
    formula, data = 0 if parameter is None else formulas[parameter], regression.data
    values = regression.source.per_row(lambda rows: np.asarray(rows.matrices[formula].to_array()))
    return pd.DataFrame(values, data.index.copy(), list(data.designs[formula].labels), copy=False)


def projection_matrix(estimate: Estimate) -> pd.DataFrame:
    """H = X (X'WX)^-1 X'W, which takes the response to the fitted values."""
    if not estimate.is_linear:
        raise Unavailable("A projection matrix belongs to the normal linear model. For its diagonal, use influence().")
    regression = estimate.likelihood.as_regression("A projection matrix")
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
    """Fox and Monette's generalised factor for each term of the main formula, from the information."""
    regression = estimate.likelihood.as_regression("Variance inflation")
    design, parameters = regression.data.designs[0], regression.parameters
    column = estimate.shown[: estimate.n_main] % len(design.labels)  # each level of a response repeats the columns
    used = np.flatnonzero((column != design.intercept) & ~estimate.undetermined[: estimate.n_main])
    jacobian = estimate.jacobian[used]
    covariance = jacobian @ estimate.inverse_information @ jacobian.T
    errors = np.sqrt(covariance.diagonal())
    correlation = covariance / errors / errors[:, None]
    inverse = np.linalg.inv(correlation)
    factors, sizes = np.ones(len(design.terms)), np.zeros(len(design.terms), dtype=int)
    for k, term in enumerate(design.terms):
        own = (term.columns.start <= column[used]) & (column[used] < term.columns.stop)
        factors[k] = np.exp(sum(np.linalg.slogdet(matrix[own][:, own])[1] for matrix in (correlation, inverse)))
        factors[k], sizes[k] = np.inf if parameters.aliased[term.columns].any() else factors[k], own.sum()
    table = {"vif": factors, "df": sizes, "se_factor": factors ** (0.5 / np.maximum(sizes, 1))}
    return pd.DataFrame(table, [term.label for term in design.terms])
