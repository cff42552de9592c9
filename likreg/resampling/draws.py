"""The ways to draw a replicate: responses from the fitted model or from its residuals, and rows with replacement."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import DataError, LikregError
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.clusters import groupings
from likreg.inference.covariance.hat_values import leverage_by_row
from likreg.likelihood.protocol import Draw
from likreg.likelihood.regression.replicates import fitted_values
from likreg.limits import MAX_DRAWN, MAX_REFITS
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.seeds import generator_from

_STREAM_CELLS = 2**14  # what one generator draws. Changing it changes what every seed gives.


def simulate(estimate: Estimate, reps: int, seed: Any) -> Floats:
    """Responses from the fitted model, a row for each replicate."""
    draw = seeded(from_model(ungrouped(estimate)), estimate.nobs, seed)
    return draw(0, require_reps(reps, most=MAX_DRAWN // estimate.nobs))


def from_model(estimate: Estimate) -> Draw:
    """Responses at the estimate as it is reported: least squares has S for sigma."""
    return estimate.likelihood.sampler(estimate.reported.theta)


def from_residuals(estimate: Estimate, wild: bool, clusters: Array | None) -> Draw:
    """The fitted mean, plus residuals drawn with replacement or, if `wild`, kept in place with random signs.

    The wild bootstrap is Wu's (1986), with Rademacher signs. With clusters, each has one sign.
    """
    what = f"The {'wild' if wild else 'residual'} bootstrap"
    if estimate.likelihood.latent is not None:
        raise LikregError(f"{what} does not allow for random effects or REML. Use kind='parametric' or kind='pairs'.")
    likelihood = estimate.likelihood.as_regression(what)
    family, rows, n = likelihood.family, likelihood.rows(), estimate.nobs
    has_gaps = family.discrete or family.atom or family.response == "incomplete"
    if has_gaps or family.quasi or np.isfinite([family.span.low, family.span.high]).any():
        raise LikregError(
            f"{what} adds errors to the fitted mean, which would give responses that {family.name} cannot have. "
            "Use kind='pairs' or kind='parametric'."
        )
    if likelihood.kinks is not None:
        raise LikregError(
            f"{what} draws errors with a mean of zero, but {family.name} has a kink, and so fits a quantile. "
            "Use kind='pairs'."
        )
    values = fitted_values(likelihood, estimate.reported.theta)
    mean = family.require("mean", what)(**values)
    residuals = np.asarray(rows.y) - mean
    # A residual's variance is 1 - h times its error's.
    one_minus_h = leverage_by_row(estimate)[1] if estimate.is_normal and clusters is None else np.ones(n)
    residuals = np.where(np.isnan(one_minus_h), 0, residuals / np.sqrt(one_minus_h))
    if wild:
        codes = np.arange(n) if clusters is None else clusters
        n_groups = int(codes.max()) + 1
        return lambda rng, count: mean + residuals * (2.0 * rng.integers(2, size=(count, n_groups)) - 1)[:, codes]

    with np.errstate(all="ignore"):
        spread = np.sqrt(family.variance(**values)) if family.variance else np.nan
    if not np.all((spread > 0) & np.isfinite(spread)):
        if likelihood.data.targets:
            raise LikregError(f"{what} needs a finite variance= to put the residuals on one scale. Use kind='wild'.")
        spread = values.get("weights", 1.0) ** -0.5
    pool = (residuals / spread)[~np.isnan(one_minus_h)]
    pool = pool - pool.mean() if len(pool) else np.zeros(1)
    return lambda rng, count: mean + spread * pool[rng.integers(len(pool), size=(count, n))]


def from_rows(estimate: Estimate, clusters: Array | None) -> Draw:
    """How often each row counts, when observations or whole clusters are drawn with replacement."""
    freq = np.asarray(estimate.likelihood.rows().counts)
    if clusters is None and estimate.likelihood.has_sampling_weights:
        clusters = np.arange(len(freq))
    if clusters is None and (freq != 1).any():
        return lambda rng, count: rng.multinomial(estimate.nobs, freq / freq.sum(), count).astype(float)
    n_groups = len(freq) if clusters is None else int(clusters.max()) + 1

    def draw(rng: np.random.Generator, count: int) -> Array:
        picks = rng.integers(n_groups, size=(count, n_groups)) + n_groups * np.arange(count)[:, None]
        times = np.bincount(picks.ravel(), minlength=count * n_groups).reshape(count, n_groups)
        return times if clusters is None else times[:, clusters] * freq

    return draw


def cluster_codes(estimate: Estimate, by: Any) -> Array:
    """Each row's cluster, numbered from 0, from a column's name or from an array."""
    first, *others = groupings(by)
    if others:
        raise DataError("The bootstrap draws one kind of cluster. For two, use with_cov('cluster', by=[...]).")
    labels, missing = estimate.likelihood.cluster_labels(first)(estimate.likelihood.rows())
    if missing.any():
        raise DataError(f"by is missing in {missing.sum():,} of the rows used. Fill it in, or drop those rows.")
    codes, names = pd.factorize(labels)
    if len(names) < 2:
        raise DataError("by gives one cluster, and the bootstrap needs two or more.")
    return codes


def require_reps(reps: Any, least: int = 1, most: int = MAX_REFITS) -> int:
    """The number of replicates as an int, or a refusal."""
    if isinstance(reps, bool) or not isinstance(reps, Integral) or int(reps) < least:
        raise DataError(f"reps must be a whole number, at least {least}, but is {reps!r}.")
    if int(reps) > most:
        raise DataError(f"reps is {reps:,}, past the limit of {most:,}. A few thousand are usually enough.")
    return int(reps)


def generators(seed: Any) -> Callable[[int], np.random.Generator]:
    """An independent generator for each number 0, 1, ..."""
    entropy = generator_from(seed).integers(2**32, size=4).astype(np.uint32)
    return lambda number: np.random.Generator(np.random.PCG64(np.random.SeedSequence(entropy, spawn_key=(number,))))


def seeded(draw: Draw, width: int, seed: Any) -> Callable[[int, int], Floats]:
    """Replicates `start` to `stop`. Each depends on the seed and its own number alone, however they are batched."""
    generator, run = generators(seed), max(1, _STREAM_CELLS // width)

    def between(start: int, stop: int) -> Floats:
        drawn = np.empty((stop - start, width))
        for first in range(start - start % run, stop, run):
            low, high = max(first, start), min(first + run, stop)
            drawn[low - start : high - start] = draw(generator(first // run), run)[low - first : high - first]
        return drawn

    return between


def ungrouped(estimate: Estimate) -> Estimate:
    """The estimate with its frequencies written out, so that each observation can have a response of its own."""
    likelihood = estimate.likelihood.ungrouped()
    return estimate if likelihood is estimate.likelihood else replace(estimate, likelihood=likelihood)
