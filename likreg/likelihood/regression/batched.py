"""A regression's rows laid out so that a whole batch's sums are a few matrix products."""

from __future__ import annotations

from functools import cached_property
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from likreg.likelihood import batch
from likreg.likelihood.batch import Batch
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
        self.columns = rows.numpy_columns
        with float64():
            self.designs = [predictor.columns(rows) for predictor in self.predictors]
        offsets = [None if p.formula is None else rows.offsets[p.formula] for p in self.predictors]
        self.offsets = [None if offset is None else np.asarray(offset) for offset in offsets]
        self.pairs = list(combinations_with_replacement(range(len(self.predictors)), 2))

    def of(self, batch: Batch) -> BatchedDesign:
        """With the batch's own designs and columns, if it has any."""
        return RandomDesigns(self, batch) if batch.arrays else self

    def etas(self, theta: Floats) -> list[Floats]:
        """Each predictor, (replicates, rows), or (replicates, 1) for a constant."""
        etas = []
        for k, (predictor, offset) in enumerate(zip(self.predictors, self.offsets, strict=True)):
            eta = theta[:, predictor.span] if predictor.formula is None else self.times(k, theta[:, predictor.span])
            etas.append(eta if offset is None else eta + offset)
        return etas

    def by_column(self, k: int) -> Floats:
        """Predictor k's columns, each (rows,) or (replicates, rows)."""
        return self.designs[k].T

    def times(self, k: int, coefficients: Floats) -> Floats:
        """Zb of predictor k, for each row of coefficients."""
        return coefficients @ self.designs[k].T

    def transpose_times(self, k: int, weights: Floats) -> Floats:
        """Z'w of predictor k, for each row of weights."""
        return weights @ self.designs[k]

    def gram(self, weights: Floats, j: int = 0, k: int = 0) -> Floats:
        """Z_j' W Z_k of predictors j <= k, for each row of weights."""
        places = self.unpacking[self.predictors[j].span, self.predictors[k].span]
        return (weights @ self.products[self.pairs.index((j, k))])[:, places - places.min(initial=self.size**2)]

    def sums(self, gradient: Floats, hessian: Floats) -> tuple[Floats, Floats]:
        """The scores and informations, from derivatives in the K predictors: (K, replicates, rows) and (K, K, ...)."""
        informations = np.empty((gradient.shape[1], self.size, self.size))
        for j, k in self.pairs:
            left, right, block = self.predictors[j].span, self.predictors[k].span, -self.gram(hessian[j, k], j, k)
            informations[:, left, right], informations[:, right, left] = block, block.transpose(0, 2, 1)
        return np.hstack([self.transpose_times(k, each) for k, each in enumerate(gradient)]), informations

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


class RandomDesigns(BatchedDesign):
    """The same where each replicate has a design of its own. `designs` are then (replicates, size, rows)."""

    def __init__(self, fixed: BatchedDesign, batch: Batch) -> None:
        self.predictors, self.size, self.pairs, self.y = fixed.predictors, fixed.size, fixed.pairs, batch.varying
        self.columns = {name: batch.arrays["column", name] for name in fixed.columns}
        formulas = [predictor.formula for predictor in self.predictors]
        shared = zip(formulas, fixed.designs, strict=True)
        self.designs = [batch.arrays.get(("design", k), design.T[None]) for k, design in shared]
        self.offsets = [batch.arrays.get(("offset", k)) for k in formulas]

    def by_column(self, k: int) -> Floats:
        return self.designs[k].transpose(1, 0, 2)

    def times(self, k: int, coefficients: Floats) -> Floats:
        return (coefficients[:, None] @ self.designs[k])[:, 0]

    def transpose_times(self, k: int, weights: Floats) -> Floats:
        return (self.designs[k] @ weights[:, :, None])[:, :, 0]

    def gram(self, weights: Floats, j: int = 0, k: int = 0) -> Floats:
        return self.designs[j] @ (self.designs[k] * weights[:, None]).transpose(0, 2, 1)

    def quadratic_forms(self, squares: Floats) -> Floats:
        """z' square z for each row z of the first predictor's design."""
        return np.einsum("rjn,rjn->rn", squares @ self.designs[0], self.designs[0])
