"""Factorisations, rank and conditioning."""

from __future__ import annotations

import contextlib
import functools
import itertools

import numpy as np
from scipy.linalg import lapack, solve_triangular

from likreg.numerics.arrays import UNCHANGED, Array, Floats
from likreg.numerics.threads import quiet_blas

TINY = 1e-300  # a floor for divisors, above the subnormal numbers
_THIN_CELLS, _THIN_SHARE = 100_000, 0.02  # past this size and below this share of nonzeros, sparse products are faster
_ALIASED = 1e-10  # a column whose residual on earlier ones is this share of its length is a combination of them
_ALIASED_IN_GRAM = 1e-11  # the same for squared lengths, which a Gram matrix holds to about 1e-15
_ROUNDING = 1e-13  # a residual that is this share of the columns that cancel to form it is their rounding error
_LONGEST = 1e140  # sums of squares of longer columns are close to overflow, and of shorter than 1 / this to underflow
_SLOWER_IN_THREADS = range(32, 1000)  # sizes at which LAPACK wakes its threads, and that takes longer than the work
_PANEL = 64  # columns of a sweep that one matrix product updates
_ZERO_SCALE = 1e-150  # dividing twice by a smaller scale could overflow


class ScaledSymmetric:
    """A symmetric matrix A = D S D, factorised as S, whose diagonal is +-1, so that no variable's units matter.

    Solves use Cholesky's factor of S, or LU if S is indefinite. They give NaN if S is exactly singular.

    Args:
        matrix: A, (k, k). It may be empty.
        like: A matrix whose diagonal gives D, in place of A's own.

    Attributes:
        scale: The diagonal of D, sqrt|A_jj|, or 1 where that is zero, (k,).
        scaled: S, (k, k).
        least_pivot: The least squared diagonal entry of Cholesky's factor of S; 0 if there is no such factor.
    """

    def __init__(self, matrix: Floats, like: Floats | None = None) -> None:
        self.scale = scale = np.sqrt(np.abs((matrix if like is None else like).diagonal()))
        if min(scale.tolist(), default=1.0) < _ZERO_SCALE:  # on a short vector, Python's min is faster than NumPy's
            scale[scale < _ZERO_SCALE] = 1.0
        self.scaled = matrix / scale / scale[:, None]
        with threads_for_square(len(scale)):
            self._factor, failed = lapack.dpotrf(self.scaled)
        self.least_pivot: float = 0.0 if failed else min(self._factor.diagonal().tolist(), default=1.0) ** 2
        self._eigen: tuple[Floats, Floats] | None = None

    def is_definite(self, tolerance: float = 0.0) -> bool:
        """Whether A is finite and every eigenvalue of S exceeds `tolerance`."""
        finite = bool(np.isfinite(self.scaled).all())
        return finite and self.least_pivot > 0 and (not tolerance or bool((self.eigen[0] > tolerance).all()))

    @property
    def eigen(self) -> tuple[Floats, Floats]:
        """The eigenvalues of S in increasing order, and its eigenvectors as columns."""
        if self._eigen is None:
            self._eigen = lapack.dsyevd(self.scaled, lower=True)[:2]  # np.linalg.eigh takes twice as long when small
        return self._eigen

    @property
    def pivots(self) -> Floats:
        """The diagonal of Cholesky's factor of a definite A."""
        return self._factor.diagonal() * self.scale

    @property
    def logdet(self) -> float:
        """log det A; NaN unless A is definite."""
        return 2 * float(np.log(self.pivots).sum()) if self.least_pivot > 0 else np.nan

    @property
    def condition(self) -> float:
        """LAPACK's estimate of the 1-norm of S^-1; inf unless A is definite."""
        return 1 / max(lapack.dpocon(self._factor, 1.0)[0], TINY) if self.least_pivot > 0 else np.inf

    @property
    def inverse(self) -> Floats:
        """A^-1."""
        with threads_for_square(len(self.scale)):
            return self.solve(np.eye(len(self.scale)))

    @property
    def inverse_root(self) -> Floats:
        """The upper triangular W with W'AW = I, for a definite A."""
        return triangular_inverse(self._factor) / self.scale[:, None]

    def solve(self, b: Floats) -> Floats:
        """A^-1 b, for b of shape (k,) or (k, m)."""
        if not b.size:
            return b
        scale = self.scale if b.ndim == 1 else self.scale[:, None]
        if self.least_pivot > 0:
            return lapack.dpotrs(self._factor, b / scale)[0] / scale
        *_, solution, singular = lapack.dgesv(self.scaled, b / scale)
        return np.full(b.shape, np.nan) if singular else solution / scale

    def quadratic_form(self, v: Floats) -> float:
        """v' A^-1 v."""
        return float(v @ self.solve(v))

    def rank(self, tolerance: float) -> int:
        """The number of eigenvalues of S above `tolerance`."""
        return int((self.eigen[0] > tolerance).sum())

    def pseudo_solve(self, v: Floats, tolerance: float) -> Floats:
        """A^- v for a vector v, where A^- is the generalised inverse over the eigenvalues of S above `tolerance`."""
        values, vectors = self.eigen
        values, vectors = values[values > tolerance], vectors[:, values > tolerance]
        return vectors @ (v / self.scale @ vectors / values) / self.scale

    def pseudo_quadratic_form(self, v: Floats, tolerance: float) -> tuple[float, int]:
        """v' A^- v with the generalised inverse of `pseudo_solve`, and its degrees of freedom."""
        return float(v @ self.pseudo_solve(v, tolerance)), self.rank(tolerance)


