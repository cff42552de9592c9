"""The exact test for an infinite estimate: a linear programme, run only when a climb has failed to settle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Separation
from likreg.numerics.arrays import Array, Floats
from likreg.sources.protocol import Remote

T = TypeVar("T")

MOST_NAMED = 20
_NARROW = 100  # parameters. Each that is named costs a linear programme, so a wider model stops at MOST_NAMED


@dataclass
class _Cone:
    """The directions that lower no row's likelihood. Only the rows that have mattered so far are held."""

    constraints: Separation
    size: int
    held: Remote[Floats] | None = None
    n_held: int = 0

    def direction(self, space: Subspace, at_least: Floats | None = None) -> Floats | None:
        """A direction in `space` that raises as many rows as can be; None if it cannot raise those of `at_least`."""
        basis, tie = space.basis, self.constraints.tie
        if at_least is not None and self._ask(lambda rows: _are_lost(rows[_raised(rows, at_least, tie)], basis)):
            return None
        for _ in range(200):
            free = self._ask(lambda rows: _null_space(rows @ basis))
            if free.size and self._learn(basis @ np.hstack([free, -free]), most=8):
                continue
            found = self._ask(lambda rows: _separating(rows, basis, tie, at_least))
            if found is None or not self._learn(found[:, None], most=10 * space.size):
                return found
        return None

    def _ask(self, question: Callable[[Floats], T]) -> T:
        return question(np.empty((0, self.size))) if self.held is None else self.held.apply(question)

    def _learn(self, directions: Floats, most: int) -> bool:
        """Add rows that object to these directions, and say whether there were any."""
        objecting = self.constraints.violated(directions, most)
        self.held = objecting if self.held is None else self.held.merged(objecting, _union)
        known, self.n_held = self.n_held, self.held.apply(len)
        return self.n_held > known


def _union(*conditions: Floats) -> Floats:
    return np.unique(np.vstack(conditions), axis=0)


def _raised(rows: Floats, direction: Floats, tie: float) -> Array:
    return rows @ direction > 10 * tie * np.abs(direction).max(initial=0)


def _are_lost(rows: Floats, basis: Floats) -> bool:
    """Whether some row cannot move at all, as a level's cannot without its dummy. It spares a linear programme."""
    return not (rows @ basis).any(axis=1).all()


def _separating(rows: Floats, basis: Floats, tie: float, at_least: Floats | None) -> Floats | None:
    """`_Cone.direction`, as far as these rows can tell."""
    found = basis @ _most_separating(rows @ basis, 10 * tie)
    raised = _raised(rows, found, tie)
    if not raised.any() or (at_least is not None and (_raised(rows, at_least, tie) & ~raised).any()):
        return None
    # The solver's tolerance must not pass a slight overlap, whose maximum is finite, for a tie.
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
    jacobian /= np.maximum(np.abs(jacobian).max(axis=1, keepdims=True), 1e-300)
    # Try to do without each, from the one that the climb moved least. Many can usually go at once.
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
