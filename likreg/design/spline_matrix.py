"""A long design whose last columns are splines, stored as each row's piece and formed a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from likreg.design.matrix import Matrix
from likreg.formula.penalised_splines import cubics, power_sums
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.threads import BLOCK_SIZES

_CELLS = 160_000  # formed at once: 1.3 MB, which stays in the cache
_FEWEST_ROWS = 1024  # formed at once, however wide they are


@dataclass(frozen=True, eq=False)
class SplineColumns:
    """The columns of one spline, or of one for each level of a factor.

    Attributes:
        pieces: The coefficients of (x - anchor)^0..3, (pieces, 4, columns).
        anchors: Each piece's.
        x: Each row's value, which may be a view of another column.
        piece: Each row's.
        by: Each row's multiplier, or if there are `n_levels` its level; None for neither.
    """

    pieces: Floats
    anchors: Floats
    x: Floats
    piece: Array
    by: Array = None
    n_levels: int = 1

    @property
    def width(self) -> int:
        return self.pieces.shape[2] * self.n_levels

    def __getitem__(self, rows: Any) -> SplineColumns:
        return replace(self, x=self.x[rows], piece=self.piece[rows], by=None if self.by is None else self.by[rows])

    def _cells(self) -> tuple[Array, Floats]:
        """Each row's piece among those of all levels, and its offset there."""
        piece = self.piece.astype(np.intp)
        offsets = self.x - self.anchors.take(piece)
        return piece if self.n_levels == 1 else piece + self.by.astype(np.intp) * len(self.anchors), offsets

    def _scaled(self, values: Array) -> Array:
        return values if self.by is None or self.n_levels > 1 else values * self.by

    def fill(self, out: Floats, factors: Array) -> None:
        """Write each row times its factor."""
        values = cubics(self.pieces, self.piece, self.x - self.anchors.take(self.piece), self._scaled(factors))
        if self.n_levels == 1:
            out[:] = values
        else:
            out[:] = 0
            out.reshape(len(out), self.n_levels, -1, copy=False)[np.arange(len(out)), self.by] = values

    def times(self, coef: Floats) -> Floats:
        cells, offsets = self._cells()
        cubic = np.einsum("pkc,lc->klp", self.pieces, coef.reshape(self.n_levels, -1)).reshape(4, -1)
        values = cubic[3].take(cells)
        for k in (2, 1, 0):
            values *= offsets
            values += cubic[k].take(cells)
        return self._scaled(values)

    def weighted_sum(self, weights: Floats) -> Floats:
        sums = power_sums(*self._cells(), self._scaled(weights), self.n_levels * len(self.anchors))
        return np.tensordot(sums.reshape(self.n_levels, -1, 4), self.pieces).ravel()


class SplineMatrix(Matrix):
    """The `Matrix` of the columns `plain`, and then of `splines`. Reading `dense` forms them in all its rows."""

    is_formed = False
    plain: Matrix
    splines: tuple[SplineColumns, ...]

    def __init__(self, plain: Matrix, splines: tuple[SplineColumns, ...]) -> None:
        vars(self).update(plain=plain, splines=splines, indicators=plain.indicators, watch=None)

    @property
    def dense(self) -> Floats:
        return self._formed(1.0)

    def _formed(self, factors: Array) -> Floats:
        out, start = np.empty((len(self), len(self.dense_columns))), self.plain.dense.shape[1]
        np.multiply(self.plain.dense.T, factors, out=out.T[:start])
        for spline in self.splines:
            spline.fill(out[:, start : (start := start + spline.width)], factors)
        return out

    def __len__(self) -> int:
        return len(self.plain)

    @cached_property
    def width(self) -> int:
        return self.plain.width + sum(spline.width for spline in self.splines)

    @property
    def n_stored(self) -> int:
        return self.plain.n_stored + len(self.splines)

    def __getitem__(self, rows: Any) -> SplineMatrix:
        return SplineMatrix(self.plain[rows], tuple(spline[rows] for spline in self.splines))

    @property
    def first_row(self) -> Array:
        return self[:1].dense[0]

    def leading(self, width: int) -> Matrix:
        return self.plain.leading(width)

    def _runs(self, longest: int = 0) -> Iterator[tuple[slice, SplineMatrix]]:
        longest = longest or max(_CELLS // len(self.dense_columns), _FEWEST_ROWS)
        step = -(-len(self) // -(-len(self) // longest)) if len(self) > longest else longest
        for some in (slice(start, start + step) for start in range(0, max(len(self), 1), step)):
            yield some, self if step >= len(self) else self[some]

    def _by_row(self, function: Callable[[Matrix], Floats]) -> Floats:
        return np.concatenate([function(Matrix(run.dense, run.indicators)) for _, run in self._runs()])

    def times(self, coef: Floats) -> Array:
        if coef.ndim > 1:
            return self._by_row(lambda run: run.times(coef))
        product = self.plain.times(coef[: self.plain.width])
        for some, run in self._runs(BLOCK_SIZES[-1]) if coef[self.plain.width :].any() else ():
            start = self.plain.width
            for spline in run.splines:
                product[some] += spline.times(coef[start : (start := start + spline.width)])
        return product

    def weighted_sum(self, weights: Array) -> Floats:
        runs = self._runs(BLOCK_SIZES[-1])
        sums = sum(np.concatenate([each.weighted_sum(weights[some]) for each in run.splines]) for some, run in runs)
        return np.append(self.plain.weighted_sum(weights), sums)

    def gram(self, weights: Array | None = None, other: Matrix | None = None) -> Floats:
        is_own, total = other is None or other is self, np.zeros(())
        is_rooted = is_own and not self.indicators and (weights is None or weights.min(initial=0) >= 0)
        for some, run in self._runs():
            own = None if weights is None else weights[some]
            if is_rooted:  # the weights cost nothing more while the columns are formed
                total = total + Matrix(run._formed(1.0 if own is None else np.sqrt(own))).gram()
            else:
                right = None if other is None or is_own else Matrix((part := other[some]).dense, part.indicators)
                total = total + Matrix(run.dense, run.indicators).gram(own, right)
        return total

    def quadratic_forms(self, square: Floats) -> Floats:
        if self.indicators:
            return self._by_row(lambda run: run.quadratic_forms(square))
        return self._by_row(lambda run: np.einsum("ij,ij->i", run.dense.dot(square), run.dense))
