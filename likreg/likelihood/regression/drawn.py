"""A regression on the data sets that a study draws: what it reads of each, and many of them as one batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from likreg.design.block import Rows
from likreg.design.encoder import FormulaEncoder
from likreg.design.from_arrays import read_arrays
from likreg.errors import DataError
from likreg.likelihood.batch import Batch
from likreg.likelihood.regression.support import has_branches
from likreg.numerics.arrays import Array
from likreg.tables.table import Table, as_column, column_names

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

_CONDITION = 1e6  # of X'X in another table's working coordinates. Past it, a table needs coordinates of its own.


def reader(likelihood: Regression, names: Mapping[str, str]) -> Callable[[Any], Any]:
    """A formula reads a table, and a fit to arrays a pair (X, y). Each is made from the other, by name."""
    encoder: Any = likelihood.data.encoder
    design, response = likelihood.data.designs[0], likelihood.data.response.label

    def as_table(drawn: Any) -> Any:
        if not (isinstance(drawn, tuple) and len(drawn) == 2 and np.ndim(drawn[0]) == 2):
            return drawn
        (X, y), keys = drawn, column_names(drawn[0])
        columns = {key: X[key] for key in keys} if keys else {f"x{j}": x for j, x in enumerate(np.asarray(X).T)}
        return columns | {getattr(y, "name", None) or "y": y}

    if encoder.spec is not None:
        return as_table
    wanted = [names.get(label, label if encoder.named else None) for label in design.labels]
    constant = None if design.intercept is None else float(likelihood.rows().matrices[0].dense[0, design.intercept])

    def as_pair(drawn: Any) -> tuple[Any, Any]:
        if isinstance(drawn, tuple) and len(drawn) == 2:
            return drawn
        if response in (keys := column_names(drawn) or []):
            y = drawn[response]
            if "X" in keys and "X" not in wanted:
                return drawn["X"], y
            if all(name in keys or j == design.intercept for j, name in enumerate(wanted)):
                columns = [drawn[name] if name in keys else np.full(len(y), constant) for name in wanted]
                return np.column_stack(columns), y
        raise DataError(
            f"It was fitted to arrays, so draw must return a pair (X, y), a dict with 'X' and {response!r}, or a table "
            f"with {response!r} and the columns of X. If those had no names, give them in labels=, as in "
            f"{{{design.labels[-1]!r}: 'x'}}."
        )

    return as_pair


def stacked(likelihood: Regression, datasets: Sequence[Any]) -> tuple[Batch, Array] | None:
    """Encode the data sets as one long table, and keep those that have the fit's row count, support and rank."""
    spec, own, family = likelihood.data.encoder.spec, likelihood.rows(), likelihood.family
    learns = bool(spec and spec.transforms) or has_branches(likelihood.requested)
    if learns or own.freq is not None or likelihood.parameters.aliased.any():
        return None
    (rows, lengths), n = _end_to_end(likelihood, datasets), len(own)
    owner = np.searchsorted(np.cumsum(lengths), rows.position, "right")
    is_whole = np.bincount(owner, minlength=len(datasets)) == n
    if not is_whole.any():
        raise DataError("The data sets differ in length from the fit's.")
    rows = rows if is_whole.all() else rows[np.flatnonzero(is_whole[owner])]

    arrays: dict[Any, Array] = {("column", name): values.reshape(-1, n) for name, values in rows.columns.items()}
    with np.errstate(all="ignore"):
        supported = family.support(rows.y, **rows.columns) if family.support else np.isfinite(rows.y)
    usable: Array = np.reshape(supported, (-1, n)).all(axis=1)
    for predictor in likelihood.predictors.linear:
        if ("design", k := predictor.formula) in arrays or not predictor.transform.size:
            continue
        design = predictor.columns(rows).reshape(len(usable), n, -1).transpose(0, 2, 1).copy()
        sizes = np.linalg.eigvalsh(design @ design.transpose(0, 2, 1))
        usable &= sizes[:, 0] * _CONDITION > np.maximum(sizes[:, -1], n)  # a level that is not drawn fails here
        arrays["design", k] = design
    arrays |= {("offset", k): offset.reshape(-1, n) for k, offset in enumerate(rows.offsets) if offset is not None}
    batch = Batch(rows.y.reshape(-1, n), None, arrays)
    return batch if usable.all() else batch[usable], np.flatnonzero(is_whole)[usable]


def _end_to_end(likelihood: Regression, datasets: Sequence[Any]) -> tuple[Rows, Array]:
    """The rows that fits to these data sets would use, coded as the likelihood's are, and each data set's length."""
    encoder, response = likelihood.data.encoder, likelihood.data.response
    keys: Sequence[Any] = encoder.spec.variables if encoder.spec else (0, 1)
    try:
        parts = [[as_column(data[key]) for data in datasets] for key in keys]
        lengths = np.array([list(map(len, each)) for each in parts])
        columns = dict(zip(keys, map(_joined, parts), strict=True))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise DataError(f"The data sets differ in their columns: {error}") from None
    if (lengths != lengths[0]).any():
        raise DataError("A data set's columns differ in length.")
    if isinstance(encoder, FormulaEncoder):
        return encoder.rows(encoder.spec.model_frame(Table(columns), {})[0]), lengths[0]
    forms = likelihood.family.response_columns
    read, rows, *_ = read_arrays(columns[0], columns[1], response.kind, forms, True, None, None)
    if read.response.levels != response.levels or rows.matrices[0].width != len(encoder.designs[0].labels):
        raise DataError("The data sets have other columns, or other levels, than the fit's.")
    return rows, lengths[0]


def _joined(parts: list[Any]) -> Any:
    """Columns of one type, end to end."""
    types = {part.dtype for part in parts}
    if len({each.kind if isinstance(each, np.dtype) else each for each in types}) > 1:
        raise TypeError("they are of several types")
    if isinstance(parts[0].dtype, np.dtype):
        return np.concatenate([getattr(part, "values", part) for part in parts])
    arrays = [getattr(part, "array", part) for part in parts]
    return type(arrays[0])._concat_same_type(arrays)
