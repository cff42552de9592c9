"""The exact maximum of a concave quadratic less a sum of absolute values.

Without the quadratic it is a linear programme. Each pivot frees one row from its kink, and follows that edge across as
many other kinks as pay (Barrodale and Roberts, 1973). With it, directions that no kink holds are kept conjugate, as in
Beale's method. On many rows only those near the kink are pivoted (Portnoy and Koenker, 1997).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likreg.numerics.arrays import Array, Floats
from likreg.numerics.progress import count_step
from likreg.numerics.threads import quiet_blas_for

_UNUSED, _CONJUGATE = -1, -2  # in a basis, in place of a row: a direction that has not been searched yet, or has
_JITTER = 1e-10  # of a typical gap. It parts tied rows, on which pivots could cycle, and is taken out at the end.
_LEVEL = 1e-12  # a slope that is this share of the steepest possible is rounding
_PARALLEL = 1e-10  # a row that moves this share of the design's largest entry along an edge does not move
_FEW_ROWS = 3000  # with fewer, a pivot's cost is mostly overhead, and setting rows aside saves nothing
_PIVOTS = 200  # for each coordinate: some fifty times as many as are usual


class Problem(NamedTuple):
    """q(d) = pull'd - d' curvature d / 2 + sum_i (tilt_i z_i'd - size_i |gap_i - z_i'd|).

    The columns of the design Z, (n, p), should be about orthonormal under the weights size + |tilt|.
    """

    design: Floats
    gaps: Floats
    tilts: Floats
    sizes: Floats
    curvature: Floats
    pull: Floats

    def on(self, rows: Array) -> Problem:
        """With only these rows in the sum."""
        return Problem(self.design[rows], self.gaps[rows], self.tilts[rows], self.sizes[rows], *self[4:])

    def gain(self, step: Floats) -> float:
        """q(step) - q(0)."""
        moves = self.design @ step
        by_rows = self.tilts @ moves + self.sizes @ (np.abs(self.gaps) - np.abs(self.gaps - moves))
        return float(by_rows + (self.pull - self.curvature @ step / 2) @ step)

    @property
    def typical_gap(self) -> float:
        """The median of some gaps that are not zero."""
        gaps = np.abs(self.gaps[:: 1 + len(self.gaps) // 1000])
        return float(np.sort(gaps)[-(np.count_nonzero(gaps) + 1) // 2]) or 1.0

    @property
    def level(self) -> float:
        """The slope that counts as zero."""
        return _LEVEL * float(np.sqrt(self.sizes.sum() + np.abs(self.tilts).sum()))


class Vertex(NamedTuple):
    """A maximum of a `Problem`.

    Attributes:
        step: The maximiser d, (p,).
        basis: The rows that it holds on their kinks, (p,); negative for a direction that none holds.
        edges: Column j moves row `basis[j]` by one, and none of the others, (p, p).
        margin: The least slope at which q falls as a row leaves its kink.
    """

    step: Floats
    basis: Array
    edges: Floats
    margin: float


def simplex(problem: Problem, basis: Array | None = None) -> Vertex | None:
    """The maximum, or None if there is none. `basis` is that of a like problem's maximum, to start from."""
    jitter = _JITTER * problem.typical_gap * (np.random.default_rng(0).random(len(problem.gaps)) - 0.5)
    basis = basis if basis is not None and basis.min() >= 0 else None
    with quiet_blas_for(problem.design.size):
        found = _on_near_rows(problem._replace(gaps=problem.gaps + jitter), basis, problem.level)
    if found is None:
        return None
    held = found.basis >= 0
    rows = found.basis[held]
    missed = problem.gaps[rows] - problem.design[rows] @ found.step
    return found._replace(step=found.step + found.edges[:, held] @ missed)


def flat_direction(problem: Problem, found: Vertex) -> Floats | None:
    """A step between two maxima, which two slight and opposite pulls select; None if the maximum is unique."""
    if found.margin > 10 * problem.level:
        return None
    nudge = 1000 * problem.level * np.random.default_rng(0).normal(size=len(found.step))
    one, other = (simplex(problem._replace(pull=problem.pull + side * nudge), found.basis) for side in (1, -1))
    if one is None or other is None:
        return None
    apart = one.step - other.step
    return apart if np.abs(problem.design @ apart).max() > 1e4 * _JITTER * problem.typical_gap else None


