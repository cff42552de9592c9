"""From a path to a table, with one library call for each format."""

from __future__ import annotations

import datetime
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum

from likreg.cli.files.cells import Labels
from likreg.cli.files.delimited import read_delimited
from likreg.cli.files.layout import HEAD, below_header, find_header
from likreg.cli.files.options import FileOptions
from likreg.errors import DataError, listing, require_choice

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".dta": "stata"}
_FORMATS |= dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_INTEGERS = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}  # or a null makes them floats


class Sheet(NamedTuple):
    """A file's named columns, before any text is interpreted."""

    table: pd.DataFrame
    separator: str | None = None  # of a text file
    is_typed: bool = False  # the format itself says which columns are numbers
    labels: Sequence[Labels] = ()  # of each column's values, in Stata


def read_sheet(path: str, wanted: Sequence[str], options: FileOptions) -> Sheet:
    """Read any format. Libraries get the bytes, because they could take a path for a pattern or an address."""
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
            return Sheet(_read_parquet_folder(file), is_typed=True)
        if codec and kind != "parquet":  # there, the suffix names the compression within
            content = _unpacked(content, codec, file)
        if not content or content.isspace():
            raise DataError(f"{name} is empty.")
        if kind == "csv":
            grid = read_delimited(io.TextIOWrapper(io.BytesIO(content), options.encoding).read(), wanted)
            return Sheet(below_header(grid.cells, wanted, grid.separator), grid.separator)
        if kind == "excel":
            return Sheet(_read_workbook(content, wanted, options.sheet, options.decimal))
        table, labels = _read_stata(content) if kind == "stata" else (_read_parquet(content), [])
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


def _read_workbook(content: bytes, wanted: Sequence[str], chosen: str | None, decimal: str | None) -> pd.DataFrame:
    """The sheet that has the model's columns, as text."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if chosen is not None:
        require_choice("sheet", chosen, names)
    sheets = {name: _sheet_rows(book, name) for name in (names if chosen is None else [chosen])}
    headers = {name: find_header((map(_as_text, row) for row in rows[:HEAD]), wanted) for name, rows in sheets.items()}
    best = max(headers, key=lambda name: (headers[name].matches, headers[name].width))
    if len(rivals := [name for name in sheets if headers[name].matches == headers[best].matches > 0]) > 1:
        raise DataError(f"The sheets {listing(map(repr, rivals))} have the model's columns. Choose one with --sheet.")
    cells = pd.DataFrame([[_as_text(cell, decimal) for cell in row] for row in sheets[best]], dtype=str)
    return below_header(cells, wanted, None)


def _sheet_rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A sheet's rows. A cell merged downwards is repeated in each row that it spans, except in empty rows."""
    try:
        ranges = (sheet := book.get_sheet_by_name(name, load_merged_cells=True)).merged_cell_ranges or []
    except MergedCellsNotSupported:  # an OpenDocument file
        ranges, sheet = [], book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False)
    merges = [(top, left, bottom) for (top, left), (bottom, _) in ranges if top < bottom]
    filled = {k for k, row in enumerate(rows) if any(cell != "" for cell in row)} if merges else set()
    for top, left, bottom in merges:
        for k in filled.intersection(range(top + 1, min(bottom + 1, len(rows)))):
            rows[k][left : left + 1] = rows[top][left : left + 1]
    return rows


def _as_text(cell: Any, decimal: str | None = None) -> str:
    """A cell as unambiguous text: dates in ISO form, and 1.234 as 1.2340, which cannot be thousands."""
    if isinstance(cell, datetime.date):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, datetime.timedelta):
        cell = cell / datetime.timedelta(days=1)
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    return re.sub(r"\.\d{3}$", r"\g<0>0", str(cell)).replace(".", decimal or ".")


def _read_parquet(content: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    stored = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
    table = stored.to_pandas(types_mapper=_INTEGERS.get, date_as_object=False)
    decimals = {
        field.name: float for field in stored.schema if pyarrow.types.is_decimal(field.type) and field.type.scale
    }
    return _numbered(_with_index_as_columns(table).astype(decimals))


def _read_parquet_folder(folder: Path) -> pd.DataFrame:
    """The files in counting order, part.2 before part.10. A folder like year=2024 gives a column of text."""
    import pyarrow.dataset

    def counting(path: str) -> list[object]:
        return [int(piece) if k % 2 else piece for k, piece in enumerate(re.split(r"(\d+)", path))]

    folder = folder.resolve()
    parts: list[pd.DataFrame] = []
    for file in map(Path, sorted(pyarrow.dataset.dataset(folder, schema=pyarrow.schema([])).files, key=counting)):
        part = _read_parquet(file.read_bytes())
        for name, is_key, text in (piece.partition("=") for piece in file.relative_to(folder).parent.parts):
            if is_key:
                part[unquote(name)] = unquote(text).replace("__HIVE_DEFAULT_PARTITION__", "")
        if parts and (odd := part.columns.symmetric_difference(parts[0].columns)).size:
            raise DataError(f"{file.name} and the files before it differ in the columns {listing(map(repr, odd))}.")
        parts.append(part)
    if not parts:
        raise DataError(f"{folder.name} holds no files.")
    return _numbered(pd.concat(parts))


def _read_stata(content: bytes) -> tuple[pd.DataFrame, list[Labels]]:
    """The codes and each column's labels. pandas would make a factor of any column with one labelled value."""
    file = pd.read_stata(io.BytesIO(content), convert_categoricals=False, iterator=True)
    with np.errstate(over="ignore"), file:
        try:
            table, sets = file.read(), file.value_labels()
        except KeyError:
            raise ValueError("it is damaged, or in another format.") from None
    # pandas has no public route to a column's display format, or to the name of its set of labels.
    for name, shown_as in zip(table, file._fmtlist, strict=True):
        if shown_as.startswith("%ty") and table[name].dtype.kind == "M":  # which Stata holds and shows as 2024
            table[name] = table[name].dt.year
    return _numbered(table), [sets.get(name, {}) for name in file._lbllist]


def _with_index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=table.index.names in ([None], ["__null_dask_index__"]))


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.infer_objects().rename(columns=str).set_axis(pd.RangeIndex(1, len(table) + 1))
