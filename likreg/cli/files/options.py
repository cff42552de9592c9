"""The options that settle what a file leaves ambiguous."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """Each is the command-line option of the same name. With None, an ambiguous file is refused."""

    format: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: list[str] | None = None
    codes: bool = False
    totals: str | None = None  # "skip" or "keep"
    case: str | None = None  # "merge" or "keep"
