"""A model's data: from formulas and a table, or from arrays, to rows of numbers and what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from likreg.design.block import Rows
from likreg.design.contrasts import Design
from likreg.design.encoder import FormulaEncoder, learn_encoder
from likreg.design.from_arrays import aligned, read_arrays
from likreg.design.protocol import Encoder
from likreg.errors import DataError, noting
from likreg.formula.nonlinear import Curve
from likreg.formula.response import Response, ResponseColumns, ResponseKind
from likreg.formula.specification import Specification, specify
from likreg.numerics.threads import quiet_blas_for, threads_for
from likreg.sources.memory import MemorySource
from likreg.sources.protocol import IN_MEMORY_ONLY, Source
from likreg.tables.fitted import FittedTable
from likreg.tables.model_frame import FREQ, SAMPLING, WEIGHTS, dropped_rows, no_rows
from likreg.tables.table import is_dask


@dataclass(frozen=True, eq=False)
class ModelData:
    """The rows that a model is fitted to, and the means to encode new rows in the same way.

    Attributes:
        formulas: As the user wrote them, the main one first. Empty for a design matrix.
        targets: The parameter that each later formula models.
        response: Its label, and its levels if it is categorical.
        designs: What the columns of each formula's matrix mean.
        weighted: Whether the rows have precision weights or trials.
        encoder: What turns rows into numbers.
        source: Where the encoded rows live.
        nobs: The number of observations, which is the sum of the frequencies.
        n_dropped: How many rows were left out for a missing value.
        dropped: A sentence that says so, and for which columns, to add to a failure. Empty if there are none.
    """

    formulas: tuple[str, ...]
    targets: tuple[str, ...]
    response: Response
    designs: tuple[Design, ...]
    weighted: bool
    encoder: Encoder
    source: Source
    nobs: int
    n_dropped: int
    dropped: str = ""

    @property
    def curve(self) -> Curve | None:
        """The main formula's right side, if it is nonlinear."""
        return None if self.encoder.spec is None else self.encoder.spec.curve

    @property
    def rows(self) -> Rows:
        """All of them, which is refused on Dask."""
        if self.source.rows is None:
            raise DataError(IN_MEMORY_ONLY)
        return self.source.rows.verified()

    @property
    def index(self) -> pd.Index:
        """The rows used, by the table's index or else by position."""
        rows = self.rows
        if rows.table is None:
            return pd.Index(rows.position)
        return rows.table.index if len(rows) == rows.table.n_rows else rows.table.index[rows.position]

    def frame(self) -> pd.DataFrame:
        """The raw variables at the rows used. Text is categorical, and dates and durations are days."""
        return pd.DataFrame(self.encoder.variables_at(self.rows), index=self.index, copy=False)


def from_formulas(
    formulas: Sequence[str],
    data: Any,
    *,
    response: ResponseKind = "numeric",
    response_columns: tuple[ResponseColumns, ...] = (),
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    columns: Mapping[str, str] | None = None,
    start: tuple[str, ...] = (),
    fixed: tuple[str, ...] = (),
) -> ModelData:
    """Encode a table by formulas.

    Args:
        formulas: The first for the response, and later ones for other parameters.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        response: The kind of response that the family takes.
        response_columns: The responses of several columns that it takes.
        intercept: If False, the first formula's factors are coded as if it had an intercept, which is then left out.
        weights: Precision weights, as a column's name or an array.
        freq_weights: How often each row repeats, likewise.
        sampling_weights: How much of a population each row stands for, likewise.
        columns: The column for each keyword of the family.
        start, fixed: The labels that have such values. Those that the main formula names make it nonlinear.

    >>> data = from_formulas(["Balance ~ Income * Student"], lr.datasets.credit())
    >>> data.designs[0].labels
    ('Intercept', 'Income', 'Student[T.Yes]', 'Income:Student[T.Yes]')
    """
    if isinstance(formulas, str) or not formulas or not all(isinstance(formula, str) for formula in formulas):
        raise DataError("Formulas are strings, as in ['y ~ x', 'sigma ~ z'].")
    table = None if is_dask(data) else FittedTable(data)
    given = {WEIGHTS: weights, FREQ: freq_weights, SAMPLING: sampling_weights}
    arrays = {name: values for name, values in given.items() if not isinstance(values, str | None)}
    weights, freq, sampling = (name if name in arrays else values for name, values in given.items())
    names = tuple(map(str, data.columns)) if table is None else table.names
    family_columns = tuple((columns or {}).items())
    spec = specify(
        tuple(formulas),
        names,
        response,
        response_columns,
        intercept,
        weights,
        freq,
        family_columns,
        start,
        fixed,
        sampling,
    )
    if table is None:
        encoded = _on_dask(spec, data, arrays)
    else:
        with threads_for(table.n_rows * len(spec.variables)):
            encoded = _in_memory(spec, table, arrays)
    weighted = weights is not None or "weights" in spec.response.supplies
    return ModelData(spec.formulas, spec.targets, encoded[0].response, encoded[0].designs, weighted, *encoded)


def _in_memory(
    spec: Specification, table: FittedTable, arrays: Mapping[str, Any]
) -> tuple[FormulaEncoder, Source, int, int, str]:
    arrays = {name: aligned(values, name.strip("()"), table.n_rows, table) for name, values in arrays.items()}
    frame, missing = spec.model_frame(table, arrays)
    if not len(frame):
        raise no_rows(frame.n_dropped, missing)
    table.hold(spec.variables)
    with noting(dropped := dropped_rows(frame.n_dropped, missing)), quiet_blas_for(len(frame)):
        encoder = learn_encoder(spec, lambda function: function(frame))
    return encoder, MemorySource(encoder.rows(frame)), frame.nobs, frame.n_dropped, dropped


def _on_dask(spec: Specification, data: Any, arrays: Mapping[str, Any]) -> tuple[FormulaEncoder, Source, int, int, str]:
    from likreg.sources.dask.partitions import Partitions
    from likreg.sources.dask.source import DaskSource

    if arrays:
        raise DataError("With a Dask DataFrame, weights of any kind are names of its columns, not arrays.")
    partitions = Partitions(data.copy(), spec)  # assigning a column changes a Dask DataFrame in place
    with noting(lambda: partitions.dropped):
        encoder = learn_encoder(spec, partitions.sum)
    source = DaskSource.of(partitions, encoder)
    return encoder, source, partitions.tally["nobs"], partitions.tally["n_dropped"], partitions.dropped


def from_arrays(
    X: Any,
    y: Any,
    *,
    response: ResponseKind = "numeric",
    response_columns: tuple[ResponseColumns, ...] = (),
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    columns: Mapping[str, str] | None = None,
) -> ModelData:
    """Use a design matrix `X` as given. The options are those of `from_formulas`, with weights as arrays.

    >>> from_arrays(np.array([[1, 0.5], [1, 2.0], [1, np.nan]]), [3, 4, 5]).n_dropped
    1
    """
    if columns:
        raise DataError(
            f"The family reads the column {next(iter(columns.values()))!r}, so it needs a formula and a table."
        )
    encoder, rows, frame, dropped = read_arrays(
        X, y, response, response_columns, intercept, weights, freq_weights, sampling_weights
    )
    encoded = encoder, MemorySource(rows), frame.nobs, frame.n_dropped, dropped
    return ModelData((), (), encoder.response, encoder.designs, encoder.weighted, *encoded)
