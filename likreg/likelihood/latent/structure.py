"""Which random effects a model has, and the factor Lambda of their covariance."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import Blocks, Pattern, times
from likreg.numerics.groups import sums_by


@dataclass(frozen=True, eq=False)
class Term:
    """q effects for each level of a factor, normal with the covariance T Lambda Lambda' T'. `(x || g)` is two terms.

    Attributes:
        names: Those of its columns, such as "Intercept".
        group: The grouping factor's name.
        prefix: Of its labels, as in "sigma.".
        source: Its place in `Rows.grouped`.
        columns: Which of the columns there are its own.
        basis: T, (q, q), upper triangular. The columns times T are orthonormal, so Lambda depends on no units.
        predictor: The predictor that it is added to.
        factor: Its place among the `Structure.shapes`.
        effects: Its place among that factor's effects.
        span: The working coordinates that hold the lower triangle of Lambda.
    """

    names: tuple[str, ...]
    group: str
    prefix: str
    source: int
    columns: slice
    basis: Floats
    predictor: int
    factor: int
    effects: slice
    span: slice

    @cached_property
    def lower(self) -> tuple[Array, Array]:
        return np.tril_indices(len(self.names))

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """Where its coordinates stand in its factor's Lambda."""
        return self.lower[0] + self.effects.start, self.lower[1] + self.effects.start

    @cached_property
    def diagonal(self) -> Array:
        """The coordinates on the diagonal of Lambda."""
        return self.span.start + np.flatnonzero(self.lower[0] == self.lower[1])

    @property
    def labels(self) -> list[str]:
        pairs = zip(*np.triu_indices(len(self.names), 1), strict=True)
        inside = [*(f"sd({name}" for name in self.names), *(f"cor({self.names[j]}, {self.names[k]}" for j, k in pairs)]
        return [f"{self.prefix}{text} | {self.group})" for text in inside]

    def root(self, theta: Floats) -> Floats:
        """Lambda."""
        root = np.zeros(self.basis.shape)
        root[self.lower] = theta[self.span]
        return root

    def scales(self, theta: Floats, noise: float) -> Floats:
        """For each of its coordinates, the standard deviation of that effect plus an error of variance `noise`."""
        return np.sqrt((self.root(theta) ** 2).sum(axis=1) + noise)[self.lower[0]]


@dataclass(frozen=True, eq=False)
class Structure:
    """All random effects u = Lambda v, where v is standard normal, so that a variance of zero is an ordinary point.

    Attributes:
        terms: In the order of their labels.
        shapes: For each grouping factor, largest first, its numbers of effects a level and of levels.
        n_fixed: The working coordinates before the terms', which are the regression's.
    """

    terms: tuple[Term, ...]
    shapes: tuple[tuple[int, int], ...]
    n_fixed: int

    @property
    def size(self) -> int:
        return self.terms[-1].span.stop if self.terms else self.n_fixed

    @cached_property
    def by_factor(self) -> list[list[Term]]:
        return [[term for term in self.terms if term.factor == f] for f in range(len(self.shapes))]

    def roots(self, theta: Floats, pattern: Pattern) -> Roots:
        """Lambda at theta. Any further axes of theta are replicates."""
        each = [np.zeros((q, q, 1, *theta.shape[1:])) for q, _ in self.shapes]
        for term in self.terms:
            each[term.factor][(*term.places, 0)] = theta[term.span]
        return Roots(each, pattern)

    def score(self, slopes: list[Floats]) -> list[Floats]:
        """Each term's score, from each factor's derivatives in Lambda by level, (q, q, levels)."""
        return [slopes[term.factor][term.places].sum(axis=1) for term in self.terms]

    def rough_information(self, theta: Floats, shrunk: list[Floats]) -> Floats:
        """Fisher's information about each Lambda as if levels were independent, from each level's Z'V^-1 Z Lambda."""
        information = np.zeros((self.size, self.size))
        for term in self.terms:
            root, q = term.root(theta), len(term.names)
            inverse = np.linalg.pinv(root) if q > 1 else 1 / root if root[0, 0] else root
            precisions = times(shrunk[term.factor][term.effects, term.effects], inverse[:, :, None]).reshape(q * q, -1)
            changes = np.eye(q)[term.lower[0], :, None] * root.T[term.lower[1], None, :]
            changes = changes + changes.transpose(0, 2, 1)
            products = (precisions @ precisions.T).reshape(q, q, q, q)
            information[term.span, term.span] = np.einsum("ijkl,ajk,bli->ab", products, changes, changes) / 2
        return information


@dataclass(frozen=True, eq=False)
class Roots:
    """Lambda for all levels: each factor's own, (q, q, 1), repeated down the diagonal."""

    each: list[Floats]
    pattern: Pattern

    def times(self, vector: Floats, transposed: bool = False) -> Floats:
        """Lambda v or Lambda' v, for v of shape (size, ...)."""
        if not self.each:
            return vector
        parts = [
            (root[:, :, 0].T if transposed else root[:, :, 0]).dot(vector[span].reshape(len(root), -1))
            for root, span in zip(self.each, self.pattern.spans, strict=True)
        ]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts, axis=None)).reshape(vector.shape)

    def curvature(self, gram: Blocks) -> Blocks:
        """H = Lambda' G Lambda + I."""
        blocks = {(f, g): times(times(self.each[f].swapaxes(0, 1), x), self.each[g]) for (f, g), x in gram.items()}
        for f, root in enumerate(self.each):
            for a in range(len(root)):
                blocks[f, f][a, a] += 1
        return blocks

    def covariance(self, of_v: Blocks) -> Blocks:
        """Lambda C Lambda'."""
        return {(f, g): times(times(self.each[f], x), self.each[g].swapaxes(0, 1)) for (f, g), x in of_v.items()}

    def shrunk(self, gram: Blocks, moments: Blocks) -> list[Floats]:
        """The diagonal blocks of G Lambda M, by level: half the derivative of tr(H M) in Lambda."""
        totals = [times(times(gram[f, f], root), moments[f, f]) for f, root in enumerate(self.each)]
        for (f, g), cells in self.pattern.cells.items():
            if f < g:
                left = times(times(gram[f, g], self.each[g]), moments[f, g].swapaxes(0, 1))
                right = times(times(gram[f, g].swapaxes(0, 1), self.each[f]), moments[f, g])
                totals[f] += sums_by(cells.left, left, totals[f].shape[2])
                totals[g] += sums_by(cells.right, right, totals[g].shape[2])
        return totals

    def outer(self, left: Floats, right: Floats) -> list[Floats]:
        """The diagonal blocks of AB', by level, for A and B of shape (size, r)."""
        pairs = zip(self.pattern.split(left), self.pattern.split(right), strict=True)
        return [np.einsum("alr,blr->abl", a, b) for a, b in pairs]
