"""Which row is the header, and which rows are not observations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from likreg.data.expressions import CONSTANTS
from likreg.data.files.cells import clean, clean_text
from likreg.data.files.numbers import Notation
from likreg.errors import DataError, listing, warn

HEAD = 100  # rows searched for the header
_FOOT = 20  # rows searched for notes and totals
_TOTAL = r"(?:grand |sub-? ?)?totals?:?|totals? (?:for|of|all)\b.*|.+ (?:sub)?total|sum:?|summe|gesamt"
_STATISTIC = r"(?:mean|average|avg|median|min|max|count|sd|std\.? ?dev\.?):?"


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
    body = body.drop(_rows_equal_to(body, dict.fromkeys(named, "")).union(_rows_equal_to(body, dict(header[named]))))
    body = _without_notes(body, len(named))
    if separator is not None:
        for _, column in body.loc[:, named[-1] + 1 :].items():
            if len(stray := column[column.str.strip() != ""]):
                raise DataError(
                    f"Row {stray.index[0]} has more cells than the header has names, such as {stray.iloc[0]!r}. "
                    f"Name every column, and put quotes around any cell that contains {separator!r}."
                )
    return body[named].set_axis(header[named].tolist(), axis=1)


def _rows_equal_to(body: pd.DataFrame, values: dict[int, str]) -> pd.Index:
    for column, value in values.items():
        body = body[body[column].str.strip() == value]
    return body.index


def _without_notes(body: pd.DataFrame, width: int) -> pd.DataFrame:
    """A note has words in its first cell, and leaves the rest of its row empty."""
    notes: list[int] = []
    for number, row in body.tail(_FOOT)[::-1].iterrows():
        filled = [cell for cell in map(clean_text, row) if cell]
        remark = filled[0].startswith(("#", "*")) or re.match(r"(?i)(source|note)s?:", filled[0]) if filled else None
        is_words = filled and not re.fullmatch(r"[-+\d.,/: eE]+|NA", filled[0])
        if not (is_words and len(filled) < width and (len(filled) == 1 or remark and not filled[-1][-1].isdigit())):
            break
        notes.insert(0, number)
        first = filled[0]
    if notes:
        warn(f"Skipped a note below the table, in {_rows(notes)}: {first[:60]!r}.")
    return body.iloc[: len(body) - len(notes)]


def matched(table: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Give a column the wanted name from which its own differs only in letter case or spacing."""
    table = table.rename(columns=lambda name: name if name in wanted else clean_text(name))
    for name in wanted:
        alike = [own for own in table.columns if own.casefold() == clean_text(name).casefold() and own not in wanted]
        if name not in (*table.columns, *CONSTANTS) and len(alike) == 1:
            table = table.rename(columns={alike[0]: name})
    return table


def without_summaries(table: pd.DataFrame, used: list[str], notation: Notation, totals: str | None) -> pd.DataFrame:
    """Leave out totals and averages. A row is one if it says so and its numbers agree; half of that is a question."""
    if totals == "keep" or len(table) < 3:
        return table
    labels = _labelled_as_summaries(table)
    observed = table.drop(labels.index) if len(labels) else table
    if len(labels):
        at_foot = len(observed) and labels.index.min() > observed.index.max()
        if totals == "skip" or (at_foot and _summarises(table.loc[labels.index], observed, notation)):
            warn(f"Skipped the summary in {_rows(labels.index)}: {labels.iloc[0]!r}.")
            return observed
        problem = f"Row {labels.index[0]} is labelled {labels.iloc[0]!r}"
    elif _is_sum_of_the_rest(table[used], notation):
        if totals == "skip":
            warn(f"Skipped the totals in row {table.index[-1]}.")
            return table.iloc[:-1]
        problem = f"Row {table.index[-1]} holds the sums of the rows above it"
    else:
        return table
    raise DataError(f"{problem}, so it may not be an observation. Say which with --totals skip or --totals keep.")


def _labelled_as_summaries(table: pd.DataFrame) -> pd.Series:
    """A total's label starts its row. "Average" could be a rating, so it must also be unique and near the foot."""
    labels: dict[int, str] = {}
    leading = pd.Series(True, table.index)
    for _, column in table.items():
        if column.dtype != "str" or not leading.any():
            break
        cells = column[leading].str.strip()
        labels |= cells[cells.str.fullmatch(_TOTAL, case=False)].to_dict()
        foot = cells[cells.index >= table.index[-min(_FOOT, len(table))]]
        statistics = foot[foot.str.fullmatch(_STATISTIC, case=False)]
        for number, cell in statistics.items():
            if (column == column[number]).sum() == 1 and table.loc[number:].index.isin(
                [*labels, *statistics.index]
            ).all():
                labels[number] = cell
        leading &= column == ""
    return pd.Series(labels, dtype=str).sort_index()


def _summarises(summaries: pd.DataFrame, observed: pd.DataFrame, notation: Notation) -> bool:
    for k in range(observed.shape[1]):
        given = notation.roughly(summaries.iloc[:, k])
        if not given.any() or (values := notation.roughly(observed.iloc[:, k])).nunique() < 2:
            continue
        if np.isclose(given.to_numpy()[:, None], [values.sum(), values.mean()], rtol=1e-4).any():
            return True
    return False


def _is_sum_of_the_rest(table: pd.DataFrame, notation: Notation) -> bool:
    found = False
    for _, column in table.items():
        last = notation.roughly(column.tail(1)).iloc[0]
        if not np.isnan(last):
            if notation.roughly(column.head(HEAD).iloc[:-1]).abs().max() > abs(last):
                return False
            values = notation.roughly(column.iloc[:-1])
            if not np.isclose(values.sum(), last, rtol=1e-6):
                return False
            found |= (values.abs() > 0).sum() >= 4
    return found


def _rows(numbers: Sequence[int] | pd.Index) -> str:
    return f"row{'s' * (len(numbers) > 1)} {listing(numbers)}"
