"""Refitting to replicates: in batches where that pays, and one at a time where a batch does not converge."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likreg.errors import ConvergenceError, LikregError
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance import kinds as covariance
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.testing.comparable import for_positions
from likreg.inference.testing.profile import profile_loglik
from likreg.likelihood.batch import Batch
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.progress import progress
from likreg.numerics.threads import in_parallel
from likreg.resampling.standard_errors import batched_errors
from likreg.solvers.batched_newton import Maxima
from likreg.solvers.maximise import Optimum
from likreg.solvers.search import highest

BATCH_CELLS = 2**20  # replicates x rows held at once, by each thread
_ALONE = 16  # replicates in a batch, where each is fitted alone
PILOT = 12  # replicates that are searched for other maxima, to see whether all must be


class Refits(NamedTuple):
    """The fits to R replicates of the data. A replicate that failed is NaN throughout.

    Attributes:
        values: The estimates as they are reported, (R, labels).
        errors: Their standard errors, (R, labels); NaN if none were asked for, or the covariance was refused.
        df: Of each replicate's reference distribution, (R, labels).
        failed: Which replicates have no estimate, (R,).
        boundary: Which have their maximum on a boundary, (R,).
        ratios: The likelihood ratio statistic of each true value, (R, labels); NaN if it was not asked for.
    """

    values: Floats
    errors: Floats
    df: Floats
    failed: Array
    boundary: Array
    ratios: Floats

    @staticmethod
    def failing(count: int, size: int) -> Refits:
        """`count` replicates of `size` labels, each marked as failed until it is entered."""
        values, errors, df, ratios = np.full((4, count, size), np.nan)
        return Refits(values, errors, df, np.ones(count, bool), np.zeros(count, bool), ratios)

    def widened(self, extra: int) -> Refits:
        """With `extra` more labels, of which nothing is known."""
        blank = np.full((len(self.failed), extra), np.nan)
        return Refits(*(np.hstack([each, blank]) if each.ndim == 2 else each for each in self))

    def enter(self, k: int, estimate: Estimate, cov: Covariance | None, truth: Mapping[str, float]) -> None:
        """Enter one fit, with its standard errors under the same kind of covariance as `cov`, and tests of `truth`."""
        self.values[k], self.failed[k], self.boundary[k] = estimate.values, False, bool(estimate.optimum.boundaries)
        for label in truth.keys() & set(estimate.labels if truth else ()):
            with contextlib.suppress(LikregError):  # it has no profile, as when it is aliased
                fit = for_positions(estimate, [estimate.likelihood.parameters.position(label)])[0]
                fall = fit.optimum.value - profile_loglik(fit, {label: truth[label]})
                self.ratios[k, estimate.labels.get_loc(label)] = 2 * fall
        if cov is None:
            return
        try:
            own = covariance.covariance_of(estimate, cov.kind, **cov.options)
        except (LikregError, np.linalg.LinAlgError):  # the estimate stands, with no standard error
            return
        with np.errstate(invalid="ignore"):
            self.errors[k], self.df[k] = np.sqrt(own.of_values(estimate).diagonal()), own.df_of(estimate.jacobian)


def refit(
    estimate: Estimate,
    batches: Callable[[int, int], Batch],
    reps: int,
    title: str,
    cov: Covariance | None = None,
    truth: Mapping[str, float] | None = None,
) -> Refits:
    """Fit the replicates that `batches(start, stop)` makes. Standard errors need `cov`, and LR statistics `truth`."""
    first = batches(0, 1)
    refitter = Refitter(estimate, cov, first, truth or {})
    if estimate.search is not None and estimate.search.starts > 1 and not estimate.objective.is_unimodal:
        # A search costs as much as a whole fit, so a short run has a short pilot unless the fit met a second maximum.
        refitter.pilot(batches(0, min(reps if estimate.search.others else -(-reps // 10), PILOT)))
    most = max(1, BATCH_CELLS // max(first.varying.shape[1], len(estimate.theta) ** 2))
    most = most if refitter.fit_batch else min(most, _ALONE)
    cuts = np.linspace(0, reps, -(-reps // most) + 1).astype(int).tolist()
    with progress(reps, title) as advance:
        parts = in_parallel(lambda ends: refitter.run(batches(*ends), advance), list(itertools.pairwise(cuts)))
    return Refits(*map(np.concatenate, zip(*parts, strict=True)))


class Refitter:
    """Fits replicates like `example`, in the working coordinates of `estimate`."""

    def __init__(self, estimate: Estimate, cov: Covariance | None, example: Batch, truth: Mapping[str, float]) -> None:
        self.truth, is_batched = truth, estimate.space.size and not truth
        self.estimate, self.cov, self.start = estimate, cov, estimate.interior_start()
        self.fit_batch = estimate.estimator.batched(estimate, self.start, example) if is_batched else None
        self.errors = None if cov is None or self.fit_batch is None else batched_errors(estimate, cov)
        self.searches = False

    @np.errstate(all="ignore")
    def pilot(self, batch: Batch) -> None:
        """Search every replicate, one at a time, if further starts find a higher maximum in any of these."""
        maxima = None if self.fit_batch is None else self.fit_batch(batch)
        refitted = (self._alone(batch[k], self._known(maxima, k)) for k in range(len(batch)))
        if any(each is not None and self._searched(each) is not each for each in refitted):
            self.fit_batch, self.searches = None, True

    def _searched(self, refitted: Estimate) -> Estimate:
        assert self.estimate.search is not None
        if np.isnan((found := refitted.optimum).value):
            found = replace(found, value=refitted.objective.evaluate(found.theta).value)
        optimum = highest(refitted.objective, found, refitted.space, self.estimate.search.path)
        return refitted if optimum is found else replace(refitted, optimum=optimum)

    @np.errstate(all="ignore")
    def together(self, batch: Batch) -> tuple[Refits, Maxima | None]:
        """The whole batch at once, if the estimator can. The replicates that this leaves are marked as failed."""
        estimate, cov, parameters = self.estimate, self.cov, self.estimate.likelihood.parameters
        refits = Refits.failing(len(batch), len(estimate.labels))
        maxima = None if self.fit_batch is None else self.fit_batch(batch)
        if maxima is not None and maxima.converged.any() and (cov is None or self.errors is not None):
            which = slice(None) if maxima.converged.all() else maxima.converged
            theta, some = maxima.theta[which], batch[which]
            reported = estimate.estimator.reported(theta, some.nobs(estimate.nobs), estimate.rank)
            values = np.where(parameters.aliased, np.nan, parameters.natural(reported.theta))
            refits.values[which], refits.failed[which] = values[:, estimate.shown], False
            if cov is not None and self.errors is not None:
                refits.errors[which], refits.df[which] = self.errors(some, theta, maxima.inverse[which]), cov.df
        return refits, maxima

    @np.errstate(all="ignore")
    def run(self, batch: Batch, advance: Callable[[int], object]) -> Refits:
        """Fit the batch `together` and then, one by one, the replicates that it left."""
        refits, maxima = self.together(batch)
        advance(int((~refits.failed).sum()))
        for k in np.flatnonzero(refits.failed).tolist():
            if (refitted := self._alone(batch[k], self._known(maxima, k))) is not None:
                refits.enter(k, refitted, self.cov, self.truth)
            advance(1)
        return refits

    def _known(self, maxima: Maxima | None, k: int) -> Optimum | None:
        """A replicate's maximum, without its value, if the batch found it."""
        if maxima is None or not maxima.converged[k]:
            return None
        return Optimum(maxima.theta[k], np.nan, maxima.information[k], self.estimate.space)

    def _alone(self, replicate: Batch, known: Optimum | None) -> Estimate | None:
        """One replicate's estimate, as a single fit finds it unless its maximum is `known`; None if it has none."""
        estimate = self.estimate
        if replicate.counts is None:
            likelihood = estimate.likelihood.with_response(replicate.varying)
        elif not (likelihood := estimate.likelihood.with_counts(replicate.counts)).identifies(estimate.space):
            return None
        if known is not None:
            return replace(estimate, likelihood=likelihood, optimum=known, known_deviance=None)
        try:
            refitted = estimate.estimator.refit(estimate, likelihood, self.start)
        except ConvergenceError:
            return None
        return self._searched(refitted) if self.searches else refitted
