"""The exact test for an infinite estimate, by linear programming (Konis, 2007), and the limiting model (Geyer, 2009).

It runs only when Newton's method has failed to converge. Each row of the data gives conditions a'd >= 0 on a direction
d. The directions that meet them all form a cone, along which the likelihood never falls. The supremum is reached by
going to infinity inside the cone, and maximising over the directions across it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from likreg.errors import listing
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import at_limits
from likreg.likelihood.protocol import Separation
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import TINY, distinct_rows, thinned
from likreg.numerics.progress import count_step
from likreg.solvers import tolerances as tol
from likreg.solvers.boundaries import Boundary
from likreg.solvers.objective import Restricted
from likreg.sources.protocol import Remote

T = TypeVar("T")

MOST_NAMED = 20  # infinite parameters, in a message
_ROUNDS = 200  # of constraint generation, of which a handful are usually enough
_RANDOM_RAYS = 8  # pairs of directions on the cone's surface, which show the new rows whose prediction it leaves open


class Recession(NamedTuple):
    """The cone of directions that lower no row's likelihood. Directions are columns.

    Attributes:
        direction: One inside the cone, which raises every row that any does; zero if none can be raised, (size,).
        span: An orthonormal basis of the cone's span, (size, m).
        flat: An orthonormal basis of the directions that move no row's likelihood at all, (size, k).
    """

    direction: Floats
    span: Floats
    flat: Floats


@dataclass
class Cone:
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

    def recession(self, space: Subspace) -> Recession | None:
        """The part of the cone that lies in `space`; None if that is only the origin."""
        basis = space.basis if space.is_whole else np.linalg.qr(space.basis).Q
        for _ in range(_ROUNDS):
            flat = basis @ self._apply(lambda rows: _null_space(thinned(rows) @ thinned(basis)))
            if flat.size and self._add_violated(np.hstack([flat, -flat]), most=3):
                continue
            direction, span, nearby = self._apply(partial(_recession, basis, self.constraints.tie))
            if direction.any() and self._add_violated(direction[:, None], most=10 * space.size):
                continue
            # Unless the directions around it are in the cone too, the working set has overstated the span.
            if not (direction.any() and self._add_violated(nearby, most=8)):
                return Recession(direction, span, flat) if span.size else None
        return None

    def signs(self, recession: Recession, functionals: Floats) -> tuple[Floats, Floats]:
        """The sign of each row of `functionals` inside the cone, and some directions on its surface, as columns.

        A sign is zero where the functional vanishes on the cone, and NaN where it takes both.
        """
        direction, span, flat = recession
        functionals = functionals / np.maximum(np.abs(functionals).max(axis=1, keepdims=True), TINY)
        least = tol.TIE_MARGIN * self.constraints.tie

        def along(directions: Floats) -> Floats:
            moves = functionals @ directions / np.maximum(np.abs(directions).max(axis=0), TINY)
            return np.where(np.abs(moves) > least, np.sign(moves), 0)

        signs, rays = along(direction[:, None])[:, 0], np.empty((self.size, 0))
        signs[along(flat).any(axis=1) | (along(span).any(axis=1) & (signs == 0))] = np.nan
        span = span @ _null_space(flat.T @ span)
        for _ in range(_ROUNDS if span.size else 0):
            claimed = (functionals * signs[:, None])[np.abs(signs) == 1]
            found = self._apply(partial(_on_surface, span, claimed, least))
            if not found.size:
                break
            if not self._add_violated(found, most=8):
                signs[(along(found) * signs[:, None] < 0).any(axis=1)] = np.nan
                rays = found
                break
        return signs, rays

    def _apply(self, function: Callable[[Floats], T]) -> T:
        return function(np.empty((0, self.size))) if self.working_set is None else self.working_set.apply(function)

    def _add_violated(self, directions: Floats, most: int) -> bool:
        """Add conditions that these directions violate to the working set, and say whether any was new."""
        count_step()
        violated = self.constraints.violated(directions, most)
        self.working_set = violated if self.working_set is None else self.working_set.merged(violated, distinct_rows)
        known, self.n_working = self.n_working, self.working_set.apply(len)
        return self.n_working > known


def at_separation(
    objective: Restricted, theta: Floats, recession: Recession, signs: Floats, rays: Floats
) -> Boundary | None:
    """The point far along the cone at which the limiting model holds; None if the likelihood is unbounded there."""
    likelihood, direction = objective.likelihood, recession.direction
    travelled = float(theta @ direction) / max(float(direction @ direction), TINY)
    lengths = np.array(tol.RECESSION_LENGTHS if direction.any() else [0.0])

    def left_at(length: float) -> float:
        """About how much higher the supremum is; inf where the likelihood cannot be computed."""
        at = likelihood.evaluate(theta + length * direction)
        slope = abs(float(at.score @ direction)) if at.finite else np.inf
        return slope * max(length + travelled, 1) / likelihood.dispersion

    # A user's density may lose its digits before the limit, so nearer points are tried next.
    for found in lengths[lengths <= tol.AT_LIMIT][::-1].tolist():
        if (remaining := left_at(found)) < np.inf:
            break
    for length in lengths[lengths > tol.AT_LIMIT].tolist() if found == tol.AT_LIMIT else ():
        if length < 3 * travelled:  # under a heavy tail, Newton's method has gone further already
            continue
        # Going too far costs the other rows their digits.
        if remaining < tol.SUPREMUM or (left := left_at(length)) > remaining / 2:
            break
        found, remaining = length, left
    if remaining > tol.CLOSE:
        return None
    parameters, outward = likelihood.parameters, max(found, tol.AT_LIMIT) * direction
    limits = np.where(signs > 0, parameters.bounds[:, 1], np.where(signs < 0, parameters.bounds[:, 0], np.nan))
    rays = rays / np.abs(rays).max(axis=0) * 10 * np.abs(outward).max()
    across = recession.flat @ np.random.default_rng(0).uniform(0.5, 1, recession.flat.shape[1])
    undetermined = [f"{label} is undetermined" for label in np.array(parameters.labels)[np.isnan(signs)]]
    description = listing(at_limits(parameters.labels, limits) + undetermined, MOST_NAMED)
    steps = np.vstack([outward, across, rays.T])
    return Boundary(theta + found * direction, recession.span.T, limits, description, signs != 0, steps)


def _recession(basis: Floats, tie: float, conditions: Floats) -> tuple[Floats, Floats, Floats]:
    """Under these conditions alone: a direction inside the cone, the cone's span, and directions around the first."""
    rows = thinned(conditions) @ thinned(basis)
    found = _most_separating(rows, tol.TIE_MARGIN * tie) if len(conditions) else np.zeros(basis.shape[1])
    slack, rounding = rows @ found, tie * np.abs(found).max()
    # A slight overlap has a finite maximum, but the linear programme's tolerance may take it for a tie.
    separated: Array = (slack > tol.TIE_MARGIN * rounding) & (slack.min(initial=0) >= -rounding)
    found, span = found * separated.any(), _null_space(rows[~separated])
    room = 0.5 / np.abs(rows[separated] @ span / slack[separated, None]).max(axis=0, initial=tie)
    nearby = found[:, None] + np.hstack([span * room, -span * room])
    # The programme is content with any length, and a needless one would cost the other rows their digits.
    length = max(slack[separated].min(), 1) if separated.any() else 1
    return basis @ found / length, basis @ span, basis @ nearby / length


