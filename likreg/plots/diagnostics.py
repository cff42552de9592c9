"""The four residual plots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from likreg.errors import DataError
from likreg.numerics.arrays import Array, Floats
from likreg.plots.observations import Observations, proportions
from likreg.plots.points import MAX_POINTS, largest, scatter, thin, trend
from likreg.plots.style import GREY, colour, date_axis, footnote, literal, name_ticks, panels
from likreg.plots.variables import MAX_TICKS, Variables
from likreg.results.fit import Fit
from likreg.tables.columns import as_number, read_column

PANELS = ("residuals", "qq", "scale", "leverage")
_CONSTANT = 1e-8  # leverages that differ by less, relatively, differ by rounding


def diagnostics(which: Sequence[str], fit: Fit, ax: Any, *, x: str | None = None, seed: Any = 0) -> Figure:
    """Some of the `PANELS`, against any column `x` in place of the fitted values.

    `seed` draws the quantile residuals of a discrete or censored response.
    """
    if x is not None and not {"residuals", "scale"} & set(which):
        raise DataError("x= takes the place of the fitted values, so it is for plot('residuals') and plot('scale').")
    drawing = _Panels(fit, x, seed)
    figure, axes = panels(ax, len(which))
    for name, each in zip(which, axes, strict=True):
        getattr(drawing, name)(each)
    notes = [thin(len(drawing.scaled), keep=[0])[1], "Curves use every row."] * (len(drawing.scaled) > MAX_POINTS)
    footnote(axes[-1], *notes, "Open triangles are censored rows." * bool(drawing.sides.any()))
    return figure


@dataclass(frozen=True, eq=False)
class _Panels:
    fit: Fit
    x: str | None
    seed: Any

    @cached_property
    def kind(self) -> str:
        """Quantile residuals are normal under any family, where the others form stripes and curves."""
        estimate = self.fit._estimate
        family = estimate.likelihood.as_regression("A residual plot").family
        is_normal = estimate.is_normal or (estimate.likelihood.latent and estimate.likelihood.latent.is_linear)
        usual = is_normal or (not family.cdf and family.variance and not family.levels)
        return "standardized" if usual else "quantile"

    @cached_property
    def scaled(self) -> Floats:
        return self.fit.residuals(self.kind, seed=self.seed).to_numpy()

    @property
    def name(self) -> str:
        return f"{self.kind.capitalize()} residual"

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.fit._estimate.likelihood.as_regression("A residual plot").data)

    @cached_property
    def fitted(self) -> tuple[Floats, str]:
        family = self.fit._model.family
        parameter = None if family.mean and not family.levels else family.parameters[0].label
        label = literal(f"Fitted {parameter or self.variables.modelled}")
        return self.fit.predict(parameter=parameter).to_numpy(), label

    @cached_property
    def sides(self) -> Array:
        return Observations.of(self.fit._model.family, self.variables.data).sides

    def residuals(self, ax: Axes) -> None:
        plain = self.fit._estimate.is_normal and not self.variables.data.weighted
        y = self.fit.residuals().to_numpy() if plain else self.scaled
        ax.axhline(0, color=GREY, linewidth=0.8)
        self._against(ax, self.x, y, np.abs(y))
        ax.set(title=literal(f"Residuals against {self.x or 'fitted'}"), ylabel="Residual" if plain else self.name)

    def scale(self, ax: Axes) -> None:
        y = np.sqrt(np.abs(self.scaled))
        self._against(ax, self.x, y, y)
        ax.set(title=literal(f"Spread against {self.x or 'fitted'}"), ylabel=f"√|{self.name}|")

    def qq(self, ax: Axes) -> None:
        order = np.argsort(self.scaled)[: np.count_nonzero(~np.isnan(self.scaled))]
        counts, expected = self.variables.counts[order], np.full(len(self.scaled), np.nan)
        expected[order] = special.ndtri((counts.cumsum() - counts / 2) / counts.sum())
        ax.axline((0, 0), slope=1, color=colour(1), linewidth=1.5)
        tails = np.r_[order[:300], order[-300:]]
        self._points(ax, expected, self.scaled, np.abs(self.scaled), smooth=False, keep=tails)
        ax.set(title="Normal Q-Q", xlabel="Normal quantile", ylabel=self.name)

    def leverage(self, ax: Axes) -> None:
        h, cooks = self.fit.influence().to_numpy().T
        ax.axhline(0, color=GREY, linewidth=0.8)
        if np.ptp(h) <= _CONSTANT * h.max():  # as in a balanced design, where a factor says more
            factors = [name for name in self.variables.factors if len(self.variables.levels[name] or ()) <= MAX_TICKS]
            self._against(ax, next(iter(factors), None), self.scaled, np.abs(self.scaled))
            ax.set(title=f"Residuals at a constant leverage of {h[0]:.3g}", ylabel=self.name)
            return
        self._points(ax, h, self.scaled, cooks, smooth=False, keep=largest(h, 50))
        ax.set(title="Residuals against leverage", xlabel="Leverage", ylabel=self.name)
        ax.ticklabel_format(axis="x", scilimits=(-4, 3))
        if self.kind != "standardized" or self.fit._estimate.likelihood.latent:
            return
        grid, top = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:], max(map(abs, ax.get_ylim()))
        ax.autoscale(False)
        for distance, dashes in ((0.5, "--"), (1, ":")):
            curve = np.sqrt(distance * self.fit._estimate.rank * (1 - grid) / grid)
            if curve[-1] < top:
                ax.plot(grid, curve, dashes, color=colour(1), label=f"Cook's distance {distance}")
                ax.plot(grid, -curve, dashes, color=colour(1))
        if ax.get_legend_handles_labels()[0]:
            ax.legend(frameon=False, fontsize="small")

    def _against(self, ax: Axes, name: str | None, y: Floats, notable: Floats) -> None:
        """The fitted values, or a column: a number with a trend, or a factor with the mean at each level."""
        variables = self.variables
        ax.set_xlabel(self.fitted[1] if name is None else literal(name))
        if name is None:
            self._points(ax, self.fitted[0], y, notable)
        elif not variables.levels.get(name) and (column := variables.column(name)).dtype.kind in "fiuMm":
            values, missing = read_column(column, name)
            places = as_number(values, name)
            self._points(ax, places if missing is None else np.where(missing, np.nan, places), y, notable)
            if variables.is_date(name) or column.dtype.kind == "M":
                date_axis(ax)
        else:
            codes, values = variables.groups(name, MAX_TICKS)
            places = np.where(codes < 0, np.nan, codes + np.random.default_rng(0).uniform(-0.2, 0.2, len(y)))
            self._points(ax, places, y, notable, smooth=False)
            known = np.isfinite(places + y)
            where, means, _ = proportions(codes[known], y[known], variables.counts[known], binned=False)
            ax.hlines(means, where - 0.3, where + 0.3, color=colour(1), linewidth=1.8)
            name_ticks(ax, [variables.text(name, value) for value in values])

    def _points(self, ax: Axes, x: Floats, y: Floats, notable: Floats, smooth: bool = True, keep: Array = ()) -> None:
        """The points, with the three most `notable` named by their index."""
        drawn, _ = thin(len(x), np.union1d(largest(notable, 50), np.asarray(keep, dtype=int)))
        scatter(ax, x[drawn], y[drawn], sides=self.sides[drawn])
        if smooth:
            ax.plot(*trend(x, y, self.variables.counts), color=colour(1), linewidth=1.8)
        named, middle = largest(np.where(np.isfinite(x), notable, np.nan), 3), np.mean(ax.get_xlim())
        for k, row in enumerate(named[np.argsort(y[named])]):
            side, offset = ("right", (-4, 5 * k - 8)) if x[row] > middle else ("left", (4, 5 * k - 8))
            options: dict[str, Any] = {"textcoords": "offset points", "fontsize": "x-small", "color": GREY}
            ax.annotate(literal(self.variables.data.index[row]), (x[row], y[row]), offset, ha=side, **options)
