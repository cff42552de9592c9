"""From what a user passes to `fit` to a regression likelihood."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from likreg.data.limits import MAX_SPARSE_LEVELS
from likreg.data.model import ModelData, from_arrays, from_formulas
from likreg.data.rows import BLOCK_SIZES
from likreg.errors import DataError
from likreg.families.family import Family
from likreg.likelihood.regression import Regression, regression


def model_of(
    formula: Any,
    data: Any,
    family: Family,
    weights: Any = None,
    freq_weights: Any = None,
    *,
    device: Any = None,
    any_fixed: bool = False,
) -> Regression:
    """The likelihood of formulas and a table, or of a design matrix and a response."""
    options: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights, "columns": family.columns}
    options |= {"response": family.response, "intercept": family.intercept}
    formulas = [formula] if isinstance(formula, str) else formula
    by_formula = isinstance(formulas, list | tuple) and any(isinstance(item, str) for item in formulas)
    if not by_formula and isinstance(data, str):
        raise DataError("The formula comes first and the table second, as in lr.fit('y ~ x', table).")
    model = from_formulas(formulas, data, **options) if by_formula else from_arrays(formula, data, **options)
    n_levels = len(model.response.levels or ())
    if family.response == "nominal" and n_levels > max(MAX_SPARSE_LEVELS, model.nobs / 5):
        raise DataError(
            f"The response {model.response.label} has {n_levels} levels in {model.nobs:,} rows. Past the limit of "
            f"{MAX_SPARSE_LEVELS} levels, it needs five rows a level. If it identifies or measures rows, it is no set "
            "of classes; otherwise group its levels."
        )
    if device is not None:
        from likreg.data.device import on_device

        model = replace(model, source=on_device(model.source, device))
    return regression(_in_blocks_for_its_levels(model), family, any_fixed)


def _in_blocks_for_its_levels(model: ModelData) -> ModelData:
    """Each row of a block has a Hessian in all the levels, so many levels need short blocks."""
    if (n_levels := len(model.response.levels or ())) <= 16:
        return model
    source: Any = model.source
    longest = BLOCK_SIZES[1 if n_levels <= 32 else 0]
    return replace(model, source=replace(source, block_size=min(source.block_size, longest)))
