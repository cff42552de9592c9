"""From a column's cells to numbers, dates, logicals or levels, and which of them are missing."""

from __future__ import annotations

import contextlib
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.cli.files.dates import dates
from likreg.cli.files.numbers import Notation, quoted, readings, without_symbols
from likreg.cli.files.options import FileOptions, Use
from likreg.errors import DataError, warn
from likreg.tables.mistyped_text import DATE, NUMBER, UNCLEAR

Labels = Mapping[float, str]  # Stata's, by code

# Marks of a missing value in text and workbooks. Among levels the words could be levels too, as NA is North America.
_MISSING_WORDS = ["NA", "N/A", "n/a", "NULL", "null", "nan", "NAN", "."]
MISSING = [*_MISSING_WORDS, "NaN", "-nan", "#N/A", "#NULL!", "<NA>"]
_CURRENCY_CODE = r"(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|Rs\.?|kr\.?) ?-?\d[\d.,]*"  # as in EUR 3
_BOUND = r"[<>≤≥~]=? ?-?[\d.,]+"  # as in <5
_LEVELS_SAMPLED = 10  # that show whether a file quotes its text; each is a search of the file
_NARROW = string.ascii_letters + string.digits + ".-"
_PLAIN = str.maketrans("".join(chr(ord(narrow) + 0xFEE0) for narrow in _NARROW), _NARROW, "\u200b\ufeff")


def clean_text(cell: str) -> str:
    """With single spaces, composed accents and narrow letters and digits, so that cells that look alike are equal."""
    return " ".join(unicodedata.normalize("NFC", cell).translate(_PLAIN).split())


def clean(cells: pd.Series) -> pd.Series:
    """`clean_text` for a column, at speed."""
    cells = cells.astype("str").str.strip()
    untidy = cells[cells.str.contains(r"[^ -~]|  ")]
    if untidy.empty:
        return cells
    return cells.mask(cells.index.isin(untidy.index), untidy.map({cell: clean_text(cell) for cell in untidy.unique()}))


@dataclass(frozen=True)
class TextReader:
    """How one file's columns of text are interpreted."""

    notation: Notation
    options: FileOptions
    has_nulls: bool  # the format has its own missing values, so that no text is one unless `--missing` names it
    text: str  # all of a text file

    def typed(self, column: pd.Series, use: Use, known: pd.Series | None) -> pd.Series:
        """One kind of value for the whole column, or an error that points at the cell that prevents it.

        With `known`, the levels of a fit, the cells are levels too.
        """
        if known is None and use == Use.VALUE and (plain := self._plain_numbers(column)) is not None:
            return plain
        cells, marks = self._cells_and_marks(clean(column))
        marks_are_levels = "" in (self.options.missing or ())
        values = None
        if known is not None:
            cells = pd.concat([cells, marks[marks.isin(known)]])
        elif Use.VALUE in use:
            values = _values(cells, self.notation, self.options)
        elif marks.empty or not marks_are_levels:
            with contextlib.suppress(DataError):  # any text is a category
                values = _values(cells, self.notation, self.options)
        if values is None and known is None and marks_are_levels:
            cells = pd.concat([cells, marks])
        elif values is None and known is None:
            self._refuse_marks_among_levels(cells, marks)
        if values is None or (Use.CATEGORY in use and _are_codes(cells, values, use)):
            values = _levels(cells, use, self.options.case, known)
        return values.reindex(column.index)

    def _plain_numbers(self, column: pd.Series) -> pd.Series | None:
        """The column's numbers if they need no cleaning, which would take most of the time on a large file."""
        if not self.options.missing and (plain := self.notation.plain(column)) is not None:
            return plain
        plain = self.notation.plain(self._cells_and_marks(column)[0])
        return None if plain is None else plain.reindex(column.index)

    def _cells_and_marks(self, column: pd.Series) -> tuple[pd.Series, pd.Series]:
        """The cells that hold a value, and those that hold a mark such as NA. The rest are missing for certain."""
        missing = [*(self.options.missing or ()), *(() if self.has_nulls else [""])]
        is_filled = column.notna() & ~column.isin(missing)
        is_mark = column.isin([] if self.has_nulls else MISSING)
        return column[is_filled & ~is_mark], column[is_filled & is_mark]

    def _refuse_marks_among_levels(self, cells: pd.Series, marks: pd.Series) -> None:
        """Refuse a word such as NA, unless the file quotes its text and leaves that word bare, as R does."""
        sample = cells.drop_duplicates().head(_LEVELS_SAMPLED)
        quotes_text = sample.str.isalnum().any() and all(f'"{level}"' in self.text for level in sample)
        for row, word in marks[marks.isin(_MISSING_WORDS)].drop_duplicates().items():
            if not quotes_text or f'"{word}"' in self.text:
                raise DataError(
                    f"{quoted(marks, row)}, which may be a missing value or a level like {cells.iloc[0]!r}. "
                    f"Pass --missing {word} if it is missing, or --missing '' if it is a level."
                )


