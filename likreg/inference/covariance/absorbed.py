"""What the absorbed effects add to leverages and to variances, beyond following the estimated coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import scores_of
from likreg.likelihood.absorbed.factors import RIDGE, Normal, gathered
from likreg.likelihood.absorbed.model import Absorbed
from likreg.likelihood.regression.fisher import RowWeights, glm_weights
from likreg.likelihood.regression.model import OfBlock
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import inverse_within


def absorbed_hat_values(estimate: Estimate, model: Absorbed, weights: RowWeights) -> OfBlock[Floats]:
    """h_i = trace(W_i (X_i I^-1 X_i' + Z_i (Z'WZ)^-1 Z_i')), where X is what the effects leave of the design."""
    theta, space = estimate.theta, estimate.finite_space
    predictors, on_effects = model.under(theta, weights)
    used = predictors.moved if model.family.intercept else range(len(predictors.each))  # cut points count too
    free = space.basis[:, space.kept < predictors.each[used[-1]].span.stop]
    inverse = inverse_within(model.information_under(theta, weights, predictors), free)

    def of_coefficients(rows: Rows, etas: list[Array]) -> Floats:
        return (weights(rows, etas)[np.ix_(used, used)] * predictors.covariances(rows, inverse, used)).sum(axis=(0, 1))

    rows = model.rows()
    own = np.einsum("jkn,jkn->n", on_effects, model.factors.variances(on_effects)) / rows.counts
    values, positions = model.per_row(theta, of_coefficients) + own, rows.position
    values *= rows.counts if model.has_sampling_weights else 1
    return lambda rows, _: values[np.searchsorted(positions, rows.position)]


@dataclass(frozen=True, eq=False)
class EffectErrors:
    """The covariance (Z'WZ)^-1 of the effects given theta. Under the model, it is independent of theta's error."""

    estimate: Estimate
    model: Absorbed

    @cached_property
    def weights(self) -> Floats:
        """W, (q, q, n)."""
        model, moved = self.model, [k for k, p in enumerate(self.model.predictors.each) if p.parameter.main]
        is_linear = self.estimate.is_linear  # which needs no JAX

        def of_block(rows: Rows, etas: list[Array]) -> Floats:
            if is_linear:
                return (glm_weights(model.family, rows, etas) * rows.counts)[:, None, None]
            return (-np.asarray(model.kernel(rows.y, etas, rows.columns)[2])[moved][:, moved] * rows.counts).T

        return np.ascontiguousarray(model.per_row(self.estimate.theta, of_block).T)

    @cached_property
    def meat(self) -> Floats:
        """HC1's counterpart of W, from the squares of each row's derivatives."""
        estimate, model = self.estimate, self.model
        # The scores of an absorbed model come as one block of all the rows.
        gradient = scores_of(estimate).sum(lambda block: vars(block)["gradient"])[model.profiled(estimate.theta).moved]
        counts = model.rows().counts ** (1 + model.has_sampling_weights)
        return gradient * gradient[:, None] * counts * (estimate.nobs / max(estimate.df_resid, 1))

    @cached_property
    def _of_fitted(self) -> Floats:
        return self.model.factors.variances(self.weights)

    def of_rows(self, rows: Rows) -> Floats:
        """That of Zu in each row, (q, q, n)."""
        if rows.table is (fitted := self.model.rows()).table:
            return self._of_fitted[..., np.searchsorted(fitted.position, rows.position)]
        return self.model.factors.variances(self.weights, rows.absorbed)

    def of_sums(self, sums: Floats, is_robust: bool) -> Floats:
        """That of the sums c'u, (m, m), for each c of shape (q, levels) along the last axis. If robust, by HC1."""
        factors = self.model.factors
        solved = Normal(factors, self.weights, ridge=RIDGE).solve(sums)
        if not is_robust:
            return np.einsum("jla,jlb->ab", sums, solved)
        moves = np.array([gathered(each, factors.spans, factors.codes) for each in solved])
        return np.tensordot(moves, np.einsum("jkn,knb->jnb", self.meat, moves), ([0, 1], [0, 1]))

    @property
    def robust_scale(self) -> float:
        """The variance of the rows' scores over what the model makes it."""
        return float(self.meat.trace().sum() / self.weights.trace().sum())
