"""A regression's clusters: where their labels come from, and which of its factors are nested in them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows, raw_column
from likreg.design.contrasts import Part, Term
from likreg.design.from_arrays import aligned
from likreg.errors import DataError
from likreg.likelihood.observations import ClusterLabels, labels_by_position
from likreg.likelihood.regression.terms import estimable_part, positions_in_parts
from likreg.numerics.arrays import Floats
from likreg.sources.model_data import ModelData

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression


def cluster_labels(data: ModelData, by: Any) -> ClusterLabels:
    """`by` is a column's name, or has a label for every input row, those that were dropped included."""
    if (used := data.source.rows) is None:
        if not isinstance(by, str):
            raise DataError("With a Dask DataFrame, by= names its columns; it cannot be an array.")
        return lambda rows: (found := raw_column(rows, by), pd.isna(found))
    if (table := used.table) is not None:
        if not isinstance(by, str) and len(by) != table.n_rows and set(map(str, by)) <= set(table.names):
            raise DataError(f"Errors can be clustered in two ways at most, but by= names {len(by)} columns.")
        labels = table.column(by) if isinstance(by, str) else aligned(by, "by", table.n_rows, table)
        return labels_by_position(labels, {}, table.n_rows)
    if isinstance(by, str):
        raise DataError(f"This model was fitted to arrays, so it has no column {by!r}. Pass the labels themselves.")
    least = max(len(used) + data.n_dropped, int(used.position.max()) + 1)
    may_have_zero_weights = data.weighted or used.freq is not None
    return labels_by_position(by, {}, max(least, len(by)) if may_have_zero_weights else least)


def n_nested(likelihood: Regression, clusterings: Sequence[tuple[ClusterLabels, int]], fixed: Collection[str]) -> int:
    """The rank of the nested factors' dummies, less the constant. A nested interaction spans its margins too."""
    design, predictors, parameters = likelihood.data.designs[0], likelihood.predictors, likelihood.parameters
    factors = [term for term in design.terms if all(part.levels for part in term.parts)]
    nested = [
        term
        for term in factors
        for labels, n_clusters in clusterings
        if math.prod(_n_levels(term)) >= n_clusters and _is_nested(likelihood.data, term, factors, labels)
    ]
    if not nested:
        return 0
    inside = np.arange(len(design.labels)) == design.intercept
    has_constant = inside.any()
    for term in factors:
        if any(term.factors <= other.factors for other in nested):
            inside[term.columns] = True
            has_constant |= likelihood.family.intercept and not any(part.skip for part in term.parts)
    main = predictors.of_formula(0)
    rank = main.kept.sum() - len(estimable_part(likelihood, main, np.eye(len(inside))[~inside]))
    spans = [span for each, span in zip(predictors.each, parameters.rows, strict=True) if each.formula == 0]
    held = [np.isin(parameters.labels[span], list(fixed))[inside].sum() for span in spans]
    return int(sum(max(rank - count - has_constant, 0) for count in held))


def _n_levels(term: Term) -> list[int]:
    return [part.width + part.skip for part in term.parts]


def _is_nested(data: ModelData, term: Term, factors: list[Term], labels: ClusterLabels) -> bool:
    """Whether each cell of a term of factors lies in one cluster."""
    width = len(data.designs[0].labels)
    decoders = [found for part in term.parts if (found := _decoder(part, factors, width)) is not None]
    if len(decoders) < len(term.parts):
        return False
    numbering = np.cumprod([1, *_n_levels(term)[:-1]]) @ np.array(decoders)

    def pairs(rows: Rows) -> pd.DataFrame | None:
        cells = np.asarray(rows.matrices[0].times(numbering))
        return _one_to_a_cell(pd.DataFrame({"cell": cells, "cluster": labels(rows)[0]}))

    def merge(first: pd.DataFrame | None, second: pd.DataFrame | None) -> pd.DataFrame | None:
        return None if first is None or second is None else _one_to_a_cell(pd.concat([first, second]))

    return data.source.remote_sum(pairs, merge).apply(lambda found: found is not None)


def _decoder(part: Part, factors: list[Term], width: int) -> Floats | None:
    """The b for which X b is a factor's code plus a constant, from a term in which the other factors are dummies."""
    for term in factors:
        if any(p.node == part.node for p in term.parts) and not any(p.skip for p in term.parts if p.node != part.node):
            own, at = next((p, at) for p, at in positions_in_parts(term).items() if p.node == part.node)
            return np.pad(
                own.first + at - own.sums_to_zero * own.width / 2, (term.columns.start, width - term.columns.stop)
            )
    return None


def _one_to_a_cell(pairs: pd.DataFrame) -> pd.DataFrame | None:
    """The distinct pairs of a cell and a cluster, or None if a cell is in two."""
    distinct = pairs.drop_duplicates()
    return distinct if distinct.cell.is_unique else None
