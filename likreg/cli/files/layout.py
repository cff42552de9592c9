"""Where the table lies among a file's cells: its header, and the titles, notes and totals around it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from likreg.cli.files.cells import MISSING, clean, clean_text
from likreg.cli.files.numbers import Notation
from likreg.cli.files.options import Uses
from likreg.errors import DataError, listing, plural, warn
from likreg.formula.expressions import CONSTANTS

HEAD = 100  # rows searched for the header
FOOT = 20  # rows searched for notes and totals
_TOTAL = r"(?:grand |sub-? ?)?totals?:?|totals? (?:for|of|all)\b.*|.+ (?:sub)?total|sum:?|summe|gesamt"
_STATISTIC = r"(?:mean|average|avg|median|min|max|count|all|overall|sd|std\.? ?dev\.?):?"
_SUBTOTAL_ROUNDING = 1e-3  # relative; a subtotal is often printed with fewer digits than its rows
_SUM_ROUNDING = 1e-6  # relative; tighter, as nothing but the numbers marks an unlabelled row of sums
_NAME_SLACK = 5  # characters by which a name may pass the longest one above it; a note is longer still
_FEWEST_SUMMED = 4  # fewer numbers add up to the next one by chance, as in 1, 2, 3


class Header(NamedTuple):
    matches: int  # how many of the wanted columns it names
    width: int  # how many of its cells start with a letter
    row: int


def find_header(rows: Iterable[Iterable[str]], wanted: Uses) -> Header:
    """The first of the rows that name the most wanted columns and, among those, have the most cells."""
    names = set(map(_folded, wanted)) - {"."}
    best = Header(0, 0, 0)
    for k, row in enumerate(rows):
        cells = [cell for cell in map(clean_text, row) if cell]
        header = Header(len(names & {cell.casefold() for cell in cells}), sum(cell[0].isalpha() for cell in cells), k)
        best = header if header[:2] > best[:2] else best
    return best


def header_and_body(cells: pd.DataFrame, wanted: Uses) -> tuple[pd.Series, pd.DataFrame]:
    """The header, and the rows below it without empty rows, repeats of the header and notes at the foot."""
    if cells.empty:
        raise DataError("The sheet is empty.")
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
    start = find_header(cells.head(HEAD).to_numpy(), wanted).row
    header, body = clean(cells.iloc[start]), cells.iloc[start + 1 :]
    if (names := header[header != ""]).empty:
        raise DataError("The file has no header: no row holds the names of the columns.")
    if len(idle := _rows_equal_to(body, dict.fromkeys(names.index, "")).union(_repeats(body, names))):
        body = body.drop(idle)
    return header, _without_notes(body, len(names), names.index[are_used(names, wanted)])


def named_columns(header: pd.Series, body: pd.DataFrame) -> pd.DataFrame:
    names = header[header != ""]
    return body[names.index].set_axis(names.tolist(), axis=1)


def are_used(names: Iterable[str], wanted: Uses) -> list[bool]:
    """Which of a file's columns the model may use, whatever the letter case of their names."""
    used = {_folded(name) for name, use in wanted.items() if use}
    return ["." in used or _folded(name) in used for name in names]


def with_wanted_names(table: pd.DataFrame, wanted: Uses) -> pd.DataFrame:
    """Give a column the wanted name from which its own differs only in letter case or spacing."""
    names = [name if name in wanted else clean_text(name) for name in table.columns]
    absent = {_folded(name): name for name in reversed(list(wanted)) if name not in (*names, *CONSTANTS)}
    others = [name for name in names if name not in wanted]
    counts = Counter(map(_folded, others))
    renamed = {name: absent.get(_folded(name), name) for name in others if counts[_folded(name)] == 1}
    return table.set_axis([renamed.get(name, name) for name in names], axis=1)


def _folded(name: str) -> str:
    return clean_text(name).casefold()


def _rows_equal_to(body: pd.DataFrame, values: dict[int, str]) -> pd.Index:
    for column, value in values.items():
        body = body[body[column].str.strip() == value]
    return body.index


def _repeats(body: pd.DataFrame, header: pd.Series) -> pd.Index:
    """Rows that repeat the header. Under names such as 1, 2 or y, n, an observation may do so by chance."""
    rows = _rows_equal_to(body, dict(header))
    words = header[header.str.contains(r"[^-+\d.,]")] if len(rows) and len(header) > 1 else {}
    return rows if any(len(_rows_equal_to(body, {k: word})) == len(rows) for k, word in words.items()) else rows[:0]


def _without_notes(body: pd.DataFrame, width: int, used: pd.Index) -> pd.DataFrame:
    """Skip last rows of words. None could be an observation: each lacks a value in a column that the model uses."""
    notes: dict[int, str] = {}
    for k in range(len(body) - 1, max(len(body) - FOOT, 0), -1):
        row, above = body.iloc[k].map(clean_text), body.iloc[:k]
        filled = row[row != ""]
        if not (0 < len(filled) < width and _is_note(filled.tolist(), above[filled.index[0]])):
            break
        if not any(row[j] == "" or (_is_numeral(above[j].iloc[0]) and not _is_numeral(row[j])) for j in used):
            break
        notes = {body.index[k]: filled.iloc[0]} | notes
    if notes:
        warn(f"Skipped a note below the table, in {rows_named(list(notes))}: {notes[min(notes)][:60]!r}.")
    return body.iloc[: len(body) - len(notes)]


