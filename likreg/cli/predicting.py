"""`likreg predict` and `likreg fit --predict`: a file's rows, with what a model predicts for them."""

from __future__ import annotations

import json
import math
from argparse import Namespace
from typing import Any

import pandas as pd

import likreg as lr
from likreg.cli.files import FileOptions, Use, read_file
from likreg.cli.reading import file_options, merged, offering_codes, uses_in
from likreg.design.protocol import Encoder, all_designs
from likreg.formula.parser import parse
from likreg.inference.prediction.settings import variables_of
from likreg.results.report import as_csv


def run(options: Namespace) -> None:
    rows, found = predictions(lr.load(options.model), options.file, file_options(options), options)
    print(as_json({"predictions": found.to_dict("records")}) if options.json else joined_csv(rows, found), end="")


def predictions(fit: lr.Fit, path: str, reading: FileOptions, options: Namespace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A file's rows, and what is predicted for them."""
    encoder: Any = fit._estimate.likelihood.as_regression("A prediction").data.encoder
    if encoder.spec is None and not encoder.named:
        raise lr.DataError("The model was fitted to a matrix whose columns have no names. Use lr.load in Python.")
    rights = [parse(formula)[1] for formula in (encoder.spec.formulas if encoder.spec else ())]
    uses = merged(found for right in rights for found in uses_in(right, Use.VALUE, is_term=True))
    wanted = {name: uses.get(name, Use.VALUE) for name in _needed(fit, options)}
    try:
        new = read_file(path, wanted, reading, like=_as_fitted(encoder))
        # The cells of other columns, such as weights that the mean does not need, were left as they are.
        inputs = new.loc[:, new.columns.isin(list(wanted))] if wanted.keys() <= set(new.columns) else new
        with offering_codes(new):
            if fit._model.family.levels and _is_mean(options):
                return new, fit.predict(inputs, random=options.random).rename(columns="P({})".format)
            asked = {name: getattr(options, name) for name in ("quantile", "survival", "random")}
            return new, fit.predict_interval(inputs, options.interval, options.level, **asked)
    except lr.DataError as error:
        raise lr.DataError(f"In the file to predict: {error}") from None


def _is_mean(options: Namespace) -> bool:
    return options.interval == "confidence" and options.quantile is None and options.survival is None


def _needed(fit: lr.Fit, options: Namespace) -> list[str]:
    model, encoder = fit._model, fit._model.encoder
    if (spec := encoder.spec) is None:
        return list(encoder.designs[0].labels)
    names = [*variables_of(model), *spec.grouping_variables * (options.random == "estimated")]
    if not _is_mean(options):
        names += [*spec.columns.values(), *spec.response_variables * ("weights" in encoder.response.supplies)]
    elif model.family.mean_parameter is None and not model.family.censoring:  # a truncated mean reads its bounds
        names += [name for key, name in spec.columns.items() if key != "weights"]
    return names


def _as_fitted(encoder: Encoder) -> dict[str, pd.Series]:
    """Short columns with the types and levels of those that were fitted."""
    groups = [(each.term.grouping, each.levels) for each in encoder.grouped]
    groups += [(each.grouping, each.levels) for each in encoder.absorbed]
    levels: dict[str, Any] = {
        node.value: index.unique(k)
        for grouping, index in groups
        for k, node in enumerate(grouping)
        if node.kind == "name"
    }
    levels |= {name: own for design in all_designs(encoder) for name, own in design.variables.items()}
    return {
        name: pd.Series(list(levels.get(name, [""])), dtype="category")
        if kind == "factor"
        else pd.Series(dtype="M8[s]")
        for name, kind in encoder.kinds.items()
        if kind in ("factor", "date")
    }


def joined_csv(rows: pd.DataFrame, found: pd.DataFrame) -> str:
    """The rows beside their predictions. Whole numbers print as they were written, and no heading appears twice."""

    def shown(column: pd.Series) -> pd.Series:
        is_whole = (
            column.dtype.kind == "f"
            and ((column % 1 == 0) & (column.astype(float).abs() < 2**53) | column.isna()).all()
        )
        return column.astype("Int64") if is_whole else column

    rows = rows.rename(columns={name: f"{name} (given)" for name in found.columns})
    return as_csv(pd.concat([*(shown(column) for _, column in rows.items()), found], axis=1))


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(_finite(record), indent=2, allow_nan=False) + "\n"


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
