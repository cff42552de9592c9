"""Estimates with their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from likreg.errors import DataError
from likreg.plots.likelihood import chosen
from likreg.plots.style import GREY, colour, footnote, literal, panels, ratio_axis
from likreg.results.fit import Fit

MAX_COEFFICIENTS = 100


def coefficients(
    fit: Fit, ax: Any, *, params: str | Sequence[str] | None = None, level: float = 0.95, exp: bool = False
) -> Figure:
    """By default, the main formula's coefficients without the intercept. `exp` gives odds or rate ratios."""
    table = fit.table(level, exp).loc[_slopes(fit) if params is None else chosen(fit, params)]
    return forest(ax, table, level, exp, f"Covariance: {fit._covariance.label}.", "Use params=.")[0]


def forest(ax: Any, table: pd.DataFrame, level: float, exp: bool, note: str, remedy: str) -> tuple[Figure, Axes]:
    """A line for each row of a table of estimates, which are ratios if `exp`. `remedy` is for too many rows."""
    if len(table) > MAX_COEFFICIENTS:
        raise DataError(f"{len(table):,} estimates are past this plot's limit of {MAX_COEFFICIENTS}. {remedy}")
    figure, (ax,) = panels(ax, size=(7.2, 1.3 + 0.32 * max(len(table), 3)))
    places = np.arange(len(table))
    ax.axvline(float(exp), color=GREY, linewidth=0.8)
    ax.hlines(places, table.conf_low, table.conf_high, color=colour(0), linewidth=2)
    ax.plot(table.estimate, places, "o", color=colour(0))
    ax.set_yticks(places, list(map(literal, table.index)))
    # Coefficients differ in their units, so one that is too small to see is still there to read.
    for place, row in zip(places, table.itertuples(), strict=True):
        text = _in_figures(row.estimate, row.conf_low, row.conf_high)
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small", color=GREY)
    if exp:
        ratio_axis(ax)
    ax.set(xlabel=f"{'Ratio' if exp else 'Estimate'}, with {level * 100:g}% interval", ylim=(len(table) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    footnote(ax, note)
    return figure, ax


def _in_figures(estimate: float, low: float, high: float) -> str:
    """With enough digits to tell the ends apart."""
    if not high > low:
        return "not estimated" if np.isnan(estimate) else f"{estimate:g}"
    digits = 3 + int(np.log10(np.clip(abs(estimate) / (high - low), 1, 1e6)))
    texts = [f"{value:.{digits}g}" for value in (estimate, low, high)]
    return "{}  [{}, {}]".format(*(f"{float(text):.12g}" for text in texts))


def _slopes(fit: Fit) -> list[str]:
    estimate, labels = fit._estimate, fit.coef.index
    labels = labels[[not estimate.likelihood.parameters.is_intercept(k) for k in estimate.shown[: estimate.n_main]]]
    return list(labels if len(labels) else fit.params.index)
