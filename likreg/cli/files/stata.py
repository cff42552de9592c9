"""Stata's files, with their value labels, dates and older encodings."""

from __future__ import annotations

import io
import re

import numpy as np
import pandas as pd

from likreg.cli.files.cells import Labels

_UNICODE = rb"<stata_dta><header><release>(?!117)"  # how a file starts since Stata 14
_DATE_FORMAT = r"%-?t?([cCdwmqh])"  # the minus aligns to the left. A year, %ty, is the year's own number.
_MONTHS = {"m": 1, "q": 3, "h": 6}
_MOST_DAYS, _MOST_MILLISECONDS = 1e8, 1e18  # larger counts overflow, and Stata too shows them as plain numbers
_LEAP_SECONDS = np.sort(  # the days that followed one
    np.array(
        [f"{year}-07" for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)]
        + [f"{year}-01" for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)],
        "M8[ms]",
    )
)


def read_stata(content: bytes, encoding: str | None) -> tuple[pd.DataFrame, list[Labels]]:
    """The codes and each column's labels. pandas would make a factor of any column with one labelled value."""
    file = pd.read_stata(io.BytesIO(content), convert_dates=False, convert_categoricals=False, iterator=True)
    with np.errstate(over="ignore"), file:
        try:
            table, sets = file.read(), file.value_labels()
        except KeyError:
            raise ValueError("it is damaged, or in another format.") from None

    def decoded(text: str) -> str:
        """Older files do not name their encoding, and pandas reads them as Latin-1."""
        return text if encoding is None or re.match(_UNICODE, content) else text.encode("latin-1").decode(encoding)

    # pandas has no public route to a column's display format, or to the name of its set of labels.
    for name, shown_as in zip(table, file._fmtlist, strict=True):
        if table[name].dtype.kind == "O":  # where the empty text is Stata's missing value
            table[name] = table[name].map({text: decoded(text) for text in table[name].unique() if text}).astype("str")
        elif match := re.match(_DATE_FORMAT, shown_as):
            table[name] = _dates(table[name], match[1])
    labels: list[Labels] = [
        {code: decoded(text) for code, text in sets.get(name, {}).items()} for name in file._lbllist
    ]
    return table.rename(columns=decoded), labels


def _dates(column: pd.Series, unit: str) -> pd.Series:
    """Stata counts milliseconds (c), days, weeks, months, quarters or half-years from 1960. C counts leap seconds."""
    if column.astype(float).abs().max() > (_MOST_MILLISECONDS if unit in "cC" else _MOST_DAYS):
        return column
    counts, start = np.floor(column.fillna(0).to_numpy(float)).astype(np.int64), np.datetime64("1960")
    if unit == "w":  # every year has 52, and the last is longer
        times = start + (counts // 52).astype("m8[Y]") + (counts % 52 * 7).astype("m8[D]")
    elif unit in _MONTHS:
        times = start + (counts * _MONTHS[unit]).astype("m8[M]")
    else:
        times = start + counts.astype("m8[D]" if unit == "d" else "m8[ms]")
    if unit == "C":
        second = np.timedelta64(1, "s")
        times -= second * np.searchsorted(_LEAP_SECONDS + second * np.arange(len(_LEAP_SECONDS)), times, "right")
    return pd.Series(times.astype("M8[ms]"), column.index).where(column.notna())
