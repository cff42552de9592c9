"""Entries that lie in groups: in consecutive runs, or by a code for each."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from likreg.numerics.arrays import Array, Floats


def spans_of(sizes: Iterable[int]) -> list[slice]:
    """Where runs of these sizes stand, end to end."""
    return list(starmap(slice, pairwise(accumulate(sizes, initial=0))))


def is_constant_within(values: Array, codes: Array, count: int) -> bool:
    """Whether all entries with the same code, of `count` codes, have one value."""
    of_code = np.empty(count, values.dtype)
    of_code[codes] = values
    return np.array_equal(of_code.take(codes), values)


def sums_by(codes: Any, values: Floats, count: int) -> Floats:
    """Sums along the last axis within each of `count` codes. A slice for the codes leaves the values as they are."""
    if isinstance(codes, slice):
        return values
    flat = values.reshape(-1, values.shape[-1])
    return np.array([np.bincount(codes, each, count) for each in flat]).reshape(*values.shape[:-1], count)
