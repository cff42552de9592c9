"""Partial sums: what a pass over blocks of rows returns, and how two of them merge."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from likreg.numerics.arrays import Array, Floats

Merge = Callable[[Any, Any], Any]  # makes one partial sum of two, the earlier rows' first
ColumnSum = Callable[[Callable[[Floats, Floats], Any]], Any]  # sums f(values, frequencies) over a column's partitions


def add(left: Any, right: Any) -> Any:
    """Add two partial sums. Tuples add item by item."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


@dataclass(frozen=True, eq=False)
class Concluded:
    """A partial sum that holds values of rows, so that only `conclusion(total)` may leave the workers."""

    total: Any
    conclusion: Callable[[Any], Any]

    def __add__(self, other: Concluded) -> Concluded:
        return Concluded(add(self.total, other.total), self.conclusion)


def concluded(total: Any) -> Any:
    """A whole sum, as it may be handed on."""
    return total.conclusion(total.total) if isinstance(total, Concluded) else total


@dataclass(frozen=True)
class Range:
    """The least and the greatest value, as a partial sum. A NaN spreads to both."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Array) -> Range:
        return cls(float(np.min(values)), float(np.max(values)))

    def __add__(self, other: Range) -> Range:
        return Range(float(np.minimum(self.low, other.low)), float(np.maximum(self.high, other.high)))

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def largest(self) -> float:
        """The largest absolute value."""
        return max(-self.low, self.high)
