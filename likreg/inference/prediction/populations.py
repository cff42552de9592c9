"""The rows over which effects are averaged: those fitted, one group of them, or the same with some values changed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows, raw_column
from likreg.errors import DataError
from likreg.inference.prediction.settings import Levels, names_in, raw_variables, values_at
from likreg.numerics.arrays import Floats, float64
from likreg.sources.model_data import ModelData
from likreg.tables.model_frame import AS_ARRAYS

MAX_POPULATIONS = 1000  # each is a pass over the rows


@dataclass(frozen=True, eq=False)
class Population:
    """The rows of `data` that have the values `within`, with the variables `at` set to the same value in each."""

    data: ModelData
    within: Mapping[str, Any] = field(default_factory=dict)
    at: Mapping[str, Any] = field(default_factory=dict)

    @property
    def in_memory(self) -> Rows | None:
        """All its rows, if its blocks share their table."""
        return None if self.within or self.at else self.data.source.rows

    def mean(self, total: Callable[[Rows], Floats]) -> Floats:
        """The mean over its observations, from a function that sums over a block's."""

        def per_block(rows: Rows) -> tuple[Any, float]:
            rows = self._changed(rows) if self.within or self.at else rows
            with float64(), np.errstate(all="ignore"):
                return (total(rows), float(rows.counts.sum())) if len(rows) else (0.0, 0.0)

        sums, count = self.data.source.sum(per_block)
        return np.asarray(sums / count)

    def _changed(self, rows: Rows) -> Rows:
        for name, value in self.within.items():
            rows = rows[np.flatnonzero(pd.Series(raw_column(rows, name)).isin([value]))]
        if not len(rows):
            return rows
        spec = self.data.encoder.spec
        names = [name for name in (spec.variables if spec else ()) if name not in AS_ARRAYS]
        table = raw_variables(self.data, rows, names)
        table |= {name: pd.Index([value]).repeat(len(rows)) for name, value in self.at.items()}
        changed, _ = self.data.encoder.new_rows(table)
        return replace(changed, columns={**rows.columns, **changed.columns}, freq=rows.freq)


def over_populations(
    table_of: Callable[[Population], pd.DataFrame], data: ModelData, levels: Levels, at: Any, by: Any
) -> pd.DataFrame:
    """The tables for each group of the columns `by`, at each combination of values. Those given in lists label them."""
    names, values = names_in(by, "by", None), values_at(at, levels)
    if both := [name for name in names if name in values]:
        raise DataError(f"{both[0]} is in at= and in by=. Set it in every row with at=, or group by it as observed.")
    groups = _groups(data, names, levels) if names else [()]
    if (count := len(groups) * math.prod(map(len, values.values()))) > MAX_POPULATIONS:
        raise DataError(f"That would be {count:,} sets of effects, past the limit of {MAX_POPULATIONS:,}.")
    listed = [name for name in values if pd.api.types.is_list_like(at[name])]
    tables, keys = [], []
    for group, point in itertools.product(groups, itertools.product(*values.values())):
        setting = dict(zip(values, point, strict=True))
        tables.append(table_of(Population(data, dict(zip(names, group, strict=True)), setting)))
        keys.append((*group, *(setting[name] for name in listed)))
    return pd.concat(tables, keys=keys, names=names + listed) if names or listed else tables[0]


def _groups(data: ModelData, names: list[str], levels: Levels) -> list[tuple[Any, ...]]:
    """The combinations that occur, in the order of the model's levels. A row with a missing value is in none."""

    def per_block(rows: Rows) -> set[tuple[Any, ...]]:
        found = pd.DataFrame({name: raw_column(rows, name) for name in names}).dropna().drop_duplicates()
        return set(found.head(MAX_POPULATIONS + 1).itertuples(index=False, name=None))

    def place(name: str, value: Any) -> Any:
        own = levels.get(name) or ()
        return own.index(value) if value in own else value

    groups = data.source.sum(per_block, set.union)
    if not 0 < len(groups) <= MAX_POPULATIONS:
        raise DataError(
            f"by= needs from 1 to {MAX_POPULATIONS:,} groups. For a number's effects at some values, use at=."
        )
    return sorted(groups, key=lambda group: list(map(place, names, group)))
