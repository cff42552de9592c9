"""A regression's predictors with their absorbed effects, which follow theta."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.errors import Unavailable
from likreg.likelihood.absorbed.factors import gathered
from likreg.likelihood.observations import group_adder
from likreg.likelihood.regression.predictors import Predictors
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.threads import BLOCK_SIZES, in_parallel
from likreg.sources.memory import cut

T = TypeVar("T")

_SUMMED_ROWS = 16 * BLOCK_SIZES[-1]  # the fewest rows whose scores are summed by cluster at once


def blocks_of(rows: Rows, size: int) -> list[tuple[Rows, slice]]:
    """Each block, and where it lies among the rows."""
    return [(block, slice(k * size, (k + 1) * size)) for k, block in enumerate(cut(rows, size))]


def by_block(function: Callable[[Rows, slice], T], rows: Rows, size: int = BLOCK_SIZES[-1]) -> list[T]:
    """`function` of each of the `blocks_of` the rows, in threads."""
    return in_parallel(lambda block: function(*block), blocks_of(rows, size))


class Unsolved(Predictors):
    """The predictors of an `Absorbed` likelihood. They lack the effects, so any value of theirs would be wrong."""

    are_separate = False

    def at(self, rows: Rows, theta: Floats) -> list[Array]:
        raise Unavailable("This is not available with absorbed effects. Write their factors as + factor(g) for it.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Profiled(Predictors):
    """eta = Xb + Zu, with u at its maximum given theta: exactly at one point, and to first order around it.

    So a main predictor's design is X - ZA, and sums over rows give the profile likelihood's score and information.
    That is the theorem of Frisch, Waugh and Lovell, under the weights W.

    Attributes:
        theta: The point.
        effects: u, (q, levels).
        slopes: A = (Z'WZ)^-1 Z'WX, by which u falls as each working coordinate rises, (q, levels, size).
        spans: Each factor's levels.
    """

    theta: Floats = field(repr=False)
    effects: Floats
    slopes: Floats
    spans: list[slice]
    are_separate = False

    @cached_property
    def moved(self) -> list[int]:
        """The predictors that have effects."""
        return [k for k, predictor in enumerate(self.each) if predictor.parameter.main]

    def following(self, theta: Floats) -> Profiled:
        """The same function, about another point."""
        if not (change := self._change(theta)).any():
            return self
        return replace(self, theta=theta.copy(), effects=self.effects - self.slopes @ change)

    def moved_by(self, change: Floats, step: Array = 0.0) -> Profiled:
        """After a change in theta, which the effects follow, and a step of their own."""
        return replace(self, theta=self.theta + change, effects=self.effects - self.slopes @ change + step)

    def _change(self, theta: Floats) -> Floats:
        """Coordinates that move no effect stay out of it, as log S can be infinite."""
        return np.subtract(theta, self.theta, out=np.zeros(len(theta)), where=self._moves_effects)

    @cached_property
    def _moves_effects(self) -> Array:
        each = np.moveaxis(self.slopes, -1, 0)
        return np.array([bool(own.flat[0] or own.any()) for own in each], bool)  # the first entry mostly spares a pass

    def at(self, rows: Rows, theta: Floats) -> list[Array]:
        etas, change = super().at(rows, theta), self._change(theta)
        for k, effects, slopes in zip(self.moved, self.effects, self.slopes, strict=True):
            etas[k] = etas[k] + gathered(effects, self.spans, rows.absorbed)
            if change.any():
                etas[k] -= gathered(slopes, self.spans, rows.absorbed) @ change
        return etas

    def design(self, rows: Rows, k: int) -> tuple[slice, Floats]:
        """The coordinates that move predictor k, and its derivatives in them, (n, width)."""
        predictor = self.each[k]
        if k not in self.moved:
            return predictor.span, predictor.columns(rows)
        columns = gathered(self.slopes[self.moved.index(k)], self.spans, rows.absorbed)
        np.negative(columns, out=columns)
        columns[:, predictor.span] += predictor.columns(rows)
        return slice(None), columns

    def score(self, rows: Rows, gradient: Array) -> Floats:
        score = np.zeros(self.size)
        for k, own in enumerate(gradient):
            span, columns = self.design(rows, k)
            score[span] += np.dot(own if rows.freq is None else own * rows.freq, columns)
        return score

    def curvature(self, rows: Rows, weights: Array) -> Floats:
        designs, curvature = [self.design(rows, k) for k in range(len(self.each))], np.zeros((self.size, self.size))
        for j, k in combinations_with_replacement(range(len(designs)), 2):
            (down, left), (across, right) = designs[j], designs[k]
            own = weights[j, k] if rows.freq is None else weights[j, k] * rows.freq
            block = np.dot(np.multiply(left.T, own, order="C"), right)
            curvature[down, across] += block
            if j < k:
                curvature[across, down] += block.T
        return curvature

    def covariances(self, rows: Rows, matrix: Floats, which: Sequence[int]) -> Floats:
        designs = [self.design(rows, k) for k in which]
        return np.array([[np.einsum("ij,ij->i", x @ matrix[j, k], z) for k, z in designs] for j, x in designs])

    def row_scores(self, rows: Rows, gradient: Array) -> Floats:
        scores = np.zeros((len(rows), self.size))
        for k, own in enumerate(np.asarray(gradient)):
            span, columns = self.design(rows, k)
            scores[:, span] += columns * own[:, None]
        return scores


@dataclass(frozen=True, eq=False)
class ProfiledScores:
    """The `ScoreBlock` of all rows at once, so that clusters as many as the levels are summed only once."""

    rows: Rows
    gradient: Floats
    predictors: Profiled

    def dense(self) -> Floats:
        return self.predictors.row_scores(self.rows, self.gradient)

    def outer(self, factors: Array = 1.0) -> Floats:
        def of_block(rows: Rows, some: slice) -> Floats:
            own, times = self.gradient[:, some], factors[some] if np.ndim(factors) else factors
            return self.predictors.curvature(rows, own * (own * times)[:, None])

        return np.sum(by_block(of_block, self.rows), axis=0)

    def group_sums(self, codes: Array, n_groups: int) -> Floats:
        total, size = np.zeros((n_groups, self.predictors.size)), max(_SUMMED_ROWS, len(codes) // 8)
        for rows, some in blocks_of(self.rows, size):
            part = ProfiledScores(rows, self.gradient[:, some], self.predictors)
            total += group_adder(codes[some], n_groups, rows.counts) @ part._dense_by_blocks()
        return total

    def _dense_by_blocks(self) -> Floats:
        scores = np.empty((len(self.rows), self.predictors.size))

        def fill(rows: Rows, some: slice) -> None:
            scores[some] = self.predictors.row_scores(rows, self.gradient[:, some])

        by_block(fill, self.rows)
        return scores
