"""From coefficients to each row's predictors, and from each row's derivatives back to sums over coefficients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.families.family import Family, Parameter
from likreg.likelihood.observations import group_adder
from likreg.likelihood.parameters import Centring
from likreg.likelihood.regression.preconditioner import Preconditioner
from likreg.likelihood.regression.shared_designs import shared_curvature
from likreg.numerics.arrays import Array, Floats, float64

if TYPE_CHECKING:
    from likreg.likelihood.regression.estimability import Aliasing

T = TypeVar("T")
_PAIRED = 6  # predictors, up to which a product for each pair of them is quickest
Designs = dict[int, Matrix]  # one block's orthogonalised matrices by formula, which several products share


def typical_offset(parameter: Parameter, offset: Floats) -> float:
    """The constant that stands for an offset: its mean or, under a log link, the log of the mean exposure."""
    if parameter.link.name == "log":
        return offset.max() + np.log(np.exp(offset - offset.max()).mean())
    return offset.mean()


class Predictor(Protocol):
    """One parameter of the family on its link's scale: eta = Z theta[span] + offset, with Z of shape (n, width).

    Z is the design in working coordinates, X @ transform. It is seldom formed.
    """

    @property
    def parameter(self) -> Parameter: ...

    @property
    def span(self) -> slice:
        """Its working coordinates."""

    @property
    def formula(self) -> int | None:
        """Which of the rows' matrices is X; None if eta is the same in every row."""

    @property
    def formulas(self) -> tuple[int, ...]:
        """All the formulas that it depends on."""

    @property
    def transform(self) -> Floats:
        """Its coefficients are `transform @ theta[span]`."""

    def value(self, rows: Rows, theta: Floats) -> Array:
        """eta: (n,), or one number."""

    def jvp(self, rows: Rows, step: Floats) -> Array:
        """Z step[span]: how eta moves with a step in all working coordinates, or with each column of `step`."""

    def columns(self, rows: Rows) -> Floats:
        """Z, dense."""

    def transpose_times(self, rows: Rows, weights: Array) -> Floats:
        """Z'w, (width,)."""

    def gram(self, rows: Rows, weights: Array = None, other: Any = None, designs: Designs | None = None) -> Floats:
        """Z' diag(w) Z, or Z' diag(w) V where V is the design of another predictor."""

    def quadratic_forms(self, rows: Rows, square: Floats) -> Floats:
        """z' square z for each row z of Z."""

    def group_sums(self, rows: Rows, weights: Floats, codes: Array, n_groups: int) -> Any:
        """Z'w within each group, (n_groups, width): sparse if the design holds factors as codes."""

    def closest_to(self, constant: float, rows: Rows) -> Floats:
        """The coordinates at which eta comes closest to a constant."""


@dataclass(frozen=True, eq=False)
class Constant:
    """The `Predictor` of a parameter without a formula: Z is a column of ones."""

    parameter: Parameter
    span: slice
    formula = None
    formulas = ()
    transform = np.ones((1, 1))

    def value(self, rows: Rows, theta: Floats) -> Array:
        return theta[self.span.start]

    def jvp(self, rows: Rows, step: Floats) -> Array:
        return step[self.span.start]

    def columns(self, rows: Rows) -> Floats:
        return np.ones((len(rows), 1))

    def transpose_times(self, rows: Rows, weights: Array) -> Floats:
        return np.array([weights.sum()])

    def gram(self, rows: Rows, weights: Array = None, other: Any = None, designs: Designs | None = None) -> Floats:
        return (other or self).transpose_times(rows, np.ones(len(rows)) if weights is None else weights)[None, :]

    def quadratic_forms(self, rows: Rows, square: Floats) -> Floats:
        return np.full(len(rows), square[0, 0])

    def group_sums(self, rows: Rows, weights: Floats, codes: Array, n_groups: int) -> Floats:
        return np.bincount(codes, weights, n_groups)[:, None]

    def closest_to(self, constant: float, rows: Rows) -> Floats:
        return np.array([constant])


