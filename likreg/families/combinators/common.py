"""What the combinators share."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.families.family import Family
from likreg.families.lookup import resolve
from likreg.families.probing import settled
from likreg.families.support import interior
from likreg.numerics.arrays import Array, Floats, namespace

Bound = float | str | None


def base_family(family: str | Family, combinator: str) -> Family:
    """The family as a combinator needs it: a distribution of numbers that sums to one."""
    base = settled(resolve(family))
    if base.quasi:
        raise DataError(f"{combinator} needs a distribution, and {base.name} states only a mean and a variance.")
    if base.by_levels is not None:
        raise DataError(f"{combinator} needs a family of numbers, and {base.name} is one of categories.")
    return replace(base, takes_weights=False, weights_are_powers=False) if base.weights_are_powers else base


def derived(base: Family, name: str, key: Hashable, **fields: Any) -> Family:
    """`base` with new pieces. It is no GLM any more, and whatever it does not replace must still be true of it."""
    lost: dict[str, Any] = {"glm": False, "gaussian": False} | dict.fromkeys(
        ["dispersion", "margins", "logzero", "as_counts"]
    )
    return replace(base, name=name, key=(key, base.key), **lost | fields)


def in_support(base: Family, y: Array, columns: dict[str, Array]) -> Array:
    return np.full(np.shape(y), True) if base.support is None else base.support(y, **columns)


def is_atom(base: Family, y: Array, values: dict[str, Array]) -> Array:
    """Whether the log-density at y is the log of a probability."""
    return base.discrete if base.atom is None else base.atom(y, **values)


def possible(base: Family, y: Array) -> Array:
    """y, or where it is beyond the family's reach a stand-in, so that an unused branch has finite derivatives."""
    ends = (y == base.span.low) | (y == base.span.high) if base.discrete or base.atom else False
    inside = (y > base.span.low) & (y < base.span.high) | ends
    xp = namespace(y)
    return xp.where(inside & xp.isfinite(y), y, interior(base.span, base.discrete))


def start_on(base: Family, y: Floats, rows: Array, columns: dict[str, Array]) -> dict[str, float]:
    """The base family's start values, from those of `rows` that it could have produced."""
    rows = rows & in_support(base, y, columns)
    if base.start is None or not rows.any():
        return {}
    return base.start(y[rows], **{key: value[rows] if np.ndim(value) else value for key, value in columns.items()})


@dataclass(frozen=True)
class Bounds:
    """A left and a right bound, each a number or the name of a column. An absent one is infinite."""

    left: float | str
    right: float | str

    @classmethod
    def read(cls, left: Bound, right: Bound, combinator: str) -> Bounds:
        if left is None and right is None:
            raise DataError(f"{combinator} needs left=, right= or both: each a number or the name of a column.")
        for bound in (left, right):
            if not (bound is None or isinstance(bound, str) or (isinstance(bound, Real) and not math.isnan(bound))):
                raise DataError(f"A bound of {combinator} is a number or the name of a column, not {bound!r:.60}.")
        low, high = (
            default if bound is None else bound if isinstance(bound, str) else float(bound)
            for bound, default in ((left, -math.inf), (right, math.inf))
        )
        if low == high or (isinstance(low, float) and isinstance(high, float) and low > high):
            raise DataError(f"{combinator} needs left < right, not left={left!r} and right={right!r}.")
        return cls(low, high)

    @property
    def has_left(self) -> bool:
        return self.left != -math.inf

    @property
    def has_right(self) -> bool:
        return self.right != math.inf

    @property
    def columns(self) -> dict[str, str]:
        """Their keywords hold a space, so they cannot be those of a parameter or of the base family's columns."""
        return {f"bound {bound}": bound for bound in (self.left, self.right) if isinstance(bound, str)}

    def of(self, values: dict[str, Array]) -> tuple[Array, Array]:
        left, right = (values[f"bound {b}"] if isinstance(b, str) else b for b in (self.left, self.right))
        return left, right

    def __str__(self) -> str:
        given = [("left", self.left, self.has_left), ("right", self.right, self.has_right)]
        return ", ".join(f"{side}={b if isinstance(b, str) else format(b, '.15g')}" for side, b, has in given if has)
