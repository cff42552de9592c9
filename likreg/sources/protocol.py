"""The protocol through which all code reaches a model's rows, wherever they live."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from likreg.design.block import Rows
from likreg.numerics.arrays import Array
from likreg.numerics.reductions import Merge, add

T = TypeVar("T")
U = TypeVar("U")

IN_MEMORY_ONLY = (
    "This needs a value for every row, but the rows of a Dask DataFrame stay on their workers. "
    "Use predict(table) for lazy predictions, or fit a sample in memory, such as table.sample(frac=0.01).compute()."
)


@dataclass(frozen=True, eq=False)
class Remote(Generic[T]):
    """A sum that contains rows, such as cluster totals, and so stays where they live. In memory, `value` is the sum."""

    value: Any

    def apply(self, function: Callable[[T], U]) -> U:
        """Run `function` on the sum where it lives, and bring back only the result."""
        return function(self.value)

    def merged(self, other: Remote[T], merge: Merge) -> Remote[T]:
        return Remote(merge(self.value, other.value))


class Source(Protocol):
    """A model's rows: in memory, on a device or on Dask's workers.

    Each pass is a map-reduce: `per_block` runs on every block of `Rows` where it lives, and returns a partial sum.
    """

    @property
    def rows(self) -> Rows | None:
        """All the rows, or None where they must not leave their workers."""

    @property
    def n_rows(self) -> int: ...

    @property
    def block_size(self) -> int:
        """No block is longer. It takes few distinct values, so that compiled kernels are reused."""

    @property
    def rereads(self) -> bool:
        """Whether each pass reads the table again, so that passes should be few rather than light."""

    def sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> T:
        """The blocks' partial sums, merged in row order. Their size must not grow with the number of rows."""

    def remote_sum(self, per_block: Callable[[Rows], T], merge: Merge = add) -> Remote[T]:
        """`sum`, for a result that contains rows."""

    def per_row(self, per_block: Callable[[Rows], Array]) -> Array:
        """The blocks' results joined along their first axis. Refused where `rows` is None."""

    def sample(self, size: int) -> Source:
        """About `size` rows spread over the whole source, weighted by `freq` to stand for all of it."""

    def uncut(self, by: tuple[str, ...] = ()) -> Source:
        """The same rows in blocks as long as can be held. Those that agree in the columns `by` share a block."""

    def gathered(self, per_block: Callable[[Rows], T]) -> T:
        """`per_block` on all rows at once, where they live. For samples."""
