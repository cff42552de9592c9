"""Factorisations, rank and conditioning."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from likreg.numerics.arrays import Array, Floats

_ALIASED = 1e-10  # of a column's own length
_ROUNDING = 1e-13  # of the lengths of the columns that cancel to form it


def r_factor(matrix: Floats) -> Array:
    return np.linalg.qr(matrix, mode="r")


def independent_columns(r: Floats) -> tuple[Array, Floats]:
    """Which columns of a triangular factor are not combinations of earlier ones, and the factor of those."""
    lengths = np.hypot.reduce(r, axis=0)
    kept = np.flatnonzero(lengths > 0)
    while True:
        factor = r if len(kept) == len(lengths) else r_factor(r[:, kept])
        left = np.abs(factor.diagonal()) / lengths[kept]
        sound = int(np.argmax(np.append(left <= _ALIASED, True)))
        # Column j of the inverse holds the combination that isolates column j: is it more than rounding?
        cancelling = np.abs(triangular_inverse(factor[:sound, :sound] / lengths[kept[:sound]])).sum(axis=0)
        sound = int(np.argmax(np.append(cancelling * _ROUNDING >= 1, True)))
        if sound == len(kept):
            return kept, factor
        kept = np.delete(kept, sound)


def triangular_inverse(triangular: Floats) -> Floats:
    return lapack.dtrtri(triangular)[0] if triangular.size else triangular


def dependent_columns(gram: Floats) -> Array:
    """Cholesky in order, passing over the columns that earlier ones explain."""
    lower, dependent = np.zeros_like(gram), np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        rest = gram[j:, j] - lower[j:, :j] @ lower[j, :j]
        dependent[j] = rest[0] <= 1e-11 * gram[j, j]
        if not dependent[j]:
            lower[j:, j] = rest / np.sqrt(rest[0])
    return dependent


def condition(gram: Floats) -> float:
    """LAPACK's estimate of the condition number once the columns are scaled."""
    lengths = np.sqrt(gram.diagonal())
    if not (len(gram) and 1e-140 < lengths.min() <= lengths.max() < 1e140):
        return np.inf
    factor, failed = lapack.dpotrf(gram / lengths / lengths[:, None])
    return np.inf if failed else 1 / max(lapack.dpocon(factor, 1.0)[0], 1e-300)
