"""The dummies Z of the absorbed factors, which are held as codes: their sums, their rank, and solves with Z'WZ.

Arrays over the levels have the shape (q, levels, ...), for q main predictors, with the factors in turn.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from likreg.design.matrix import Matrix
from likreg.errors import ConvergenceError, DataError
from likreg.likelihood.latent.columns import Effect, EffectColumns
from likreg.limits import MAX_CROSSED
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import BlockCholesky
from likreg.numerics.groups import spans_of
from likreg.numerics.schur_iteration import Crossings, Redundancy, SchurIteration
from likreg.numerics.threads import BLOCK_SIZES, in_parallel

EXACT = 1e-12  # the tolerance of a solve whose error must be no more than rounding
RIDGE = 1e-13  # the share of its diagonal that keeps Z'WZ definite where some weights all but vanish
_HELD = 1e150  # a penalty that holds an effect at zero, to the last digit
_FEW_LEVELS, _FEW_ROWS = 300, 50_000  # beyond the first factor: up to both, a dense factor is quicker than iterating
_REDUNDANT = 1e-6  # what is left of a random vector of effects, where that is more than a solve's error
_MOST_PROBES = 64


def gathered(by_level: Floats, spans: Sequence[slice], codes: Sequence[Array]) -> Floats:
    """Zv, for v of shape (levels, ...)."""
    total = by_level[spans[0]].take(codes[0], axis=0)
    for span, own in zip(spans[1:], codes[1:], strict=True):
        total += by_level[span].take(own, axis=0)
    return total


class Factors:
    """Z at some rows.

    Args:
        codes: For each factor, the largest first, each row's level.
        counts: How many levels each has. The rows need not have them all.
        has_constant: False where cut points stand for the constant, so that the first factor too has a reference.
    """

    def __init__(self, codes: Sequence[Array], counts: Sequence[int], has_constant: bool = True) -> None:
        self.codes, self.counts, self.has_constant = list(codes), list(counts), has_constant
        self.spans, self.size, self.n_rows = spans_of(counts), sum(counts), len(codes[0])
        self._columns: dict[int, EffectColumns] = {}

    def sums(self, values: Floats | None) -> Floats:
        """Z'v, for v of shape (n,); None counts the rows."""
        each = [np.bincount(codes, values, count) for codes, count in zip(self.codes, self.counts, strict=True)]
        return np.concatenate(each, dtype=float)

    def cross(self, weights: Floats | None, matrix: Matrix) -> Floats:
        """Z'WX, (levels, width)."""
        numbers, dense = np.arange(self.n_rows + 1, dtype=np.int32), np.asarray(matrix.dense)
        weights, sums = np.ones(self.n_rows) if weights is None else weights, np.empty((self.size, matrix.width))
        for codes, count, span in zip(self.codes, self.counts, self.spans, strict=True):
            adder = sparse.csc_array((weights, codes, numbers), shape=(count, self.n_rows))
            if matrix.indicators:
                sums[span] = (adder @ matrix.as_sparse()).toarray()
            elif matrix.width:
                apply: Any = in_parallel if self.n_rows > BLOCK_SIZES[-1] else map
                np.stack(list(apply(adder.dot, list(dense.T))), axis=1, out=sums[span])
        return sums

    @cached_property
    def is_present(self) -> Array:
        return self.sums(None) > 0

    @cached_property
    def crossings(self) -> Crossings:
        return Crossings(self.codes, self.counts)

    @cached_property
    def is_redundant(self) -> Array:
        """Levels whose dummies the others span."""
        redundant, first, count = ~self.is_present, self.counts[0], 2
        for each in self.crossings.redundancies:
            redundant[first + each.levels] = True
        is_open = len(self.codes) > 2  # pairs of factors tell all only if there is one pair
        while is_open and len((found := self._probed(redundant, count)).levels):
            self.crossings.redundancies.append(found)
            redundant[first + found.levels] = True
            is_open, count = len(found.levels) > count - 2, min(4 * count, _MOST_PROBES)
        return redundant

    def _probed(self, redundant: Array, count: int) -> Redundancy:
        """More redundant levels, as among age, period and cohort. A solve returns a random vector but for those."""
        solver, first = SchurIteration(self.crossings, None, self.sums(None), redundant), self.counts[0]
        probes = np.random.default_rng([count, redundant.sum()]).normal(size=(self.size - first, count))
        probes[redundant[first:]] = 0
        null = probes - solver.solve_schur(solver.schur_times(probes), EXACT)
        if not np.isfinite(null).all():
            raise ConvergenceError("The absorbed factors are too weakly connected to count their redundant levels.")
        triangle, order = linalg.qr(null.T, mode="r", pivoting=True)
        levels = order[: (np.abs(triangle.diagonal()) > _REDUNDANT).sum()]
        return Redundancy(levels, null @ np.linalg.pinv(null[levels]))

    @cached_property
    def is_held(self) -> Array:
        """The levels whose effect is zero by convention."""
        held = self.is_redundant.copy()
        held[held.argmin()] = not self.has_constant
        return held

    @property
    def rank(self) -> int:
        return self.size - int(self.is_held.sum())

    @cached_property
    def null_effects(self) -> Floats:
        """Arbitrary effects that add up to zero in every row. If they do not in a new row, it is not estimable."""
        free = np.random.default_rng(0).uniform(1, 2, self.size) * self.is_redundant
        moved = self.sums(gathered(free, self.spans, self.codes))
        return free - Normal(self, None, self.is_redundant).solve(moved[None, :, None])[0, :, 0]

    def variances(self, weights: Floats, codes: Sequence[Array] | None = None) -> Floats:
        """z'(Z'WZ)^-1 z, (q, q, m), for each row z of Z, or for other rows with these codes."""
        q, joined = len(weights), self
        if codes is not None:  # without weight they change nothing, but their cells of the inverse are found
            joined = Factors(list(map(np.append, self.codes, codes)), self.counts)
            weights = np.pad(weights, ((0, 0), (0, 0), (0, len(codes[0]))))
        if (factor := Normal(joined, weights, self.is_held, RIDGE, is_dense=True).cholesky) is None:
            return np.full((q, q, self.n_rows if codes is None else len(codes[0])), np.nan)
        found, first = joined.columns(q).variances(factor.selected_inverse), 0 if codes is None else self.n_rows
        return np.array([[found[j, k][first:] for k in range(q)] for j in range(q)])

    def columns(self, q: int) -> EffectColumns:
        """Z for a dense factor of Z'WZ, or a refusal if that would be too large."""
        if q * (self.size - self.counts[0]) > MAX_CROSSED:
            raise DataError(
                f"This needs a dense matrix over the {q * (self.size - self.counts[0]):,} effects outside the largest "
                f"absorbed factor, and the limit is {MAX_CROSSED:,}. Leverages, HC2, HC3, intervals for predictions "
                "and multinomial models need it. HC1, clustered errors and predictions do not."
            )
        if q not in self._columns:
            effects = [[Effect(j, None) for j in range(q)]] * len(self.codes)
            self._columns[q] = EffectColumns(effects, self.codes, self.counts)
        return self._columns[q]


