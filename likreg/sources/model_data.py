"""A model's data: from formulas and a table, or from arrays, to rows of numbers and what they mean."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.contrasts import Design, Term
from likreg.design.encoder import FormulaEncoder, learn_encoder
from likreg.design.from_arrays import ArrayEncoder, aligned, read_arrays
from likreg.errors import DataError
from likreg.formula.response import Response, ResponseKind
from likreg.formula.specification import Specification, specify
from likreg.numerics.arrays import Array
from likreg.sources.memory import MemorySource
from likreg.sources.protocol import Source
from likreg.tables.columns import Mask
from likreg.tables.model_frame import FREQ, WEIGHTS, no_rows
from likreg.tables.table import IN_MEMORY_ONLY, Table, is_dask

__all__ = ["Design", "ModelData", "Response", "Term", "from_arrays", "from_formulas"]


@dataclass(frozen=True, eq=False)
class ModelData:
    """The rows that a model is fitted to, and the means to code new rows in the same way."""

    formulas: tuple[str, ...]  # none for arrays
    targets: tuple[str, ...]  # the left sides of the later formulas
    response: Response
    designs: tuple[Design, ...]
    source: Source
    nobs: int  # the sum of the frequencies
    n_dropped: int  # rows with a missing value
    weighted: bool  # whether the rows carry precision weights or trials
    encoder: FormulaEncoder | ArrayEncoder

    @property
    def _rows(self) -> Rows:
        if self.source.rows is None:
            raise DataError(IN_MEMORY_ONLY)
        return self.source.rows

    @functools.cached_property
    def index(self) -> pd.Index:
        """The rows used, by the table's index or else by position."""
        rows = self._rows
        if rows.table is None:
            return pd.Index(rows.position)
        return rows.table.index if len(rows) == rows.table.n_rows else rows.table.index[rows.position]

    def new_rows(
        self, new: Any, *, need_columns: bool = False, need_response: bool = False
    ) -> tuple[Rows, Mask, pd.Index]:
        """The complete rows of new data, coded as in training; which input rows they are; and the input's index.

        The weights and the family's columns are read if `new` has them. Unless `need_columns` demands them, a
        missing value there stays NaN and costs no row.
        """
        rows, index = self.encoder.new_rows(new, need_columns, need_response)
        complete = np.zeros(len(index), dtype=bool)
        complete[rows.position] = True
        return rows, complete, index

    def lazily(
        self, new: Any, function: Callable[[Rows], Array], names: str | Sequence[Any], *, need_columns: bool = False
    ) -> Any:
        """`function` on blocks of a Dask table's rows, not yet computed, with NaN at the incomplete rows.

        One name gives a Dask Series, and a list of names a Dask DataFrame.
        """
        from likreg.sources.dask.partitions import lazily

        return lazily(self.encoder, new, function, names, need_columns)

    def frame(self) -> pd.DataFrame:
        """The raw variables at the rows used. Text is categorical, and dates and durations are days."""
        return pd.DataFrame(self.encoder.variables_at(self._rows), index=self.index, copy=False)


def from_formulas(
    formulas: Sequence[str],
    data: Any,
    *,
    response: ResponseKind = "numeric",
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    columns: Mapping[str, str] | None = None,
) -> ModelData:
    """Code a table by formulas: the first for the response, later ones for other parameters.

    `columns` maps a family's keywords to columns of the table. With `intercept=False`, the first formula's factors
    are coded as if it had an intercept, which is then left out.

    >>> data = from_formulas(["Balance ~ Income * Student"], lr.datasets.credit())
    >>> data.designs[0].labels
    ('Intercept', 'Income', 'Student[T.Yes]', 'Income:Student[T.Yes]')
    """
    if isinstance(formulas, str) or not formulas or not all(isinstance(formula, str) for formula in formulas):
        raise DataError("Formulas are strings, as in ['y ~ x', 'sigma ~ z'].")
    table = None if is_dask(data) else Table(data)
    given = {WEIGHTS: weights, FREQ: freq_weights}
    arrays = {name: values for name, values in given.items() if not isinstance(values, str | None)}
    weights, freq = (name if name in arrays else values for name, values in given.items())
    names = tuple(map(str, data.columns)) if table is None else table.names
    spec = specify(tuple(formulas), names, response, intercept, weights, freq, tuple((columns or {}).items()))
    encoder, source, nobs, n_dropped = (
        _on_dask(spec, data, arrays) if table is None else _in_memory(spec, table, arrays)
    )
    weighted = spec.has_trials or weights is not None
    return ModelData(
        spec.formulas, spec.targets, encoder.response, encoder.designs, source, nobs, n_dropped, weighted, encoder
    )


def _in_memory(spec: Specification, table: Table, arrays: Mapping[str, Any]) -> tuple[FormulaEncoder, Source, int, int]:
    arrays = {name: aligned(values, name.strip("()"), table.n_rows, table) for name, values in arrays.items()}
    frame, missing = spec.frame(table, arrays)
    if not len(frame):
        raise no_rows(frame.n_dropped, {name: int(mask.sum()) for name, mask in missing.items()})
    encoder = learn_encoder(spec, lambda function: function(frame))
    return encoder, MemorySource(encoder.rows(frame)), frame.nobs, frame.n_dropped


def _on_dask(spec: Specification, data: Any, arrays: Mapping[str, Any]) -> tuple[FormulaEncoder, Source, int, int]:
    from likreg.sources.dask.partitions import Partitions
    from likreg.sources.dask.source import DaskSource

    if arrays:
        raise DataError("With a Dask DataFrame, weights and freq_weights are names of its columns, not arrays.")
    partitions = Partitions(data.copy(), spec)  # assigning a column changes a Dask DataFrame in place
    encoder = learn_encoder(spec, partitions.sum)
    return encoder, DaskSource.of(partitions, encoder), partitions.tally["nobs"], partitions.tally["n_dropped"]


def from_arrays(
    X: Any,
    y: Any,
    *,
    response: ResponseKind = "numeric",
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    columns: Mapping[str, str] | None = None,
) -> ModelData:
    """Use a design matrix as given. A binary `y` may have two columns, successes and failures.

    >>> from_arrays(np.array([[1, 0.5], [1, 2.0], [1, np.nan]]), [3, 4, 5]).n_dropped
    1
    """
    if columns:
        raise DataError(
            f"The family reads the column {next(iter(columns.values()))!r}, so it needs a formula and a table."
        )
    encoder, rows, frame = read_arrays(X, y, response, intercept, weights, freq_weights)
    return ModelData(
        (),
        (),
        encoder.response,
        encoder.designs,
        MemorySource(rows),
        frame.nobs,
        frame.n_dropped,
        encoder.weighted,
        encoder,
    )
