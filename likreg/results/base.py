"""What every fit has: estimates, their covariance, and the likelihood at its maximum."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import Unavailable
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance import kinds as covariance
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.wald import wald_table
from likreg.numerics.arrays import Floats

_ON_THE_SCALE = ["estimate", "conf_low", "conf_high"]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Every member is computed when asked for, and returns an object of the caller's own."""

    _estimate: Estimate
    _chosen: Covariance | None = None

    @cached_property
    def _covariance(self) -> Covariance:
        return self._chosen or covariance.default(self._estimate)

    @cached_property
    def _vcov(self) -> Floats:
        return self._covariance.of_values(self._estimate)

    @cached_property
    def _errors(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.sqrt(self._vcov.diagonal())

    def _series(self, values: Floats) -> pd.Series:
        labels = self._estimate.labels
        return pd.Series(values.copy(), labels if len(values) == len(labels) else labels[: len(values)], copy=False)

    def _square(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self._estimate.labels, self._estimate.labels, copy=True)

    @property
    def params(self) -> pd.Series:
        """All estimated parameters."""
        return self._series(self._estimate.values)

    @property
    def coef(self) -> pd.Series:
        """The main formula's coefficients."""
        return self._series(self._estimate.values[: self._estimate.n_main])

    @property
    def se(self) -> pd.Series:
        """The standard errors of `params`."""
        return self._series(self._errors)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of `params`."""
        return self._square(self._vcov)

    @property
    def nobs(self) -> int:
        """The observations used, with each row counted as often as its frequency."""
        return self._estimate.nobs

    @property
    def n_params(self) -> int:
        """How many parameters were estimated, sigma and its like included."""
        return self._estimate.n_params

    @property
    def df_resid(self) -> int:
        """Observations less the main formula's estimated coefficients."""
        return self._estimate.df_resid

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood, with all its constants."""
        if self._estimate.is_quasi:
            name = self._estimate.likelihood.describe().family
            raise Unavailable(f"{name} has no likelihood, so no loglik, aic or bic. Use deviance.")
        return float(self._estimate.loglik)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.loglik + 2 * self.n_params

    @property
    def bic(self) -> float:
        """Schwarz's information criterion."""
        return -2 * self.loglik + float(np.log(self.nobs)) * self.n_params

    @property
    def score(self) -> pd.Series:
        """The log-likelihood's gradient at the estimate, on the scale of `params`."""
        estimate = self._estimate
        score = estimate.likelihood.score(estimate.theta) @ estimate.optimum.space.basis
        return self._series(score @ self._inverse_jacobian)

    @property
    def information(self) -> pd.DataFrame:
        """The observed information, on the scale of `params`."""
        return self._square(self._inverse_jacobian.T @ self._estimate.information @ self._inverse_jacobian)

    @cached_property
    def _inverse_jacobian(self) -> Floats:
        estimate = self._estimate
        known = ~estimate.undetermined
        jacobian = estimate.likelihood.parameters.jacobian(estimate.theta)[estimate.shown[known]]
        jacobian = jacobian @ estimate.optimum.space.basis
        inverse = np.full((jacobian.shape[1], len(known)), np.nan)
        # A simplex, or a wall, leaves more parameters than directions to move in.
        inverse[:, known] = np.linalg.inv(jacobian) if len(jacobian) == len(inverse) else np.linalg.pinv(jacobian)
        return inverse

    def table(self, level: float = 0.95, exp: bool = False) -> pd.DataFrame:
        """Estimates, standard errors, two-sided tests against zero and Wald intervals.

        `exp` turns coefficients into odds or rate ratios. Cut points and bounded parameters stay as they are.

        >>> lr.fit("Balance ~ Limit", lr.datasets.credit()).table().round(3).iloc[:2, :3]
                   estimate  std_error  statistic
        Intercept  -292.790     26.683    -10.973
        Limit         0.172      0.005     33.879
        """
        estimate = self._estimate
        table = wald_table(estimate.labels, estimate.values, self._errors, self._covariance.df, level, estimate.bounds)
        if exp:
            ratios: Any = [estimate.likelihood.parameters.locate(k)[0].are_coefficients for k in estimate.shown]
            with np.errstate(over="ignore"):
                table.loc[ratios, _ON_THE_SCALE] = np.exp(table.loc[ratios, _ON_THE_SCALE])
            table.loc[ratios, "std_error"] *= table.loc[ratios, "estimate"]
        return table
