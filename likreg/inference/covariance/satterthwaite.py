"""Satterthwaite's (1946) degrees of freedom, for coefficients whose covariance rests on estimated variances."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.wald import critical_value
from likreg.likelihood.regression.predictors import Predictor
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric

_STEP = 1e-3  # standard errors, for central differences
_LONGEST = 1e-3  # on the scale of log(sd), where a standard error may be huge


@dataclass(frozen=True, eq=False, kw_only=True)
class Satterthwaite(Covariance):
    """A linear mixed model's covariance. A combination with the variance v has 2 v^2 / Var(v) degrees of freedom.

    `df` is a cautious figure for whatever does not ask about its own combination.
    """

    estimate: Estimate

    @property
    def reference(self) -> str:
        return "t(Satterthwaite)"

    @cached_property
    def changes(self) -> Floats:
        """How the coefficients' covariance moves with each of the variances' independent errors, (m, p, p)."""
        estimate, size = self.estimate, self.estimate.main_size
        if estimate.known_changes is not None:
            return estimate.known_changes
        space, own, changes = estimate.optimum.space, self.matrix[:size, :size], []
        others = space.kept[space.kept >= size]
        if len(others):
            root = ScaledSymmetric(ScaledSymmetric(self.matrix[np.ix_(others, others)]).inverse).inverse_root
            for direction in (space.basis[:, space.kept >= size] @ root).T:
                step = min(_STEP, _LONGEST / np.abs(direction).max())
                up, down = (estimate.likelihood.main_information(estimate.theta + s * direction) for s in (step, -step))
                changes.append(own @ (np.asarray(down) - up) @ own / (2 * step))
        return np.reshape(changes, (len(others), size, size))

    def df_of(self, jacobian: Floats) -> Floats:
        """A function of the variances alone has the reference z."""
        return _df(self.matrix, self.changes, jacobian)

    def critical_values(self, level: float, predictor: Predictor) -> Callable[[Rows], Array]:
        if not predictor.parameter.main:
            return lambda rows: critical_value(level)
        matrix, changes = self.matrix[predictor.span, predictor.span], self.changes
        return lambda rows: critical_value(level, _df(matrix, changes, predictor.columns(rows)))

    def joint_df(self, jacobian: Floats, count: int) -> float:
        """The F whose mean is that of the average of `count` independent t^2 (Fai and Cornelius, 1996)."""
        vectors = np.linalg.eigh(jacobian @ self.matrix @ jacobian.T)[1][:, -count:]
        df = self.df_of(vectors.T @ jacobian)
        if df.min() <= 2 or df.min() == np.inf:
            return float(df.min())
        mean = np.mean(1 / (1 - 2 / df))
        return float(2 * mean / (mean - 1))


@np.errstate(all="ignore")
def _df(matrix: Floats, changes: Floats, jacobian: Floats) -> Floats:
    main = jacobian[:, : changes.shape[1]]
    df = (
        2 * ((jacobian @ matrix) * jacobian).sum(axis=1) ** 2 / (((main @ changes) * main).sum(axis=2) ** 2).sum(axis=0)
    )
    return np.where(df > 0, df, np.inf)


def satterthwaite(estimate: Estimate, fewest_groups: int) -> Satterthwaite:
    """Generalised least squares at the estimated variances."""
    df = max(min(fewest_groups - 1, estimate.df_resid), 1)
    return Satterthwaite("default", "generalised least squares", estimate.inverse_information, df, estimate=estimate)
