"""Residuals, influence and checks of a fit's assumptions."""

from __future__ import annotations

from typing import Any

import pandas as pd

from likreg.inference import residuals
from likreg.results.prediction import PredictionMembers


class DiagnosticMembers(PredictionMembers):
    def residuals(self, kind: str = "response", *, seed: Any = 0) -> Any:
        """One residual per row used: "response", "pearson", "deviance", "standardized", "studentized" or "quantile".

        Quantile residuals are standard normal under any correct model. `seed` draws them where the cdf jumps.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).residuals().head(2).round(2).tolist()
        [47.66, -309.31]
        """
        return residuals.residuals(self._estimate, self._surface, kind, seed)

    def influence(self) -> pd.DataFrame:
        """Each row's `leverage` and `cooks_distance`, in a linear model or GLM.

        >>> print(lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).influence().leverage.sum().round(6))
        3.0
        """
        return residuals.influence(self._estimate, self._surface)
