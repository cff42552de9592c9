"""H^-1 b where H = Z'WZ + a diagonal, and Z holds the dummies of factors with too many levels for `BlockCholesky`.

The first factor is eliminated in the same way. What remains, S, is solved by conjugate gradients (Hestenes and
Stiefel, 1952) with its own diagonal as the preconditioner. That takes few steps where many rows link the levels. Where
only long chains do, it takes many, but a sparse factor of S then has little fill, and takes the diagonal's place.

Holding a redundant level at zero would give S a small eigenvalue, and each costs many steps. So the preconditioner
lets those levels move too, and then takes them back to zero along the null directions of Z.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations, count, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from likreg.numerics.arrays import Array, Floats
from likreg.numerics.threads import BLOCK_SIZES, THREADS, in_parallel

_STEPS, _MOST_STEPS = 300, 50_000  # before a factor is considered, and before it is taken whatever its cost
_RIDGE = 1e-11  # of the diagonal: it lets a singular S have a factor, and conjugate gradients undo it
_FORMED = 3  # S is formed if that takes no more products than this many steps do without it


class Crossing:
    """The cells of two factors: the pairs of their levels that share a row."""

    def __init__(self, left: Array, right: Array, shape: tuple[int, int]) -> None:
        n, self.shape = len(left), shape
        numbers = np.arange(n + 1, dtype=np.int32)
        by_level = sparse.csc_array((right, left, numbers), shape=(shape[0], n)).tocsr()  # a counting sort
        ordered = sparse.csr_array((by_level.indices, by_level.data, by_level.indptr), shape=shape)
        ordered.sort_indices()
        is_new = np.ones(n + 1, dtype=bool)
        is_new[1:-1] = ordered.indices[1:] != ordered.indices[:-1]
        is_new[ordered.indptr] = True
        cells = np.cumsum(is_new, dtype=np.int32) - 1
        self.of_row = np.empty(n, np.int32)
        self.of_row[ordered.data] = cells[:-1]
        self.columns, self.starts = ordered.indices[is_new[:-1]], cells[ordered.indptr]

    def table(self, weights: Floats | None) -> Any:
        """The weights summed in each cell, as a sparse matrix."""
        sums = np.bincount(self.of_row, weights, len(self.columns)).astype(float, copy=False)
        return sparse.csr_array((sums, self.columns, self.starts), shape=self.shape)

    @cached_property
    def components(self) -> Array:
        """For each level of the second factor, its number among the sets of levels that rows connect."""
        from scipy.sparse.csgraph import connected_components

        firsts = np.repeat(self.columns.take(self.starts[:-1], mode="clip"), np.diff(self.starts))
        # Some of the links often connect everything already, and the others are then not needed.
        labels, size = np.arange(self.shape[1], dtype=np.int32), self.shape[1]
        for some in (slice(None, 16 * size), slice(16 * size, None)):
            left, right = labels.take(firsts[some]), labels.take(self.columns[some])
            joins = np.flatnonzero(left != right)
            links = sparse.coo_array((np.ones(len(joins)), (left[joins], right[joins])), shape=(size, size))
            labels = connected_components(links, directed=False)[1].take(labels)
        return labels


class Redundancy(NamedTuple):
    """Redundant `levels`, counted from the second factor, with a null direction of S that is one at each alone."""

    levels: Array
    directions: Any


class Crossings:
    """What the rows' levels alone say of S.

    Attributes:
        each: The `Crossing` of each pair of factors f < g.
        redundancies: Each set of connected levels has one for each later factor. None moves an earlier one's levels.
        has_chains: Whether the diagonal has proved too weak a preconditioner.
    """

    def __init__(self, codes: Sequence[Array], counts: Sequence[int]) -> None:
        pairs = combinations(range(len(codes)), 2)
        self.each = {(f, g): Crossing(codes[f], codes[g], (counts[f], counts[g])) for f, g in pairs}
        self.counts, self.has_chains = list(counts), False
        self.redundancies = [self._of_components(g) for g in range(len(codes) - 1, 0, -1)]

    def _of_components(self, g: int) -> Redundancy:
        """With the earlier factor that splits g most: its effects in one set can fall as those of g rise."""
        starts = np.cumsum([0, 0, *self.counts[1:]])
        f = max(range(g), key=lambda f: self.each[f, g].components.max())
        cells = self.each[f, g]
        sets, firsts = cells.components, np.unique(cells.components, return_index=True)[1]
        own = np.flatnonzero(np.diff(cells.starts) * f)  # the first factor's are eliminated
        levels = np.append(starts[g] + np.arange(len(sets)), starts[f] + own)
        signs = np.repeat([1.0, -1.0], [len(sets), len(own)])
        which = np.append(sets, sets[cells.columns[cells.starts[own]]])
        return Redundancy(starts[g] + firsts, sparse.csr_array((signs, (levels, which)), (starts[-1], len(firsts))))


class SchurIteration:
    """H = [[A, B], [B', D]] with A diagonal, as C = A^-1/2 B and the Schur complement S = D - C'C.

    Args:
        crossings: Of two or more factors.
        weights: The diagonal of W; None for ones.
        diagonal: That of H.
        is_held: The levels whose effects stay at zero.
    """

    def __init__(self, crossings: Crossings, weights: Floats | None, diagonal: Floats, is_held: Array) -> None:
        self.crossings, first = crossings, crossings.counts[0]
        tables = {pair: each.table(weights) for pair, each in crossings.each.items()}
        later = range(1, len(crossings.counts))
        border = tables[0, 1] if len(later) == 1 else sparse.hstack([tables[0, g] for g in later], format="csr")
        self._root = np.where(is_held[:first], np.inf, diagonal[:first])[:, None] ** -0.5
        self._is_free, widths = ~is_held[first:, None], np.diff(border.indptr)
        border.data *= np.repeat(self._root[:, 0], widths)
        self._rest = sparse.diags_array(diagonal[first:], format="csr")
        if len(later) > 1:
            empty = {(f, f): sparse.csr_array((crossings.counts[f],) * 2) for f in later}
            upper = sparse.block_array([[(tables | empty).get((f, g)) for g in later] for f in later], format="csr")
            self._rest = self._rest + upper + upper.T
        self._border, self._is_formed = border, np.square(widths, dtype=float).sum() <= _FORMED * border.nnz
        ends = np.linspace(0, first, 1 + (THREADS if border.nnz > 4 * BLOCK_SIZES[-1] else 1)).astype(int)
        self._parts = [(slice(*pair), _some_rows(border, *pair)) for pair in pairwise(ends.tolist())]
        left = diagonal[first:] - np.bincount(border.indices, border.data**2, len(diagonal) - first)
        self._diagonal = np.where(diagonal[first:] > 0, np.maximum(left, _RIDGE * diagonal[first:]), np.inf)[:, None]
        self.is_definite = bool((is_held[first:] | (left > -_RIDGE * diagonal[first:])).all())

    @cached_property
    def _schur(self) -> Any:
        return self._rest - self._border.T.tocsr() @ self._border

    def schur_times(self, columns: Floats) -> Floats:
        """Sv."""
        if self._is_formed:
            return self._schur @ columns
        return self._rest @ columns - sum(in_parallel(lambda part: part[1].T @ (part[1] @ columns), self._parts))

    def solve(self, right: Floats, tolerance: float, guess: Floats | None = None) -> Floats:
        """H^-1 b for b of shape (size, r), to a relative `tolerance`. It is NaN if H proves not to be definite."""
        first = len(self._root)
        solution = np.empty(right.shape)
        np.multiply(right[:first], self._root, out=solution[:first])
        rest = right[first:] - sum(in_parallel(lambda part: part[1].T @ solution[part[0]], self._parts))
        solution[first:] = rest = self.solve_schur(
            rest, tolerance, None if guess is None else guess[first:] * self._is_free
        )

        def substitute(part: tuple[slice, Any]) -> None:
            solution[part[0]] -= part[1] @ rest
            solution[part[0]] *= self._root[part[0]]

        in_parallel(substitute, self._parts)
        return solution

    def solve_schur(self, right: Floats, tolerance: float, guess: Floats | None = None) -> Floats:
        """A solution of Sv = b. S may be singular, if there is one."""
        if not self.crossings.has_chains:
            guess, is_solved = _conjugate_gradients(
                self.schur_times, self._by_diagonal, right, tolerance, guess, self._factor_costs_more
            )
            if is_solved:
                return guess
            self.crossings.has_chains = True
        solution, is_solved = _conjugate_gradients(
            self.schur_times, self._by_factor, right, tolerance, guess, lambda steps: steps < _STEPS
        )
        return solution if is_solved else np.full(right.shape, np.nan)

    def _factor_costs_more(self, steps: int) -> bool:
        """Whether a factor would cost more than this many steps have."""
        return steps < _STEPS or steps < min(self._factor_work / self._schur.nnz, _MOST_STEPS)

    @cached_property
    def _factor_work(self) -> float:
        """Roughly, from the envelope of S in Cuthill and McKee's order. A factor's products are the quicker ones."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        places = np.argsort(reverse_cuthill_mckee(self._schur, symmetric_mode=True))
        firsts = np.minimum.reduceat(np.append(places[self._schur.indices], len(places)), self._schur.indptr[:-1])
        return float(np.square(np.maximum(places - firsts, 0), dtype=float).sum()) / 20

    def _by_diagonal(self, columns: Floats) -> Floats:
        columns, redundancies = columns * self._is_free, self._redundancies
        for levels, _, transposed in redundancies[::-1]:
            columns[levels] -= transposed @ columns
        columns /= self._diagonal
        for levels, directions, _ in redundancies:
            columns -= directions @ columns[levels]
        return columns * self._is_free

    @cached_property
    def _redundancies(self) -> list[tuple[Array, Any, Any]]:
        return [(levels, directions, directions.T) for levels, directions in self.crossings.redundancies]

    @cached_property
    def _by_factor(self) -> Callable[[Floats], Floats]:
        from scipy.sparse.linalg import splu

        free = sparse.diags_array(1.0 * self._is_free[:, 0])
        ridge = sparse.diags_array(np.where(self._is_free[:, 0], _RIDGE * self._rest.diagonal(), 1.0))
        options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        factor = splu((free @ self._schur @ free + ridge).tocsc(), "MMD_AT_PLUS_A", **options)
        return lambda columns: factor.solve(columns * self._is_free)


def _some_rows(matrix: Any, low: int, high: int) -> Any:
    """`matrix[low:high]`, without a copy."""
    starts = matrix.indptr[low : high + 1]
    part, cells = sparse.csr_array((high - low, matrix.shape[1])), slice(starts[0], starts[-1])
    part.data, part.indices, part.indptr = matrix.data[cells], matrix.indices[cells], starts - starts[0]
    return part


def _conjugate_gradients(
    times: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right: Floats,
    tolerance: float,
    guess: Floats | None,
    may_go_on: Callable[[int], bool],
) -> tuple[Floats, bool]:
    """All columns at once, and whether more steps are needless. The solution is NaN after a negative curvature."""

    def dots(a: Floats, b: Floats) -> Floats:
        return np.einsum("ij,ij->j", a, b)

    enough = tolerance**2 * dots(right, precondition(right))
    solution = np.zeros(right.shape) if guess is None else guess * (enough > 0)
    residual = right.copy() if guess is None else right - times(solution)
    direction = precondition(residual)
    size = dots(residual, direction)
    for _ in takewhile(may_go_on, count()):
        if not (is_open := size > enough).any():
            return solution, True
        moved = times(direction)
        if not (curvature := np.where(is_open, dots(direction, moved), 1.0)).min() > 0:
            return np.full(right.shape, np.nan), True
        length = is_open * size / curvature
        solution += direction * length
        residual -= moved * length
        scaled, before = precondition(residual), np.where(is_open, size, np.inf)
        size = dots(residual, scaled)
        direction = scaled + direction * (size / before)
    return solution, False
