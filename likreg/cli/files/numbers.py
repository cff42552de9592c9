"""Numbers as people write them: with a decimal comma, grouped thousands, a currency or an accountant's minus."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from likreg.errors import DataError

_GROUPING = {".": "[,' ]", ",": "[.' ]"}  # what may group thousands, for each decimal mark
_CURRENCY = r"(?:[$€£¥₹]|\b(?:R|US|AU?|CA?|HK|NZ|MX|NT|S)\$)"
_SAMPLE = 200  # rows that show which decimal mark a file uses


def _number_pattern(mark: str) -> str:
    """The pattern of a number with this decimal mark, whose digits may be grouped in threes or as in India."""
    point, group = re.escape(mark), _GROUPING[mark]
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|\d+)"
    return rf"[-+]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?)"


def without_symbols(cells: pd.Series) -> pd.Series:
    """Without a currency or percent sign, and with the minus in front."""
    cells = cells.str.replace("[−–]", "-", regex=True).str.replace("’", "'")
    cells = cells.str.replace(rf" ?{_CURRENCY} ?| ?%$", "", regex=True)
    return cells.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)


def readings(cells: pd.Series) -> dict[str, pd.Series]:
    """The cells' values under each decimal mark, with NaN where a cell cannot be read so."""
    cells, found = without_symbols(cells), {}
    for mark, group in _GROUPING.items():
        valid = cells.where(cells.str.fullmatch(_number_pattern(mark)) & cells.str.isascii())
        found[mark] = as_floats(valid.str.replace(group, "", regex=True).str.replace(",", "."))
    return found


def as_floats(cells: pd.Series) -> pd.Series:
    """Plainly written numbers, correctly rounded. Anything else raises a ValueError."""
    values = cells.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    return pd.Series(values, cells.index, name=cells.name)


def _marks_shown(table: pd.DataFrame) -> set[str]:
    """The decimal marks that some column proves, by a cell that has no other reading."""
    columns = [column for _, column in table.head(_SAMPLE).items() if column.dtype == "str"]
    if not columns:
        return set()
    valid = pd.DataFrame(readings(pd.concat(columns, keys=range(len(columns))).str.strip())).notna()
    point, comma = ((valid[mark] & ~valid[other]).groupby(level=0).any() for mark, other in (".,", ",."))
    return {mark for mark, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


@dataclass(frozen=True)
class Notation:
    """What is known of a file's decimal mark, for the columns that do not show it."""

    given: str | None
    shown: frozenset[str]  # the marks that some column proves
    separator: str | None

    @staticmethod
    def of(table: pd.DataFrame, used: list[str], separator: str | None, given: str | None) -> Notation:
        """The model's columns decide. Others count only where those show no mark."""
        if not (shown := _marks_shown(table[used])):
            shown = _marks_shown(table) - {separator}  # between commas, "1,5" in another column may be a list
        return Notation(given, frozenset(shown), separator)

    @property
    def point_is_decimal(self) -> bool:
        """Whether the point in 1.234 is a decimal mark. In a file with semicolons it may group thousands."""
        if self.given is not None:
            return self.given == "."
        return "," not in self.shown and (self.separator != ";" or bool(self.shown))

    def plain(self, cells: pd.Series) -> pd.Series | None:
        """The column's numbers if all are plainly written with the file's decimal mark, and otherwise None."""
        if self.given == "," or (self.given is None and self.separator == ";" and self.shown == {","}):
            cells = cells.str.replace(".", "?").str.replace(",", ".")
        elif not (self.point_is_decimal or cells.empty):
            return None
        try:
            as_floats(cells.head(10))  # text fails here, before the whole column is copied
            values = as_floats(cells)
        except ValueError:
            return None
        return values if values.count() == cells.count() else None  # Arrow reads the word Nan as a number

    def numbers_in(self, column: pd.Series) -> pd.Series:
        """The cells that look like numbers, and NaN for the rest."""
        if column.dtype != "str":
            is_number = pd.api.types.is_numeric_dtype(column)
            return column.astype(float) if is_number else pd.Series(np.nan, column.index)
        if (plain := self.plain(column)) is not None:
            return plain
        return readings(column.str.strip())[self.given or ("," if "," in self.shown else ".")]

    def values(self, cells: pd.Series, by_mark: dict[str, pd.Series]) -> pd.Series:
        """A column's numbers, given that each cell has some reading."""
        signs = cells.str.replace(rf"({_CURRENCY}|%)|.", r"\1", regex=True)
        signs = signs if signs.eq("%").any() else signs[signs != ""]
        if signs.nunique() > 1:
            other = signs.index[signs != signs.iloc[0]][0]
            raise DataError(f"{quoted(cells, signs.index[0])}, but {cells[other]!r} in row {other}. Use one unit.")
        return by_mark[self._mark(cells, by_mark)] / (100 if signs.eq("%").any() else 1)

    def _mark(self, cells: pd.Series, by_mark: dict[str, pd.Series]) -> str:
        """The column's decimal mark, or an error if its cells and the file leave that open."""
        failures = {mark: values.index[values.isna()] for mark, values in by_mark.items()}
        if self.given is not None:
            if len(failed := failures[self.given]):
                raise DataError(f"{quoted(cells, failed[0])}, which is not a number with --decimal '{self.given}'.")
            return self.given
        possible = [mark for mark, failed in failures.items() if failed.empty]
        if not possible:
            point, comma = failures[","][0], failures["."][0]
            raise DataError(f"{quoted(cells, point)}, but {cells[comma]!r} in row {comma}. Use one decimal mark.")
        differing = cells.index[by_mark["."] != by_mark[","]]
        if len(possible) == 1 or differing.empty:
            return possible[0]
        usual = "," if self.separator == ";" else "."
        if self.separator is not None and self.shown == {usual}:
            return usual
        if self.point_is_decimal and not cells.str.contains(",").any():
            return "."
        row = differing[0]
        raise DataError(
            f"{quoted(cells, row)}, which is {by_mark['.'][row]:g} with a decimal point and {by_mark[','][row]:g} "
            "with a decimal comma. Say which with --decimal . or --decimal ,"
        )


def quoted(cells: pd.Series, row: int) -> str:
    """How a message points at a cell."""
    return f"Column {cells.name!r} holds {cells[row][:60]!r} in row {row}"
