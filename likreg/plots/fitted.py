"""The data with the fitted mean, and box plots by group."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from likreg.errors import DataError, listing, require_choice
from likreg.numerics.quantiles import sample_quantiles
from likreg.plots.points import MAX_POINTS, scatter, thin
from likreg.plots.style import DASHES, MARKERS, PALETTE, colour, footnote, literal, panels
from likreg.plots.variables import Variables
from likreg.results.fit import Fit

MAX_BOXES = 60


def fitted(
    fit: Fit, ax: Any, *, x: str | None = None, by: str | None = None, interval: str = "confidence", level: float = 0.95
) -> Figure:
    """The response against `x`, with a line and a band for each group of `by`. The rest are held at typical values."""
    regression = fit._estimate.tangent.as_regression("A plot of the fit")
    variables, family = Variables(regression.data, regression.family.mean_columns), regression.family
    if x is None and by is None and not family.levels:
        x = variables.default_x()
        by = next((name for name in variables.factors if name != x and len(variables.levels[name] or ()) <= 6), None)
    if (x := variables.default_x() if x is None else x) is None:
        raise DataError("This formula has no variable to plot against. Try plot('box') or plot('profile').")
    require_choice("variable of the formulas", x, variables.levels)
    if by == x:
        raise DataError(f"x= and by= are both {x!r}. Give two different variables.")
    n = len(variables.y)
    most = len(DASHES) if family.levels else len(PALETTE)
    groups, values = (np.zeros(n, dtype=int), [None]) if by is None else variables.groups(by, most, numbers=True)
    places, ticks = variables.groups(x, MAX_BOXES) if variables.levels[x] else (variables.frame[x].to_numpy(), None)
    needs_all = interval == "prediction" or not regression.data.formulas  # weights, or a matrix's constant
    slopes = [name for each in regression.data.encoder.grouped for name in each.design.variables]
    read = variables.frame if needs_all else [*variables.levels, *family.columns.values(), *slopes]
    held = {name: variables.typical(name) for name in read}
    parameter = None if family.mean or interval == "prediction" else family.parameters[0].label

    figure, (ax,) = panels(ax)
    drawn, thinned = thin(n)
    sizes, missing = variables.counts / variables.counts.mean(), False
    for k, value in enumerate(values):
        own, style = groups == k, {"color": colour(k), "marker": MARKERS[k % len(MARKERS)]}
        label = None if by is None else literal(variables.text(by, value))
        dodge = (k - (len(values) - 1) / 2) * 0.7 / len(values) if ticks else 0.0
        if not family.levels:
            rows = drawn[own[drawn]]
            jitter = np.random.default_rng(k).uniform(-0.2, 0.2, len(rows)) / len(values) + dodge if ticks else 0
            where = variables.shown(x, places[rows] + jitter)
            scatter(ax, where, variables.y[rows], len(drawn), sizes[rows], label=label, **style)
        if by not in variables.levels:  # the model does not tell these groups apart
            own, style["color"] = np.ones(n, dtype=bool), colour(0) if by is None else "black"
        if not own.any() or (k and by not in variables.levels):
            continue
        grid = np.arange(len(ticks)) + dodge if ticks else np.linspace(places[own].min(), places[own].max(), 200)
        new = pd.DataFrame(held | {x: ticks or grid} | ({by: value} if by in variables.levels else {}))
        ends = fit.predict_interval(new, interval, level, parameter=parameter, random="average")
        missing |= bool(ends.estimate.isna().to_numpy().any())
        style["linestyle"] = DASHES[k % len(DASHES)]
        if not family.levels:
            _band(ax, variables.shown(x, grid), ends, style, at_ticks=bool(ticks))
        for j, name in enumerate(family.levels or ()):
            style |= {"color": colour(j), "label": literal(name) + (f", {label}" if label else "")}
            _band(ax, variables.shown(x, grid), ends.xs(name, axis=1, level=1), style, at_ticks=bool(ticks))

    response = regression.data.response
    ax.set(xlabel=literal(x), ylabel=literal("Probability" if family.levels else variables.modelled))
    if ticks:
        _name_ticks(ax, [variables.text(x, tick) for tick in ticks])
    if by is not None or family.levels:
        title = ", ".join(name for name in (family.levels and response.label, by) if name)
        for handle in ax.legend(title=literal(title), frameon=False).legend_handles:
            handle.set_alpha(1)
            getattr(handle, "set_sizes", list)([30])
    rest = [f"{name} = {variables.text(name, held[name])}" for name in variables.levels if name not in (x, by)]
    subject = parameter or ("latent mean" if family.censored_value else "mean")
    notes = [
        f"Fitted {subject} with {level * 100:g}% {interval} {'intervals' if ticks else 'band'}"
        + (f", at {listing(rest, 4)}." if rest else "."),
        thinned,
        "Gaps: the aliased design cannot estimate them." * missing,
    ]
    footnote(ax, " ".join(filter(None, notes)))
    return figure


def _band(ax: Axes, grid: Any, ends: pd.DataFrame, style: dict[str, Any], *, at_ticks: bool) -> None:
    if at_ticks:
        ax.vlines(grid, ends.conf_low, ends.conf_high, color="black", linewidth=1.5, zorder=3)
        style = style | {"linestyle": "", "markeredgecolor": "black", "markersize": 8, "zorder": 4}
    else:
        ax.fill_between(grid, ends.conf_low, ends.conf_high, color=style["color"], alpha=0.2, linewidth=0)
        style = style | {"marker": "", "linewidth": 2}
    ax.plot(grid, ends.estimate, **style)


def _name_ticks(ax: Axes, names: list[str]) -> None:
    crowded = max(map(len, names)) * len(names) > 60
    turn: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(names)), list(map(literal, names)), fontsize="x-small" if len(names) > 25 else None, **turn)


def box(fit: Fit, ax: Any, *, by: str | None = None) -> Figure:
    """The response's quartiles in each group of `by`, with whiskers to the last rows within 1.5 IQR (Tukey, 1977)."""
    data = fit._estimate.likelihood.as_regression("A box plot").data
    variables = Variables(data)
    if data.response.levels:
        raise DataError(f"A box plot needs a numeric response, and {data.response.label} has levels. Try plot('fit').")
    by = next(iter(variables.factors), None) if by is None else by
    groups, values = (np.zeros(len(variables.y), dtype=int), ["all"]) if by is None else variables.groups(by, MAX_BOXES)
    figure, (ax,) = panels(ax)
    most, thinned = MAX_POINTS // len(values), False
    for k in range(len(values)):
        own = (groups == k) & ~np.isnan(variables.y)
        if not own.any():
            continue
        y, counts = variables.y[own], variables.counts[own]
        q1, median, q3 = sample_quantiles(y, counts, [0.25, 0.5, 0.75])
        inside = (q1 - 1.5 * (q3 - q1) <= y) & (y <= q3 + 1.5 * (q3 - q1))
        far = np.unique(y[~inside])
        if len(far) > most:
            far, thinned = far[np.linspace(0, len(far) - 1, most).astype(int)], True
        whiskers = {"whislo": y[inside].min(initial=q1), "whishi": y[inside].max(initial=q3)}
        ax.bxp(
            [{"q1": q1, "med": median, "q3": q3, "fliers": far, **whiskers}],
            [k],
            widths=0.55,
            patch_artist=True,
            manage_ticks=False,
            boxprops={"facecolor": (colour(0), 0.3), "edgecolor": colour(0)},
            medianprops={"color": "black", "linewidth": 2},
            flierprops={"markersize": 4, "markerfacecolor": colour(0), "markeredgewidth": 0, "alpha": 0.6},
        )
    _name_ticks(ax, [variables.text(by or "", value) for value in values])
    ax.set(xlabel=literal(by or ""), ylabel=literal(data.response.label), xlim=(-0.6, len(values) - 0.4))
    if thinned:
        footnote(ax, f"Boxes use every row. At most {most:,} outliers are drawn for each.")
    return figure
