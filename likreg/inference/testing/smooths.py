"""The table of smooths: each one's effective degrees of freedom, and the test that it is zero."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from likreg.errors import Unavailable
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.wald import Test
from likreg.numerics.arrays import Floats
from likreg.numerics.chi_square_sums import weighted_chi_square_sf

if TYPE_CHECKING:
    from likreg.likelihood.smooths.model import Smoothed

COLUMNS = ["edf", "df", "statistic", "p_value"]
_UNMOVED = 1e-6  # a change of a coefficient that is rounding, on the way to a separated limit
_NEGLIGIBLE = 1e-14  # of the largest eigenvalue


def require_smooths(estimate: Estimate) -> Smoothed:
    """The estimate's smooths, or a refusal."""
    if (model := estimate.likelihood.smoothed) is None:
        raise Unavailable("This model has no smooths. A formula gets one with a term such as s(x) or ridge(a, b).")
    return model


def smooth_table(estimate: Estimate, covariance: Covariance) -> pd.DataFrame:
    """A row for each smooth. The statistic is divided by `df` where the reference is F, as in `anova`."""
    model, rows = require_smooths(estimate), []
    denominator = _denominator(estimate, covariance)
    _, all_shares, all_squared, _, grams = model.smoothness
    for each, edf, shares, squared, gram in zip(model.each, model.edf, all_shares, all_squared, grams, strict=True):
        coef, variance = each.posterior(estimate.theta, covariance.matrix)
        steps = (step for boundary in estimate.separations for step in boundary.steps)
        if any(np.abs(each.posterior(step, covariance.matrix)[0]).max() > _UNMOVED for step in steps):
            rows.append((edf, np.nan, np.nan, np.nan))
            continue
        if each.n_free:
            statistics, weights = _of_curve(coef, variance, gram, edf + np.trace(shares) - squared)
        else:
            statistics, weights = _of_variance(estimate, covariance.robust, coef, variance, each.span, shares)
        p_value = sum(weighted_chi_square_sf(x, weights, denominator) for x in statistics) / len(statistics)
        df = weights.sum()
        rows.append((edf, df, statistics[0] / (df if np.isfinite(covariance.df) else 1), p_value))
    return pd.DataFrame(rows, pd.Index([each.label for each in model.each], dtype=str), COLUMNS, float)


def smooth_test(estimate: Estimate, covariance: Covariance, label: object) -> Test | None:
    """One row of the table; None unless `label` is a smooth's."""
    if (model := estimate.likelihood.smoothed) is None or label not in [each.label for each in model.each]:
        return None
    row = smooth_table(estimate, covariance).loc[label]
    name, denominator = f"Approximate Wald test of {label}", _denominator(estimate, covariance)
    return Test(name=name, statistic=row.statistic, df=row.df, p_value=row.p_value, df_denominator=denominator)


def _denominator(estimate: Estimate, covariance: Covariance) -> float:
    """Beside random effects, the covariance's own figure is the cautious one of a contrast between groups."""
    return covariance.df if covariance.robust or np.isinf(covariance.df) else estimate.df_resid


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
    estimate: Estimate, is_robust: bool, coef: Floats, variance: Floats, span: slice, shares: Floats
) -> tuple[list[float], Floats]:
    """For a term that the penalty can remove altogether, Wood's (2013b) statistic b'Ib with its null distribution."""
    precision = require_smooths(estimate).smoothness.precisions[span.start]
    kept, vectors = np.linalg.eigh((shares + shares.T) / 2)
    if not kept[-1] > 0:
        return [np.nan], np.full(1, np.nan)
    kept = kept.clip(0, 1 - _NEGLIGIBLE)
    root = vectors * np.sqrt(precision * kept / (1 - kept))
    # Under the null b varies as V - VPV does. A robust covariance adds its difference from V to that.
    own = estimate.inverse_information[span, span]
    weights = kept**2 * variance[0, 0] / own[0, 0]  # by Pearson's dispersion, if that is in use
    if is_robust:
        weights = np.linalg.eigvalsh(np.diag(kept**2) + root.T @ (variance - own) @ root).clip(0)
    scale = weights.sum() / (weights @ weights)  # so that they sum to Satterthwaite's degrees of freedom
    return [((coef @ root) ** 2).sum() * scale], weights * scale
