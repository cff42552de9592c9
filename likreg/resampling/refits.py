"""Refitting an estimate to replicates: in batches where that pays, and one at a time wherever a batch is in doubt."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likreg.design.block import Rows
from likreg.errors import ConvergenceError, LikregError, SeparationError
from likreg.estimation.estimate import Estimate
from likreg.estimation.estimators import by_least_squares
from likreg.inference.covariance import kinds as covariance
from likreg.inference.covariance.kinds import Covariance
from likreg.likelihood.batch import Batch
from likreg.likelihood.constraints import Restricted
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.batched import BatchedDesign
from likreg.likelihood.regression.model import Regression, rows_of
from likreg.likelihood.regression.start_values import constant_start
from likreg.numerics.arrays import Array, Floats, float64
from likreg.numerics.progress import progress
from likreg.numerics.threads import in_parallel
from likreg.resampling.replicates import likelihood_of, with_penalty
from likreg.resampling.standard_errors import batched_errors
from likreg.solvers.batched_newton import Maxima, batched_newton, solve_together
from likreg.solvers.maximise import Optimum, maximise

BATCH_CELLS = 2**20  # replicates x rows held at once, by each thread
_MOST_ROWS, _MOST_PRODUCTS = 2**14, 2**22  # beyond these, a single fit's own overhead no longer matters
_ALONE = 16  # replicates in a batch, where each is fitted alone


class Refits(NamedTuple):
    """A row for each replicate, and a column for each label. A replicate that failed is NaN throughout."""

    values: Floats
    errors: Floats
    df: Floats  # of the reference distribution
    failed: Array
    boundary: Array

    @staticmethod
    def failing(count: int, size: int) -> Refits:
        values, errors = np.full((2, count, size), np.nan)
        return Refits(values, errors, np.full(count, np.nan), np.ones(count, bool), np.zeros(count, bool))

    def record(self, k: int, estimate: Estimate, cov: Covariance | None) -> None:
        """Enter one fit, with its standard errors under the same kind of covariance as `cov`."""
        self.values[k], self.failed[k], self.boundary[k] = estimate.values, False, bool(estimate.optimum.boundaries)
        if cov is None:
            return
        try:
            own = covariance.compute(estimate, cov.kind, **cov.options)
        except (LikregError, np.linalg.LinAlgError):  # the estimate stands, with no standard error
            return
        with np.errstate(invalid="ignore"):
            self.errors[k], self.df[k] = np.sqrt(own.of_values(estimate).diagonal()), own.df


def refit(
    estimate: Estimate, batches: Callable[[int, int], Batch], reps: int, title: str, cov: Covariance | None = None
) -> Refits:
    """Fit the replicates that `batches(start, stop)` makes. Standard errors are found only if `cov` is given."""
    first = batches(0, 1)
    refitter = _Refitter(estimate, cov, first)
    most = max(1, BATCH_CELLS // max(first.varying.shape[1], len(estimate.theta) ** 2))
    most = most if refitter.together else min(most, _ALONE)
    edges = np.linspace(0, reps, -(-reps // most) + 1).astype(int).tolist()
    with progress(reps, title) as advance:
        parts = in_parallel(lambda ends: refitter.run(batches(*ends), advance), list(itertools.pairwise(edges)))
    return Refits(*map(np.concatenate, zip(*parts, strict=True)))


class _Refitter:
    def __init__(self, estimate: Estimate, cov: Covariance | None, example: Batch) -> None:
        self.estimate, self.cov, self.start = estimate, cov, inner_start(estimate)
        self.batched: BatchedDesign | None = None
        self.together = self._batched(example) if estimate.space.size and not estimate.is_penalised else None

    def _batched(self, example: Batch) -> Callable[[Batch], Maxima] | None:
        estimate, start, likelihood = self.estimate, self.start, self.estimate.likelihood
        if isinstance(likelihood, Regression):
            n = len(rows_of(likelihood))
            if n > _MOST_ROWS or n * len(start) ** 2 / 2 > _MOST_PRODUCTS:
                return None
            batched = self.batched = BatchedDesign(likelihood)
            if estimate.rss is not None:
                return lambda batch: solve_together(batched, start, batch, estimate.nobs)
        from likreg.likelihood.autodiff import batched as evaluation

        if isinstance(likelihood, Regression):
            evaluate = evaluation.of_regression(likelihood, batched)
        # A function that holds its data as constants is compiled anew for other data, and cannot be batched.
        elif estimate.nobs <= _MOST_ROWS and likelihood_of(likelihood, example[0]).program is likelihood.program:
            evaluate = evaluation.of_user_defined(likelihood, start)
        else:
            return None
        return lambda batch: batched_newton(evaluate, Restricted(likelihood, estimate.space), start, batch)

    @np.errstate(all="ignore")
    def run(self, batch: Batch, advance: Callable[[int], object]) -> Refits:
        estimate, cov = self.estimate, self.cov
        refits = Refits.failing(len(batch), len(estimate.labels))
        maxima = None if self.together is None else self.together(batch)
        if maxima is not None and maxima.settled.any():
            which = slice(None) if maxima.settled.all() else maxima.settled
            theta, some = maxima.theta[which], batch[which]
            found = (
                (np.nan, np.nan)
                if cov is None
                else batched_errors(estimate, cov, self.batched, some, theta, maxima.inverse[which])
            )
            if found is not None:
                refits.values[which], refits.failed[which] = self._values(theta, some), False
                refits.errors[which], refits.df[which] = found
                advance(len(theta))
        for k in np.flatnonzero(refits.failed):
            known = maxima is not None and maxima.settled[k] and estimate.rss is None
            refitted = self._alone(batch[k], (maxima.theta[k], maxima.information[k]) if maxima and known else None)
            if refitted is not None:
                refits.record(int(k), refitted, cov)
            advance(1)
        return refits

    def _values(self, theta: Floats, batch: Batch) -> Floats:
        estimate, parameters = self.estimate, self.estimate.likelihood.parameters
        values = np.where(parameters.aliased, np.nan, parameters.natural(theta))
        if estimate.rss is not None:
            n = batch.nobs(estimate.nobs)
            values[:, -1] *= np.sqrt(n / (n - estimate.rank))
        return values[:, estimate.shown]

    def _alone(self, replicate: Batch, maximum: tuple[Floats, Floats] | None) -> Estimate | None:
        """One replicate's estimate, as a single fit finds it unless its `maximum` is known; None if it has none."""
        estimate, space = self.estimate, self.estimate.space
        likelihood = likelihood_of(estimate.likelihood, replicate)
        if replicate.counts is not None and isinstance(likelihood, Regression) and self._lacks_rank(likelihood):
            return None
        if estimate.rss is not None:
            return by_least_squares(likelihood)
        objective = with_penalty(likelihood) if estimate.is_penalised else likelihood
        try:
            optimum = (
                self._maximise(likelihood, objective)
                if maximum is None
                else Optimum(maximum[0], np.nan, maximum[1], space)
            )
        except ConvergenceError:
            return None
        return replace(estimate, likelihood=likelihood, objective=objective, optimum=optimum)

    def _maximise(self, likelihood: Likelihood, objective: Likelihood) -> Optimum:
        try:
            return maximise(objective, self.start, self.estimate.space)
        except ConvergenceError as error:
            if isinstance(error, SeparationError) or not isinstance(likelihood, Regression):
                raise
            return maximise(objective, constant_start(likelihood), self.estimate.space)

    def _lacks_rank(self, likelihood: Regression) -> bool:
        """Whether the rows drawn say nothing of some coefficient, as when they miss a rare level."""
        predictors, basis = likelihood.predictors, self.estimate.space.basis

        def gram(rows: Rows) -> Floats:
            with float64():
                return predictors.curvature(rows, np.eye(len(predictors.each))[:, :, None] * np.ones(len(rows)))

        sizes = np.linalg.eigvalsh(basis.T @ likelihood.source.sum(gram) @ basis)
        return bool(sizes.size and sizes[0] <= 1e-13 * sizes[-1])


def inner_start(estimate: Estimate) -> Floats:
    """The estimate itself, unless it is on a boundary, where the likelihood is too flat to lead a replicate away."""
    if not estimate.optimum.boundaries:
        return estimate.theta
    far_out = estimate.likelihood.parameters.has_boundary & (np.abs(estimate.theta) > 5)
    inside = (
        np.where(far_out, 0, estimate.theta) if estimate.regression is None else constant_start(estimate.regression)
    )
    return estimate.space.embed(inside[estimate.space.kept])
