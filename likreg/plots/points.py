"""Drawing rows, however many there are."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.markers import MarkerStyle

from likreg.numerics.arrays import Array, Floats
from likreg.plots.style import MARKERS, PALETTE

MAX_POINTS = 5000


def thin(n_rows: int, keep: Array = None) -> tuple[Array, str]:
    """The positions of the rows to draw, those in `keep` among them, and a note if some are left out."""
    if n_rows <= MAX_POINTS:
        return np.arange(n_rows), ""
    chosen = np.random.default_rng(0).choice(n_rows, MAX_POINTS, replace=False)
    note = f"Points: {MAX_POINTS:,} of {n_rows:,} rows at random"
    return (np.sort(chosen), f"{note}.") if keep is None else (np.union1d(chosen, keep), f"{note}, and the extremes.")


def largest(values: Floats, count: int) -> Array:
    """The positions of the `count` largest finite values."""
    finite = np.flatnonzero(np.isfinite(values))
    return finite if len(finite) <= count else finite[np.argpartition(values[finite], -count)[-count:]]


def scatter(ax: Axes, x: Array, y: Array, groups: Array = 0, sizes: Array = 1.0, sides: Array = 0) -> None:
    """Points in a random order, so that no group hides another. The more there are, the smaller and fainter.

    A censored point is an open triangle, which points up where its side is 1 and down where it is -1.
    """
    order = np.random.default_rng(0).permutation(len(x)) if np.any(groups) else np.arange(len(x))
    order = order[np.isfinite(x[order]) & np.isfinite(y[order])]
    groups, sizes, sides = (np.broadcast_to(each, len(x))[order] for each in (groups, sizes, sides))
    count = np.log10(max(len(x), 1))
    area, alpha = np.interp(count, [1.5, 3.7], [26, 7]), float(np.interp(count, [1.5, 3.7], [0.8, 0.3]))
    colours, is_open = to_rgba_array(PALETTE, alpha)[groups], sides != 0
    fills, widths = colours * np.where(is_open[:, None], [1, 1, 1, 0], 1), 0.9 * is_open
    points = ax.scatter(x[order], y[order], area * sizes, facecolors=fills, edgecolors=colours, linewidths=widths)
    shapes = [style.get_path().transformed(style.get_transform()) for style in map(MarkerStyle, [*MARKERS, "^", "v"])]
    points.set_paths([shapes[k] for k in np.where(is_open, -1 - (sides > 0), groups % len(MARKERS))])


def trend(x: Floats, y: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """A smooth curve through all the rows: local lines, fitted to the means of up to 200 runs in the order of x."""
    order = np.flatnonzero(np.isfinite(x + y))
    if len(order) < 10:
        return np.empty(0), np.empty(0)
    order = order[np.argsort(x[order])]
    starts = np.unique(np.searchsorted(x[order], x[order][:: -(-len(order) // 200)]))
    weight, x, y = (np.add.reduceat((counts * values)[order], starts) for values in (1, x, y))
    x, y, rank = x / weight, y / weight, (weight.cumsum() - weight / 2) / weight.sum()
    near = weight * np.exp(-0.5 * ((rank - rank[:, None]) / 0.12) ** 2)
    near /= near.sum(axis=1, keepdims=True)
    gap = x - (near @ x)[:, None]
    slope = (near * gap) @ y / np.maximum((near * gap**2).sum(axis=1), 1e-6 * np.var(x) or 1.0)
    return x, near @ y + slope * gap.diagonal()
