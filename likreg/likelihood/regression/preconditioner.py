"""The coordinates in which a design's coefficients are estimated: full rank, and well conditioned."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import (
    condition,
    dependent_columns,
    independent_columns,
    is_rounding,
    r_factor,
    regressions_on_earlier,
    triangular_inverse,
)
from likreg.numerics.threads import BLOCK_SIZES
from likreg.sources.protocol import Source

SAMPLE_ROWS = BLOCK_SIZES[-1]  # so that a sample fills whole blocks
_NARROW, _PAIR = 15, 2 * BLOCK_SIZES[1]  # columns for which that is enough, and the rows of a block for two threads
_CELLS_TO_SAVE_A_PASS = 4_000_000  # the largest subsample, in rows x columns, where each pass reads the data again
# X'WX loses a digit for each factor of ten in its condition number. Orthogonalising the columns cures that,
# but costs a matrix product in every pass, so large data accept a larger loss.
_CONDITION_LIMIT = {"small": 1e4, "large": 1e7}
_DOUBTFUL = 1e-6  # a column that earlier ones explain but for this share of its square costs a Gram matrix six digits

MatrixOf = Callable[[Rows], Matrix]


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """The change of coordinates beta = T theta, for a design X of p columns and rank r.

    The columns of XT have mean squares near one. T is `orthogonaliser` on the dense columns, then the choice of the
    columns `kept`, then `scale`. Beside cut points, X is the design less its `centre`.

    Attributes:
        transform: T, (p, r), with a zero row for each aliased column.
        orthogonaliser: Multiplies each block's dense columns, (n_dense, n_dense); None where scaling is enough.
            With p rows, it multiplies the indicators too, and may form more dense columns, which go last.
        scale: The rest of T, (r,). It is applied to sums over rows, and not to the rows.
        n_dense: The number of columns that are not indicators.
        rests_on_few_rows: Whether a few rows dominate some column, so that a subsample would misjudge it.
        moved: `places`, if some columns may have gone last.
        centre: What is taken from each column for cut points to absorb, (p,); None if there are none. It is zero
            for indicators, and wherever scaling is enough.
        n_penalised: The last columns, which a penalty identifies. They are never aliased, mixed or scaled.
    """

    transform: Floats
    orthogonaliser: Floats | None
    scale: Floats
    n_dense: int = 0
    rests_on_few_rows: bool = False
    moved: Array = None
    centre: Floats | None = None
    n_penalised: int = 0

    def with_penalised(self, count: int) -> Preconditioner:
        """For a design with this many more dense columns."""
        if not count:
            return self
        width, by, ones = len(self.transform), self.orthogonaliser, np.eye(count)
        if by is not None:  # any columns that it forms stay last
            last = by.shape[1] - self.n_dense
            by = block_diag(by, ones)[
                :, np.r_[: self.n_dense, by.shape[1] + np.arange(count), self.n_dense + np.arange(last)]
            ]
        places = np.append(self.places + count * (self.places >= width), width + np.arange(count))
        centre = None if self.centre is None else np.pad(self.centre, (0, count))
        scale, n_dense = np.append(self.scale, np.ones(count)), self.n_dense + count
        return Preconditioner(
            block_diag(self.transform, ones), by, scale, n_dense, self.rests_on_few_rows, places, centre, count
        )

    @cached_property
    def kept(self) -> Array:
        """Which columns are not aliased, (p,)."""
        return self.transform.any(axis=1)

    @cached_property
    def places(self) -> Array:
        """Which column of an orthogonalised matrix each working coordinate multiplies, (r,)."""
        return np.flatnonzero(self.kept) if self.moved is None else self.moved

    @cached_property
    def cancellation(self) -> float:
        """By what factor orthogonalising magnifies the rounding of the columns."""
        if self.orthogonaliser is None or not self.scale.size:
            return 1.0
        transform = self.transform[self.kept]
        sizes = np.linalg.norm(triangular_inverse(transform), axis=0)
        sizes = sizes if self.centre is None else np.hypot(sizes, self.centre[self.kept])
        return float((sizes @ np.abs(transform)).max())

    def centred(self, matrix: Matrix) -> Matrix:
        """The design less its `centre`."""
        if self.centre is None or self.orthogonaliser is None:
            return matrix
        if any(self.centre[indicator.columns].any() for indicator in matrix.indicators):
            matrix = Matrix(matrix.to_array())  # new rows may hold as codes the dummies that the fit held dense
        return Matrix(matrix.dense - self.centre[matrix.dense_columns], matrix.indicators)

    def orthogonalised(self, matrix: Matrix) -> Matrix:
        if (by := self.orthogonaliser) is None:
            return matrix
        return Matrix(matrix.dense @ by if len(by) == matrix.dense.shape[1] else matrix.times(by), matrix.indicators)

    def scaled(self, gram: Floats, other: Preconditioner) -> Floats:
        """A cross-product of orthogonalised columns, in working coordinates."""
        if gram.size > len(self.scale) * len(other.scale):
            gram = gram[self.places][:, other.places]
        return gram * (self._squares if other is self else np.outer(self.scale, other.scale))

    @cached_property
    def _squares(self) -> Floats:
        return np.outer(self.scale, self.scale)

    def coefficients(self, theta: Floats) -> Floats:
        """`transform @ theta`, without the product where only scaling is needed."""
        return (theta.T * self.scale).T if self.orthogonaliser is None else self.transform @ theta

    def transformed(self, sums: Floats) -> Floats:
        """`sums @ transform`."""
        return sums * self.scale if self.orthogonaliser is None else sums @ self.transform


def sample_of(source: Source, width: int) -> Source:
    """Enough rows to show the shape of a likelihood with `width` columns; all of them, if that saves little."""
    size = SAMPLE_ROWS
    if width > _NARROW:  # more rows save passes, until the sample's own information costs more than those
        wanted = min(max(source.n_rows // 12, 50 * width), SAMPLE_ROWS * (2 + 2 * (width > 64)))
        size = max(round(wanted / _PAIR) * _PAIR, 2 * _PAIR, min(source.block_size, 65_536))
    if source.rereads:  # a closer start saves a pass
        size = max(size, min(source.n_rows // 8, _CELLS_TO_SAVE_A_PASS // max(width, 20)))
    return source.sample(size) if source.n_rows > 3 * size else source


def triangular_factor(source: Source, columns: Callable[[Rows], Array]) -> Floats:
    """The square R of a QR decomposition of `columns`, by Householder reflections on one block at a time."""
    r = source.sum(lambda rows: r_factor(np.asarray(columns(rows))), lambda *factors: r_factor(np.vstack(factors)))
    return np.vstack([r, np.zeros((r.shape[1] - len(r), r.shape[1]))])


def gram_factor(source: Source, columns: Callable[[Rows], Array], gram: Floats, limit: float) -> Floats:
    """`triangular_factor` from the columns' Gram matrix, which spares a pass, unless its condition is past `limit`."""
    return np.linalg.cholesky(gram).T if condition(gram) < limit else triangular_factor(source, columns)


