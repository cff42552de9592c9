"""What a bootstrap returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import require_choice, warn
from likreg.estimation.estimate import Estimate
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Array, Floats
from likreg.resampling.intervals import bca_adjusted, percentile_intervals, standard_errors
from likreg.resampling.refits import Refits
from likreg.results.interop import reduced

_NEGLIGIBLE = 0.01  # the share of failed replicates that an interval can ignore


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """What `Fit.bootstrap` returns: the estimates in each replicate, and the `kind` of bootstrap that drew them.

    >>> print(lr.ols("Balance ~ Limit", lr.datasets.credit()).bootstrap(200, seed=1))
    Pairs bootstrap: 200 replicates, 0 failed
    ...
    """

    kind: str
    _estimate: Estimate
    _refits: Refits
    _clusters: Array | None

    @property
    def params(self) -> pd.DataFrame:
        """A row for each replicate, which is NaN if it failed."""
        index = pd.RangeIndex(len(self._refits.values), name="replicate")
        return pd.DataFrame(self._refits.values, index, self._estimate.labels, copy=True)

    @property
    def failed(self) -> int:
        """How many replicates had no estimate. They take no part in `se` and `confint`."""
        return int(self._refits.failed.sum())

    @property
    def se(self) -> pd.Series:
        """The standard deviation over the replicates. It is infinite if any lies on a boundary at infinity."""
        return pd.Series(standard_errors(self._values), self._estimate.labels)

    @property
    def _values(self) -> Floats:
        return self._refits.values[~self._refits.failed]

    def confint(self, level: float = 0.95, method: str = "percentile") -> pd.DataFrame:
        """Confidence intervals from the quantiles of the replicates.

        Args:
            level: The confidence level.
            method: "percentile", or "bca", which corrects for the estimate's bias and skewness (Efron, 1987).

        >>> boot = lr.ols("Balance ~ Limit", lr.datasets.credit()).bootstrap(2000, seed=1)
        >>> boot.confint(method="bca").loc["Limit"].round(2).tolist()
        [0.16, 0.18]
        """
        require_choice("bootstrap interval", method, ["percentile", "bca"])
        z, values = np.array([[-1.0], [1.0]]) * critical_value(level), self._values
        if self.failed > _NEGLIGIBLE * len(self._refits.failed):
            warn(
                f"{self.failed:,} of {len(self._refits.failed):,} replicates had no estimate. The intervals leave "
                "them out, so they may be too short."
            )
        if method == "bca":
            z = bca_adjusted(z, values, self._estimate, self._clusters)
        return pd.DataFrame(percentile_intervals(values, z), self._estimate.labels, ["conf_low", "conf_high"])

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self, self._estimate)

    def __repr__(self) -> str:
        table = pd.DataFrame({"estimate": self._estimate.values, "std_error": self.se})
        units = "" if self._clusters is None else f" of {self._clusters.max() + 1:,} clusters"
        count = len(self._refits.failed)
        return f"{self.kind.capitalize()} bootstrap{units}: {count:,} replicates, {self.failed:,} failed\n{table}"
