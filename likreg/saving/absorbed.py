"""The section "absorbed": the effects, how they follow the coefficients, and the weights that give their errors."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.absorbed import EffectErrors
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.likelihood.absorbed.factors import Factors
from likreg.likelihood.absorbed.limits import LeftOut, counts_of
from likreg.likelihood.absorbed.model import Absorbed
from likreg.likelihood.absorbed.predictors import Profiled
from likreg.numerics.arrays import Floats
from likreg.saving.file import Section
from likreg.saving.rowless import LoadedRegression
from likreg.saving.values import array, numbers, require


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedAbsorbed(LoadedRegression, Absorbed):
    """It has the combinations of levels that occurred in place of rows, and the effects at the estimate.

    Attributes:
        cells: Z at those combinations.
        cell_weights, cell_meat: The sums of each one's `weights` and `meat`, as in `EffectErrors`, (q, q, cells).
        spanned: The regression of the main design on the factors, if it has aliased columns.
    """

    cells: Factors
    cell_weights: Floats
    cell_meat: Floats
    at_estimate: Profiled
    spanned: Floats | None

    @cached_property
    def factors(self) -> Factors:
        return self.cells

    @cached_property
    def projection(self) -> Any:
        return SimpleNamespace(slopes=self.spanned)

    def profiled(self, theta: Floats) -> Profiled:
        return self.at_estimate

    def solved(self, theta: Floats) -> Profiled:
        return self.at_estimate

    def completed(self, model: Any, estimate: Estimate) -> FittedModel:
        return replace(model, errors=_CellErrors(estimate, self))


@dataclass(frozen=True, eq=False)
class _CellErrors(EffectErrors):
    model: LoadedAbsorbed

    @cached_property
    def weights(self) -> Floats:
        return self.model.cell_weights

    @cached_property
    def meat(self) -> Floats:
        return self.model.cell_meat

    def of_rows(self, rows: Rows) -> Floats:
        return self.model.factors.variances(self.weights, rows.absorbed)


def stored_absorbed(estimate: Estimate, model: Absorbed) -> Section:
    at, left_out, main = model.profiled(estimate.theta), model.left_out, model.predictors.of_formula(0)
    errors, names = EffectErrors(estimate, model), [factor.label for factor in model.data.encoder.absorbed]
    by_row = np.array([errors.weights, errors.meat])
    cells = pd.DataFrame(by_row.reshape(-1, by_row.shape[3]).T).groupby(list(model.factors.codes)).sum()
    weights, meat = cells.to_numpy().T.reshape(*by_row.shape[:3], -1)
    factors = {
        name: {
            "effects": numbers(at.effects[:, span]),
            "infinite": left_out.signs[span].tolist(),
            "slopes": numbers(at.slopes[:, span].transpose(0, 2, 1)),
            "of_columns": None if main.kept.all() else numbers(model.projection.slopes[span, : len(main.kept)].T),
            "cells": cells.index.get_level_values(k).tolist(),
        }
        for k, (name, span) in enumerate(zip(names, at.spans, strict=True))
    }
    return {
        "factors": factors,
        "cell_weights": numbers(weights),
        "cell_meat": numbers(meat),
        "left_out": {"in_groups": int(left_out.in_groups), "separated": int(left_out.separated)},
    }


def read_absorbed(stored: Section, regression: LoadedRegression, theta: Floats) -> LoadedAbsorbed:
    each, counts = regression.predictors.each, counts_of(regression.data)
    factors = [stored["factors"][factor.label] for factor in regression.data.encoder.absorbed]
    q, kept = len(regression.predictors.main.each), regression.predictors.of_formula(0).kept

    def joined(key: str, *shape: int) -> Floats:
        return np.concatenate([array(own[key], *shape, n) for own, n in zip(factors, counts, strict=True)], axis=-1)

    weights = array(stored["cell_weights"], q, q, -1)
    codes = [array(own["cells"], weights.shape[2]).astype(np.int32) for own in factors]
    require(all(0 <= own.min() <= own.max() < n for own, n in zip(codes, counts, strict=True)), "a cell has no level")
    cells, slopes = Factors(codes, counts, regression.family.intercept), joined("slopes", q, len(theta))
    at = Profiled(
        regression.family,
        each,
        theta=theta,
        effects=joined("effects", q),
        slopes=slopes.transpose(0, 2, 1),
        spans=cells.spans,
    )
    return LoadedAbsorbed(
        **{field.name: getattr(regression, field.name) for field in fields(regression)},
        counts=counts,
        left_out=LeftOut(joined("infinite"), stored["left_out"]["in_groups"], stored["left_out"]["separated"]),
        cells=cells,
        cell_weights=weights,
        cell_meat=array(stored["cell_meat"], *weights.shape),
        at_estimate=at,
        spanned=None if kept.all() else joined("of_columns", len(kept)).T,
    )
