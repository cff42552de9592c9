"""A covariance of the estimates, and the two that need only the observed information."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from likreg.arrays import Floats
from likreg.inference.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Covariance:
    """It carries its own reference distribution: t with `df` degrees of freedom, or z if they are infinite."""

    kind: str
    label: str
    matrix: Floats  # of the working coordinates
    df: float = np.inf
    robust: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def reference(self) -> str:
        return "z" if np.isinf(self.df) else f"t({self.df:g})"

    def of_values(self, estimate: Estimate) -> Floats:
        """The covariance of `estimate.values`."""
        known = np.where(estimate.undetermined, np.nan, 1.0)
        return estimate.jacobian @ self.matrix @ estimate.jacobian.T * known * known[:, None]


def observed(estimate: Estimate) -> Covariance:
    """The inverse observed information, uncorrected."""
    return Covariance("observed", "observed information", estimate.inverse_information)


def default(estimate: Estimate) -> Covariance:
    """The inverse observed information, with Pearson's dispersion where a GLM has one."""
    if not estimate.has_dispersion:
        return Covariance("default", "observed information", estimate.inverse_information)
    label = "observed information, with " + ("S^2 = RSS/(n-p)" if estimate.is_linear else "Pearson's dispersion")
    return Covariance("default", label, with_pearson(estimate, estimate.inverse_information), estimate.df_resid)


def with_pearson(estimate: Estimate, matrix: Floats) -> Floats:
    """Put Pearson's dispersion in place of the likelihood's, in the coefficients' block."""
    scale = np.ones(len(matrix))
    scale[: estimate.main_size] = np.sqrt(estimate.dispersion_ratio)
    return matrix * scale * scale[:, None]
