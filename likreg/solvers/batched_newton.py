"""Newton's method on a batch of replicates. A replicate that does not plainly converge is left to `maximise`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from likreg.likelihood.batch import Batch, EvaluateBatch
from likreg.numerics.arrays import Array, Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.failures import is_exact
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import pivot_change

_PASSES = 50  # a replicate that needs more is left to a single fit
_LARGEST_SWEEP = 16  # larger matrices are worth a call to LAPACK each


class Maxima(NamedTuple):
    """The maxima of a batch's replicates.

    Attributes:
        theta: The maximisers, (replicates, size).
        information: The observed informations in the free coordinates, (replicates, free, free).
        inverse: Their inverses.
        converged: Which replicates' entries are valid, (replicates,).
    """

    theta: Floats
    information: Floats
    inverse: Floats
    converged: Array


def invert(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses of symmetric matrices, and their Cholesky pivots; NaN for any that is not clearly definite."""
    size = matrices.shape[1]
    if size > _LARGEST_SWEEP:
        inverses, pivots = np.full(matrices.shape, np.nan), np.full(matrices.shape[:2], np.nan)
        for k, matrix in enumerate(matrices):
            factor, failed = lapack.dpotrf(matrix)
            if not failed:
                root = lapack.dtrtri(factor)[0]
                inverses[k], pivots[k] = root @ root.T, factor.diagonal()
    else:  # the sweep operator (Goodnight, 1979), on all the matrices at once
        work, squares = matrices.transpose(1, 2, 0).copy(), np.empty((size, len(matrices)))
        for k in range(size):
            squares[k], column = work[k, k], work[k].copy()
            scaled = column / squares[k]
            work -= column[:, None] * scaled
            work[k], work[:, k], work[k, k] = scaled, scaled, -1 / squares[k]
        inverses, pivots = -work.transpose(2, 0, 1), np.sqrt(squares.T)
    inflation = inverses.diagonal(0, 1, 2) * matrices.diagonal(0, 1, 2)
    doubtful = ~((pivots > 0) & (inflation < tol.MOST_INFLATION)).all(axis=1)
    inverses[doubtful] = pivots[doubtful] = np.nan
    return inverses, pivots


def batched_newton(evaluate: EvaluateBatch, objective: Restricted, start: Floats, batch: Batch) -> Maxima:
    """Newton's method with step halving, from one start, under a single fit's test of convergence."""
    space, dispersion, count = objective.space, objective.likelihood.dispersion, len(batch)
    tolerance, size = tol.final_decrement(objective.nobs), space.size
    theta, step, scores = np.tile(start[space.kept], (count, 1)), np.zeros((count, size)), np.zeros((count, size))
    values, decrement, pivots = np.full(count, -np.inf), np.full(count, np.inf), np.full((count, size), np.nan)
    informations, inverses = np.full((2, count, size, size), np.nan)
    converged, unsteady, active = np.zeros(count, dtype=bool), np.zeros(count, dtype=int), np.arange(count)

    for passes in range(_PASSES):
        trial = theta[active] + step[active]
        value, score, information = evaluate(space.embed(trial), batch, active)
        if not space.is_whole:
            score, information = score @ space.basis, space.basis.T @ information @ space.basis
        # Without values, the trapezoid rule on the scores gives the sign of the change.
        gain = np.einsum("ij,ij->i", score + scores[active], step[active]) if value is None else value - values[active]
        finite = np.isfinite(score.sum(axis=1) + information.sum(axis=(1, 2)) + (0 if value is None else value))
        taken = finite & ((gain >= 0) | (decrement[active] < tol.FLAT))
        refused, moved = active[~taken], active[taken]
        step[refused], pivots[refused] = step[refused] / 2, np.nan
        score, information = score[taken], information[taken]
        theta[moved], scores[moved] = trial[taken], score
        if value is not None:
            values[moved] = value[taken]

        inverse, new_pivots = invert(information)
        newton = np.einsum("ijk,ik->ij", inverse, score)
        decrement[moved] = remaining = np.einsum("ij,ij->i", newton, score) / dispersion
        steady, pivots[moved] = pivot_change(new_pivots, pivots[moved]) <= tol.STEADY, new_pivots
        unsteady[moved] = np.where((remaining < tol.FLAT) & ~steady, unsteady[moved] + 1, 0)
        finished = steady & (remaining <= tolerance)
        done = moved[finished]
        theta[done] += newton[finished]
        informations[done], inverses[done] = information[finished], inverse[finished]
        converged[done] = ~is_exact(theta[done], information[finished] / dispersion, objective.nobs)

        if (indefinite := np.isnan(remaining)).any():
            newton[indefinite] = _damped_steps(information[indefinite], score[indefinite])
        step[moved] = newton / np.maximum((np.abs(newton) / objective.max_step).max(axis=1, keepdims=True), 1)
        going = moved[~finished & (unsteady[moved] <= tol.UNSTEADY_STEPS) & np.isfinite(newton).all(axis=1)]
        active = np.sort(np.concatenate([going, refused])) if passes else going
        if not len(active):
            break
    return Maxima(space.embed(theta), informations, inverses, converged)


def _damped_steps(information: Floats, scores: Floats) -> Floats:
    """Levenberg's steps, with twice the damping that makes each information definite; NaN if it is only singular."""
    diagonal = np.abs(information) * np.eye(scores.shape[1])
    damping = np.full(len(scores), np.nan)
    indefinite = np.flatnonzero(np.isnan(invert(information + tol.SINGULAR_RIDGE * diagonal)[1][:, 0]))
    for trial in 4.0 ** np.arange(-3, 6):
        definite = ~np.isnan(invert(information[indefinite] + trial * diagonal[indefinite])[1][:, 0])
        damping[indefinite[definite]], indefinite = 2 * trial, indefinite[~definite]
        if not len(indefinite):
            break
    return np.einsum("ijk,ik->ij", invert(information + damping[:, None, None] * diagonal)[0], scores)
