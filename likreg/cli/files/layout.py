"""Where the table lies among a file's cells: its header, and the titles, notes and totals around it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from likreg.cli.files.cells import MISSING, clean, clean_text
from likreg.cli.files.numbers import Notation
from likreg.errors import DataError, listing, warn
from likreg.formula.expressions import CONSTANTS

HEAD = 100  # rows searched for the header
FOOT = 20  # rows searched for notes and totals
_TOTAL = r"(?:grand |sub-? ?)?totals?:?|totals? (?:for|of|all)\b.*|.+ (?:sub)?total|sum:?|summe|gesamt"
_STATISTIC = r"(?:mean|average|avg|median|min|max|count|sd|std\.? ?dev\.?):?"
_SUBTOTAL_ROUNDING = 1e-3  # relative; a subtotal is often printed with fewer digits than its rows
_TOTAL_ROUNDING = 1e-4  # relative; tighter, as a match skips the row
_SUM_ROUNDING = 1e-6  # relative; tighter, as nothing but the numbers marks an unlabelled row of sums
_FEWEST_SUMMED = 4  # fewer numbers add up to the next one by chance, as in 1, 2, 3


class Header(NamedTuple):
    matches: int  # how many of the wanted columns it names
    width: int  # how many of its cells start with a letter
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
        warn(f"Skipped a note below the table, in {_rows_named(list(notes))}: {notes[min(notes)][:60]!r}.")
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


def with_wanted_names(table: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Give a column the wanted name from which its own differs only in letter case or spacing."""
    table = table.rename(columns=lambda name: name if name in wanted else clean_text(name))
    for name in wanted:
        alike = [own for own in table.columns if own.casefold() == clean_text(name).casefold() and own not in wanted]
        if name not in (*table.columns, *CONSTANTS) and len(alike) == 1:
            table = table.rename(columns={alike[0]: name})
    return table


def _rows_named(numbers: Sequence[int] | pd.Index) -> str:
    return f"row{'s' * (len(numbers) > 1)} {listing(numbers)}"


def without_summaries(
    table: pd.DataFrame, used: list[str], notation: Notation, totals: str | None, are_scenarios: bool
) -> pd.DataFrame:
    """Skip last rows whose label and numbers both show a total or an average. Refuse a row with only one sign."""
    if totals == "keep" or len(table) < 3:
        return table
    labels = _labelled_as_summaries(table, used, notation)
    observed = table.drop(labels.index) if len(labels) else table
    if are_scenarios and totals is None:  # to predict at the average is a common wish
        is_modelled = table.loc[labels.index, used].isin(labels.tolist()).any(axis=1)
        if (labels := labels[is_modelled | ~labels.str.fullmatch(_STATISTIC, case=False)]).empty:
            return table
    if len(labels):
        at_foot = len(observed) and labels.index.min() > observed.index.max()
        if totals == "skip" or (at_foot and _summarises(table.loc[labels.index], observed, notation)):
            warn(f"Skipped the summary in {_rows_named(labels.index)}: {labels.iloc[0]!r}.")
            return table.drop(labels.index)
        problem = f"Row {labels.index[0]} is labelled {labels.iloc[0]!r}"
    elif _is_sum_of_the_rest(table[used], notation):
        if totals == "skip":
            warn(f"Skipped the totals in row {table.index[-1]}.")
            return table.iloc[:-1]
        problem = f"Row {table.index[-1]} holds the sums of the rows above it"
    else:
        return table
    raise DataError(f"{problem}, so it may not be an observation. Say which with --totals skip or --totals keep.")


def _labelled_as_summaries(table: pd.DataFrame, used: list[str], notation: Notation) -> pd.Series:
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


def _summarises(summaries: pd.DataFrame, observed: pd.DataFrame, notation: Notation) -> bool:
    for k in range(observed.shape[1]):
        given = notation.numbers_in(summaries.iloc[:, k])
        if not given.any() or (values := notation.numbers_in(observed.iloc[:, k])).nunique() < 2:
            continue
        if np.isclose(given.to_numpy()[:, None], [values.sum(), values.mean()], rtol=_TOTAL_ROUNDING).any():
            return True
    return False


def _is_sum_of_the_rest(table: pd.DataFrame, notation: Notation) -> bool:
    found = False
    for _, column in table.items():
        last = notation.numbers_in(column.tail(1)).iloc[0]
        if not np.isnan(last):
            if notation.numbers_in(column.head(HEAD).iloc[:-1]).abs().max() > abs(last):
                return False
            values = notation.numbers_in(column.iloc[:-1])
            if not np.isclose(values.sum(), last, rtol=_SUM_ROUNDING):
                return False
            found |= (values.abs() > 0).sum() >= _FEWEST_SUMMED
    return found