def matrix_of(formula: int) -> MatrixOf:
    return lambda rows: rows.matrices[formula]


def find_preconditioner(source: Source, sample: Source, design: MatrixOf) -> Preconditioner:
    """Scale the columns if that is enough, which a sample can usually show; else orthogonalise them."""
    limit = _CONDITION_LIMIT["small" if source.n_rows <= SAMPLE_ROWS else "large"]
    rests_on_few_rows = sample is not source and _rests_on_few_rows(sample, design)
    seen = source if rests_on_few_rows else sample
    gram = seen.sum(lambda rows: design(rows).gram()) / seen.n_rows
    dense, is_dummy = sample.gathered(lambda rows: (design(rows).dense_columns, design(rows).is_dummy))
    if condition(gram) < limit:
        scale = np.exp2(np.rint(-0.5 * np.log2(gram.diagonal())))  # powers of two change no digit
        return Preconditioner(np.diag(scale), None, scale, len(dense), rests_on_few_rows)
    found = _orthogonalised(seen, design, dense, is_dummy, np.ones(len(gram), dtype=bool), rests_on_few_rows)
    if seen is not source and not found.kept.all():  # only all the rows can prove that a column is aliased
        return _orthogonalised(source, design, dense, is_dummy, np.ones(len(gram), dtype=bool), rests_on_few_rows)
    return found


