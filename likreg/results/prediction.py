"""Predictions and marginal effects."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import pandas as pd

from likreg.inference.prediction import predict as prediction
from likreg.inference.prediction.fitted_model import FittedModel, fitted_model
from likreg.inference.prediction.intervals import predict_interval
from likreg.results.base import Result
from likreg.sources.model_data import ModelData


class PredictionMembers(Result):
    @cached_property
    def _model(self) -> FittedModel:
        return fitted_model(self._estimate, "Anything computed from fitted values")

    @property
    def _fitted_rows(self) -> ModelData:
        return self._estimate.likelihood.as_regression("A prediction").data

    def predict(self, new: Any = None, *, parameter: str | None = None, quantile: Any = None) -> Any:
        """The mean of each row of `new`, or of the rows fitted; or else a `parameter`, or one or more quantiles.

        A row that is incomplete, or that an aliased design cannot estimate, gets NaN. A Dask table gets a lazy result.

        >>> lr.ols("Balance ~ Limit", lr.datasets.credit()).predict({"Limit": [5000, None]}).round(1)
        0    565.4
        1      NaN
        Name: Balance, dtype: float64
        """
        return prediction.predict(self._model, new, parameter, quantile, self._fitted_rows)

    def predict_interval(
        self, new: Any = None, kind: str = "confidence", level: float = 0.95, *, parameter: str | None = None
    ) -> Any:
        """A "confidence" interval for the mean or a `parameter`, or a "prediction" interval for a new response.

        >>> lr.ols("Balance ~ Limit", lr.datasets.credit()).predict_interval({"Limit": [5000]}, "prediction").round(1)
           estimate  conf_low  conf_high
        0     565.4     105.6     1025.2
        """
        return predict_interval(self._model, self._covariance, new, kind, level, parameter, self._fitted_rows)

    def effects(self, level: float = 0.95, *, parameter: str | None = None) -> pd.DataFrame:
        """Each variable's average effect on the mean, or on a `parameter`, through every term that it enters.

        A number's effect is a slope. A factor's is the change from its first level to each other one.

        >>> fit = lr.fit("default ~ I(balance / 1000) + student", lr.datasets.default(), family="binomial")
        >>> fit.effects().estimate.round(5)
        balance           0.00012
        student[T.Yes]   -0.01462
        Name: estimate, dtype: float64
        """
        from likreg.inference.prediction.marginal_effects import effects

        return effects(self._estimate, self._model, self._covariance, level, parameter)