def _on_near_rows(problem: Problem, basis: Array | None, level: float) -> Vertex | None:
    """Solve a sample, assume that rows far from its fit stay on their side, and take in those that do not."""
    design, (n, p) = problem.design, problem.design.shape
    size, start = int(np.sqrt(p) * n ** (2 / 3)), np.zeros(p)
    if n < max(_FEW_ROWS, 4 * size):
        return _pivoted(problem, start, basis, level)
    if basis is None:
        sample = problem.on(np.sort(np.random.default_rng(0).choice(n, size, replace=False)))
        sample = sample._replace(curvature=problem.curvature * size / n, pull=problem.pull * size / n)
        if (pilot := _on_near_rows(sample, None, level)) is not None:
            start = pilot.step
    gaps = problem.gaps - design @ start
    sides, distances = np.sign(gaps), gaps**2 / np.einsum("ij,ij->i", design, design)
    near, slopes = np.zeros(n, dtype=bool), problem.tilts + problem.sizes * sides
    near[[] if basis is None else basis] = True
    while (size := 2 * size) < n:
        near[np.argpartition(distances, size)[:size]] = True
        while True:
            rows = np.flatnonzero(near)
            part = problem.on(rows)._replace(pull=problem.pull + np.where(near, 0, slopes) @ design)
            if (found := _pivoted(part, start, None if basis is None else np.searchsorted(rows, basis), level)) is None:
                break
            crossed = ~near & (sides * problem.sizes * (problem.gaps - design @ found.step) < 0)
            found = found._replace(basis=np.where(found.basis < 0, found.basis, rows.take(found.basis, mode="clip")))
            if not crossed.any():
                return found
            if crossed.sum() > size / 4:
                break
            near |= crossed
            start, basis = found.step, found.basis if found.basis.min() >= 0 else None
    return _pivoted(problem, start, basis, level)


def _pivoted(problem: Problem, step: Floats, basis: Array | None, level: float) -> Vertex | None:
    """Pivot along the steepest edge until none rises."""
    design, sizes, curvature, p = problem.design, problem.sizes, problem.curvature, len(step)
    if basis is None:
        basis, edges = np.full(p, _UNUSED), np.eye(p)
    else:
        basis, edges = basis.copy(), np.linalg.inv(design[basis])
        step = edges @ problem.gaps[basis]
    gaps, least_move = problem.gaps - design @ step, _PARALLEL * max(design.max(), -design.min())
    signed = np.copysign(sizes, gaps)  # the slope that each row's absolute value adds
    signed[basis[basis >= 0]] = 0
    gradient = problem.pull + (problem.tilts + signed) @ design - curvature @ step
    for _ in range(_PIVOTS * (p + 1)):
        count_step()
        slopes, lengths = gradient @ edges, np.sqrt(np.einsum("ij,ij->j", edges, edges))
        rises = (np.abs(slopes) - np.where(basis >= 0, sizes.take(basis, mode="clip"), 0)) / lengths
        first = (basis == _UNUSED) | ((basis == _CONJUGATE) & (rises > level))
        j = np.where(first, rises, -np.inf).argmax() if first.any() else rises.argmax()
        if not (first[j] or rises[j] > level):
            return Vertex(step, basis, edges, float(-rises[basis >= 0].max(initial=-np.inf)))
        edge = edges[:, j] / np.copysign(lengths[j], slopes[j])
        moves, bend = design @ edge, curvature @ edge
        moves[np.abs(moves) < least_move] = 0
        length, crossed, stop = _along(gaps, moves, signed, rises[j], edge @ bend, level)
        if np.isinf(length):
            return None
        step, gradient = step + length * edge, gradient - length * bend - 2 * signed[crossed] @ design[crossed]
        gaps -= length * moves
        signed[crossed] *= -1
        if (freed := basis[j]) >= 0:
            signed[freed] = -np.copysign(sizes[freed], slopes[j])
            gradient += signed[freed] * design[freed]
        if stop >= 0:
            gradient -= signed[stop] * design[stop]
            signed[stop] = 0
        basis[j], along = stop, (design[stop] if stop >= 0 else bend if edge @ bend > 0 else edge) @ edges
        pivot = edges[:, j] / along[j]
        edges -= np.outer(pivot, along)
        edges[:, j] = pivot
    return None


def _along(
    gaps: Floats, moves: Floats, signed: Floats, rise: float, bend: float, level: float
) -> tuple[float, Array, int]:
    """The maximum along an edge: its distance, the rows that cross their kinks before it, and any that stops there."""
    ahead = np.flatnonzero(signed * moves > 0)
    times, count = np.maximum(gaps[ahead] / moves[ahead], 0), 128
    while True:  # few kinks are crossed as a rule, so only the nearest are sorted
        nearest = np.argpartition(times, count)[:count] if count < len(times) else np.arange(len(times))
        nearest = nearest[times[nearest].argsort()]
        rows, when = ahead[nearest], times[nearest]
        falls = 2 * (signed[rows] * moves[rows]).cumsum()
        if (k := (falls + bend * when).searchsorted(rise - level)) < len(rows) or count >= len(times):
            break
        count *= 16
    left = rise - (falls[k - 1] if k else 0)
    if k < len(rows) and bend * when[k] <= max(left, 0):
        return when[k], rows[:k], rows[k]
    return left / bend if bend > 0 else np.inf if left > level else 0.0, rows[:k], _CONJUGATE
