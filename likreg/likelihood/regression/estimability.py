"""What a design with aliased columns can still estimate."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.errors import DataError
from likreg.likelihood.regression.predictors import Linear
from likreg.numerics.arrays import Array, Floats
from likreg.sources.protocol import Source

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

ESTIMABLE = 1e-7  # a smaller share of a combination in the null space is rounding; lm's tolerance for rank is the same


@dataclass(frozen=True, eq=False)
class Aliasing:
    """The null space of a design with p columns, m of them aliased.

    Attributes:
        null_directions: The changes of the coefficients that move no fitted value, (p, m), in units of `sizes`.
        sizes: Each column's root mean square, (p,).
        shifts: What each change adds to every row, for the family's own intercepts to take back, (m,).
    """

    null_directions: Floats
    sizes: Floats
    shifts: Floats

    def is_estimable(self, combinations: Floats, of_constant: Array = 1.0) -> Array:
        """Which linear combinations of the coefficients, along the last axis, are orthogonal to the null space.

        `of_constant` is the weight that each would give a column of ones.
        """
        scaled, shifted = combinations / self.sizes, np.multiply.outer(of_constant, self.shifts)
        largest = np.maximum(np.abs(scaled).max(axis=-1), np.abs(shifted).max(axis=-1))
        return np.abs(scaled @ self.null_directions - shifted).max(axis=-1) <= ESTIMABLE * largest


def aliasings(likelihood: Regression) -> dict[int, Aliasing]:
    """The null space of each formula that has aliased columns."""
    aliased = {p.formula: p for p in likelihood.predictors.linear if not p.kept.all()}
    return {formula: aliasing(likelihood.source, predictor) for formula, predictor in aliased.items()}


def aliasing(source: Source, predictor: Linear) -> Aliasing:
    """The null space of a design that has aliased columns."""
    if predictor.null_space is not None:
        return predictor.null_space
    coordinates, sizes, means = reproducing(source, predictor, np.flatnonzero(~predictor.kept))
    changes = np.eye(len(sizes))[:, ~predictor.kept] - predictor.transform @ coordinates
    changes /= np.abs(changes * sizes[:, None]).max(axis=0)
    return Aliasing(changes * sizes[:, None], sizes, means @ changes)


def reproducing(source: Source, predictor: Linear, columns: Array) -> tuple[Floats, Floats, Floats]:
    """The working coordinates whose predictor is each of these aliased columns, and the size of every column.

    Beside a family's own intercepts, the predictor may differ from the column by a constant. The last result is then
    the columns' means, and otherwise zeros.
    """
    picks, centre = np.eye(len(predictor.kept))[:, columns], predictor.preconditioner.centre

    def products(rows: Rows) -> tuple[Floats, ...]:
        matrix, ones = rows.matrices[predictor.formula], np.full(len(rows), float(centre is not None))
        crossed = predictor.cross(rows, None, Matrix(matrix.times(picks)))
        sums = matrix.weighted_sum(ones), predictor.transpose_times(rows, ones)
        return predictor.gram(rows), crossed, matrix.gram().diagonal(), *sums

    gram, crossed, squares, sums, working = source.sum(products)
    means = sums / source.n_rows
    gram, crossed = gram - np.outer(working, working) / source.n_rows, crossed - np.outer(working, means[columns])
    own = slice(len(gram) - predictor.preconditioner.n_penalised)
    coordinates = np.zeros(crossed.shape)
    coordinates[own] = np.linalg.solve(gram[own, own], crossed[own])
    return coordinates, np.where(squares > 0, np.sqrt(squares / source.n_rows), 1.0), means


def refuse_fixed_aliases(likelihood: Regression, fixed: Collection[str]) -> None:
    """A column that was left out for depending on a fixed one would have been estimable, so the fit would be wrong."""
    parameters, null_spaces = likelihood.parameters, aliasings(likelihood)
    for predictor, positions in zip(likelihood.predictors.each, parameters.rows, strict=True):
        if predictor.formula is None or predictor.formula not in null_spaces:
            continue
        shares = np.abs(null_spaces[predictor.formula].null_directions).max(axis=1)
        for label, is_involved in zip(parameters.labels[positions], shares > ESTIMABLE, strict=True):
            if label in fixed and is_involved and not parameters.aliased[parameters.position(label)]:
                raise DataError(
                    f"{label} cannot be fixed, as an aliased column depends on it. Leave it out of the formula, and "
                    "put its fixed part in offset()."
                )
