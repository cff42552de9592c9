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

import pandas as pd
import pyarrow
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum

from likreg.cli.files.cells import Labels
from likreg.cli.files.delimited import read_delimited
from likreg.cli.files.layout import HEAD, are_used, find_header, header_and_body, named_columns
from likreg.cli.files.options import FileOptions, Uses
from likreg.cli.files.stata import read_stata
from likreg.errors import DataError, listing, require_choice

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".dta": "stata"}
_FORMATS |= dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel")
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_UNREAD = {  # by extension: what the file is, and the remedy
    **dict.fromkeys([".zip", ".xz", ".7z", ".rar", ".tar", ".tgz", ".lz4", ".lzma"], "an archive. Unpack it first"),
    **dict.fromkeys([".sav", ".zsav", ".por"], "an SPSS file. Save it as CSV or Stata"),
    **dict.fromkeys([".rds", ".rda", ".rdata"], "an R file. Save its table with write.csv"),
    **dict.fromkeys([".sas7bdat", ".xpt"], "a SAS file. Export it as CSV"),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], "an Arrow (Feather) file. Save it as Parquet"),
    **dict.fromkeys(
        [".json", ".jsonl", ".pkl", ".h5", ".mat", ".npy", ".numbers"], "in another format. Save it as CSV"
    ),
}
_INTEGERS = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}  # or a null makes them floats


class Sheet(NamedTuple):
    """A file's named columns, before any text is interpreted."""

    table: pd.DataFrame
    separator: str | None = None  # of a text file
    text: str = ""  # of a text file
    is_typed: bool = False  # the format itself says which columns are numbers
    labels: Sequence[Labels] = ()  # of each column's values, in Stata


def read_sheet(path: str, wanted: Uses, options: FileOptions) -> Sheet:
    """Read any format. Libraries get the bytes, because they could take a path for a pattern or an address."""
    file, name = Path(path), "Standard input" if path == "-" else path
    codec = _CODECS.get(file.suffix.lower())
    is_folder = path != "-" and file.is_dir()
    extension = (Path(file.stem) if codec else file).suffix.lower()
    if options.format is None and extension in _UNREAD:
        raise DataError(f"likreg does not read {extension} files. {name} is {_UNREAD[extension]}.")
    kind = options.format or _FORMATS.get(extension, "csv")
    if path == "-" and sys.stdin is None:
        raise DataError("Standard input is closed.")
    if is_folder and kind != "parquet":
        raise DataError(f"{name} is a folder. If it holds one table in Parquet files, pass --format parquet.")
    content = b"" if is_folder else sys.stdin.buffer.read() if path == "-" else file.read_bytes()
    if options.sheet is not None and kind != "excel":
        raise DataError(f"--sheet is for workbooks, but {name} is read as {kind}.")
    try:
        if is_folder:
            return Sheet(_numbered(_read_parquet_folder(file, wanted)), is_typed=True)
        if codec and kind != "parquet":  # there, the suffix names the compression within
            content = _unpacked(content, codec, file)
        if not content or content.isspace():
            raise DataError(f"{name} is empty.")
        if kind == "csv":
            text = io.TextIOWrapper(io.BytesIO(content), options.encoding or "utf-8").read()
            return Sheet(*read_delimited(text, wanted, options), text)
        if kind == "excel":
            return Sheet(_read_workbook(content, wanted, options.sheet, options.decimal))
        table, labels = read_stata(content, options.encoding) if kind == "stata" else (_read_parquet(content), [])
        return Sheet(_numbered(table), is_typed=True, labels=labels)
    except DataError:
        raise
    except UnicodeError:
        raise DataError(
            f"{name} is not {options.encoding or 'utf-8'} text. Name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16, or its format with --format."
        ) from None
    except Exception as error:  # each library has its own classes for a damaged file
        raise DataError(f"{name} cannot be read as {kind}: {str(error).strip()}") from None


def _unpacked(content: bytes, codec: str, file: Path) -> bytes:
    try:
        return pyarrow.input_stream(pyarrow.py_buffer(content), codec).read()
    except OSError as error:
        raise DataError(f"{file} cannot be unpacked ({error}). If it already is, rename it {file.stem}.") from None


def _read_workbook(content: bytes, wanted: Uses, chosen: str | None, decimal: str | None) -> pd.DataFrame:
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
    return named_columns(*header_and_body(cells, wanted))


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

    # Spark's INT96 times reach past 1677 to 2262, which is all that nanoseconds can hold.
    stored = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content), coerce_int96_timestamp_unit="us").read()
    stored.validate(full=True)
    decimals = {}
    for k, field in enumerate(stored.schema):  # pandas can fail on a time zone or a time of day, used or not
        if pyarrow.types.is_timestamp(field.type):
            stored = stored.set_column(k, field.name, stored[k].cast(pyarrow.timestamp(field.type.unit)))
        elif pyarrow.types.is_time(field.type):
            stored = stored.set_column(k, field.name, stored[k].cast(pyarrow.string()))
        elif pyarrow.types.is_decimal(field.type) and field.type.scale:
            decimals[field.name] = float
    table = stored.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pyarrow.types.is_nested(kind) else _INTEGERS.get(kind),
        date_as_object=False,
    )
    index = [name for name in table.index.names if name not in (None, "__null_dask_index__", *table.columns)]
    return table.reset_index(index).astype(decimals).rename(columns=str)


def _read_parquet_folder(folder: Path, wanted: Uses) -> pd.DataFrame:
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
                part[unquote(name)] = pd.array(
                    [None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)] * len(part), "str"
                )
        odd = part.columns.symmetric_difference(parts[0].columns) if parts else part.columns[:0]
        if len(odd := odd[are_used(odd, wanted)]):
            raise DataError(f"{file.name} and the files before it differ in the columns {listing(map(repr, odd))}.")
        parts.append(part)
    if not parts:
        raise DataError(f"{folder.name} holds no files.")
    return pd.concat(parts)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.infer_objects().set_axis(pd.RangeIndex(1, len(table) + 1))
