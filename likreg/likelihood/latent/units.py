"""The independent units of a model with random effects: their scores, their resampling, and draws of new ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Grouped, Rows
from likreg.design.matrix import Matrix
from likreg.errors import DataError, LikregError
from likreg.likelihood.latent import laplace
from likreg.likelihood.latent.columns import EffectColumns, codes_at
from likreg.likelihood.latent.integral import in_whole_groups, joints_of
from likreg.likelihood.latent.structure import Structure
from likreg.likelihood.observations import ClusterLabels, DenseBlock, Scores
from likreg.likelihood.protocol import Draw
from likreg.likelihood.regression import replicates
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import Pattern
from likreg.numerics.groups import is_constant_within


@dataclass(frozen=True, eq=False)
class Units:
    """The sets of rows that share no effect with each other: the levels of the outermost factor, if there is one.

    Attributes:
        name: That factor's.
        source: The term, among `Rows.grouped`, whose levels `of_level` refers to.
        of_level: Each level's unit.
    """

    name: str
    source: int
    of_level: Array

    def cluster_labels(self, by: Any, regression: Regression) -> ClusterLabels:
        """The units themselves, by their name, or any clusters that split none."""
        is_own = isinstance(by, str) and by == self.name
        given = None if is_own else regression.cluster_labels(by)

        def read(rows: Rows) -> tuple[Array, Array]:
            units = self.of_level[rows.grouped[self.source].codes]
            if given is None:
                return units, np.zeros(len(rows), dtype=bool)
            labels, missing = given(rows)
            if not (missing.any() or is_constant_within(pd.factorize(labels)[0], units, len(self.of_level))):
                raise DataError(
                    f"These clusters split the levels of {self.name}, whose rows share a random effect. Cluster by "
                    f"{self.name}, or by something that contains it."
                )
            return labels, missing

        return read


def independent_units(regression: Regression, structure: Structure) -> Units:
    """The units, or a refusal if crossed factors join all the rows."""
    firsts = [terms[0] for terms in structure.by_factor]
    codes = [None] if len(firsts) == 1 else codes_at(structure, regression.rows())
    components = Pattern(codes, structure.shapes).components
    if (count := components[0].max() + 1) < 2:
        raise LikregError(
            f"A sandwich, a score test of a variance or a pairs bootstrap needs independent groups, but "
            f"{' and '.join(term.group for term in firsts)} are crossed. "
            "Use bootstrap(kind='parametric') or method='lr'."
        )
    outermost = [term.group for term, own in zip(firsts, components, strict=True) if len(own) == count]
    return Units(outermost[0] if outermost else "connected groups", firsts[0].source, components[0])


def shared_scores(regression: Regression, structure: Structure, nodes: int, theta: Floats, jacobian: Floats) -> Scores:
    """Each unit's score under ML, shared among its observations. Only their sums over whole units have a meaning."""
    predictors, kernel = regression.predictors, regression.kernel

    def block(rows: Rows, function: Callable[[DenseBlock], Any]) -> Any:
        scores = np.empty((len(rows), structure.size))
        for joint in joints_of(replace(rows, position=np.arange(len(rows))), predictors, kernel, structure, None):
            with np.errstate(all="ignore"):  # as a decorator, it could not be sent to Dask's workers
                _, by_row, by_level, *_ = laplace.slopes(joint, joint.require_mode(theta), nodes)
            counts = np.ones(len(joint.unweighted)) if joint.freq is None else joint.freq
            shares = [predictors.row_scores(joint.unweighted, by_row / counts)]
            for term in structure.terms:
                codes = joint.columns.codes[term.factor]
                shares.append((by_level[term.factor][term.places] / np.bincount(codes, counts)).T[codes])
            scores[joint.unweighted.position] = np.hstack(shares) @ jacobian
        return function(DenseBlock(replace(rows, matrices=(Matrix(scores),))))

    return Scores(in_whole_groups(regression), block)


def resampled(regression: Regression, structure: Structure, counts: Floats) -> tuple[Regression, Structure]:
    """The model on whole units, each as often as `counts` has its rows. A unit's copies have levels of their own."""
    rows = regression.rows()
    times = np.rint(counts / rows.counts).astype(np.intp)
    picked = np.repeat(np.arange(len(rows)), times)
    drawn, copy = rows[picked], np.arange(len(picked)) - (np.cumsum(times) - times)[picked]
    # Sorted, so that two terms of one factor agree.
    grouped = [
        Grouped(t.columns, np.unique(t.codes * times.max() + copy, return_inverse=True)[1]) for t in drawn.grouped
    ]
    drawn = replace(drawn, grouped=tuple(grouped))
    shapes = [
        (q, int(codes.max()) + 1) for (q, _), codes in zip(structure.shapes, codes_at(structure, drawn), strict=True)
    ]
    return replicates.on_rows(regression, drawn), replace(structure, shapes=tuple(shapes))


def sampler(regression: Regression, structure: Structure, theta: Floats) -> Draw:
    """Draws of new effects for every level, and then of the responses. theta has Cholesky's coordinates."""
    rows, family = regression.rows(), regression.family
    columns, fixed = EffectColumns.of(structure, rows), regression.predictors.at(rows, theta)
    roots = structure.roots(theta, columns.pattern)
    family.require("sample", "simulation")

    @np.errstate(all="ignore")
    def draw(rng: np.random.Generator, count: int) -> Floats:
        effects = roots.times(rng.standard_normal((count, columns.pattern.size)).T).T
        etas = [
            np.broadcast_to(eta, (count, len(rows))).ravel() if np.ndim(eta) else eta
            for eta in columns.added(fixed, effects)
        ]
        for parameter, eta in zip(family.parameters, etas, strict=True):
            low, high = parameter.link.limits(parameter.domain)
            if not np.all((low < eta) & (eta < high)):
                raise LikregError(f"A drawn effect takes {parameter.label} out of its domain. Fit with link='log'.")
        values = family.values(etas, {name: np.tile(column, count) for name, column in rows.columns.items()})
        return replicates.drawn(family, rng, values, count, len(rows))

    return draw