def _orthogonalised(
    source: Source, design: MatrixOf, dense: Array, is_dummy: Array, allowed: Array, rests_on_few_rows: bool
) -> Preconditioner:
    """Dense columns are orthogonalised. Indicators keep their codes, so most are only scaled or left out."""
    width, candidates = len(allowed), np.flatnonzero(allowed[dense])
    r = triangular_factor(source, lambda rows: design(rows).dense[:, candidates])
    independent, factor = independent_columns(r)
    kept = candidates[independent]
    orthogonaliser = np.zeros((len(dense), len(dense)))
    orthogonaliser[np.ix_(kept, kept)] = triangular_inverse(factor) * np.sqrt(source.n_rows)
    if len(dense) == width:
        return Preconditioner(orthogonaliser[:, kept], orthogonaliser, np.ones(len(kept)), width, rests_on_few_rows)
    allowed, sizes = allowed.copy(), np.zeros(width)
    allowed[np.delete(dense, kept)] = False
    sizes[dense[candidates]] = np.hypot.reduce(r, axis=0) / np.sqrt(source.n_rows)
    found = _beside_indicators(source, design, dense, is_dummy, allowed, orthogonaliser, sizes)
    return replace(found, rests_on_few_rows=rests_on_few_rows)


def _beside_indicators(
    source: Source,
    design: MatrixOf,
    dense: Array,
    is_dummy: Array,
    allowed: Array,
    orthogonaliser: Floats,
    sizes: Floats,
) -> Preconditioner:
    """The preconditioner of all `allowed` columns, from that of the dense ones and their root mean squares, `sizes`.

    A Gram matrix cannot tell an aliased column from one that is very near the span of earlier ones, as a column far
    from zero is beside all of a factor's dummies. Such a column is replaced by its residual, and measured again.
    """
    width, kept = len(allowed), allowed.copy()
    basis, places, is_formed = np.eye(width), np.arange(width), np.isin(np.arange(width), dense)
    basis[np.ix_(dense, dense)] = orthogonaliser

    def measured() -> Floats:
        unscaled = Preconditioner(orthogonaliser, orthogonaliser, np.ones(0))
        return source.sum(lambda rows: unscaled.orthogonalised(design(rows)).gram())[places][:, places] / source.n_rows

    gram = measured()
    sizes, found = np.where(is_formed, sizes, np.sqrt(gram.diagonal())), (orthogonaliser, places.copy())
    while (doubtful := np.flatnonzero(kept & dependent_columns(gram * np.outer(kept, kept), _DOUBTFUL))).size:
        safe = np.setdiff1d(np.flatnonzero(kept), doubtful)
        slopes, is_exact = regressions_on_earlier(gram, safe, doubtful)
        is_measured = is_formed | ~is_dummy
        is_exact &= ~is_measured[doubtful] & (np.abs(slopes[is_measured[safe]]) < _DOUBTFUL).all(axis=0)
        kept[doubtful[is_exact]] = False  # counts of rows are exact, so dummies alone need no second look
        if not (doubtful := doubtful[~is_exact]).size:
            break
        basis[:, doubtful] -= basis[:, safe] @ slopes[:, ~is_exact]
        is_formed[doubtful] = True
        extra = np.setdiff1d(np.flatnonzero(is_formed & kept), dense)
        orthogonaliser, places[extra] = basis[:, [*dense, *extra]], width + np.arange(len(extra))
        gram = measured()
        kept[doubtful] = ~is_rounding(np.sqrt(gram.diagonal()[doubtful]), basis[:, doubtful], sizes, doubtful)
        if not kept[doubtful].any():
            break
        found = orthogonaliser, places.copy()
    if (kept != allowed)[dense].any():  # later dense columns were orthogonalised against an aliased one
        return _orthogonalised(source, design, dense, is_dummy, kept, False)
    scale = gram.diagonal()[kept] ** -0.5
    return Preconditioner(basis[:, kept] * scale, found[0], scale, len(dense), moved=found[1][kept])


def _rests_on_few_rows(sample: Source, design: MatrixOf) -> bool:
    """Whether some column's sum of squares is as uncertain as it would be from thirty equal rows, or fewer."""

    def moments(rows: Rows) -> tuple[Floats, Floats]:
        squares, counts = design(rows).squared(), rows.counts
        return squares.weighted_sum(counts), squares.squared().weighted_sum(counts * np.maximum(counts - 1, 0))

    second, fourth = sample.sum(moments)
    return bool((30 * fourth >= second**2).any())
