"""Dates in their common spellings."""

from __future__ import annotations

import re

import pandas as pd

from likreg.cli.files.numbers import quoted
from likreg.errors import DataError, warn
from likreg.tables.mistyped_text import BEFORE_YEAR, ISO_DATE, TIME, YEAR_LAST


def dates(cells: pd.Series, day_first: bool | None) -> pd.Series:
    """A column's dates, given that each cell looks like one."""
    text, is_unclear = _with_centuries(cells), cells.str.fullmatch(YEAR_LAST)
    if is_unclear.any():
        text = text.where(~is_unclear, _year_first(text[is_unclear], day_first))
    is_standard = text.str.fullmatch(ISO_DATE).all()
    times = pd.to_datetime(text, format="ISO8601" if is_standard else "mixed", errors="coerce", utc=True)
    if times.isna().any():
        order = {None: "", True: " with --day-first", False: " with --month-first"}[day_first]
        raise DataError(f"{quoted(cells, times.isna().idxmax())}, which is not a date{order}. Correct it.")
    return times.dt.tz_localize(None)


def _with_centuries(cells: pd.Series) -> pd.Series:
    before = f"(?i)^({BEFORE_YEAR})"
    full = cells.str.replace(rf"{before}(69|[789]\d)({TIME})$", r"\g<1>19\2\3", regex=True)
    full = full.str.replace(rf"{before}(\d\d)({TIME})$", r"\g<1>20\2\3", regex=True)
    if not full.equals(cells):
        warn(f"Column {cells.name!r} has two-digit years, which are read as 1969 to 2068.")
    return full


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


def numbers_or_dates(values: pd.Series) -> pd.Series:
    """In a column that calls itself a date, 45322 is a spreadsheet's count of days and 20240131 spells one out."""
    if not re.search(r"(?i:(?<![a-z])date(?![a-z])|^day$)|Date(?![a-z])", str(values.name)):
        return values
    if values.min() >= 20_000 and values.max() < 60_000:
        times = pd.to_datetime(values, unit="D", origin="1899-12-30")
    elif values.min() > 1800_00_00 and values.max() < 2200_00_00 and not (values % 1).any():
        times = pd.to_datetime(values.astype("Int64").astype(str), format="%Y%m%d", errors="coerce")
    else:
        return values
    if times.count() < values.count():
        return values
    row = values.first_valid_index()
    warn(f"Column {values.name!r} is read as dates: {values[row]:.0f} is {times[row]:%Y-%m-%d}.")
    return times
