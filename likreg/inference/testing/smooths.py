"""The table of smooths: each one's effective degrees of freedom, and the test that it is zero."""

from __future__ import annotations

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.errors import Unavailable
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.likelihood.smooths.model import Smoothed
from likreg.numerics.arrays import Floats
from likreg.numerics.chi_square_sums import weighted_chi_square_sf

COLUMNS = ["edf", "df", "statistic", "p_value"]
_NEGLIGIBLE = 1e-14  # of the largest eigenvalue


def require_smooths(estimate: Estimate) -> Smoothed:
    """The estimate's smooths, or a refusal."""
    if (model := estimate.likelihood.smoothed) is None:
        raise Unavailable("This model has no smooths. A formula gets one with a term such as s(x) or ridge(a, b).")
    return model


def column_products(model: Smoothed) -> list[Floats]:
    """X'X for each smooth's columns, which measures a curve by its values in the data."""

    def partial_sum(rows: Rows) -> tuple[Floats, ...]:
        return tuple(matrix.gram(rows.freq) for matrix in rows.matrices)

    grams = model.regression.sample.sum(partial_sum)
    return [grams[each.predictor.formula][np.ix_(each.columns, each.columns)] for each in model.each]


def smooth_table(estimate: Estimate, covariance: Covariance) -> pd.DataFrame:
    """A row for each smooth. The statistic is divided by `df` where the reference is F, as in `anova`."""
    model, rows = require_smooths(estimate), []
    # Beside random effects, the covariance's own figure is the cautious one of a contrast between groups.
    denominator = covariance.df if covariance.robust or np.isinf(covariance.df) else estimate.df_resid
    fitted = zip(model.edf, model.smoothness.shares, model.smoothness.squared_shares, strict=True)
    for each, gram, (edf, shares, squared) in zip(model.each, column_products(model), fitted, strict=True):
        transform, span = each.predictor.transform[each.columns], each.predictor.span
        coef, variance = transform @ estimate.theta[span], transform @ covariance.matrix[span, span] @ transform.T
        if any(np.abs(transform @ step[span]).max() > 1e-6 for each in estimate.separations for step in each.steps):
            rows.append((edf, np.nan, np.nan, np.nan))
            continue
        if each.n_free:
            statistics, weights = _of_curve(coef, variance, gram, edf + np.trace(shares) - squared)
        else:
            statistics, weights = _of_variance(estimate, coef, variance, each.span, shares)
        p_value = np.mean([weighted_chi_square_sf(x, weights, denominator) for x in statistics])
        df = weights.sum()
        rows.append((edf, df, statistics[0] / (df if np.isfinite(covariance.df) else 1), p_value))
    return pd.DataFrame(rows, pd.Index([each.label for each in model.each], dtype=str), COLUMNS, float)


def _of_curve(coef: Floats, variance: Floats, gram: Floats, rank: float) -> tuple[list[float], Floats]:
    """Wood's (2013) Wald statistic for the curve's values, under an inverse of their covariance of fractional rank.

    It depends on one eigenvector's sign, so both values are given. Each is a sum of chi-squares with these weights.
    """
    values, vectors = np.linalg.eigh(gram)
    root = (vectors * np.sqrt(values.clip(0))).T
    values, vectors = np.linalg.eigh(root @ variance @ root.T)
    kept = np.flatnonzero(values > _NEGLIGIBLE * values[-1])[::-1]
    z = (root @ coef) @ vectors[:, kept] / np.sqrt(values[kept])
    whole, part = divmod(float(np.clip(rank, 1, len(z))), 1)
    k = int(whole)
    if not part:
        return [z[:k] @ z[:k]], np.ones(k)
    common, mixed = z[:k] @ z[:k] + part * z[k] ** 2, np.sqrt(2 * part * (1 - part)) * abs(z[k - 1] * z[k])
    larger = (1 + part + np.sqrt(1 - part**2)) / 2
    return [common + mixed, common - mixed], np.array([*np.ones(k - 1), larger, max(1 + part - larger, 0)])


def _of_variance(
    estimate: Estimate, coef: Floats, variance: Floats, span: slice, shares: Floats
) -> tuple[list[float], Floats]:
    """For a term that the penalty can remove altogether, Wood's (2013b) statistic b'Ib with its null distribution."""
    precision = require_smooths(estimate).smoothness.precisions[span.start]
    kept, vectors = np.linalg.eigh((shares + shares.T) / 2)
    if not kept[-1] > 0:
        return [np.nan], np.full(1, np.nan)
    kept = kept.clip(0, 1 - _NEGLIGIBLE)
    root = vectors * np.sqrt(precision * kept / (1 - kept))
    # Under the null b varies as V - VPV does. A robust covariance adds its difference from V to that.
    more = root.T @ (variance - estimate.inverse_information[span, span]) @ root
    weights = np.linalg.eigvalsh(np.diag(kept**2) + more * (kept[-1] > np.sqrt(_NEGLIGIBLE))).clip(0)
    scale = weights.sum() / (weights @ weights)  # so that they sum to Satterthwaite's degrees of freedom
    return [((coef @ root) ** 2).sum() * scale], weights * scale
