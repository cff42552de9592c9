"""What the combinators share: the family that they start from, the family that they return, and bounds."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.families.family import CategoricalFamily, Family, GlmTraits
from likreg.families.lookup import resolve
from likreg.families.probing import detect_counts
from likreg.families.support import at_rows, interior
from likreg.numerics.arrays import Array, Floats, namespace

Bound = float | str | None


def base_family(family: str | Family, combinator: str) -> Family:
    """The family as a combinator needs it: a distribution of numbers that sums to one."""
    base = detect_counts(resolve(family))
    if base.quasi:
        raise DataError(f"{combinator} needs a distribution, and {base.name} states only a mean and a variance.")
    if base.response == "incomplete":
        raise DataError(f"{combinator} needs a response in every row. Write it into the density of {base.name}.")
    if isinstance(base, CategoricalFamily):
        raise DataError(f"{combinator} needs a family of numbers, and {base.name} is one of categories.")
    return replace(base, takes_weights=False, weights_are_powers=False) if base.weights_are_powers else base


def modified(base: Family, name: str, key: Hashable, **fields: Any) -> Family:
    """`base` with these fields replaced. It is no longer a GLM, and every field that it keeps must still be true."""
    dropped: dict[str, Any] = dict.fromkeys(["margins", "logzero", "as_counts", "uncensored", "recipe"])
    return replace(base, name=name, key=(key, base.key), **vars(GlmTraits()) | dropped | fields)


def recipe_of(combinator: str, base: Family, bounds: Bounds | None = None) -> dict[str, Any] | None:
    """The `recipe` of a combinator's family."""
    ends = vars(bounds) if bounds else {}
    return None if base.recipe is None else {"name": combinator, "family": base.recipe, **ends}


def within_span(base: Family, y: Array) -> Array:
    """y, or an interior point where y is outside the family's span, so that an unused branch has finite derivatives."""
    xp, ends = namespace(y), (y == base.span.low) | (y == base.span.high) if base.discrete or base.atom else False
    inside = (y > base.span.low) & (y < base.span.high) | ends
    return xp.where(inside & xp.isfinite(y), y, interior(base.span, base.discrete))


def start_on(base: Family, y: Floats, rows: Array, columns: dict[str, Array]) -> dict[str, float]:
    """The base family's start values, from those of `rows` that are in its support."""
    rows = rows & base.in_support(y, columns)
    return base.start(y[rows], **at_rows(columns, rows)) if base.start and rows.any() else {}


@dataclass(frozen=True)
class Bounds:
    """Where a response is censored or truncated.

    Attributes:
        left: The lower bound: a number, the name of a column, or -inf if there is none.
        right: The upper bound likewise, or inf if there is none.
    """

    left: float | str
    right: float | str

    @classmethod
    def read(cls, left: Bound, right: Bound, combinator: str) -> Bounds:
        """The bounds that a user gave, checked."""
        if left is None and right is None:
            raise DataError(f"{combinator} needs left=, right= or both: each a number or the name of a column.")
        ends = -np.inf if left is None else left, np.inf if right is None else right
        for end in ends:
            if not (isinstance(end, str) or (isinstance(end, Real) and not np.isnan(float(end)))):
                raise DataError(f"A bound of {combinator} is a number or the name of a column, not {end!r:.60}.")
        low, high = (end if isinstance(end, str) else float(end) for end in ends)
        if low == high or (isinstance(low, float) and isinstance(high, float) and low > high):
            raise DataError(f"{combinator} needs left < right, not left={left!r} and right={right!r}.")
        return cls(low, high)

    @property
    def has_left(self) -> bool:
        return self.left != -np.inf

    @property
    def has_right(self) -> bool:
        return self.right != np.inf

    @property
    def columns(self) -> dict[str, str]:
        """The bounds that are columns, by keyword. Its space keeps a keyword apart from the base family's."""
        return {f"bound {bound}": bound for bound in (self.left, self.right) if isinstance(bound, str)}

    def of(self, values: dict[str, Array]) -> list[Array]:
        """The left and the right bound of these rows."""
        return [values[f"bound {bound}"] if isinstance(bound, str) else bound for bound in (self.left, self.right)]

    def __str__(self) -> str:
        sides = [("left", self.left, self.has_left), ("right", self.right, self.has_right)]
        return ", ".join(f"{side}={b if isinstance(b, str) else format(b, '.15g')}" for side, b, has in sides if has)
