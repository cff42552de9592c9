"""The linear conditions under which a direction in the coefficients never lowers any row's likelihood."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.sources.protocol import Remote

_RUNGS = np.array([1, 3, 10, 30, 1e2, 1e3, 1e6, 1e12, 1e24])
_LADDER = np.concatenate([-_RUNGS[::-1], [0], _RUNGS])
_FEW = 300  # conditions that are cheaper to take than to choose among


def tie_tolerance(likelihood: Regression) -> float:
    """A margin this small, relative to the direction, is rounding."""
    return max([1e-11, *(1e-14 * p.basis.cancellation for p in likelihood.predictors.each if p.basis is not None)])


def margins(likelihood: Regression, theta: Floats, directions: Floats, most: int) -> Remote[Floats]:
    """Rows `a` of the conditions `a @ d >= 0`: for each column of `directions`, the `most` that it breaks worst."""
    predictors, on_predictors = likelihood.predictors, _on_predictors(likelihood)
    take_all, ties = likelihood.source.n_rows <= _FEW, tie_tolerance(likelihood) * np.abs(directions).max(axis=0)

    def per_block(rows: Rows, etas: list[Array]) -> Floats:
        conditions = on_predictors(rows, etas)
        slack = sum(
            conditions[:, :, k, None] * np.asarray(predictor.change(rows, directions))[..., None, :]
            for k, predictor in enumerate(predictors.each)
        )
        chosen = np.arange(conditions[:, :, 0].size) if take_all else _worst(np.asarray(slack), ties, most)
        row, slot = np.divmod(chosen, conditions.shape[1])
        found = predictors.row_scores(rows[row], conditions[row, slot].T)
        found = found[found.any(axis=1)]
        return worst_of(found / np.abs(found).max(axis=1, keepdims=True, initial=0))

    def worst_of(*some: Floats) -> Floats:
        found = union(*some)
        return found if take_all else found[_worst(found @ directions, ties, most)]

    return likelihood.source.remote_sum(likelihood.block_function(theta, per_block), worst_of)


def union(*conditions: Floats) -> Floats:
    return np.unique(np.vstack(conditions), axis=0)


def _worst(slack: Floats, ties: Floats, most: int) -> Array:
    slack = slack.reshape(-1, len(ties))
    broken = slack < -ties
    if len(slack) > most:
        among = np.zeros_like(broken)
        np.put_along_axis(among, np.argpartition(slack, most, axis=0)[:most], True, axis=0)
        broken &= among
    return np.flatnonzero(broken.any(axis=1))


def _on_predictors(likelihood: Regression) -> Callable[[Rows, list[Array]], Floats]:
    """Each row's conditions (n, m, K) on its predictors: the family's own, or else found by probing its density."""
    family, kernel = likelihood.family, likelihood.kernel

    def per_block(rows: Rows, etas: list[Array]) -> Floats:
        if family.margins is not None:
            return np.asarray(family.margins(np.asarray(rows.y)), dtype=float)
        conditions = np.zeros((len(rows), 2 * len(etas), len(etas)))
        for k, parameter in enumerate(family.parameters):
            shifted = ([eta + shift if j == k else eta for j, eta in enumerate(etas)] for shift in _LADDER)
            heights = [np.asarray(kernel(rows.y, moved, rows.columns)[0]) for moved in shifted]
            for slot, (side, limit) in enumerate(zip((-1, 1), parameter.link.limits(parameter.domain), strict=True)):
                conditions[np.isfinite(limit) | _ever_falls(heights[::side]), 2 * k + slot, k] = -side
        return conditions

    return per_block


def _ever_falls(heights: list[Floats]) -> Array:
    """For each row, whether any height is below an earlier one. Overflow, far out, says nothing."""
    best, falls = heights[0], np.zeros(len(heights[0]), dtype=bool)
    for height in heights[1:]:
        falls |= height < best - 1e-9 * (1 + np.abs(best))
        best = np.fmax(best, height)
    return falls