def _is_note(cells: list[str], column_above: pd.Series) -> bool:
    """A note starts with words that are unlike the cells above them, and leaves the rest of its row empty."""
    first = cells[0]
    if first in MISSING or _is_numeral(first):
        return False
    above = column_above.str.strip()
    if (is_marked := first.startswith(("#", "*"))) and above.head(1).str.startswith(first[0]).any():
        return False
    is_remark = (is_marked or re.match(r"(?i)(source|note)s?:", first)) and not cells[-1][-1].isdigit()
    return bool(is_remark) or (len(cells) == 1 and not (first[0].isalnum() and _fits_among(first, above)))


def _fits_among(cell: str, above: pd.Series) -> bool:
    """Whether it is one of the cells above, or one more name in a column of names."""
    near = above.tail(HEAD)
    is_alike = cell.count(" ") <= near.str.count(" ").max() and len(cell) <= near.str.len().max() + _NAME_SLACK
    is_name = is_alike and near.str.match(r"[^\W\d]").mean() > 0.5
    return bool(is_name or (above == cell).any())


def _is_numeral(cell: str) -> bool:
    """Whether it has only the characters of numbers and dates."""
    return bool(re.fullmatch(r"[-+\d.,/: eE]+", cell))


def rows_named(numbers: Sequence[int] | pd.Index) -> str:
    return f"{plural('row', len(numbers))} {listing(numbers)}"


def without_totals(table: pd.DataFrame, used: list[str], notation: Notation, may_skip: bool) -> pd.DataFrame:
    """Refuse or skip the rows that look like totals or averages, by their label or by their numbers."""
    if len(table) < 3:
        return table
    if len(labels := _labelled_as_totals(table, used, notation)):
        rows, sign = labels.index, f"is labelled {labels.iloc[0]!r}"
    elif _is_sum_of_the_rest(table[used], notation):
        rows, sign = table.index[-1:], "holds the sums of the rows above it"
    else:
        return table
    if not may_skip:
        raise DataError(
            f"Row {rows[0]} {sign}, so it may not be an observation. Say which with --totals skip or --totals keep."
        )
    warn(f"Skipped the totals in {rows_named(rows)}.")
    return table.drop(rows)


def _labelled_as_totals(table: pd.DataFrame, used: list[str], notation: Notation) -> pd.Series:
    """A total's label starts its row. "Average" could be a rating, so it must also be unique and near the foot."""
    labels: dict[int, str] = {}
    leading = pd.Series(True, table.index)
    for name, column in table.items():
        if column.dtype != "str" or not leading.any():
            break
        cells = (column if leading.all() else column[leading]).str.strip()
        totals = cells[cells.str.fullmatch(_TOTAL, case=False)]
        if not _are_levels(totals, table, name in used, notation):
            labels |= totals.to_dict()
        foot = cells[cells.index >= table.index[-min(FOOT, len(table))]]
        statistics = foot[foot.str.fullmatch(_STATISTIC, case=False)]
        for number, cell in statistics.items():
            if (column == column[number]).sum() == 1 and table.loc[number:].index.isin(
                [*labels, *statistics.index]
            ).all():
                labels[number] = cell
        leading[leading] = (cells == "").to_numpy()
    return pd.Series(labels, dtype=str).sort_index()


def _are_levels(labels: pd.Series, table: pd.DataFrame, is_modelled: bool, notation: Notation) -> bool:
    """Whether "Total" is a level like "Partial": it recurs, in consecutive rows or in rows that add nothing up."""
    if not labels.duplicated().any():
        return False
    is_labelled = table.index.isin(labels.index)
    if labels.reindex(table.index).pipe(lambda spread: spread == spread.shift()).sum() > 1:
        return True
    if not is_modelled:
        return False
    for _, column in table.items():
        values = notation.numbers_in(column).to_numpy()
        blocks = np.bincount(np.cumsum(is_labelled), np.where(is_labelled, 0, np.nan_to_num(values)))
        for sums in (blocks[:-1], blocks[1:]):  # a subtotal may follow its rows or lead them
            if np.mean(np.isclose(values[is_labelled], sums, rtol=_SUBTOTAL_ROUNDING) & (sums != 0)) > 0.5:
                return False
    return True


def _is_sum_of_the_rest(table: pd.DataFrame, notation: Notation) -> bool:
    """Whether each number in the last row is the sum of its column."""
    found = False
    for _, column in table.items():
        if np.isnan(last := notation.numbers_in(column.tail(1)).iloc[0]):
            continue
        top = notation.numbers_in(column.head(HEAD).iloc[:-1])
        if top.min() >= 0 and top.max() > last:  # no need to read the whole column
            return False
        values = notation.numbers_in(column.iloc[:-1][lambda cells: ~cells.isin(["", *MISSING])])
        if not np.isclose(values.sum(), last, rtol=_SUM_ROUNDING):
            return False
        found |= last != 0 and (values.abs() > 0).sum() >= _FEWEST_SUMMED
    return found
