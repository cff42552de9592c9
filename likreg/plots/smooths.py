"""Each smooth on its link's scale, with its band, partial residuals and a rug."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from likreg.design.encoder import frames_of
from likreg.design.smooths import placed
from likreg.errors import DataError, RowsGone, require_choice
from likreg.inference.diagnostics.residuals import working_residuals
from likreg.inference.testing.smooths import require_smooths
from likreg.inference.wald import critical_value
from likreg.likelihood.smooths.model import Located, Smoothed
from likreg.numerics.arrays import Floats
from likreg.plots.points import scatter, thin
from likreg.plots.style import GREY, colour, footnote, literal, panels
from likreg.results.fit import Fit

MAX_PANELS = 16
_POINTS = 200  # on each curve
_NAMED = 30  # columns of a ridge term whose names fit beside a panel
_IN_VIEW = 0.01  # the share of partial residuals at each end that may lie outside the axes, if they are far out
_GREY = 7  # its place in the palette


class _Shown(NamedTuple):
    """The rows that are drawn, with their raw variables, their working residuals (K, n), and a note."""

    frame: Any
    residuals: Floats
    note: str


def smooths(fit: Fit, ax: Any, *, terms: Any = None, level: float = 0.95, residuals: bool = True) -> Figure:
    """A panel for each smooth. A fit whose rows are not in memory has no residuals and no rug."""
    model = require_smooths(fit._estimate)
    critical, labels = critical_value(level, fit._covariance.df), [each.label for each in model.each]
    wanted = labels if terms is None else [terms] if isinstance(terms, str) else list(terms)
    for label in wanted:
        require_choice("smooth", label, labels)
    if not 0 < len(wanted) <= MAX_PANELS:
        raise DataError(f"This plot draws from 1 to {MAX_PANELS} smooths, not {len(wanted)}. Choose with terms=.")
    figure, axes = panels(ax, len(wanted))
    shown = _shown(fit, model)
    for j, panel in zip(map(labels.index, wanted), axes, strict=True):
        each = model.each[j]
        panel.set_title(literal(f"{each.label}, edf {model.edf[j]:.2f}"), fontsize="medium")
        if each.smooth.term.x is None:
            _ridge(panel, each, *each.posterior(fit._estimate.theta, fit._covariance.matrix), critical)
        else:
            _spline(panel, fit, model, j, critical, shown, residuals)
    return figure


def _shown(fit: Fit, model: Smoothed) -> _Shown | None:
    regression = model.regression
    try:
        if regression.source.rows is None:
            return None
        rows = regression.data.rows
    except RowsGone:
        return None
    picked, note = thin(len(rows))
    frame = frames_of(regression.data.encoder, rows)(rows[picked])
    return _Shown(frame, working_residuals(regression, fit._with_effects("estimated"), rows[picked]), note)


def _spline(
    ax: Axes, fit: Fit, model: Smoothed, j: int, critical: float, shown: _Shown | None, with_residuals: bool
) -> None:
    each, encoder = model.each[j], fit._model.encoder
    term: Any = each.smooth.term
    state: Any = encoder.state  # type: ignore[attr-defined]
    coef, variance = each.posterior(fit._estimate.theta, fit._covariance.matrix)
    spline, is_centred = state[term.penalised[0]], term.by is None or each.smooth.level is not None

    def columns(x: Floats) -> Floats:
        free = [np.ones(len(x))] * (not is_centred) + [state[term.line](x) for _ in range(term.line is not None)]
        kept = [column for column, k in zip(free, each.smooth.free, strict=True) if each.predictor.kept[k]]
        return np.vstack([*kept, spline(x)]).T

    grid = np.linspace(spline.knots[0], spline.knots[-1], _POINTS)
    if shown is not None:
        x, multipliers = placed(each.smooth, shown.frame, state)
        is_shown = multipliers != 0
        x, residuals = spline.located(x)[0][is_shown], shown.residuals[each.k, is_shown] / multipliers[is_shown]
        if each.smooth.level is not None and len(x):
            grid = np.linspace(x.min(), x.max(), _POINTS)
    design = columns(grid)
    # With the error of the curve's level, which centring hides, bands cover as they should (Marra and Wood, 2012).
    errors = np.sqrt(
        np.einsum("ij,ij->i", design @ variance, design) + is_centred / abs(model.smoothness.grams[j][0, 0])
    )
    curve, half = design @ coef, critical * errors
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.fill_between(grid, curve - half, curve + half, color=colour(0), alpha=0.25, linewidth=0, zorder=2)
    ax.plot(grid, curve, color=colour(0), linewidth=1.8, zorder=3)
    ax.set(
        xlabel=literal(term.x.label),
        ylabel=literal(_effect_on(each) + ("" if is_centred else f", per {term.by.label}")),
    )
    if shown is None or not len(x):
        return
    notes = [shown.note]
    if with_residuals and np.isfinite(partial := columns(x) @ coef + residuals).any():
        scatter(ax, x, partial, _GREY)
        notes.append(_fit_view(ax, partial[np.isfinite(partial)], curve - half, curve + half, is_centred))
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.03 * (high - low), high)
    marks = np.unique(x)
    alpha = float(np.interp(np.log10(len(marks)), [2, 3.7], [0.7, 0.08]))
    ax.vlines(marks, 0, 0.025, color=GREY, linewidth=0.7, alpha=alpha, transform=ax.get_xaxis_transform())
    footnote(ax, *notes)


def _fit_view(ax: Axes, partial: Floats, lower: Floats, upper: Floats, is_centred: bool) -> str:
    """Leave out residuals so far that the curve could not be seen, as those of rare events are, and say so."""
    share = _IN_VIEW * (1 if is_centred else 10)  # a multiplier near zero magnifies a residual
    low, high = np.quantile(partial, [share, 1 - share])
    low, high = min(low, lower.min()), max(high, upper.max())
    inside = partial[np.abs(partial - (low + high) / 2) <= high - low]
    low, high = min(inside.min(), low), max(inside.max(), high)
    ax.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    count = len(partial) - len(inside)
    return f"{count} far residual{'s are' if count > 1 else ' is'} out of view." if count else ""


def _effect_on(each: Located) -> str:
    parameter = each.predictor.parameter
    return "Effect on " + (
        parameter.label if parameter.link.name == "identity" else f"{parameter.link.name}({parameter.label})"
    )


def _ridge(ax: Axes, each: Located, coef: Floats, variance: Floats, critical: float) -> None:
    half, places = critical * np.sqrt(variance.diagonal()), np.arange(len(coef), 0, -1)
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.hlines(places, coef - half, coef + half, color=colour(0), linewidth=1.6 if len(coef) <= _NAMED else 0.5)
    ax.plot(coef, places, "o", color=colour(0), markersize=4 if len(coef) <= _NAMED else 1.5)
    names = [literal(node.args[0].label) for node in each.smooth.term.penalised] if len(coef) <= _NAMED else []
    ax.set_yticks(places[: len(names)], names, fontsize="small")
    ax.set(xlabel=literal(f"{_effect_on(each)}, per standard deviation"), ylim=(0.4, len(coef) + 0.6))
