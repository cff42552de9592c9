"""Dates in their common spellings."""

from __future__ import annotations

import pandas as pd

from likreg.cli.files.numbers import quoted
from likreg.errors import DataError, warn
from likreg.tables.mistyped_text import MONTH, TIME, YEAR_LAST

_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_BEFORE_YEAR = rf"\d\d?(?:[-/.]\d\d?[-/.]|[-/. ]*{MONTH}[-/, ]*)"  # the day and the month, in either order


def dates(cells: pd.Series, day_first: bool | None, first_year: int | None) -> pd.Series:
    """A column's dates, given that each cell looks like one."""
    text, is_unclear = _with_centuries(cells, first_year), cells.str.fullmatch(YEAR_LAST)
    if is_unclear.any():
        text = text.where(~is_unclear, _year_first(text[is_unclear], day_first))
    is_standard = text.str.fullmatch(_ISO_DATE).all()
    times = pd.to_datetime(text, format="ISO8601" if is_standard else "mixed", errors="coerce", utc=True)
    if times.isna().any():
        order = {None: "", True: " with --day-first", False: " with --month-first"}[day_first]
        raise DataError(f"{quoted(cells, times.isna().idxmax())}, which is not a date{order}. Correct it.")
    return times.dt.tz_localize(None)


def _with_centuries(cells: pd.Series, first_year: int | None) -> pd.Series:
    """Write each two-digit year as one of the hundred years from `first_year` on."""
    pattern = f"(?i)^({_BEFORE_YEAR})([0-9][0-9])({TIME})$"
    if not (is_short := cells.str.fullmatch(pattern)).any():
        return cells
    if first_year is None:
        raise DataError(
            f"{quoted(cells, is_short.idxmax())}, whose year has no century. Name the earliest year that two digits "
            "may mean, as in --first-year 1950."
        )
    return cells.str.replace(
        pattern, lambda m: f"{m[1]}{first_year + (int(m[2]) - first_year) % 100}{m[3]}", regex=True
    )


def _year_first(cells: pd.Series, day_first: bool | None) -> pd.Series:
    parts = cells.str.extract(r"(\d+)[-/.](\d+)[-/.](\d+)(.*)")
    first, second = parts[0].astype(int), parts[1].astype(int)
    if day_first is None:
        if (first > 12).any() and (second > 12).any():
            other = (second > 12).idxmax()
            raise DataError(
                f"{quoted(cells, (first > 12).idxmax())}, but {cells[other]!r} in row {other}. "
                "Write the day and the month in one order."
            )
        if max(first.max(), second.max()) <= 12 and (first != second).any():
            raise DataError(
                f"{quoted(cells, (first != second).idxmax())}, in which the day or the month may come first. "
                "Say which with --day-first or --month-first."
            )
        day_first = (first > 12).any()
    day, month = (parts[0], parts[1]) if day_first else (parts[1], parts[0])
    return parts[2] + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[3]


def warn_of_dates_as_numbers(column: pd.Series) -> None:
    """Numbers stay numbers. But if all spell a date, as 20240131 does, their steps are not those of time."""
    if column.dtype.kind in "fiu" and column.count() and 1900_00_00 < column.min() <= column.max() < 2100_00_00:
        digits = column.dropna().drop_duplicates().astype(str).str.removesuffix(".0")
        if pd.to_datetime(digits, format="%Y%m%d", errors="coerce").notna().all():
            warn(
                f"Column {column.name!r} is read as numbers. If {digits.iloc[0]} is a date, write it as in 2024-01-31."
            )
