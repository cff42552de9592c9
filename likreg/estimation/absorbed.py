"""Estimates with absorbed effects: least squares, the null models, and what stands for two fits that are compared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from likreg.estimation.estimate import Estimate
from likreg.estimation.estimators import LeastSquares
from likreg.likelihood.absorbed.factors import gathered
from likreg.likelihood.absorbed.model import Absorbed
from likreg.likelihood.absorbed.projection import Projection
from likreg.likelihood.batch import Batch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.pairing import not_nested
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.replicates import on_rows
from likreg.numerics.arrays import Floats
from likreg.solvers.least_squares import normal_maximum
from likreg.sources.memory import MemorySource


class WithinLeastSquares(LeastSquares):
    """Least squares on what the absorbed factors leave of the columns (Frisch and Waugh, 1933; Lovell, 1963)."""

    def fit(
        self, likelihood: Likelihood, start: Floats | None = None, fixed: Mapping[str, Any] | None = None
    ) -> Estimate:
        assert (model := likelihood.absorbed) is not None
        coordinates, gram, rss = model.projection.least_squares(model.predictors.each[0].transform)
        optimum, rss = normal_maximum(model, coordinates, gram, rss * (model.nobs > len(gram) + model.n_absorbed))
        return Estimate(model, self, Subspace.whole(len(optimum.theta)), optimum, known_deviance=rss)

    def batched(self, estimate: Estimate, start: Floats, example: Batch) -> None:
        return None


def with_effects_as_offsets(small: Estimate, large: Estimate) -> tuple[Estimate, Estimate]:
    """Two fits as ordinary regressions, of which the second contains the first if and only if that holds for them.

    The first gets arbitrary effects, and the second those of its own that come closest to the first's predictor.
    """
    ours, theirs = small.likelihood.absorbed, large.likelihood.absorbed
    inner, outer = (each.likelihood.as_regression("A test against absorbed effects") for each in (small, large))
    if inner.source.rows is None or outer.source.rows is None or inner.source.n_rows != outer.source.n_rows:
        raise not_nested("to be tested against absorbed effects, it must hold the same rows in memory")
    if len(inner.predictors.main.each) > 1:
        raise not_nested("it has several main predictors, which cannot be matched beside absorbed effects")
    rng, theta = np.random.default_rng(0), small.theta
    # The point is made arbitrary here, and its main coefficients held, as the second's effects must answer for them.
    main = np.eye(len(theta))[: small.main_size]
    errors = np.sqrt(np.maximum(small.inverse_information.diagonal(), 0)) * rng.uniform(0.05, 0.1, len(theta))
    theta = small.space.embed((theta + errors * main.any(axis=0))[small.space.kept])
    small = replace(small, space=small.space.holding(main, theta), optimum=replace(small.optimum, theta=theta))
    if ours is not None:
        effects = ours.profiled(theta).effects[0] * rng.uniform(0.9, 1.0, ours.factors.size)
        effects += 0.01 * (effects.std() or 1.0) * rng.normal(size=len(effects))
        inner = _shifted(ours, gathered(effects, ours.factors.spans, ours.factors.codes))
        small = replace(small, likelihood=inner)
    if theirs is None:
        return small, large
    rows = theirs.rows()
    target = replace(rows, y=inner.predictors.each[0].value(inner.rows(), theta), columns={}, freq=None)
    projection = Projection.of(MemorySource(target), theirs.factors, with_response=True)
    transform = theirs.predictors.each[0].transform
    effects = projection.slopes @ np.append(-transform @ projection.least_squares(transform)[0], 1)
    return small, replace(large, likelihood=_shifted(theirs, gathered(effects, theirs.factors.spans, rows.absorbed)))


def _shifted(model: Absorbed, more: Floats) -> Regression:
    rows = model.rows()
    offset = more if rows.offsets[0] is None else rows.offsets[0] + more
    return on_rows(model.plain, replace(rows, offsets=(offset, *rows.offsets[1:])))
