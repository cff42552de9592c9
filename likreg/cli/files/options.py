"""What the reader is told: how the model uses each column, and the options that settle an ambiguous file."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass


class Use(enum.Flag):
    """How a model uses a column. `x + factor(x)` uses it in both ways."""

    NONE = 0  # only named, as in `. - id`
    VALUE = enum.auto()  # as numbers, dates, logicals or levels, whichever its cells are
    CATEGORY = enum.auto()  # in factor(), as a grouping or as clusters, where cells are compared as written


Uses = Mapping[str, Use]  # by column name; "." stands for all other columns


@dataclass(frozen=True)
class FileOptions:
    """Each is the command-line option of the same name. With None, an ambiguous file is refused."""

    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    quotes: bool | None = None
    row_names: bool | None = None
    uneven_rows: str | None = None  # "skip" or "keep"
    totals: str | None = None  # "skip" or "keep"
    decimal: str | None = None
    day_first: bool | None = None
    first_year: int | None = None
    missing: list[str] | None = None
    case: str | None = None  # "merge" or "keep"
    codes: bool = False
