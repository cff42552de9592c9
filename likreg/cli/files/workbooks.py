"""A workbook's sheet, as the text that its user sees."""

from __future__ import annotations

import datetime
import io
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum

from likreg.cli.files.layout import HEAD, below_header, find_header
from likreg.errors import DataError, listing, require_choice


def read_workbook(content: bytes, wanted: Sequence[str], chosen: str | None, decimal: str | None) -> pd.DataFrame:
    """The sheet is the one that has the model's columns."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if chosen is not None:
        require_choice("sheet", chosen, names)
    sheets = {name: _cells(book, name) for name in (names if chosen is None else [chosen])}
    headers = {name: find_header((map(_as_text, row) for row in rows[:HEAD]), wanted) for name, rows in sheets.items()}
    best = max(headers, key=lambda name: (headers[name].matches, headers[name].width))
    if len(rivals := [name for name in sheets if headers[name].matches == headers[best].matches > 0]) > 1:
        raise DataError(f"The sheets {listing(map(repr, rivals))} have the model's columns. Choose one with --sheet.")
    cells = pd.DataFrame([[_as_text(cell, decimal) for cell in row] for row in sheets[best]], dtype=str)
    return below_header(cells, wanted, None)


def _cells(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A cell merged downwards belongs to each row that it spans, unless that row has nothing of its own."""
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
    """A workbook's own numbers and dates, spelt so that they can be read in only one way."""
    if isinstance(cell, datetime.date):
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, datetime.timedelta):
        cell = cell / datetime.timedelta(days=1)
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    return re.sub(r"\.\d{3}$", r"\g<0>0", str(cell)).replace(".", decimal or ".")
