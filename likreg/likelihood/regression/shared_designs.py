"""Z'WZ for many predictors. Those that share a design share the products of its columns, and one matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise, product
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.block import Rows
from likreg.numerics.arrays import Array, Floats

if TYPE_CHECKING:
    from likreg.likelihood.regression.predictors import Designs, Predictor

# Past either of these, a pair of predictors is work enough for a call of its own, which keeps factors as codes.
_MOST_PRODUCTS = 1 << 22  # rows x pairs of columns
_WIDEST = 100  # columns


def shared_curvature(each: Sequence[Predictor], rows: Rows, weights: Array, of_constants: Array = None) -> Floats:
    """The sum of Z'WZ, for weights that include the rows' counts.

    Args:
        each: The K predictors.
        rows: The n rows.
        weights: (K, K, n) or, with `of_constants`, (K, V, n) for the V predictors that have a formula.
        of_constants: The weights on the other predictors, already summed over the rows, (K, K - V).
    """
    total = np.empty((each[-1].span.stop,) * 2)
    designs: Designs = {}
    is_summed = np.array([p.formula is None and of_constants is not None for p in each])
    places, runs = np.cumsum(~is_summed) - 1, _runs(each)
    if is_summed.any():
        coordinates = [p.span.start for p in each if p.formula is None]
        total[np.ix_(coordinates, coordinates)] = of_constants[is_summed]
    for pair in combinations_with_replacement(runs, 2):
        left, right = pair[::-1] if is_summed[pair[1].start] else pair
        if not is_summed[right.start]:
            own = np.asarray(weights)[left, places[right.start] : places[right.stop - 1] + 1]
            block = _between(each[left], each[right], rows, own, designs)
            down, across = (slice(each[run][0].span.start, each[run][-1].span.stop) for run in (left, right))
            total[down, across], total[across, down] = block, block.T
    return np.triu(total) + np.triu(total, 1).T


def _runs(each: Sequence[Predictor]) -> list[slice]:
    """The stretches of predictors that have one design."""
    changes = (
        k for k, (a, b) in enumerate(pairwise(each), 1) if a.formula != b.formula or a.transform is not b.transform
    )
    return [slice(*ends) for ends in pairwise([0, *changes, len(each)])]


def _between(
    left: Sequence[Predictor], right: Sequence[Predictor], rows: Rows, weights: Floats, designs: Designs
) -> Floats:
    """The block of Z'WZ between two runs, from weights of shape (len(left), len(right), n)."""
    p, q = left[0].transform.shape[1], right[0].transform.shape[1]
    if len(rows) * p * q > _MOST_PRODUCTS or max(p, q) > _WIDEST:
        blocks, is_symmetric = np.empty((len(left), len(right), p, q)), left[0] is right[0]
        for j, k in product(range(len(left)), range(len(right))):
            is_known = is_symmetric and k < j
            blocks[j, k] = blocks[k, j].T if is_known else left[j].gram(rows, weights[j, k], right[k], designs)
    else:
        down = np.ascontiguousarray(left[0].columns(rows).T)  # broadcasting along short rows is slow
        across = down if left[0] is right[0] else np.ascontiguousarray(right[0].columns(rows).T)
        blocks = np.dot(weights.reshape(-1, len(rows)), (down[:, None] * across).reshape(-1, len(rows)).T)
    return blocks.reshape(len(left), len(right), p, q).swapaxes(1, 2).reshape(len(left) * p, len(right) * q)
