"""A regression with random effects, or with its main coefficients integrated out, as a `Likelihood`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from likreg.errors import LikregError, NoExpectation
from likreg.likelihood.batch import MOST_ROWS, Batch, EvaluateBatch
from likreg.likelihood.constraints import Subspace, free_directions
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.latent import batched, units
from likreg.likelihood.latent.covariance import Cholesky, Spread
from likreg.likelihood.latent.identification import require_estimable
from likreg.likelihood.latent.integral import ByRows, Integral
from likreg.likelihood.latent.linear import CrossProducts
from likreg.likelihood.latent.marginal import Marginal
from likreg.likelihood.latent.posterior import Posterior
from likreg.likelihood.latent.structure import Structure
from likreg.likelihood.observations import ClusterLabels, Scores
from likreg.likelihood.protocol import Description, Draw
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.normal import is_linear
from likreg.likelihood.wrapper import Wrapper
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.numerics.threads import quiet_blas_for

# The nodes in each dimension to try in turn, for one, two and three effects a level.
NODES = {1: (5, 9, 15, 25, 41, 75, 151), 2: (3, 5, 7, 11, 17, 25, 41), 3: (3, 5, 7, 11, 15, 21)}
_MOST_BATCHED = 30  # parameters, past which a batch's arrays outgrow what it saves
_LEAST_START = 0.5  # of one level's standard error, for an effect whose levels seem not to differ


@dataclass(frozen=True, eq=False)
class Mixed(Wrapper):
    """l(theta) = log of the integral of prod_i f(y_i; eta_i + Z_i u) N(u; 0, Sigma) over u.

    REML (Patterson and Thompson, 1971) integrates over the main coefficients too. They stay in theta, where l is
    quadratic in them around their mode, so that tables and Wald tests treat them like any others.

    Attributes:
        regression: The model without its random effects. Its coordinates come first, and then each term's.
        structure: The random effects.
        reml: Whether l is the restricted likelihood.
        pilot: A start for the regression's coordinates, if its own would be poor.
        nodes: Of the quadrature, in each dimension. One is Laplace's approximation.
        may_add_nodes: Whether that number is only a first try.
        held: The labels that the user fixed. REML does not integrate over those.
    """

    regression: Regression
    structure: Structure
    reml: bool
    pilot: Floats | None = None
    nodes: int = 1
    may_add_nodes: bool = False
    held: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        base = self.regression
        vars(self).update(base=base, nobs=base.nobs, parameters=base.parameters.followed_by(self._segments))

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixed, tuple(getattr(self, field.name) for field in fields(self))  # the rest is a copy of the rows

    @property
    def is_linear(self) -> bool:
        """Whether this is a linear mixed model, whose integral is exact."""
        return is_linear(self.regression)

    @cached_property
    def _segments(self) -> list[Spread]:
        return list(map(Spread, self.structure.terms))

    @cached_property
    def integrated_labels(self) -> frozenset[str]:
        """The coefficients and cut points that REML integrates out."""
        parameters = self.regression.parameters
        is_integrated = parameters.is_fixed_effect & ~parameters.aliased
        return frozenset(compress(parameters.labels, is_integrated)).difference(self.held)

    @cached_property
    def _integrated(self) -> tuple[Floats | None, float]:
        """The directions that REML integrates over, and the log of their unit's volume over sqrt(2 pi)."""
        if not (self.reml and self.integrated_labels):
            return None, 0.0
        parameters = self.regression.parameters
        labels, size = np.array(parameters.labels), self.regression.predictors.with_cut_points.size
        is_free = np.isin(labels, list(self.integrated_labels))
        if not (basis := free_directions(parameters, size, set(labels[~is_free]))).size:
            return None, 0.0
        natural = parameters.jacobian(np.zeros(parameters.size))[is_free, :size] @ basis
        return basis, np.linalg.slogdet(natural)[1] + basis.shape[1] * np.log(2 * np.pi) / 2

    @cached_property
    def integral(self) -> Integral:
        if self.is_linear:
            with quiet_blas_for(self.nobs):
                return CrossProducts.of(self.regression, self.structure, self._integrated[0])
        return replace(ByRows.of(self.regression, self.structure, self._integrated[0]), nodes=self.nodes)

    @cached_property
    def _guess(self) -> tuple[Floats, Floats]:
        """A start in Cholesky's coordinates, by the method of moments, and `Marginal.errors`."""
        theta, (count, precision, squares, scores) = self.integral.moments(self.pilot)
        start, errors = np.pad(theta, (0, self.structure.size - len(theta))), np.ones(self.structure.size)
        firsts = np.cumsum([0, *(q for q, _ in self.structure.shapes)])
        for term in self.structure.terms:
            own = np.arange(term.effects.start, term.effects.stop) + firsts[term.factor]
            longest = np.inf if self.regression.family.parameters[term.predictor].link.has_units else 1.0
            with np.errstate(all="ignore"):
                error = np.nan_to_num(np.sqrt(count[own] / precision[own]), nan=1.0, posinf=1.0).clip(max=longest)
                spread = np.sqrt((scores[own] - precision[own]) / squares[own]).clip(max=longest)
            errors[term.span], start[term.diagonal] = error[term.lower[0]], np.fmax(spread, _LEAST_START * error)
        return start, errors

    @cached_property
    def _marginal(self) -> Marginal:
        return Marginal(self.regression, self.integral, self._segments, self._integrated[1], self._guess[1])

    # The value and its derivatives

    def evaluate(self, theta: Floats) -> Evaluation:
        return self._marginal.evaluate(theta)

    def score(self, theta: Floats) -> Floats:
        return self._marginal.score(theta)

    def inverse_information(self, theta: Floats, space: Subspace, information: Floats) -> Floats:
        """A linear mixed model's coefficients have the covariance of generalised least squares, as in lme4."""
        inverse, size = space.inverse(information), self.parameters.main_size
        if self.is_linear:
            basis = space.basis[:size, (main := space.kept < size)]
            inverse[:size], inverse[:, :size] = 0, 0
            inverse[:size, :size] = basis @ ScaledSymmetric(information[main][:, main]).inverse @ basis.T
        return inverse

    def main_information(self, theta: Floats) -> Floats | None:
        if not isinstance(integral := self.integral, CrossProducts):
            return None
        return integral.solved(self.in_cholesky(theta)).projection[1][:-1, :-1]

    def expected_information(self, theta: Floats) -> Floats:
        raise NoExpectation("The expected information is not known with random effects or REML. Use 'observed'.")

    def posterior(self, theta: Floats) -> Posterior:
        """The random effects given the data."""
        with np.errstate(all="ignore"):
            return self.integral.posterior(self.in_cholesky(theta))

    def in_cholesky(self, theta: Floats) -> Floats:
        """theta with each term's Lambda in its place."""
        return np.concatenate(
            [theta[: self.structure.n_fixed], *(s.cholesky(theta[s.term.span])[0] for s in self._segments)]
        )

    # Observations, of which only whole groups are independent

    @cached_property
    def _units(self) -> units.Units:
        return units.independent_units(self.regression, self.structure)

    def unit(self) -> str | None:
        return self._units.name if self.structure.terms else None

    def cluster_labels(self, by: Any) -> ClusterLabels:
        if not self.structure.terms:
            return self.regression.cluster_labels(by)
        return self._units.cluster_labels(by, self.regression)

    def row_scores(self, theta: Floats) -> Floats:
        return self.scores(theta).per_row(lambda block: block.dense())

    def scores(self, theta: Floats) -> Scores:
        return units.shared_scores(self.regression, self.structure, self.nodes, *self._marginal.in_cholesky(theta))

    # The same model on other data

    def with_counts(self, counts: Floats) -> Mixed:
        if not self.structure.terms:
            return replace(self, regression=self.regression.with_counts(counts))
        regression, structure = units.resampled(self.regression, self.structure, counts)
        return replace(self, regression=regression, structure=structure)

    def with_response(self, y: Floats) -> Mixed:
        return replace(self, regression=self.regression.with_response(y))

    def with_data(self, data: Any) -> Mixed:
        from likreg.likelihood.latent.build import structure_of

        regression = self.regression.with_data(data)
        return replace(self, regression=regression, structure=structure_of(regression), pilot=None)

    def ungrouped(self) -> Mixed:
        regression = self.regression.ungrouped()
        return self if regression is self.regression else replace(self, regression=regression)

    def sampler(self, theta: Floats) -> Draw:
        return units.sampler(self.regression, self.structure, self.in_cholesky(theta))

    def identifies(self, space: Subspace) -> bool:
        return self.regression.identifies(space.first(self.structure.n_fixed))

    def batched(self, start: Floats, example: Batch) -> EvaluateBatch | None:
        is_small = self.nobs <= MOST_ROWS and self.parameters.size <= _MOST_BATCHED and len(self.structure.shapes) == 1
        only_responses = example.counts is None and not example.arrays
        if not (is_small and only_responses and isinstance(self.integral, CrossProducts)):
            return None
        return batched.of_responses(self.regression, self.integral, self._segments)

    # Hooks for the solvers

    def start(self) -> Floats:
        theta = self._guess[0].copy()
        for segment in self._segments:
            theta[segment.term.span] = segment.of_root(segment.term.basis @ segment.term.root(theta))
        return theta

    def prepared(self, start: Floats, fixed: Collection[str]) -> Mixed:
        self.regression.prepared(start, fixed)
        require_estimable(self.regression, self.structure, fixed, self.reml)
        return replace(self, held=tuple(fixed)) if self.reml and set(fixed) != set(self.held) else self

    @property
    def is_unimodal(self) -> bool:
        """Not known, but the search of its `Unfolding` has further starts of its own."""
        return True

    def unfolded(self, space: Subspace) -> Marginal:
        """In Cholesky's coordinates for each term that `space` leaves free."""

        def is_free(span: slice) -> bool:
            basis = space.basis[span]
            moving = space.basis[:, basis.any(axis=0)]
            return np.count_nonzero(moving) == np.count_nonzero(basis) == len(basis) == moving.shape[1]

        segments = [Cholesky(s.term) if is_free(s.term.span) else s for s in self._segments]
        return replace(self._marginal, segments=segments)

    def finer(self) -> Mixed | None:
        if not self.may_add_nodes:
            return None
        more = [nodes for nodes in NODES[self.structure.shapes[0][0]] if nodes > self.nodes]
        if not more:
            raise LikregError(f"{self.nodes} nodes of quadrature may be too few")
        finer = replace(self, nodes=more[0])
        vars(finer).update(integral=replace(self.integral, nodes=more[0]), _guess=self._guess)  # type: ignore[type-var]
        return finer

    # The model's structure

    @property
    def latent(self) -> Mixed:
        return self

    def without_terms(self, labels: Collection[str], averaged: bool = False) -> Floats:
        more = self.structure.size - self.structure.n_fixed
        return np.pad(self.regression.without_terms(labels, averaged), ((0, 0), (0, more)))

    def describe(self) -> Description:
        factors = zip(self.structure.by_factor, self.structure.shapes, strict=True)
        groups = tuple(f"{terms[0].group} ({count:,})" for terms, (_, count) in factors)
        return self.regression.describe()._replace(is_restricted=self.reml, integration=self.integration, groups=groups)

    @property
    def most_nodes(self) -> int:
        """The finest quadrature that a refit may use."""
        shapes = self.structure.shapes
        return max(NODES.get(shapes[0][0], [1])[-1] if len(shapes) == 1 else 1, self.nodes)

    @property
    def integration(self) -> str:
        """The approximation, in words; empty if there is none."""
        if self.is_linear or not (self.structure.terms or self.reml):
            return ""
        quadrature = f"adaptive Gauss-Hermite quadrature with {self.nodes} nodes"
        return quadrature if self.nodes > 1 else "Laplace's approximation"
