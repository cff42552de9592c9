"""The linear model's exact interval for its error variance."""

from __future__ import annotations

from scipy import special

from likreg.errors import Unavailable
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import deviance
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Floats


def variance_interval(estimate: Estimate, level: float) -> Floats:
    """The equal-tailed interval that follows from RSS / sigma^2 being chi-square."""
    if not estimate.is_linear:
        raise Unavailable("Exact intervals belong to the normal linear model. Use confint(method='profile').")
    critical_value(level)
    return deviance(estimate) / special.chdtri(estimate.df_resid, [(1 - level) / 2, (1 + level) / 2])
