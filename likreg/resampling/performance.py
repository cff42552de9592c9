"""The performance measures of a Monte Carlo study, with Monte Carlo errors (Morris, White and Crowther, 2019)."""

from __future__ import annotations

import numpy as np

from likreg.inference.wald import COLUMNS, critical_value, wald_columns
from likreg.numerics.arrays import Array, Floats
from likreg.resampling.refits import Refits


@np.errstate(all="ignore")
def performance(
    refits: Refits, k: int, bounds: Floats, truth: float, level: float, by_profile: bool
) -> dict[str, float]:
    """The measures of parameter `k`, whose domain is `bounds`. Each is a mean over replicates, or the root of one."""
    kept = ~refits.failed
    values, errors, df = refits.values[kept, k], refits.errors[kept, k], refits.df[kept, k]
    wald = np.full((len(values), len(COLUMNS)), np.nan)  # the row that each replicate's own table would show
    for each in np.unique(df[~np.isnan(df)]):
        some = df == each
        wald[some] = wald_columns(values[some, None], errors[some, None], each, level, bounds[None])[:, 0]
    _, errors, _, p_values, low, high = wald[~np.isnan(errors)].T
    covered = np.where(np.isnan(truth), np.nan, (low <= truth) & (truth <= high))
    if by_profile:  # the interval holds the truth if the likelihood ratio test does not reject it
        ratios = refits.ratios[kept, k]
        covered = ratios[~np.isnan(ratios)] <= critical_value(level) ** 2
    mean, mean_error = _mean(values)
    variance, variance_error = _mean((values - mean) ** 2 * len(values) / np.float64(len(values) - 1))
    square, square_error = _mean((values - truth) ** 2)
    measures = {
        "bias": (mean - truth, mean_error),
        "sd": (np.sqrt(variance), variance_error / np.sqrt(variance) / 2),
        "rmse": (np.sqrt(square), square_error / np.sqrt(square) / 2),
        "mean_std_error": _mean(errors),
        "coverage": _mean(covered.astype(float)),
        "rejection": _mean(np.where(np.isnan(p_values), np.nan, p_values < 1 - level)),
    }
    row = {"truth": truth, "mean": mean}
    for name, (value, error) in measures.items():
        row |= {name: value, f"{name}_mcse": error}
    return row | {"failed": int(refits.failed.sum()), "boundary": int(refits.boundary.sum())}


def _mean(values: Array) -> tuple[float, float]:
    """A mean and its standard error."""
    if len(values) < 2:
        return (values[0] if len(values) else np.nan), np.nan
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))
