"""The parts of a loaded model that stand in for rows: each answers with what was stored, or says that it cannot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from likreg.errors import RowsGone
from likreg.estimation.estimate import Estimate
from likreg.inference.goodness_of_fit import GoodnessOfFit
from likreg.inference.prediction.fitted_model import FittedModel, fitted_model
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.kinked import RegressionKinks
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Floats
from likreg.numerics.threads import BLOCK_SIZES
from likreg.results.convergence import Convergence
from likreg.results.fit import Fit
from likreg.saving.file import Section
from likreg.solvers.maximise import Optimum


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise RowsGone(
        "This needs the rows that were fitted, and a loaded model has none. It has its tables, derive and means, "
        "tests by method='wald', and predictions for the rows that you give it. For anything else, fit it again."
    )


class NoRows:
    """The `Source` of a loaded model."""

    block_size, rereads = BLOCK_SIZES[0], False
    rows = n_rows = property(refuse)
    sum = remote_sum = per_row = sample = uncut = gathered = refuse


class LoadedLikelihood(Likelihood):
    """The parameters of `lr.mle`, without the function or its data."""

    def __init__(self, parameters: ParameterMap, nobs: int) -> None:
        self.parameters, self.nobs = parameters, nobs

    evaluate = rows = pointwise = row_scores = cluster_labels = with_counts = with_data = refuse


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedRegression(Regression):
    has_kink: bool

    @property
    def kinks(self) -> Any:
        return RegressionKinks(self) if self.has_kink else None

    def completed(self, model: FittedModel, estimate: Estimate) -> FittedModel:
        """The fitted model, with whatever it would otherwise compute from the rows."""
        return model

    kernel = property(refuse)


class Statistics(NamedTuple):
    """The sums over rows that a loaded fit knows. One that its model lacks is None."""

    null_deviance: float | None
    absorbed_deviance: Any
    pearson_dispersion: float
    dispersion_ratio: float
    curve_error: float | None
    dispersion_df: int | None
    residual_quartiles: Floats | None
    means: Mapping[str, list[float]]


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedEstimate(Estimate):
    """Its `optimum` has the value and information of the likelihood itself, without any penalty."""

    statistics: Statistics

    @property
    def is_penalised(self) -> bool:
        return bool(self.estimator.penalty)

    @cached_property
    def _unpenalised(self) -> Optimum:
        return self.optimum

    @cached_property
    def df_dispersion(self) -> int:
        return self.df_resid if self.statistics.dispersion_df is None else self.statistics.dispersion_df

    @cached_property
    def dispersion_ratio(self) -> float:
        return self.statistics.dispersion_ratio


@dataclass(frozen=True, eq=False)
class _LoadedGoodness(GoodnessOfFit):
    estimate: LoadedEstimate

    @cached_property
    def null_deviance(self) -> float:
        known = self.estimate.statistics.null_deviance
        return super().null_deviance if known is None else known  # which says why there is none

    @cached_property
    def effects_deviance(self) -> float:
        return self.estimate.statistics.absorbed_deviance

    @cached_property
    def dispersion(self) -> float:
        return self.estimate.statistics.pearson_dispersion

    def residual_quartiles(self) -> Floats | None:
        return self.estimate.statistics.residual_quartiles


@dataclass(frozen=True, eq=False, repr=False)
class LoadedFit(Fit):
    """What `load` returns: a `Fit` without rows."""

    _estimate: LoadedEstimate
    _sections: Section = field(default_factory=dict)  # as they were read
    _convergence: Convergence | None = None

    @property
    def convergence(self) -> Convergence:
        assert self._convergence is not None
        return self._convergence

    update = refuse

    @cached_property
    def _goodness(self) -> GoodnessOfFit:
        return _LoadedGoodness(self._estimate)

    @cached_property
    def _model(self) -> FittedModel:
        estimate, purpose = self._estimate, "Anything computed from fitted values"
        regression: Any = estimate.likelihood.as_regression(purpose)
        return regression.completed(fitted_model(estimate, purpose, estimate.statistics.curve_error), estimate)

    @cached_property
    def _numbers(self) -> Mapping[str, list[float]]:
        self._estimate.likelihood.as_regression("A marginal mean")
        return self._estimate.statistics.means
