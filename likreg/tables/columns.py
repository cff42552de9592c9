"""The few kinds of value that every column becomes: numbers, logicals, dates, durations and factors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from likreg.errors import DataError, listing, suggestion
from likreg.numerics.arrays import Floats
from likreg.tables.mistyped_text import refuse_mistyped_text

Mask: TypeAlias = Any  # an array of booleans, one per row
_LONG = 1e16  # from here on a float is whole only for lack of digits, and prints with an exponent


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical column.

    Attributes:
        codes: Each row's position in `levels`, shape (n,), or -1 for a missing value.
        levels: Those known here. Another partition of the same column may have others, and some may be absent.
        declared: Whether their order is the user's.
        guessed: Whether this is plain text, which nobody has called a factor.
        first: The levels that `relevel` moved to the front.
        ordered: Whether they run from lowest to highest, as numbers and ordered categoricals do.
    """

    codes: NDArray[np.integer]
    levels: tuple[Any, ...]
    declared: bool = False
    guessed: bool = False
    first: tuple[Any, ...] = ()
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Factor:
        return replace(self, codes=self.codes[rows])

    def counts(self) -> dict[Any, int]:
        """How many rows hold each level that is present."""
        counts = np.bincount(self.codes, minlength=len(self.levels)).tolist()
        return {level: count for level, count in zip(self.levels, counts, strict=True) if count}

    def coded_as(self, levels: tuple[Any, ...], label: str) -> NDArray[np.int32]:
        """Codes into other levels, which must include all that are present."""
        if self.levels == levels:
            return self.codes.astype(np.int32)
        place = {level: i for i, level in enumerate(levels)}
        lookup = np.array([place.get(level, -1) for level in self.levels], dtype=np.int32)
        codes = lookup.take(self.codes)
        if len(codes) and codes.min() < 0:
            unknown = [level for level in self.counts() if level not in place]
            raise DataError(
                f"{label} has the unknown level {listing(map(repr, unknown))}.{suggestion(unknown[0], levels)} "
                f"Its levels are {listing(map(repr, levels), most=10)}."
            )
        return codes


class CodedText(pd.Categorical):
    """Plain text that another library has already coded. Its order means nothing."""


@dataclass(frozen=True, eq=False)
class Picked:
    """Some rows of a numeric column, not yet copied, so that dropping a row does not double the memory."""

    column: NDArray[Any]
    rows: NDArray[np.intp]
    ndim = 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.column.dtype

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return self.column[self.rows[rows]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.column[self.rows], dtype)


def pick(values: Any, rows: NDArray[np.intp]) -> Any:
    """These rows of any kind of value."""
    is_plain = isinstance(values, np.ndarray) and values.ndim == 1 and kind_of(values) == "number"
    return Picked(values, rows) if is_plain else values[rows]


def read_column(column: Any, name: str) -> tuple[Any, Mask | None]:
    """A column as a `Factor` or an array, and a mask of its missing values. Floats have no mask: theirs are NaN."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return (np.asarray(column, np.float64) if dtype.kind == "f" else np.asarray(column)), None
    array = column.array if isinstance(column, pd.Series | pd.Index) else column
    if isinstance(dtype, pd.CategoricalDtype):
        is_text = isinstance(array, CodedText)
        factor = Factor(array.codes, _levels(dtype.categories), not is_text, is_text, ordered=bool(dtype.ordered))
        return factor, array.codes < 0
    if isinstance(dtype, pd.StringDtype) or dtype.kind in "UT":
        return _text(array)
    if isinstance(dtype, pd.SparseDtype):
        return read_column(np.asarray(array), name)
    if dtype.kind in "iub":
        return array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), pd.isna(array)
    if isinstance(dtype, pd.ArrowDtype):
        return read_column(array.__arrow_array__().to_pandas(date_as_object=False), name)
    if dtype.kind == "f":
        return array.to_numpy(np.float64, na_value=np.nan), None
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(array.to_timestamp(), name)
    if dtype.kind in "Mm":
        times = np.asarray(array.tz_convert(None) if isinstance(dtype, pd.DatetimeTZDtype) else array)
        return times, np.isnat(times)
    if dtype.kind == "c":
        raise DataError(f"Column {name!r} holds complex numbers.")
    return _read_objects(np.asarray(array, dtype=object), name)


def _read_objects(cells: NDArray[Any], name: str) -> tuple[Any, Mask | None]:
    if pd.api.types.infer_dtype(cells) == "string":
        return _text(cells)
    missing = pd.isna(cells)
    cells = np.where(missing, np.array(None), cells)
    match pd.api.types.infer_dtype(cells[~missing]):
        case "string":
            return _text(cells)
        case "integer" | "boolean" if (typed := pd.array(cells)).dtype.kind != "O":
            return read_column(typed, name)
        case "floating" | "mixed-integer-float" | "decimal" | "integer" | "empty":
            return cells.astype(np.float64), None
        case "date" | "datetime" | "datetime64":
            return read_column(pd.to_datetime(cells, utc=True), name)
        case "timedelta" | "timedelta64":
            return read_column(pd.to_timedelta(cells), name)
    if nested := [cell for cell in cells if pd.api.types.is_list_like(cell)]:
        raise DataError(f"Column {name!r} holds a {type(nested[0]).__name__} in a cell, where one value belongs.")
    return _text(np.array([None if cell is None else str(cell) for cell in cells], dtype=object))


def _text(array: Any) -> tuple[Factor, Mask]:
    codes, levels = (
        pd.factorize(array.astype(object, copy=False)) if isinstance(array, np.ndarray) else array.factorize()
    )
    return Factor(codes, tuple(np.asarray(levels, dtype=object).tolist()), guessed=True), codes < 0


def _levels(values: Any) -> tuple[Any, ...]:
    """Whole numbers are integers, whatever the column's type, so that a missing value changes no label."""
    return tuple(int(v) if isinstance(v, float) and v.is_integer() and abs(v) < _LONG else v for v in values.tolist())


def level_label(level: Any) -> str:
    """A level as labels show it."""
    return str(level).removesuffix(" 00:00:00") if isinstance(level, pd.Timestamp) else str(level)


def kind_of(value: Any) -> str:
    """One of "factor", "logical", "date", "duration" or "number"."""
    if isinstance(value, Factor):
        return "factor"
    return {"b": "logical", "M": "date", "m": "duration"}.get(value.dtype.kind, "number")


def as_factor(value: Any) -> Factor:
    """Each distinct value as a level."""
    if isinstance(value, Factor):
        return value
    if value.dtype.kind == "b":
        return Factor(value.view(np.int8), (False, True), ordered=True)
    codes, levels = pd.factorize(np.asarray(value))
    return Factor(codes, _levels(pd.Index(levels) if value.dtype.kind in "Mm" else levels), ordered=True)


def as_number(value: Any, label: str) -> Floats:
    """The values as float64, since small integers would overflow. Durations are days, and dates days since 1970."""
    if isinstance(value, Factor):
        if value.guessed:
            refuse_mistyped_text(value.counts(), label, may_be_factor=False)
        raise DataError(f"{label} must be numeric, but holds the levels {listing(map(repr, value.counts()))}.")
    value = np.asarray(value)
    if value.dtype.kind in "UO":
        raise DataError(f"{label} is text where a number belongs. A column's name takes backticks, not quotes.")
    if value.dtype.kind == "M":
        value = value - np.datetime64("1970-01-01")
    return value / np.timedelta64(1, "D") if value.dtype.kind == "m" else value.astype(np.float64, copy=False)
