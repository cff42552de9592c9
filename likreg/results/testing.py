"""Covariances, tests and intervals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from likreg.errors import require_choice
from likreg.inference.covariance import kinds as covariance
from likreg.inference.testing import hypothesis
from likreg.inference.testing import tests as hypothesis_tests
from likreg.inference.testing.profile import profile_intervals
from likreg.inference.testing.tests import variance_interval
from likreg.inference.wald import Test
from likreg.numerics.arrays import Floats
from likreg.results.base import Result

_ENDS = ["conf_low", "conf_high"]


class TestingMembers(Result):
    __test__ = False  # not a test of ours, whatever pytest makes of the name

    def with_cov(self, kind: str, **options: Any) -> Self:
        """The same estimate under another covariance, which tables, Wald tests, `derive` and `effects` then use.

        The kinds are "default", "observed", "expected", "opg", "HC0" to "HC3", "cluster" with `by=` and "HAC" with
        `lags=`.

        >>> fit = lr.ols("Balance ~ Limit + Student", lr.datasets.credit())
        >>> print(round(fit.with_cov("HC3").se["Student[T.Yes]"], 2))
        42.52
        """
        return replace(self, _chosen=covariance.covariance_of(self._estimate, kind, **options))

    def confint(
        self, method: str = "wald", level: float = 0.95, *, params: str | Sequence[str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """Intervals by "wald", "profile", "bootstrap" or, in the linear model, "exact", for all or some `params`.

        A profile that never falls far enough ends at the domain's limit. The bootstrap takes `reps=` and the other
        options of `bootstrap`.

        >>> fit = lr.fit("default ~ balance", lr.datasets.default(), family="binomial")
        >>> fit.confint("profile", params="Intercept").round(3)
                   conf_low  conf_high
        Intercept   -11.383     -9.967
        """
        require_choice("method", method, ["wald", "profile", "bootstrap", "exact"])
        estimate = self._estimate
        labels = list(estimate.labels if params is None else [params] if isinstance(params, str) else params)
        for label in [] if params is None else labels:
            require_choice("parameter", label, estimate.labels)
        if method == "bootstrap":
            resampled = self.bootstrap(options.pop("reps", 2000), **options)  # type: ignore[attr-defined]
            return resampled.confint(level).loc[labels]
        for option in options:
            require_choice(f"option of method {method!r}", option, ["level", "params"])
        if method == "wald":
            return self.table(level).loc[labels, _ENDS]
        self._covariance.require_model_based(f"The {method} interval")
        if method == "profile":
            return pd.DataFrame(profile_intervals(estimate, labels, level), pd.Index(labels, dtype=str), _ENDS)
        sigma = np.sqrt(variance_interval(estimate, level))
        ends = self.with_cov("default").confint(level=level)
        ends.iloc[-1] = sigma
        return ends.loc[labels]

    def sigma2_interval(self, level: float = 0.95) -> pd.Series:
        """The exact chi-square interval for the linear model's error variance.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).sigma2_interval().round()
        conf_low     34857.0
        conf_high    46054.0
        dtype: float64
        """
        self._covariance.require_model_based("The exact interval")
        ends: Floats = variance_interval(self._estimate, level)
        return pd.Series(ends, _ENDS)

    def test(self, text: str | Sequence[str], method: str = "wald") -> Test:
        """Test a linear hypothesis by "wald", "lr", "score" or "f". A label or a term alone means that it is zero.

        >>> fit = lr.fit("Balance ~ Limit + Student + Ethnicity", lr.datasets.credit())
        >>> fit.test("Ethnicity, Student[T.Yes] = 2000 * Limit")
        Wald test: F(3, 395) = ...
        """
        require_choice("method", method, hypothesis_tests.METHODS)
        return hypothesis_tests.METHODS[method](
            self._estimate, self._covariance, hypothesis.parse_hypothesis(self._estimate, text)
        )

    def anova(self, method: str = "lr") -> pd.DataFrame:
        """Test each term that no other term contains, given all the others, by "lr", "f", "wald" or "score".

        >>> lr.ols("Balance ~ Limit * Student + Ethnicity", lr.datasets.credit()).anova("f").df
        Ethnicity        2
        Limit:Student    1
        Name: df, dtype: int64
        """
        return hypothesis_tests.by_term(self._estimate, self._covariance, method)

    def derive(self, function: Callable[[dict[str, Any]], Any], level: float = 0.95) -> pd.DataFrame:
        """The delta method for a function of the parameters, which may return a number, an array or a dict of them.

        >>> fit = lr.fit("default ~ balance", lr.datasets.default(), family="binomial")
        >>> fit.derive(lambda p: {"even odds": -p["Intercept"] / p["balance"]}).round(1).iloc[:, :2]
                   estimate  std_error
        even odds    1937.0       ...
        """
        from likreg.inference.covariance.delta import delta_method

        return delta_method(self._estimate, self._covariance, function, level)
