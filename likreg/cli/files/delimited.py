"""Text with a separator, as a grid of cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import pyarrow
import pyarrow.csv

from likreg.cli.files.layout import HEAD, find_header
from likreg.errors import DataError

_SEPARATORS = ",;\t| "
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_END = 'end"'  # a last cell that we add: it closes any open quotation, and stays a cell only if there was none
_BLOCK = 2**24  # bytes that Arrow parses at once, and so the longest row


class Grid(NamedTuple):
    """A text file's cells. Rows are numbered from 1, and columns from 0."""

    cells: pd.DataFrame
    lengths: pd.Series  # how many cells each row has in the file
    separator: str


def read_delimited(text: str, wanted: Sequence[str]) -> Grid:
    """Split the text at the separator that sets the model's column names apart."""
    text = text.removeprefix("\ufeff").removesuffix("\n")
    top = next(re.finditer(rf"(?:.*\n?){{{HEAD}}}", text)).group()
    tops = {mark: _split(top, mark, width=1) for mark in _SEPARATORS}
    headers = {mark: find_header(grid.cells.iloc[:-1].to_numpy(), wanted) for mark, grid in tops.items()}
    separator = max(headers, key=lambda mark: (headers[mark].matches, mark != " ", headers[mark].width))
    seen = tops[separator].lengths[headers[separator].row :]
    width = int(max(seen[seen > 1].mode(), default=1))  # of most rows, empty lines aside
    cells, lengths, _ = _split(text, separator, width, most=tops[separator].lengths.max() + 1)
    if cells.iloc[-1, width - 1] != _END:
        raise DataError(f"A quotation mark in row {len(cells)} is never closed.")
    return Grid(cells.iloc[:-1], lengths.iloc[:-1], separator)


def _split(text: str, separator: str, width: int, most: int | None = None) -> Grid:
    """All rows, and one for `_END`. Arrow takes rows of one width, so the others are padded and parsed apart."""
    text = f"{_unpadded(text, separator)}\n{separator * (width - 1)}{_END}"
    cells, uneven = _parse(text, separator, width)
    lengths = pd.Series(width, pd.RangeIndex(1, len(cells) + len(uneven) + 1))
    if not uneven:
        return Grid(cells.set_axis(lengths.index), lengths, separator)
    numbers = pd.Index([row.number for row in uneven])
    lengths[numbers] = [row.actual_columns for row in uneven]
    widest = int(lengths.max())
    if most is not None and widest > most:  # padding every row to its width could exhaust the memory
        raise DataError(f"Row {lengths.idxmax()} has {widest:,} cells, where most rows have {width}.")
    padded = "".join(f"{row.text}{separator * (widest - row.actual_columns)}\n" for row in uneven)
    parts = [cells.set_axis(lengths.index.drop(numbers)), _parse(padded, separator, widest)[0].set_axis(numbers)]
    return Grid(pd.concat(parts).sort_index().astype("str").fillna(""), lengths, separator)


def _unpadded(text: str, separator: str) -> str:
    """Remove the spaces that align columns or precede a quoted cell, which Arrow would take for data."""
    if separator == " ":
        return re.sub(rf"(?m)((?<![^ \n]){_QUOTED})|^ +| +$| +(?= )", r"\1", text)
    return re.sub(rf"(?<![^{separator}\n]) *({_QUOTED})", r"\1", text) if ' "' in text else text


def _parse(text: str, separator: str, width: int) -> tuple[pd.DataFrame, list[pyarrow.csv.InvalidRow]]:
    """The rows that have this many cells, and the others."""
    names, uneven = list(map(str, range(width))), []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK, use_threads=False),  # threads lose row numbers
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
    )
    return table.to_pandas().set_axis(range(width), axis=1), uneven
