"""Users' text in LaTeX, Markdown and CSV, where it must stay text."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_MARKDOWN = {mark: "\\" + mark for mark in "\\`*_[]|$~"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;", "\n": " "}
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"\s*[-+][\d.,]+([eE][-+]?\d+)?\s*")


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def markdown_text(text: str) -> str:
    return text.translate(str.maketrans(_MARKDOWN))


def as_csv(table: pd.DataFrame) -> str:
    """The columns as CSV. Text that a spreadsheet would run, such as =1+1, gets the apostrophe that keeps it text."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell

    columns = [column.map(inert) if column.dtype.kind == "O" else column for _, column in table.items()]
    return pd.concat(columns, axis=1).to_csv(index=False, header=list(map(inert, table.columns)), lineterminator="\n")