class Normal:
    """Z'WZ, factorised, with the effects of some levels held at zero.

    Args:
        factors: Z.
        weights: Each row's, on the main predictors, (q, q, n); None for ones.
        held: The levels to hold; by default, `factors.is_held`.
        ridge: The share by which to raise the diagonal outside the first factor, so that rounding leaves it definite.
        least: An effect with less information than this is held too.
        is_dense: Whether `cholesky` is wanted, whatever its cost.

    Attributes:
        is_definite: False if it is known not to be. A solve that finds it out is NaN.
        cholesky: The dense factor, if there is one.
    """

    def __init__(
        self,
        factors: Factors,
        weights: Floats | None,
        held: Array = None,
        ridge: float = 0.0,
        least: float = 0.0,
        is_dense: bool = False,
    ) -> None:
        q, first = 1 if weights is None else len(weights), factors.counts[0]
        self.factors, self.cholesky, self._iteration = factors, None, None
        diagonal = np.array([factors.sums(None if weights is None else weights[j, j]) for j in range(q)])
        is_held = (factors.is_held if held is None else held) | (np.abs(diagonal) <= least)
        penalty = np.zeros(diagonal.shape)
        penalty[:, first if q == 1 else 0 :] += ridge * diagonal[:, first if q == 1 else 0 :]
        diagonal, penalty = diagonal + penalty, penalty + _HELD * is_held
        self._diagonal = np.where(is_held, np.inf, diagonal)
        self.is_definite = bool((self._diagonal > 0).all())
        is_dense |= q > 1 or (0 < factors.size - first <= _FEW_LEVELS and factors.n_rows <= _FEW_ROWS)
        if self.is_definite and is_dense:
            columns = factors.columns(q)
            blocks = columns.gram(np.ones((1, 1, factors.n_rows)) if weights is None else weights)
            for f, span in enumerate(factors.spans):
                blocks[f, f][range(q), range(q)] += penalty[:, span]
            self.cholesky = BlockCholesky(columns.pattern, blocks)
            self.is_definite = not np.isnan(self.cholesky.logdet)
        elif self.is_definite and len(factors.codes) > 1:
            self._iteration = SchurIteration(
                factors.crossings, None if weights is None else weights[0, 0], diagonal[0], is_held[0]
            )
            self.is_definite = self._iteration.is_definite

    def solve(self, right: Floats, tolerance: float = EXACT, guess: Floats | None = None) -> Floats:
        """(Z'WZ)^-1 b, for b of shape (q, levels, r). An iteration starts from `guess`."""
        if not (self.is_definite and right.size):
            return np.full(right.shape, np.nan)
        if self._iteration is not None:
            return self._iteration.solve(right[0], tolerance, None if guess is None else guess[0])[None]
        if self.cholesky is None:
            return right / self._diagonal[:, :, None]
        stacked = np.vstack([right[:, span].reshape(-1, right.shape[2]) for span in self.factors.spans])
        return np.concatenate(self.cholesky.pattern.split(self.cholesky.solve(stacked)), axis=1)
