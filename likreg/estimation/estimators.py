"""The estimators: maximum likelihood, Firth's penalised likelihood, and least squares."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from likreg.errors import ConvergenceError, DataError, SeparationError, SeparationWarning, listing, warn
from likreg.estimation.estimate import Estimate, Reported
from likreg.estimation.options import by_label, subspace_holding
from likreg.likelihood.batch import Batch, EvaluateBatch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.penalties import Penalised
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.batched import BatchedDesign, batched_design
from likreg.likelihood.regression.curves import squares_of
from likreg.numerics.arrays import Array, Floats
from likreg.solvers.batched_newton import Maxima, batched_newton, invert
from likreg.solvers.failures import wrong_sign
from likreg.solvers.gauss_newton import batched_gauss_newton, from_least_squares
from likreg.solvers.least_squares import batched_least_squares, least_squares
from likreg.solvers.maximise import Optimum, maximise
from likreg.solvers.objective import Restricted
from likreg.solvers.search import search
from likreg.solvers.starts import possible_start
from likreg.solvers.unfolded import settled

FitBatch = Callable[[Batch], Maxima]
_MOST_STARTS = 100_000  # minutes of work, even on small data
_AT_LIMIT = 1e-6  # a row is on a link's limit once it has this share of its slack at the start


class Estimator(ABC):
    """A rule that chooses theta from a likelihood. It holds no data, and its `Estimate` keeps it in order to refit.

    Attributes:
        title: How a summary names it.
        label: How a table of fits tells it from maximum likelihood.
        penalty: The option that asks for its penalty, if it has one. Only values under one penalty can be compared.
        information: How a summary names the information matrix that its estimates have.
        uses_autodiff: Whether it needs JAX.
    """

    title: str
    label = ""
    penalty = ""
    information = "observed information"
    uses_autodiff = True

    @abstractmethod
    def fit(
        self, likelihood: Likelihood, start: Floats | None = None, fixed: Mapping[str, Any] | None = None
    ) -> Estimate:
        """Estimate from `start`, by default the likelihood's own, with the labels in `fixed` held."""

    @abstractmethod
    def refit(self, estimate: Estimate, replicate: Likelihood, start: Floats) -> Estimate:
        """Estimate again, without warnings, on a likelihood with the same working coordinates."""

    @abstractmethod
    def batched(self, estimate: Estimate, start: Floats, example: Batch) -> FitBatch | None:
        """A way to refit many replicates like `example` at once; None if that would not pay."""

    def fit_like(self, estimate: Estimate, likelihood: Likelihood) -> Estimate:
        """`fit` with the options of `estimate`, on a likelihood whose working coordinates may differ."""
        return self.fit(likelihood, fixed=estimate.fixed)

    def objective(self, likelihood: Likelihood) -> Likelihood:
        """What it maximises."""
        return likelihood

    def reported(self, theta: Floats, nobs: Array, rank: int, is_exact: bool = False) -> Reported:
        """What it reports for a maximum with `rank` main coefficients, or for each row of `theta` and of `nobs`."""
        return Reported(theta)