def threads_for_square(size: int) -> contextlib.AbstractContextManager[None]:
    """Keep BLAS to one thread for square matrices of this size, if its others would cost more than they save."""
    return quiet_blas() if size in _SLOWER_IN_THREADS else UNCHANGED


@functools.cache
def triangle(size: int) -> tuple[list[tuple[int, int]], Array]:
    """The entries on and above a diagonal, row by row, and the place among them of each entry of a symmetric matrix."""
    pairs, places = list(itertools.combinations_with_replacement(range(size), 2)), np.zeros((size, size), np.intp)
    places[np.triu_indices(size)] = range(len(pairs))
    return pairs, np.maximum(places, places.T)


def inverse_within(matrix: Floats, basis: Floats) -> Floats:
    """B (B'AB)^-1 B': the inverse of a symmetric A in the directions B, which is zero in those that are held."""
    return basis @ ScaledSymmetric(basis.T @ matrix @ basis).inverse @ basis.T


def r_factor(matrix: Floats) -> Array:
    """R in the QR decomposition."""
    return np.linalg.qr(matrix, mode="r")


def independent_columns(r: Floats) -> tuple[Array, Floats]:
    """Which columns of a triangular factor are not combinations of earlier ones, and the factor of those."""
    lengths = np.hypot.reduce(r, axis=0)
    least = _ALIASED * lengths
    while True:
        kept, factor = _without_short_residuals(r, least)
        # Column j of the inverse holds the combination that isolates column j. Large weights mean cancellation.
        cancelling = np.abs(triangular_inverse(factor / lengths[kept])).sum(axis=0) * _ROUNDING >= 1
        if not cancelling.any():
            return kept, factor
        least[kept[cancelling.argmax()]] = np.inf


def _without_short_residuals(r: Floats, least: Floats) -> tuple[Array, Floats]:
    """Skip each column whose residual is at most `least`. Householder's reflections restore the triangle after it."""
    if (np.abs(r.diagonal()) > least).all():
        return np.arange(len(r)), r
    work, kept = np.array(r[: np.flatnonzero(r.any(axis=1)).max(initial=-1) + 1], order="C"), list[int]()
    for j in range(len(least)):
        rest = work[len(kept) : j + 1, j:]
        if (length := np.hypot.reduce(rest[:, 0], initial=0.0)) > least[j]:
            normal = rest[:, 0] / length
            normal[0] += np.copysign(1, normal[0])
            rest -= np.outer(normal / abs(normal[0]), normal @ rest)
            kept.append(j)
    return np.array(kept, dtype=np.intp), np.triu(work[: len(kept), kept])


