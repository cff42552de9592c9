"""Average marginal effects through a nonlinear formula, found by encoding the rows again with one variable changed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.derivatives import FocalVariable
from likreg.errors import DataError, warn
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.prediction.fitted_model import Quantity
from likreg.inference.prediction.populations import Population
from likreg.inference.prediction.settings import chosen, levels_of
from likreg.inference.wald import wald_table
from likreg.numerics.arrays import Floats
from likreg.numerics.slopes import derivative
from likreg.tables.columns import Factor, as_number
from likreg.tables.model_frame import Frame, read_table


def curve_effects(
    population: Population, quantity: Quantity, covariance: Covariance, names: Any, level: float
) -> pd.DataFrame:
    """The table of `effects`, for each variable that the quantity may depend on."""
    model = quantity.model
    formulas = range(len(model.encoder.designs)) if quantity.predictor is None else model.predictors.each[0].formulas
    levels = levels_of(model.encoder, [model.encoder.designs[k] for k in formulas], quantity.columns)
    variables = chosen([FocalVariable(*item) for item in levels.items()], names)
    means = population.mean(_sums(quantity, variables, population.in_memory))
    index = quantity.index([label for focal in variables for label in focal.labels], ["variable", "level"])
    if (unknown := index[np.isnan(means[:, 0])].get_level_values(0).unique()).size:
        warn(f"{', '.join(unknown)} has no average effect: in some row its slope is infinite, or is not estimable.")
    return wald_table(index, means[:, 0], covariance.std_errors(means[:, 1:]), covariance.df, level)


def _sums(quantity: Quantity, variables: Sequence[FocalVariable], in_memory: Rows | None) -> Callable[[Rows], Floats]:
    """For a block, a row for each effect: its sum over the rows, and then its gradient in the working coordinates."""
    model = quantity.model
    encoder: Any = model.encoder
    names = tuple(dict.fromkeys([*encoder.spec.predictors, *quantity.columns]))
    size, n_levels = len(model.theta), len(quantity.levels or [0])
    shared = None if in_memory is None else read_table(in_memory.table, names)[0]  # read once, for all blocks

    def per_block(rows: Rows) -> Floats:
        table = shared or read_table(rows.table, names)[0]
        raw = {name: table[name][rows.position] for name in names}

        def at(name: str, values: Any) -> Floats:
            """The quantity and its gradient with one variable replaced, (levels, 1 + size, n)."""
            try:
                moved = encoder.rows(Frame(raw | {name: values}, rows.position, rows.table), with_response=False)
            except DataError:  # a step left the domain of some term, and a shorter one will be tried
                return np.full((n_levels, 1 + size, len(rows)), np.nan)
            moved = replace(moved, columns={**rows.columns, **moved.columns})
            etas = model.etas(moved)
            heights = np.where(model.estimable(moved), quantity.at(moved, etas).T, np.nan).reshape(-1, 1, len(rows))
            slopes = quantity.gradient(moved, etas).reshape(len(etas), len(rows), -1)
            gradients = [model.predictors.row_scores(moved, slopes[..., k]) for k in range(n_levels)]
            return np.concatenate([heights, np.transpose(gradients, (0, 2, 1))], axis=1)

        sums, counts = [np.empty((0, 1 + size))], np.asarray(rows.counts)
        for name, levels in ((str(focal.subject), focal.levels) for focal in variables):
            if levels is None:
                sums.append(derivative(partial(at, name), as_number(raw[name], name)) @ counts)
                continue
            codes = [np.full(len(rows), code) for code in range(len(levels))]
            is_factor = isinstance(raw[name], Factor)
            settings = (Factor(c, levels, declared=True) if is_factor else pd.Index(levels).values[c] for c in codes)
            first, *later = (at(name, setting) @ counts for setting in settings)
            sums += [each - first for each in later]
        return np.vstack(sums)

    return per_block
