"""A fit's raw variables, as plots choose, group and hold them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import raw_column
from likreg.design.contrasts import Design
from likreg.errors import DataError, require_choice
from likreg.formula.parser import Node
from likreg.inference.prediction.settings import Levels, levels_of, mean_name, value_text
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.quantiles import sample_quantiles
from likreg.sources.model_data import ModelData
from likreg.tables.columns import as_number, read_column

MAX_TICKS = 60


@dataclass(frozen=True, eq=False)
class Variables:
    """The response, the frequencies, the formulas' variables and those `columns` of the family, at the rows used."""

    data: ModelData
    columns: tuple[str, ...] = ()

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.data.frame()

    @cached_property
    def y(self) -> Floats:
        return self.data.source.per_row(lambda rows: np.asarray(rows.y))

    @cached_property
    def counts(self) -> Floats:
        return self.data.source.per_row(lambda rows: np.asarray(rows.counts))

    @cached_property
    def levels(self) -> Levels:
        """Each variable of the formulas or of `columns`, with its levels if it is a factor."""
        return levels_of(self.data.encoder, self.data.designs, self.columns)

    @property
    def factors(self) -> list[str]:
        return [name for name, levels in self.levels.items() if levels]

    @cached_property
    def weights(self) -> Floats:
        """Precision weights or trials."""
        return self.data.source.per_row(lambda rows: np.ones(len(rows)) * np.asarray(rows.columns.get("weights", 1.0)))

    @property
    def modelled(self) -> str:
        """The axis label of the fitted mean."""
        return mean_name(self.data.response)

    @cached_property
    def exposures(self) -> list[str]:
        return [name for name in exposures_of(self.data.designs) if name not in self.columns]

    @property
    def rate(self) -> str:
        """The axis label of the response over exp(offset)."""
        first, *more = (offset.args[0] for offset in self.data.designs[0].offsets)
        if first.is_call("log") and len(first.args) == 1 and not more:
            unit = first.args[0].label
            return f"{self.modelled} / {unit if first.args[0].kind == 'name' else f'({unit})'}"
        return f"{self.modelled} / exp({' + '.join(node.label for node in (first, *more))})"

    def default_x(self, taken: Collection[Any] = ()) -> str | None:
        """The first number that takes more than two values, or else the first variable. An exposure comes last."""
        names = sorted(self.levels, key=lambda name: (name in taken, name in self.exposures))
        free = (name for name in names if not self.levels[name] and name not in (*taken, *self.exposures))
        return next((name for name in free if self.frame[name].nunique() > 2), next(iter(names), None))

    def column(self, name: str) -> Any:
        """Any column of the table."""
        if name in self.frame:
            return self.frame[name]
        table = self.data.source.gathered(lambda rows: rows.table)
        require_choice("column", name, self.frame.columns if table is None else table.names)
        column, dtype = self.data.source.gathered(lambda rows: raw_column(rows, name)), table.column(name).dtype
        return pd.Series(column, dtype=dtype if isinstance(dtype, pd.CategoricalDtype) else None).infer_objects()

    def groups(
        self, name: str, most: int, *, numbers: bool = False, chosen: list[Any] | None = None
    ) -> tuple[Array, list[Any]]:
        """Each row's group, or -1, and the groups' values, by any column of the table.

        With `numbers`, one that takes too many values is grouped around its 10th, 50th and 90th percentiles. The groups
        may be `chosen` levels of a variable, or values around which to group a number.
        """
        column = self.column(name)
        if chosen is not None and len(chosen) > most:
            raise DataError(f"at= has {len(chosen):,} values of {name}, but this plot can tell at most {most} apart.")
        if chosen is not None:
            return (pd.Index(chosen).get_indexer(column), chosen) if self.levels[name] else _nearest(column, chosen)
        codes, values = pd.factorize(column, sort=True)
        if len(values) <= most:
            return codes, pd.Index(values).tolist()
        if not numbers or name not in self.levels or self.levels[name]:
            raise DataError(f"{name} has {len(values):,} values, but this plot can tell at most {most} groups apart.")
        return _nearest(column, sample_quantiles(column.to_numpy(), self.counts, [0.1, 0.5, 0.9]))

    def as_held(self, name: str, values: list[Any]) -> list[Any]:
        """A user's values of a variable, as `frame` would hold them."""
        return values if self.levels[name] else as_number(read_column(pd.Index(values), name)[0], name).tolist()

    def typical(self, name: str) -> Any:
        """A number's median, or a factor's commonest level."""
        column = self.frame[name]
        if column.dtype == float and not self.levels.get(name):
            return float(sample_quantiles(column.to_numpy(), self.counts, 0.5))
        codes, values = pd.factorize(column, sort=True)
        return values.tolist()[np.bincount(codes, self.counts).argmax()]

    def is_date(self, name: str) -> bool:
        return self.data.encoder.kinds.get(name) == "date" and not self.levels.get(name)

    def text(self, name: str, value: Any) -> str:
        return value_text(value, "date" if self.is_date(name) else None)


def exposures_of(designs: Sequence[Design]) -> list[str]:
    """The variables of the main formula's offsets that no term reads."""

    def names(nodes: Iterable[Node]) -> set[str]:
        return {name for node in nodes for name in node.names}

    in_terms = names(part.node for design in designs for term in design.terms for part in term.parts)
    return [name for name in designs[0].variables if name in names(designs[0].offsets) - in_terms]


def _nearest(column: pd.Series, centres: Array) -> tuple[Array, list[Any]]:
    centres = np.unique(centres)
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, column.to_numpy()), centres.tolist()
