"""Fitted survival curves against Kaplan and Meier's."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from likreg.design.block import Rows
from likreg.errors import DataError
from likreg.formula.survival import ENTRY, LOW
from likreg.inference.diagnostics.survival_curves import kaplan_meier, turnbull
from likreg.inference.prediction.distribution import about
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Array, Floats, float64
from likreg.plots.points import thin
from likreg.plots.style import PALETTE, colour, dashes, footnote, literal, panels
from likreg.plots.variables import Variables
from likreg.results.fit import Fit

_FEW_GROUPS = 4  # a variable with no more values than this gives the groups by default
_MOST_BANDS = 3
_MOST_MARKS = 300  # censored times in a group, beyond which their marks would hide the curve
_TIMES = 150


def survival(fit: Fit, ax: Any, *, by: str | None = None, level: float = 0.95) -> Figure:
    """For each group of `by`, the curve that its times give, and the mean of its rows' fitted curves."""
    regression = fit._estimate.likelihood.as_regression("A survival plot")
    if regression.family.ends is None:
        raise DataError("A survival plot needs a response such as Surv(time, event). Try plot('fit').")
    data, critical = regression.data, critical_value(level)
    rows, variables = data.rows, Variables(data)
    if by is None:
        by = next((name for name in variables.levels if 1 < variables.frame[name].nunique() <= _FEW_GROUPS), None)
    groups, values = (
        (np.zeros(len(rows), int), [None]) if by is None else variables.groups(by, len(PALETTE), numbers=True)
    )
    is_binned = by in variables.frame and variables.frame[by].nunique() > len(values)
    y, counts = variables.y, variables.counts
    columns = rows.numpy_columns
    low, high = regression.family.ends(y, **columns)
    entry = columns.get(ENTRY, np.full(len(y), -np.inf))
    seen = np.concatenate([low, high, entry])
    seen = seen[np.isfinite(seen)]
    first = max(seen.min() - (np.ptp(seen) or 1) * (ENTRY not in columns) / 20, regression.family.span.low)
    times = np.linspace(
        first if ENTRY in columns or regression.family.span.low < 0 else min(first, 0), seen.max(), _TIMES
    )

    figure, (ax,) = panels(ax)
    has_bands = len(values) <= _MOST_BANDS and LOW not in columns and not regression.has_sampling_weights
    for k, value in enumerate(values):
        if not len(own := np.flatnonzero(groups == k)):
            continue
        if LOW in columns:
            starts, ends, curve = turnbull(low[own], high[own], counts[own])
            corners = np.append(times[0], np.column_stack([starts, ends]))
            heights = np.repeat(np.append(1, curve), 2)[:-1]
            ax.plot(
                np.maximum(corners, times[0])[corners < np.inf], heights[corners < np.inf], color=colour(k), linewidth=1
            )
        else:
            estimate = kaplan_meier(entry[own], y[own], high[own] < np.inf, counts[own])
            _steps(ax, max(times[0], entry[own].min()), *estimate, y[own][high[own] == np.inf], k, critical * has_bands)
        label = None if by is None else literal("≈ " * is_binned + variables.text(by, value))
        fitted = _mean_curve(fit, rows[own[thin(len(own))[0]]], times)
        ax.plot(times, fitted, dashes(k), color=colour(k), linewidth=2, label=label)

    time = data.response.expressions[1 if ENTRY in columns else 0].label
    ax.set(xlabel="Time" if LOW in columns else literal(time), ylabel="Survival probability", ylim=(-0.02, 1.02))
    if by is not None:
        ax.legend(title=literal(by), frameon=False)
    thin_lines = "Turnbull's estimate" if LOW in columns else "Kaplan-Meier, with censored times marked"
    band = f" and {level * 100:g}% pointwise bands" * has_bands
    among = "the rows at risk" if ENTRY in columns else "the rows"
    footnote(ax, f"Thin: {thin_lines}{band}. Thick: the {regression.family.name} fit, averaged over {among}.")
    return figure


@np.errstate(all="ignore")
def _steps(
    ax: Axes, first: float, times: Floats, curve: Floats, variance: Floats, censored: Floats, k: int, critical: float
) -> None:
    """The band is symmetric in log(-log S), so that it stays between 0 and 1."""
    x, heights = np.append(first, times), np.append(1, curve)
    ax.step(x, heights, where="post", color=colour(k), linewidth=1)
    if len(marks := np.unique(censored)) <= _MOST_MARKS:
        ax.plot(marks, curve[np.searchsorted(times, marks)], "|", color=colour(k), markersize=7)
    if critical:
        power = np.exp(critical * np.sqrt(np.append(0, variance)) / np.log(heights))
        ends = heights**power, heights ** (1 / power)
        ax.fill_between(x, *ends, step="post", color=colour(k), alpha=0.12, linewidth=0)


@np.errstate(all="ignore")
def _mean_curve(fit: Fit, rows: Rows, times: Floats) -> Array:
    """After late entries the rows at risk are a changing selection, so their hazards are averaged, step by step."""
    model = about(fit._with_effects("estimated"), survival=times)
    with float64():
        curves = model.quantity(None, "A survival plot").at(rows, model.etas(rows))
    counts = np.asarray(rows.counts)
    if ENTRY not in rows.columns:
        return counts @ curves / counts.sum()
    entry, time = np.asarray(rows.columns[ENTRY])[:, None], np.asarray(rows.y)[:, None]
    at_risk = counts[:, None] * np.maximum(np.minimum(time, times[1:]) - np.maximum(entry, times[:-1]), 0)
    steps = np.nansum(at_risk * np.diff(np.log(curves)), axis=0) / at_risk.sum(axis=0)
    is_followed = (times[1:] > entry.min()) & (times[:-1] < time.max())
    return np.where(
        np.append(is_followed, False) | np.append(False, is_followed), np.exp(np.append(0, np.nancumsum(steps))), np.nan
    )
