"""A regression's rows laid out so that a whole batch's sums are a few matrix products."""

from __future__ import annotations

from functools import cached_property
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from likreg.likelihood import batch
from likreg.numerics.arrays import Array, Floats, float64

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

_MOST_PRODUCTS = 2**22  # rows x pairs of columns, which take 32 MB


def batched_design(likelihood: Regression) -> BatchedDesign | None:
    """None where the rows are too many for a batch to pay."""
    n = len(likelihood.rows())
    is_small = n <= batch.MOST_ROWS and n * likelihood.parameters.size**2 / 2 <= _MOST_PRODUCTS
    return BatchedDesign(likelihood) if is_small else None


class BatchedDesign:
    """A regression's columns and each row's outer products, so that X'WX is one matrix product for a whole batch.

    Attributes:
        designs: Each predictor's dense columns in working coordinates, (rows, its size).
        offsets: Each predictor's offset, (rows,), or None.
        pairs: The pairs (j, k) of predictors with j <= k.
    """

    def __init__(self, likelihood: Regression) -> None:
        rows, self.predictors = likelihood.rows(), likelihood.predictors.each
        self.size, self.y = likelihood.predictors.size, np.asarray(rows.y)
        self.columns = {name: np.asarray(values) for name, values in rows.columns.items()}
        with float64():
            self.designs = [predictor.columns(rows) for predictor in self.predictors]
        offsets = [None if p.formula is None else rows.offsets[p.formula] for p in self.predictors]
        self.offsets = [None if offset is None else np.asarray(offset) for offset in offsets]
        self.pairs = list(combinations_with_replacement(range(len(self.predictors)), 2))

    def etas(self, theta: Floats) -> list[Floats]:
        """Each predictor, (replicates, rows), or (replicates, 1) for a constant."""
        etas = []
        for predictor, design, offset in zip(self.predictors, self.designs, self.offsets, strict=True):
            eta = theta[:, predictor.span] if predictor.formula is None else theta[:, predictor.span] @ design.T
            etas.append(eta if offset is None else eta + offset)
        return etas

    @cached_property
    def _entries(self) -> list[tuple[Array, Array]]:
        """For each pair of predictors, the pairs of their columns in the upper triangle."""
        widths = [design.shape[1] for design in self.designs]
        return [
            np.nonzero(np.triu(np.ones((widths[j], widths[k])), 0 if j == k else -widths[j])) for j, k in self.pairs
        ]

    @cached_property
    def products(self) -> list[Floats]:
        """For each pair of predictors, a matrix that takes weights on the rows to a block of X'WX."""
        pairs = zip(self.pairs, self._entries, strict=True)
        return [self.designs[j][:, left] * self.designs[k][:, right] for (j, k), (left, right) in pairs]

    @cached_property
    def unpacking(self) -> Array:
        """Where each entry of a symmetric matrix stands among the columns of all `products`."""
        places, first = np.empty((self.size, self.size), dtype=np.intp), 0
        for (j, k), (left, right) in zip(self.pairs, self._entries, strict=True):
            left, right = left + self.predictors[j].span.start, right + self.predictors[k].span.start
            places[left, right] = places[right, left] = first + np.arange(len(left))
            first += len(left)
        return places

    def gram(self, weights: Floats) -> Floats:
        """X'WX of the first predictor, for each row of weights."""
        span = self.predictors[0].span
        return (weights @ self.products[0])[:, self.unpacking[span, span]]
