"""Drawing rows, however many there are."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from likreg.numerics.arrays import Array, Floats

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


def scatter(ax: Axes, x: Array, y: Array, count: int, sizes: Array = 1.0, **options: Any) -> None:
    """Points that grow smaller and fainter with the `count` of points in the whole plot."""
    area, alpha = np.interp(np.log10(count), [1.5, 3.7], [26, 7]), np.interp(np.log10(count), [1.5, 3.7], [0.8, 0.3])
    ax.scatter(x, y, s=area * sizes, alpha=float(alpha), linewidths=0, **options)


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