@dataclass(frozen=True, eq=False)
class Linear:
    """The `Predictor` of a formula: eta = X b + offset. Beside cut points, X is centred."""

    parameter: Parameter
    span: slice
    formula: int
    intercept: int | None  # its column in X
    preconditioner: Preconditioner
    null_space: Aliasing | None = field(default=None, kw_only=True)  # where more than X itself decides it

    @property
    def formulas(self) -> tuple[int, ...]:
        return (self.formula,)

    @property
    def transform(self) -> Floats:
        return self.preconditioner.transform

    @property
    def kept(self) -> Array:
        """Which columns of X are not aliased."""
        return self.preconditioner.kept

    def matrix(self, rows: Rows) -> Matrix:
        """X."""
        return self.preconditioner.centred(rows.matrices[self.formula])

    def value(self, rows: Rows, theta: Floats) -> Array:
        offset = rows.offsets[self.formula]
        return self.jvp(rows, theta) if offset is None else self.jvp(rows, theta) + offset

    def jvp(self, rows: Rows, step: Floats) -> Array:
        return self.matrix(rows).times(self.preconditioner.coefficients(step[self.span]))

    def columns(self, rows: Rows) -> Floats:
        return np.asarray(self.matrix(rows).times(self.transform))

    def transpose_times(self, rows: Rows, weights: Array) -> Floats:
        return self.preconditioner.transformed(self.matrix(rows).weighted_sum(weights))

    def gram(self, rows: Rows, weights: Array = None, other: Any = None, designs: Designs | None = None) -> Floats:
        other, designs = other or self, {} if designs is None else designs
        if not isinstance(other, Linear):
            return other.gram(rows, weights, self).T
        gram = self._design(rows, designs).gram(weights, other._design(rows, designs))
        return self.preconditioner.scaled(gram, other.preconditioner)

    def cross(self, rows: Rows, weights: Array, columns: Matrix) -> Floats:
        """Z' diag(w) C, for any other columns C."""
        gram = self._design(rows, {}).gram(weights, columns)
        return gram[self.preconditioner.places] * self.preconditioner.scale[:, None]

    def quadratic_forms(self, rows: Rows, square: Floats) -> Floats:
        is_stored_alike = len(self.matrix(rows).dense_columns) == self.preconditioner.n_dense > 0
        if self.preconditioner.orthogonaliser is not None and not is_stored_alike:  # as new rows may not be
            return Matrix(self.columns(rows)).quadratic_forms(square)
        scale, places, design = self.preconditioner.scale, self.preconditioner.places, self._design(rows, {})
        full = np.zeros((design.width, design.width))
        full[np.ix_(places, places)] = square * scale * scale[:, None]
        return design.quadratic_forms(full)

    def group_sums(self, rows: Rows, weights: Floats, codes: Array, n_groups: int) -> Any:
        from scipy import sparse

        matrix, adder = self.matrix(rows), group_adder(codes, n_groups, weights)
        if matrix.indicators:
            return adder @ matrix.as_sparse() @ sparse.csc_array(self.transform)
        return adder @ np.asarray(matrix.dense) @ self.transform

    def closest_to(self, constant: float, rows: Rows) -> Floats:
        if (offset := rows.offsets[self.formula]) is not None:
            constant -= typical_offset(self.parameter, np.asarray(offset))
        if self.intercept == 0 and self.transform[0, 0]:  # the transform is triangular, so this coordinate stands alone
            theta = np.zeros(self.transform.shape[1])
            theta[0] = constant / (float(rows.matrices[self.formula].first_row[0]) * self.transform[0, 0])
            return theta
        return np.linalg.lstsq(self.gram(rows), self.transpose_times(rows, np.full(len(rows), constant)), 1e-12)[0]

    def _design(self, rows: Rows, designs: Designs) -> Matrix:
        if self.formula not in designs:
            designs[self.formula] = self.preconditioner.orthogonalised(self.matrix(rows))
        return designs[self.formula]


