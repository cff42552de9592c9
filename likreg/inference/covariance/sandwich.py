"""The middle matrices of sandwich covariances, in all working coordinates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likreg.errors import DataError, FirstFew, LikregError
from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import scores_of
from likreg.inference.covariance.hat_values import highest_leverage, leverages
from likreg.likelihood.observations import ScoreBlock
from likreg.numerics.arrays import Floats
from likreg.tables.table import row_labels


def outer_product(estimate: Estimate, theta: Floats | None = None) -> Floats:
    """The sum of the observations' squared scores."""
    return scores_of(estimate, theta).sum(lambda block: block.outer())


def leverage_adjusted(estimate: Estimate, kind: str, power: int) -> Floats:
    """The squared scores, each over (1 - leverage) to a power."""
    if not estimate.is_glm:
        raise LikregError(f"{kind} is for linear models and GLMs with one formula. Use 'HC1' for other likelihoods.")
    hat_values, highest = leverages(estimate), highest_leverage(estimate)

    def per_block(block: ScoreBlock) -> tuple[Floats, FirstFew]:
        h = hat_values(block.rows)
        return block.outer(1 / (1 - h) ** power), row_labels(block.rows, h >= highest)

    meat, alone = scores_of(estimate).sum(per_block)
    if alone:
        raise DataError(
            f"{kind} is undefined, because rows {alone} have a leverage of one: each alone determines a "
            "coefficient, as the only row of a level does. Drop those rows or merge their levels."
        )
    return meat


class _Run(NamedTuple):
    """Consecutive rows: their own Bartlett sum, and the scores at each end, which meet those of their neighbours."""

    meat: Floats
    head: Floats
    tail: Floats


def newey_west(estimate: Estimate, lags: int) -> Floats:
    """Bartlett-weighted autocovariances of the scores, with the rows used taken as consecutive in time."""

    def per_block(block: ScoreBlock) -> _Run:
        scores, freq, beyond = block.dense(), block.rows.freq, 0.0
        if freq is not None:  # the copies beyond `lags` meet only each other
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
    """Two rows share as many windows of `lags + 1` rows as Bartlett's weight asks, so one product serves all lags."""
    running = np.pad(scores, ((lags + 1, lags), (0, 0))).cumsum(axis=0)
    windows = running[lags + 1 :] - running[: -lags - 1]
    return windows.T @ windows / (lags + 1)


def made_semidefinite(estimate: Estimate, meat: Floats) -> tuple[Floats, bool]:
    """The sandwich with its negative eigenvalues at zero, and whether the main coefficients had any.

    Eigenvalues are taken against the model-based covariance, so units do not matter. The other parameters are mended
    given the main coefficients, and so never change their block.
    """
    space = estimate.optimum.space
    main = int((space.kept < estimate.main_size).sum())
    root = space.basis @ np.linalg.cholesky(estimate.inverse_information[np.ix_(space.kept, space.kept)])
    white = root.T @ meat @ root
    block, negative = _clipped(white[:main, :main])
    slopes = white[main:, :main] @ np.linalg.pinv(block, rcond=1e-10, hermitian=True)
    explained = slopes @ block @ slopes.T
    rest = explained + _clipped(white[main:, main:] - explained)[0]
    return root @ np.block([[block, block @ slopes.T], [slopes @ block, rest]]) @ root.T, negative


def _clipped(matrix: Floats) -> tuple[Floats, bool]:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T, bool((values < -1e-9 * values.max(initial=0)).any())
