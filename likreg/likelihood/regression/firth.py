"""Firth's (1993) penalty, for any GLM with no parameter but its mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.design.block import Rows
from likreg.families.family import Family
from likreg.likelihood.autodiff.kernel import Kernel, RowFunction, kernel_for
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.penalties import Penalty
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class JeffreysPrior(Penalty):
    """log det(Z'WZ) / 2, where W holds the Fisher weights. `weights` gives them, with two derivatives in eta."""

    weights: Kernel

    @staticmethod
    def of(likelihood: Regression) -> JeffreysPrior:
        return JeffreysPrior(kernel_for(*likelihood.kernel.signature[:4], _fisher_weight))

    def evaluate(self, base: Likelihood, theta: Floats) -> Evaluation:
        return self._evaluate(base.as_regression("Firth's penalty"), theta, with_hessian=True)

    def gradient(self, base: Likelihood, theta: Floats) -> Floats:
        return self._evaluate(base.as_regression("Firth's penalty"), theta, with_hessian=False).score

    def _evaluate(self, base: Regression, theta: Floats, with_hessian: bool) -> Evaluation:
        """The Hessian takes n p^3 operations, and the rest n p^2."""
        kernel, predictors = self.weights, base.predictors

        def information(rows: Rows, etas: list[Array]) -> Floats:
            return predictors.curvature(rows, kernel(rows.y, etas, rows.columns)[0][None, None])

        try:
            factor = np.linalg.cholesky(base.sum(theta, information))
            whitener = np.linalg.inv(factor).T
        except np.linalg.LinAlgError:
            return Evaluation.undefined(len(theta))._replace(value=-np.inf)

        def derivatives(rows: Rows, etas: list[Array]) -> tuple[Any, ...]:
            _, first, second = map(np.asarray, kernel(rows.y, etas, rows.columns))
            columns = predictors.each[0].columns(rows)
            white = columns @ whitener
            variances, weights = (white**2).sum(axis=1), first[0] * np.asarray(rows.counts)
            gradient = predictors.score(rows, first * variances)
            if not with_hessian:
                return gradient, 0.0, np.zeros(len(theta))
            changes = np.array([(white.T * (weights * column)) @ white for column in columns.T])
            return gradient, predictors.curvature(rows, second * variances), changes

        gradient, direct, changes = base.sum(theta, derivatives)
        changes = changes.reshape(len(theta), -1)
        return Evaluation(np.log(factor.diagonal()).sum(), gradient / 2, (changes @ changes.T - direct) / 2)


def _fisher_weight(family: Family, logpdf: RowFunction) -> RowFunction:
    def weight(y: Array, etas: tuple[Array, ...], columns: dict[str, Array]) -> Array:
        # A GLM's curvature is linear in y, so its expectation follows from its values at 0 and 1.
        def curvature(response: float) -> Array:
            def gradient(eta: Array) -> Array:
                return jax.jvp(lambda e: logpdf(jnp.full_like(y, response), (e,), columns), (eta,), (ones,))[1]

            return -jax.jvp(gradient, etas, (ones,))[1]

        ones, mean = jnp.ones_like(y), family.parameters[0].link.inverse(etas[0])
        return curvature(0.0) + mean * (curvature(1.0) - curvature(0.0))

    return weight
