"""Percentile and BCa intervals from a bootstrap's replicates."""

from __future__ import annotations

import numpy as np

from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import scores_of
from likreg.numerics.arrays import Array, Floats


def percentiles(values: Floats, shares: Floats) -> Floats:
    """The (reps + 1) * share-th ordered values. Next to an infinite one there is nothing to interpolate."""
    return np.quantile(values, shares, method="inverted_cdf" if np.isinf(values).any() else "weibull")


def acceleration(estimate: Estimate, clusters: Array | None) -> Floats:
    """A sixth of the skewness of each estimate, from the influence of each observation or cluster on it."""
    effects = (estimate.jacobian @ estimate.inverse_information).T
    influence = scores_of(estimate).per_row(lambda block: block.dense() @ effects)
    freq = np.asarray(estimate.likelihood.rows().counts)
    if clusters is not None:
        influence = np.column_stack([np.bincount(clusters, column * freq) for column in influence.T])
        freq = np.ones(len(influence))
    influence = influence - freq @ influence / freq.sum()
    skewness = freq @ influence**3 / (freq @ influence**2) ** 1.5
    return np.where(np.isfinite(skewness) & ~estimate.undetermined, skewness / 6, 0)
