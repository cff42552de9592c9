"""Scores summed within clusters. Blocks are merged by label, so a cluster may lie anywhere in the data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows, raw_column
from likreg.design.from_arrays import aligned
from likreg.errors import DataError, FirstFew
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.scores import Block, scores_of
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.tables.table import as_column, require_columns, row_labels

_UNMERGED_CELLS = 1 << 22
_DENSE_CELLS = 1 << 23


def groupings(by: Any) -> tuple[Any, ...]:
    """One or two ways to cluster, each a column's name or a private copy of the labels."""
    if isinstance(by, str):
        return (by,)
    if isinstance(by, pd.DataFrame):
        by = [by.iloc[:, k] for k in range(by.shape[1])]
    elif isinstance(by, np.ndarray) and by.ndim == 2:
        by = list(by.T)
    several = isinstance(by, list | tuple) and len(by) <= 2 and all(isinstance(x, str) or np.ndim(x) for x in by)
    ways = [way if isinstance(way, str) else as_column(way).copy() for way in (by if several else [by])]
    if not ways or any(not isinstance(way, str) and way.ndim != 1 for way in ways):
        raise DataError("Clusters need by=: a column's name, two names, or one label per row, as in by='firm'.")
    return tuple(ways)


def cluster_meats(estimate: Estimate, ways: Sequence[Any]) -> list[tuple[Floats, int]]:
    """The outer product of the clusters' scores and their number: for each way and, with two, for their cells."""
    readers = [label_reader(estimate, way) for way in ways]
    names = [repr(way) if isinstance(way, str) else "by" for way in ways]

    def per_block(block: Block) -> tuple[tuple[FirstFew, ...], _Totals]:
        keys, missing = zip(*(reader(block.rows) for reader in readers), strict=True)
        if any(unlabelled := tuple(row_labels(block.rows, mask) for mask in missing)):
            return unlabelled, _Totals([], 0)
        codes, distinct = _cells(keys)
        return unlabelled, _Totals([(distinct, _block_sums(block, codes, len(distinct[0])))], len(distinct[0]))

    held = scores_of(estimate).remote_sum(per_block)  # small clusters are nearly rows
    for name, rows in zip(names, held.apply(lambda record: record[0]), strict=True):
        if rows:
            raise DataError(
                f"The cluster label {name} is missing in rows {rows}. Give them a label, or drop them before fitting."
            )
    return held.apply(lambda record: _meats(record[1]))


def _meats(totals: _Totals) -> list[tuple[Floats, int]]:
    keys, sums = totals.merged()
    margins = [_regrouped([key], sums)[1] for key in keys] if len(keys) > 1 else []
    return [(_cross_product(each), each.shape[0]) for each in [*margins, sums]]


def label_reader(estimate: Estimate, way: Any) -> Callable[[Rows], tuple[Array, Array]]:
    """A function that gives a block's labels, and which of them are missing."""
    likelihood = estimate.likelihood
    if not isinstance(likelihood, Regression):
        if isinstance(way, str):
            require_columns([way], likelihood.data if isinstance(likelihood.data, Mapping) else {})
        labels = as_column(likelihood.data[way]) if isinstance(way, str) else way
        _require_length(labels, likelihood.n_terms or len(labels))
    elif (every := likelihood.source.rows) is None:
        if not isinstance(way, str):
            raise DataError("With a Dask DataFrame, by= names its columns; it cannot be an array.")
        return lambda rows: (found := raw_column(rows, way), pd.isna(found))
    elif every.table is not None:
        if not isinstance(way, str) and len(way) != every.table.n_rows and set(map(str, way)) <= set(every.table.names):
            raise DataError(f"Errors can be clustered in two ways at most, but by= names {len(way)} columns.")
        labels = (
            every.table.column(way) if isinstance(way, str) else aligned(way, "by", every.table.n_rows, every.table)
        )
    elif isinstance(way, str):
        raise DataError(f"This model was fitted to arrays, so it has no column {way!r}. Pass the labels themselves.")
    else:
        labels, data = way, likelihood.data
        least = max(len(every) + data.n_dropped, int(every.position.max()) + 1)
        may_have_zero_weights = data.weighted or every.freq is not None
        _require_length(labels, max(least, len(labels)) if may_have_zero_weights else least)
    try:
        codes = pd.factorize(labels)[0]
    except TypeError:
        raise DataError("A cluster label must be one number or text, but by= holds lists or other objects.") from None
    return lambda rows: (found := codes[rows.position], found < 0)


