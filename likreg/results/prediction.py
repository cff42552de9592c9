"""Predictions and marginal effects."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from likreg.inference import prediction
from likreg.inference.surface import Surface, surface_of
from likreg.results.base import Result


class PredictionMembers(Result):
    @cached_property
    def _surface(self) -> Surface:
        return surface_of(self._estimate, "Anything computed from fitted values")

    def predict(self, new: Any = None, *, parameter: str | None = None, quantile: Any = None) -> Any:
        """The mean of each row of `new`, or of the rows fitted; or else a `parameter`, or one or more quantiles.

        A row that is incomplete, or that an aliased design cannot estimate, gets NaN. A Dask table gets a lazy result.

        >>> lr.ols("Balance ~ Limit", lr.datasets.credit()).predict({"Limit": [5000, None]}).round(1)
        0    565.4
        1      NaN
        Name: Balance, dtype: float64
        """
        return prediction.predict(self._estimate, self._surface, new, parameter, quantile)

    def predict_interval(
        self, new: Any = None, kind: str = "confidence", level: float = 0.95, *, parameter: str | None = None
    ) -> Any:
        """A "confidence" interval for the mean or a `parameter`, or a "prediction" interval for a new response.

        >>> lr.ols("Balance ~ Limit", lr.datasets.credit()).predict_interval({"Limit": [5000]}, "prediction").round(1)
           estimate  conf_low  conf_high
        0     565.4     105.6     1025.2
        """
        return prediction.predict_interval(self._estimate, self._surface, self._covariance, new, kind, level, parameter)
