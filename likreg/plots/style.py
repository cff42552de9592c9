"""What all plots share: colours, figures, and users' names as plain text. No global setting is changed."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from likreg.errors import DataError
from likreg.numerics.arrays import Floats

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = ("o", "s", "D", "P", "X", "p", "h")  # triangles are kept for censored rows
DASHES = ("-", "--", "-.", ":")
GREY = "#555555"


def colour(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def marker(k: int) -> str:
    return MARKERS[k % len(MARKERS)]


def dashes(k: int) -> str:
    return DASHES[k % len(DASHES)]


def dodged(count: int) -> Floats:
    """Shifts from a tick that set this many groups side by side."""
    return (np.arange(count) - (count - 1) / 2) * 0.7 / count


def literal(name: object) -> str:
    """A user's name as a label: dollar signs start no formula, and a leading underscore hides no legend entry."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def panels(ax: Any = None, count: int = 1, *, size: tuple[float, float] | None = None) -> tuple[Figure, list[Axes]]:
    """A figure and `count` axes: the caller's `ax`, or new ones in up to three columns, each of `size` inches.

    A new figure is unknown to pyplot. So it needs no display, is freed like any object, and shows once in a notebook.

    >>> figure, axes = panels(count=3)
    >>> len(axes), len(figure.axes)
    (3, 3)
    """
    if ax is not None:
        given = list(np.ravel(ax))
        if len(given) != count or not all(isinstance(item, Axes) for item in given):
            raise DataError(f"This plot needs {count} matplotlib Axes as ax=, as plt.subplots() makes them.")
        return given[0].figure.figure, given
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    width, height = size or ((6.4, 4.2) if count == 1 else (4.6, 3.5))
    figure = Picture(figsize=(width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for item in axes:
        item.spines[["top", "right"]].set_visible(False)
    return figure, axes


class Picture(Figure):
    """A figure that shows itself, in a notebook that has not loaded pyplot too."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()

    def show(self, warn: bool = True) -> None:
        """Open the figure in a window, as `plt.show()` would."""
        from matplotlib import pyplot

        self.set_canvas(canvas := pyplot.figure(figsize=self.get_size_inches()).canvas)
        canvas.figure = self
        pyplot.show()


def name_ticks(ax: Axes, names: list[str]) -> None:
    """Put these names at 0, 1, ... on the x axis, slanted if they would touch."""
    crowded = max(map(len, names)) * len(names) > 9 * ax.bbox.width / ax.figure.dpi
    turn: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(names)), list(map(literal, names)), fontsize="x-small" if len(names) > 25 else None, **turn)
    ax.set_xlim(-0.6, len(names) - 0.4)


def date_axis(ax: Axes) -> None:
    """Label the x axis with dates, which matplotlib counts in days from 1970 as models do, briefly enough to fit."""
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def ratio_axis(ax: Axes) -> None:
    """Make the x axis logarithmic, with round ticks at 1 and on both sides of it."""
    ax.set_xscale("log")
    low, high = np.clip(np.log10(ax.get_xlim()), -100, 100)
    low, high = min(low, -0.001), max(high, 0.001)
    if high - low < 0.5:
        step = np.diff(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(10**low, 10**high))[0]
        ticks = 1 + step * np.arange(-12, 13)
    elif high - low < 2.5:
        ticks = np.outer(10.0 ** np.arange(-3, 4), [1, 1.5, 2, 3, 5, 7] if high - low < 1.1 else [1, 2, 5]).ravel()
    else:
        ticks = 10.0 ** (np.ceil((high - low) / 6) * np.arange(-7, 8))
    ticks = ticks[ticks > 0]
    one = np.abs(ticks - 1).argmin()
    ends = min(10**low, ticks[one - 1]), max(10**high, ticks[one + 1])
    ticks = ticks[(ends[0] <= ticks) & (ticks <= ends[1])]
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlim(ends)


def legend(ax: Axes, title: str, entries: Mapping[str, tuple[str, str]], beside: bool) -> None:
    """A colour and a marker for each name. `beside` the axes it hides nothing, but needs a figure that makes room."""
    handles = [Line2D([], [], color=own, marker=mark, linestyle="") for own, mark in entries.values()]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
    ax.legend(handles, list(map(literal, entries)), title=literal(title), frameon=False, handletextpad=0.2, **place)


def footnote(ax: Axes, *notes: str) -> None:
    """Small print under the axes, from those of the notes that are not empty."""
    if not (text := " ".join(filter(None, notes))):
        return
    options: dict[str, Any] = {"ha": "right", "va": "top", "fontsize": "x-small", "color": GREY}
    ax.annotate(
        literal(textwrap.fill(text, int(ax.bbox.width / ax.figure.dpi * 19))),
        (1, 0),
        (0, -2),
        xycoords=(ax, ax.xaxis.label),
        textcoords="offset points",
        **options,
    )
