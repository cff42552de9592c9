"""The observed response as plots show it: as rates, with censored rows marked, or as proportions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from likreg.design.block import Rows
from likreg.families.family import Family
from likreg.numerics.arrays import Array, Floats
from likreg.sources.model_data import ModelData

_MOST_BINS = 12


@dataclass(frozen=True, eq=False)
class Observations:
    """Each row's response `y`, which lies from `low` to `high`. Those differ only if it is censored."""

    y: Floats
    low: Floats
    high: Floats

    @staticmethod
    def of(family: Family, data: ModelData) -> Observations:
        def per_block(rows: Rows) -> Floats:
            y, columns = np.asarray(rows.y), rows.numpy_columns
            low, high = family.ends(y, **columns) if family.ends else (y, y)
            for left, right in (bounds.of(columns) for bounds in family.censoring):
                low = np.where(y <= left, -np.inf, np.minimum(low, right))
                high = np.where(y >= right, np.inf, np.maximum(high, left))
                y = np.clip(y, left, right)
            return np.column_stack([y, low, high])

        return Observations(*data.source.per_row(per_block).T)

    def per(self, exposure: Floats) -> Observations:
        return Observations(self.y / exposure, self.low / exposure, self.high / exposure)

    @property
    def sides(self) -> Array:
        """1 where the response is only known to lie above y, -1 below, and otherwise 0."""
        return (self.high == np.inf) * 1 - (self.low == -np.inf)

    @property
    def is_interval(self) -> Array:
        return (self.low < self.high) & (self.sides == 0)

    @property
    def note(self) -> str:
        marks = ["open triangles"] * bool(self.sides.any())
        marks += ["vertical lines"] * bool(self.is_interval.any())
        return f"Censored rows: {', and '.join(marks)}." if marks else ""


def proportions(x: Floats, events: Floats, counts: Floats, binned: bool) -> tuple[Floats, Floats, Floats]:
    """For each value of x, or each bin of equal width if there are many: its mean, share of `events` and count."""
    values, bins = np.unique(x, return_inverse=True)
    if binned and len(values) > _MOST_BINS:
        n_bins = int(np.clip(np.sqrt(counts.sum()) / 2, 3, _MOST_BINS))
        bins = np.unique(np.digitize(x, np.linspace(values[0], values[-1], n_bins + 1)[1:-1]), return_inverse=True)[1]
    totals = np.bincount(bins, counts)
    return np.bincount(bins, counts * x) / totals, np.bincount(bins, counts * events) / totals, totals


def draw_proportions(ax: Axes, x: Array, shares: Floats, totals: Floats, colour: str) -> None:
    """Open circles, whose areas grow with the counts."""
    areas = 15 + 95 * totals / totals.max(initial=1)
    ax.scatter(x, shares, areas, facecolors="none", edgecolors=colour, linewidths=1.2, zorder=2.5, clip_on=False)
