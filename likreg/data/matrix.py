"""A design matrix whose factors may be stored as codes: the one place where dense and categorical storage differ."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likreg.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Indicator:
    """The 0/1 columns `start` to `start + width` of one term. A row's code is its column, or `width` for none."""

    codes: NDArray[np.integer]
    start: int
    width: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    def totals(self, weights: Floats) -> Floats:
        return np.bincount(self.codes, weights, self.width + 1)[:-1]

    def crossed(self, other: Indicator, weights: Floats) -> Floats:
        cells = self.codes.astype(np.intp) * (other.width + 1) + other.codes
        table = np.bincount(cells, weights, (self.width + 1) * (other.width + 1))
        return table.reshape(self.width + 1, -1)[:-1, :-1]

    def group_sums(self, dense: Floats, weights: Floats) -> Floats:
        from scipy.sparse import csc_array

        n = len(weights)
        one_hot = csc_array((weights, self.codes, np.arange(n + 1, dtype=np.int32)), shape=(self.width + 1, n))
        return (one_hot @ dense)[:-1]


@dataclass(frozen=True, eq=False)
class Matrix:
    """Rows by columns. The dense columns fill, in order, the positions that the indicators leave."""

    dense: Array
    indicators: tuple[Indicator, ...] = ()

    def __len__(self) -> int:
        return len(self.dense)

    @cached_property
    def width(self) -> int:
        return self.dense.shape[1] + sum(indicator.width for indicator in self.indicators)

    @cached_property
    def dense_columns(self) -> NDArray[np.intp]:
        is_dense = np.ones(self.width, dtype=bool)
        for indicator in self.indicators:
            is_dense[indicator.columns] = False
        return np.flatnonzero(is_dense)

    def __getitem__(self, rows: Any) -> Matrix:
        return Matrix(self.dense[rows], tuple(Indicator(i.codes[rows], i.start, i.width) for i in self.indicators))

    def column(self, position: int) -> Array:
        return self.times(np.eye(1, self.width, position)[0])

    def to_array(self) -> Array:
        """Every column, dense. Call it on a block, not on all rows of large data."""
        if not self.indicators:
            return self.dense
        full = np.zeros((len(self), self.width), order="F")
        full[:, self.dense_columns] = self.dense
        for indicator in self.indicators:
            rows = np.flatnonzero(indicator.codes < indicator.width)
            full[rows, indicator.start + indicator.codes[rows].astype(np.intp)] = 1.0
        return full

    def times(self, coef: Floats) -> Array:
        """X b, for a vector or a matrix b."""
        if not self.indicators:
            return self.dense @ coef
        product = self.dense @ coef[self.dense_columns]
        for indicator in self.indicators:
            effects = np.concatenate([coef[indicator.columns], np.zeros((1, *coef.shape[1:]))])
            product += effects.take(indicator.codes, axis=0)
        return product

    def weighted_sum(self, weights: Array) -> Floats:
        """X'w."""
        if not self.indicators:
            return np.asarray(weights @ self.dense)
        total = np.empty(self.width)
        total[self.dense_columns] = weights @ self.dense
        for indicator in self.indicators:
            total[indicator.columns] = indicator.totals(weights)
        return total

    def gram(self, weights: Array | None = None, other: Matrix | None = None) -> Floats:
        """X' diag(w) Z, where Z is X unless `other` is given."""
        other = self if other is None else other
        dense = np.asarray(_cross_product(self.dense, weights, other.dense))
        if not (self.indicators or other.indicators):
            return dense
        weights = np.ones(len(self)) if weights is None else weights
        gram = np.zeros((self.width, other.width))
        gram[np.ix_(self.dense_columns, other.dense_columns)] = dense
        for right in other.indicators:
            gram[self.dense_columns, right.columns] = right.group_sums(self.dense, weights).T
        for i, left in enumerate(self.indicators):
            if other is not self:
                gram[left.columns, other.dense_columns] = left.group_sums(other.dense, weights)
                for right in other.indicators:
                    gram[left.columns, right.columns] = left.crossed(right, weights)
                continue
            for right in self.indicators[:i]:
                gram[right.columns, left.columns] = right.crossed(left, weights)
            gram[left.columns, : left.start] = gram[: left.start, left.columns].T
            gram[left.columns, self.dense_columns] = gram[self.dense_columns, left.columns].T
            gram[left.columns, left.columns] = np.diag(left.totals(weights))
        return gram


def _cross_product(left: Array, weights: Array | None, right: Array) -> Array:
    if weights is None:
        return left.T @ right
    if left is right and left.size > 50_000:  # a symmetric product is half the work, when the weights have one sign
        sign = 1 if weights.min() >= 0 else -1 if weights.max() <= 0 else 0
        if sign:
            rooted = left * abs(weights[:, None]) ** 0.5
            return sign * (rooted.T @ rooted)
    return (left.T * weights) @ right
