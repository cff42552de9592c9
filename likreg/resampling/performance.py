"""The performance measures of a Monte Carlo study, with their Monte Carlo errors."""

from __future__ import annotations

import numpy as np
import pandas as pd

from likreg.inference.wald import COLUMNS, wald_columns
from likreg.numerics.arrays import Array, Floats


def wald_rows(values: Floats, errors: Floats, df: Floats, level: float, bounds: Floats) -> pd.DataFrame:
    """The row that each replicate's own `table()` would show, for those that have a standard error."""
    columns = np.full((len(values), len(COLUMNS)), np.nan)
    for each in np.unique(df[~np.isnan(df)]):
        some = df == each
        columns[some] = wald_columns(values[some, None], errors[some, None], each, level, bounds[None])[:, 0]
    return pd.DataFrame(columns[~np.isnan(errors)], columns=COLUMNS)


@np.errstate(all="ignore")
def performance(values: Floats, wald: pd.DataFrame, truth: float, level: float) -> dict[str, float]:
    """Each measure is a mean over the replicates, or the root of one, which gives its Monte Carlo error."""
    mean, mean_error = _mean(values)
    variance, variance_error = _mean((values - mean) ** 2 * len(values) / np.float64(len(values) - 1))
    square, square_error = _mean((values - truth) ** 2)
    _, errors, _, p_values, low, high = wald.to_numpy().T
    measures = {
        "bias": (mean - truth, mean_error),
        "sd": (np.sqrt(variance), variance_error / np.sqrt(variance) / 2),
        "rmse": (np.sqrt(square), square_error / np.sqrt(square) / 2),
        "mean_std_error": _mean(errors),
        "coverage": _mean(np.where(np.isnan(truth), np.nan, (low <= truth) & (truth <= high))),
        "rejection": _mean(np.where(np.isnan(p_values), np.nan, p_values < 1 - level)),
    }
    row = {"truth": truth, "mean": mean}
    for name, (value, error) in measures.items():
        row |= {name: value, f"{name}_mcse": error}
    return row


def _mean(values: Array) -> tuple[float, float]:
    """A mean and its standard error."""
    if len(values) < 2:
        return (values[0] if len(values) else np.nan), np.nan
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))
