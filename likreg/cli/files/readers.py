"""From a path to a table of cells."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow
import pyarrow.csv

from likreg.cli.files.codes import Labels
from likreg.cli.files.layout import HEAD, below_header, find_header
from likreg.cli.files.options import FileOptions
from likreg.cli.files.typed_formats import read_parquet, read_parquet_folder, read_stata
from likreg.cli.files.workbooks import read_workbook
from likreg.errors import DataError

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".dta": "stata"}
_FORMATS |= dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_SEPARATORS = ",;\t| "


class Sheet(NamedTuple):
    table: pd.DataFrame
    separator: str | None = None  # of a text file
    is_typed: bool = False  # the format itself says which columns are numbers
    labels: Sequence[Labels] = ()  # of each column's values, in Stata


def read_sheet(path: str, wanted: Sequence[str], options: FileOptions) -> Sheet:
    """Libraries get a file's bytes and never its path, so that no path is taken for a pattern or an address."""
    file, name = Path(path), "Standard input" if path == "-" else path
    codec = _CODECS.get(file.suffix.lower())
    is_folder = path != "-" and file.is_dir()
    kind = options.format or _FORMATS.get((Path(file.stem) if codec else file).suffix.lower(), "csv")
    if is_folder and kind != "parquet":
        raise DataError(f"{name} is a folder. If it holds one table in Parquet files, pass --format parquet.")
    content = b"" if is_folder else sys.stdin.buffer.read() if path == "-" else file.read_bytes()
    if options.sheet is not None and kind != "excel":
        raise DataError(f"--sheet is for workbooks, but {name} is read as {kind}.")
    try:
        if is_folder:
            return Sheet(read_parquet_folder(file), is_typed=True)
        if codec and kind != "parquet":  # there, the suffix names the compression within
            content = _unpacked(content, codec, file)
        if not content or content.isspace():
            raise DataError(f"{name} is empty.")
        if kind == "csv":
            return _text(content.decode(options.encoding).removeprefix("\ufeff"), wanted)
        if kind == "excel":
            return Sheet(read_workbook(content, wanted, options.sheet, options.decimal))
        table, labels = read_stata(content) if kind == "stata" else (read_parquet(content), [])
        return Sheet(table, is_typed=True, labels=labels)
    except DataError:
        raise
    except UnicodeError:
        raise DataError(
            f"{name} is not {options.encoding} text. Name its encoding, as in --encoding cp1252 or --encoding utf-16, "
            "or its format with --format."
        ) from None
    except Exception as error:  # each library has its own classes for a damaged file
        raise DataError(f"{name} cannot be read as {kind}: {str(error).strip()}") from None


def _unpacked(content: bytes, codec: str, file: Path) -> bytes:
    try:
        return pyarrow.input_stream(pyarrow.py_buffer(content), codec).read()
    except OSError as error:
        raise DataError(f"{file} cannot be unpacked ({error}). If it already is, rename it {file.stem}.") from None


def _text(text: str, wanted: Sequence[str]) -> Sheet:
    """The separator is the one that sets the model's column names apart."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    tops = {mark: _first_rows(text, mark) for mark in _SEPARATORS}
    headers = {mark: find_header(rows, wanted) for mark, rows in tops.items()}
    separator = max(headers, key=lambda mark: (headers[mark].matches, mark != " ", headers[mark].width))
    cells = _cells(text.encode(), separator, max(map(len, tops[separator]), default=0))
    return Sheet(below_header(cells, wanted, separator), separator)


def _cells(content: bytes, separator: str, width: int) -> pd.DataFrame:
    """Every cell as text. Arrow is several times quicker, but takes no ragged rows and no spaces before a quote."""
    if width and separator != " " and b' "' not in content:
        names = list(map(str, range(width)))
        with contextlib.suppress(pyarrow.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pyarrow.BufferReader(content),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
            )
            if "\n" not in table[-1][-1].as_py():  # or a quote may have been left open
                return table.to_pandas().set_axis(range(width), axis=1)
    cells = pd.read_csv(
        io.BytesIO(content),
        sep=separator,
        header=None,
        names=range(width + 1),
        dtype=pd.ArrowDtype(pyarrow.large_string()),  # which makes no Python object per cell
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return cells.astype(str)


def _first_rows(text: str, separator: str) -> list[list[str]]:
    lines = (line.group() for line in re.finditer(".*\n?", text))
    rows = []
    with contextlib.suppress(csv.Error):  # under a wrong separator, a cell can pass the csv module's limit on length
        for row in itertools.islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD):
            rows.append(row)
    return rows