def _on_surface(span: Floats, claimed: Floats, least: float, conditions: Floats) -> Floats:
    """Projections on the cone, as columns: of minus each row of `claimed` that can be negative, and of random ones.

    By Farkas's lemma a row is a positive combination of the conditions, or its residual from the nearest such
    combination is a direction in the cone along which it is negative.
    """
    from scipy.optimize import nnls

    def distinct_directions(vectors: Floats) -> Floats:
        vectors = vectors[np.abs(vectors).max(axis=1, initial=0) > least]
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors[np.unique(vectors.round(10), axis=0, return_index=True)[1]]

    rows, found = distinct_directions(thinned(conditions) @ span), np.empty((span.shape[1], 0))
    random = np.random.default_rng(0).normal(size=(_RANDOM_RAYS * (span.shape[1] > 1), span.shape[1]))
    for k, target in enumerate(np.vstack([random, -random, distinct_directions(claimed @ span)])):
        if k < 2 * len(random) or ((rows @ target).max() < 1 - tol.PARALLEL and (target @ found >= -least).all()):
            residual = nnls(rows.T, target, maxiter=30 * len(rows))[0] @ rows - target
            if (size := np.linalg.norm(residual)) > tol.IN_CONE:
                found = np.column_stack([found, residual / size])
    return span @ found


def _null_space(rows: Floats) -> Floats:
    """An orthonormal basis. A coordinate that no row involves is a vector of it, and is spared the eigensolver."""
    gram = rows.T @ rows
    gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
    is_used = gram.diagonal() > 0
    sizes, vectors = np.linalg.eigh(gram[np.ix_(is_used, is_used)])
    vectors = vectors[:, sizes <= tol.NULL_EIGENVALUE * sizes.max(initial=1.0)]
    basis = np.zeros((len(gram), vectors.shape[1]))
    basis[is_used] = vectors
    return np.hstack([basis, np.eye(len(gram))[:, ~is_used]])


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
