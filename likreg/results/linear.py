"""What a GLM, and the linear model above all, has beyond other fits."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from likreg.errors import Unavailable
from likreg.estimation import glm as deviance
from likreg.inference.wald import Test, chi_square_or_f
from likreg.results.base import Result


class LinearMembers(Result):
    @cached_property
    def deviance(self) -> float:
        """The residual deviance of a GLM."""
        return deviance.deviance(self._estimate)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of a GLM with only its intercept, its offset and any fixed coefficients."""
        return deviance.null_deviance(self._estimate)

    @property
    def _df_null(self) -> int:
        return self.nobs - (deviance.free_intercept(self._estimate) is not None)

    def _require_linear(self, what: str) -> None:
        if not self._estimate.is_linear:
            raise Unavailable(
                f"{what} belongs to the normal linear model with one estimated sigma. Use deviance or loglik."
            )

    @property
    def rss(self) -> float:
        """The residual sum of squares, weighted."""
        self._require_linear("A residual sum of squares")
        return self.deviance

    @property
    def s2(self) -> float:
        """The unbiased variance, RSS / (n - p). The MLE, `params["sigma"] ** 2`, is RSS / n."""
        return self.rss / self.df_resid if self.df_resid else np.nan

    @property
    def r2(self) -> float:
        """R-squared. Without an intercept it is uncentred, as in R."""
        return 1 - self.rss / (self.null_deviance or np.nan)

    @property
    def r2_adj(self) -> float:
        """Adjusted R-squared."""
        return 1 - (1 - self.r2) * self._df_null / (self.df_resid or np.nan)

    @property
    def f_test(self) -> Test:
        """The classical F test that every estimated coefficient but the intercept is zero."""
        self._require_linear("The overall F test")
        explained = (self.null_deviance - self.rss) / self.s2 if self.s2 else np.inf * self.null_deviance
        name = "F test of all terms" + " (classical, not robust)" * self._covariance.robust
        return chi_square_or_f(name, explained, self._df_null - self.df_resid, self.df_resid)
