"""A nonlinear regression seen through its curve: the tangent model, and the sum of squared residuals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.families.combinators.nonlinear import off_the_ends
from likreg.formula import arithmetic
from likreg.formula.nonlinear import Curve
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.regression.preconditioner import Preconditioner
from likreg.likelihood.regression.predictors import Linear, Predictors
from likreg.numerics.arrays import Array, Floats, float64
from likreg.sources.protocol import Source

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

_SAMPLE = 2048  # rows that are enough to find the way from a rough start


@dataclass(frozen=True, eq=False)
class Tangent(Linear):
    """The `Predictor` of a curve. Its value is exact at any theta, and its design Z is the curve's gradient at `point`.

    Attributes:
        curve: f, of the parameters phi_1, ..., phi_K.
        inner: The predictors of those.
        point: The working coordinates at which Z is taken.
    """

    curve: Curve
    inner: Predictors
    point: Floats

    @property
    def formulas(self) -> tuple[int, ...]:
        return 0, *(predictor.formula for predictor in self.inner.linear)

    def value(self, rows: Rows, theta: Floats) -> Array:
        height = arithmetic.value(self.curve.tree, *_arguments(self.curve, self.inner, rows, theta))
        return off_the_ends(height, self.parameter.domain)

    def matrix(self, rows: Rows) -> Matrix:
        gradient = arithmetic.with_gradient(self.curve.tree, *_arguments(self.curve, self.inner, rows, self.point))
        return Matrix(self.inner.row_scores(rows, gradient))


def _arguments(curve: Curve, inner: Predictors, rows: Rows, theta: Floats) -> tuple[list[Array], list[Array]]:
    return list(map(np.asarray, inner.at(rows, theta))), [np.asarray(rows.columns[key]) for key in curve.columns]


def linearised(likelihood: Regression, theta: Floats) -> Regression:
    """The same likelihood as a regression of the curve's base family, with the `Tangent` at theta."""
    if (curved := likelihood.family.curved) is None:
        return likelihood
    inner = likelihood.predictors.main
    scale, span = np.ones(inner.size), slice(0, inner.size)
    identity = Preconditioner(np.diag(scale), None, scale, inner.size)
    tangent = Tangent(curved.base.parameters[0], span, 0, None, identity, curved.curve, inner, theta)
    predictors = Predictors(curved.base, (tangent, *likelihood.predictors.each[len(inner.each) :]))
    return replace(likelihood, predictors=predictors, _compiled=[])


@dataclass(frozen=True, eq=False)
class CurveSquares:
    """The `Squares` of a curve with the predictors `inner`, over the rows of `source`."""

    curve: Curve
    inner: Predictors
    source: Source

    @property
    def linear(self) -> Array:
        linear = self.curve.linear
        return np.concatenate([[k in linear] * (p.span.stop - p.span.start) for k, p in enumerate(self.inner.each)])

    def on_sample(self) -> CurveSquares | None:
        size = max(_SAMPLE, 50 * self.inner.size)
        return replace(self, source=self.source.sample(size)) if self.source.n_rows > 3 * size else None

    def evaluate(self, theta: Floats) -> Evaluation:
        curve, inner = self.curve, self.inner

        def per_block(rows: Rows) -> tuple[float, Floats, Floats]:
            with float64(), np.errstate(all="ignore"):
                terms = arithmetic.with_gradient(curve.tree, *_arguments(curve, inner, rows, theta))
                np.subtract(np.asarray(rows.y), terms[-1], out=terms[-1])
                if "weights" in rows.columns:
                    terms *= np.sqrt(np.asarray(rows.columns["weights"]))
                if inner.linear:
                    slopes, residuals = terms[:-1], terms[-1]
                    gram = inner.curvature(rows, slopes * slopes[:, None])
                    return -rows.total(residuals**2) / 2, inner.score(rows, slopes * residuals), gram
                counted = terms if rows.freq is None else terms * np.asarray(rows.freq)
                gram = np.array([terms @ each for each in counted])  # BLAS is slow at one product of so few columns
                return -gram[-1, -1] / 2, gram[-1, :-1], gram[:-1, :-1]

        return Evaluation(*self.source.sum(per_block))

    def grams(self, designs: list[Floats], etas: list[Floats], columns: dict[str, Array]) -> Floats:
        """J'WJ for each replicate of a batch, from each predictor's dense columns and values."""
        count = len(self.inner.each)
        slopes = arithmetic.with_gradient(self.curve.tree, etas[:count], [columns[key] for key in self.curve.columns])
        roots = np.sqrt(columns.get("weights", 1.0))
        each = [slope * (column * roots) for slope, z in zip(slopes[:-1], designs, strict=False) for column in z.T]
        gram = np.empty((slopes.shape[1], len(each), len(each)))
        for j, k in zip(*np.triu_indices(len(each)), strict=True):
            gram[:, j, k] = gram[:, k, j] = np.einsum("rn,rn->r", each[j], each[k])
        return gram


def squares_of(likelihood: Regression) -> CurveSquares:
    assert likelihood.family.curved is not None
    return CurveSquares(likelihood.family.curved.curve, likelihood.predictors.main, likelihood.source)


def start_of(likelihood: Regression) -> Floats:
    """The curve's parameters at the constants that the user gave, and zeros for the others. It needs no JAX."""
    assert likelihood.family.curved is not None
    inner, given = likelihood.predictors.main, likelihood.family.curved.start
    theta = likelihood.sample.gathered(
        lambda rows: np.concatenate([p.closest_to(given[p.parameter.label], rows) for p in inner.each])
    )
    return np.pad(theta, (0, likelihood.parameters.size - inner.size))
