"""A design matrix whose factors may be stored as codes: the one place where dense and categorical storage differ."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likreg.numerics.arrays import Array, Floats, is_jax, namespace
from likreg.numerics.checksums import Watch
from likreg.numerics.cross_products import cross_product, product
from likreg.numerics.threads import cached_in_parallel

_CACHED_SHARE = 0.1  # a block keeps its X'X, which must be small beside what it stores of its rows
_MIN_CACHED_ROWS = 1000  # with fewer, testing the weights costs as much as the product


@dataclass(frozen=True, eq=False)
class Indicator:
    """The columns `start` to `start + width` of one term, of which a row has at most one that is not zero.

    Attributes:
        codes: That column, or `width` for none.
        values: Its value, where numbers multiply the dummies; None if it is always one.
    """

    codes: NDArray[np.integer]
    start: int
    width: int
    values: Floats | None = None

    def __getitem__(self, rows: Any) -> Indicator:
        return Indicator(self.codes[rows], self.start, self.width, None if self.values is None else self.values[rows])

    def times(self, factors: Array) -> Array:
        """Each row's value times its factor."""
        return factors if self.values is None else self.values * factors

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    def crossed(self, other: Indicator, weights: Floats) -> Floats:
        """The weighted cross-tabulation of two terms, of shape (width, other.width)."""
        cells = self.codes.astype(np.intp) * (other.width + 1) + other.codes
        table = np.bincount(cells, self.times(other.times(weights)), (self.width + 1) * (other.width + 1))
        return table.reshape(self.width + 1, -1)[:-1, :-1]


