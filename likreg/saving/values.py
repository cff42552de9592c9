"""Numbers, arrays and levels as JSON has them."""

from __future__ import annotations

import datetime
import decimal
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import LikregError
from likreg.numerics.arrays import Floats


def unsaved(what: str) -> LikregError:
    return LikregError(f"{what} cannot be saved. A pickle can keep the fit, for this version of likreg only.")


def require(condition: Any, problem: str) -> None:
    """For what holds in every file that likreg writes."""
    if not condition:
        raise ValueError(problem)


def numbers(values: Any) -> Any:
    """A number or nested lists of them, with "inf", "-inf" and "nan" for those that JSON lacks. None stays."""
    if values is None:
        return None
    array = np.asarray(values, dtype=float)
    if (finite := np.isfinite(array)).all():
        return array.tolist()
    cells = array.astype(object)
    cells[~finite] = list(map(str, array[~finite]))
    return cells.tolist()


def array(stored: Any, *shape: int) -> Floats:
    """The inverse of `numbers`, where -1 in `shape` is any length."""
    require(stored is not None, "an array is missing")
    values = np.array(stored, dtype=float)
    if not values.size and (0 in shape or -1 in shape):  # JSON does not keep an empty array's shape
        return values.reshape([max(length, 0) for length in shape])
    fits = values.ndim == len(shape) and all(want in (got, -1) for got, want in zip(values.shape, shape, strict=True))
    require(fits, f"an array has the shape {values.shape}, where {shape} belongs")
    return values


def stored_levels(levels: Iterable[Any] | None) -> list[Any] | None:
    return None if levels is None else list(map(_stored_level, levels))


def read_levels(stored: list[Any] | None) -> tuple[Any, ...] | None:
    return None if stored is None else tuple(map(_read_level, stored))


def _stored_level(level: Any) -> Any:
    match level:
        case str() | bool() | int():
            return level
        case float():
            return float(level) if np.isfinite(level) else {"number": str(level)}
        case np.number() | np.bool_():
            return _stored_level(level.item())
        case datetime.datetime():
            return {"time": level.isoformat()}
        case datetime.date():
            return {"date": level.isoformat()}
        case datetime.timedelta():
            return {"nanoseconds": pd.Timedelta(level).value}
        case decimal.Decimal():
            return {"decimal": str(level)}
        case pd.Period():
            return {"period": level.start_time.isoformat(), "frequency": level.freqstr}
        case pd.Interval():
            return {"interval": stored_levels([level.left, level.right]), "closed": level.closed}
    raise unsaved(f"A factor with the level {level!r:.60}, which is no text, number, time or interval,")


def _read_level(stored: Any) -> Any:
    match stored:
        case str() | int() | float():
            return stored
        case {"number": text}:
            return float(text)
        case {"time": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"nanoseconds": count}:
            return pd.Timedelta(count)
        case {"decimal": text}:
            return decimal.Decimal(text)
        case {"period": start, "frequency": frequency}:
            return pd.Period(start, frequency)
        case {"interval": [left, right], "closed": closed}:
            return pd.Interval(_read_level(left), _read_level(right), closed)
    raise ValueError(f"{stored!r:.60} is not a level")
