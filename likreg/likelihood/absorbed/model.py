"""A regression whose main formula absorbs factors, as a `Likelihood`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.errors import ConvergenceError, FirstFew
from likreg.formula.parser import name_node
from likreg.likelihood.absorbed.factors import RIDGE, Factors, Normal
from likreg.likelihood.absorbed.limits import LeftOut, without_certain_groups
from likreg.likelihood.absorbed.modes import InnerSolve, Mode, Point
from likreg.likelihood.absorbed.predictors import Profiled, ProfiledScores
from likreg.likelihood.absorbed.projection import Projection
from likreg.likelihood.constraints import Subspace, free_directions
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.observations import ClusterLabels, Scores
from likreg.likelihood.protocol import Description, Draw
from likreg.likelihood.regression import fisher
from likreg.likelihood.regression.model import OfBlock, Regression
from likreg.likelihood.regression.normal import is_linear
from likreg.likelihood.regression.predictors import Predictors, typical_offset
from likreg.likelihood.regression.start_values import constants_and_start
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.groups import is_constant_within
from likreg.numerics.threads import quiet_blas_for
from likreg.sources.memory import MemorySource

T = TypeVar("T")

_NEAR = 1e-6  # of a coordinate and of its standard error: that near a mode, its slopes give the next to rounding


@dataclass(frozen=True, eq=False, kw_only=True)
class Absorbed(Regression):
    """l(theta) = the maximum over u of sum_i w_i log f(y_i; eta_i + Z_i u), for the dummies Z of the absorbed factors.

    This profile has the estimates, the inverse information and the sandwiches of the model with those dummies. Every
    pass over the rows at some theta has the effects that go with it.

    Attributes:
        counts: How many levels each factor has, those that have left included.
        left_out: The rows that have.
        held: The labels that the user fixed, which can separate no rows.
        warm: The effects of the model that this is a replicate of.
    """

    counts: Sequence[int]
    left_out: LeftOut
    held: tuple[str, ...] = ()
    warm: Profiled | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        kept = {*(each.name for each in fields(self)), "_last", "n_absorbed"}  # the rest is as large as the rows
        return {name: value for name, value in vars(self).items() if name in kept}

    @property
    def absorbed(self) -> Absorbed:
        return self

    @cached_property
    def factors(self) -> Factors:
        return Factors(self.rows().absorbed, self.counts, self.family.intercept)

    @cached_property
    def n_absorbed(self) -> int:  # type: ignore[override]
        return self.factors.rank * len(self.predictors.main.each)

    @cached_property
    def projection(self) -> Projection:
        return Projection.of(self.source, self.factors, is_linear(self))

    def having(self, predictors: Predictors) -> Regression:
        """The ordinary regression with these predictors."""
        given: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(Regression)}
        given["predictors"] = predictors
        return Regression(**given)

    @cached_property
    def plain(self) -> Regression:
        """Without the effects."""
        return self.having(Predictors(self.family, self.predictors.each))

    # The effects at theta

    def _profiled(self, theta: Floats, effects: Floats, slopes: Floats) -> Profiled:
        return Profiled(
            self.family, self.predictors.each, theta=theta, effects=effects, slopes=slopes, spans=self.factors.spans
        )

    @cached_property
    def _constant(self) -> Profiled:
        """The coefficients at zero, and the family's start in the effects. In a linear model it is the mode there."""
        size, main, slopes = self.parameters.size, self.predictors.main.each, self.projection.slopes
        follows = np.zeros((len(main), self.factors.size, size))
        for own, predictor in zip(follows, main, strict=True):
            own[:, predictor.span] = slopes[:, : len(predictor.transform)] @ predictor.transform
        if is_linear(self):
            return self._profiled(np.zeros(size), slopes[None, :, -1], follows)
        (constants, theta), effects = constants_and_start(self.plain), np.zeros(follows.shape[:2])
        for own, predictor in zip(effects, main, strict=True):
            constant, theta[predictor.span] = constants[self.predictors.each.index(predictor)], 0
            if (offset := self.rows().offsets[0]) is not None:
                constant -= typical_offset(predictor.parameter, offset)
            own[self.factors.spans[0]] = constant * self.family.intercept
        if not self.family.intercept:  # the first factor has a reference too, so the cut points take the constant
            follows[:] = 0
        return self._profiled(theta, effects, follows)

    @cached_property
    def joint(self) -> Mode | None:
        """The maximum over the effects and the free main coefficients, with other parameters at their start."""
        held = set(self.parameters.labels[: self.parameters.n_main]).intersection(self.held)
        free = free_directions(self.parameters, self.parameters.main_size, held)
        free = np.pad(free, ((0, self.parameters.size - len(free)), (0, 0)))
        with quiet_blas_for(self.source.n_rows):
            found = InnerSolve(self.plain, self.factors).mode(self._constant, free)
        if found is not None:
            vars(self)["_last"] = found
        return found

    def solved(self, theta: Floats) -> Profiled | None:
        """The predictors with the effects at their maximum; None if they have none."""
        if is_linear(self):
            return self._constant.following(theta)
        starts: list[Callable[[], Profiled]] = [lambda: self._constant]
        if (last := vars(self).get("_last")) is not None:
            if np.abs(theta - last.predictors.theta).max(initial=0) * np.sqrt(max(last.precision / 100, 1)) < _NEAR:
                return last.predictors.following(theta)
            starts.insert(0, lambda: last.predictors)
        elif (warm := self.warm) is not None:
            starts.insert(0, lambda: warm)
        for start in starts if np.isfinite(theta).all() else ():
            with quiet_blas_for(self.source.n_rows):
                found = InnerSolve(self.plain, self.factors).mode(replace(start().following(theta), theta=theta.copy()))
            if found is not None:
                vars(self)["_last"] = found
                return found.predictors
        return None

    def profiled(self, theta: Floats) -> Profiled:
        if (found := self.solved(theta)) is None:
            raise ConvergenceError(
                "No maximum was found in the absorbed effects. Some level's may lie at a limit of the link, as a mean "
                "of zero does under the identity. Use the family's default link, or write the factor as + factor(g)."
            )
        return found

    def under(self, theta: Floats, weights: fisher.RowWeights) -> tuple[Profiled, Floats]:
        """`profiled`, with the slopes that other weights (K, K, n) on the rows give, and those on the effects."""
        here = self.profiled(theta)

        def of_block(rows: Rows, etas: list[Array]) -> Floats:
            own = np.asarray(weights(rows, etas))[here.moved] * rows.counts
            return np.pad(own, ((0, 0), (0, len(here.each) - own.shape[1]), (0, 0))).T

        found = np.ascontiguousarray(self.per_row(theta, of_block).T)
        on_effects = found[:, here.moved]
        normal = Normal(self.factors, on_effects, ridge=RIDGE)
        point = Point(here, np.nan, np.empty(0), found)
        return InnerSolve(self.plain, self.factors).with_slopes(point, normal), on_effects

    # Passes over the rows

    def block_function(self, theta: Floats, function: OfBlock[T]) -> Callable[[Rows], T]:
        return self.profiled(theta).block_function(theta, function)

    def assemble(self, theta: Floats, derivatives: OfBlock[Sequence[Array]]) -> Evaluation:
        if (found := self.solved(theta)) is None:
            return Evaluation.undefined(len(theta))
        return self.having(found).assemble(theta, derivatives)

    def score(self, theta: Floats) -> Floats:
        return self.evaluate(theta).score

    def information_under(
        self, theta: Floats, weights: fisher.RowWeights, predictors: Profiled | None = None
    ) -> Floats:
        """The information that is left for theta if the rows have these weights, which gave any `predictors`."""
        predictors = predictors or self.under(theta, weights)[0]

        def partial_sum(rows: Rows, etas: list[Array]) -> Floats:
            own = np.asarray(weights(rows, etas))
            return predictors.curvature(rows, np.pad(own, [(0, len(etas) - len(own))] * 2 + [(0, 0)]))

        return self.sum(theta, partial_sum)

    def expected_information(self, theta: Floats) -> Floats:
        return self.information_under(theta, fisher.row_information(self))

    def main_information(self, theta: Floats) -> Floats | None:
        if not fisher.has_glm_weights(family := self.family):
            return None
        whole = self.information_under(theta, lambda rows, etas: fisher.glm_weights(family, rows, etas)[None, None])
        return whole[: self.parameters.main_size, : self.parameters.main_size]

    def scores_from(self, theta: Floats, gradient: OfBlock[Floats]) -> Scores:
        predictors, size = self.profiled(theta), self.source.block_size
        of_block = predictors.block_function(theta, gradient)

        def block(rows: Rows, function: Callable[[ProfiledScores], T]) -> T:
            found = MemorySource(rows, size).per_row(lambda some: of_block(some).T).T
            return function(ProfiledScores(rows, found, predictors))

        return Scores(self.source.uncut(), block)

    def impossible(self, theta: Floats) -> FirstFew:
        return self.having(self._constant).impossible(theta)

    def cluster_labels(self, by: Any) -> ClusterLabels:
        """An absorbed column has its codes already."""
        groupings = [factor.grouping for factor in self.data.encoder.absorbed]
        if not (isinstance(by, str) and (name_node(by),) in groupings):
            return super().cluster_labels(by)
        f = groupings.index((name_node(by),))
        return lambda rows: (rows.absorbed[f], np.zeros(len(rows), dtype=bool))

    def n_nested(self, clusterings: Sequence[tuple[ClusterLabels, int]], fixed: Collection[str]) -> int:
        codes, rows = self.factors.codes, self.rows()
        nested = [
            f
            for f, count in enumerate(self.counts)
            if any(count >= n and is_constant_within(labels(rows)[0], codes[f], count) for labels, n in clusterings)
        ]
        rank = Factors([codes[f] for f in nested], [self.counts[f] for f in nested]).rank if nested else 1
        return (rank - 1) * len(self.predictors.main.each) + super().n_nested(clusterings, fixed)

    # The same model on other data

    def _replicate(self, other: Regression) -> Absorbed:
        """This model on the rows of `other`, less any groups that they fit perfectly."""
        data, left_out = without_certain_groups(other, self.left_out)
        warm = last.predictors if (last := vars(self).get("_last")) else self.warm
        return replace(
            self, data=data, nobs=data.nobs, source=data.source, sample=data.source, left_out=left_out, warm=warm
        )

    def with_counts(self, counts: Floats) -> Absorbed:
        return self._replicate(self.plain.with_counts(counts))

    def with_response(self, y: Floats) -> Absorbed:
        return self._replicate(self.plain.with_response(y))

    def ungrouped(self) -> Absorbed:
        return self if (other := self.plain.ungrouped()) is self.plain else self._replicate(other)

    def with_data(self, data: Any) -> Regression:
        from likreg.likelihood.regression.build import rebuilt

        return rebuilt(self, data, self.held)

    def stacked(self, datasets: Sequence[Any]) -> None:
        return None

    def batched(self, start: Floats, example: Any) -> None:
        return None

    def sampler(self, theta: Floats) -> Draw:
        return self.having(self.profiled(theta)).sampler(theta)

    def identifies(self, space: Subspace) -> bool:
        kept = np.flatnonzero(self.predictors.of_formula(0).kept)
        return len(self.projection.independent(kept)) == len(kept) and self.plain.identifies(space)

    def pooled(self) -> Absorbed:
        """With an intercept in place of the effects."""
        rows = self.rows()
        source = MemorySource(replace(rows, absorbed=(np.zeros(len(rows), np.int32),)), self.source.block_size)
        return replace(self, source=source, sample=source, counts=[1], warm=None)

    # Hooks for the solvers. No subset of the rows can stand for all, as it would have too few in each level.

    def start(self) -> Floats:
        if not is_linear(self):
            return (self.profiled(self._constant.theta) if self.joint is None else self.joint.predictors).theta.copy()
        coordinates, _, rss = self.projection.least_squares(self.predictors.each[0].transform)
        return np.append(coordinates, np.log(rss / self.nobs or 1.0) / 2)

    def prepared(self, start: Floats, fixed: Collection[str]) -> Regression:
        prepared = super().prepared(start, fixed)
        vars(prepared).update(vars(self) | {"dispersion": prepared.dispersion})
        return prepared

    def on(self, source: Any) -> Regression:
        return self if source is self.source else super().on(source)

    def subsample(self) -> None:
        return None

    def random_rows(self, size: int, seed: int) -> None:  # type: ignore[override]
        return None

    def central_rows(self) -> None:  # type: ignore[override]
        return None

    def inequalities(self) -> None:
        return None

    @property
    def kinks(self) -> None:
        return None

    def describe(self) -> Description:
        pairs = zip(self.data.encoder.absorbed, self.factors.spans, strict=True)
        counts = {factor.grouping: (factor.label, int(self.factors.is_present[span].sum())) for factor, span in pairs}
        spec = self.data.encoder.spec
        absorbed = tuple(counts[grouping] for grouping in (spec.absorbed if spec else ()))
        return super().describe()._replace(absorbed=absorbed, left_out=self.left_out.in_words(self.data))