def _are_codes(cells: pd.Series, values: pd.Series, use: Use) -> bool:
    """Whether categories must stay text: as values, 1.10 and 1.1 would merge, and 01 or 20 digits be respelt."""
    cells = cells.drop_duplicates()
    merged = cells[values[cells.index].duplicated()]
    if Use.VALUE in use and len(merged):
        raise DataError(
            f"{quoted(merged, merged.index[0])}, and the same value in another spelling above it. The model uses the "
            "column both as values and as categories, so write each value in one way."
        )
    return Use.VALUE not in use and bool(len(merged) or cells.str.fullmatch(r"0\d+|\d{16,}").any())


def _values(cells: pd.Series, notation: Notation, options: FileOptions) -> pd.Series | None:
    """Numbers, dates or logicals, or None for a column that is plainly text."""
    if (plain := notation.plain(cells)) is not None:
        return plain
    distinct = cells.drop_duplicates()  # each keeps the row where it first appears
    codes = cells.factorize()[0]

    def spread(values: pd.Series) -> pd.Series:
        return values.iloc[codes].set_axis(cells.index)

    def mostly(mask: pd.Series) -> bool:
        return bool(mask.mean() >= 0.5 or mask.to_numpy()[codes].mean() > 0.5)

    if distinct.str.lower().isin(["true", "false"]).all():
        return spread((distinct.str.lower() == "true").astype("boolean"))
    by_mark = readings(distinct)
    is_number = by_mark["."].notna() | by_mark[","].notna()
    if is_number.all():
        return spread(notation.values(distinct, by_mark))
    is_date = distinct.str.fullmatch(DATE, case=False)
    if is_date.all():
        return spread(dates(distinct, options.day_first, options.first_year))
    otherwise = f"If the values are categories, write factor({cells.name})."
    has_unit = _have_units(distinct) & ~is_number
    if mostly(is_number | has_unit) and has_unit.sum() > 1:
        raise DataError(f"{quoted(distinct, has_unit.idxmax())}, a number with a unit. Remove the units. {otherwise}")
    is_bound = distinct.str.fullmatch(_BOUND) & is_number.any()
    for kind, fits, alike in (("numbers", is_number, is_bound), ("dates", is_date, False)):
        if mostly(fits | alike):
            raise DataError(
                f"{quoted(distinct, fits.idxmin())}, among {kind}. Correct or delete it, or make it missing with "
                f"--missing={distinct[fits.idxmin()][:60]!r}. {otherwise}"
            )
    for pattern, meaning in UNCLEAR.items():
        if mostly(fits := distinct.str.fullmatch(pattern, case=False)):
            raise DataError(f"{quoted(distinct, fits.idxmax())}, {meaning}. {otherwise}")
    return None


