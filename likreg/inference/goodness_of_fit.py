"""How much of the response a GLM or a linear model explains."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.errors import Unavailable
from likreg.estimation import glm
from likreg.estimation.estimate import Estimate
from likreg.inference.wald import Test, chi_square_or_f
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.quantiles import sample_quantiles


@dataclass(frozen=True, eq=False)
class GoodnessOfFit:
    """The residual and null deviances, each computed once, and the statistics that compare them.

    In the linear model they are the residual and total sums of squares, and R^2 = 1 - RSS / TSS.
    """

    estimate: Estimate

    @cached_property
    def deviance(self) -> float:
        return glm.deviance(self.estimate)

    @cached_property
    def null_deviance(self) -> float:
        return glm.null_deviance(self.estimate)

    @cached_property
    def effects_deviance(self) -> float:
        return glm.deviance_of_effects(self.estimate)

    @cached_property
    def dispersion(self) -> float:
        return glm.pearson_dispersion(self.estimate)

    @property
    def df_null(self) -> int:
        estimate = self.estimate
        return estimate.nobs - (glm.free_intercept(estimate) is not None or estimate.likelihood.absorbed is not None)

    def rss(self, purpose: str = "A residual sum of squares") -> float:
        if self.estimate.likelihood.latent is not None:
            glm.require_glm(self.estimate, purpose)
        smoothed = self.estimate.likelihood.smoothed
        if not (self.estimate.is_normal or (smoothed is not None and smoothed.is_linear)):
            raise Unavailable(
                f"{purpose} belongs to the normal model with one estimated sigma. Use deviance or loglik."
            )
        return self.deviance

    def s2(self) -> float:
        return self.rss() / self.estimate.df_resid if self.estimate.df_resid else np.nan

    def r2(self) -> float:
        return 1 - self.rss() / (self.null_deviance or np.nan)

    def r2_within(self) -> float:
        """The share of what absorbed effects leave that the coefficients explain."""
        return 1 - self.rss() / (self.effects_deviance or np.nan)

    def r2_adj(self) -> float:
        return 1 - (1 - self.r2()) * self.df_null / (self.estimate.df_resid or np.nan)

    def f_test(self, name: str) -> Test:
        self.estimate.likelihood.require_unpenalised()
        self.estimate.likelihood.require_unweighted("The classical F test", "Name the terms in test().")
        rss, s2, df = self.rss("The overall F test"), self.s2(), self.estimate.df_resid
        explained = (self.null_deviance - rss) / s2 if s2 else np.inf * self.null_deviance
        return chi_square_or_f(name, explained, self.df_null - df, df)

    def table(self) -> pd.DataFrame:
        parts = {"df": (self.df_null, self.estimate.df_resid), "deviance": (self.null_deviance, self.deviance)}
        columns = {name: [total - residual, residual, total] for name, (total, residual) in parts.items()}
        table = pd.DataFrame(columns, ["model", "residual", "total"])
        per_df = table.deviance / table.df.where(table.df > 0)
        return table.assign(per_df=per_df, share=table.deviance / self.null_deviance)

    def residual_quartiles(self) -> Floats | None:
        """The deviance residuals' minimum, quartiles and maximum; None if the rows are not in memory."""
        regression = self.estimate.tangent.as_regression("A residual")
        if regression.source.rows is None:
            return None
        each, link = glm.unit_deviances(self.estimate), regression.family.parameters[0].link

        def per_block(rows: Rows, etas: list[Array]) -> Floats:
            signed = np.copysign(np.sqrt(each(rows, etas)), np.asarray(rows.y) - link.inverse(np.asarray(etas[0])))
            return np.column_stack([signed, rows.counts])

        residuals, counts = regression.per_row(self.estimate.theta, per_block).T
        return sample_quantiles(residuals, counts, np.linspace(0, 1, 5))
