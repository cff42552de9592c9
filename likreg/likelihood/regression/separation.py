"""The linear conditions under which a direction in the coefficients never lowers any row's likelihood."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.block import Rows
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import distinct_rows, thinned
from likreg.sources.protocol import Remote

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

_SHIFTS = np.array([1, 3, 10, 30, 1e2, 1e3, 1e6, 1e12, 1e24])  # of a predictor, at which a density is probed
_LADDER = np.concatenate([-_SHIFTS[::-1], [0], _SHIFTS])
_FEW = 300  # conditions that are cheaper to take than to choose among
_CELLS = 1 << 20  # conditions x directions that are tried at once
_LEAST_TIE = 1e-11  # what sums of well-conditioned columns can lose
_ROUNDING = 1e-14  # of a column, before the preconditioner magnifies it
_FALL = 1e-9  # the least relative fall of a log-density that is more than rounding


@dataclass(frozen=True, eq=False)
class SeparationConstraints:
    """The `Separation` of a regression, whose density is probed around `theta`."""

    likelihood: Regression
    theta: Floats

    @functools.cached_property
    def tie(self) -> float:
        return max(
            [_LEAST_TIE, *(_ROUNDING * p.preconditioner.cancellation for p in self.likelihood.predictors.linear)]
        )

    @property
    def advice(self) -> str:
        advice = "some rows can be predicted perfectly (separation). Merge the levels or drop the terms at fault"
        return advice + (", or pass firth=True." if self.likelihood.family.allows_firth else ".")

    def violated(self, directions: Floats, most: int) -> Remote[Floats]:
        likelihood = self.likelihood
        predictors, on_predictors = likelihood.predictors, _on_predictors(likelihood)
        take_all, ties = likelihood.source.n_rows <= _FEW, self.tie * np.abs(directions).max(axis=0)

        def per_block(rows: Rows, etas: list[Array]) -> Floats:
            conditions = on_predictors(rows, etas)

            def worst_along(some: slice) -> Array:
                moves = [np.asarray(predictor.jvp(rows, directions[:, some])) for predictor in predictors.each]
                moves = [np.broadcast_to(move, (len(rows), len(ties[some]))) for move in moves]
                slack = conditions * moves[0][:, None] if len(moves) == 1 else conditions @ np.stack(moves, axis=1)
                return _worst(slack, ties[some], most)

            step = max(_CELLS // (len(rows) * max(conditions.shape[1:])), 1)
            parts = (worst_along(slice(first, first + step)) for first in range(0, len(ties), step))
            chosen = np.arange(conditions[:, :, 0].size) if take_all else functools.reduce(np.union1d, parts)
            row, slot = np.divmod(chosen, conditions.shape[1])
            found = predictors.row_scores(rows[row], conditions[row, slot].T)
            found = found[found.any(axis=1)]
            return worst_of(found / np.abs(found).max(axis=1, keepdims=True, initial=0))

        def worst_of(*some: Floats) -> Floats:
            found = distinct_rows(*some)
            return found if take_all else found[_worst(thinned(found) @ directions, ties, most)]

        return likelihood.source.remote_sum(likelihood.block_function(self.theta, per_block), worst_of)


def _worst(slack: Floats, ties: Floats, most: int) -> Array:
    """The conditions that are among the `most` that some direction breaks furthest."""
    slack = slack.reshape(-1, len(ties))
    broken = slack < -ties
    is_crowded = broken.sum(axis=0) > most
    chosen = (broken & ~is_crowded).any(axis=1)
    for k in np.flatnonzero(is_crowded):
        rows = np.flatnonzero(broken[:, k])
        chosen[rows[np.argpartition(slack[rows, k], most)[:most]]] = True
    return np.flatnonzero(chosen)


def _on_predictors(likelihood: Regression) -> Callable[[Rows, list[Array]], Floats]:
    """Each row's conditions (n, m, K) on its predictors: the family's own, or else found by probing its density."""
    family, kernel = likelihood.family, likelihood.kernel

    def per_block(rows: Rows, etas: list[Array]) -> Floats:
        if family.margins is not None:
            return np.asarray(family.margins(np.asarray(rows.y)), dtype=float)
        conditions = np.zeros((len(rows), 2 * len(etas), len(etas)))
        for k, parameter in enumerate(family.parameters):
            shifted = ([eta + shift if j == k else eta for j, eta in enumerate(etas)] for shift in _LADDER)
            values = [np.asarray(kernel(rows.y, moved, rows.columns)[0]) for moved in shifted]
            for slot, (side, limit) in enumerate(zip((-1, 1), parameter.link.limits(parameter.domain), strict=True)):
                conditions[np.isfinite(limit) | _ever_falls(values[::side]), 2 * k + slot, k] = -side
        return conditions

    return per_block


def _ever_falls(values: list[Floats]) -> Array:
    """For each row, whether any value is below an earlier one. Overflow, far out, says nothing."""
    best, falls = values[0], np.zeros(len(values[0]), dtype=bool)
    for value in values[1:]:
        falls |= value < best - _FALL * (1 + np.abs(best))
        best = np.fmax(best, value)
    return falls
