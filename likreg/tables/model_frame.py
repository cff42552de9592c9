"""Choosing the rows that a model uses: once, from the raw columns, before anything is computed from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from likreg.errors import DataError, listing, plural
from likreg.numerics.arrays import Floats
from likreg.numerics.checksums import CHUNK, checksum
from likreg.numerics.threads import in_parallel
from likreg.tables.columns import Factor, Mask, as_number, pick, read_column
from likreg.tables.table import Table, row_labels

T = TypeVar("T")

AS_ARRAYS = WEIGHTS, FREQ, SAMPLING = "(weights)", "(freq_weights)", "(sampling_weights)"  # names for unnamed weights


@dataclass(eq=False)
class Frame:
    """R's model frame: the variables of a table, or of one partition, at the n rows in use.

    Attributes:
        variables: By name, each a `Factor`, a `Picked` or an array of n values.
        position: Where each row stands in the table, shape (n,).
        table: The user's table, for naming rows. None for arrays.
        freq: How many observations each row stands for, or None for one each.
        n_dropped: How many rows were left out for a missing value.
        computed: The value of each expression that has been evaluated on these rows.
    """

    variables: dict[str, Any]
    position: Any
    table: Table | None
    freq: Floats | None = None
    n_dropped: int = 0
    computed: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.position)

    @property
    def nobs(self) -> int:
        return len(self) if self.freq is None else int(self.freq.sum())

    @property
    def counts(self) -> Floats:
        return np.ones(len(self)) if self.freq is None else self.freq

    def where(self, keep: Mask) -> Frame:
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        variables = {name: pick(values, rows) for name, values in self.variables.items()}
        freq = None if self.freq is None else self.freq[rows]
        return Frame(variables, self.position[rows], self.table, freq, self.n_dropped)

    def number(self, name: str) -> Floats:
        return as_number(self.variables[name], name)

    def kept(self, values: Floats) -> Floats:
        """Numbers from these rows, which later edits to the user's data do not reach."""
        return np.array(values, copy=None if self.table is not None and self.table.is_private else True, order="C")

    def refuse(self, bad: Mask, problem: str, remedy: str = "") -> None:
        """If any row is `bad`, say what the problem is and in which rows."""
        if bad.any():
            names = row_labels(self, bad)
            raise DataError(f"{problem} in {plural('row', len(names))} {names}. {remedy}".strip())

    def require_weights(self, values: Floats, label: str) -> None:
        self.refuse((values < 0) | np.isinf(values), f"{label} is negative or infinite")

    def require_finite(self, values: Floats, label: str) -> None:
        """Rows run along the last axis."""
        if not np.isfinite(values).all():
            bad = ~np.isfinite(values).reshape(-1, len(self)).all(axis=0)
            self.refuse(bad, f"{label} is infinite or not a number", "Correct those rows, or leave them out.")


def by_chunks(function: Callable[[slice], T], n_rows: int) -> list[T]:
    """`function` on runs of rows short enough to stay in cache, however the columns are laid out."""
    if n_rows <= CHUNK:
        return [function(slice(None))]
    return in_parallel(function, [slice(start, start + CHUNK) for start in range(0, n_rows, CHUNK)])


def read_columns(
    columns: Mapping[str, Any], n_rows: int, checksums: dict[str, list[bytes]] | None = None
) -> tuple[dict[str, Any], dict[str, Mask]]:
    """The values of each column, and masks for those that may have missing ones. `checksums` is filled on the way."""
    apply: Any = map if n_rows <= CHUNK else in_parallel
    results = apply(lambda name: read_column(columns[name], name), list(columns))
    variables, missing, summed = {}, {}, {}
    for name, (values, mask) in zip(columns, results, strict=True):
        variables[name], numbers = values, values.codes if isinstance(values, Factor) else values
        if mask is not None:
            missing[name] = mask
        if checksums is not None or numbers.dtype.kind == "f":
            summed[name] = numbers
    scan = checksum if checksums is not None else lambda block: (b"", np.isfinite(block).all())
    chunks = by_chunks(lambda rows: [scan(numbers[rows]) for numbers in summed.values()], n_rows)
    for name, of_column in zip(summed, zip(*chunks, strict=True), strict=True):
        sums, finite = zip(*of_column, strict=True)
        if not all(finite):
            missing[name] = np.isnan(variables[name])
        if checksums is not None:
            checksums[name] = list(sums)
    return variables, missing


def read_table(table: Table, names: Iterable[str]) -> tuple[dict[str, Any], dict[str, Mask]]:
    """`read_columns` of these columns of a table."""
    return read_columns({name: table.column(name) for name in names}, table.n_rows)


def select(
    frame: Frame,
    missing: Mapping[str, Mask],
    weights: str | None = None,
    freq: str | None = None,
    sampling: str | None = None,
) -> Frame:
    """Delete the rows of weight zero, then drop and count those with a missing value."""
    if not (missing or weights or freq or sampling):
        return frame
    keep = np.ones(len(frame), dtype=bool)
    for name in filter(None, (weights, freq, sampling)):
        known = ~missing[name] if name in missing else np.ones(len(frame), dtype=bool)
        values = np.ones(len(frame))
        values[known] = as_number(frame.variables[name][known], name)
        shown = name.strip("()") if name in AS_ARRAYS else f"The weight {name!r}"
        frame.require_weights(values, shown)
        if name == freq:
            remedy = "freq_weights count repeats of a row. For a survey's weights, use sampling_weights."
            frame.refuse(values % 1 != 0, f"{shown} is not a whole number", remedy)
            frame.freq = values
        keep &= values > 0
    n_live = np.count_nonzero(keep)
    for mask in missing.values():
        keep &= ~mask
    frame.n_dropped = int(n_live - np.count_nonzero(keep))
    return frame.where(keep)


def no_rows(n_dropped: int, missing: Mapping[str, Mask | int]) -> DataError:
    """The error for a model with nothing left to fit, given which or how many values each column misses."""
    if not n_dropped:
        return DataError("There are no rows to fit: the table is empty, or every weight is zero.")
    return DataError(f"There are no rows to fit: every row has a missing value ({_counted(missing)}).")


def dropped_rows(n_dropped: int, missing: Mapping[str, Mask | int]) -> str:
    """What to add to a failure, which a lost level or lost events may have caused. Empty if no row was dropped."""
    if not n_dropped:
        return ""
    rows = "1 row was" if n_dropped == 1 else f"{n_dropped:,} rows were"
    return f"Before the fit, {rows} dropped for missing values ({_counted(missing)})."


def _counted(missing: Mapping[str, Mask | int]) -> str:
    counts = sorted(((name, int(np.sum(mask))) for name, mask in missing.items()), key=lambda item: -item[1])
    return listing(f"{name!r} misses {n:,}" for name, n in counts if n)
