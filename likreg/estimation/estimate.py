"""A maximised likelihood, as all inference sees it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.errors import LikregError
from likreg.families.family import Family
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import Coefficients
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import triangular_inverse
from likreg.solvers.maximise import Optimum

if TYPE_CHECKING:
    from likreg.likelihood.user_defined import UserDefined


@dataclass(frozen=True, eq=False)
class Estimate:
    """Vectors over `labels` leave out fixed parameters. Vectors over working coordinates leave out nothing."""

    likelihood: Regression | UserDefined
    objective: Likelihood  # what was maximised: `likelihood`, or it with Firth's penalty
    space: Subspace  # what `fixed` leaves free
    optimum: Optimum  # of `objective`
    fixed: Mapping[str, float] = field(default_factory=dict)
    rss: float | None = None  # given by least squares alone, which reports S for sigma

    @property
    def theta(self) -> Floats:
        return self.optimum.theta

    @property
    def nobs(self) -> int:
        return self.likelihood.nobs

    @property
    def regression(self) -> Regression | None:
        return self.likelihood if isinstance(self.likelihood, Regression) else None

    @property
    def is_penalised(self) -> bool:
        return self.objective is not self.likelihood

    @property
    def is_quasi(self) -> bool:
        return self.regression is not None and self.regression.family.quasi

    def require_regression(self, purpose: str) -> Regression:
        if self.regression is None:
            raise LikregError(f"{purpose} needs a regression: write the density with @lr.family, and use lr.fit.")
        return self.regression

    @cached_property
    def shown(self) -> Array:
        """The positions of `labels` among all the parameter map's labels."""
        return np.array(
            [k for k, label in enumerate(self.likelihood.parameters.labels) if label not in self.fixed], int
        )

    @cached_property
    def labels(self) -> pd.Index:
        return _index(tuple(label for label in self.likelihood.parameters.labels if label not in self.fixed)).view()

    @property
    def n_main(self) -> int:
        """How many of the first `labels` belong to the main formula."""
        return int((self.shown < self.likelihood.parameters.n_main).sum())

    @cached_property
    def _limits(self) -> Floats:
        limits = np.full(len(self.likelihood.parameters.labels), np.nan)
        for boundary in self.optimum.boundaries:
            limits = np.where(np.isnan(limits), boundary.limits, limits)
        return limits

    @cached_property
    def undetermined(self) -> Array:
        """Which of `labels` have no standard error: aliased, on an edge, or without a say once another is there."""
        parameters = self.likelihood.parameters
        lost = parameters.aliased | ~np.isnan(self._limits)
        for boundary in self.optimum.boundaries:
            for segment, rows, span in zip(parameters.segments, parameters.rows, parameters.spans, strict=True):
                if isinstance(segment, Coefficients) and not np.isnan(boundary.limits[rows]).all():
                    for direction in boundary.held:
                        lost[rows] |= np.isinf(segment.limit(self.theta[span], direction[span]))
        return lost[self.shown]

    @cached_property
    def values(self) -> Floats:
        """The estimates on their natural scale."""
        values = self.likelihood.parameters.natural(self.theta)
        if self.rss is not None:
            values[-1] *= np.sqrt(self.dispersion_ratio)
        return np.where(self.undetermined, self._limits[self.shown], values[self.shown])

    @cached_property
    def jacobian(self) -> Floats:
        """The derivative of `values` in the working coordinates."""
        jacobian = self.likelihood.parameters.jacobian(self.theta)
        if self.rss is not None:
            jacobian[-1] *= self.dispersion_ratio  # so that S has the standard error S / sqrt(2 (n - p))
        return jacobian[self.shown]

    @property
    def bounds(self) -> Floats:
        return self.likelihood.parameters.bounds[self.shown]

    @cached_property
    def _unpenalised(self) -> tuple[float, Floats]:
        if not self.is_penalised:
            return self.optimum.value, self.optimum.information
        at = self.optimum.space.reduce(self.likelihood.evaluate(self.theta))
        return at.value, at.information

    @property
    def loglik(self) -> float:
        return self._unpenalised[0]

    @property
    def information(self) -> Floats:
        """The observed information, in the free coordinates of `optimum.space`."""
        return self._unpenalised[1]

    def invert(self, information: Floats) -> Floats:
        """The covariance of all working coordinates, from an information in the free ones."""
        scale, basis = np.sqrt(np.abs(information.diagonal())), self.optimum.space.basis
        inverse = np.linalg.inv(information / scale / scale[:, None]) / scale / scale[:, None]
        return inverse if self.optimum.space.is_whole else basis @ inverse @ basis.T

    @cached_property
    def inverse_information(self) -> Floats:
        if isinstance(self.likelihood, Regression) or not self.information.size:
            return self.invert(self.information)
        # No design says how to condition a free-form likelihood. Differentiating again along the axes that whiten
        # its information recovers the digits that collinear parameters cost.
        axes = self.optimum.space.basis @ triangular_inverse(np.linalg.cholesky(self.information).T)
        return axes @ np.linalg.solve(self.likelihood.evaluate(self.theta, axes).information, axes.T)

    @property
    def n_params(self) -> int:
        return self.space.size

    @cached_property
    def main_size(self) -> int:
        """How many of the first working coordinates belong to the main formula."""
        if self.regression is None:
            return len(self.theta)
        return max(p.span.stop for p in self.regression.predictors.each if p.parameter.main)

    @property
    def rank(self) -> int:
        """The p of n - p: how many coefficients of the main formula are estimated."""
        return int((self.space.kept < self.main_size).sum())

    @property
    def df_resid(self) -> int:
        return self.nobs - self.rank

    @cached_property
    def is_glm(self) -> bool:
        """An exponential dispersion family, in which only the mean has a formula."""
        return self.regression is not None and self.regression.family.glm and not self.regression.data.targets

    @cached_property
    def has_dispersion(self) -> bool:
        """A GLM whose one dispersion is estimated."""
        if not self.is_glm or self.regression is None:
            return False
        family, each = self.regression.family, self.regression.predictors.each
        return family.quasi or any(
            p.parameter.name == family.dispersion and p.span.start in self.space.kept for p in each
        )

    @cached_property
    def is_linear(self) -> bool:
        """The normal linear model: a GLM with a dispersion, an identity link and a variance free of the mean."""
        if not self.has_dispersion or self.regression is None:
            return False
        family = self.regression.family
        if family.link_name != "identity" or family.quasi or family.variance is None:
            return False
        values = {parameter.name: np.array([0.3, 0.7]) if parameter.main else 1.0 for parameter in family.parameters}
        return not family.columns and bool(np.all(family.variance(**values) == 1))

    @cached_property
    def dispersion_ratio(self) -> float:
        """Pearson's estimate of the dispersion over the one in the likelihood; 1 where there is none."""
        if not self.has_dispersion or self.regression is None:
            return 1.0
        if self.df_resid <= 0:
            return np.nan
        if self.is_linear:
            return 0.0 if self.rss == 0 else self.nobs / self.df_resid
        return pearson_statistic(self.regression, self.theta) / self.df_resid

    @property
    def dispersion(self) -> float:
        """Pearson's estimate itself, in a GLM."""
        regression, theta = self.require_regression("A dispersion"), self.theta.copy()
        for predictor in regression.predictors.each:
            if predictor.parameter.name == regression.family.dispersion:
                theta[predictor.span] = predictor.parameter.link.forward(1.0)
        return pearson_statistic(regression, theta) / self.df_resid if self.df_resid > 0 else np.nan


@lru_cache(maxsize=64)
def _index(labels: tuple[str, ...]) -> pd.Index:
    """Making one costs as much as a Newton step on small data."""
    return pd.Index(labels, dtype=str)


def pearson_statistic(likelihood: Regression, theta: Floats) -> float:
    """The sum of squared residuals, each over its variance."""
    family = likelihood.family

    def per_block(rows: Rows, etas: list[Array]) -> float:
        values = family.values([np.asarray(eta) for eta in etas], rows.columns)
        return rows.total(pearson_terms(family, np.asarray(rows.y), values))

    return likelihood.source.sum(likelihood.block_function(theta, per_block))


def pearson_terms(family: Family, y: Array, values: Mapping[str, Array]) -> Floats:
    mean, variance = (family.require(piece, "Pearson's statistic") for piece in ("mean", "variance"))
    squares = (y - mean(**values)) ** 2
    return np.where(squares > 0, squares / variance(**values), 0)
