"""The variables that users name, and the values at which they hold them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows, raw_column
from likreg.design.contrasts import Design
from likreg.design.derivatives import FocalVariable
from likreg.design.encoder import factor_of
from likreg.design.protocol import Encoder, all_designs
from likreg.errors import DataError, listing, require_choice
from likreg.formula.response import Response
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.sources.model_data import ModelData
from likreg.tables.columns import as_number, level_label, read_column

Levels = dict[str, tuple[Any, ...] | None]  # by variable: a factor's levels, or None for a number
Numbers = Mapping[str, list[float]]  # by variable: its mean, and then its values if it takes only two


def variables_of(model: FittedModel) -> Levels:
    """All that new rows need for a prediction: the variables of the formulas, and what the family's mean reads."""
    return levels_of(model.encoder, all_designs(model.encoder), model.family.mean_columns)


def levels_of(encoder: Encoder, designs: Iterable[Design], columns: Iterable[str]) -> Levels:
    """The variables of these designs, and then any other `columns`, which are numbers unless they are logical."""
    found = {name: levels for design in designs for name, levels in design.variables.items()}
    others = (name for name in columns if name not in found)
    return found | {name: (False, True) if encoder.kinds[name] == "logical" else None for name in others}


def raw_variables(encoder: Encoder, rows: Rows, names: Iterable[str]) -> dict[str, Any]:
    """These columns of the user's table at a block's rows; for a matrix, all its columns."""
    return {name: raw_column(rows, name) for name in names} if encoder.spec else encoder.variables_at(rows)


def numbers_of(data: ModelData, model: FittedModel) -> Numbers:
    """What a reference grid needs to know of the numeric variables, which for a matrix are all its columns."""
    encoder = data.encoder
    names = [name for name, levels in variables_of(model).items() if not levels]
    names = names if data.formulas else list(data.designs[0].labels)

    def per_block(rows: Rows) -> list[tuple[float, float, set[float]]]:
        values, counts = raw_variables(encoder, rows, names), np.asarray(rows.counts)
        columns = (as_number(read_column(values[name], name)[0], name) for name in names)
        return [
            (float(counts @ x / counts.sum()), float(counts.sum()), set(pd.unique(x)[:3].tolist())) for x in columns
        ]

    def merge(left: Any, right: Any) -> Any:
        return [((a * m + b * n) / (m + n), m + n, x | y) for (a, m, x), (b, n, y) in zip(left, right, strict=True)]

    found = data.source.sum(per_block, merge) if names else []
    return {name: [mean, *sorted(few) * (len(few) == 2)] for name, (mean, _, few) in zip(names, found, strict=True)}


def names_in(given: Any, option: str, valid: Collection[str] | None, what: str = "variable") -> list[str]:
    """One name or several, as a list."""
    names = [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise DataError(f"{option} is the name of a variable, or a list of different names, but is {given!r}.")
    for name in names if valid is not None else ():
        require_choice(what, name, valid or ())
    return names


def variables_in(given: Any, option: str, model: FittedModel) -> list[str]:
    """`names_in`, where a term as `anova` labels it, such as "factor(dose):sex", stands for its variables."""
    levels = variables_of(model)
    terms = [term for design in model.encoder.designs for term in design.terms]
    known = {term.label: [factor_of(part.node) or part.node.label for part in term.parts] for term in terms}
    known |= {name: [name] for name in levels}
    return names_in(
        [each for name in names_in(given, option, None) for each in known.get(name, [name])], option, levels
    )


def chosen(found: list[FocalVariable], variables: Any) -> list[FocalVariable]:
    """Those that `variables` names, in its order, each with any steps made from it. None names them all."""
    if variables is None:
        return found
    if isinstance(variables, float):
        raise DataError(f"The first argument names variables. For the confidence level, write level={variables}.")
    by_name: dict[str, list[FocalVariable]] = {}
    for focal in found:
        subject = focal.subject
        inner = [] if isinstance(subject, str) else subject.names
        for name in (getattr(subject, "label", subject), *inner):
            by_name.setdefault(str(name), []).append(focal)
    names = names_in(variables, "The first argument", by_name)
    return list(dict.fromkeys(focal for name in names for focal in by_name[name]))


def values_at(at: Any, levels: Levels) -> dict[str, list[Any]]:
    """The option `at`, with a list of values for each variable."""
    if not isinstance(at, Mapping | None):
        raise DataError(f"at is a dict of values, as in at={{'x': 0}} or at={{'x': [0, 1]}}, but is {at!r}.")
    found = {}
    for name, given in (at or {}).items():
        require_choice("variable in at=", name, levels)
        values = pd.Index(list(given) if pd.api.types.is_list_like(given) else [given]).unique()
        if values.empty or values.hasnans:
            raise DataError(f"at= needs a value for {name}, and none that is missing, but has {given!r}.")
        for value in values if levels[name] else ():
            require_choice(f"level of {name}", value, levels[name] or ())
        found[name] = values.tolist()
    return found


def in_words(values: Mapping[str, Iterable[Any]], kinds: Mapping[str, str]) -> str:
    """Such as "x = 1.5, g = a"."""
    texts = {name: " and ".join(value_text(value, kinds.get(name)) for value in own) for name, own in values.items()}
    return listing((f"{name} = {text}" for name, text in texts.items()), 8)


def joined_levels(levels: pd.Index) -> pd.Index:
    """The levels of a grouping factor. Those of one that is made of several columns become text such as "a:1"."""
    return pd.Index([":".join(map(str, level)) for level in levels]) if isinstance(levels, pd.MultiIndex) else levels


def response_name(response: Response) -> str:
    """Its label, without any `factor()` around it; of a `Surv`, that of its time."""
    if response.form is not None and "time" in response.form.names:
        return response.expressions[response.form.names.index("time")].label
    return (response.form is None and factor_of(response.expressions[0])) or response.label


def mean_name(response: Response) -> str:
    """What the response's mean is, in words."""
    if response.kind == "binary" and response.form is not None:
        return f"Proportion of {response.expressions[0].label}"
    name = response_name(response)
    return f"P({name} = {response.levels[-1]})" if response.kind == "binary" and response.levels else name


def value_text(value: Any, kind: str | None) -> str:
    """A value of a variable of that `kind_of`, as labels show it. The model counts dates in days."""
    if not isinstance(value, float):
        return level_label(value)
    return str(np.datetime64(round(value), "D")) if kind == "date" else f"{value:.6g}"
