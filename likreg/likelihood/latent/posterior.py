"""The random effects given the data, as a normal distribution around their conditional modes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likreg.likelihood.latent.columns import EffectColumns
from likreg.likelihood.latent.structure import Roots, Structure, Term
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import BlockCholesky, Blocks, Pattern


@dataclass(frozen=True, eq=False)
class Posterior:
    """u = Lambda v, where v has the mean `modes` and the covariance H^-1. It is exact in a linear mixed model.

    Attributes:
        roots: Lambda.
        modes: Those of v.
        gram: Z'WZ there.
        cross: Z'WX there, for all of the regression's coordinates.
    """

    structure: Structure
    roots: Roots
    modes: Floats
    gram: Blocks
    cross: Floats

    @cached_property
    def factor(self) -> BlockCholesky:
        return BlockCholesky(self.roots.pattern, self.roots.curvature(self.gram))

    @cached_property
    def effects(self) -> Floats:
        """The modes of u."""
        return self.roots.times(self.modes)

    @cached_property
    def covariance(self) -> Blocks:
        """That of u."""
        return self.roots.covariance(self.factor.selected_inverse)

    @cached_property
    def slopes(self) -> Floats:
        """The derivative of `effects` in the regression's coordinates."""
        return -self.roots.times(self.factor.solve(self.roots.times(self.cross, transposed=True)))

    def draw(self, rng: np.random.Generator) -> Floats:
        """A draw of v."""
        return self.modes + self.factor.draw(rng.standard_normal(len(self.modes)))

    def of_term(self, term: Term) -> tuple[Floats, Floats]:
        """A term's modes and conditional standard deviations, for the user's columns, each (levels, q)."""
        modes = self.roots.pattern.split(self.effects)[term.factor][term.effects]
        covariance = self.covariance[term.factor, term.factor][term.effects, term.effects]
        return (term.basis @ modes).T, np.sqrt(np.einsum("ab,bcl,ac->la", term.basis, covariance, term.basis).clip(0))

    def variances(self, columns: EffectColumns) -> dict[tuple[int, int], Array]:
        """The covariance of Zu in any rows, whose levels may not have met in the data."""
        pattern = self.roots.pattern
        if len(pattern.shapes) < 2:
            return columns.variances(self.covariance)
        fitted = [pattern.cells[f, f].of_row for f in range(len(pattern.shapes))]
        both = Pattern(list(map(np.append, fitted, columns.codes)), pattern.shapes)  # the fitted cells come first
        covariance = self.covariance
        if any(both.cells[pair].size > cells.size for pair, cells in pattern.cells.items()):
            gram = {k: np.pad(x, [(0, 0), (0, 0), (0, both.cells[k].size - x.shape[2])]) for k, x in self.gram.items()}
            covariance = self.roots.covariance(BlockCholesky(both, self.roots.curvature(gram)).selected_inverse)
        own = {}
        for pair, cells in columns.pattern.cells.items():
            own[pair] = np.zeros((*covariance[pair].shape[:2], cells.size))
            own[pair][:, :, cells.of_row] = covariance[pair][:, :, both.cells[pair].of_row[len(fitted[0]) :]]
        return columns.variances(own)
