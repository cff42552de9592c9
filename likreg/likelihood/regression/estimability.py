"""What a design with aliased columns can still estimate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.likelihood.regression.preconditioner import Preconditioner
from likreg.numerics.arrays import Array, Floats
from likreg.sources.protocol import Source


@dataclass(frozen=True, eq=False)
class Aliasing:
    """The changes of the coefficients that no fitted value would show, with columns in units of their own size."""

    null_directions: Floats  # one column for each aliased coefficient
    sizes: Floats
    shifts: Floats  # what each change adds to every row, for the family's own intercepts to take back

    def is_estimable(self, combinations: Floats, of_constant: Array = 1.0) -> Array:
        """Which linear combinations of the coefficients, along the last axis, none of those changes would move.

        `of_constant` is the weight that each would give a column of ones.
        """
        scaled, shifted = combinations / self.sizes, np.multiply.outer(of_constant, self.shifts)
        largest = np.maximum(np.abs(scaled).max(axis=-1), np.abs(shifted).max(axis=-1))
        return np.abs(scaled @ self.null_directions - shifted).max(axis=-1) <= 1e-7 * largest


def aliasing(source: Source, formula: int, basis: Preconditioner) -> Aliasing:
    """What a formula's aliased columns leave undetermined."""
    coordinates, sizes, means = reproducing(source, formula, basis, np.flatnonzero(~basis.kept))
    changes = np.eye(len(basis.kept))[:, ~basis.kept] - basis.transform @ coordinates
    changes /= np.abs(changes * sizes[:, None]).max(axis=0)
    return Aliasing(changes * sizes[:, None], sizes, means @ changes)


def reproducing(source: Source, formula: int, basis: Preconditioner, columns: Array) -> tuple[Floats, Floats, Floats]:
    """The working coordinates whose predictor is each of these aliased columns, and the size of every column.

    Beside a family's own intercepts, the predictor may differ from the column by a constant. The last result is then
    the columns' means, and otherwise zeros.
    """
    picks = np.eye(len(basis.kept))[:, columns]

    def products(rows: Rows) -> tuple[Floats, ...]:
        matrix = rows.matrices[formula]
        mixed, sums = basis.mixed(matrix), matrix.weighted_sum(np.full(len(rows), float(abs(basis.absorption))))
        return mixed.gram(), mixed.gram(other=Matrix(matrix.times(picks))), matrix.gram().diagonal(), sums

    gram, crossed, squares, sums = source.sum(products)
    means, working = sums / source.n_rows, sums @ basis.transform
    gram = basis.finished(gram, basis) - np.outer(working, working) / source.n_rows
    crossed = crossed[basis.kept] * basis.scale[:, None] - np.outer(working, means[columns])
    return np.linalg.solve(gram, crossed), np.where(squares > 0, np.sqrt(squares / source.n_rows), 1.0), means
