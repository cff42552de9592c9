"""The data with the fitted mean."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from likreg.errors import DataError, listing, require_choice
from likreg.inference.prediction.settings import response_name, values_at
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.plots.observations import Observations, draw_proportions, proportions
from likreg.plots.points import scatter, thin
from likreg.plots.style import (
    DASHES,
    PALETTE,
    colour,
    dashes,
    date_axis,
    dodged,
    footnote,
    legend,
    literal,
    marker,
    name_ticks,
    panels,
)
from likreg.plots.variables import MAX_TICKS, Variables
from likreg.results.fit import Fit


def fitted(
    fit: Fit,
    ax: Any,
    *,
    x: str | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    interval: str = "confidence",
    level: float = 0.95,
) -> Figure:
    """The response against `x`, with a line and a band for each group of `by`. The rest are `at` typical values."""
    regression = fit._estimate.tangent.as_regression("A plot of the fit")
    variables, family = Variables(regression.data, regression.family.mean_columns), regression.family
    given = {name: variables.as_held(name, values) for name, values in values_at(at, variables.levels).items()}
    settled = [name for name, values in given.items() if len(values) == 1]
    if x is not None and by is None:
        by = next((name for name in given if name not in (x, *settled)), None)
    elif by is None and not family.levels:
        x = variables.default_x(given)
        few = (name for name in variables.factors if len(variables.levels[name] or ()) <= 6)
        free = (name for name in variables.levels if name not in variables.exposures)
        flags = (name for name in free if variables.frame[name].nunique() == 2)
        by = next((name for name in (*given, *few, *flags) if name not in (x, *settled)), None)
    if (x := variables.default_x([by, *settled]) if x is None else x) is None:
        raise DataError("This formula has no variable to plot against. Try plot('box') or plot('profile').")
    require_choice("variable of the formulas", x, variables.levels)
    if by == x:
        raise DataError(f"x= and by= are both {x!r}. Give two different variables.")
    if several := [name for name in given if name not in (x, by, *settled)]:
        raise DataError(f"at= has several values of {several[0]}. To draw each, add by={several[0]!r}.")
    drawing = _Drawing(fit, regression, variables, x, by, given, interval, level)
    return drawing.of_levels(ax) if family.levels else drawing.of_numbers(ax)


@dataclass(eq=False)
class _Drawing:
    """One plot. Rows in which a factor has another level than `at` gives it are left out."""

    fit: Fit
    regression: Regression
    variables: Variables
    x: str
    by: str | None
    at: dict[str, list[Any]]
    interval: str
    level: float

    def __post_init__(self) -> None:
        variables, family, data, x, by = self.variables, self.regression.family, self.regression.data, self.x, self.by
        self.groups, self.values = np.zeros(len(variables.y), dtype=int), [None]
        if by is not None:
            most = len(DASHES) if family.levels else len(PALETTE)
            self.groups, self.values = variables.groups(by, most, numbers=True, chosen=self.at.get(by))
        self.places, self.ticks = variables.frame[x].to_numpy(), None
        if variables.levels[x]:
            self.places, self.ticks = variables.groups(x, MAX_TICKS, chosen=self.at.get(x))
        self.kept = ~np.isnan(variables.y)
        for name in filter(variables.levels.get, self.at):
            self.kept &= variables.frame[name].isin(self.at[name]).to_numpy()
        needs_all = self.interval == "prediction" or not data.formulas  # weights, or a matrix's constant
        slopes = [name for each in data.encoder.grouped for name in each.design.variables]
        read = variables.frame if needs_all else [*variables.levels, *family.columns.values(), *slopes]
        self.held = {name: variables.typical(name) for name in read if name in variables.frame}
        self.held |= {name: values[0] for name, values in self.at.items()}
        self.parameter = None if family.mean or self.interval == "prediction" else family.parameters[0].label
        is_rate = family.link_name == "log" and data.designs[0].has_offset and not family.levels
        self.is_rate, self.has_gaps = is_rate and x not in variables.exposures, False

    def of_numbers(self, given: Any) -> Figure:
        variables, family, data, by = self.variables, self.regression.family, self.regression.data, self.by
        figure, (ax,) = panels(given)
        seen, sizes = Observations.of(family, data), variables.counts
        if self.is_rate:
            exposure = data.source.per_row(lambda rows: np.exp(np.asarray(rows.offsets[0])))
            seen, sizes = seen.per(exposure), sizes * exposure
        if family.response == "binary":
            sizes = sizes * variables.weights
        is_binary = family.response == "binary" and np.isin(seen.y, [0, 1]).all()
        shifts = dodged(len(self.values)) * bool(self.ticks)
        rows = np.flatnonzero(self.kept & (self.groups >= 0))
        drawn, thinned = thin(len(rows) * (not (is_binary and self.ticks)))
        own, where = self.groups[drawn := rows[drawn]], self.places[drawn]
        if self.ticks:
            where = where + shifts[own] + np.random.default_rng(0).uniform(-0.2, 0.2, len(drawn)) / len(self.values)
        areas = np.clip(sizes[drawn] / sizes.mean(), 0.4, 6)
        scatter(ax, where, seen.y[drawn], own, areas / (1 + 2 * is_binary), seen.sides[drawn])
        if (wide := seen.is_interval[drawn]).any():
            ends = seen.low[drawn][wide], seen.high[drawn][wide]
            ax.vlines(where[wide], *ends, colors=list(map(colour, own[wide])), linewidth=0.8, alpha=0.4)
        for k, shift in enumerate(shifts):
            if is_binary:
                self._proportions(ax, k, seen.y, sizes, shift, colour(k))
            is_modelled = by is None or by in variables.levels  # or else one curve serves all the groups
            if is_modelled or not k:
                style = {"color": colour(k) if is_modelled else "black", "linestyle": dashes(k)}
                grid, fitted_ends = self._curve(k)
                self._band(ax, grid, fitted_ends, shift * is_modelled, marker=marker(k), **style)
        ax.set_ylabel(literal(variables.rate if self.is_rate else variables.modelled))
        if by is not None:
            entries = {variables.text(by, value): (colour(k), marker(k)) for k, value in enumerate(self.values)}
            legend(ax, by, entries, beside=given is None)
        self._finish([ax], thinned, seen.note, has_circles=bool(is_binary))
        return figure

    def of_levels(self, given: Any) -> Figure:
        """A panel for each group, unless the caller gives one Axes for all."""
        variables, levels, by = self.variables, self.regression.family.levels or (), self.by
        count = 1 if given is not None and np.size(given) == 1 else len(self.values)
        figure, axes = panels(given, count, size=(3.8, 4.2) if count > 1 else None)
        shared = len(self.values) // count
        shifts = dodged(len(levels) * shared).reshape(len(levels), shared) * bool(self.ticks)
        for k, value in enumerate(self.values):
            ax, (grid, ends), nth = axes[k % count], self._curve(k), k % shared
            for j, name in enumerate(levels):
                style = {"color": colour(j), "linestyle": DASHES[nth], "marker": marker(nth)}
                self._band(ax, grid, ends.xs(name, axis=1, level=1), shifts[j, nth], **style)
                self._proportions(ax, k, variables.y == j, variables.counts, shifts[j, nth], colour(j))
            if by is not None and shared == 1:
                ax.set_title(literal(f"{by} = {variables.text(by, value)}"), fontsize="medium")
        top = min(max(ax.get_ylim()[1] for ax in axes), 1.03)
        for ax in axes:
            ax.set(ylabel="Probability", ylim=(-0.03 * top, top))
        entries = {str(name): (colour(j), "o") for j, name in enumerate(levels)}
        if by is not None and shared > 1:
            entries |= {f"{by} = {variables.text(by, v)}": ("black", marker(k)) for k, v in enumerate(self.values)}
        legend(axes[-1], response_name(self.regression.data.response), entries, beside=given is None)
        self._finish(axes, has_circles=True)
        return figure

    def _curve(self, k: int) -> tuple[Floats, pd.DataFrame]:
        """Places along x, and the fitted values of group k with their intervals."""
        x, is_modelled = self.x, self.by in self.variables.levels
        own = self.kept & ((self.groups == k) | (not is_modelled))
        span = self.at.get(x) or (self.places[own] if own.any() else self.places)
        grid = np.arange(len(self.ticks), dtype=float) if self.ticks else np.linspace(np.min(span), np.max(span), 200)
        new = pd.DataFrame(self.held | {x: self.ticks or grid} | ({self.by: self.values[k]} if is_modelled else {}))
        random = "zero" if self.regression.data.encoder.absorbed else "average"
        ends = self.fit.predict_interval(new, self.interval, self.level, parameter=self.parameter, random=random)
        self.has_gaps |= bool(ends.isna().to_numpy().any())
        if self.is_rate:
            rows, _ = self.regression.data.encoder.new_rows(new)
            ends = ends.div(np.exp(np.asarray(rows.offsets[0])), axis=0)
        return grid, ends

    def _band(self, ax: Axes, grid: Floats, ends: pd.DataFrame, shift: float, **style: Any) -> None:
        where = grid + shift
        if self.ticks:
            ax.vlines(where, ends.conf_low, ends.conf_high, color="black", linewidth=1.5, zorder=3)
            style |= {"linestyle": "", "markeredgecolor": "black", "markersize": 7}
        else:
            ax.fill_between(where, ends.conf_low, ends.conf_high, color=style["color"], alpha=0.2, linewidth=0)
            style |= {"marker": "", "linewidth": 2, "path_effects": [withStroke(linewidth=3.5, foreground="white")]}
        ax.plot(where, ends.estimate, zorder=4, **style)

    def _proportions(self, ax: Axes, k: int, events: Array, counts: Floats, shift: float, own_colour: str) -> None:
        own = self.kept & (self.groups == k)
        where, shares, totals = proportions(self.places[own], events[own], counts[own], binned=not self.ticks)
        draw_proportions(ax, where + shift, shares, totals, own_colour)

    def _finish(self, axes: list[Axes], *notes: str, has_circles: bool) -> None:
        variables, family = self.variables, self.regression.family
        for ax in axes:
            ax.set_xlabel(literal(self.x))
            if self.ticks:
                name_ticks(ax, [variables.text(self.x, tick) for tick in self.ticks])
            elif variables.is_date(self.x):
                date_axis(ax)
        unsaid = (self.x, self.by, *(variables.exposures if self.is_rate and self.interval == "confidence" else ()))
        rest = [f"{name} = {variables.text(name, self.held[name])}" for name in variables.levels if name not in unsaid]
        rest += [f"the average {factor.label}" for factor in self.regression.data.encoder.absorbed]
        subject = "probability" if family.levels else "rate" if self.is_rate else "mean"
        subject = self.parameter or "latent " * bool(family.censored_value) + subject
        first = f"Fitted {subject} with {self.level * 100:g}% {self.interval} {'intervals' if self.ticks else 'band'}"
        chosen = [name for name in self.at if variables.levels[name] and name not in (self.x, self.by)]
        free = [name for name in variables.levels if name not in (*unsaid, *chosen)]
        every = [
            first + (f", at {listing(rest, 4)}." if rest else "."),
            *notes,
            f"Open circles: observed proportions{f', over all {listing(free, 3)}' * bool(free)}." * has_circles,
            f"Rows with another {listing(chosen)} are left out." * bool(chosen),
            "Gaps: the design, or this covariance, cannot estimate them." * self.has_gaps,
        ]
        footnote(axes[-1], *every)
