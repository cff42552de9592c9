"""Cholesky's factorisation of a matrix H whose rows and columns are the levels of grouping factors.

The first factor's part of H is block-diagonal, so it is eliminated in time linear in its levels (Bates, Alday and
Kokandakar, 2025). What remains is dense within each set of levels that rows connect: one large block for crossed
factors, and many small ones for nested factors.

A vector has each factor's entries in turn, effect by effect. A matrix is held as `Blocks`, at the cells alone: the
pairs of levels that share a row.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from likreg.numerics.arrays import Array, Floats
from likreg.numerics.threads import in_parallel

Blocks = dict[tuple[int, int], Floats]  # for factors f <= g, the entries at their cells, (effects, effects, cells)

_DENSE_CELLS = 40_000  # up to this size, dense products cost less than setting up sparse ones
_CHUNK_CELLS = 1 << 18  # of a dense product that is only sampled: 2 MB, which stays in the cache


class Cells(NamedTuple):
    """The pairs of two factors' levels that occur together: each row's pair, and each pair's two levels."""

    of_row: Array
    left: Any
    right: Any
    size: int


class Pattern:
    """Where H has entries, which depends on the rows' levels alone.

    Args:
        codes: For each factor, each row's level, (n,).
        shapes: For each factor, its numbers of effects a level and of levels.

    Attributes:
        spans: Each factor's entries in a vector.
        cells: For each pair of factors f <= g.
        remainder: The number and the size of the dense blocks that are left after the first factor.
    """

    def __init__(self, codes: Sequence[Array], shapes: Sequence[tuple[int, int]]) -> None:
        self.shapes = list(shapes)
        ends = np.cumsum([0, *(q * levels for q, levels in shapes)]).tolist()
        self.spans, self.size = [slice(*pair) for pair in zip(ends, ends[1:], strict=False)], ends[-1]
        self.cells = {(f, f): Cells(codes[f], slice(None), slice(None), shapes[f][1]) for f in range(len(codes))}
        for f, g in combinations(range(len(codes)), 2):
            of_row, pairs = pd.factorize(codes[f].astype(np.int64) * shapes[g][1] + codes[g])
            self.cells[f, g] = Cells(of_row, pairs // shapes[g][1], pairs % shapes[g][1], len(pairs))
        self.remainder = (0, 0)
        if len(codes) > 1:
            self._place_remainder()

    def split(self, vector: Floats) -> list[Floats]:
        """Views of each factor's entries, (effects, levels, ...)."""
        pairs = zip(self.spans, self.shapes, strict=True)
        return [vector[span].reshape(*shape, *vector.shape[1:]) for span, shape in pairs]

    def outer(self, columns: Floats) -> Blocks:
        """FF' at the cells, for F of shape (size, r)."""
        each = self.split(columns)
        return {
            (f, g): np.einsum("acr,bcr->abc", each[f][:, cells.left], each[g][:, cells.right])
            for (f, g), cells in self.cells.items()
        }

    @cached_property
    def components(self) -> list[Array]:
        """For each factor, each level's number among the sets of levels that rows connect."""
        from scipy.sparse.csgraph import connected_components

        if len(self.shapes) < 2:
            return [np.arange(levels) for _, levels in self.shapes]
        starts = np.cumsum([0, *(levels for _, levels in self.shapes)])
        edges = [(self.cells[0, g].left, self.cells[0, g].right + starts[g]) for g in range(1, len(self.shapes))]
        left, right = np.concatenate(edges, axis=1)
        graph = sparse.coo_array((np.ones(len(left), np.int8), (left, right)), shape=(starts[-1],) * 2)
        return np.split(connected_components(graph, directed=False)[1], starts[1:-1])

    def _place_remainder(self) -> None:
        """Give each later entry its place in a stack of equal blocks: one a component, or one for all if smaller."""
        block = np.concatenate([np.tile(c, q) for c, (q, _) in zip(self.components[1:], self.shapes[1:], strict=True)])
        sizes = np.bincount(block)
        if len(sizes) * int(sizes.max()) ** 2 >= len(block) ** 2:
            block, sizes = np.zeros_like(block), np.array([len(block)])
        self.remainder = len(sizes), int(sizes.max())
        order, self.places = np.argsort(block, kind="stable"), np.empty(len(block), np.intp)
        self.places[order] = np.arange(len(block)) + (self.remainder[1] - sizes).cumsum()[block[order]]
        self.places -= (self.remainder[1] - sizes)[block]

    @cached_property
    def positions(self) -> dict[tuple[int, int], tuple[Array, Array]]:
        """The row and column of every entry outside the first factor's block, the later factors' being `places`."""
        own = self.split(np.concatenate([np.arange(self.spans[0].stop), self.places]))
        return {
            (f, g): tuple(np.broadcast_arrays(own[f][:, None, cells.left], own[g][None, :, cells.right]))
            for (f, g), cells in self.cells.items()
            if g
        }

    @cached_property
    def border(self) -> tuple[Array, Array, Array, Array]:
        """The entries between the first factor and the others, by row: their order, rows, columns and row starts."""
        pairs = [self.positions[0, g] for g in range(1, len(self.shapes))]
        rows, columns = (np.concatenate([each.ravel() for each in side]) for side in zip(*pairs, strict=True))
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(self.spans[0].stop + 1))
        return order, rows[order], columns[order].astype(np.int32), starts.astype(np.int32)


