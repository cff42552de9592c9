"""Each observation's score, block by block: what every sandwich is made of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import has_closed_form, row_gradients
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.preconditioner import Preconditioner
from likreg.likelihood.regression.predictors import Predictor, Predictors
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.reductions import Merge, add
from likreg.sources.memory import MemorySource
from likreg.sources.protocol import Remote, Source

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Block:
    """The scores of some rows, as their designs and their derivatives (K, n) in the predictors."""

    rows: Rows
    etas: list[Array]
    gradient: Floats
    predictors: Predictors

    def outer(self, weights: Array = 1.0) -> Floats:
        """The sum of the scores' outer products."""
        return self.predictors.curvature(self.rows, self.gradient * (self.gradient * weights)[:, None])

    def dense(self) -> Floats:
        return self.predictors.row_scores(self.rows, self.gradient)


@dataclass(frozen=True, eq=False)
class Scores:
    """`source.sum(block_function(per_block))` adds up `per_block` over the blocks of scores."""

    source: Source
    block_function: Callable[[Callable[[Block], Any]], Callable[[Rows], Any]]

    def sum(self, per_block: Callable[[Block], T]) -> T:
        return self.source.sum(self.block_function(per_block))

    def remote_sum(self, per_block: Callable[[Block], T], merge: Merge = add) -> Remote[T]:
        return self.source.remote_sum(self.block_function(per_block), merge)

    def per_row(self, per_block: Callable[[Block], Array]) -> Array:
        return self.source.per_row(self.block_function(per_block))


def scores_of(estimate: Estimate, theta: Floats | None = None) -> Scores:
    """The scores at `theta`, by default the estimate."""
    likelihood, at = estimate.likelihood, estimate.theta if theta is None else theta
    if not isinstance(likelihood, Regression):
        return _as_design(likelihood.row_scores(at), likelihood.counts)
    predictors, gradient = likelihood.predictors, _gradient(estimate, likelihood)

    def block_function(per_block: Callable[[Block], T]) -> Callable[[Rows], T]:
        return likelihood.block_function(
            at, lambda rows, etas: per_block(Block(rows, etas, gradient(rows, etas), predictors))
        )

    return Scores(likelihood.source, block_function)


def _gradient(estimate: Estimate, likelihood: Regression) -> Callable[[Rows, list[Array]], Floats]:
    if has_closed_form(estimate):
        return row_gradients(estimate)
    # On few rows the Hessian costs less than compiling a kernel without it.
    kernel, orders = likelihood.kernel, (1,) if likelihood.is_large else (0, 1, 2)
    return lambda rows, etas: np.asarray(kernel(rows.y, etas, rows.columns, orders)[orders.index(1)])


def _as_design(scores: Floats, counts: Array) -> Scores:
    """A free-form likelihood's scores, as the design of one predictor whose derivative is one."""
    n, size = scores.shape
    freq = np.asarray(counts) if np.ndim(counts) else None
    rows = Rows(None, (Matrix(scores),), (None,), freq=freq, position=np.arange(n))
    only = Predictor(cast(Any, None), slice(0, size), 0, Preconditioner(np.eye(size), None, np.ones(size)))
    predictors = Predictors(cast(Any, None), (only,))
    return Scores(
        MemorySource(rows),
        lambda per_block: lambda some: per_block(Block(some, [], np.ones((1, len(some))), predictors)),
    )
