"""Scores summed within clusters. Blocks are merged by label, so a cluster may lie anywhere in the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import DataError, FirstFew
from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import scores_of
from likreg.likelihood.observations import ScoreBlock, group_adder
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.tables.fitted import alone
from likreg.tables.table import row_labels

_UNMERGED_CELLS = 1 << 22  # 32 MB of sums may wait, since regrouping after every block would take quadratic time
_DENSE_CELLS = 1 << 23  # up to 64 MB, a dense cross-product is worth its memory
_FIRST_TABLE = 1 << 16  # labels that a hash table starts with room for; one for every row would leave the cache
_CANCELLED = 1e-12  # a meat that is this share of the information is zero but for rounding
MOST_UNSEEN = 0.25  # of a variance, that a sandwich may miss: more would make a standard error over 13% too small


def groupings(by: Any) -> tuple[Any, ...]:
    """One or two ways to cluster, each a column's name or a private copy of the labels."""
    if isinstance(by, str):
        return (by,)
    if isinstance(by, pd.DataFrame):
        by = [by.iloc[:, k] for k in range(by.shape[1])]
    elif isinstance(by, np.ndarray) and by.ndim == 2:
        by = list(by.T)
    several = isinstance(by, list | tuple) and len(by) <= 2 and all(isinstance(x, str) or np.ndim(x) for x in by)
    ways = [way if isinstance(way, str) else _copied(way) for way in (by if several else [by])]
    if not ways or any(not isinstance(way, str) and way.ndim != 1 for way in ways):
        raise DataError("Clusters need by=: a column's name, two names, or one label per row, as in by='firm'.")
    return tuple(ways)


def _copied(labels: Any) -> Any:
    """A Series keeps its index, which is checked against the table's."""
    copy = alone(labels)
    return pd.Series(copy, alone(labels.index), dtype=copy.dtype, copy=False) if isinstance(labels, pd.Series) else copy


def cluster_meats(estimate: Estimate, ways: Sequence[Any]) -> tuple[list[tuple[Floats, int]], int]:
    """The outer product of the clusters' scores and their number: for each way and, with two, for their cells.

    Then the number of coefficients, without the levels of factors that are nested in the clusters.
    """
    readers = [estimate.likelihood.cluster_labels(way) for way in ways]
    names = [repr(way) if isinstance(way, str) else "by" for way in ways]

    def per_block(block: ScoreBlock) -> tuple[tuple[FirstFew, ...], _ClusterSums]:
        keys, missing = zip(*(reader(block.rows) for reader in readers), strict=True)
        if any(unlabelled := tuple(row_labels(block.rows, mask) for mask in missing)):
            return unlabelled, _ClusterSums([], 0)
        codes, distinct = _cells(keys)
        return unlabelled, _ClusterSums([(distinct, block.group_sums(codes, len(distinct[0])))], len(distinct[0]))

    remote = scores_of(estimate).remote_sum(per_block)  # left on the workers: there may be nearly one sum a row
    for name, rows in zip(names, remote.apply(lambda total: total[0]), strict=True):
        if rows:
            raise DataError(
                f"The cluster label {name} is missing in rows {rows}. Give them a label, or drop them before fitting."
            )
    meats = remote.apply(lambda total: _meats(total[1]))
    clusterings = [(reader, count) for reader, (_, count) in zip(readers, meats, strict=False)]
    return meats, estimate.rank - estimate.likelihood.n_nested(clusterings, estimate.fixed)


def unseen_excess(estimate: Estimate, meats: Sequence[tuple[Floats, int]]) -> Floats | None:
    """A matrix E with g'Eg > 0 for the gradient g of any quantity whose error the clusters cannot measure.

    The scores of nested factors sum to zero in each cluster, so the sandwich misses their part of any variance. That
    part is judged by the model-based covariance, and added over the ways of clustering. None if no scores cancel.
    """
    parts = [part for meat, count in meats if (part := _unseen(estimate, meat, count)) is not None]
    return np.sum(parts, axis=0) - MOST_UNSEEN * estimate.inverse_information if parts else None


def _unseen(estimate: Estimate, meat: Floats, n_clusters: int) -> Floats | None:
    from scipy.linalg import lapack

    space, whole = estimate.optimum.space, estimate.inverse_information
    scale = np.sqrt(estimate.information.diagonal() * estimate.quasi_dispersion)
    scaled = space.basis.T @ meat @ space.basis / np.outer(scale, scale)
    root, order, rank, _ = lapack.dpstrf(scaled, _CANCELLED, lower=1)
    rank *= scaled.diagonal().max(initial=0) > _CANCELLED  # LAPACK always takes the first pivot
    if rank == len(scaled):
        return None
    if rank < n_clusters - 1:
        varying = np.tril(root)[np.argsort(order), :rank] * scale[:, None]  # spans the clusters' scores
        moves = whole[:, space.kept] @ varying
        return whole - moves @ np.linalg.solve(varying.T @ moves[space.kept], moves.T)
    # So few clusters leave the meat singular in any case. A single parameter's score still shows whether it cancels.
    jacobian = estimate.jacobian[~estimate.undetermined]
    jacobian = jacobian[(jacobian @ space.basis).any(axis=1)]
    information = ScaledSymmetric(jacobian @ whole @ jacobian.T).inverse
    axes = whole @ jacobian.T @ information
    cancels = np.einsum("ij,ij->j", axes, meat @ axes) < _CANCELLED * information.diagonal()
    axes, information = axes[:, cancels], information[np.ix_(cancels, cancels)]
    return axes @ np.linalg.solve(information, axes.T) if cancels.any() else None


def _meats(totals: _ClusterSums) -> list[tuple[Floats, int]]:
    keys, sums = totals.merged()
    one_way = [_regrouped([key], sums)[1] for key in keys] if len(keys) > 1 else []
    return [(_cross_product(each), each.shape[0]) for each in [*one_way, sums]]


@dataclass(frozen=True, eq=False)
class _ClusterSums:
    """Parts of (labels, summed scores). Adding concatenates them, and regroups only once they pass a size limit."""

    parts: list[tuple[list[Array], Any]]
    n_distinct: int  # a lower bound on the number of clusters

    def __add__(self, other: _ClusterSums) -> _ClusterSums:
        if not (self.parts and other.parts):
            return self if self.parts else other
        both = _ClusterSums(self.parts + other.parts, max(self.n_distinct, other.n_distinct))
        n_sums, width = sum(sums.shape[0] for _, sums in both.parts), both.parts[0][1].shape[1]
        if n_sums < max(_UNMERGED_CELLS // width, 4 * both.n_distinct):
            return both
        keys, sums = both.merged()
        return _ClusterSums([(keys, sums)], sums.shape[0])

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
    codes, distinct = pd.factorize(keys[0], size_hint=min(len(keys[0]), _FIRST_TABLE))
    if len(keys) == 1:
        return codes, [distinct]
    second, others = pd.factorize(keys[1])
    codes, cells = pd.factorize(codes * len(others) + second)
    return codes, [distinct[cells // len(others)], others[cells % len(others)]]


def _regrouped(keys: Sequence[Array], sums: Any) -> tuple[list[Array], Any]:
    codes, distinct = _cells(keys)
    return distinct, group_adder(codes, len(distinct[0]), np.ones(len(codes))) @ sums


def _cross_product(sums: Any) -> Floats:
    if not isinstance(sums, np.ndarray) and np.prod(sums.shape) <= _DENSE_CELLS:
        sums = sums.toarray()
    return sums.T @ sums if isinstance(sums, np.ndarray) else (sums.T @ sums).toarray()
