"""Plots. Matplotlib is loaded by the first of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from likreg.results.base import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from likreg.results.fit import Fit


class PlottingMembers(Result):
    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Figure:
        """Return a matplotlib figure, or draw on `ax`. By default, a regression's diagnostics or an MLE's profiles.

        The kinds, with their options, are "fit" (x, by, interval, level), "box" (by), "diagnostics" or singly
        "residuals", "qq", "scale" and "leverage" (seed), "profile" (param, level), "contour" (params, level) and
        "coefficients" (params, level, exp).

        >>> figure = lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).plot("fit", x="Limit", by="Student")
        >>> figure.axes[0].get_ylabel()
        'Balance'
        """
        from likreg.plots.kinds import plot

        return plot(cast("Fit", self), kind, ax, options)
