"""Each level's random effects, in order, with intervals."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from likreg.errors import DataError, require_choice
from likreg.inference.wald import critical_value
from likreg.plots.style import GREY, colour, footnote, literal, panels
from likreg.results.fit import Fit

MAX_PANELS = 12
_NAMED, _DRAWN = 40, 400  # levels whose names fit beside a panel, and levels whose intervals can be told apart


def random_effects(fit: Fit, ax: Any, *, group: str | None = None, level: float = 0.95) -> Figure:
    """A panel for each effect. Levels that are named keep the order of their factor's first effect."""
    table, critical = fit.random_effects(), critical_value(level)
    if group is not None:
        require_choice("grouping factor", group, list(table.index.unique("group")))
        table = table.loc[[group]]
    effects = list(table.groupby(["group", "term"], sort=False))
    if len(effects) > MAX_PANELS:
        raise DataError(
            f"{len(effects)} effects are past this plot's limit of {MAX_PANELS}. Choose one factor with group=."
        )
    most = max((len(own) for _, own in effects if len(own) <= _NAMED), default=0)
    figure, axes = panels(ax, len(effects), size=(4.2, max(3.4, 1.3 + 0.19 * most)))
    orders: dict[Any, Any] = {}
    for ((name, term), own), each in zip(effects, axes, strict=True):
        order, is_named = np.argsort(own.estimate.to_numpy(), kind="stable"), len(own) <= _NAMED
        places = np.unique(np.linspace(0, len(own) - 1, _DRAWN).round().astype(int))
        shown = own.iloc[(orders.setdefault(name, order) if is_named else order)[places]]
        half = critical * shown.std_error
        each.axvline(0, color=GREY, linewidth=0.8)
        style: dict[str, Any] = {"linewidth": 1.6} if is_named else {"linewidth": 0.6, "alpha": 0.45}
        each.hlines(places + 1, shown.estimate - half, shown.estimate + half, color=colour(0), **style)
        each.plot(shown.estimate, places + 1, "o", color=colour(0), markersize=4 if is_named else 1.5)
        each.set(title=literal(f"{term} | {name}"), xlabel=f"Effect, with {level * 100:g}% interval")
        if is_named:
            each.set_yticks(places + 1, list(map(literal, shown.index.get_level_values("level"))), fontsize="small")
            each.tick_params(axis="y", length=0)
        else:
            each.set_ylabel(f"Rank among {len(own):,} levels")
        if len(own) > _DRAWN:
            footnote(each, f"{_DRAWN} levels are drawn, evenly spaced in rank.")
    return figure
