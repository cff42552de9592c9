"""Standard errors, and percentile and BCa intervals, from a bootstrap's replicates."""

from __future__ import annotations

import numpy as np
from scipy import special

from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import scores_of
from likreg.numerics.arrays import Array, Floats

_TIE = 1e-9  # a replicate this close to the estimate, relatively, differs only by the solver's tolerance
_POLE = 1e-12  # the least denominator of BCa's adjustment, past whose pole an end is the most extreme replicate


@np.errstate(invalid="ignore")
def standard_errors(values: Floats) -> Floats:
    """Each column's standard deviation, which is infinite if some of its values are infinite or undetermined."""
    is_unbounded = ~np.isfinite(values).all(axis=0) & ~np.isnan(values).all(axis=0)
    return np.where(is_unbounded, np.inf, values.std(axis=0, ddof=1))


def percentile_intervals(values: Floats, z: Floats) -> list[Floats]:
    """Each column's (reps + 1) Phi(z)-th ordered values, for z of shape (2, 1) or (2, columns).

    Neighbours are interpolated, unless some value is infinite. An undetermined one counts against both ends.
    """

    def end(column: Floats, share: float, worst: float) -> float:
        column = column if np.isnan(column).all() else np.where(np.isnan(column), worst, column)
        return float(np.quantile(column, share, method="inverted_cdf" if np.isinf(column).any() else "weibull"))

    shares = special.ndtr(z + np.zeros(values.shape[1])).T
    return [
        np.array([end(column, low, -np.inf), end(column, high, np.inf)])
        for column, (low, high) in zip(values.T, shares, strict=True)
    ]


@np.errstate(all="ignore")
def bca_adjusted(z: Floats, values: Floats, estimate: Estimate, clusters: Array | None) -> Floats:
    """z0 + (z0 + z) / (1 - a (z0 + z)), with bias correction z0 and acceleration a (Efron, 1987)."""
    tied = np.isclose(values, estimate.values, rtol=_TIE, atol=0)
    below = np.where(tied, 0.5, values < estimate.values).mean(axis=0)
    bias = special.ndtri(np.clip(below, 0.5 / len(values), 1 - 0.5 / len(values)))
    return bias + (bias + z) / np.maximum(1 - acceleration(estimate, clusters) * (bias + z), _POLE)


def acceleration(estimate: Estimate, clusters: Array | None) -> Floats:
    """A sixth of the skewness of each estimate, from the influence of each observation or cluster on it."""
    effects = (estimate.jacobian @ estimate.inverse_information).T
    influence = scores_of(estimate).per_row(lambda block: block.dense() @ effects)
    freq = np.asarray(estimate.likelihood.rows().counts)
    if clusters is None and estimate.likelihood.has_sampling_weights:
        clusters = np.arange(len(freq))
    if clusters is not None:
        influence = np.column_stack([np.bincount(clusters, column * freq) for column in influence.T])
        freq = np.ones(len(influence))
    influence = influence - freq @ influence / freq.sum()
    skewness = freq @ influence**3 / (freq @ influence**2) ** 1.5
    return np.where(np.isfinite(skewness) & ~estimate.undetermined, skewness / 6, 0)
