"""The two costly products of a block Cholesky factorisation, with its border C: C'C, and C S^-1 at C's own entries.

C has the same entries at every step of a fit, so the way to multiply is chosen, and prepared, once. Each of its rows
meets one of the equal diagonal blocks of S. Those are held one above another, and only their upper triangles count.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from likreg.numerics.arrays import Array, Floats
from likreg.numerics.threads import in_parallel

_DENSE_CELLS = 40_000  # up to this size, dense products cost less than setting up sparse ones
_DENSE_SPEED = 150  # multiplications that BLAS does in the time of one pair of entries
_MOST_PAIRS = 1 << 23  # 200 MB
_CHUNK_CELLS = 1 << 18  # of a dense product that is only sampled: 2 MB, which stays in the cache


def border_for(rows: Array, columns: Array, height: int, count: int, size: int) -> Border:
    """The fastest kind for entries at these places, beside `count` blocks of one `size`."""
    lengths = np.bincount(rows)
    pairs = lengths @ (lengths + 1) // 2
    is_dense = height * size <= max(_DENSE_CELLS, 3 * len(rows), min(_DENSE_SPEED * pairs // size, _MOST_PAIRS))
    kind = Dense if count == 1 and is_dense else Paired if pairs <= _MOST_PAIRS else Border
    return kind(rows, columns, height, count, size)


class Border:
    """By sparse products, which need no more memory than the entries."""

    def __init__(self, rows: Array, columns: Array, height: int, count: int, size: int) -> None:
        self.order, self.shape, self.size = np.argsort(rows * (count * size) + columns), (height, count * size), size
        self.rows, self.columns = rows[self.order], columns[self.order]
        self.starts = np.searchsorted(self.rows, np.arange(height + 1))

    def matrix(self, entries: Floats) -> Any:
        """C."""
        return sparse.csr_array((entries[self.order], self.columns, self.starts), self.shape)

    def negative_gram(self, matrix: Any) -> Floats:
        """-C'C."""
        local = sparse.csr_array((-matrix.data, self.columns % self.size, self.starts), (self.shape[0], self.size))
        return (matrix.T.tocsr() @ local).toarray()

    def sampled(self, matrix: Any, inverse: Floats) -> Floats:
        """C S^-1, in the order in which the entries were given."""
        products = np.empty(len(self.order))
        products[self.order] = self._sampled(matrix, inverse)
        return products

    def _sampled(self, matrix: Any, inverse: Floats) -> Floats:
        size, step = self.size, max(1, _CHUNK_CELLS // self.size)
        whole = inverse if len(inverse) > size else np.where(np.tri(size, dtype=bool), inverse.T, inverse)

        def of_chunk(low: int) -> Floats:
            some = slice(self.starts[low], self.starts[min(low + step, self.shape[0])])
            return (matrix[low : low + step] @ whole).take((self.rows[some] - low) * size + self.columns[some] % size)

        return np.concatenate(in_parallel(of_chunk, range(0, self.shape[0], step)))


class Dense(Border):
    """By BLAS."""

    def matrix(self, entries: Floats) -> Floats:
        matrix = np.zeros(self.shape)
        matrix[self.rows, self.columns] = entries[self.order]
        return matrix

    def negative_gram(self, matrix: Floats) -> Floats:
        return -(matrix.T @ matrix)


class Paired(Border):
    """From a list of the pairs of entries that share a row, so that each product is one with a vector."""

    @cached_property
    def _pairs(self) -> tuple[Array, Array, Array]:
        """Each entry's partners, which are itself and the later ones, their places in S, and where its own start."""
        entries = np.arange(len(self.rows))
        counts = self.starts[self.rows + 1] - entries
        starts = np.append(0, np.cumsum(counts))
        partners = np.arange(starts[-1])
        partners -= np.repeat(starts[:-1] - entries, counts)
        places = (self.columns % self.size).take(partners)
        places += np.repeat(self.columns * self.size, counts)
        return partners, places, starts

    def negative_gram(self, matrix: Any) -> Floats:
        (partners, places, starts), entries = self._pairs, matrix.data
        shape = self.shape[1] * self.size, len(entries)
        return sparse.csc_array((entries.take(partners), places, starts), shape) @ -entries

    def _sampled(self, matrix: Any, inverse: Floats) -> Floats:
        (partners, places, starts), entries = self._pairs, matrix.data
        upper = sparse.csr_array((inverse.take(places), partners, starts), (len(entries),) * 2)
        return upper @ entries + upper.T @ entries - upper.data[starts[:-1]] * entries