class MaximumLikelihood(Estimator):
    """The highest maximum found from the starts that the likelihood's shape calls for, and from `starts` more."""

    title = "Maximum likelihood"

    def __init__(self, starts: int = 0) -> None:
        if isinstance(starts, bool) or not isinstance(starts, Integral) or not 0 <= starts <= _MOST_STARTS:
            raise DataError(
                f"starts must be a whole number from 0 to {_MOST_STARTS:,}, not {starts!r}. Start values go in start=."
            )
        self.starts: int = int(starts)

    def fit(
        self, likelihood: Likelihood, start: Floats | None = None, fixed: Mapping[str, Any] | None = None
    ) -> Estimate:
        if start is None and (start := likelihood.start()) is None:
            raise DataError("This likelihood finds no start of its own, so it needs one.")
        held = by_label(likelihood.parameters, fixed, "fixed")
        likelihood = likelihood.prepared(start, held)
        space = subspace_holding(likelihood.parameters, start, held)
        _require_finite_integral(likelihood, start, space)
        start = from_least_squares(likelihood, start, space)
        likelihood, start = settled(likelihood, start, space)
        try:
            found = search(self.objective(likelihood), start, space, self.starts)
        except ConvergenceError as error:
            if held and (possible := possible_start(likelihood, start, space)) is not None:
                return self.fit(likelihood, possible, fixed)
            if cause := wrong_sign(likelihood, start, space):
                raise ConvergenceError(f"{cause} If the sign is right: {error}", error.partial) from None
            raise
        # A convex function that is bounded is highest in a corner, where no parameter is left free.
        if not found.optimum.space.size and (cause := wrong_sign(likelihood, start, space)):
            warn(cause)
        for caveat in found.optimum.caveats:
            warn(caveat)
        warn_of_boundaries(likelihood, found.optimum)
        if (plateau := found.plateau) is not None:
            warn(
                "The estimate is the highest maximum that was found, but the log-likelihood is higher by "
                f"{plateau.loglik - found.optimum.value:.3g} where it levels off with no maximum, near "
                f"{listing((f'{label} = {value:.4g}' for label, value in plateau.params.items()), most=20)}."
            )
        return Estimate(likelihood, self, space, found.optimum, held, search=found)

    def fit_like(self, estimate: Estimate, likelihood: Likelihood) -> Estimate:
        start = likelihood.start()
        return self.fit(likelihood, estimate.interior_start() if start is None else start, estimate.fixed)

    def refit(self, estimate: Estimate, replicate: Likelihood, start: Floats) -> Estimate:
        _require_finite_integral(replicate, start, estimate.space)
        objective = self.objective(replicate)
        try:
            optimum = maximise(objective, start, estimate.space)
        except ConvergenceError as error:
            if isinstance(error, SeparationError) or (own := replicate.start()) is None:
                raise
            optimum = maximise(objective, own, estimate.space)
        return replace(estimate, likelihood=replicate, optimum=optimum)

    def batched(self, estimate: Estimate, start: Floats, example: Batch) -> FitBatch | None:
        if (evaluate := estimate.objective.batched(start, example)) is None:
            return None
        if estimate.is_normal and estimate.has_curve and estimate.space.is_whole:  # least squares finds the same maxima
            return partial(_with_information, evaluate, batched_curves(estimate, start))
        return lambda batch: batched_newton(evaluate, Restricted(estimate.objective, estimate.space), start, batch)


def _require_finite_integral(likelihood: Likelihood, start: Floats, space: Subspace) -> None:
    """Refuse REML under separation, which random effects neither cause nor cure."""
    if (latent := likelihood.latent) is None or not latent.reml or latent.is_linear:
        return
    regression, size = latent.regression, latent.structure.n_fixed
    try:
        boundaries = maximise(regression, start[:size], space.first(size), supremum=True).boundaries
    except ConvergenceError:
        return
    labels = np.array(regression.parameters.labels)
    separated = [label for each in boundaries if each.separated is not None for label in labels[each.separated]]
    if infinite := [label for label in separated if label in latent.integrated_labels]:
        raise SeparationError(
            f"REML integrates over {listing(infinite, most=20)}, but some rows are predicted perfectly (separation), "
            "so that integral is infinite. Use reml=False."
        )


def warn_of_boundaries(likelihood: Likelihood, optimum: Optimum) -> None:
    """Say what a maximum on a boundary means for inference."""
    for boundary in optimum.boundaries:
        if boundary.separated is None:
            warn(f"The maximum is on the boundary: {boundary.description}. The inference is the limiting model's.")
        else:
            cause = "Some rows are predicted perfectly (separation)"
            if not boundary.steps[0].any():
                cause = "No row has information on some coefficients, as in a hurdle's level with only zeros"
            warn(
                f"{cause}: {boundary.description}. These have no standard error, and the rest is the limiting "
                f"model's inference. {'LR tests and profiles still apply. ' * (likelihood.smoothed is None)}"
                f"{likelihood.describe().dropped}".strip(),
                SeparationWarning,
            )