@dataclass(frozen=True, eq=False)
class Matrix:
    """A matrix X of n rows and `width` columns.

    Attributes:
        dense: Shape (n, d), in NumPy or on a JAX device. These fill, in order, the columns that the indicators leave.
        indicators: The terms that are stored as one code a row, in place of their dummy columns.
        watch: The test that `dense` is unchanged, where it is the user's own array. A slice has none.
    """

    dense: Array
    indicators: tuple[Indicator, ...] = ()
    watch: Watch | None = None
    is_formed = True  # whether `dense` is stored, and so costs nothing to read

    def __len__(self) -> int:
        return len(self.dense)

    @cached_property
    def width(self) -> int:
        return self.dense.shape[1] + sum(indicator.width for indicator in self.indicators)

    @cached_property
    def dense_columns(self) -> NDArray[np.intp]:
        """The position in X of each dense column."""
        is_dense = np.ones(self.width, dtype=bool)
        for indicator in self.indicators:
            is_dense[indicator.columns] = False
        return np.flatnonzero(is_dense)

    @property
    def n_stored(self) -> int:
        """The numbers that it keeps for a row."""
        return self.dense.shape[1] + sum(1 + (i.values is not None) for i in self.indicators)

    @property
    def first_row(self) -> Array:
        """Of the dense columns."""
        return self.dense[0]

    def leading(self, width: int) -> Matrix:
        """Its first columns, which include all the indicators."""
        return Matrix(self.dense[:, : self.dense.shape[1] - self.width + width], self.indicators)

    def __getitem__(self, rows: Any) -> Matrix:
        dense, by_position = self.dense, isinstance(rows, np.ndarray) and rows.dtype.kind == "i"
        if by_position and isinstance(dense, np.ndarray) and dense.flags.forc:  # `take` copies any other layout whole
            dense = dense.take(rows, axis=0) if dense.flags.c_contiguous else dense.T.take(rows, axis=1).T
        else:
            dense = dense[rows]
        return Matrix(dense, tuple(indicator[rows] for indicator in self.indicators))

    @staticmethod
    def stack(matrices: Sequence[Matrix]) -> Matrix:
        """The rows of several matrices with the same columns, in order."""
        terms = zip(*(matrix.indicators for matrix in matrices), strict=True)
        return Matrix(np.concatenate([matrix.dense for matrix in matrices]), tuple(map(_stacked, terms)))

    def with_constant(self) -> Matrix:
        """A column of ones, and then these."""
        moved = tuple(replace(i, start=i.start + 1) for i in self.indicators)
        return Matrix(np.column_stack([np.ones(len(self)), self.dense]), moved)

    @property
    def is_dummy(self) -> NDArray[np.bool_]:
        """Which columns are stored as codes alone, and so are surely 0 or 1."""
        is_dummy = np.zeros(self.width, dtype=bool)
        for indicator in self.indicators:
            is_dummy[indicator.columns] = indicator.values is None
        return is_dummy

    def squared(self) -> Matrix:
        """The square of each entry."""
        indicators = tuple(replace(i, values=i.times(i.values)) for i in self.indicators)
        return Matrix(np.square(np.asarray(self.dense)), indicators)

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
            full[rows, indicator.start + indicator.codes[rows].astype(np.intp)] = indicator[rows].times(1.0)
        return full

    def as_sparse(self) -> Any:
        """Every column, as a SciPy CSR array."""
        from scipy.sparse import csr_array

        places = [np.broadcast_to(self.dense_columns, self.dense.shape)]
        places += [i.start + np.minimum(i.codes, i.width - 1).astype(np.intp) for i in self.indicators]
        values = np.column_stack([self.dense, *(i.times(i.codes < i.width) for i in self.indicators)])
        starts = np.arange(len(self) + 1) * values.shape[1]
        return csr_array((values.ravel(), np.column_stack(places).ravel(), starts), shape=(len(self), self.width))

    @cached_in_parallel
    def _one_hot(self) -> Any:
        """The indicators as a sparse matrix, whose one extra column takes the rows that have none."""
        from scipy.sparse import csr_array

        n, count = len(self), len(self.indicators)
        columns = np.empty((n, count), dtype=np.int32)
        for k, i in enumerate(self.indicators):
            columns[:, k] = np.append(np.arange(i.start, i.start + i.width), self.width).astype(np.int32).take(i.codes)
        starts = np.arange(0, n * count + 1, count, dtype=np.int32)
        values = _ones(n * count)
        if any(i.values is not None for i in self.indicators):
            values = np.column_stack([i.times(values[:n]) for i in self.indicators]).ravel()
        return csr_array((values, columns.ravel(), starts), shape=(n, self.width + 1))

    def times(self, coef: Floats) -> Array:
        """X b, for a vector or a matrix b."""
        if not self.indicators:
            return self.dense @ coef
        padded = np.concatenate([coef, np.zeros((1, *coef.shape[1:]))])
        own = coef[self.dense_columns]
        of_codes = self._one_hot @ padded
        return of_codes + (self.dense @ own if len(own) != 1 else np.multiply.outer(self.dense[:, 0], own[0]))

    def weighted_sum(self, weights: Array) -> Floats:
        """X'w."""
        if not self.indicators:
            return np.asarray(product(weights, self.dense))
        total = (self._one_hot.T @ np.asarray(weights))[:-1]
        total[self.dense_columns] = weights @ self.dense
        return total

    def gram(self, weights: Array | None = None, other: Matrix | None = None) -> Floats:
        """X' diag(w) Z, where Z is X unless `other` is given."""
        other, n = self if other is None else other, len(self)
        is_kept = other is self and n > _MIN_CACHED_ROWS and self.width**2 <= n * max(1, _CACHED_SHARE * self.n_stored)
        if is_kept and (weights is None or (weights[0] == weights[-1] and weights.min() == weights.max())):
            # As at a GLM's start, and in a linear model at every step.
            return self._unweighted_gram * (1.0 if weights is None else float(weights[0]))
        return self._gram(weights, other)

    def _gram(self, weights: Array | None, other: Matrix) -> Floats:
        dense = np.asarray(cross_product(self.dense, weights, other.dense))
        if not (self.indicators or other.indicators):
            return dense
        weights = np.ones(len(self)) if weights is None else np.asarray(weights)
        gram = np.zeros((self.width, other.width))
        if self.indicators:
            totals, gram[:, other.dense_columns] = self._group_sums(other.dense, weights)
        if other is self:
            gram[self.dense_columns] = gram[:, self.dense_columns].T
            for i in self.indicators:
                if i.values is not None:
                    totals[i.columns] = np.bincount(i.codes, i.times(i.times(weights)), i.width + 1)[:-1]
            np.fill_diagonal(gram, totals)
            for left, right in itertools.combinations(self.indicators, 2):
                gram[left.columns, right.columns] = left.crossed(right, weights)
                gram[right.columns, left.columns] = gram[left.columns, right.columns].T
        elif other.indicators:
            gram[self.dense_columns] = other._group_sums(self.dense, weights)[1].T
            for left, right in itertools.product(self.indicators, other.indicators):
                gram[left.columns, right.columns] = left.crossed(right, weights)
        gram[np.ix_(self.dense_columns, other.dense_columns)] = dense
        return gram

    def quadratic_forms(self, square: Floats) -> Floats:
        """x' square x for each row x."""
        dense, columns = np.asarray(self.dense), self.dense_columns
        if not self.indicators:
            return np.einsum("ji,ji->i", square @ dense.T, dense.T)
        forms = np.einsum("ij,ij->i", self.times(square[:, columns]), dense)
        padded = np.pad(square, (0, 1))
        hot = [np.where(i.codes < i.width, i.start + i.codes.astype(np.intp), self.width) for i in self.indicators]
        for own, left in zip(self.indicators, hot, strict=True):
            among = sum(other.times(padded[left, right]) for other, right in zip(self.indicators, hot, strict=True))
            forms += own.times(np.einsum("ji,ij->i", padded[columns][:, left], dense) + among)
        return forms

    @cached_in_parallel
    def _unweighted_gram(self) -> Floats:
        return self._gram(None, self)

    def _group_sums(self, dense: Array, weights: Floats) -> tuple[Floats, Floats]:
        """For each indicator column, the sum of the weights and of the weighted dense columns, in one sweep."""
        if is_jax(dense):
            return self._group_sums_on_device(dense, weights)
        weighted = np.empty((len(self), dense.shape[1] + 1))
        weighted[:, 0] = weights
        np.multiply(dense.T, weights, out=weighted.T[1:])
        sums = (self._one_hot.T @ weighted)[:-1]
        return sums[:, 0], sums[:, 1:]

    def _group_sums_on_device(self, dense: Array, weights: Floats) -> tuple[Floats, Floats]:
        """The codes go to the dense columns, which are many times their size."""
        xp, sums = namespace(dense), np.zeros((self.width, dense.shape[1]))
        for i in self.indicators:
            weighted = dense * i.times(weights)[:, None]
            sums[i.columns] = xp.zeros((i.width + 1, dense.shape[1])).at[i.codes].add(weighted)[:-1]
        return (self._one_hot.T @ weights)[:-1], sums


def _stacked(parts: Sequence[Indicator]) -> Indicator:
    values = None if parts[0].values is None else np.concatenate([part.times(1.0) for part in parts])
    return replace(parts[0], codes=np.concatenate([part.codes for part in parts]), values=values)


@lru_cache(maxsize=4)
def _ones(size: int) -> Floats:
    return np.ones(size)
