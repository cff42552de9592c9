"""Where the table lies among a file's cells: its header, and the titles and notes around it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from likreg.cli.files.cells import MISSING, clean, clean_text
from likreg.errors import DataError, listing, warn
from likreg.formula.expressions import CONSTANTS

HEAD = 100  # rows searched for the header
FOOT = 20  # rows searched for notes and totals


class Header(NamedTuple):
    matches: int  # how many of the wanted columns it names
    width: int
    row: int


def find_header(rows: Iterable[Iterable[str]], wanted: Sequence[str]) -> Header:
    """The first of the rows that name the most wanted columns and, among those, have the most cells."""
    names = {name.casefold() for name in wanted} - {"."}
    best = Header(0, 0, 0)
    for k, row in enumerate(rows):
        cells = [cell for cell in map(clean_text, row) if cell]
        header = Header(len(names & {cell.casefold() for cell in cells}), sum(cell[0].isalpha() for cell in cells), k)
        best = header if header[:2] > best[:2] else best
    return best


def below_header(cells: pd.DataFrame, wanted: Sequence[str], separator: str | None) -> pd.DataFrame:
    """The named columns, without the title above them, empty rows, repeats of the header and notes at the foot."""
    if cells.empty:
        raise DataError("The sheet is empty.")
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1)).fillna("")
    start = find_header(cells.head(HEAD).to_numpy(), wanted).row
    header, body = clean(cells.iloc[start]), cells.iloc[start + 1 :]
    named = header.index[header != ""]
    if named.empty:
        raise DataError("The file has no header: no row holds the names of the columns.")
    if len(idle := _rows_equal_to(body, dict.fromkeys(named, "")).union(_repeats(body, header[named]))):
        body = body.drop(idle)
    body = _without_notes(body, len(named))
    if separator is not None:
        for _, column in body.loc[:, named[-1] + 1 :].items():
            if len(stray := column[column.str.strip() != ""]):
                raise DataError(
                    f"Row {stray.index[0]} has more cells than the header has names, such as {stray.iloc[0]!r}. "
                    f"Name every column, and put quotes around any cell that contains {separator!r}. "
                    "If R wrote row names first, save the table with row.names = FALSE."
                )
    return body[named].set_axis(header[named].tolist(), axis=1)


def _rows_equal_to(body: pd.DataFrame, values: dict[int, str]) -> pd.Index:
    for column, value in values.items():
        body = body[body[column].str.strip() == value]
    return body.index


def _repeats(body: pd.DataFrame, header: pd.Series) -> pd.Index:
    """Rows that repeat the header. Under names such as 1, 2 or y, n, an observation may do so by chance."""
    rows = _rows_equal_to(body, dict(header))
    words = header[header.str.contains(r"[^-+\d.,]")] if len(rows) and len(header) > 1 else {}
    return rows if any(len(_rows_equal_to(body, {k: word})) == len(rows) for k, word in words.items()) else rows[:0]


def _without_notes(body: pd.DataFrame, width: int) -> pd.DataFrame:
    notes: dict[int, str] = {}
    for above in range(len(body) - 1, max(len(body) - FOOT, 0) - 1, -1):
        row = body.iloc[above].map(clean_text)
        filled = row[row != ""]
        if not (0 < len(filled) < width and _is_note(filled.tolist(), body[filled.index[0]].iloc[:above])):
            break
        notes = {body.index[above]: filled.iloc[0]} | notes
    if notes:
        warn(f"Skipped a note below the table, in {rows_named(list(notes))}: {notes[min(notes)][:60]!r}.")
    return body.iloc[: len(body) - len(notes)]


def _is_note(cells: list[str], column_above: pd.Series) -> bool:
    """A note starts with words that are unlike the cells above them, and leaves the rest of its row empty."""
    first = cells[0]
    if first in MISSING or re.fullmatch(r"[-+\d.,/: eE]+", first):
        return False
    above = column_above.str.strip()
    if (is_marked := first.startswith(("#", "*"))) and above.head(1).str.startswith(first[0]).any():
        return False
    is_remark = (is_marked or re.match(r"(?i)(source|note)s?:", first)) and not cells[-1][-1].isdigit()
    return bool(is_remark) or (len(cells) == 1 and not (first[0].isalnum() and _fits_among(first, above)))


def _fits_among(cell: str, above: pd.Series) -> bool:
    """Whether it is one of the cells above, or one more name in a column of names."""
    near = above.tail(HEAD)
    is_alike = cell.count(" ") <= near.str.count(" ").max() and len(cell) <= 5 + near.str.len().max()
    is_name = is_alike and near.str.match(r"[^\W\d]").mean() > 0.5
    return bool(is_name or (above == cell).any())


def matched(table: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Give a column the wanted name from which its own differs only in letter case or spacing."""
    table = table.rename(columns=lambda name: name if name in wanted else clean_text(name))
    for name in wanted:
        alike = [own for own in table.columns if own.casefold() == clean_text(name).casefold() and own not in wanted]
        if name not in (*table.columns, *CONSTANTS) and len(alike) == 1:
            table = table.rename(columns={alike[0]: name})
    return table


def rows_named(numbers: Sequence[int] | pd.Index) -> str:
    return f"row{'s' * (len(numbers) > 1)} {listing(numbers)}"
