"""From what a user passes to `fit` to a regression likelihood."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from likreg.data.model import from_arrays, from_formulas
from likreg.errors import DataError
from likreg.families.family import Family
from likreg.likelihood.regression import Regression, regression


def model_of(
    formula: Any, data: Any, family: Family, weights: Any = None, freq_weights: Any = None, device: Any = None
) -> Regression:
    """The likelihood of formulas and a table, or of a design matrix and a response."""
    options: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights, "columns": family.columns}
    options |= {"response": family.response, "intercept": family.intercept}
    formulas = [formula] if isinstance(formula, str) else formula
    by_formula = isinstance(formulas, list | tuple) and any(isinstance(item, str) for item in formulas)
    if not by_formula and isinstance(data, str):
        raise DataError("The formula comes first and the table second, as in lr.fit('y ~ x', table).")
    model = from_formulas(formulas, data, **options) if by_formula else from_arrays(formula, data, **options)
    if device is not None:
        from likreg.data.device import on_device

        model = replace(model, source=on_device(model.source, device))
    return regression(model, family)
