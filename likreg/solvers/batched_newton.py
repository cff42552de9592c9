"""Newton's method on a batch of replicates. It settles the plain cases, and leaves every doubt to `maximise`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from likreg.likelihood.batch import Batch, EvaluateBatch
from likreg.likelihood.constraints import Restricted
from likreg.numerics.arrays import Array, Floats
from likreg.solvers.failures import is_exact
from likreg.solvers.quadratic import pivot_change
from likreg.solvers.tolerances import STEADY, tolerance_for

_PASSES = 50
_FLAT = 1e-4  # the decrement below which a true maximum is two steps away
_MOST_INFLATION = 1e9  # of a variance, by the other parameters. Beyond it, a single fit judges identification.
_LARGEST_SWEEP = 16  # larger matrices are worth a call to LAPACK each


class Maxima(NamedTuple):
    """A row for each replicate. Only those that are `converged` mean anything."""

    theta: Floats
    information: Floats  # in the free coordinates, like its inverse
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
    else:
        work, squares = matrices.transpose(1, 2, 0).copy(), np.empty((size, len(matrices)))
        for k in range(size):
            squares[k], column = work[k, k], work[k].copy()
            scaled = column / squares[k]
            work -= column[:, None] * scaled
            work[k], work[:, k], work[k, k] = scaled, scaled, -1 / squares[k]
        inverses, pivots = -work.transpose(2, 0, 1), np.sqrt(squares.T)
    inflation = inverses.diagonal(0, 1, 2) * matrices.diagonal(0, 1, 2)
    doubtful = ~((pivots > 0) & (inflation < _MOST_INFLATION)).all(axis=1)
    inverses[doubtful] = pivots[doubtful] = np.nan
    return inverses, pivots


def batched_newton(evaluate: EvaluateBatch, objective: Restricted, start: Floats, batch: Batch) -> Maxima:
    """Climb from one start, halving any step that loses, until the rules of a single fit say to stop."""
    space, dispersion, count = objective.space, objective.likelihood.dispersion, len(batch)
    tolerance, size = tolerance_for(objective.nobs), space.size
    theta, step, score = np.tile(start[space.kept], (count, 1)), np.zeros((count, size)), np.zeros((count, size))
    value, decrement, pivots = np.full(count, -np.inf), np.full(count, np.inf), np.full((count, size), np.nan)
    informations, inverses = np.full((2, count, size, size), np.nan)
    converged, restless, active = np.zeros(count, dtype=bool), np.zeros(count, dtype=int), np.arange(count)

    for passes in range(_PASSES):
        trial = theta[active] + step[active]
        height, slope, information = evaluate(space.embed(trial), batch, active)
        if not space.is_whole:
            slope, information = slope @ space.basis, space.basis.T @ information @ space.basis
        # Without values, the trapezoid rule on the slopes tells a gain from a loss.
        gain = np.einsum("ij,ij->i", slope + score[active], step[active]) if height is None else height - value[active]
        finite = np.isfinite(slope.sum(axis=1) + information.sum(axis=(1, 2)) + (0 if height is None else height))
        taken = finite & ((gain >= 0) | (decrement[active] < _FLAT))
        refused, moved = active[~taken], active[taken]
        step[refused], pivots[refused] = step[refused] / 2, np.nan
        slope, information = slope[taken], information[taken]
        theta[moved], score[moved] = trial[taken], slope
        if height is not None:
            value[moved] = height[taken]

        inverse, now = invert(information)
        newton = np.einsum("ijk,ik->ij", inverse, slope)
        decrement[moved] = left = np.einsum("ij,ij->i", newton, slope) / dispersion
        steady, pivots[moved] = pivot_change(now, pivots[moved]) <= STEADY, now
        restless[moved] = np.where((left < _FLAT) & ~steady, restless[moved] + 1, 0)
        arrived = steady & (left <= tolerance)
        done = moved[arrived]
        theta[done] += newton[arrived]
        informations[done], inverses[done] = information[arrived], inverse[arrived]
        converged[done] = ~is_exact(theta[done], information[arrived] / dispersion, objective.nobs)

        if (bent := np.isnan(left)).any():
            newton[bent] = _damped_steps(information[bent], slope[bent])
        step[moved] = newton / np.maximum((np.abs(newton) / objective.max_step).max(axis=1, keepdims=True), 1)
        going = moved[~arrived & (restless[moved] <= 3) & np.isfinite(newton).all(axis=1)]
        active = np.sort(np.concatenate([going, refused])) if passes else going
        if not len(active):
            break
    return Maxima(space.embed(theta), informations, inverses, converged)


def _damped_steps(information: Floats, score: Floats) -> Floats:
    """Levenberg's steps, with twice the damping that makes each surface concave. NaN where it is merely flat."""
    diagonal = np.abs(information) * np.eye(score.shape[1])
    damping = np.full(len(score), np.nan)
    bent = np.flatnonzero(np.isnan(invert(information + 1e-7 * diagonal)[1][:, 0]))
    for trial in 4.0 ** np.arange(-3, 6):
        cured = ~np.isnan(invert(information[bent] + trial * diagonal[bent])[1][:, 0])
        damping[bent[cured]], bent = 2 * trial, bent[~cured]
        if not len(bent):
            break
    return np.einsum("ijk,ik->ij", invert(information + damping[:, None, None] * diagonal)[0], score)
