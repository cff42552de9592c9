"""What a user can say about a file that does not speak for itself."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """Each is the command-line option of the same name. None leaves it to the file, or stops where that is unclear."""

    format: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: list[str] | None = None
    codes: bool = False
    totals: str | None = None  # "skip" or "keep"
    case: str | None = None  # "merge" or "keep"
