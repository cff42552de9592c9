"""R's `cut`: a learnt transform from numbers to the intervals that hold them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.formula.functions import whole_number
from likreg.limits import MAX_LEVELS
from likreg.numerics.arrays import Floats
from likreg.numerics.reductions import ColumnSum, Range
from likreg.tables.columns import Factor

_MOST_DIGITS = 17  # which tell any two numbers apart


@dataclass(frozen=True)
class Intervals:
    """The factor whose level k is the interval from `breaks[k]` to `breaks[k + 1]`. Other values have the code -1.

    Attributes:
        right: Whether an interval holds its right end, or else its left one.
        include_lowest: Whether the outer end that no interval would hold belongs to the interval beside it.
    """

    breaks: tuple[float, ...]
    labels: tuple[Any, ...]
    right: bool
    include_lowest: bool

    def __call__(self, x: Floats) -> Factor:
        codes = np.searchsorted(self.breaks, x, "left" if self.right else "right") - 1
        if self.include_lowest:
            codes[x == self.breaks[0 if self.right else -1]] = 0 if self.right else len(self.labels) - 1
        return Factor(np.where(codes < len(self.labels), codes, -1), self.labels, declared=True, ordered=True)


def cut(
    total: ColumnSum,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
) -> Intervals:
    """`breaks` lists the ends, or counts equal intervals. They always have an order, whatever `ordered_result` says."""
    ends = sorted(map(float, breaks)) if isinstance(breaks, tuple) else _equal_intervals(total, breaks)
    if len(ends) < 2 or not all(low < high for low, high in pairwise(ends)):
        raise DataError("the breaks must be two or more different numbers, as in c(0, 18, 65, Inf)")
    if labels is None:
        labels = _named(ends, bool(right), bool(include_lowest), int(dig_lab))
    elif not (isinstance(labels, tuple) and len(labels) == len(set(labels)) == len(ends) - 1):
        raise DataError(f"give each of the {len(ends) - 1} intervals a label of its own, as in labels=c('low', 'high')")
    labels = tuple(label if isinstance(label, str) else f"{label:.15g}" for label in labels)
    return Intervals(tuple(ends), labels, bool(right), bool(include_lowest))


def _equal_intervals(total: ColumnSum, count: Any) -> list[float]:
    """The outer ends lie a thousandth of the range beyond the data, so that every row has an interval."""
    count = whole_number(count, "the breaks, unless they are a list as in c(0, 18, 65, Inf),", 2, MAX_LEVELS)
    span = total(lambda x, _: Range.of(x))
    if not span.width:
        raise DataError("the column is constant, so it cannot be cut")
    inner = np.linspace(span.low, span.high, count + 1)[1:-1]
    return [float(span.low - span.width / 1000), *inner.tolist(), float(span.high + span.width / 1000)]


def _named(ends: list[float], right: bool, include_lowest: bool, digits: int) -> list[str]:
    """As in "(18,65]", with as many digits as tell the ends apart."""
    for shown in range(min(max(digits, 1), _MOST_DIGITS), _MOST_DIGITS + 1):
        texts = [f"{end + 0:.{shown}g}".replace("inf", "Inf") for end in ends]
        if len(set(texts)) == len(texts):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
    if include_lowest:
        outer = 0 if right else -1
        names[outer] = f"[{names[outer][1:-1]}]"
    return names
