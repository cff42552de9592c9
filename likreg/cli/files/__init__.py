"""A user's file as a table: one library call per format, then one way of tidying for all of them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pandas as pd

from likreg.cli.files.cells import labelled, typed, with_missing_codes
from likreg.cli.files.layout import with_wanted_names, without_summaries
from likreg.cli.files.numbers import Notation
from likreg.cli.files.options import FileOptions
from likreg.cli.files.readers import read_sheet
from likreg.errors import DataError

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
    stay as they are, so that nothing in them can stop a fit. `categories` may hold any text. With `like`, the table
    of a fit, these are rows to predict: its text columns are text here too, and spelt as they are there.
    `attrs["coded"]` lists the columns that `--codes` would make numbers.
    """
    sheet = read_sheet(path, wanted, options)
    table = with_wanted_names(sheet.table, wanted)
    notation = Notation.of(table, sheet.separator, options.decimal)
    used = [name for name in table.columns.drop_duplicates(keep=False) if name in wanted or "." in wanted]
    labels = {name: each for name, each in zip(table.columns, sheet.labels, strict=False) if each}
    table = without_summaries(table, used, notation, options.totals, are_scenarios=like is not None)
    fitted, marks = {} if like is None else dict(like.items()), options.missing or ()
    # Where a format has types, 01 was stored as text on purpose. The user must say what it means.
    texts = [name for name in used if table[name].dtype == "str"]
    may_hold_codes = texts if sheet.is_typed and like is None and not options.codes else []
    coded = [name for name in may_hold_codes if table[name].str.fullmatch(r"0\d+").any()]
    for name in used:
        if name in texts:
            known = fitted[name] if name in fitted and _holds_text(fitted[name]) else None
            table[name] = typed(table[name], notation, options, name in (*categories, *coded), known)
        if marks:
            table[name] = with_missing_codes(table[name], marks, sheet.separator is not None)
        if name in fitted and fitted[name].dtype.kind == "M":
            _refuse_numbers_for_dates(table[name])
    for name, each in labels.items():
        is_category = name in categories or name not in used or (name in fitted and fitted[name].dtype == "category")
        table[name] = labelled(table[name], each, marks, options.codes, is_category)
    table.attrs["coded"] = coded + [name for name in labels if name in used and table[name].dtype == "category"]
    if "." in wanted:
        table = table.drop(columns=[name for name in used if name not in wanted and table[name].isna().all()])
    return table


def _refuse_numbers_for_dates(column: pd.Series) -> None:
    if column.dtype.kind in "fiu" and (row := column.first_valid_index()) is not None:
        raise DataError(
            f"Column {column.name!r} holds the number {column[row]:g} in row {row}, but held dates when it was "
            "fitted. Write a date, as in 2024-01-31."
        )


def _holds_text(column: pd.Series) -> bool:
    return bool((column.cat.categories if column.dtype == "category" else column).dtype == "str")
