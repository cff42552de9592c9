"""The integral over the random effects, for any family: a sum over sets of rows that share no effect."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.latent import laplace
from likreg.likelihood.latent.columns import EffectColumns, codes_at, effects_at
from likreg.likelihood.latent.modes import Joint
from likreg.likelihood.latent.posterior import Posterior
from likreg.likelihood.latent.structure import Structure
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.predictors import Predictors
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import Blocks, Pattern
from likreg.numerics.linalg import symmetrised
from likreg.numerics.reductions import add
from likreg.numerics.threads import THREADS, in_parallel
from likreg.sources.protocol import Source

if TYPE_CHECKING:
    from likreg.likelihood.autodiff.kernel import Kernel

T = TypeVar("T")

_MOST_BLOCKS = 10  # of the kernel, in a set of rows. With few, threads spend their time waiting for the interpreter.


class Moments(NamedTuple):
    """A start for the regression, and there each effect's sums over levels of 1, G, G^2 and score^2, (4, effects)."""

    theta: Floats
    sums: Floats


class Integral(Protocol):
    """The marginal log-likelihood in the regression's coordinates and Lambda's, without REML's constant."""

    @property
    def structure(self) -> Structure: ...

    def rough(self, theta: Floats, with_information: bool) -> Evaluation:
        """The value and score for a search, with a cheap approximation to the information if that is wanted."""

    def score(self, theta: Floats) -> Floats: ...

    def evaluate(self, theta: Floats) -> Evaluation: ...

    def moments(self, pilot: Floats | None) -> Moments: ...

    def posterior(self, theta: Floats) -> Posterior:
        """The normal approximation to the effects' distribution given the data."""


def moment_sums(pattern: Pattern, gram: Blocks, level_scores: Floats) -> Floats:
    """`Moments.sums`."""
    sums = [np.zeros((4, 0))]
    for f, scores in enumerate(pattern.split(level_scores)):
        precision = np.abs(np.einsum("aal->al", gram[f, f]))
        sums.append(np.sum([np.ones(scores.shape), precision, precision**2, scores**2], axis=2))
    return np.hstack(sums)


