"""The exact test for an infinite estimate, by linear programming (Konis, 2007).

It runs only when Newton's method has failed to converge. Each row of the data gives conditions a'd >= 0 on a direction
d. If some d meets them all, one of them strictly, the likelihood rises for ever along it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Separation
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import TINY
from likreg.solvers import tolerances as tol
from likreg.sources.protocol import Remote

T = TypeVar("T")

MOST_NAMED = 20  # infinite parameters, in an error message
_NARROW = 100  # parameters. Each that is named costs a linear programme, so a wider model stops at MOST_NAMED


@dataclass
class _Cone:
    """The directions that lower no row's likelihood, explored by constraint generation.

    Attributes:
        constraints: All the conditions.
        size: The length of a direction.
        working_set: The conditions that some trial direction has violated, (n_working, size), stored with the data.
    """

    constraints: Separation
    size: int
    working_set: Remote[Floats] | None = None
    n_working: int = 0

    def direction(self, space: Subspace, at_least: Floats | None = None) -> Floats | None:
        """A direction in `space` that separates the most rows; None if it misses any that `at_least` separates."""
        basis, tie = space.basis, self.constraints.tie
        if at_least is not None and self._apply(lambda rows: _any_zero(rows[_separated(rows, at_least, tie)], basis)):
            return None
        for _ in range(200):
            free = self._apply(lambda rows: _null_space(rows @ basis))
            if free.size and self._add_violated(basis @ np.hstack([free, -free]), most=8):
                continue
            found = self._apply(lambda rows: _separating(rows, basis, tie, at_least))
            if found is None or not self._add_violated(found[:, None], most=10 * space.size):
                return found
        return None

    def _apply(self, function: Callable[[Floats], T]) -> T:
        return function(np.empty((0, self.size))) if self.working_set is None else self.working_set.apply(function)

    def _add_violated(self, directions: Floats, most: int) -> bool:
        """Add conditions that these directions violate to the working set, and say whether any was new."""
        violated = self.constraints.violated(directions, most)
        self.working_set = violated if self.working_set is None else self.working_set.merged(violated, _union)
        known, self.n_working = self.n_working, self.working_set.apply(len)
        return self.n_working > known


def _union(*conditions: Floats) -> Floats:
    return np.unique(np.vstack(conditions), axis=0)


def _separated(rows: Floats, direction: Floats, tie: float) -> Array:
    return rows @ direction > 10 * tie * np.abs(direction).max(initial=0)


def _any_zero(rows: Floats, basis: Floats) -> bool:
    """Whether some condition is zero on the whole subspace, which spares a linear programme."""
    return not (rows @ basis).any(axis=1).all()


def _separating(rows: Floats, basis: Floats, tie: float, at_least: Floats | None) -> Floats | None:
    """`_Cone.direction`, under these conditions alone."""
    found = basis @ _most_separating(rows @ basis, 10 * tie)
    separated = _separated(rows, found, tie)
    if not separated.any() or (at_least is not None and (_separated(rows, at_least, tie) & ~separated).any()):
        return None
    # A slight overlap has a finite maximum, but the linear programme's tolerance may take it for a tie.
    return None if (rows @ found).min() < -tie * np.abs(found).max() else found


def infinite_coefficients(
    constraints: Separation, parameters: ParameterMap, space: Subspace, theta: Floats
) -> tuple[list[int], bool]:
    """The positions of a smallest set of parameters that must be infinite, and whether that is all of the set.

    There are none if no direction separates rows.
    """
    cone = _Cone(constraints, len(theta))
    direction = cone.direction(space := replace(space, origin=space.origin * 0))
    if direction is None:
        return [], True
    jacobian = parameters.jacobian(theta)
    jacobian /= np.maximum(np.abs(jacobian).max(axis=1, keepdims=True), TINY)
    # Hold each at zero if the rows stay separated, the smallest first. Bisection lets many go at once.
    groups = [[int(position) for position in np.argsort(np.abs(jacobian @ theta)) if jacobian[position].any()]]
    needed: list[int] = []
    while groups and (len(needed) < MOST_NAMED or len(theta) <= _NARROW):
        group = groups.pop()
        without = space.where(jacobian[group], np.zeros(len(group)))
        unused = np.abs(jacobian[group] @ direction).max() <= constraints.tie * np.abs(direction).max()
        simpler = direction if unused else cone.direction(without, direction) if without.size else None
        if simpler is not None:
            space, direction = without, simpler
        elif len(group) == 1:
            needed += group
        else:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    return sorted(needed), not groups


def _null_space(rows: Floats) -> Floats:
    sizes, vectors = np.linalg.eigh(rows.T @ rows)
    return vectors[:, sizes <= tol.NULL_EIGENVALUE * sizes.max()]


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
    # A vertex magnifies the rounding of the few ties that define it, so project it on the null space of all ties.
    free = _null_space(rows[solved.x[size:] < 0.5])
    return free @ (solved.x[:size] @ free)
