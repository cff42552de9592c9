"""Maximum likelihood beside least squares, for the normal model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from likreg.results.fit import Fit
from likreg.results.report import Printed, Report, p_text, significant


@dataclass(frozen=True, repr=False)
class MleVsOls(Printed):
    """What `mle_vs_ols` returns: the two fits of one model, `mle` and `ols`. It prints as a report.

    >>> list(lr.mle_vs_ols("Balance ~ Limit", lr.datasets.credit()).table.columns)
    ['mle', 'ols', 'se_mle', 'se_ols']
    """

    mle: Fit
    ols: Fit

    @property
    def table(self) -> pd.DataFrame:
        """Both sets of coefficients. `se_mle` is uncorrected: it uses RSS/n."""
        columns = {"mle": self.mle.params, "ols": self.ols.params}
        columns |= {"se_mle": self.mle.with_cov("observed").se, "se_ols": self.ols.se}
        return pd.DataFrame(columns).loc[self.ols.coef.index]

    @property
    def sigma2_mle(self) -> float:
        """The MLE of the variance, RSS/n."""
        return float(self.mle.params.iloc[-1] ** 2)

    @property
    def s2(self) -> float:
        """The unbiased variance, RSS/(n - p)."""
        return self.ols.s2

    def _report(self) -> Report:
        table, n, df = self.table, self.ols.nobs, self.ols.df_resid
        variances = {"MLE, RSS/n": self.sigma2_mle, "S^2, RSS/(n-p)": self.s2, "Their ratio": self.sigma2_mle / self.s2}
        variances[f"(n-p)/n = {df}/{n}"] = df / n
        curved = self.ols._estimate.has_curve
        parts = (
            f"Coefficients, by Newton's method on the likelihood and by {'Gauss-Newton' if curved else 'QR'}:",
            table[["mle", "ols"]].map(significant, digits=12).rename(columns=str.upper),
            f"Largest difference: {np.abs(table.mle - table.ols).max():.1e}\n\nThe error variance:",
            pd.Series(variances).map(significant, digits=8).to_frame("Value"),
            "\nWald inference (observed information, RSS/n, z):",
            _inference(self.mle.with_cov("observed"), "z"),
            f"\n{'Linearised' if curved else 'Exact'} inference (S^2, t on {df} degrees of freedom):",
            _inference(self.ols, "t"),
        )
        return Report(parts)


def _inference(fit: Fit, letter: str) -> pd.DataFrame:
    table = fit.table().loc[fit.coef.index]
    shown = table.drop(columns="estimate").map(significant, digits=6).assign(p_value=table.p_value.map(p_text))
    return shown.set_axis(["Std. Error", letter, "p-value", "2.5%", "97.5%"], axis=1)
