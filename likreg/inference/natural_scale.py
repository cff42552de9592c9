"""Derivatives, ratios and exact intervals on the scale on which parameters are reported."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from likreg.errors import Unavailable
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import deviance
from likreg.inference.covariance import kinds
from likreg.inference.wald import critical_value, wald_columns
from likreg.numerics.arrays import Floats


def score(estimate: Estimate) -> Floats:
    """The log-likelihood's gradient in `estimate.values`."""
    if estimate.likelihood.kinks is not None:
        raise Unavailable("This likelihood has its maximum at a kink, where it has no gradient.")
    return estimate.likelihood.score(estimate.theta) @ estimate.optimum.space.basis @ _inverse_jacobian(estimate)


def information(estimate: Estimate) -> Floats:
    """The observed information about `estimate.values`."""
    inverse = _inverse_jacobian(estimate)
    return inverse.T @ estimate.information @ inverse


def _inverse_jacobian(estimate: Estimate) -> Floats:
    """The derivatives of the free working coordinates in the values; NaN for a value that is not determined."""
    known = ~estimate.undetermined
    jacobian = estimate.likelihood.parameters.jacobian(estimate.theta)[estimate.shown[known]]
    jacobian = jacobian @ estimate.optimum.space.basis
    inverse = np.full((jacobian.shape[1], len(known)), np.nan)
    # A simplex, or an active constraint, leaves fewer free coordinates than values.
    inverse[:, known] = np.linalg.inv(jacobian) if len(jacobian) == len(inverse) else np.linalg.pinv(jacobian)
    return inverse


@np.errstate(over="ignore")
def as_ratios(estimate: Estimate, table: pd.DataFrame) -> pd.DataFrame:
    """Exponentiate the coefficients of a Wald table in place, with standard errors by the delta method."""
    rows: Any = [estimate.likelihood.parameters.locate(k)[0].are_coefficients for k in estimate.shown]
    columns = ["estimate", "conf_low", "conf_high"]
    table.loc[rows, columns] = np.exp(table.loc[rows, columns])
    table.loc[rows, "std_error"] *= table.loc[rows, "estimate"]
    return table


def variance_interval(estimate: Estimate, level: float) -> Floats:
    """The linear model's equal-tailed interval for sigma^2, which follows from RSS / sigma^2 being chi-square."""
    if not estimate.is_linear:
        raise Unavailable("Exact intervals belong to the normal linear model. Use confint(method='profile').")
    critical_value(level)
    return deviance(estimate) / special.chdtri(estimate.df_resid, [(1 - level) / 2, (1 + level) / 2])


def exact_intervals(estimate: Estimate, level: float) -> Floats:
    """The linear model's t intervals for its coefficients and chi-square interval for sigma, (labels, 2)."""
    sigma, classical = np.sqrt(variance_interval(estimate, level)), kinds.default(estimate)
    errors = np.sqrt(classical.of_values(estimate).diagonal())
    return np.vstack([wald_columns(estimate.values, errors, classical.df, level)[:-1, -2:], sigma])
