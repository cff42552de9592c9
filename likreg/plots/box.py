"""Box plots of the response by group."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from likreg.errors import DataError
from likreg.numerics.quantiles import sample_quantiles
from likreg.plots.points import MAX_POINTS
from likreg.plots.style import colour, footnote, literal, name_ticks, panels
from likreg.plots.variables import MAX_TICKS, Variables
from likreg.results.fit import Fit


def box(fit: Fit, ax: Any, *, by: str | None = None) -> Figure:
    """The response's quartiles in each group of `by`, with whiskers to the last rows within 1.5 IQR (Tukey, 1977)."""
    data = fit._estimate.likelihood.as_regression("A box plot").data
    variables = Variables(data)
    if data.response.levels:
        raise DataError(f"A box plot needs a numeric response, and {data.response.label} has levels. Try plot('fit').")
    if (family := fit._estimate.likelihood.family) and family.ends:
        raise DataError("The quartiles of censored times are not those of the event times. Try plot('survival').")
    by = next(iter(variables.factors), None) if by is None else by
    groups, values = (np.zeros(len(variables.y), dtype=int), ["all"]) if by is None else variables.groups(by, MAX_TICKS)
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
    name_ticks(ax, [variables.text(by or "", value) for value in values])
    ax.set(xlabel=literal(by or ""), ylabel=literal(data.response.label))
    if thinned:
        footnote(ax, f"Boxes use every row. At most {most:,} outliers are drawn for each.")
    return figure
