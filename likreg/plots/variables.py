"""A fit's raw variables, as plots choose, group and hold them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import raw_column
from likreg.errors import DataError, require_choice
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.quantiles import sample_quantiles
from likreg.sources.model_data import ModelData
from likreg.tables.columns import level_label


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
    def levels(self) -> dict[str, tuple[Any, ...] | None]:
        """Each variable of the formulas or of `columns`, with its levels if it is a factor."""
        found = {name: levels for design in self.data.designs for name, levels in design.variables.items()}
        kinds = self.data.encoder.kinds
        return found | {
            key: (False, True) if kinds[key] == "logical" else None for key in self.columns if key not in found
        }

    @property
    def factors(self) -> list[str]:
        return [name for name, levels in self.levels.items() if levels]

    @property
    def modelled(self) -> str:
        """The axis label of the fitted mean."""
        response = self.data.response
        return f"P({response.label} = {response.levels[-1]})" if response.levels else response.label

    def default_x(self) -> str | None:
        """The first number that takes more than two values and is no mere offset, or else the first variable."""
        terms = " ".join([*(term.label for design in self.data.designs for term in design.terms), *self.columns])
        terms += self.data.formulas[0] if self.data.curve else ""
        numbers = (name for name, levels in self.levels.items() if not levels and name in terms)
        return next((name for name in numbers if self.frame[name].nunique() > 2), next(iter(self.levels), None))

    def groups(self, name: str, most: int, *, numbers: bool = False) -> tuple[Array, list[Any]]:
        """Each row's group, or -1, and the groups' values, by any column of the table.

        With `numbers`, one that takes too many values is grouped around its 10th, 50th and 90th percentiles.
        """
        if name in self.frame:
            column = self.frame[name]
        else:
            table = self.data.source.gathered(lambda rows: rows.table)
            require_choice("column", name, self.frame.columns if table is None else table.names)
            column = self.data.source.gathered(lambda rows: raw_column(rows, name))
            if isinstance(dtype := table.column(name).dtype, pd.CategoricalDtype):
                column = pd.Categorical(column, dtype=dtype)
        codes, values = pd.factorize(column, sort=True)
        if len(values) <= most:
            return codes, pd.Index(values).tolist()
        if not numbers or name not in self.levels or self.levels[name]:
            raise DataError(f"{name} has {len(values):,} values, but this plot can tell at most {most} groups apart.")
        centres = np.unique(sample_quantiles(column.to_numpy(), self.counts, [0.1, 0.5, 0.9]))
        return np.searchsorted((centres[1:] + centres[:-1]) / 2, column.to_numpy()), centres.tolist()

    def typical(self, name: str) -> Any:
        """A number's median, or a factor's commonest level."""
        column = self.frame[name]
        if column.dtype == float and not self.levels.get(name):
            return float(sample_quantiles(column.to_numpy(), self.counts, 0.5))
        codes, values = pd.factorize(column, sort=True)
        return values.tolist()[np.bincount(codes, self.counts).argmax()]

    def is_date(self, name: str) -> bool:
        return self.data.encoder.kinds.get(name) == "date" and not self.levels.get(name)

    def shown(self, name: str, values: Array) -> Array:
        """Numbers as an axis should have them: dates, which the model counts in days, as dates."""
        return (np.asarray(values) * 86400).astype("datetime64[s]") if self.is_date(name) else values

    def text(self, name: str, value: Any) -> str:
        if not isinstance(value, float):
            return level_label(value)
        return str(self.shown(name, value))[:10] if self.is_date(name) else f"{value:.6g}"
