"""The linear conditions under which a direction in the coefficients never lowers any row's likelihood."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.block import Rows
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import distinct_rows
from likreg.sources.protocol import Remote

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression
    from likreg.likelihood.regression.predictors import Predictors

# From directions, as columns, to the places of the conditions that they may move, and the slack of each along each.
Slacks = Callable[[Floats], tuple[Array, Floats]]

_SHIFTS = np.array([1, 3, 10, 30, 1e2, 1e3, 1e6, 1e12, 1e24])  # of a predictor, at which a density is probed
_LADDER = np.concatenate([-_SHIFTS[::-1], [0], _SHIFTS])
_FEW = 300  # conditions that are cheaper to take than to choose among
_CELLS = 1 << 20  # conditions x directions that are tried at once
_DENSE = 0.05  # the share of nonzeros past which a dense product is faster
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
        from scipy import sparse

        likelihood = self.likelihood
        predictors, on_predictors = likelihood.predictors, _on_predictors(likelihood)
        take_all, ties = likelihood.source.n_rows <= _FEW, self.tie * np.abs(directions).max(axis=0)
        generic = np.random.default_rng(0).normal(size=len(directions))

        def worst_among(slacks: Slacks, count: int) -> Array:
            step, chosen = max(_CELLS // max(count, 1), 1), np.zeros(count, dtype=bool)
            for some in (slice(first, first + step) for first in range(0, len(ties), step)):
                places, slack = slacks(directions[:, some])
                chosen[places[_worst(slack, ties[some], most)]] = True
            return np.flatnonzero(chosen)

        def per_block(rows: Rows, etas: list[Array]) -> Array:
            conditions = on_predictors(rows, etas)
            count = len(rows) * conditions.shape[1]
            chosen = np.arange(count) if take_all else worst_among(_block_slacks(predictors, rows, conditions), count)
            parts = np.array_split(chosen, 1 + len(chosen) * len(directions) // _CELLS)
            places = (np.divmod(part, conditions.shape[1]) for part in parts)
            return worst_of(
                *(_scaled(predictors.row_scores(rows[row], conditions[row, slot].T)) for row, slot in places)
            )

        def worst_of(*some: Array) -> Array:
            found = sparse.vstack(some, format="csr")
            found = found[np.unique(found @ generic, return_index=True)[1]]  # only equal rows have equal products
            return found if take_all else found[worst_among(_slacks(found), found.shape[0])]

        # Most of the blocks' candidates are dropped, so only those that remain are made dense, where they live.
        worst = likelihood.source.remote_sum(likelihood.block_function(self.theta, per_block), worst_of)
        return worst.merged(worst, lambda found, _: distinct_rows(found.toarray()))


def _scaled(conditions: Floats) -> Array:
    """Those that are not zero, each with a largest entry of one, as a sparse matrix."""
    from scipy.sparse import csr_array

    row, column = np.divmod(np.flatnonzero(conditions != 0), conditions.shape[1])
    values, (_, starts, place) = conditions[row, column], np.unique(row, return_index=True, return_inverse=True)
    values = values / np.maximum.reduceat(np.abs(values), starts)[place]
    return csr_array((values, column, np.append(starts, len(values))), shape=(len(starts), conditions.shape[1]))


def _slacks(conditions: Array) -> Slacks:
    """Those of sparse conditions on the coordinates."""
    involving = _involving(conditions.tocsc(), 1)

    def slacks(directions: Floats) -> tuple[Array, Floats]:
        moved = np.flatnonzero(directions.any(axis=1))
        places, part = involving(*moved.tolist())
        return places, part @ directions[moved]

    return slacks


def _block_slacks(predictors: Predictors, rows: Rows, conditions: Floats) -> Slacks:
    """Those of a block's conditions on its predictors, (n, m, K)."""
    from scipy.sparse import csc_array

    (n, m, size), (row, slot, k) = conditions.shape, np.unravel_index(np.flatnonzero(conditions != 0), conditions.shape)
    on_etas = csc_array((conditions[row, slot, k], (row * m + slot, k * n + row)), shape=(n * m, size * n))
    involving = _involving(on_etas, n)

    def slacks(directions: Floats) -> tuple[Array, Floats]:
        moved = [k for k, predictor in enumerate(predictors.each) if directions[predictor.span].any()] or [0]
        moves = [np.broadcast_to(predictors.each[k].jvp(rows, directions), (n, directions.shape[1])) for k in moved]
        places, part = involving(*moved)
        return places, part @ np.concatenate(moves)

    return slacks


def _involving(conditions: Array, width: int) -> Callable[..., tuple[Array, Array]]:
    """From some runs of `width` columns, to the conditions that involve them and their entries there.

    Most directions move few columns and most conditions involve few, so this spares nearly all the products.
    """

    @functools.lru_cache(maxsize=1)
    def involving(*runs: int) -> tuple[Array, Array]:
        part = conditions[:, np.add.outer(width * np.array(runs, dtype=int), np.arange(width)).ravel()].tocsr()
        part = part[places := np.flatnonzero(np.diff(part.indptr))]
        return places, part.toarray() if part.nnz > _DENSE * np.prod(part.shape) else part

    return involving


def _worst(slack: Floats, ties: Floats, most: int) -> Array:
    """The conditions that are among the `most` that some direction breaks furthest."""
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
