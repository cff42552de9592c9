"""Reports that print as text and render as HTML, and how numbers are written in them."""

from __future__ import annotations

import html
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
STAR_CODES = "Signif. codes: " + ", ".join(f"{mark} {level}" for level, mark in _STARS.items())
_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_MARKDOWN = {mark: "\\" + mark for mark in "\\`*_[]|$~"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;", "\n": " "}
_SPREADSHEET_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"\s*[-+][\d.,]+([eE][-+]?\d+)?\s*")


@dataclass(frozen=True, repr=False)
class Report:
    """Paragraphs and tables of text, which print in a terminal and render in a notebook."""

    parts: tuple[str | pd.DataFrame, ...]

    def __repr__(self) -> str:
        return "\n".join(part if isinstance(part, str) else _aligned(part) for part in self.parts)

    def _repr_html_(self) -> str:
        def shown(part: str | pd.DataFrame) -> str:
            if isinstance(part, str):
                return f"<p>{html.escape(part.strip()).replace(chr(10), '<br>')}</p>"
            with pd.option_context("display.max_colwidth", None):
                return part.to_html(border=0)

        return f"<div>{''.join(map(shown, self.parts))}</div>"


class Printed(ABC):
    """A result that prints, and renders in a notebook, as its `_report`."""

    @abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()


def _aligned(table: pd.DataFrame) -> str:
    cells = [["", *table.columns], *([label, *row] for label, row in zip(table.index, table.to_numpy(), strict=True))]
    widths = [max(len(str(row[k])) for row in cells) for k in range(len(cells[0]))]
    flush_left = [not heading for heading in cells[0]]
    return "\n".join(
        "  ".join(
            f"{cell!s:{'<' if left else '>'}{width}}" for cell, width, left in zip(row, widths, flush_left, strict=True)
        ).rstrip()
        for row in cells
    )


def significant(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with no exponent for a number of ordinary size."""
    if np.isnan(value):
        return "NA"
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}" if value and np.isfinite(value) else f"{value:g}"
    return f"{value:.{max(0, digits - 1 - int(np.floor(np.log10(abs(value)))))}f}"


def p_text(p_value: float) -> str:
    """As in R, a p-value below the machine's precision is shown as a bound."""
    return "" if np.isnan(p_value) else "<2e-16" if p_value < 2.2e-16 else f"{p_value:.3g}"


def stars(p_value: float) -> str:
    return next((mark for level, mark in _STARS.items() if p_value < level), "")


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def markdown_text(text: str) -> str:
    return text.translate(str.maketrans(_MARKDOWN))


def as_csv(table: pd.DataFrame) -> str:
    """The columns as CSV. Text that a spreadsheet would run, such as =1+1, gets the apostrophe that keeps it text."""

    def inert(cell: Any) -> Any:
        runs = isinstance(cell, str) and _SPREADSHEET_FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
        return f"'{cell}" if runs else cell

    columns = [column.map(inert) if column.dtype.kind == "O" else column for _, column in table.items()]
    return pd.concat(columns, axis=1).to_csv(index=False, header=list(map(inert, table.columns)), lineterminator="\n")