def batched_curves(estimate: Estimate, start: Floats) -> FitBatch:
    """Nonlinear least squares on each replicate of a batch."""
    model = estimate.likelihood.as_regression("A batch of curves")
    squares, design = squares_of(model), BatchedDesign(model)
    return lambda batch: batched_gauss_newton(squares.batched(design, batch), start, batch.nobs(estimate.nobs))


def _with_information(evaluate: EvaluateBatch, fit_batch: FitBatch, batch: Batch) -> Maxima:
    """The maxima that `fit_batch` finds, with the likelihood's own information."""
    theta, _, _, converged = fit_batch(batch)
    information = evaluate(theta, batch, np.arange(len(batch)))[2]
    inverse, pivots = invert(information)
    return Maxima(theta, information, inverse, converged & ~np.isnan(pivots[:, 0]))


class Firth(MaximumLikelihood):
    """The mode under Jeffreys's prior, which is finite under separation (Firth, 1993; Heinze and Schemper, 2002)."""

    title = "Maximum likelihood with Firth's penalty"
    label = "Firth"
    penalty = "firth=True"

    def fit(
        self, likelihood: Likelihood, start: Floats | None = None, fixed: Mapping[str, Any] | None = None
    ) -> Estimate:
        try:
            return super().fit(likelihood, start, fixed)
        except ConvergenceError as error:
            limits, inside = likelihood.inequalities(), likelihood.start()
            if limits is None or inside is None or error.partial is None:
                raise
            theta = error.partial.theta
            held, rows = limits.active(theta + _AT_LIMIT * (inside - theta), theta)
            if not held.size:
                raise
            raise ConvergenceError(
                f"No maximum was found: under this link, Firth's penalty grows without limit as {rows}. "
                "Use the family's default link, or leave out firth=True.",
                error.partial,
            ) from None

    def objective(self, likelihood: Likelihood) -> Likelihood:
        from likreg.likelihood.regression.firth import JeffreysPrior

        regression = likelihood.as_regression("Firth's penalty")
        if not regression.family.allows_firth:
            raise DataError(f"firth=True is for binomial and Poisson models, not for {regression.family.name}.")
        return Penalised(likelihood, JeffreysPrior.of(regression))


class LeastSquares(Estimator):
    """The normal linear model's closed form. It reports S = sqrt(RSS / (n - p)) in place of sigma's MLE."""

    title = "Least squares"
    label = "least squares"
    uses_autodiff = False

    def fit(
        self, likelihood: Likelihood, start: Floats | None = None, fixed: Mapping[str, Any] | None = None
    ) -> Estimate:
        optimum, rss = least_squares(likelihood.as_regression(self.title))
        return Estimate(likelihood, self, Subspace.whole(len(optimum.theta)), optimum, known_deviance=rss)

    def refit(self, estimate: Estimate, replicate: Likelihood, start: Floats) -> Estimate:
        return self.fit(replicate)

    def batched(self, estimate: Estimate, start: Floats, example: Batch) -> FitBatch | None:
        if (design := batched_design(estimate.likelihood.as_regression(self.title))) is None:
            return None
        return lambda batch: batched_least_squares(design, start, batch, estimate.nobs)

    @np.errstate(divide="ignore", invalid="ignore")
    def reported(self, theta: Floats, nobs: Array, rank: int, is_exact: bool = False) -> Reported:
        """The last coordinate is log(sigma). S has the standard error S / sqrt(2 (n - p))."""
        factors = np.ones(theta.shape)
        factors[..., -1] = np.sqrt(np.divide(0 if is_exact else nobs, nobs - rank))
        return Reported(theta + np.log(factors), factors)
