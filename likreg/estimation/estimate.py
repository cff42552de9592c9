"""An estimate, as all inference sees it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from likreg.errors import Unavailable
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import Coefficients
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Array, Floats
from likreg.solvers.boundaries import Boundary
from likreg.solvers.maximise import Optimum
from likreg.solvers.objective import Tally
from likreg.solvers.search import Search

if TYPE_CHECKING:
    from likreg.estimation.estimators import Estimator


class Reported(NamedTuple):
    """The point that an estimator reports, and the factor on the standard error of each of its coordinates."""

    theta: Floats
    error_factors: Array = 1.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """What an estimator found. Vectors over `labels` leave out fixed parameters; those over theta leave out nothing.

    Attributes:
        likelihood: The model and its data.
        estimator: How theta was chosen, and so how to choose it again on other data.
        space: The values of theta that `fixed` leaves free.
        optimum: The maximum of `objective`, which is the likelihood with any penalty of the estimator's.
        fixed: The values that the user held, by label.
        known_deviance: The deviance, if the estimator came by it on the way. It spares a pass over the rows.
        search: How `optimum` was found; None for least squares.
        steps: What nonlinear least squares took to find it.
        known_changes: `Satterthwaite.changes`, in a linear mixed model that was loaded without its rows.
    """

    likelihood: Likelihood
    estimator: Estimator
    space: Subspace
    optimum: Optimum
    fixed: Mapping[str, float] = field(default_factory=dict)
    known_deviance: float | None = None
    search: Search | None = None
    steps: Tally | None = None
    known_changes: Floats | None = field(default=None, kw_only=True)

    @property
    def theta(self) -> Floats:
        return self.optimum.theta

    @cached_property
    def objective(self) -> Likelihood:
        return self.estimator.objective(self.likelihood)

    @property
    def is_penalised(self) -> bool:
        return self.objective is not self.likelihood

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, so that the likelihood is unbounded."""
        return self.optimum.value == np.inf

    @property
    def separations(self) -> list[Boundary]:
        """The boundaries on which some rows are predicted perfectly."""
        return [boundary for boundary in self.optimum.boundaries if boundary.separated is not None]

    @cached_property
    def finite_space(self) -> Subspace:
        """`space`, less the directions in which separation sends theta to infinity."""
        return reduce(lambda space, boundary: space.holding(boundary.held, self.theta), self.separations, self.space)

    def interior_start(self) -> Floats:
        """A start for replicates: the estimate, unless it is on a boundary, which is too flat to leave."""
        if not self.optimum.boundaries:
            return self.theta
        if (inside := self.likelihood.start()) is None:
            inside = np.where(self.likelihood.parameters.has_boundary & (np.abs(self.theta) > 5), 0, self.theta)
        return self.space.embed(inside[self.space.kept])

    # Counts

    @property
    def nobs(self) -> int:
        return self.likelihood.nobs

    @property
    def n_params(self) -> float:
        return self.space.size + self.likelihood.n_absorbed - self.shrinkage(len(self.theta))

    def shrinkage(self, size: int) -> Any:
        """The degrees of freedom that smooths' penalties take from the first coordinates. It makes counts fractions."""
        return 0 if (smoothed := self.likelihood.smoothed) is None else smoothed.shrinkage(size)

    def prior(self, size: int) -> Array:
        """What smooths' penalties add to the information about the first coordinates."""
        smoothed = self.likelihood.smoothed
        return 0.0 if smoothed is None else np.diag(smoothed.smoothness.precisions[:size])

    @property
    def n_main(self) -> int:
        """How many of the first `labels` belong to the main formula."""
        return int((self.shown < self.likelihood.parameters.n_main).sum())

    @property
    def main_size(self) -> int:
        """How many of the first working coordinates belong to the main formula."""
        return self.likelihood.parameters.main_size

    @cached_property
    def rank(self) -> int:
        """The p of n - p: how many coefficients of the main formula are estimated, absorbed effects included."""
        parameters = self.likelihood.parameters  # not by `space.kept`: holding a cut point may use up a main coordinate
        others = parameters.size - self.main_size - sum(parameters.position(k) >= parameters.n_main for k in self.fixed)
        return self.space.size - others + self.likelihood.n_absorbed - self.shrinkage(self.main_size)

    @property
    def df_resid(self) -> int:
        return self.nobs - self.rank

    @cached_property
    def df_dispersion(self) -> int:
        """`df_resid` of the limiting model: rows that are predicted perfectly say nothing of a GLM's dispersion."""
        if not self.separations:
            return self.df_resid
        regression, outward = self.likelihood.as_regression("A dispersion"), self.separations[0].steps[0]
        mean = regression.predictors.each[0]
        n_separated = regression.sum(self.theta, lambda rows, _: rows.total(np.abs(mean.jvp(rows, outward)) > 1))
        return self.nobs - round(n_separated) - int((self.finite_space.kept < self.main_size).sum())

    # Values on the natural scale

    @cached_property
    def shown(self) -> Array:
        """The positions of `labels` among all the parameter map's labels."""
        parameters = self.likelihood.parameters
        shown = np.array([k for k, label in enumerate(parameters.labels) if label not in self.fixed], int)
        return shown if self.likelihood.smoothed is None else shown[~parameters.hidden[shown]]

    @cached_property
    def labels(self) -> pd.Index:
        return _index(tuple(map(self.likelihood.parameters.labels.__getitem__, self.shown.tolist()))).view()

    @property
    def bounds(self) -> Floats:
        return self.likelihood.parameters.bounds[self.shown]

    @cached_property
    def _limits(self) -> Floats:
        limits = np.full(len(self.likelihood.parameters.labels), np.nan)
        for boundary in self.optimum.boundaries:
            limits = np.where(np.isnan(limits), boundary.limits, limits)
        return limits

    @cached_property
    def undetermined(self) -> Array:
        """Which of `labels` have no standard error: aliased, on a boundary, or not identified because another is."""
        parameters = self.likelihood.parameters
        lost = parameters.aliased | ~np.isnan(self._limits)
        for boundary in self.optimum.boundaries:
            if boundary.separated is not None:
                lost |= boundary.separated
                continue
            lost |= boundary.lost
            for segment, rows, span in zip(parameters.segments, parameters.rows, parameters.spans, strict=True):
                if isinstance(segment, Coefficients) and not np.isnan(boundary.limits[rows]).all():
                    for direction in boundary.held:
                        lost[rows] |= np.isinf(segment.limit(self.theta[span], direction[span]))
        return lost[self.shown]

    @cached_property
    def reported(self) -> Reported:
        return self.estimator.reported(self.theta, self.nobs, self.rank, self.is_exact)

    @cached_property
    def values(self) -> Floats:
        """The estimates, as they are reported."""
        values = self.likelihood.parameters.natural(self.reported.theta)
        return np.where(self.undetermined, self._limits[self.shown], values[self.shown])

    @cached_property
    def jacobian(self) -> Floats:
        """What takes a covariance of theta to one of `values`, (labels, size)."""
        jacobian = self.likelihood.parameters.jacobian(self.reported.theta)[self.shown]
        # A factor is not finite where n = p, and must not spoil the values that do not depend on its coordinate.
        return jacobian * np.where(jacobian == 0, 1.0, self.reported.error_factors)

    # The likelihood at the estimate, without any penalty

    @cached_property
    def _unpenalised(self) -> Evaluation | Optimum:
        return self.optimum.space.reduce(self.likelihood.evaluate(self.theta)) if self.is_penalised else self.optimum

    @property
    def loglik(self) -> float:
        return self._unpenalised.value

    @property
    def information(self) -> Floats:
        """The observed information, in the free coordinates of `optimum.space`."""
        return self._unpenalised.information

    @cached_property
    def inverse_information(self) -> Floats:
        """In all working coordinates, with zeros in the directions that are held."""
        return self.likelihood.inverse_information(self.theta, self.optimum.space, self.information)

    # A nonlinear model, as its tangent at the estimate

    @cached_property
    def tangent(self) -> Likelihood:
        """The likelihood, with the gradient of any nonlinear formula as its design."""
        return self.likelihood.linearised(self.theta)

    @cached_property
    def _on_tangent(self) -> Estimate:
        if self.likelihood.kinks is not None:  # its information is already the tangent's
            return replace(self, likelihood=self.tangent)
        information = self.optimum.space.reduce(self.tangent.evaluate(self.theta)).information
        return replace(self, likelihood=self.tangent, optimum=replace(self.optimum, information=information))

    @property
    def linearised(self) -> Estimate:
        """The estimate of the `tangent`, whose leverages and checks stand for the nonlinear model's."""
        return self._on_tangent if self.has_curve else self

    @property
    def has_curve(self) -> bool:
        return self.tangent is not self.likelihood

    def require_linear_formula(self, what: str, instead: str) -> None:
        """Refuse what has a meaning only for a linear predictor."""
        if (family := self.likelihood.family) is not None and family.curved:
            raise Unavailable(f"{what} belongs to a linear formula, and this one is nonlinear. {instead}")

    # Which classical results apply

    @property
    def is_quasi(self) -> bool:
        return self.likelihood.family is not None and self.likelihood.family.quasi

    @property
    def is_glm(self) -> bool:
        return self.likelihood.is_glm

    @property
    def has_deviance(self) -> bool:
        """Whether this is a GLM, or would be one but for a nonlinear formula."""
        return self.tangent.is_glm

    @cached_property
    def has_dispersion(self) -> bool:
        """Whether it `has_deviance`, and its one dispersion is estimated."""
        if not self.has_deviance:
            return False
        predictors = self.tangent.as_regression("A dispersion").predictors
        free = [p.parameter.name for p in predictors.each if p.span.start in self.space.kept]
        return self.is_quasi or predictors.family.dispersion in free

    @cached_property
    def is_linear(self) -> bool:
        """Whether this is the normal linear model with one estimated sigma."""
        return self.is_normal and not self.has_curve

    @cached_property
    def is_normal(self) -> bool:
        """Whether this is the normal model, linear or nonlinear, with one estimated sigma."""
        family = self.tangent.family
        return family is not None and family.is_normal_linear and self.has_dispersion

    @cached_property
    def dispersion_ratio(self) -> float:
        """Pearson's estimate of the dispersion over the one in the likelihood; 1 where there is none."""
        if not self.has_dispersion:
            return 1.0
        if self.df_dispersion <= 0:
            return np.nan
        if self.is_normal:
            return 0.0 if self.is_exact else self.nobs / self.df_resid
        return self.likelihood.as_regression("A dispersion").pearson_statistic(self.theta) / self.df_dispersion

    @property
    def quasi_dispersion(self) -> float:
        """Pearson's estimate of the dispersion that a quasi family leaves out; 1 for any other family."""
        if not self.is_quasi:
            return 1.0
        smoothed = self.likelihood.smoothed
        return self.dispersion_ratio if smoothed is None else smoothed.regression.dispersion


@lru_cache(maxsize=64)
def _index(labels: tuple[str, ...]) -> pd.Index:
    """Making one costs as much as a Newton step on small data."""
    return pd.Index(labels, dtype=str)
