"""Text with a separator, as named columns of cells."""

from __future__ import annotations

import re
from typing import NamedTuple

import pandas as pd
import pyarrow
import pyarrow.csv

from likreg.cli.files.layout import HEAD, find_header, header_and_body, named_columns, rows_named
from likreg.cli.files.options import FileOptions, Uses
from likreg.errors import DataError, warn

_SEPARATORS = ",;\t| "
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_END = 'end"'  # a last cell that we add: it closes any open quotation, and stays a cell only if there was none
_BLOCK = 2**24  # bytes that Arrow parses at once, and so the longest row
_NO_QUOTES = "If quotation marks are ordinary characters in this file, pass --no-quotes."


class _Grid(NamedTuple):
    cells: pd.DataFrame  # rows are numbered from 1, and columns from 0
    lengths: pd.Series  # how many cells each row has in the file


def read_delimited(text: str, wanted: Uses, options: FileOptions) -> tuple[pd.DataFrame, str]:
    """The table and its separator, which is the one that sets the model's column names apart."""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(
            f"Line {line} holds a NUL byte, so the file is damaged or is not text in this encoding. "
            "For UTF-16, pass --encoding utf-16."
        )
    text, quotes = text.removeprefix("\ufeff").removesuffix("\n"), options.quotes is not False
    top = next(re.finditer(rf"(?:.*\n?){{{HEAD}}}", text)).group()
    tops = {mark: _split(top, mark, quotes, width=1, most=len(top) + 1) for mark in _SEPARATORS}
    headers = {mark: find_header(grid.cells.iloc[:-1].to_numpy(), wanted) for mark, grid in tops.items()}
    separator = max(headers, key=lambda mark: (headers[mark].matches, mark != " ", headers[mark].width))
    seen = tops[separator].lengths.iloc[headers[separator].row :]
    width = int(max(seen[seen > 1].mode(), default=1))  # of most rows, empty lines aside
    cells, lengths = _split(text, separator, quotes, width, most=int(seen.max()) + 1)
    if cells.iloc[-1, width - 1] != _END:
        raise DataError(f"A quotation mark in row {len(cells)} is never closed. {_NO_QUOTES}")
    cells = cells.iloc[:-1]
    if options.quotes is None and len(cells) <= text.count("\n"):
        _refuse_swallowed_rows(_Grid(cells, lengths), separator, width)
    header, body = header_and_body(cells, wanted)
    return _under_their_names(header, _Grid(body, lengths), separator, options), separator


def _refuse_swallowed_rows(grid: _Grid, separator: str, width: int) -> None:
    """Refuse a cell of several lines if they could be the end of one row and the start of a later one."""
    for k, column in grid.cells.items():
        for row, cell in column[column.str.contains("\n", regex=False)].items():
            first, *later = (line.count(separator) for line in cell.split("\n"))
            if (k + first >= width - 1 and max(later) >= k) or 1 < grid.lengths[row] != width:
                raise DataError(
                    f"A quotation mark in row {row} joins {len(later) + 1} lines that look like rows into one cell: "
                    f"{cell[:60]!r}. If they are one cell, pass --quotes. {_NO_QUOTES}"
                )


