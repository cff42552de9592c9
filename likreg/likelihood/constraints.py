"""Linear constraints on theta, which express fixed parameters, hypotheses, profiles and boundaries alike."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from likreg.errors import DataError
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import ParameterMap
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric

_CANCELLED = 1e-12  # a sum that is this share of its terms' sizes is zero but for rounding
_CONSISTENT = 1e-9  # the relative error allowed in the target of a constraint that earlier ones imply


@dataclass(frozen=True, eq=False)
class Subspace:
    """The affine subspace of the points theta = origin + basis @ free, where free = theta[kept].

    Attributes:
        origin: The point whose free coordinates are zero, (n,).
        basis: The derivative of theta in the free coordinates, (n, size). Its rows `kept` are the identity.
        kept: The positions in theta of the free coordinates, (size,).
    """

    origin: Floats
    basis: Floats
    kept: NDArray[np.intp]

    @staticmethod
    def whole(size: int) -> Subspace:
        return Subspace(np.zeros(size), np.eye(size), np.arange(size))

    @property
    def size(self) -> int:
        return len(self.kept)

    @property
    def is_whole(self) -> bool:
        return len(self.kept) == len(self.origin)

    def embed(self, free: Floats) -> Floats:
        """theta from the free coordinates, along the last axis."""
        return free if self.is_whole else self.origin + free @ self.basis.T

    def where(self, rows: Floats, targets: Floats) -> Subspace:
        """The part with `rows @ theta = targets`. Each constraint eliminates a coordinate, unless it is implied."""
        origin, basis, left = self.origin, self.basis.copy(), np.ones(self.size, dtype=bool)
        for row, target in zip(np.atleast_2d(rows), np.atleast_1d(targets), strict=True):
            weights, involved = row[row != 0], basis[row != 0]  # most constraints involve few coordinates
            reduced, gap = weights @ involved, target - row @ origin
            reduced[np.abs(reduced) <= _CANCELLED * (np.abs(weights) @ np.abs(involved))] = 0
            if not reduced.any():
                if abs(gap) > _CONSISTENT * (abs(target) + np.abs(row) @ np.abs(origin)):
                    raise DataError("The constraints contradict each other, or a parameter that is held fixed.")
                continue
            pivot = np.abs(reduced).argmax()
            along = basis[:, pivot] / reduced[pivot]
            origin = origin + along * gap
            basis[along != 0] -= np.outer(along[along != 0], reduced)
            basis[:, pivot], left[pivot] = 0, False
        return Subspace(origin, basis[:, left], self.kept[left])

    def holding(self, directions: Floats, theta: Floats) -> Subspace:
        """The part that does not move from `theta` along any of the rows of `directions`."""
        return self.where(directions, directions @ theta)

    def first(self, size: int) -> Subspace:
        """That of the first coordinates alone, to which no constraint may tie the others."""
        own = self.kept < size
        return Subspace(self.origin[:size], self.basis[:size, own], self.kept[own])

    def inverse(self, information: Floats) -> Floats:
        """The covariance of all coordinates, from an information in the free ones."""
        inverse = ScaledSymmetric(information).inverse
        return inverse if self.is_whole else self.basis @ inverse @ self.basis.T

    def reduce(self, full: Evaluation) -> Evaluation:
        """An evaluation in the free coordinates, from one in theta."""
        if self.is_whole:
            return full
        # A fixed coordinate may have no finite derivatives, so leave it out rather than multiply it by zero.
        moving = np.flatnonzero(self.basis.any(axis=1))
        basis = self.basis[moving]
        information = basis.T @ full.information[moving][:, moving] @ basis
        return full._replace(score=full.score[moving] @ basis, information=information)


def free_directions(parameters: ParameterMap, size: int, held: Collection[str]) -> Floats:
    """A basis, (size, r), of the changes in the first coordinates that move none of the `held` labels."""
    rows = parameters.jacobian(np.zeros(parameters.size))[[label in held for label in parameters.labels], :size]
    return Subspace.whole(size).where(rows, np.zeros(len(rows))).basis
