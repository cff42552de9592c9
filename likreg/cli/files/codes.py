"""Numbers that stand for something else: the user's codes for a missing value, and Stata's labelled values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from likreg.errors import DataError

Labels = Mapping[float, str]

_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")


def without_marks(column: pd.Series, marks: Sequence[str], is_text_file: bool) -> pd.Series:
    """Blank the numbers, dates or levels that `--missing` names, however the file spells them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories([level for level in column.cat.categories if str(level) in marks])
    if column.dtype.kind == "M":
        return column.mask(column.dt.strftime("%Y-%m-%d").isin(marks))
    if column.dtype.kind not in "fiu" and pd.api.types.infer_dtype(column) != "decimal":
        return column
    grouped = r"[-+]?[1-9]\d{0,2}" + ("[.,]" if is_text_file else ",") + r"\d{3}"  # matches only as it is spelt
    numbers = [
        float(mark.replace(",", ".")) for mark in marks if _NUMBER.fullmatch(mark) and not re.fullmatch(grouped, mark)
    ]
    stored = pd.Series(numbers, dtype=column.dtype if column.dtype.kind == "f" else float)  # rounded as the cells are
    return column.mask(column.isin(stored)) if numbers else column


def labelled(column: pd.Series, labels: Labels, marks: Sequence[str], as_codes: bool, is_category: bool) -> pd.Series:
    """A Stata column's levels if all its values have labels, and its numbers if none has."""
    column = column.mask(
        column.isin([code for code, label in labels.items() if label in marks and not _NUMBER.fullmatch(label)])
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
