"""Text that is really a number, a date or a time, and so must not become a factor in silence."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from likreg.errors import DataError, listing

# Patterns are text, and match in any letter case, as the file reader applies them to whole columns.
TIME = r"(?:,?[T ]\d\d?:\d\d.*)?"
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
YEAR_LAST = rf"\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d){TIME}"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{TIME}"
_NAMED = (
    rf"(?:[a-z]+day,? )?(?:\d\d?(?:st|nd|rd|th|\.)?[-/ ]?{MONTH},?[-/ ]?(?:\d{{4}}|\d\d)"
    rf"|{MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}){TIME}"
)
_YEAR, _MONTH_NUMBER = r"(?:19|20)\d\d", r"(?:0\d|1[0-2])"
_WHOLE_MONTH = rf"{_YEAR}-{_MONTH_NUMBER}|{_YEAR}[- ]{MONTH}|{MONTH},?[-/ ]?{_YEAR}|(?:\d|{_MONTH_NUMBER})/{_YEAR}"
DATE = rf"(?:{_YEAR_FIRST}|{YEAR_LAST}|{_NAMED}|{_WHOLE_MONTH})"

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

# Ambiguous text: each pattern, what it may mean, and what to write in its place.
_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?(?: ?[ap]\.?m\.?)?"
UNCLEAR = {
    _CLOCK: "a time of day or a duration. Write it as a number, such as hours",
    rf"(?:{MONTH}[-/ ]\d\d?|\d\d?[-/ ]{MONTH})": "a month with a day or a year. Write the whole date, as in 2024-01-31",
    rf"-?\d+ days? \+?{_CLOCK}": "a duration. Write it as a number, such as hours",
    rf"\d\d{MONTH}\d{{4}}:{_CLOCK}": "a time as SAS writes it. Write it as in 2024-01-31 10:30",
    r"""(?:="|')[-\d.,]+"?|-?\d\.\d+d[-+]\d+""": "a number in a wrapping. Write it plainly, as in 1.5",
    r"\d+/\d+": "a fraction or part of a date. Write it as one number, or as a whole date",
}

_FEW_CLASSES = 12  # with more distinct counts, a column is a measurement even if its top is open
_LONG = 50  # characters: no number or date is so long, and matching long text is slow
_NUMBER = re.compile(rf"\s*{NUMBER}\s*")
_FORMATTED = re.compile(r"\s*[-+−(]?[$€£¥]?\s?-?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?([eE][-+]?\d+)?\s?[%$€£¥]?\)?\s*")
_DATE = re.compile(rf"\s*{DATE}\s*", re.IGNORECASE)


def _is_top_coded(cells: Collection[str]) -> bool:
    """Whether these are a few counts and one open class above them, as in 0, 1, 2 and 3+, which makes them classes."""
    counts = [int(cell) for cell in cells if len(cell) < 3 and cell.isdecimal()]
    return 0 < len(counts) == len(cells) - 1 < _FEW_CLASSES and f"{max(counts) + 1}+" in cells


def refuse_mistyped_text(counts: Mapping[str, int], label: str, *, may_be_factor: bool = True) -> None:
    """Refuse text that is mostly numbers or dates, by rows or by distinct values. It is seldom meant as a factor."""

    def mostly(cells: list[str]) -> bool:
        return 2 * len(cells) > len(counts) or 2 * sum(counts[cell] for cell in cells) > sum(counts.values())

    otherwise = f" If the values are categories, write factor({label})." if may_be_factor else ""
    short = [cell for cell in counts if len(cell) < _LONG]
    numbers = [cell for cell in short if _NUMBER.fullmatch(cell) or _FORMATTED.fullmatch(cell)]
    if mostly(numbers) and not (may_be_factor and _is_top_coded(counts)):
        odd = [cell for cell in counts if len(cell) >= _LONG or not _NUMBER.fullmatch(cell)]
        if not odd:
            problem = f"numbers stored as text, such as {numbers[0]!r}. Convert it, as with pd.to_numeric."
        elif formatted := [cell for cell in odd if _FORMATTED.fullmatch(cell)]:
            problem = (
                f"numbers with a decimal comma, a thousands separator or a unit, such as {formatted[0]!r}. "
                "Write them plainly, or read them as such, as with pd.read_csv(decimal=',', thousands='.')."
            )
        else:
            problem = f"mostly numbers, but also {listing(map(repr, odd))}. Correct those cells, or make them missing."
        raise DataError(f"Column {label!r} holds {problem}{otherwise}")
    if mostly(dates := [cell for cell in short if _DATE.fullmatch(cell)]):
        odd = [cell for cell in counts if not _DATE.fullmatch(cell)]
        raise DataError(
            f"Column {label!r} holds dates as text, such as {dates[0]!r}{f', but also {odd[0]!r}' if odd else ''}. "
            f"Convert it, as with pd.to_datetime, to use it as days since 1970-01-01.{otherwise}"
        )
    for pattern, meaning in UNCLEAR.items():
        if mostly(alike := list(filter(re.compile(rf"\s*{pattern}\s*", re.IGNORECASE).fullmatch, short))):
            raise DataError(f"Column {label!r} holds {alike[0]!r}, {meaning}.{otherwise}")
