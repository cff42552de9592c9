"""The reference grid (Searle, Speed and Milliken, 1980), and linear functions of the predictors over it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from likreg.design.block import Rows
from likreg.errors import DataError, listing, noting
from likreg.inference.prediction.fitted_model import FittedModel, is_same
from likreg.inference.prediction.settings import Numbers, in_words, variables_of
from likreg.limits import MAX_GRID_ROWS, MAX_MEANS
from likreg.numerics.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows whose weighted sums are the predictors' averages in each cell.

    Attributes:
        model: The fitted model, with any random effects at zero.
        cells: The values of the variables that are shown, one for each cell.
        rows: Each cell has an equal run of them.
        weights: Each row's, which sum to one in its cell.
        averaged: The values of each variable that is averaged over.
        held: The one value of each other variable.
    """

    model: FittedModel
    cells: pd.MultiIndex
    rows: Rows
    weights: Floats
    averaged: Mapping[str, list[Any]]
    held: Mapping[str, list[Any]]

    @property
    def _codes(self) -> Array:
        return np.arange(len(self.cells)).repeat(len(self.rows) // len(self.cells))

    @property
    def averaging(self) -> Any:
        """The sparse matrix that takes a value for each row to its average in each cell."""
        return sparse.csr_array((self.weights, (self._codes, np.arange(len(self.rows)))))

    @property
    def cell_rows(self) -> Rows:
        """One for each cell, with the averages of the family's columns."""
        first = self.rows[:: len(self.rows) // len(self.cells)]
        return replace(first, columns={key: self.averaging @ column for key, column in self.rows.columns.items()})

    def etas(self, step: Array = 0.0) -> Floats:
        """Each predictor's average, (K, cells), at theta or a step from it."""
        return np.array(self.model.etas(self.rows, step)) @ self.averaging.T

    def slopes(self, k: int) -> Floats:
        """The derivative in theta of predictor k's average, (cells, size)."""
        predictor, slopes = self.model.predictors.each[k], np.zeros((len(self.cells), len(self.model.theta)))
        sums = predictor.group_sums(self.rows, self.weights, self._codes, len(self.cells))
        slopes[:, predictor.span] = sums.toarray() if sparse.issparse(sums) else sums
        return slopes + self.model.shared_slopes(k)

    def is_estimable(self, k: int, combinations: Any) -> Array:
        """Which of these combinations of predictor k's averages no aliased coefficient could change."""
        known, weights = np.ones(combinations.shape[0], dtype=bool), combinations @ self.averaging
        for formula in self.model.aliasings.keys() & self.model.predictors.each[k].formulas:
            aliasing, matrix = self.model.aliasings[formula], self.rows.matrices[formula]
            if self.model.of_curve is None:
                known &= aliasing.is_estimable((weights @ matrix.as_sparse()).toarray(), combinations.sum(axis=1))
            else:  # a curve needs its parameters in every row
                known &= abs(weights) @ ~aliasing.is_estimable(matrix.to_array()) == 0
        return known

    def limits(self, function: Any) -> Floats:
        """`function` of the averages, at the limit to which any separation takes it: finite, infinite or NaN."""
        here = function(self.etas())
        if not len(self.model.steps):
            return here
        moved = np.array([function(self.etas(step)) for step in self.model.steps])
        signs = np.where(is_same(moved[0], here), 0, np.sign(moved + moved[0] - 2 * here))
        infinite = np.where((signs == signs[0]).all(axis=0), signs[0] * np.inf, np.nan)
        return np.where(is_same(moved, here).all(axis=0), here, infinite)

    def in_words(self) -> list[str]:
        """What is averaged over and what is held, as lines of a heading."""
        kinds, levels = self.model.encoder.kinds, variables_of(self.model)
        averaged = [
            name if tuple(values) == levels[name] else in_words({name: values}, kinds)
            for name, values in self.averaged.items()
        ]
        averaged += [factor.label for factor in self.model.encoder.absorbed]
        lines = {"Averaged over": listing(averaged, 8), "At": in_words(self.held, kinds)}
        return [f"{title}: {text}" for title, text in lines.items() if text]


def reference_grid(
    model: FittedModel, numbers: Numbers, shown: Sequence[str], at: Mapping[str, list[Any]], used: Iterable[int]
) -> Grid:
    """A cell for each combination of the variables `shown`, for the predictors `used`.

    Unless `at` gives other values, factors take all their levels and numbers their mean. A number with two values
    takes both if it is shown.
    """
    levels = variables_of(model)
    values = {name: own[1:] if name in shown and own[1:] else own[:1] for name, own in numbers.items()}
    values |= {name: list(own) for name, own in levels.items() if own} | dict(at)
    if (n_cells := math.prod(len(values[name]) for name in shown)) > MAX_MEANS:
        raise DataError(f"That would be {n_cells:,} means, past the limit of {MAX_MEANS:,}. Choose levels with at=.")
    together = read_together(model, used)
    others = [name for name in levels if name not in shown and any(name in names for names in together)]
    averaged = {name: values[name] for name in others if len(values[name]) > 1}
    parts = _inclusion_exclusion(names.intersection(averaged) for names in together)
    sizes = [math.prod(len(values[name]) for name in names) for names in parts]
    if n_cells * sum(sizes) > MAX_GRID_ROWS:
        raise DataError(
            f"The reference grid would have {n_cells * sum(sizes):,} rows, past the limit of {MAX_GRID_ROWS:,}. "
            "Hold some factors at one level with at=."
        )

    def positions(names: Sequence[str]) -> dict[str, Array]:
        """Of each variable's value, in every combination of these. The rest stay at their first."""
        shape = [len(values[name]) for name in names]
        zeros = np.zeros(math.prod(shape), int)
        return dict.fromkeys(values, zeros) | dict(zip(names, np.indices(shape).reshape(-1, len(zeros)), strict=True))

    of_cells, of_parts = positions(shown), [positions(sorted(names)) for names in parts]
    table = {
        name: pd.Index(own).take((of_cells[name][:, None] + np.concatenate([p[name] for p in of_parts])).ravel())
        for name, own in values.items()
    }
    held = {name: values[name] for name in others if name not in averaged}
    with noting("Those are rows of the reference grid, whose values at= can change."):
        rows, _ = model.encoder.new_rows(table)
    weights = np.tile(np.repeat(np.divide(list(parts.values()), sizes), sizes), n_cells)
    cells = pd.MultiIndex.from_product([values[name] for name in shown], names=shown)
    return Grid(model, cells, rows, weights, averaged, held)


def read_together(model: FittedModel, used: Iterable[int]) -> list[frozenset[str]]:
    """The variables of each part of which these predictors are sums: a term, an offset, or a whole curve."""
    formulas = sorted({formula for k in used for formula in model.predictors.each[k].formulas})
    designs = [model.encoder.designs[formula] for formula in formulas]
    known = frozenset(name for design in designs for name in design.variables)
    if model.of_curve is not None:
        return [known]
    parts = [[part.node for part in term.parts] for design in designs for term in design.terms]
    parts += [[node] for design in designs for node in design.offsets]
    found = [known & {name for node in nodes for name in node.names} for nodes in parts]
    return [*found, *(frozenset([name]) for name in model.family.mean_columns)]


def _inclusion_exclusion(sets: Iterable[frozenset[str]]) -> dict[frozenset[str], int]:
    """The average of a sum of terms over all combinations of factors, as signed averages over a few at a time.

    So the grid grows with the model's terms, and not as the product of all its factors' levels.
    """
    signs = Counter({frozenset[str](): 1})
    for names in sorted(set(sets), key=lambda names: (-len(names), sorted(names))):
        for earlier, sign in list(signs.items()):
            signs[earlier & names] -= sign
        signs[names] += 1
    return {names: sign for names, sign in signs.items() if sign}
