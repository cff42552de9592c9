"""The rows over which effects are averaged: those fitted, one group of them, or the same with some values changed."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows, raw_column
from likreg.design.protocol import Encoder
from likreg.errors import DataError
from likreg.inference.prediction.settings import Levels, names_in, raw_variables, values_at
from likreg.limits import MAX_POPULATIONS
from likreg.numerics.arrays import Array, Floats, float64
from likreg.sources.memory import MemorySource
from likreg.sources.model_data import ModelData
from likreg.tables.model_frame import AS_ARRAYS


@dataclass(frozen=True, eq=False)
class Population:
    """The rows of `data` that have the values `within`, with the variables `at` set to the same value in each.

    Where the rows are in memory, `positions` are those of the group, which spares a search of the others.
    """

    data: ModelData
    within: Mapping[str, Any] = field(default_factory=dict)
    at: Mapping[str, Any] = field(default_factory=dict)
    positions: Array = None

    @property
    def in_memory(self) -> Rows | None:
        """All its rows, if its blocks share their table."""
        return None if self.within or self.at else self.data.source.rows

    def mean(self, total: Callable[[Rows], Floats]) -> Floats:
        """The mean over its observations, from a function that sums over a block's."""
        encoder, within, at = self.data.encoder, self.within, self.at  # workers get these, and not the rows

        def per_block(rows: Rows) -> tuple[Any, float]:
            rows = _changed(rows, encoder, within, at) if within or at else rows
            with float64(), np.errstate(all="ignore"):
                return (total(rows), float(rows.counts.sum())) if len(rows) else (0.0, 0.0)

        source = self.data.source if self.positions is None else MemorySource(self.data.rows[self.positions])
        sums, count = source.sum(per_block)
        return np.asarray(sums / count)


def _changed(rows: Rows, encoder: Encoder, within: Mapping[str, Any], at: Mapping[str, Any]) -> Rows:
    """The block's rows of one group, encoded again with the values `at`, on a table of their own."""
    for name, value in within.items():
        rows = rows[np.flatnonzero(pd.Series(raw_column(rows, name)).isin([value]))]
    if not len(rows):
        return rows
    names = [name for name in (encoder.spec.variables if encoder.spec else ()) if name not in AS_ARRAYS]
    table = raw_variables(encoder, rows, names) | {name: pd.Index([at[name]]).repeat(len(rows)) for name in at}
    changed, _ = encoder.new_rows(table)
    return replace(changed, columns={**rows.columns, **changed.columns}, freq=rows.freq)


def over_populations(
    table_of: Callable[[Population], pd.DataFrame], data: ModelData, levels: Levels, at: Any, by: Any
) -> pd.DataFrame:
    """The tables for each group of the columns `by`, at each combination of values. Those given in lists label them."""
    names, values = names_in(by, "by", None), values_at(at, levels)
    if both := [name for name in names if name in values]:
        raise DataError(f"{both[0]} is in at= and in by=. Set it in every row with at=, or group by it as observed.")
    groups = _groups(data, names, levels) if names else {(): None}
    if (count := len(groups) * math.prod(map(len, values.values()))) > MAX_POPULATIONS:
        raise DataError(f"That would be {count:,} sets of effects, past the limit of {MAX_POPULATIONS:,}.")
    listed = [name for name in values if pd.api.types.is_list_like(at[name])]
    tables, keys = [], []
    for group, point in itertools.product(groups, itertools.product(*values.values())):
        setting = dict(zip(values, point, strict=True))
        tables.append(table_of(Population(data, dict(zip(names, group, strict=True)), setting, groups[group])))
        keys.append((*group, *(setting[name] for name in listed)))
    return pd.concat(tables, keys=keys, names=names + listed) if names or listed else tables[0]


def _groups(data: ModelData, names: list[str], levels: Levels) -> dict[tuple[Any, ...], Array]:
    """The combinations that occur, in the order of the model's levels, and in memory their rows' positions.

    A row with a missing value is in none.
    """
    in_memory = data.source.rows is not None

    def per_block(rows: Rows) -> dict[tuple[Any, ...], Array]:
        grouped = pd.DataFrame({name: raw_column(rows, name) for name in names}).groupby(names, sort=False)
        some = itertools.islice(grouped, MAX_POPULATIONS + 1)
        return {group: own.index.to_numpy() if in_memory else None for group, own in some}

    def place(name: str, value: Any) -> Any:
        own = levels.get(name) or ()
        return own.index(value) if value in own else value

    groups = data.source.uncut().sum(per_block, operator.or_)
    if not 0 < len(groups) <= MAX_POPULATIONS:
        raise DataError(f"by= needs from 1 to {MAX_POPULATIONS:,} groups. For effects at some values, use at=.")
    return dict(sorted(groups.items(), key=lambda item: list(map(place, names, item[0]))))
