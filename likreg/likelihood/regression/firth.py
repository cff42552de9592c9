"""Firth's penalty, half the log-determinant of the Fisher information, for any GLM with no other parameter."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.design.block import Rows
from likreg.errors import FirstFew
from likreg.families.family import Family
from likreg.likelihood.autodiff.kernel import Kernel, RowFunction, kernel_for
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Evaluation
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.reductions import add


@dataclass(frozen=True, eq=False)
class Penalised:
    """The `Likelihood` that `firth=True` maximises."""

    base: Regression
    fisher: Kernel  # each row's Fisher weight, in place of a log-density
    dispersion = 1.0

    @property
    def parameters(self) -> ParameterMap:
        return self.base.parameters

    @property
    def nobs(self) -> int:
        return self.base.nobs

    def evaluate(self, theta: Floats) -> Evaluation:
        return Evaluation(*add(self.base.evaluate(theta), self._penalty(theta)))

    def score(self, theta: Floats) -> Floats:
        return self.evaluate(theta).score

    def impossible(self, theta: Floats) -> FirstFew:
        return self.base.impossible(theta)

    def _penalty(self, theta: Floats) -> Evaluation:
        base, fisher, predictors = self.base, self.fisher, self.base.predictors

        def information(rows: Rows, etas: list[Array]) -> Floats:
            return predictors.curvature(rows, fisher(rows.y, etas, rows.columns)[0][None, None])

        try:
            factor = np.linalg.cholesky(base.source.sum(base.block_function(theta, information)))
            whitener = np.linalg.inv(factor).T
        except np.linalg.LinAlgError:
            return Evaluation(-np.inf, theta * np.nan, np.outer(theta, theta) * np.nan)

        def derivatives(rows: Rows, etas: list[Array]) -> tuple[Any, ...]:
            _, slope, bend = map(np.asarray, fisher(rows.y, etas, rows.columns))
            columns = predictors.each[0].columns(rows)
            white = columns @ whitener
            spread, weights = (white**2).sum(axis=1), slope[0] * np.asarray(rows.counts)
            changes = np.array([(white.T * (weights * column)) @ white for column in columns.T])
            return predictors.score(rows, slope * spread), predictors.curvature(rows, bend * spread), changes

        gradient, direct, changes = base.source.sum(base.block_function(theta, derivatives))
        changes = changes.reshape(len(theta), -1)
        return Evaluation(np.log(factor.diagonal()).sum(), gradient / 2, (changes @ changes.T - direct) / 2)


def penalised(likelihood: Regression) -> Penalised:
    """Add the penalty to a likelihood whose family `allows_firth`."""
    return Penalised(likelihood, kernel_for(*likelihood.kernel.signature[:4], _fisher_weight))


def _fisher_weight(family: Family, logpdf: RowFunction) -> RowFunction:
    def weight(y: Array, etas: tuple[Array, ...], columns: dict[str, Array]) -> Array:
        # A GLM's curvature is linear in y, so its expectation follows from its values at 0 and 1.
        def curvature(response: float) -> Array:
            def slope(eta: Array) -> Array:
                return jax.jvp(lambda e: logpdf(jnp.full_like(y, response), (e,), columns), (eta,), (ones,))[1]

            return -jax.jvp(slope, etas, (ones,))[1]

        ones, mean = jnp.ones_like(y), family.parameters[0].link.inverse(etas[0])
        return curvature(0.0) + mean * (curvature(1.0) - curvature(0.0))

    return weight