def _require_length(labels: Any, n_rows: int) -> None:
    if len(labels) != n_rows:
        raise DataError(
            f"by= has {len(labels):,} labels, but the data have {n_rows:,} rows. Give one or two column names, "
            "or one label for every input row, those with missing values included."
        )


@dataclass(frozen=True, eq=False)
class _Totals:
    """Labelled sums. Adding puts off the merge until the parts grow large."""

    parts: list[tuple[list[Array], Any]]
    n_distinct: int  # at least

    def __add__(self, other: _Totals) -> _Totals:
        if not (self.parts and other.parts):
            return self if self.parts else other
        both = _Totals(self.parts + other.parts, max(self.n_distinct, other.n_distinct))
        held, width = sum(sums.shape[0] for _, sums in both.parts), both.parts[0][1].shape[1]
        if held < max(_UNMERGED_CELLS // width, 4 * both.n_distinct):
            return both
        keys, sums = both.merged()
        return _Totals([(keys, sums)], sums.shape[0])

    def merged(self) -> tuple[list[Array], Any]:
        keys, sums = zip(*self.parts, strict=True)
        if len(sums) == 1:
            return self.parts[0]
        from scipy import sparse

        dense = all(isinstance(part, np.ndarray) for part in sums)
        stacked = np.vstack(sums) if dense else sparse.vstack([sparse.csr_array(part) for part in sums])
        return _regrouped([np.concatenate(key) for key in zip(*keys, strict=True)], stacked)


def _cells(keys: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Each row's number among the distinct combinations of the keys, and those combinations."""
    codes, distinct = pd.factorize(keys[0])
    if len(keys) == 1:
        return codes, [distinct]
    second, others = pd.factorize(keys[1])
    codes, cells = pd.factorize(codes * len(others) + second)
    return codes, [distinct[cells // len(others)], others[cells % len(others)]]


def _adder(codes: Array, n_groups: int, weights: Floats) -> Any:
    """The sparse matrix that sums weighted rows by group."""
    from scipy import sparse

    return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), shape=(n_groups, len(codes)))


def _regrouped(keys: Sequence[Array], sums: Any) -> tuple[list[Array], Any]:
    codes, distinct = _cells(keys)
    return distinct, _adder(codes, len(distinct[0]), np.ones(len(codes))) @ sums


def _block_sums(block: Block, codes: Array, n_groups: int) -> Any:
    """The scores' sums by group: sparse if a design holds factors as codes."""
    from scipy import sparse

    rows, parts = block.rows, []
    for predictor, gradient in zip(block.predictors.each, block.gradient * np.asarray(rows.counts), strict=True):
        if predictor.formula is None or predictor.basis is None:
            parts.append(np.bincount(codes, gradient, n_groups)[:, None])
            continue
        matrix, transform = rows.matrices[predictor.formula], predictor.basis.transform
        adder = _adder(codes, n_groups, gradient)
        if matrix.indicators:
            parts.append(adder @ matrix.as_sparse() @ sparse.csc_array(transform))
        else:
            parts.append(adder @ np.asarray(matrix.dense) @ transform)
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csc_array(part) for part in parts], format="csr")
    return np.hstack(parts)


def _cross_product(sums: Any) -> Floats:
    if not isinstance(sums, np.ndarray) and np.prod(sums.shape) <= _DENSE_CELLS:
        sums = sums.toarray()
    return sums.T @ sums if isinstance(sums, np.ndarray) else (sums.T @ sums).toarray()
