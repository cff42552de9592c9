"""Cholesky's factorisation of a matrix H whose rows and columns are the levels of grouping factors.

The first factor's part of H is block-diagonal, so it is eliminated in time linear in its levels (Bates, Alday and
Kokandakar, 2025). What remains is dense within each set of levels that rows connect: one large block for crossed
factors, and many small ones for nested factors.

A vector has each factor's entries in turn, effect by effect. A matrix is held as `Blocks`, at the cells alone: the
pairs of levels that share a row.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from likreg.numerics.arrays import Array, Floats
from likreg.numerics.borders import Border, border_for
from likreg.numerics.groups import spans_of, sums_by
from likreg.numerics.threads import cached_in_parallel, full_blas

Blocks = dict[tuple[int, int], Floats]  # for factors f <= g, the entries at their cells, (effects, effects, cells)

_LARGE = 600  # effects in one dense block, from which its factor and inverse take most of the time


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
        self.shapes, sizes = list(shapes), [q * levels for q, levels in shapes]
        self.spans, self.size = spans_of(sizes), sum(sizes)
        self.cells = {(f, f): Cells(codes[f], slice(None), slice(None), shapes[f][1]) for f in range(len(codes))}
        for f, g in combinations(range(len(codes)), 2):
            of_row, pairs = pd.factorize(codes[f].astype(np.int64) * shapes[g][1] + codes[g])
            self.cells[f, g] = Cells(of_row, pairs // shapes[g][1], pairs % shapes[g][1], len(pairs))
        self.remainder = (0, 0)
        if len(codes) > 1:
            self._place_remainder()

    @property
    def is_mostly_dense(self) -> bool:
        """Whether LAPACK does most of the work. It holds the interpreter's lock, so only its own threads help."""
        return self.remainder[1] >= _LARGE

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

    def _positions(self, pair: tuple[int, int]) -> Sequence[Array]:
        """The row and the column of each entry between two factors, the later factors' being `places`."""
        own, cells = self.split(np.concatenate([np.arange(self.spans[0].stop), self.places])), self.cells[pair]
        return np.broadcast_arrays(own[pair[0]][:, None, cells.left], own[pair[1]][None, :, cells.right])

    @cached_property
    def corner(self) -> dict[tuple[int, int], Array]:
        """Where the entries among the later factors stand in the upper triangles of the flattened stack of blocks."""
        positions, size = {pair: self._positions(pair) for pair in self.cells if pair[0]}, self.remainder[1]
        return {pair: np.minimum(*both) * size + np.maximum(*both) % size for pair, both in positions.items()}

    @cached_property
    def border(self) -> Border:
        """The entries between the first factor and the others."""
        positions = [self._positions((0, g)) for g in range(1, len(self.shapes))]
        rows, columns = (np.concatenate(side, axis=None) for side in zip(*positions, strict=True))
        return border_for(rows, columns, self.spans[0].stop, *self.remainder)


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
        self._reduced = [times(self.root.take(pattern.cells[0, g].left, 2), blocks[0, g]) for g in others]  # L^-1 B
        self._border = pattern.border.matrix(np.concatenate(self._reduced, axis=None))
        schur = pattern.border.negative_gram(self._border).ravel()
        for pair, places in pattern.corner.items():
            schur[places] += blocks[pair]
        padding = np.delete(np.arange(count * size), pattern.places)
        schur[padding * size + padding % size] = 1.0
        self._factorise(schur.reshape(count, size, size).swapaxes(1, 2))

    def _threads(self) -> contextlib.AbstractContextManager[Any]:
        return full_blas() if self.pattern.is_mostly_dense else contextlib.nullcontext()

    def _factorise(self, schur: Floats) -> None:
        if len(schur) == 1:
            with self._threads():
                factor, failed = lapack.dpotrf(schur[0], lower=True, overwrite_a=True)
            self._factor = factor[None]
        else:
            try:
                self._factor, failed = np.linalg.cholesky(schur), 0
            except np.linalg.LinAlgError:
                failed = 1
        self.logdet += np.nan if failed else 2 * float(np.log(self._factor.diagonal(0, 1, 2)).sum())

    @cached_property
    def _inverse(self) -> Floats:
        """S^-1, with its blocks one above another. A single block has only its upper triangle."""
        if len(self._factor) == 1:
            with self._threads():
                return lapack.dpotri(self._factor[0], lower=True)[0].T
        root = np.linalg.inv(self._factor)
        return (root.transpose(0, 2, 1) @ root).reshape(-1, self._factor.shape[1])

    def solve(self, right: Floats) -> Floats:
        """H^-1 b, for b of shape (size,) or (size, r)."""
        if not right.size:
            return right
        pattern, columns = self.pattern, right.reshape(len(right), -1)
        first = self._by_level(self.root, columns[pattern.spans[0]])
        if not pattern.remainder[0]:
            return self._by_level(self.root.swapaxes(0, 1), first).reshape(right.shape)
        rest = -(self._border.T @ first)
        rest[pattern.places] += columns[len(first) :]
        rest = self._solve_remainder(rest)
        first = self._by_level(self.root.swapaxes(0, 1), first - self._border @ rest)
        return np.concatenate([first, rest[pattern.places]]).reshape(right.shape)

    def _solve_remainder(self, columns: Floats) -> Floats:
        if len(self._factor) == 1:
            return lapack.dpotrs(self._factor[0], columns, lower=True)[0]
        stacked = columns.reshape(*self.pattern.remainder, -1)
        return (self._inverse.reshape(self._factor.shape) @ stacked).reshape(columns.shape)

    def draw(self, normals: Floats) -> Floats:
        """A vector with covariance H^-1, from independent standard normals."""
        if not normals.size:
            return normals
        pattern, (count, size) = self.pattern, self.pattern.remainder
        first, rest = normals[pattern.spans[0], None], normals[pattern.spans[0].stop :]
        if count:
            padded = np.zeros(count * size)
            padded[pattern.places] = rest
            padded = self._solve_remainder((self._factor @ padded.reshape(count, size, 1)).reshape(-1, 1))
            first, rest = first - self._border @ padded, padded[pattern.places, 0]
        return np.concatenate([self._by_level(self.root.swapaxes(0, 1), first)[:, 0], rest])

    @staticmethod
    def _by_level(blocks: Floats, columns: Floats) -> Floats:
        if len(blocks) == 1:
            return columns * blocks.reshape(-1, 1)
        return np.einsum("abl,blr->alr", blocks, columns.reshape(*blocks.shape[1:], -1)).reshape(columns.shape)

    @cached_in_parallel
    def selected_inverse(self) -> Blocks:
        """H^-1 at the cells."""
        pattern, root, upper = self.pattern, self.root, self.root.swapaxes(0, 1)
        if not pattern.remainder[0]:
            return {(0, 0): times(upper, root)} if pattern.shapes else {}
        products = pattern.border.sampled(self._border, self._inverse)  # L^-1 B S^-1
        inverse = {pair: self._inverse.take(places) for pair, places in pattern.corner.items()}
        middle = np.repeat(np.eye(len(root))[:, :, None], root.shape[2], axis=2)
        for g, reduced in enumerate(self._reduced, 1):
            product, products = products[: reduced.size].reshape(reduced.shape), products[reduced.size :]
            levels = pattern.cells[0, g].left
            inverse[0, g] = -times(upper.take(levels, 2), product)
            middle += sums_by(levels, times(product, reduced.swapaxes(0, 1)), root.shape[2])
        return inverse | {(0, 0): times(upper, times(middle, root))}
