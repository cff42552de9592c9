"""A user's file as a table: one library call per format, then one way of tidying for all of them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pandas as pd

from likreg.data.files.cells import typed
from likreg.data.files.layout import matched
from likreg.data.files.numbers import Notation
from likreg.data.files.options import FileOptions
from likreg.data.files.readers import read_sheet
from likreg.data.files.summaries import without_summaries

__all__ = ["FileOptions", "read_table"]


def read_table(
    path: str,
    wanted: Sequence[str],
    options: FileOptions = FileOptions(),  # noqa: B008 (it is frozen)
    *,
    categories: Collection[str] = (),
    like: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The file's columns, indexed by the row numbers that a spreadsheet shows. The path "-" is standard input.

    The `wanted` columns (all of them, if "." is one) are named as asked and become numbers, dates or text. The others
    stay as they are, so that nothing in them can stop a fit. `categories` may hold any text. Columns that are text in
    `like` are text here too, and spelt as they are there.
    """
    sheet = read_sheet(path, wanted, options)
    table = matched(sheet.table, wanted)
    notation = Notation.of(table, sheet.separator, options.decimal)
    used = [name for name in table.columns.drop_duplicates(keep=False) if name in wanted or "." in wanted]
    table = without_summaries(table, used, notation, options.totals)
    for name in used:
        if table[name].dtype == "str":
            known = like[name] if like is not None and name in like and like[name].dtype == "str" else None
            table[name] = typed(table[name], notation, options, name in categories, known)
    if "." in wanted:
        table = table.drop(columns=[name for name in used if name not in wanted and table[name].isna().all()])
    return table
