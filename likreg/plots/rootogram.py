"""How often each count is observed, against how often the fit expects it."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from likreg.design.block import Rows
from likreg.errors import DataError
from likreg.families.probing import with_known_atoms
from likreg.inference.prediction.distribution import about
from likreg.inference.prediction.settings import response_name
from likreg.numerics.arrays import Floats, float64
from likreg.numerics.quantiles import sample_quantiles
from likreg.plots.observations import Observations
from likreg.plots.style import GREY, colour, footnote, literal, panels
from likreg.plots.variables import Variables
from likreg.results.fit import Fit

_MOST_BARS = 40
_MOST_SUMMED = 2000  # counts whose probabilities are added up, for a family that has no cdf


def rootogram(fit: Fit, ax: Any) -> Figure:
    """Observed frequencies hang from the expected ones on a square-root scale (Tukey, 1977; Kleiber and Zeileis, 2016).

    A bar that passes zero is a count that the fit expects too seldom.
    """
    regression, model = fit._estimate.likelihood.as_regression("A rootogram"), fit._with_effects("estimated")
    family, data, known = model.family, regression.data, with_known_atoms(model.family)
    if family.levels or family.quasi or family.ends or not (known and known.discrete):
        raise DataError(f"A rootogram needs a distribution of counts, and {family.name} is not one. Try plot('qq').")
    variables, is_binary = Variables(data), family.response == "binary"
    y, counts = np.round(Observations.of(family, data).y * (variables.weights if is_binary else 1)), variables.counts
    first, last = y.min(), y.max()
    first = max(first - max((last - first) // 10, 2), np.ceil(family.span.low))
    if last - first >= _MOST_BARS:
        last = max(np.ceil(sample_quantiles(y, counts, 0.99)), first + _MOST_BARS - 1)
    width = np.ceil((last - first + 1) / _MOST_BARS)
    edges = np.arange(first, last + width + 1, width)

    by_tails = width > 1 and family.logsf is not None and not is_binary
    if not by_tails and edges[-1] - first > _MOST_SUMMED:
        raise DataError(f"A rootogram of {family.name} can span at most {_MOST_SUMMED:,} counts. Try plot('qq').")
    points = edges - 1 if by_tails else np.arange(first, edges[-1])
    each = [about(model, **{"survival" if by_tails else "probability": point}) for point in points.tolist()]

    def totals(rows: Rows) -> Floats:
        with float64(), np.errstate(all="ignore"):
            etas = model.etas(rows)
            return np.array([rows.total(own.quantity(None, "A rootogram").at(rows, etas)) for own in each])

    sums = data.source.sum(totals)
    expected = np.sqrt(np.maximum(-np.diff(sums), 0) if by_tails else sums.reshape(-1, int(width)).sum(axis=1))
    observed = np.sqrt(np.histogram(y, edges - 0.5, weights=counts)[0])

    figure, (ax,) = panels(ax)
    ax.use_sticky_edges = False
    middles = edges[:-1] + (width - 1) / 2
    ax.bar(middles, observed, 0.85 * width, expected - observed, color=colour(0), alpha=0.45)
    ax.plot(middles, expected, "o-", color=colour(1), markersize=4, linewidth=1.5)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    name = f"Successes of {data.response.label}" if is_binary else response_name(data.response)
    ax.set(xlabel=literal(name), ylabel="√Frequency")
    notes = [
        "Bars: observed, hanging from the expected line. One that passes zero is expected too seldom.",
        f"Each spans {width:g} counts." * bool(width > 1),
        f"Not shown: {counts[y >= edges[-1]].sum():g} of {edges[-1]:g} or more." * bool(y.max() >= edges[-1]),
    ]
    footnote(ax, *notes)
    return figure
