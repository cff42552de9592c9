"""The design Z of the random effects at some rows, which is held as levels and columns and never formed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.latent.structure import Structure
from likreg.likelihood.regression.predictors import Linear, Predictor
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import Blocks, Pattern
from likreg.numerics.threads import BLOCK_SIZES, in_parallel


class Effect(NamedTuple):
    """One effect of each level: the predictor that it moves, and by how much in each row. None stands for ones."""

    predictor: int
    column: Floats | None

    def of(self, values: Array) -> Array:
        """The values, whose last axis is the rows, times the column."""
        return values if self.column is None else values * self.column


def effects_at(structure: Structure, rows: Rows) -> list[list[Effect]]:
    """Each factor's effects, with orthonormalised columns."""
    effects: list[list[Effect]] = [[] for _ in structure.shapes]
    for term in structure.terms:
        given, first = np.asarray(rows.grouped[term.source].columns)[:, term.columns].T, term.names[0] == "Intercept"
        columns = [None] * first + list(term.basis.T[int(first) :].dot(given))
        effects[term.factor] += [Effect(term.predictor, column) for column in columns]
    return effects


def codes_at(structure: Structure, rows: Rows) -> list[Array]:
    """For each factor, each row's level."""
    return [rows.grouped[terms[0].source].codes for terms in structure.by_factor]


class EffectColumns:
    """Z, for effects in the order of a `Pattern`.

    Args:
        effects: Each factor's.
        codes: For each factor, each row's level.
        levels: How many each factor has.
    """

    def __init__(self, effects: list[list[Effect]], codes: Sequence[Array], levels: Sequence[int]) -> None:
        self.effects, self.codes = effects, codes
        self.pattern = Pattern(codes, [(len(each), count) for each, count in zip(effects, levels, strict=True)])
        self._flat = [(e, codes[f], levels[f]) for f, each in enumerate(effects) for e in each]
        self.predictors = sorted({effect.predictor for effect, _, _ in self._flat})

    @staticmethod
    def of(structure: Structure, rows: Rows) -> EffectColumns:
        levels = [count for _, count in structure.shapes]
        return EffectColumns(effects_at(structure, rows), codes_at(structure, rows), levels)

    def added(self, etas: Sequence[Array], u: Floats) -> list[Array]:
        """eta + Zu for each predictor, with the rows on the last axis, for u of shape (..., size)."""
        etas, start = list(etas), 0
        for effect, codes, count in self._flat:
            moved = effect.of(u[..., start : start + count].take(codes, axis=-1))
            etas[effect.predictor], start = np.add(moved, etas[effect.predictor], out=moved), start + count
        return etas

    def transpose_times(self, weights: Array) -> Floats:
        """Z'g, from each row's values (K, n) on the predictors."""
        sums = [np.bincount(codes, e.of(weights[e.predictor]), count) for e, codes, count in self._flat]
        return sums[0] if len(sums) == 1 else np.concatenate([np.zeros(0), *sums])

    def gram(self, weights: Array) -> Blocks:
        """Z'WZ, from each row's weights (K, K, n) on the predictors."""
        blocks = {}
        for (f, g), cells in self.pattern.cells.items():
            blocks[f, g] = block = np.empty((len(self.effects[f]), len(self.effects[g]), cells.size))
            for (a, left), (b, right) in product(enumerate(self.effects[f]), enumerate(self.effects[g])):
                if f == g and b < a:
                    block[a, b] = block[b, a]
                else:
                    values = left.of(right.of(weights[left.predictor][right.predictor]))
                    block[a, b] = np.bincount(cells.of_row, values, cells.size)
        return blocks

    def cross(self, rows: Rows, weights: Array, predictors: Sequence[Predictor]) -> Floats:
        """Z'WX, where X is the design of the first few predictors, (size, coordinates)."""
        sums, start = np.empty((self.pattern.size, predictors[-1].span.stop)), 0
        for effect, codes, count in self._flat:
            for k, predictor in enumerate(predictors):
                own = effect.of(weights[effect.predictor][k])
                sums[start : start + count, predictor.span] = _level_sums(predictor, rows, own, codes, count)
            start += count
        return sums

    def variances(self, covariance: Blocks) -> dict[tuple[int, int], Floats]:
        """The covariance of Zu in each row, from that of u, for each pair of predictors that have effects."""
        found: dict[tuple[int, int], Floats] = {}
        for (f, g), cells in self.pattern.cells.items():
            for (a, left), (b, right) in product(enumerate(self.effects[f]), enumerate(self.effects[g])):
                if f < g or a <= b:
                    values = left.of(right.of(covariance[f, g][a, b].take(cells.of_row)))
                    pair = left.predictor, right.predictor
                    for key in [pair] if (f, a) == (g, b) else [pair, pair[::-1]]:
                        found[key] = found[key] + values if key in found else values
        return found


def _is_long_and_row_major(dense: Floats) -> bool:
    return dense.flags.c_contiguous and len(dense) > BLOCK_SIZES[0]


def _dense(sums: Array) -> Floats:
    return sums if isinstance(sums, np.ndarray) else sums.toarray()


def _level_sums_by_block(predictor: Predictor, rows: Rows, weights: Floats, codes: Array, count: int) -> Floats:
    """`_level_sums` for columns that are formed when they are read, as a smooth's are."""
    total, step = np.zeros((count, predictor.transform.shape[1])), BLOCK_SIZES[-1]
    for some in (slice(start, start + step) for start in range(0, len(rows), step)):
        present, own = np.unique(codes[some], return_inverse=True)
        total[present] += _dense(predictor.group_sums(rows[some], weights[some], own, len(present)))
    return total


def _level_sums(predictor: Predictor, rows: Rows, weights: Floats, codes: Array, count: int) -> Floats:
    """`group_sums`, dense. Whole columns are summed where they lie, as a sparse product would first copy them."""
    matrix = predictor.matrix(rows) if isinstance(predictor, Linear) else None
    if matrix is not None and not matrix.is_formed:
        return _level_sums_by_block(predictor, rows, weights, codes, count)
    if matrix is None or matrix.indicators or _is_long_and_row_major(matrix.dense):
        return _dense(predictor.group_sums(rows, weights, codes, count))

    def summed(column: Floats) -> Floats:
        return np.bincount(codes, column if weights.strides == (0,) else column * weights, count)  # see `weights_of`

    columns = list(matrix.dense.T)
    sums = in_parallel(summed, columns) if len(rows) > BLOCK_SIZES[-1] else list(map(summed, columns))
    return np.reshape(sums, (-1, count)).T @ predictor.transform
