"""What a design with aliased columns can still estimate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likreg.arrays import Array, Floats
from likreg.data.matrix import Matrix
from likreg.data.rows import Rows, Source
from likreg.likelihood.basis import Basis


@dataclass(frozen=True, eq=False)
class Aliasing:
    """The changes of the coefficients that no fitted value would show, with columns in units of their own size."""

    unseen: Floats  # one column for each aliased coefficient
    sizes: Floats

    def spares(self, combinations: Floats) -> Array:
        """Which linear combinations of the coefficients, along the last axis, none of those changes would move."""
        scaled = combinations / self.sizes
        return np.abs(scaled @ self.unseen).max(axis=-1) <= 1e-7 * np.abs(scaled).max(axis=-1)


def aliasing(source: Source, formula: int, basis: Basis) -> Aliasing:
    """What a formula's aliased columns leave undetermined."""
    coordinates, sizes = reproducing(source, formula, basis, np.flatnonzero(~basis.kept))
    unseen = (np.eye(len(basis.kept))[:, ~basis.kept] - basis.transform @ coordinates) * sizes[:, None]
    return Aliasing(unseen / np.abs(unseen).max(axis=0), sizes)


def reproducing(source: Source, formula: int, basis: Basis, columns: Array) -> tuple[Floats, Floats]:
    """The working coordinates whose predictor is each of these aliased columns, and the size of every column."""
    picks = np.eye(len(basis.kept))[:, columns]

    def products(rows: Rows) -> tuple[Floats, ...]:
        matrix = rows.matrices[formula]
        mixed = basis.mixed(matrix)
        return mixed.gram(), mixed.gram(other=Matrix(matrix.times(picks))), matrix.gram().diagonal()

    gram, crossed, squares = source.sum(products)
    coordinates = np.linalg.solve(basis.finished(gram, basis), crossed[basis.kept] * basis.scale[:, None])
    return coordinates, np.where(squares > 0, np.sqrt(squares / source.n_rows), 1.0)
