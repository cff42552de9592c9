"""What all plots share: colours, figures, and users' names as plain text. No global setting is changed."""

from __future__ import annotations

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from likreg.errors import DataError

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
DASHES = ("-", "--", "-.", ":")
GREY = "#555555"


def colour(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def literal(name: object) -> str:
    """A user's name as a label: dollar signs start no formula, and a leading underscore hides no legend entry."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def panels(
    ax: Any = None, count: int = 1, *, columns: int = 2, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    """A figure and `count` axes: the caller's `ax`, or new ones in `columns` columns, each of `size` inches.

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
    columns = min(columns, count)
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


def footnote(ax: Axes, text: str) -> None:
    """Small print under the axes."""
    options: dict[str, Any] = {"ha": "right", "va": "top", "fontsize": "x-small", "color": GREY}
    ax.annotate(
        literal(textwrap.fill(text, int(ax.bbox.width / ax.figure.dpi * 19))),
        (1, 0),
        (0, -2),
        xycoords=(ax, ax.xaxis.label),
        textcoords="offset points",
        **options,
    )