def _under_their_names(header: pd.Series, grid: _Grid, separator: str, options: FileOptions) -> pd.DataFrame:
    """The named columns, once it is clear that no row's cells are shifted against the header."""
    body, lengths, n_names = grid.cells, grid.lengths[grid.cells.index], grid.lengths[header.name]
    usual = max([*lengths.mode().head(1), header.ne("").to_numpy().nonzero()[0][-1] + 1])
    if usual == n_names + 1 and _has_row_names(body[0], body[n_names], options.row_names):
        header, n_names = header.shift(1, fill_value=""), usual
    if len(uneven := lengths.index[lengths != usual]) and options.uneven_rows is None:
        remedy = "Write NA in each gap" if separator == " " else f"Put quotes around any cell that holds {separator!r}"
        raise DataError(
            f"Row {uneven[0]} has too {'few' if lengths[uneven[0]] < usual else 'many'} cells, {lengths[uneven[0]]} "
            f"in place of {usual}, so they may be in the wrong columns. {remedy}, or say what to do with such rows: "
            "--uneven-rows skip, or --uneven-rows keep to read them from the left."
        )
    if len(uneven) and options.uneven_rows == "skip":
        warn(f"Skipped {rows_named(uneven)}, with too few or too many cells.")
        body = body.drop(uneven)
    for _, column in body.loc[:, n_names:].items():
        if len(stray := column[column.str.strip() != ""]):
            raise DataError(
                f"Row {stray.index[0]} has more cells than the header has names, such as {stray.iloc[0]!r}. "
                f"Name every column, and put quotes around any cell that holds {separator!r}."
            )
    return named_columns(header, body)


def _has_row_names(first: pd.Series, last: pd.Series, stated: bool | None) -> bool:
    """Whether rows with one cell more than the header start with a name, or end with an unnamed or empty cell."""
    if stated is not None or not first.is_unique:
        return bool(stated)
    if last.str.strip().eq("").all() and first.str.contains(r"\d[.,]\d").mean() > 0.5:  # measurements, not names
        return False
    raise DataError(
        f"The rows have one cell more than the header. If the first, such as {first.iloc[0]!r}, is the row's name, as "
        "R's write.table has it, pass --row-names. If not, name the last column or pass --no-row-names."
    )


def _split(text: str, separator: str, quotes: bool, width: int, most: int) -> _Grid:
    """All rows, and one for `_END`. Arrow takes rows of one width, so the others are padded and parsed apart."""
    text = f"{_unpadded(text, separator, quotes)}\n{separator * (width - 1)}{_END}"
    cells, uneven = _parse(text, separator, quotes, width)
    lengths = pd.Series(width, pd.RangeIndex(1, len(cells) + len(uneven) + 1))
    if not uneven:
        return _Grid(cells.set_axis(lengths.index), lengths)
    numbers = pd.Index([row.number for row in uneven])
    lengths[numbers] = [row.actual_columns for row in uneven]
    widest = min(int(lengths.max()), most)  # one very long row must not widen all others

    def padded(row: pyarrow.csv.InvalidRow) -> str:
        if row.actual_columns > widest:
            return separator.join(re.sub('["\n]', "", row.text).split(separator)[:widest])
        return row.text + separator * (widest - row.actual_columns)

    others = _parse("\n".join(map(padded, uneven)), separator, quotes, widest)[0].set_axis(numbers)
    cells = pd.concat([cells.set_axis(lengths.index.drop(numbers)), others]).sort_index()
    return _Grid(cells.astype("str").fillna(""), lengths)


def _unpadded(text: str, separator: str, quotes: bool) -> str:
    """Remove the spaces that align columns or precede a quoted cell, which Arrow would take for data."""
    if separator == " ":
        squeezed = re.sub("  +", " ", f"\n{text}\n").replace("\n ", "\n").replace(" \n", "\n")[1:-1]
        if squeezed == text or not (quotes and '"' in text):
            return squeezed
        return re.sub(rf"(?m)((?<![^ \n]){_QUOTED})|^ +| +$| +(?= )", r"\1", text)  # slower, and spares quoted cells
    return re.sub(rf"(?<![^{separator}\n]) *({_QUOTED})", r"\1", text) if quotes and ' "' in text else text


def _parse(text: str, separator: str, quotes: bool, width: int) -> tuple[pd.DataFrame, list[pyarrow.csv.InvalidRow]]:
    """The rows that have this many cells, and the others."""
    names, uneven = list(map(str, range(width))), []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK, use_threads=False),  # to number the rows
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quotes and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        )
    except pyarrow.ArrowInvalid:
        raise DataError(f"A row is longer than {_BLOCK:,} bytes. Is a quotation mark left open? {_NO_QUOTES}") from None
    return table.to_pandas().set_axis(range(width), axis=1), uneven
