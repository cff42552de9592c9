"""Random-effects terms and absorbed factors as numbers. Their levels are arrays, as there may be millions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import UNKNOWN, UNSEEN, Grouped
from likreg.design.contrasts import Design, build
from likreg.errors import DataError
from likreg.formula.expressions import State, evaluate
from likreg.formula.groups import GroupedTerm, Grouping
from likreg.formula.parser import term_label
from likreg.numerics.arrays import Array
from likreg.tables.columns import Factor
from likreg.tables.model_frame import Frame


@dataclass(frozen=True, eq=False)
class GroupedDesign:
    """What a random-effects term has learnt from the training rows.

    Attributes:
        term: The parsed term.
        design: What its columns mean.
        levels: Those of its grouping factor, sorted. A factor of several columns has a `MultiIndex`.
        reads: The columns that the grouping factor is made from.
    """

    term: GroupedTerm
    design: Design
    levels: pd.Index
    reads: tuple[str, ...]

    def encode(self, frame: Frame, state: State, n_training: int) -> Grouped:
        """The term at these rows. New rows may lack the grouping columns, or have other levels."""
        columns = build(self.design, frame, state, n_training).to_array()
        return Grouped(columns, _coded(self.term.grouping, self, frame, state, np.intp))


@dataclass(frozen=True, eq=False)
class AbsorbedFactor:
    """A factor after the main formula's bar, with `levels` and `reads` as in a `GroupedDesign`."""

    grouping: Grouping
    levels: pd.Index
    reads: tuple[str, ...]

    @property
    def label(self) -> str:
        return term_label(self.grouping)

    def encode(self, frame: Frame, state: State) -> Array:
        return _coded(self.grouping, self, frame, state, np.int32)


def _coded(grouping: Grouping, known: GroupedDesign | AbsorbedFactor, frame: Frame, state: State, dtype: Any) -> Array:
    """Each row's place among the known levels; None if the rows lack a column that they are made from."""
    if not len(frame) or any(name not in frame.variables for name in known.reads):
        return None if len(frame) else np.zeros(0, dtype)
    codes, present = _factorised(grouping, frame, state)
    places = known.levels.get_indexer(present)
    return np.append(np.where(places < 0, UNSEEN, places), UNKNOWN).astype(dtype).take(codes)


@dataclass(frozen=True, eq=False)
class GroupLevels:
    """The levels that some rows have, for each grouping, as a partial sum."""

    each: tuple[pd.Index, ...]

    @classmethod
    def of(cls, terms: tuple[GroupedTerm, ...], frame: Frame, state: State, *more: Grouping) -> GroupLevels:
        groupings = (*(term.grouping for term in terms), *more)
        return cls(tuple(_factorised(grouping, frame, state)[1] for grouping in groupings))

    def __add__(self, other: GroupLevels) -> GroupLevels:
        return GroupLevels(tuple(a.append(b).unique() for a, b in zip(self.each, other.each, strict=True)))

    def in_order(self) -> list[pd.Index]:
        return [levels.take(_order(levels)) for levels in self.each]


def without(column: Any, missing: Array) -> Any:
    """A grouping column whose `missing` rows have no level."""
    codes, levels = _one_column(column)
    return Factor(np.where(missing, -1, codes), tuple(levels))


def _order(levels: pd.Index) -> Array:
    try:
        return levels.argsort()
    except TypeError:  # numbers beside text
        return levels.map(str).argsort()


def _factorised(grouping: Grouping, frame: Frame, state: State) -> tuple[Array, pd.Index]:
    """Each row's place among the levels that are present, or -1 for a missing value, and those levels."""
    if grouping not in frame.computed:
        columns = [evaluate(node, frame, state) for node in grouping]
        if wide := [node for node, column in zip(grouping, columns, strict=True) if getattr(column, "ndim", 1) > 1]:
            raise DataError(f"{wide[0].label} has several columns, so it cannot name groups.")
        each = list(map(_one_column, columns))
        codes, levels = each[0]
        for more, values in each[1:]:
            cells = np.where((codes < 0) | (more < 0), -1, codes * len(values) + more)
            codes, cells = _without_missing(cells)
            earlier = levels.take(cells // len(values))
            columns = [earlier.get_level_values(k) for k in range(earlier.nlevels)]
            levels = pd.MultiIndex.from_arrays([*columns, values.take(cells % len(values))])
        frame.computed[grouping] = codes, levels
    return frame.computed[grouping]


def _one_column(value: Any) -> tuple[Array, pd.Index]:
    if isinstance(value, Factor):
        codes, present = _without_missing(value.codes)
        return codes, pd.Index(value.levels, tupleize_cols=False).take(present)
    codes, levels = _counted(value := np.asarray(value)) or pd.factorize(value)
    is_whole = levels.dtype.kind == "f" and (np.abs(levels) < 2**53).all() and not (levels % 1).any()
    return codes, pd.Index(levels.astype(np.int64) if is_whole else levels)


def _counted(values: Array) -> tuple[Array, Array] | None:
    """`pd.factorize` without hashing, if the values are small whole numbers, as the labels of groups mostly are."""
    if values.dtype.kind not in "fi" or not values.size or not 0 <= values.min() <= values.max() < 2 * values.size:
        return None
    if ((whole := values.astype(np.intp)) != values).any():
        return None
    is_present = np.bincount(whole) > 0
    return (np.cumsum(is_present) - 1).take(whole), np.flatnonzero(is_present)


def _without_missing(numbers: Array) -> tuple[Array, Array]:
    """`pd.factorize` of integers, among which a negative one is missing."""
    return (found := pd.factorize(pd.arrays.IntegerArray(numbers, numbers < 0)))[0], np.asarray(found[1], np.intp)
