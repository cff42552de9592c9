"""Marginal means, and their contrasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from likreg.errors import DataError
from likreg.inference.prediction.settings import value_text, values_at, variables_in, variables_of
from likreg.plots.coefficients import forest
from likreg.plots.style import PALETTE, colour, dashes, dodged, footnote, legend, literal, marker, name_ticks, panels
from likreg.plots.variables import MAX_TICKS, exposures_of
from likreg.results.fit import Fit

_MOST_PANELS = 12


def means(
    fit: Fit,
    ax: Any,
    *,
    x: str | None = None,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    scale: str = "response",
    level: float = 0.95,
    parameter: str | None = None,
) -> Figure:
    """A line for each level of the first of `by`, or of a categorical response, and a panel for each of the rest."""
    x, *more = variables_in(x or _first_factor(fit, by, at), "x", fit._model)
    by, kinds = more + variables_in(by, "by", fit._model), fit._model.encoder.kinds
    exposure = None if parameter else _exposure(fit, [x, *by, *values_at(at, variables_of(fit._model))])
    at = {**(at or {}), exposure: 1} if exposure else at
    table, n_by = _estimable(fit.means(x, by, at, scale, level=level, parameter=parameter)), len(by)
    subject = table.attrs["subject"] + f", per unit of {exposure}" * bool(exposure)
    names, keys = list(table.index.names), _keys(table)
    others = [*range(n_by + 1, len(names)), *range(n_by)]  # the response's level, if it has any, comes after x

    def coded(columns: list[int], most: int) -> tuple[Any, list[str]]:
        texts = [", ".join(value_text(row[k], kinds.get(str(names[k]))) for k in columns) for row in keys]
        codes, labels = pd.factorize(pd.Index(texts))
        if len(labels) > most:
            which = " and ".join(str(names[k]) for k in columns)
            raise DataError(f"This plot can show at most {most} values of {which}. Choose some with at=.")
        return codes, labels.tolist()

    is_number = not variables_of(fit._model)[x] and len({row[n_by] for row in keys}) > 2
    places, ticks = (np.array([row[n_by] for row in keys]), []) if is_number else coded([n_by], MAX_TICKS)
    (lines, labels), (in_panel, titles) = coded(others[:1], len(PALETTE)), coded(others[1:], _MOST_PANELS)
    figure, axes = panels(ax, len(titles), size=(3.8, 4.2) if titles[1:] else None)
    for j, each in enumerate(axes):
        for k, shift in enumerate(dodged(len(labels)) * 0.4):
            own = (lines == k) & (in_panel == j)
            where, rows = places[own] + shift if ticks else places[own], table[own]
            if ticks:
                each.vlines(where, rows.conf_low, rows.conf_high, color=colour(k), linewidth=1.8)
            else:
                each.fill_between(where, rows.conf_low, rows.conf_high, color=colour(k), alpha=0.2, linewidth=0)
            style = dashes(k) if others or not ticks else ""
            each.plot(where, rows.estimate, color=colour(k), marker=marker(k), linestyle=style, linewidth=1.2)
        each.set(xlabel=literal(x), ylabel=literal(subject))
        if ticks:
            name_ticks(each, ticks)
        if titles[j]:
            each.set_title(literal(f"{', '.join(str(names[k]) for k in others[1:])} = {titles[j]}"), fontsize="medium")
    limits = np.array([each.get_ylim() for each in axes])
    for each in axes:
        each.set_ylim(limits.min(), limits.max())
    if others:
        entries = {label: (colour(k), marker(k)) for k, label in enumerate(labels)}
        legend(axes[-1], str(names[others[0]]), entries, beside=ax is None)
    gaps = " Gaps: not estimable." * bool(table.estimate.isna().any())
    first, *rest = table.attrs["heading"]
    footnote(axes[-1], ". ".join([f"{first}, with {level * 100:g}% intervals", *rest]) + "." + gaps)
    return figure


def contrasts(
    fit: Fit,
    ax: Any,
    *,
    x: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    against: Any = None,
    adjust: str = "tukey",
    level: float = 0.95,
    exp: bool = False,
    parameter: str | None = None,
) -> Figure:
    """The differences between the means of `x`, with intervals that hold together."""
    x = _first_factor(fit, by, at) if x is None else x
    table = _estimable(fit.contrasts(x, by, at, against, adjust, level=level, exp=exp, parameter=parameter))
    labels = [", ".join(value_text(part, None) for part in row) for row in _keys(table)]
    note = ". ".join(table.attrs["heading"]) + "."
    figure, ax = forest(ax, table.set_axis(labels), level, exp, note, "Use against= or at=.")
    ax.set_ylabel(literal(", ".join(map(str, table.index.names))))
    return figure


def _exposure(fit: Fit, named: list[str]) -> str | None:
    """The t of a log-linear model's offset(log(t)), unless the user has named it. At 1, it makes the means rates."""
    model, design = fit._model, fit._model.encoder.designs[0]
    candidates = set(exposures_of(model.encoder.designs)) - set(named) if model.family.link_name == "log" else set()
    logs = [node.args[0] for offset in design.offsets if (node := offset.args[0]).is_call("log")]
    return next((node.value for node in logs if node.kind == "name" and node.value in candidates), None)


def _estimable(table: pd.DataFrame) -> pd.DataFrame:
    if table.estimate.isna().all():
        raise DataError("None of these is estimable in this aliased design. Try another x=, or choose cells with at=.")
    return table


def _keys(table: pd.DataFrame) -> list[tuple[Any, ...]]:
    return [key if table.index.nlevels > 1 else (key,) for key in table.index]


def _first_factor(fit: Fit, by: Any, at: Any) -> str:
    """A variable that has several values, and is not in `by`."""
    levels, at = variables_of(fit._model), at if isinstance(at, Mapping) else {}
    for name in (*at, *levels):
        values = at.get(name, levels.get(name) or fit._numbers.get(name, [])[1:])
        if np.size(values) > 1 and name not in np.ravel(by):
            return name
    raise DataError(
        "This formula has no factor to compare. Give a number and its values, as in x='x', at={'x': [0, 1]}."
    )