@dataclass(frozen=True, eq=False)
class Predictors:
    """A family's K predictors, in the order of its parameters. They hold no data, so are cheap to send to workers.

    Attributes:
        centring: If cut points act as the intercept, what each eta lacks of its natural value. The density does not
            depend on it, so it matters only where one eta is shown alone, or set beside another model's.
    """

    family: Family
    each: tuple[Predictor, ...]
    centring: Centring | None = None
    are_separate = True  # each moves with its own coordinates alone

    @property
    def size(self) -> int:
        return self.each[-1].span.stop

    @property
    def main(self) -> Predictors:
        """Those that take the main formula."""
        return Predictors(self.family, tuple(p for p in self.each if p.parameter.main))

    @property
    def with_cut_points(self) -> Predictors:
        """Those that place the response: the main ones or, where cut points act as their intercept, all."""
        return self.main if self.centring is None else self

    @property
    def linear(self) -> list[Linear]:
        """Those that have a formula."""
        return [p for p in self.each if isinstance(p, Linear)]

    @property
    def with_coefficients(self) -> list[int]:
        """The places of those that have a formula, and of the cut points, which are the main one's intercepts."""
        shares = np.zeros(len(self.each)) if self.centring is None else self.centring.shares
        return [k for k, p in enumerate(self.each) if p.formula is not None or shares[k]]

    @property
    def coefficients(self) -> Array:
        """The working coordinates of those `with_coefficients`."""
        return np.r_[tuple(self.each[k].span for k in self.with_coefficients)]

    def of_formula(self, formula: int) -> Linear:
        """The first that takes this formula."""
        return next(p for p in self.linear if p.formula == formula)

    def prefix(self, predictor: Predictor) -> str:
        """What a predictor's labels start with."""
        return self.family.prefix(predictor.parameter, predictor.formula)

    def origin(self, k: int) -> Floats:
        """The natural value of predictor k is its eta plus `origin(k) @ theta`."""
        return np.zeros(self.size) if self.centring is None else self.centring.shares[k] * self.centring.level

    def at(self, rows: Rows, theta: Floats) -> list[Array]:
        """Each eta."""
        return [predictor.value(rows, theta) for predictor in self.each]

    def block_function(self, theta: Floats, function: Callable[[Rows, list[Array]], T]) -> Callable[[Rows], T]:
        """`function(rows, etas)` as a function of the rows alone, in float64 and without NumPy's warnings."""

        def on_block(rows: Rows) -> T:
            with float64(), np.errstate(all="ignore"):
                return function(rows, self.at(rows, theta))

        return on_block

    def score(self, rows: Rows, gradient: Array) -> Floats:
        """The sum of Z'g, from each row's derivatives (K, n) in the predictors."""
        gradient = gradient if rows.freq is None else gradient * rows.freq
        return np.concatenate([predictor.transpose_times(rows, gradient[k]) for k, predictor in enumerate(self.each)])

    def curvature(self, rows: Rows, weights: Array) -> Floats:
        """The sum of Z'WZ, from each row's symmetric weights (K, K, n) on the predictors."""
        weights = weights if rows.freq is None else weights * rows.freq
        if len(self.each) == 1:
            return self.each[0].gram(rows, weights[0, 0])
        if len(self.each) > _PAIRED:
            return shared_curvature(self.each, rows, weights)
        total, designs = np.empty((self.size, self.size)), Designs()
        for j, left in enumerate(self.each):
            for k, right in enumerate(self.each[j:], j):
                block = left.gram(rows, weights[j, k], right, designs)
                total[left.span, right.span], total[right.span, left.span] = block, block.T
        return total

    def covariances(self, rows: Rows, matrix: Floats, which: Sequence[int]) -> Floats:
        """The covariance (m, m, n) of m of them in each row, from that of the working coordinates."""
        each = [self.each[k] for k in which]
        result = np.empty((len(each), len(each), len(rows)))
        for j, own in enumerate(each):
            result[j, j] = own.quadratic_forms(rows, matrix[own.span, own.span])
            for k, other in enumerate(each[:j]):
                narrow, wide = sorted((own, other), key=lambda p: p.span.stop - p.span.start)
                result[j, k] = result[k, j] = (wide.jvp(rows, matrix[:, narrow.span]) * narrow.columns(rows)).sum(1)
        return result

    def row_scores(self, rows: Rows, gradient: Array) -> Floats:
        """One observation's score for each row, (n, size), dense."""
        return np.hstack([p.columns(rows) * np.asarray(gradient[k])[:, None] for k, p in enumerate(self.each)])


@dataclass(frozen=True, eq=False)
class PredictorScores:
    """The `ScoreBlock` of a regression: each score is the row's design times its `gradient` (K, n) in the etas."""

    rows: Rows
    gradient: Floats
    predictors: Predictors

    def dense(self) -> Floats:
        return self.predictors.row_scores(self.rows, self.gradient)

    def outer(self, factors: Array = 1.0) -> Floats:
        return self.predictors.curvature(self.rows, self.gradient * (self.gradient * factors)[:, None])

    def group_sums(self, codes: Array, n_groups: int) -> Any:
        from scipy import sparse

        weighted = zip(self.predictors.each, self.gradient * np.asarray(self.rows.counts), strict=True)
        parts = [predictor.group_sums(self.rows, weights, codes, n_groups) for predictor, weights in weighted]
        if any(map(sparse.issparse, parts)):
            return sparse.hstack([sparse.csc_array(part) for part in parts], format="csr")
        return np.hstack(parts)
