"""What is left of columns once the absorbed factors are regressed out of them, under the rows' own weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likreg.design.block import Rows
from likreg.errors import ConvergenceError
from likreg.likelihood.absorbed.factors import Factors, Normal, gathered
from likreg.likelihood.regression.estimability import Aliasing
from likreg.likelihood.regression.normal import prior_weights
from likreg.likelihood.regression.preconditioner import Preconditioner, gram_factor
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import r_factor, triangular_inverse
from likreg.sources.protocol import Source

_WELL_CONDITIONED = 1e3  # up to this, the factor of a Gram matrix loses no digit that matters, and is cheaper than QR
_SOLVED = 1e-9  # of a column's spread: a smaller residual is the error of the iterations
_ROUNDING = 1e-13  # of its length: a smaller one is rounding


def _response(rows: Rows) -> Floats:
    return rows.y if rows.offsets[0] is None else rows.y - rows.offsets[0]


@dataclass(frozen=True, eq=False)
class Projection:
    """The main design's p columns and, in a linear model, the response less its offset, regressed on Z.

    Attributes:
        slopes: Each one's coefficients, (levels, p) or (levels, p + 1).
        root: The R of a QR decomposition of the residuals, each row times the root of its weight.
        noise: For each column, the length of a residual that is no more than the error of computing it.
        sizes: Each column's root mean square.
    """

    slopes: Floats
    root: Floats
    noise: Floats
    sizes: Floats

    @staticmethod
    def of(source: Source, factors: Factors, with_response: bool) -> Projection:
        assert (everything := source.rows) is not None
        weights = prior_weights(everything)
        sums = factors.cross(weights, everything.matrices[0])
        if with_response:
            response = _response(everything)
            sums = np.column_stack([sums, factors.sums(response if weights is None else response * weights)])
        total = float(len(everything) if weights is None else weights.sum())
        means = sums[factors.spans[0]].sum(axis=0) / total
        normal = Normal(factors, None if weights is None else weights[None, None], factors.is_redundant)
        slopes = normal.solve(sums[None])[0]
        del normal
        if not np.isfinite(slopes).all():
            raise ConvergenceError("The absorbed factors are too weakly connected for their effects to be found.")

        def residuals(rows: Rows) -> Floats:
            left, matrix = gathered(slopes, factors.spans, rows.absorbed), rows.matrices[0]
            left[:, : matrix.width] -= matrix.to_array()
            if with_response:
                left[:, -1] -= _response(rows)
            return left if (own := prior_weights(rows)) is None else left * np.sqrt(own)[:, None]

        gram = source.sum(lambda rows: np.dot((left := residuals(rows)).T, left))
        root = gram_factor(source, residuals, gram, _WELL_CONDITIONED) if len(gram) else gram
        squares = gram.diagonal() + np.abs(np.einsum("lp,lp->p", slopes, sums))
        noise = _SOLVED * np.sqrt(np.abs(squares - total * means**2)) + _ROUNDING * np.sqrt(squares)
        return Projection(slopes, root, noise, np.where(squares > 0, np.sqrt(squares / total), 1.0))

    def independent(self, columns: Array) -> Array:
        """Those of some columns that are no combination of the factors and of the ones before them."""
        kept = columns[np.hypot.reduce(self.root[:, columns], axis=0, initial=0) > self.noise[columns]]
        while len(kept):
            factor = r_factor(self.root[:, kept])
            leading = int(np.argmax(np.append(np.abs(factor.diagonal()) <= self.noise[kept], True)))
            # Column j of the inverse holds the combination that isolates column j, and so adds up their errors.
            errors = self.noise[kept[:leading]] @ np.abs(triangular_inverse(factor[:leading, :leading]))
            if (leading := int(np.argmax(np.append(errors >= 1, True)))) == len(kept):
                break
            kept = np.delete(kept, leading)
        return kept

    def preconditioner(self, width: int, n_rows: int) -> Preconditioner:
        """Coordinates in which the residuals of the first columns are orthogonal, with mean squares of one."""
        kept, orthogonaliser = self.independent(np.arange(width)), np.zeros((width, width))
        if len(kept):
            factor = r_factor(self.root[:, kept])
            orthogonaliser[np.ix_(kept, kept)] = triangular_inverse(factor * np.sign(factor.diagonal())[:, None])
        orthogonaliser *= np.sqrt(n_rows)
        return Preconditioner(orthogonaliser[:, kept], orthogonaliser, np.ones(len(kept)), width)

    def aliasing(self, transform: Floats) -> Aliasing | None:
        """The changes of the coefficients that the effects can undo; None if there are none."""
        width, lost = len(transform), ~transform.any(axis=1)
        if not lost.any():
            return None
        root, sizes = self.root[:, :width], self.sizes[:width]
        slopes = transform @ np.linalg.lstsq(root @ transform, root[:, lost])[0]
        slopes[np.abs(slopes) * np.hypot.reduce(root, axis=0)[:, None] <= self.noise[:width][lost]] = 0
        changes = (np.eye(width)[:, lost] - slopes) * sizes[:, None]
        return Aliasing(changes / np.abs(changes).max(axis=0), sizes, np.zeros(lost.sum()))

    def least_squares(self, transform: Floats) -> tuple[Floats, Floats, float]:
        """The response's coefficients in these coordinates, their Gram matrix, and the RSS."""
        root = r_factor(np.column_stack([self.root[:, :-1] @ transform, self.root[:, -1]]))
        own, left = root[:-1, :-1], abs(root[-1, -1])
        coordinates = triangular_inverse(own) @ root[:-1, -1]
        noise = self.noise @ np.abs(np.append(transform @ coordinates, 1)) / 100  # a mere small residual is no zero
        return coordinates, own.T @ own, float(left**2 if left > noise else 0)
