"""A nonlinear regression seen through its curve: the tangent model, and the sum of squared residuals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.families.combinators.nonlinear import off_the_ends
from likreg.formula import arithmetic
from likreg.formula.nonlinear import Curve
from likreg.likelihood.batch import Batch
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.regression.batched import BatchedDesign
from likreg.likelihood.regression.preconditioner import Preconditioner
from likreg.likelihood.regression.predictors import Linear, Predictors
from likreg.numerics.arrays import Array, Floats, float64
from likreg.numerics.linalg import triangle
from likreg.numerics.threads import quiet_blas, threads_for
from likreg.sources.memory import in_long_blocks
from likreg.sources.protocol import Source

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

_CACHE_CELLS = 12_288  # replicates x rows at once, so that the arithmetic stays in the cache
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
        gradient = arithmetic.with_gradient(self.curve.tree, *_arguments(self.curve, self.inner, rows, self.point))[1]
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
    """The `Squares` of a curve with the predictors `inner`, over the rows of `source`, of which `sample` has some."""

    curve: Curve
    inner: Predictors
    source: Source
    sample: Source

    @property
    def linear(self) -> Array:
        linear = self.curve.linear
        return np.concatenate([[k in linear] * (p.span.stop - p.span.start) for k, p in enumerate(self.inner.each)])

    def on_sample(self) -> CurveSquares | None:
        size = max(_SAMPLE, 50 * self.inner.size)
        if self.source.n_rows <= 3 * size:
            return None
        sample = self.source.sample(size) if self.sample is self.source else self.sample
        return replace(self, source=sample, sample=sample)

    @cached_property
    def _blocks(self) -> Source:
        return self.source if self.inner.linear else in_long_blocks(self.source)

    def evaluate(self, theta: Floats) -> Evaluation:
        curve, inner, has_formulas = self.curve, self.inner, bool(self.inner.linear)

        def per_block(rows: Rows) -> tuple[float, Floats, Floats]:
            with float64(), np.errstate(all="ignore"):
                heights, slopes = arithmetic.with_gradient(curve.tree, *_arguments(curve, inner, rows, theta))
                terms = [*slopes, np.asarray(rows.y) - heights]
                if "weights" in rows.columns:
                    terms = list(terms * np.sqrt(np.asarray(rows.columns["weights"])))
                if has_formulas:
                    gradient, residuals = np.array(terms[:-1]), terms[-1]
                    gram = inner.curvature(rows, gradient * gradient[:, None])
                    return -rows.total(residuals**2) / 2, inner.score(rows, gradient * residuals), gram
                gram = _products(terms, None if rows.freq is None else np.asarray(rows.freq), np.ndarray.dot)
                return -gram[-1, -1] / 2, gram[-1, :-1], gram[:-1, :-1]

        with threads_for(self.source.n_rows * inner.size):
            return Evaluation(*self._blocks.sum(per_block))

    def batched(self, design: BatchedDesign, batch: Batch) -> Callable[[Floats, Array], Floats]:
        """From the coordinates of some replicates and their numbers: [J r]'W[J r], (some, size + 1, size + 1)."""
        curve, each, design = self.curve, self.inner.each, design.of(batch)
        responses = design.y if batch.responses is None else batch.responses
        weights = design.columns.get("weights")
        weights = weights if batch.counts is None else batch.counts * (1.0 if weights is None else weights)

        def on_some(theta: Floats, which: Array) -> Floats:
            def own(values: Any) -> Any:
                """Replicates go along the last axis, as they far outnumber the rows."""
                return None if values is None else values[:, None] if values.ndim == 1 else values[which].T.copy()

            bases = [None if p.formula is None else list(map(own, design.by_column(k))) for k, p in enumerate(each)]
            etas = []
            for predictor, basis, offset in zip(each, bases, design.offsets, strict=False):
                eta: Array = theta[:, predictor.span].T.copy()
                eta = eta[:1] if basis is None else sum(z * b for z, b in zip(basis, eta, strict=True))
                etas.append(eta if offset is None else eta + own(offset))
            heights, slopes = arithmetic.with_gradient(
                curve.tree, etas, [own(design.columns[k]) for k in curve.columns]
            )
            terms = []
            for slope, basis in zip(slopes, bases, strict=True):
                terms += [slope] if basis is None else [slope * z for z in basis]
            terms.append(own(responses) - heights)
            return _products(terms, own(weights), partial(np.einsum, "nr,nr->r")).T

        def sums(theta: Floats, which: Array) -> Floats:
            cuts = range(0, len(which), run := max(_CACHE_CELLS // responses.shape[-1], 1))
            with quiet_blas():
                return np.concatenate([on_some(theta[k : k + run], which[k : k + run]) for k in cuts])

        return sums


def _products(terms: list[Floats], weights: Floats | None, dot: Callable[[Floats, Floats], Array]) -> Floats:
    """The weighted inner products of a few long columns, which are faster one by one than as a matrix product."""
    weighted = terms if weights is None else [term * weights for term in terms]
    pairs, square = triangle(len(terms))
    return np.array([dot(weighted[j], terms[k]) for j, k in pairs])[square]


def squares_of(likelihood: Regression) -> CurveSquares:
    assert likelihood.family.curved is not None
    return CurveSquares(
        likelihood.family.curved.curve, likelihood.predictors.main, likelihood.source, likelihood.sample
    )


def start_of(likelihood: Regression) -> Floats:
    """The curve's parameters at the constants that the user gave, and zeros for the others. It needs no JAX."""
    assert likelihood.family.curved is not None
    inner, given = likelihood.predictors.main, likelihood.family.curved.start
    theta = likelihood.sample.gathered(
        lambda rows: np.concatenate([p.closest_to(given[p.parameter.label], rows) for p in inner.each])
    )
    return np.pad(theta, (0, likelihood.parameters.size - inner.size))