def inverse_roots(blocks: Floats) -> Floats:
    """L^-1 for each block A = LL', (q, q, ...). It is NaN where A is not positive definite."""
    lower, inverse = dict[tuple[int, int], Floats](), np.zeros(blocks.shape)
    for j in range(len(blocks)):
        for k in range(j + 1):
            left = blocks[j, k] - sum(lower[j, m] * lower[k, m] for m in range(k)) if k else blocks[j, k]
            lower[j, k] = left * inverse[k, k] if k < j else np.sqrt(left)
        inverse[j, j] = 1 / lower[j, j]
        for k in range(j):
            inverse[j, k] = sum(lower[j, m] * inverse[m, k] for m in range(k, j)) * -inverse[j, j]
    return inverse


def times(left: Floats, right: Floats) -> Floats:
    """The product of two stacks of small matrices, whose first two axes are their rows and columns."""
    return left * right if left.shape[1] == 1 else np.einsum("ab...,bc...->ac...", left, right)


class BlockCholesky:
    """H = [[A, B], [B', D]], factorised as A = LL' and the Schur complement S = D - B'A^-1 B.

    Attributes:
        root: L^-1 at each level of the first factor, (q, q, levels).
        logdet: log det H; NaN unless H is positive definite.
    """

    def __init__(self, pattern: Pattern, blocks: Blocks) -> None:
        self.pattern, self.root = pattern, inverse_roots(blocks[0, 0]) if blocks else np.zeros((0, 0, 0))
        self.logdet = -2 * float(np.log(np.einsum("aal->al", self.root)).sum())
        count, size = pattern.remainder
        if not count or np.isnan(self.logdet):
            return
        others = range(1, len(pattern.shapes))
        self._reduced = [times(self.root[:, :, pattern.cells[0, g].left], blocks[0, g]) for g in others]  # L^-1 B
        order, rows, columns, starts = pattern.border
        entries, height = np.concatenate([each.ravel() for each in self._reduced])[order], len(starts) - 1
        if count == 1 and height * size <= max(_DENSE_CELLS, 3 * len(entries)):
            self._border: Any = np.zeros((height, size))
            self._border[rows, columns] = entries
            schur = -(self._border.T @ self._border)
        else:
            self._border = local = sparse.csr_array((entries, columns, starts), shape=(height, count * size))
            if count > 1:
                local = sparse.csr_array((entries, columns % size, starts), shape=(height, size))
            schur = (-self._border.T.tocsr() @ local).toarray()
        for (f, g), (down, across) in pattern.positions.items():
            if f:
                schur[down, across % size] += blocks[f, g]
            if 0 < f < g:
                schur[across, down % size] += blocks[f, g]
        padding = np.delete(np.arange(count * size), pattern.places)
        schur[padding, padding % size] = 1.0
        self._factorise(schur.reshape(count, size, size))

    def _factorise(self, schur: Floats) -> None:
        if len(schur) == 1:
            factor, failed = lapack.dpotrf(schur[0].T, lower=True, overwrite_a=True)
            self._factor = factor[None]
        else:
            try:
                self._factor, failed = np.linalg.cholesky(schur), 0
            except np.linalg.LinAlgError:
                failed = 1
        self.logdet += np.nan if failed else 2 * float(np.log(self._factor.diagonal(0, 1, 2)).sum())

    @cached_property
    def _inverse(self) -> Floats:
        """S^-1, with its blocks one above another."""
        if len(self._factor) == 1:
            lower = lapack.dpotri(self._factor[0], lower=True)[0]
            full = np.add(lower, lower.T, order="C")
            np.fill_diagonal(full, lower.diagonal())
            return full
        root = np.linalg.inv(self._factor)
        return (root.transpose(0, 2, 1) @ root).reshape(-1, self._factor.shape[1])

    def solve(self, right: Floats) -> Floats:
        """H^-1 b, for b of shape (size,) or (size, r)."""
        if not right.size:
            return right
        pattern, columns = self.pattern, right.reshape(len(right), -1)
        first = self._by_level(self.root, columns[pattern.spans[0]])
        count, size = pattern.remainder
        if not count:
            return self._by_level(self.root.swapaxes(0, 1), first).reshape(right.shape)
        rest = -(self._border.T @ first)
        rest[pattern.places] += columns[len(first) :]
        if count == 1:
            rest = lapack.dpotrs(self._factor[0], rest, lower=True)[0]
        else:
            rest = (self._inverse.reshape(count, size, size) @ rest.reshape(count, size, -1)).reshape(rest.shape)
        first = self._by_level(self.root.swapaxes(0, 1), first - self._border @ rest)
        return np.concatenate([first, rest[pattern.places]]).reshape(right.shape)

    def draw(self, normals: Floats) -> Floats:
        """A vector with covariance H^-1, from independent standard normals."""
        if not normals.size:
            return normals
        pattern, (count, size) = self.pattern, self.pattern.remainder
        first, rest = normals[pattern.spans[0], None], normals[pattern.spans[0].stop :]
        if count:
            padded = np.zeros(count * size)
            padded[pattern.places] = rest
            padded = (self._factor @ padded.reshape(count, size, 1)).transpose(0, 2, 1)
            padded = (padded @ self._inverse.reshape(count, size, size)).reshape(-1, 1)
            first, rest = first - self._border @ padded, padded[pattern.places, 0]
        return np.concatenate([self._by_level(self.root.swapaxes(0, 1), first)[:, 0], rest])

    @staticmethod
    def _by_level(blocks: Floats, columns: Floats) -> Floats:
        if len(blocks) == 1:
            return columns * blocks.reshape(-1, 1)
        return np.einsum("abl,blr->alr", blocks, columns.reshape(*blocks.shape[1:], -1)).reshape(columns.shape)

    @cached_property
    def selected_inverse(self) -> Blocks:
        """H^-1 at the cells."""
        pattern, root, upper = self.pattern, self.root, self.root.swapaxes(0, 1)
        count, size = pattern.remainder
        if not count:
            return {(0, 0): times(upper, root)} if pattern.shapes else {}
        order, rows, columns, starts = pattern.border
        products, step = np.empty(len(order)), max(1, _CHUNK_CELLS // size)  # L^-1 B S^-1

        def sample(low: int) -> None:
            some = slice(starts[low], starts[min(low + step, len(starts) - 1)])
            chunk = self._border[low : low + step] @ whole
            products[order[some]] = chunk.take((rows[some] - low) * size + columns[some] % size)

        whole = self._inverse
        in_parallel(sample, range(0, len(starts) - 1, step))
        inverse = {
            pair: self._inverse[down, across % size] for pair, (down, across) in pattern.positions.items() if pair[0]
        }
        middle = np.repeat(np.eye(len(root))[:, :, None], root.shape[2], axis=2)
        for g, reduced in enumerate(self._reduced, 1):
            product, products = products[: reduced.size].reshape(reduced.shape), products[reduced.size :]
            levels = pattern.cells[0, g].left
            inverse[0, g] = -times(upper[:, :, levels], product)
            middle += sums_by(levels, times(product, reduced.swapaxes(0, 1)), root.shape[2])
        return inverse | {(0, 0): times(upper, times(middle, root))}


def sums_by(codes: Any, values: Floats, count: int) -> Floats:
    """Sums along the last axis within each of `count` codes. A slice for the codes leaves the values as they are."""
    if isinstance(codes, slice):
        return values
    flat = values.reshape(-1, values.shape[-1])
    return np.array([np.bincount(codes, each, count) for each in flat]).reshape(*values.shape[:-1], count)
