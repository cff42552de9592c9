"""The exact test for an infinite estimate: a linear programme, run only when a climb has failed to settle."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likreg.arrays import Array, Floats
from likreg.likelihood.margins import margins, tie_tolerance
from likreg.likelihood.regression import Regression
from likreg.likelihood.restricted import Subspace


@dataclass
class _Cone:
    """The directions that lower no row's likelihood. Only the rows that have mattered so far are held."""

    likelihood: Regression
    theta: Floats
    rows: Floats
    tie: float

    def direction(self, space: Subspace, at_least: Floats | None = None) -> Floats | None:
        """A direction in `space` that raises as many rows as can be; None if it cannot raise those of `at_least`."""
        for _ in range(200):
            free = _null_space(self.rows @ space.basis)
            if free.size and self._learn(space.basis @ np.hstack([free, -free]), most=8):
                continue
            found = space.basis @ _most_separating(self.rows @ space.basis, 10 * self.tie)
            raised = self.raised_by(found)
            if not raised.any() or (at_least is not None and (self.raised_by(at_least) & ~raised).any()):
                return None
            # The solver's tolerance must not pass a slight overlap, whose maximum is finite, for a tie.
            if (self.rows @ found).min() < -self.tie * np.abs(found).max():
                return None
            if not self._learn(found[:, None], most=10 * space.size):
                return found
        return None

    def raised_by(self, direction: Floats) -> Array:
        return self.rows @ direction > 10 * self.tie * np.abs(direction).max(initial=0)

    def _learn(self, directions: Floats, most: int) -> bool:
        """Add rows that object to these directions, and say whether there were any."""
        known = len(self.rows)
        self.rows = np.unique(np.vstack([self.rows, margins(self.likelihood, self.theta, directions, most)]), axis=0)
        return len(self.rows) > known


def infinite_coefficients(likelihood: Regression, space: Subspace, theta: Floats) -> list[int]:
    """The positions of a smallest set of parameters that must be infinite; none if no direction separates rows."""
    cone = _Cone(likelihood, theta, np.empty((0, len(theta))), tie_tolerance(likelihood))
    direction = cone.direction(space)
    if direction is None:
        return []
    jacobian = likelihood.parameters.jacobian(theta)
    jacobian /= np.maximum(np.abs(jacobian).max(axis=1, keepdims=True), 1e-300)
    needed: list[int] = []
    # Try to do without each, from the one that the climb moved least.
    for position in np.argsort(np.abs(jacobian @ theta)):
        if not jacobian[position].any():
            continue
        without = Subspace(space.origin * 0, space.basis, space.kept).where(jacobian[position], np.zeros(1))
        unused = abs(jacobian[position] @ direction) <= cone.tie * np.abs(direction).max()
        simpler = direction if unused else cone.direction(without, direction) if without.size else None
        if simpler is None:
            needed.append(int(position))
        else:
            space, direction = without, simpler
    return sorted(needed)


def _null_space(rows: Floats) -> Floats:
    sizes, vectors = np.linalg.eigh(rows.T @ rows)
    return vectors[:, sizes <= 1e-13 * sizes.max()]


def _most_separating(rows: Floats, slack: float) -> Floats:
    """Maximise the sum of min(rows @ d, 1) subject to rows @ d >= 0, give or take `slack`."""
    from scipy import sparse
    from scipy.optimize import linprog

    n, size = rows.shape
    constraints = sparse.hstack([sparse.csr_array(-rows), sparse.eye_array(n)])
    bounds = [(None, None)] * size + [(0, 1)] * n
    solved = linprog(np.repeat([0.0, -1.0], [size, n]), A_ub=constraints, b_ub=np.full(n, slack), bounds=bounds)
    if not (solved.success and solved.fun < -0.5):
        return np.zeros(size)
    # A vertex magnifies the rounding of the few ties that define it. All the ties together do not.
    free = _null_space(rows[solved.x[size:] < 0.5])
    return free @ (solved.x[:size] @ free)
