"""A Monte Carlo study's sampling distributions, and its errors by sample size, against theory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from likreg.plots.style import GREY, colour, footnote, literal, marker, panels

_TAIL = 0.002  # the share at either end that may lie outside the plot, so that one wild estimate cannot flatten it


def sampling_distributions(
    estimates: pd.DataFrame, errors: pd.DataFrame, truth: Mapping[str, float], labels: Sequence[str], ax: Any
) -> Figure:
    """A panel for each parameter: each estimator's histogram, and the normal law that its standard errors claim."""
    figure, axes = panels(ax, len(labels))
    colours = {name: colour(k) for k, name in enumerate(estimates.columns.unique("estimator"))}
    for panel, label in zip(axes, labels, strict=True):
        own = [frame.xs(label, axis=1, level="parameter") for frame in (estimates, errors)]
        _panel(panel, own[0], own[1], truth.get(label), colours)
        panel.set(xlabel=f"estimate of {literal(label)}", ylabel="density")
    entries = [Line2D([], [], color=shade, linewidth=4, label=literal(name)) for name, shade in colours.items()]
    entries.append(Line2D([], [], color=GREY, linestyle="--", label="normal theory"))
    entries += [Line2D([], [], color="black", linewidth=1, label="truth")] * bool(truth)
    return _with_legend(figure, axes, entries, is_own=ax is None)


def errors_by_size(table: pd.DataFrame, labels: Sequence[str], ax: Any) -> Figure:
    """A panel for each parameter: each estimator's `rmse` against n, with its `bound`, on logarithmic axes."""
    figure, axes = panels(ax, len(labels))
    styles: dict[Any, dict[str, Any]] = {
        name: {"color": colour(k), "marker": marker(k), "markersize": 4}
        for k, name in enumerate(table.index.unique("estimator"))
    }
    for panel, label in zip(axes, labels, strict=True):
        own = table.xs(label, level="parameter").sort_index(level="n", sort_remaining=False)
        for name in own.index.unique("estimator"):
            rows = own.xs(name, level="estimator")
            panel.errorbar(rows.index, rows.rmse, 2 * rows.rmse_mcse, linewidth=1.2, **styles[name])
            panel.plot(
                rows.index, rows.bound, "--", color=styles[name]["color"], linewidth=1, marker="_" * (len(rows) == 1)
            )
        panel.set(xscale="log", xlabel="n", ylabel=f"RMSE of {literal(label)}")
        panel.set_xticks(sizes := own.index.unique("n"), [f"{n:,}" for n in sizes])
        panel.set_xticks([], minor=True)
        if own.rmse.between(0, np.inf, "neither").any():
            panel.set_yscale("log")
            low, high = panel.get_ylim()
            panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,)))
            panel.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        footnote(panel, "bars: two Monte Carlo errors" + "; failed replicates are left out" * bool(own.failed.any()))
    entries = [Line2D([], [], label=literal(name), **style) for name, style in styles.items()]
    if table.bound.notna().any():
        entries.append(Line2D([], [], color=GREY, linestyle="--", label="Cramér-Rao bound of its model"))
    return _with_legend(figure, axes, entries, is_own=ax is None)


def _with_legend(figure: Figure, axes: list[Axes], entries: list[Line2D], is_own: bool) -> Figure:
    if is_own:
        figure.legend(handles=entries, loc="outside upper center", ncols=3 if len(axes) == 1 else 6, frameon=False)
    else:
        axes[0].legend(handles=entries, frameon=False, fontsize="small")
    return figure


def _panel(ax: Axes, estimates: pd.DataFrame, errors: pd.DataFrame, truth: float | None, colours: Any) -> None:
    finite = {name: column[np.isfinite(column)].to_numpy() for name, column in estimates.items()}
    finite = {name: values for name, values in finite.items() if len(values)}
    if not finite:
        footnote(ax, "no finite estimates")
        return
    quantiles = np.array([np.quantile(values, [_TAIL, 0.25, 0.75, 1 - _TAIL]) for values in finite.values()])
    far = 4 * (quantiles[:, 2] - quantiles[:, 1])
    low = np.maximum(quantiles[:, 0], quantiles[:, 1] - far).min()
    high = np.minimum(quantiles[:, 3], quantiles[:, 2] + far).max()
    bins = int(np.clip(np.sqrt(len(estimates)), 8, 50))
    edges = np.histogram_bin_edges([], bins, (low, high))
    grid = np.linspace(edges[0], edges[-1], 300)
    for name, values in finite.items():
        heights = np.histogram(values, edges)[0] / np.diff(edges) / estimates[name].count()
        ax.stairs(heights, edges, fill=True, color=colours[name], alpha=0.15)
        ax.stairs(heights, edges, color=colours[name])
        if 0 < (spread := errors[name].median()) < np.inf:
            z = (grid - (values.mean() if truth is None else truth)) / spread
            ax.plot(grid, np.exp(-z * z / 2) / spread / np.sqrt(2 * np.pi), "--", color=colours[name], linewidth=1.2)
    if truth is not None and np.isfinite(truth):
        ax.axvline(truth, color="black", linewidth=1)
    hidden = 1 - ((estimates >= edges[0]) & (estimates <= edges[-1])).mean().min()
    if hidden > 0.01:
        footnote(ax, f"up to {hidden:.0%} of replicates failed or lie outside the plot")
