"""The meat M of each sandwich covariance I^-1 M I^-1, in all working coordinates."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likreg.errors import DataError, FirstFew, LikregError
from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import scores_of
from likreg.inference.covariance.clusters import cluster_meats
from likreg.inference.covariance.hat_values import highest_leverage, leverages
from likreg.likelihood.observations import ScoreBlock
from likreg.numerics.arrays import Array, Floats
from likreg.tables.table import row_labels

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # each squared score is divided by (1 - h) to this power
_NEGATIVE = 1e-9  # of the largest eigenvalue: a negative one that is smaller is rounding, and needs no warning
_SINGULAR = 1e-10  # of the largest eigenvalue: one that is smaller was clipped to zero, and is not inverted


def outer_product(estimate: Estimate, theta: Floats | None = None) -> Floats:
    """The sum of u u' over the observations' scores u, or over the groups' if only those are independent."""
    if (unit := estimate.likelihood.unit()) is not None:
        at = estimate if theta is None else replace(estimate, optimum=replace(estimate.optimum, theta=theta))
        return cluster_meats(at, [unit])[0][0][0]
    is_sampled = estimate.likelihood.has_sampling_weights
    return scores_of(estimate, theta).sum(lambda block: block.outer(_second_weight(block, is_sampled)))


def _second_weight(block: ScoreBlock, is_sampled: bool) -> Array:
    """A frequency repeats u u', but a sampling weight multiplies u, and so enters twice."""
    return np.asarray(block.rows.counts) if is_sampled else 1.0


def small_sample_factor(estimate: Estimate, kind: str) -> float:
    """n / (n - p) for HC1, and one for the other kinds."""
    return estimate.nobs / estimate.df_resid if kind == "HC1" else 1.0


def heteroskedastic(estimate: Estimate, kind: str) -> Floats:
    """The sum of u u' / (1 - h)^power, for HC0 to HC3."""
    if not LEVERAGE_POWERS[kind]:
        return outer_product(estimate) * small_sample_factor(estimate, kind)
    if not estimate.has_deviance:
        raise LikregError(f"{kind} is for linear models and GLMs with one formula. Use 'HC1' for other likelihoods.")
    hat_values = estimate.tangent.as_regression(kind).block_function(estimate.theta, leverages(estimate))
    # `per_block` may be sent to workers, so it must not hold the estimate.
    highest, power = highest_leverage(estimate), LEVERAGE_POWERS[kind]
    is_sampled = estimate.likelihood.has_sampling_weights

    def per_block(block: ScoreBlock) -> tuple[Floats, FirstFew]:
        h = hat_values(block.rows)
        return block.outer(_second_weight(block, is_sampled) / (1 - h) ** power), row_labels(block.rows, h >= highest)

    meat, alone = scores_of(estimate).sum(per_block)
    if alone:
        raise DataError(
            f"{kind} is undefined, because rows {alone} have a leverage of one: each alone determines a "
            "coefficient, as the only row of a level does. Drop those rows or merge their levels."
        )
    return meat


class _Run(NamedTuple):
    """Consecutive rows: their own Bartlett sum, and their first and last `lags` scores, which pair with other runs."""

    meat: Floats
    head: Floats
    tail: Floats


def newey_west(estimate: Estimate, lags: int) -> Floats:
    """Bartlett-weighted autocovariances of the scores, with the rows used taken as consecutive in time."""
    is_sampled = estimate.likelihood.has_sampling_weights

    def per_block(block: ScoreBlock) -> _Run:
        scores, freq, beyond = block.dense(), block.rows.freq, 0.0
        if is_sampled:
            scores = scores * np.asarray(freq)[:, None]
        elif freq is not None:  # a row's copies beyond the first `lags` are paired only with each other
            copies = np.minimum(np.asarray(freq), lags)
            beyond = (lags + 1) * (scores.T * (np.asarray(freq) - copies)) @ scores
            scores = np.repeat(scores, copies.astype(np.intp), axis=0)
        return _Run(_bartlett(scores, lags) + beyond, scores[:lags].copy(), _last(scores, lags))

    def merge(before: _Run, after: _Run) -> _Run:
        tail, head = before.tail, after.head
        across = _bartlett(np.vstack([tail, head]), lags) - _bartlett(tail, lags) - _bartlett(head, lags)
        ends = np.vstack([before.head, head])[:lags], _last(np.vstack([tail, after.tail]), lags)
        return _Run(before.meat + after.meat + across, *ends)

    return scores_of(estimate).remote_sum(per_block, merge).apply(lambda run: run.meat)


def _last(scores: Floats, count: int) -> Floats:
    return scores[max(len(scores) - count, 0) :].copy()


def _bartlett(scores: Floats, lags: int) -> Floats:
    """The sum of (1 - |s - t| / (lags + 1)) u_s u_t', as the cross-product of moving sums of `lags + 1` scores."""
    running = np.pad(scores, ((lags + 1, lags), (0, 0))).cumsum(axis=0)
    windows = running[lags + 1 :] - running[: -lags - 1]
    return windows.T @ windows / (lags + 1)


def made_semidefinite(estimate: Estimate, meat: Floats) -> tuple[Floats, bool]:
    """The sandwich with its negative eigenvalues at zero, and whether the main coefficients had any.

    Eigenvalues are taken against the model-based covariance, so the scale does not matter. The other parameters are
    clipped given the main coefficients, and so never change their block.
    """
    space = estimate.optimum.space
    main = int((space.kept < estimate.main_size).sum())
    root = space.basis @ np.linalg.cholesky(estimate.inverse_information[np.ix_(space.kept, space.kept)])
    whitened = root.T @ meat @ root
    block, negative = _clipped(whitened[:main, :main])
    coefficients = whitened[main:, :main] @ np.linalg.pinv(block, rcond=_SINGULAR, hermitian=True)
    explained = coefficients @ block @ coefficients.T
    rest = explained + _clipped(whitened[main:, main:] - explained)[0]
    return root @ np.block([[block, block @ coefficients.T], [coefficients @ block, rest]]) @ root.T, negative


def _clipped(matrix: Floats) -> tuple[Floats, bool]:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T, bool((values < -_NEGATIVE * values.max(initial=0)).any())
