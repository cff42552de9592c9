"""The regression likelihood: a family's log-density, summed over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.errors import FirstFew, LikregError
from likreg.families.expectations import standardised
from likreg.families.family import Family
from likreg.likelihood.batch import Batch, EvaluateBatch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.observations import ClusterLabels, Scores
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Description, Draw, Likelihood, ModelTerm, Subsample
from likreg.likelihood.regression import concavity, curves, drawn, estimability, fisher, replicates, start_values, terms
from likreg.likelihood.regression.batched import batched_design
from likreg.likelihood.regression.clusters import cluster_labels, n_nested
from likreg.likelihood.regression.inequalities import LinkLimits, link_limits
from likreg.likelihood.regression.kinked import RegressionKinks
from likreg.likelihood.regression.kinks import has_kink
from likreg.likelihood.regression.predictors import Predictors, PredictorScores
from likreg.likelihood.regression.separation import SeparationConstraints
from likreg.likelihood.regression.shared_designs import shared_curvature
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.loading import without_collection
from likreg.sources.model_data import ModelData
from likreg.sources.protocol import Source
from likreg.tables.table import row_labels

if TYPE_CHECKING:
    from likreg.likelihood.autodiff.kernel import Kernel

T = TypeVar("T")
OfBlock = Callable[[Rows, list[Array]], T]  # a function of a block's rows and of its etas
_NARROW = 32  # dense columns, up to which one exact information costs less than the passes that it saves


@dataclass(frozen=True, eq=False)
class Regression(Likelihood):
    """l(theta) = sum_i w_i log f(y_i; eta_i1, ..., eta_iK), where each eta is a `Predictor`.

    JAX differentiates log f in the etas, row by row. NumPy then sums Z'g and Z'WZ over blocks of rows.

    Attributes:
        data: The rows, with the formulas that coded them.
        requested: The family as the user gave it. `family` is matched to this response's levels.
        predictors: One for each parameter of the family.
        source: The rows that are summed over: those of `data`, or a sample of them.
        sample: A sample of `source`, or all of it if it is small.
        has_fixed: Whether parameters will be held, which can identify columns that are otherwise aliased.
        censored: How many observations of `data` each bound censors, in words.
    """

    data: ModelData
    requested: Family
    predictors: Predictors
    parameters: ParameterMap
    nobs: int
    source: Source
    sample: Source
    has_fixed: bool = False
    censored: tuple[str, ...] = ()
    dispersion: float = 1.0
    _compiled: list[Kernel] = field(default_factory=list, repr=False)  # shared with samples and replicates

    @property
    def kernel(self) -> Kernel:
        """Made on first use, so that least squares needs no JAX."""
        if not self._compiled:
            with without_collection():
                from likreg.likelihood.autodiff.kernel import kernel_for

            varying = tuple(predictor.formula is not None for predictor in self.predictors.each)
            columns = (*self.family.columns, *(["weights"] if self.data.weighted else []))
            self._compiled.append(kernel_for(self.family, varying, columns, self.source.block_size))
        return self._compiled[0]

    @property
    def is_large(self) -> bool:
        return self.sample is not self.source

    def on(self, source: Source) -> Regression:
        """The same model on other rows, in blocks of the same size."""
        return replace(self, source=source, sample=source)

    # Passes over the rows. A function may travel to a cluster, so it holds `predictors` and `kernel`, never `self`.

    def block_function(self, theta: Floats, function: OfBlock[T]) -> Callable[[Rows], T]:
        """`function(rows, etas)` at theta, as a function of the rows alone."""
        return self.predictors.block_function(theta, function)

    def sum(self, theta: Floats, function: OfBlock[T]) -> T:
        """The sum of `function(rows, etas)` over all blocks."""
        return self.source.sum(self.block_function(theta, function))

    def per_row(self, theta: Floats, function: OfBlock[Array]) -> Array:
        """The values of `function(rows, etas)` in all blocks, joined along their first axis."""
        return self.source.per_row(self.block_function(theta, function))

    def assemble(self, theta: Floats, derivatives: OfBlock[Sequence[Array]]) -> Evaluation:
        """The sum of any function of the etas, given each row's value (n,), gradient (K, n) and Hessian (K, K, n)."""
        predictors, watched = self.predictors, self._watched

        def partial_sums(rows: Rows, etas: list[Array]) -> tuple[Any, ...]:
            value, gradient, hessian = derivatives(rows, etas)
            convex = any(concavity.has_convex_row(hessian[k, k]) for k in watched)
            return rows.total(value), predictors.score(rows, gradient), -predictors.curvature(rows, hessian), convex

        return Evaluation(*self.sum(theta, partial_sums))

    @cached_property
    def _watched(self) -> list[int]:
        """The predictors in which a convex row is a sign of other maxima."""
        # A curve makes rows convex in its parameters under any family, and least squares has tried its other starts.
        if self.is_unimodal or (self.family.curved is not None and self.family.curved.base.glm):
            return []
        return [k for k, p in enumerate(self.predictors.each) if p.parameter.main]

    def _summed(self, theta: Floats, order: int) -> Any:
        """The score (order 1) or the parts of an `Evaluation` (2), by a kernel that sums its constants' derivatives."""
        kernel: Any = self.kernel
        each = self.predictors.each
        varying = [k for k, predictor in enumerate(each) if predictor.formula is not None]
        watched = [(k, place) for place, k in enumerate(varying) if k in self._watched]

        def partial_sums(rows: Rows, etas: list[Array]) -> Any:
            sums = kernel.for_rows(len(rows)).summed(rows.y, etas, rows.columns, rows.counts, order)
            own, shared = iter(sums.slopes), iter(sums.constant_slopes)
            score = np.hstack([next(shared) if p.formula is None else p.transpose_times(rows, next(own)) for p in each])
            if order == 1:
                return score
            convex = any(concavity.has_convex_row(sums.bends[pair]) for pair in watched)
            return rows.total(sums.value), score, -shared_curvature(each, rows, sums.bends, sums.constant_bends), convex

        return self.sum(theta, partial_sums)

    # The value and its derivatives

    def evaluate(self, theta: Floats) -> Evaluation:
        kernel = self.kernel
        if kernel.sums_constants and self.predictors.are_separate:
            return Evaluation(*self._summed(theta, 2))
        return self.assemble(theta, lambda rows, etas: kernel(rows.y, etas, rows.columns))

    def score(self, theta: Floats) -> Floats:
        kernel, predictors = self.kernel, self.predictors
        if kernel.sums_constants and predictors.are_separate:
            return self._summed(theta, 1)
        return self.sum(theta, lambda rows, etas: predictors.score(rows, kernel(rows.y, etas, rows.columns, (1,))[0]))

    def derivatives(self, theta: Floats) -> Evaluation:
        kernel = self.kernel
        if kernel.sums_constants and self.predictors.are_separate:
            return self.evaluate(theta)
        return self.assemble(
            theta, lambda rows, etas: [np.zeros(len(rows)), *kernel(rows.y, etas, rows.columns, (1, 2))]
        )

    def expected_information(self, theta: Floats) -> Floats:
        self.require_smooth("The expected information")
        return fisher.expected_information(self.linearised(theta), theta)

    def main_information(self, theta: Floats) -> Floats | None:
        tangent = self.linearised(theta)
        return fisher.mean_information(tangent, theta) if fisher.has_glm_weights(tangent.family) else None

    def pearson_statistic(self, theta: Floats) -> float:
        """The sum of the squared residuals, each over its variance."""
        family = self.family

        def partial_sum(rows: Rows, etas: list[Array]) -> float:
            values = family.values([np.asarray(eta) for eta in etas], rows.columns)
            return rows.total(pearson_terms(family, np.asarray(rows.y), values))

        return self.sum(theta, partial_sum)

    # Observations

    def rows(self) -> Rows:
        if self.source.rows is None:
            raise LikregError(
                "Simulation and the bootstrap need the rows in memory, but those of a Dask DataFrame stay on their "
                "workers. Use with_cov('HC1') or with_cov('cluster', by=...), or fit table.sample(frac=0.01).compute()."
            )
        return self.source.rows.verified()

    @property
    def has_sampling_weights(self) -> bool:
        return self.data.encoder.sampling_mean is not None

    def pointwise(self, theta: Floats) -> Floats:
        kernel = self.kernel
        return self.per_row(theta, lambda rows, etas: np.asarray(kernel(rows.y, etas, rows.columns)[0]))

    def row_scores(self, theta: Floats) -> Floats:
        return self.scores(theta).per_row(lambda block: block.dense())

    def scores(self, theta: Floats) -> Scores:
        if (kinks := self.kinks) is not None:
            return self.linearised(theta).scores_from(theta, kinks.gradient(theta))
        # On few rows the Hessian costs less than compiling a kernel without it.
        kernel, orders = self.kernel, (1,) if self.is_large else (0, 1, 2)
        return self.scores_from(
            theta, lambda rows, etas: np.asarray(kernel(rows.y, etas, rows.columns, orders)[orders.index(1)])
        )

    def row_derivatives(self, theta: Floats) -> OfBlock[list[Floats]]:
        """Each row's gradient (K, n) and Hessian (K, K, n) in the etas, with any kink smoothed."""
        if (kinks := self.kinks) is not None:
            return kinks.smoothed(theta)
        kernel = self.kernel
        return lambda rows, etas: [np.asarray(part) for part in kernel(rows.y, etas, rows.columns, orders=(1, 2))]

    def scores_from(self, theta: Floats, gradient: OfBlock[Floats]) -> Scores:
        """The scores, given each row's derivatives (K, n) in the etas."""
        predictors = self.predictors

        def block(rows: Rows, function: Callable[[PredictorScores], T]) -> T:
            return predictors.block_function(
                theta, lambda _, etas: function(PredictorScores(rows, gradient(rows, etas), predictors))
            )(rows)

        return Scores(self.source, block)

    def impossible(self, theta: Floats) -> FirstFew:
        kernel = self.kernel
        return self.sum(theta, lambda rows, etas: row_labels(rows, ~np.isfinite(kernel(rows.y, etas, rows.columns)[0])))

    def cluster_labels(self, by: Any) -> ClusterLabels:
        return cluster_labels(self.data, by)

    def n_nested(self, clusterings: Sequence[tuple[ClusterLabels, int]], fixed: Collection[str]) -> int:
        return n_nested(self, clusterings, fixed)

    # The same model on other data

    def with_counts(self, counts: Floats) -> Regression:
        return replicates.with_counts(self, counts)

    def with_response(self, y: Floats) -> Regression:
        return replicates.with_response(self, y)

    def with_data(self, data: Any) -> Regression:
        from likreg.likelihood.regression.build import rebuilt

        return rebuilt(self, data)

    def reader(self, names: Mapping[str, str]) -> Callable[[Any], Any]:
        return drawn.reader(self, names)

    def stacked(self, datasets: Sequence[Any]) -> tuple[Batch, Array] | None:
        return drawn.stacked(self, datasets)

    def ungrouped(self) -> Regression:
        return replicates.ungrouped(self)

    def support(self) -> tuple[Callable[[Floats], Array], str]:
        is_number = (lambda y: ~np.isinf(y)) if self.family.response == "incomplete" else np.isfinite
        if (support := self.family.support) is None:
            return is_number, super().support()[1]
        columns = self.rows().numpy_columns
        return lambda y: is_number(y) & support(y, **columns), self.family.support_text

    def sampler(self, theta: Floats) -> Draw:
        return replicates.sampler(self, theta)

    def identifies(self, space: Subspace) -> bool:
        return replicates.has_full_rank(self, space)

    def batched(self, start: Floats, example: Batch) -> EvaluateBatch | None:
        if self.kinks is not None or (design := batched_design(self)) is None:
            return None
        from likreg.likelihood.autodiff.batched import of_regression

        return of_regression(self, design)

    # Hooks for the solvers

    def start(self) -> Floats:
        return start_values.constant_start(self)

    def prepared(self, start: Floats, fixed: Collection[str]) -> Regression:
        if fixed and self.parameters.aliased.any():
            estimability.refuse_fixed_aliases(self, fixed)
        if not self.family.quasi:
            return self
        dispersion = self.on(self.sample).pearson_statistic(start) / self.nobs
        return replace(self, dispersion=dispersion if 1e-200 < dispersion < np.inf else 1.0)

    def squares(self) -> curves.CurveSquares | None:
        curved = self.family.curved
        return curves.squares_of(self) if curved and curved.base.mean_parameter == 0 else None

    def subsample(self) -> Subsample | None:
        if not self.is_large:
            return None
        preconditioners = [predictor.preconditioner for predictor in self.predictors.linear]
        widest = 2 * _NARROW if self.source.rereads else _NARROW
        return Subsample(
            self.on(self.sample),
            self.sample.n_rows / self.source.n_rows,
            is_representative=not any(each.rests_on_few_rows for each in preconditioners),
            information_is_cheap=sum(each.n_dense for each in preconditioners) <= widest,
            passes_are_costly=self.source.rereads,
        )

    @cached_property
    def is_unimodal(self) -> bool:
        return self.is_glm and concavity.is_concave_glm(self.family)

    def random_rows(self, size: int, seed: int) -> Regression:
        return start_values.on_chosen(self, partial(start_values.random_rows, size, seed))

    def central_rows(self) -> Regression:
        return start_values.on_chosen(self, start_values.central_rows)

    def inequalities(self) -> LinkLimits | None:
        return link_limits(self)

    def separation(self, theta: Floats) -> SeparationConstraints | None:
        return None if self.data.curve else SeparationConstraints(self, theta)

    @property
    def kinks(self) -> RegressionKinks | None:
        return RegressionKinks(self) if has_kink(self) else None

    # The model's structure

    @property
    def family(self) -> Family:
        return self.predictors.family

    @property
    def is_glm(self) -> bool:
        return self.family.glm and all(predictor.formula is None for predictor in self.predictors.each[1:])

    def linearised(self, theta: Floats) -> Regression:
        return curves.linearised(self, theta)

    def as_regression(self, purpose: str) -> Regression:
        return self

    def terms(self) -> dict[str, ModelTerm]:
        return terms.model_terms(self)

    def without_terms(self, labels: Collection[str], averaged: bool = False) -> Floats:
        return terms.without_terms(self, labels, averaged)

    def describe(self) -> Description:
        return terms.describe(self)


def pearson_terms(family: Family, y: Array, values: dict[str, Array]) -> Floats:
    """Each row's squared residual over its variance."""
    purpose = "Pearson's statistic"
    return standardised(family, y - family.require("mean", purpose)(**values), values, purpose) ** 2
