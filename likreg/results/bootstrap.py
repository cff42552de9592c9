"""What a bootstrap returns, and its percentile and BCa intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from likreg.errors import require_choice, warn
from likreg.estimation.estimate import Estimate
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Array, Floats
from likreg.resampling.intervals import acceleration, percentiles
from likreg.resampling.refits import Refits
from likreg.results.interop import reduced

_NEGLIGIBLE = 0.01  # the share of failed replicates that an interval can ignore


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """A fit's estimates in each replicate."""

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
        values = self._values
        with np.errstate(invalid="ignore"):
            spread = np.where(np.isinf(values).any(axis=0), np.inf, values.std(axis=0, ddof=1))
        return pd.Series(spread, self._estimate.labels)

    @property
    def _values(self) -> Floats:
        return self._refits.values[~self._refits.failed]

    def confint(self, level: float = 0.95, method: str = "percentile") -> pd.DataFrame:
        """Percentile intervals or, with "bca", intervals corrected for the estimate's bias and skewness.

        >>> boot = lr.ols("Balance ~ Limit", lr.datasets.credit()).bootstrap(2000, seed=1)
        >>> boot.confint(method="bca").loc["Limit"].round(2).tolist()
        [0.16, 0.18]
        """
        require_choice("bootstrap interval", method, ["percentile", "bca"])
        values, centre = self._values, self._estimate.values
        reach = np.array([[-1.0], [1.0]]) * np.full(len(centre), critical_value(level))
        if self.failed > _NEGLIGIBLE * len(self._refits.failed):
            warn(
                f"{self.failed:,} of {len(self._refits.failed):,} replicates had no estimate. The intervals leave "
                "them out, so they may be too short."
            )
        if method == "bca":
            with np.errstate(all="ignore"):
                tied = np.isclose(values, centre, rtol=1e-9, atol=0)
                below = np.where(tied, 0.5, values < centre).mean(axis=0)
                bias = special.ndtri(np.clip(below, 0.5 / len(values), 1 - 0.5 / len(values)))
                shrink = 1 - acceleration(self._estimate, self._clusters) * (bias + reach)
                reach = bias + (bias + reach) / np.maximum(shrink, 1e-12)
        ends = [percentiles(column, shares) for column, shares in zip(values.T, special.ndtr(reach).T, strict=True)]
        return pd.DataFrame(ends, self._estimate.labels, ["conf_low", "conf_high"])

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self, self._estimate)

    def __repr__(self) -> str:
        table = pd.DataFrame({"estimate": self._estimate.values, "std_error": self.se})
        units = "" if self._clusters is None else f" of {self._clusters.max() + 1:,} clusters"
        count = len(self._refits.failed)
        return f"{self.kind.capitalize()} bootstrap{units}: {count:,} replicates, {self.failed:,} failed\n{table}"