def joints_of(
    rows: Rows, predictors: Predictors, kernel: Kernel, structure: Structure, integrated: Floats | None
) -> list[Joint]:
    """With one factor and no REML, runs of whole levels for each thread. Otherwise all the rows together."""

    def joint(some: Rows, columns: EffectColumns, levels: Array = None) -> Joint:
        plain = replace(some, freq=None, grouped=(), table=None)
        return Joint(plain, some.freq, predictors, kernel, structure, columns, levels, integrated)

    if len(structure.shapes) != 1 or integrated is not None:
        return [joint(rows, EffectColumns.of(structure, rows))]

    def of_levels(picked: Array) -> Joint:
        some = rows[picked]
        own = codes_at(structure, some)[0]
        is_first = np.append(True, own[1:] != own[:-1])
        columns = EffectColumns(effects_at(structure, some), [np.cumsum(is_first) - 1], [int(is_first.sum())])
        return joint(some, columns, own[is_first])

    order, ends = _by_level(codes_at(structure, rows)[0])
    cuts, most = [0], kernel.size * min(-(-len(rows) // (THREADS * kernel.size)), _MOST_BLOCKS)
    while cuts[-1] < len(rows):
        fitting = np.searchsorted(ends, [cuts[-1], cuts[-1] + most], side="right")
        cuts.append(int(ends[max(fitting[0], fitting[1] - 1)]))
    return in_parallel(of_levels, np.split(order, cuts[1:-1]))


def in_whole_groups(regression: Regression) -> Source:
    """The rows, in blocks that split no level of the first grouping factor."""
    if not (written := regression.data.encoder.grouped) or regression.source.rows is not None:
        return regression.source.uncut()
    source, first = regression.source.uncut(by=written[0].reads), written[0]
    if source.sum(lambda rows: len(np.unique(rows.grouped[0].codes))) > len(first.levels):
        raise DataError(
            f"Dask can gather a group's rows only by the values of columns, and {first.term.group} is computed from "
            "them. Add it to the table as a column."
        )
    return source


def _by_level(codes: Array) -> tuple[Array, Array]:
    """The rows in the order of their levels, by a counting sort, and where each level's rows end."""
    from scipy import sparse

    table = sparse.csc_array(
        (np.ones(len(codes), np.int8), codes, np.arange(len(codes) + 1)), (codes.max() + 1, len(codes))
    )
    table = table.tocsr()
    return table.indices.astype(np.intp), table.indptr[1:]


@dataclass(frozen=True, eq=False)
class ByRows:
    """The `Integral` by Laplace's method, or by quadrature with more than one node.

    Attributes:
        regression: The model without its random effects.
        source: Its rows, in blocks of whole groups.
        joints: In memory, the independent sets of rows. On Dask each worker makes them from its partitions.
        integrated: Under REML, the directions of the main coefficients that are integrated out.
    """

    regression: Regression
    structure: Structure
    source: Source
    joints: Sequence[Joint] | None
    integrated: Floats | None
    nodes: int = 1

    @staticmethod
    def of(regression: Regression, structure: Structure, integrated: Floats | None) -> ByRows:
        rows, kernel = regression.source.rows, regression.kernel
        joints = None if rows is None else joints_of(rows, regression.predictors, kernel, structure, integrated)
        return ByRows(regression, structure, in_whole_groups(regression), joints, integrated)

    def sum(self, function: Callable[[Joint], T]) -> T:
        quietly = np.errstate(all="ignore")(function)
        if self.joints is not None:
            return functools.reduce(add, in_parallel(quietly, self.joints))
        model = self.regression.predictors, self.regression.kernel, self.structure, None

        def of_partition(rows: Rows) -> T:
            return functools.reduce(add, map(np.errstate(all="ignore")(function), joints_of(rows, *model)))

        return self.source.sum(of_partition)

    def rough(self, theta: Floats, with_information: bool) -> Evaluation:
        nodes = self.nodes
        return Evaluation(*self.sum(lambda joint: laplace.rough(joint, theta, nodes, with_information)))

    def score(self, theta: Floats) -> Floats:
        nodes = self.nodes
        return self.sum(lambda joint: laplace.score(joint, theta, nodes))

    def evaluate(self, theta: Floats) -> Evaluation:
        nodes = self.nodes
        value, score, information, noise = self.sum(lambda joint: laplace.differenced(joint, theta, nodes))
        return Evaluation(value, score, symmetrised(information, noise))

    def moments(self, pilot: Floats | None) -> Moments:
        theta = self.regression.start() if pilot is None else pilot

        def sums(joint: Joint) -> Floats:
            _, gradient, hessian = joint.terms(joint.predictors.at(joint.unweighted, theta), (0, 1, 2))
            columns = joint.columns
            return moment_sums(columns.pattern, columns.gram(np.abs(hessian)), columns.transpose_times(gradient))

        return Moments(theta, self.sum(sums))

    def posterior(self, theta: Floats) -> Posterior:
        def summarise(joint: Joint) -> list[tuple[Array, Floats, Blocks, Floats]]:
            mode = joint.require_mode(theta)
            cross = joint.columns.cross(joint.unweighted, mode.point.weights, joint.predictors.each)
            return [(joint.levels, mode.point.latent[: len(cross)], mode.curvature.gram, cross)]

        found = self.sum(summarise)
        if self.joints is not None and self.joints[0].levels is None:
            return Posterior(self.structure, self.structure.roots(theta, self.joints[0].columns.pattern), *found[0][1:])
        (q, count), levels = self.structure.shapes[0], np.concatenate([each[0] for each in found])
        modes, gram, cross = np.zeros((q, count)), np.zeros((q, q, count)), np.zeros((q, count, self.structure.n_fixed))
        modes[:, levels] = np.hstack([each[1].reshape(q, -1) for each in found])
        gram[:, :, levels] = np.dstack([each[2][0, 0] for each in found])
        cross[:, levels] = np.hstack([each[3].reshape(q, len(each[0]), -1) for each in found])
        roots = self.structure.roots(theta, Pattern([None], self.structure.shapes))
        return Posterior(self.structure, roots, modes.ravel(), {(0, 0): gram}, cross.reshape(q * count, -1))
