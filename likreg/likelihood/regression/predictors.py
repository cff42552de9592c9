"""From coefficients to each row's predictors, and from each row's derivatives back to sums over coefficients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.families.family import Family, Parameter
from likreg.likelihood.regression.preconditioner import Preconditioner
from likreg.numerics.arrays import Array, Floats, float64

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Predictor:
    """One parameter of the family on its link's scale: a formula's `X b + offset`, or else a constant."""

    parameter: Parameter
    span: slice  # its working coordinates
    formula: int | None = None
    basis: Preconditioner | None = None

    def change(self, rows: Rows, step: Floats) -> Array:
        """How the predictor moves with a step (or with each column of `step`) in all working coordinates."""
        if self.formula is None or self.basis is None:
            return step[self.span.start]
        return rows.matrices[self.formula].times(self.basis.coefficients(step[self.span]))

    def at(self, rows: Rows, theta: Floats) -> Array:
        offset = None if self.formula is None else rows.offsets[self.formula]
        return self.change(rows, theta) if offset is None else self.change(rows, theta) + offset

    def columns(self, rows: Rows) -> Floats:
        """The predictor's derivative in its own coordinates, dense."""
        if self.formula is None or self.basis is None:
            return np.ones((len(rows), 1))
        return self.basis.columns(rows.matrices[self.formula])

    def weighted_sum(self, rows: Rows, weights: Array) -> Floats:
        if self.formula is None or self.basis is None:
            return np.array([weights.sum()])
        return self.basis.reduced(rows.matrices[self.formula].weighted_sum(weights))


@dataclass(frozen=True, eq=False)
class Predictors:
    """All of a family's predictors. It holds no data, so it can travel to the rows."""

    family: Family
    each: tuple[Predictor, ...]

    @property
    def size(self) -> int:
        return self.each[-1].span.stop

    @property
    def main(self) -> Predictors:
        """Those that take the main formula."""
        return Predictors(self.family, tuple(p for p in self.each if p.parameter.main))

    def at(self, rows: Rows, theta: Floats) -> list[Array]:
        """Each predictor: a value per row, or one number."""
        return [predictor.at(rows, theta) for predictor in self.each]

    def block_function(self, theta: Floats, per_block: Callable[[Rows, list[Array]], T]) -> Callable[[Rows], T]:
        """`per_block(rows, etas)` as a function of a block, in float64 and without NumPy's warnings."""

        def on_block(rows: Rows) -> T:
            with float64(), np.errstate(all="ignore"):
                return per_block(rows, self.at(rows, theta))

        return on_block

    def score(self, rows: Rows, gradient: Array) -> Floats:
        """The sum of X'g, from derivatives (K, n) in the predictors."""
        gradient = gradient if rows.freq is None else gradient * rows.freq
        return np.concatenate([predictor.weighted_sum(rows, gradient[k]) for k, predictor in enumerate(self.each)])

    def curvature(self, rows: Rows, weights: Array) -> Floats:
        """The sum of X'WX, from symmetric weights (K, K, n) on the predictors."""
        weights = weights if rows.freq is None else weights * rows.freq
        bases = {p.formula: p.basis for p in self.each if p.formula is not None and p.basis is not None}
        mixed = {formula: basis.mixed(rows.matrices[formula]) for formula, basis in bases.items()}
        total = np.empty((self.size, self.size))
        for j, left in enumerate(self.each):
            for k, right in enumerate(self.each[j:], j):
                if right.formula is None:
                    block = left.weighted_sum(rows, weights[j, k])[:, None]
                elif left.formula is None:
                    block = right.weighted_sum(rows, weights[j, k])[None, :]
                else:
                    gram = mixed[left.formula].gram(weights[j, k], mixed[right.formula])
                    block = bases[left.formula].finished(gram, bases[right.formula])
                if len(self.each) == 1:
                    return block
                total[left.span, right.span], total[right.span, left.span] = block, block.T
        return total

    def row_scores(self, rows: Rows, gradient: Array) -> Floats:
        """One observation's score for each row, (n, size), dense."""
        return np.hstack([p.columns(rows) * np.asarray(gradient[k])[:, None] for k, p in enumerate(self.each)])
