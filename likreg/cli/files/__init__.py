"""A user's file as a table. Nothing is changed or dropped on a guess: what is ambiguous is refused."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from likreg.cli.files.cells import TextReader, labelled, with_missing_codes
from likreg.cli.files.dates import warn_of_dates_as_numbers
from likreg.cli.files.layout import with_wanted_names, without_totals
from likreg.cli.files.numbers import Notation
from likreg.cli.files.options import FileOptions, Use, Uses
from likreg.cli.files.readers import read_sheet
from likreg.errors import DataError

__all__ = ["FileOptions", "Use", "Uses", "read_file"]


def read_file(
    path: str, wanted: Uses, options: FileOptions, like: Mapping[str, pd.Series] | None = None
) -> pd.DataFrame:
    """The file's columns, indexed by the row numbers that a spreadsheet shows. The path "-" is standard input.

    The `wanted` columns are named as asked and become numbers, dates, logicals or levels. The others stay as they
    are, so that nothing in them can stop a fit. With `like`, the columns of a fit, these are rows to predict: its text
    columns are text here too. `attrs["coded"]` lists the columns that `--codes` would make numbers.
    """
    sheet = read_sheet(path, wanted, options)
    table = with_wanted_names(sheet.table, wanted)
    names = table.columns.drop_duplicates(keep=False)
    uses = {name: use for name in names if (use := wanted.get(name, wanted.get(".")))}
    notation = Notation.of(table, [name for name in uses if Use.VALUE in uses[name]], sheet.separator, options.decimal)
    if options.totals == "skip" or (options.totals is None and like is None):  # a prediction for a total harms nothing
        table = without_totals(table, list(uses), notation, may_skip=options.totals == "skip")
    reader = TextReader(notation, options, sheet.is_typed, sheet.text)
    fitted, marks, coded = {} if like is None else dict(like.items()), options.missing or (), []
    for name, use in uses.items():
        if table[name].dtype == "str":
            # Where a format has types, 01 was stored as text on purpose. The user must say what it means.
            if sheet.is_typed and like is None and not options.codes and table[name].str.fullmatch(r"0\d+").any():
                use = Use.CATEGORY
                coded.append(name)
            known = fitted[name] if name in fitted and _holds_text(fitted[name]) else None
            table[name] = reader.typed(table[name], use, known)
        if marks:
            table[name] = with_missing_codes(table[name], marks, sheet.separator is not None)
        if name in fitted and fitted[name].dtype.kind == "M":
            _refuse_numbers_for_dates(table[name])
        elif use == Use.VALUE and like is None:
            warn_of_dates_as_numbers(table[name])
    for name, labels in zip(table.columns, sheet.labels, strict=False):
        if labels and (name in uses or like is not None):  # predictions are printed beside all columns
            was_factor = name in fitted and fitted[name].dtype == "category"
            is_category = was_factor or Use.VALUE not in uses.get(name, Use.NONE)
            table[name] = labelled(table[name], labels, marks, options.codes, is_category)
            coded += [name] if name in uses and table[name].dtype == "category" else []
    table.attrs["coded"] = coded
    empty = [name for name in uses if name not in wanted and table[name].isna().all()]  # which "." should not take in
    return table.drop(columns=empty)


def _refuse_numbers_for_dates(column: pd.Series) -> None:
    if column.dtype.kind in "fiu" and (row := column.first_valid_index()) is not None:
        raise DataError(
            f"Column {column.name!r} holds the number {column[row]:g} in row {row}, but held dates when it was "
            "fitted. Write a date, as in 2024-01-31."
        )


def _holds_text(column: pd.Series) -> bool:
    return bool((column.cat.categories if column.dtype == "category" else column).dtype == "str")