def triangular_inverse(triangular: Floats) -> Floats:
    """The inverse of an upper triangular matrix, which may be empty."""
    return lapack.dtrtri(triangular)[0] if triangular.size else triangular


def is_rounding(lengths: Floats, weights: Floats, sizes: Floats, own: Array) -> Array:
    """Whether each residual X @ weights of a column `own` shows it to be aliased, as `independent_columns` judges.

    `lengths` are those of the residuals, and `sizes` those of the columns of X.
    """
    terms = np.abs(weights) * sizes[:, None]
    return lengths <= np.maximum(_ALIASED * terms[own, np.arange(len(own))], _ROUNDING * terms.sum(axis=0))


def regressions_on_earlier(gram: Floats, regressors: Array, columns: Array) -> tuple[Floats, Array]:
    """The slopes of each of `columns` on the `regressors` before it, and whether the Gram matrix shows no residual."""
    lower = np.linalg.cholesky(gram[np.ix_(regressors, regressors)])
    explained = solve_triangular(lower, gram[np.ix_(regressors, columns)], lower=True) * (regressors[:, None] < columns)
    is_exact = (explained**2).sum(axis=0) >= (1 - _ALIASED_IN_GRAM) * gram.diagonal()[columns]
    return solve_triangular(lower, explained, lower=True, trans="T"), is_exact


def dependent_columns(gram: Floats, share: float = _ALIASED_IN_GRAM) -> Array:
    """Which columns earlier ones explain but for `share` of their square, by a Cholesky sweep that skips them."""
    lower, dependent = np.zeros_like(gram), np.zeros(len(gram), dtype=bool)
    for first in range(0, len(gram), _PANEL):
        panel = gram[first:, first : first + _PANEL] - lower[first:, :first] @ lower[first : first + _PANEL, :first].T
        for j, column in enumerate(panel.T, first):
            rest = column[j - first :] - lower[j:, first:j] @ lower[j, first:j]
            dependent[j] = rest[0] <= share * gram[j, j]
            if not dependent[j]:
                lower[j:, j] = rest / np.sqrt(rest[0])
    return dependent


def condition(gram: Floats) -> float:
    """LAPACK's estimate of a Gram matrix's condition number once its columns are scaled; inf if it is singular."""
    lengths = np.sqrt(gram.diagonal())
    if not (len(gram) and 1 / _LONGEST < lengths.min() <= lengths.max() < _LONGEST):
        return np.inf
    return ScaledSymmetric(gram).condition


def thinned(matrix: Floats) -> Array:
    """A large matrix that is nearly all zeros in sparse form, and any other as it is."""
    if matrix.size < _THIN_CELLS or np.count_nonzero(is_filled := matrix != 0) > _THIN_SHARE * matrix.size:
        return matrix
    from scipy.sparse import csr_array

    places = np.divmod(np.flatnonzero(is_filled), matrix.shape[1])
    return csr_array((matrix[places], places), shape=matrix.shape)


def distinct_rows(*matrices: Floats) -> Floats:
    """`np.unique(np.vstack(matrices), axis=0)`, by comparing bytes, which is far quicker on long rows."""

    def key(row: Floats) -> bytes:
        bits = (row + 0.0).view(np.int64)  # adding zero turns -0 into 0
        return (bits ^ (bits >> 63 | -(2**63))).astype(">i8").tobytes()  # these sort as the numbers do

    rows = {key(row): row for matrix in matrices for row in matrix}
    return np.array([rows[each] for each in sorted(rows)]).reshape(len(rows), matrices[0].shape[1])


def symmetrised(information: Floats, noise: Floats) -> Floats:
    """Differences of a score, with each mixed derivative weighted towards the one of its two that has less noise."""
    noise = np.maximum(noise / (noise.max(initial=0) or 1.0), 1e-100)
    return (weighted := information * (noise[:, None] / (noise + noise[:, None]))) + weighted.T
