"""A factor's levels, fixed over all partitions of the data."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from likreg.errors import DataError, listing, suggestion
from likreg.limits import MAX_LEVELS
from likreg.tables.columns import Factor, level_label
from likreg.tables.mistyped_text import refuse_mistyped_text


@dataclass(frozen=True)
class LevelCounts:
    """A factor's levels in some rows, as a partial sum.

    Attributes:
        counts: The number of rows at each level that is present.
        orders: Each declared order of the levels. Partitions may differ.
        guessed, first: As in `Factor`.
        limited_as: The factor's label, if sums are to refuse too many levels. Set by `require_few`.
    """

    counts: dict[Any, int]
    orders: tuple[tuple[Any, ...], ...]
    guessed: bool
    first: tuple[Any, ...]
    limited_as: str | None = None

    @classmethod
    def of(cls, factor: Factor) -> LevelCounts:
        return cls(factor.counts(), (factor.levels,) if factor.declared else (), factor.guessed, factor.first)

    def __add__(self, other: LevelCounts) -> LevelCounts:
        counts = Counter(self.counts)
        counts.update(other.counts)
        both = replace(self, counts=counts, orders=tuple(dict.fromkeys(self.orders + other.orders)))
        return both if self.limited_as is None else both.require_few(self.limited_as)

    def require_few(self, label: str) -> LevelCounts:
        """Refuse too many levels, here and in any later sum."""
        if len(self.counts) > MAX_LEVELS:
            self.require_categories(label)
            raise DataError(
                f"{label} has at least {len(self.counts):,} levels, past the limit of {MAX_LEVELS:,}. "
                "If it identifies rows, leave it out; otherwise group its levels."
            )
        return replace(self, limited_as=label)

    def require_categories(self, label: str) -> None:
        """Refuse plain text that is really numbers or dates."""
        if self.guessed:
            refuse_mistyped_text(self.counts, label)

    def levels(self, label: str) -> tuple[Any, ...]:
        """The levels present: in their declared order, else sorted, and with the reference first."""
        # Partitions that each sorted their own levels declare no order.
        declared = len(self.orders) == 1 or any(list(order) != _sorted(order) for order in self.orders)
        known = dict.fromkeys(level for order in self.orders for level in order) if declared else _sorted(self.counts)
        levels = [level for level in known if level in self.counts]
        for wanted in reversed(self.first):
            matches = [level for level in levels if wanted in (level, level_label(level))]
            if not matches:
                raise DataError(
                    f"{label}: no row in use has the level {wanted!r}.{suggestion(wanted, levels)} "
                    f"The levels are {listing(map(repr, levels), most=10)}."
                )
            levels.insert(0, levels.pop(levels.index(matches[0])))
        return tuple(levels)


def _sorted(levels: Any) -> list[Any]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))
