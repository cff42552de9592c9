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
        guessed, first, ordered: As in `Factor`.
        limited_as: The factor's label, if sums are to refuse too many levels. Set by `require_few`.
    """

    counts: dict[Any, int]
    orders: tuple[tuple[Any, ...], ...]
    guessed: bool
    first: tuple[Any, ...]
    ordered: bool
    limited_as: str | None = None

    @classmethod
    def of(cls, factor: Factor) -> LevelCounts:
        orders = (factor.levels,) if factor.declared else ()
        return cls(factor.counts(), orders, factor.guessed, factor.first, factor.ordered)

    def __add__(self, other: LevelCounts) -> LevelCounts:
        counts = Counter(self.counts)
        counts.update(other.counts)
        orders = tuple(dict.fromkeys(self.orders + other.orders))
        both = replace(self, counts=counts, orders=orders, ordered=self.ordered and other.ordered)
        return both if self.limited_as is None else both.require_few(self.limited_as)

    def require_few(self, label: str) -> LevelCounts:
        """Refuse too many levels, here and in any later sum."""
        if len(self.counts) > MAX_LEVELS:
            self.require_categories(label)
            raise DataError(
                f"{label} has at least {len(self.counts):,} levels, past the limit of {MAX_LEVELS:,}. "
                "If it identifies rows, leave it out. Otherwise absorb it after a bar, as in 'y ~ x | firm', which "
                "takes millions of levels, or group its levels."
            )
        return replace(self, limited_as=label)

    def require_categories(self, label: str) -> None:
        """Refuse plain text that is really numbers or dates."""
        if self.guessed:
            refuse_mistyped_text(self.counts, label)

    def ascending(self, label: str) -> tuple[Any, ...]:
        """The levels present, from lowest to highest. Refused unless they are numbers or the user has ordered them."""
        fullest = max(self.orders, key=len, default=_sorted(self.counts))
        if not self.ordered:
            problem = "is plain text, which has no order" if self.guessed else "is a factor whose levels have no order"
        elif any([level for level in fullest if level in order] != list(order) for order in self.orders):
            problem = "has other levels, or another order, in some partitions"
        else:
            return tuple(level for level in fullest if level in self.counts)
        raise DataError(
            f"The response {label} {problem}. Make it an ordered categorical column, or list its levels from lowest to "
            f"highest, as in factor(y, levels=c('low', 'high')). They are {listing(map(repr, self.counts), most=10)}."
        )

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
