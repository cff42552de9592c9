"""Residuals, influence and checks of a fit's assumptions."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from likreg.inference.diagnostics import influence, residuals
from likreg.results.linear import LinearMembers
from likreg.results.prediction import PredictionMembers
from likreg.results.report import Report, p_text, significant


@dataclass(frozen=True, repr=False)
class Checks(Report):
    """What `check()` found. It prints as a report, and `table` has a row for each test."""

    table: pd.DataFrame = field(default_factory=pd.DataFrame)


class DiagnosticMembers(PredictionMembers, LinearMembers):
    def residuals(self, kind: str = "response", *, seed: Any = 0) -> Any:
        """One residual per row used: "response", "pearson", "deviance", "standardized", "studentized" or "quantile".

        Quantile residuals are standard normal under any correct model. `seed` draws them where the cdf jumps.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).residuals().head(2).round(2).tolist()
        [47.66, -309.31]
        """
        return residuals.residuals(self._estimate, self._model, kind, seed)

    def influence(self) -> pd.DataFrame:
        """Each row's `leverage` and `cooks_distance`. In a linear model or GLM they are R's.

        >>> print(lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).influence().leverage.sum().round(6))
        3.0
        """
        return influence.influence(self._estimate, self._model)

    def vif(self) -> pd.DataFrame:
        """Each term's generalised variance inflation factor, its `df`, and the `se_factor` by which errors grow.

        >>> lr.ols("Balance ~ Age + Limit + Rating", lr.datasets.credit()).vif().vif.round(1).tolist()
        [1.0, 160.6, 160.7]
        """
        return influence.variance_inflation(self._estimate)

    def check(self) -> Checks:
        """Tests of the assumptions that this model makes, with a plain reading of each.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).check().table.test.tolist()
        ['RESET', 'Breusch-Pagan', 'Breusch-Godfrey', 'Jarque-Bera']
        """
        from likreg.inference.diagnostics.specification_tests import LEVEL, check_assumptions

        table = check_assumptions(self._estimate, self._model)
        if table.empty:
            return Checks(("No check applies: the fit is exact, or its family lacks a mean, variance and cdf.",), table)
        cells = {
            "Test": table.test,
            "Statistic": table.statistic.map(significant),
            "df": ["" if np.isnan(df) else f"{df:g}" for df in table.df],
            "p-value": table.p_value.map(p_text),
            "": np.where(table.p_value < LEVEL, "doubtful", "ok"),
        }
        lines = [f"{str(name).capitalize()}. {reading}" for name, reading in table.reading.items()]
        lines.append(
            f"Each is read at p < {LEVEL}. With many rows, even a harmless departure shows: see plot('diagnostics')."
        )
        return Checks((pd.DataFrame(cells), *(f"\n{textwrap.fill(line, 100)}" for line in lines)), table)

    def model_matrix(self, parameter: str | None = None) -> pd.DataFrame:
        """X, of the main formula or of the one for `parameter`, at the rows used.

        >>> lr.ols("Balance ~ Student", lr.datasets.credit()).model_matrix().head(2)
           Intercept  Student[T.Yes]
        0        1.0             0.0
        1        1.0             1.0
        """
        return influence.model_matrix(self._estimate, parameter)

    def projection_matrix(self) -> pd.DataFrame:
        """The linear model's hat matrix, which takes y to the fitted values. It is refused past 5,000 rows.

        >>> lr.ols("y ~ 1", {"y": [1.0, 2.0]}).projection_matrix().to_numpy().round(6).tolist()
        [[0.5, 0.5], [0.5, 0.5]]
        """
        return influence.projection_matrix(self._estimate)

    def deviance_table(self) -> pd.DataFrame:
        """A GLM's total deviance, split into the model's part and the residual. In a linear model, sums of squares.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).deviance_table()[["df", "share"]].round(4)
                   df   share
        model       2  0.8123
        residual  397  0.1877
        total     399  1.0000
        """
        parts = {"df": (self._df_null, self.df_resid), "deviance": (self.null_deviance, self.deviance)}
        table = pd.DataFrame({k: [whole - left, left, whole] for k, (whole, left) in parts.items()})
        table = table.assign(
            per_df=table.deviance / table.df.where(table.df > 0), share=table.deviance / self.null_deviance
        )
        return table.set_axis(["model", "residual", "total"])