def _have_units(cells: pd.Series) -> pd.Series:
    """Which cells are like 12 kg or EUR 3, not 18-24, 2nd or Q3. After a whole number, a unit must recur."""
    cells = without_symbols(cells)
    units = cells.str.replace(r"^[-+]?\d[\d.,]* ?", "", regex=True)
    follows = (units != cells) & units.str.fullmatch(r"[^\d\s+-]\D{0,11}[23]?") & ~units.isin(["st", "nd", "rd", "th"])
    is_sure = units.duplicated(keep=False) | cells.str.contains(r"\d[.,]\d")
    return (follows & is_sure) | cells.str.fullmatch(_CURRENCY_CODE)


def _levels(cells: pd.Series, use: Use, case: str | None, known: pd.Series | None) -> pd.Series:
    """Levels that differ only in letter case or a final period are one level only if `--case merge` says so."""
    if case == "keep":
        return cells
    fitted = () if known is None else known.dropna().unique()
    levels = dict.fromkeys([*fitted, *cells.value_counts().index])
    commonest: dict[str, str] = {}
    usual = {level: commonest.setdefault(level.casefold().removesuffix("."), level) for level in levels}
    if case == "merge":
        return cells.map(usual).astype("str")
    if len(odd := cells[cells.isin([level for level in levels if usual[level] != level]) & ~cells.isin(fitted)]):
        other = usual[odd.iloc[0]]
        problem = f"{quoted(odd, odd.index[0])}, which differs from {other!r} only in letter case or a final period."
        if Use.VALUE in use:
            raise DataError(f"{problem} Say whether they are one level with --case merge or --case keep.")
        warn(f"{problem} They are two levels, unless you pass --case merge.")
    return cells


def with_missing_codes(column: pd.Series, marks: Sequence[str], is_text_file: bool) -> pd.Series:
    """Blank the numbers, dates or levels that `--missing` names, however the file spells them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories([level for level in column.cat.categories if str(level) in marks])
    if column.dtype.kind == "M":
        return column.mask(pd.Series(np.datetime_as_string(column.to_numpy(), "D"), column.index).isin(marks))
    if column.dtype.kind not in "fiu" and pd.api.types.infer_dtype(column) != "decimal":
        return column
    grouped = r"[-+]?[1-9]\d{0,2}" + ("[.,]" if is_text_file else ",") + r"\d{3}"  # matches only as it is spelt
    numbers = [float(mark.replace(",", ".")) for mark in marks if _is_number(mark) and not re.fullmatch(grouped, mark)]
    stored = pd.Series(numbers, dtype=column.dtype if column.dtype.kind == "f" else float)  # rounded as the cells are
    return column.mask(column.isin(stored)) if numbers else column


def labelled(column: pd.Series, labels: Labels, marks: Sequence[str], as_codes: bool, is_category: bool) -> pd.Series:
    """A Stata column's levels if all its values have labels, and its numbers if none has."""
    column = column.mask(
        column.isin([code for code, label in labels.items() if label in marks and not _is_number(label)])
    )
    codes = sorted(column.dropna().unique().tolist())
    named = [code for code in codes if code in labels]
    if as_codes or not named:
        return column
    if len(named) < len(codes) and not is_category:
        raise DataError(
            f"Column {column.name!r} holds {named[-1]:g} in row {(column == named[-1]).idxmax()}, labelled "
            f"{labels[named[-1]]!r}, among numbers without labels. Make it missing with --missing={named[-1]:g}, or "
            f"read it as a number with --codes. If the values are categories, write factor({column.name})."
        )
    uses = Counter(labels[code] for code in named)

    def level(code: float) -> Any:
        if code not in labels:
            return code if code % 1 else int(code)
        return labels[code] if uses[labels[code]] == 1 else f"{labels[code]} ({code:g})"

    levels = pd.Categorical(column, codes, ordered=True).rename_categories(list(map(level, codes)))
    return pd.Series(levels, column.index, name=column.name)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(NUMBER, text.replace(",", ".")))
