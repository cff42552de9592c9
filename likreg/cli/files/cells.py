"""From a column's cells to numbers, dates, logicals or levels, and which of them are missing."""

from __future__ import annotations

import contextlib
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from likreg.cli.files.dates import dates, numbers_or_dates
from likreg.cli.files.numbers import Notation, bare, quoted, readings
from likreg.cli.files.options import FileOptions
from likreg.errors import DataError, listing, warn
from likreg.tables.mistyped_text import BOUND, CURRENCY_CODE, DATE, NUMBER, UNCLEAR

Labels = Mapping[float, str]  # Stata's, by code

MISSING = ["NA", "N/A", "n/a", "#N/A", "#NULL!", "NaN", "nan", "NULL", "null", "<NA>", "."]
_NARROW = string.ascii_letters + string.digits + ".-"
_PLAIN = str.maketrans("".join(chr(ord(narrow) + 0xFEE0) for narrow in _NARROW), _NARROW, "\0\u200b\ufeff")


def clean_text(cell: str) -> str:
    """With single spaces, composed accents and narrow letters and digits, so that cells that look alike are equal."""
    return " ".join(unicodedata.normalize("NFC", cell).translate(_PLAIN).split())


def clean(cells: pd.Series) -> pd.Series:
    """`clean_text` for a column, at speed."""
    cells = cells.fillna("").astype(str).str.strip()
    untidy = cells[cells.str.contains(r"[^ -~]|  ")]
    if untidy.empty:
        return cells
    return cells.mask(cells.index.isin(untidy.index), untidy.map({cell: clean_text(cell) for cell in untidy.unique()}))


def typed(
    column: pd.Series, notation: Notation, options: FileOptions, is_category: bool, known: pd.Series | None
) -> pd.Series:
    """One kind of value for the whole column, or an error that points at the cell that prevents it."""
    if known is None and not is_category and (plain := _plain_numbers(column, notation, options)) is not None:
        return numbers_or_dates(plain)
    column = clean(column)
    cells, values = _present(column, options), None
    # As numbers, the codes 01 and 1 would merge, and so would long identifiers.
    if known is None and not (is_category and cells.str.fullmatch(r"0\d+|\d{16,}").any()):
        with contextlib.suppress(DataError) if is_category else contextlib.nullcontext():
            values = _values(cells, notation, options)
    if values is None:
        if not {"", "NA"} & {*(options.missing or ())}:
            _refuse_na_among_codes(column, cells)
        values = _levels(cells, options.case, known)
    return values.reindex(column.index)


def _plain_numbers(column: pd.Series, notation: Notation, options: FileOptions) -> pd.Series | None:
    """The column's numbers if they need no cleaning, which would take most of the time on a large file."""
    if not options.missing and (plain := notation.plain(column)) is not None:
        return plain
    plain = notation.plain(_present(column, options))
    return None if plain is None else plain.reindex(column.index)


def _present(column: pd.Series, options: FileOptions) -> pd.Series:
    missing = column.isin(["", *(options.missing or ()), *(MISSING if options.missing != [""] else ())])
    return column[~missing] if missing.any() else column


def _refuse_na_among_codes(column: pd.Series, cells: pd.Series) -> None:
    if (is_na := column == "NA").any() and len(cells) and cells.str.fullmatch("[A-Z]{2}").all():
        raise DataError(
            f"{quoted(column, is_na.idxmax())}, which may be a code like {cells.iloc[0]!r} or a missing value. "
            "Say which with --missing '' or --missing NA."
        )


def _values(cells: pd.Series, notation: Notation, options: FileOptions) -> pd.Series | None:
    """Numbers, dates or logicals, or None for a column that is plainly text."""
    if (plain := notation.plain(cells)) is not None:
        return numbers_or_dates(plain)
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
        return numbers_or_dates(spread(notation.values(distinct, by_mark)))
    is_date = distinct.str.fullmatch(DATE, case=False)
    if is_date.all():
        return spread(dates(distinct, options.day_first))
    otherwise = f"If the values are categories, write factor({cells.name})."
    has_unit = _have_units(distinct) & ~is_number
    if mostly(is_number | has_unit) and has_unit.sum() > 1:
        raise DataError(f"{quoted(distinct, has_unit.idxmax())}, a number with a unit. Remove the units. {otherwise}")
    is_bound = distinct.str.fullmatch(BOUND) & is_number.any()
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
    cells = bare(cells)
    units = cells.str.replace(r"^[-+]?\d[\d.,]* ?", "", regex=True)
    follows = (units != cells) & units.str.fullmatch(r"[^\d\s+-]\D{0,11}[23]?") & ~units.isin(["st", "nd", "rd", "th"])
    return (follows & (units.duplicated(keep=False) | cells.str.contains(r"\d[.,]\d"))) | cells.str.fullmatch(
        CURRENCY_CODE
    )


def _levels(cells: pd.Series, case: str | None, known: pd.Series | None) -> pd.Series:
    """Merge spellings of a word that differ in case or a final period. Refuse short codes that differ so."""
    if case == "keep":
        return cells
    settled = [] if known is None else known.dropna().unique().tolist()
    spellings = defaultdict(list)
    for level in dict.fromkeys([*settled, *cells.value_counts().index]):
        spellings[level.casefold().removesuffix(".")].append(level)
    merged: dict[str, str] = {}
    for word, (usual, *others) in spellings.items():
        forms = [form + end for form in (word, word.upper(), word.title(), word.capitalize()) for end in ("", ".")]
        if not others:
            continue
        is_word = (len(word) > 2 or word == "no") and all(other in (*forms, f"{usual}.") for other in others)
        if case is None and not is_word:
            raise DataError(
                f"{quoted(cells, (cells == others[0]).idxmax())}, which differs from {usual!r} only in letter case "
                "or a final period. Say whether they are one level with --case merge or --case keep."
            )
        merged |= dict.fromkeys(others, usual)
    if merged and case is None:
        changes = listing(f"{other!r} as {usual!r}" for other, usual in merged.items())
        warn(f"In column {cells.name!r}, read {changes}. To tell them apart, pass --case keep.")
    return cells.replace(merged) if merged else cells


def with_missing_codes(column: pd.Series, marks: Sequence[str], is_text_file: bool) -> pd.Series:
    """Blank the numbers, dates or levels that `--missing` names, however the file spells them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories([level for level in column.cat.categories if str(level) in marks])
    if column.dtype.kind == "M":
        return column.mask(column.dt.strftime("%Y-%m-%d").isin(marks))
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
