"""Formula functions of one column that learn constants from the training rows, and reuse them on new ones.

A learner, such as `scale`, sees its column only through `ColumnSum`, so one code serves memory and Dask. It returns a
`Transform`: a frozen dataclass of plain numbers and arrays, which is called on a column. See also `bases.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.formula.intervals import cut
from likreg.numerics.arrays import Floats
from likreg.numerics.quantiles import distributed_quantiles
from likreg.numerics.reductions import ColumnSum, Range

Transform = Callable[[Floats], Any]  # from shape (n,) to (n,) or a Factor, or for a basis to (columns, n)


@dataclass(frozen=True)
class Statistic:
    """The same `value` in every row."""

    value: float

    def __call__(self, x: Floats) -> Floats:
        return np.full(len(x), self.value)


@dataclass(frozen=True)
class Standardised:
    """(x - center) / scale."""

    center: float
    scale: float

    def __call__(self, x: Floats) -> Floats:
        return (x - self.center) / self.scale


def mean(total: ColumnSum) -> Statistic:
    n, x_sum = total(lambda x, freq: (freq.sum(), freq @ x))
    return Statistic(float(x_sum / n))


def median(total: ColumnSum) -> Statistic:
    return Statistic(float(distributed_quantiles(total, np.array([0.5]))[0]))


def sd(total: ColumnSum) -> Statistic:
    return Statistic(_root_mean_square(total, mean(total).value))


def scale(total: ColumnSum, center: Any = True, scale: Any = True) -> Standardised:
    center = mean(total).value if center is True else float(center)
    scale = _root_mean_square(total, center) if scale is True else 1.0 if scale is False else float(scale)
    if scale == 0:
        raise DataError("the column is constant, so it cannot be scaled")
    return Standardised(center, scale)


def center(total: ColumnSum) -> Standardised:
    return scale(total, scale=False)


def _root_mean_square(total: ColumnSum, around: float) -> float:
    """With divisor n - 1. Exactly zero for a constant column, whose mean may be off by rounding."""
    n, squares, ends = total(lambda x, freq: (freq.sum(), freq @ (x - around) ** 2, Range.of(x)))
    return 0.0 if ends.width == 0 and np.isclose(ends.low, around, atol=0) else float(np.sqrt(squares / max(n - 1, 1)))


TRANSFORMS: dict[str, Callable[..., Transform]] = {f.__name__: f for f in (scale, center, mean, median, sd, cut)}
TRANSFORMS |= {"np.mean": mean, "np.median": median}
