"""The estimator of a model with smooths: the usual solver on the `Criterion`, and then the posterior at its maximum."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from likreg.errors import ConvergenceError, DataError
from likreg.estimation.estimate import Estimate
from likreg.estimation.estimators import Estimator, warn_of_boundaries
from likreg.estimation.options import by_label, subspace_holding
from likreg.estimation.smoothness import Criterion, Mode
from likreg.estimation.smoothness_search import best_smoothness, no_mode
from likreg.likelihood.batch import Batch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.smooths.model import Smoothed, Smoothness
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric, r_factor
from likreg.numerics.threads import quiet_blas_for
from likreg.solvers.boundaries import Boundary
from likreg.solvers.maximise import Optimum
from likreg.solvers.objective import Tally
from likreg.solvers.unfolded import folded

_DISPERSIONS = 50  # rounds, of which three or four are usual
_SAME_DISPERSION = 1e-4  # a relative change that moves no smooth's edf by more


class Smoothing(Estimator):
    """The mode of the coefficients, with the smoothness and the other parameters that maximise their integral."""

    title = "Maximum marginal likelihood"
    information = "Bayesian posterior"

    def fit(
        self, likelihood: Likelihood, start: Floats | None = None, fixed: Mapping[str, Any] | None = None
    ) -> Estimate:
        model = likelihood.smoothed
        assert model is not None
        start, held = model.start() if start is None else start, by_label(model.parameters, fixed, "fixed")
        if hidden := [label for label in held if model.parameters.hidden[model.parameters.position(label)]]:
            raise DataError(f"{hidden[0]} is a coefficient of a smooth, which cannot be fixed.")
        model = replace(model, base=model.base.prepared(start, held))
        space = subspace_holding(model.parameters, start, held)
        model, optimum, tally = _maximised(model, start, space)
        warn_of_boundaries(model, optimum)
        return Estimate(model, self, space, optimum, held, steps=tally)

    def refit(self, estimate: Estimate, replicate: Likelihood, start: Floats) -> Estimate:
        assert replicate.smoothed is not None
        model, optimum, tally = _maximised(replicate.smoothed, start, estimate.space)
        return replace(estimate, likelihood=model, optimum=optimum, steps=tally)

    def batched(self, estimate: Estimate, start: Floats, example: Batch) -> None:
        return None


def _maximised(model: Smoothed, start: Floats, space: Subspace) -> tuple[Smoothed, Optimum, Tally]:
    """A quasi-likelihood has no term for its dispersion, so that is made equal to Pearson's estimate by iteration."""
    for _ in range(_DISPERSIONS):
        fitted, optimum, tally = _at_its_dispersion(model, start, space)
        if not (regression := model.regression).family.quasi:
            return fitted, optimum, tally
        df_resid = model.nobs - optimum.space.size + fitted.shrinkage(len(start))
        if not 0 < (dispersion := regression.pearson_statistic(optimum.theta) / max(df_resid, 1e-300)) < np.inf:
            break
        if abs(dispersion / regression.dispersion - 1) < _SAME_DISPERSION:
            return fitted, optimum, tally
        model = replace(model, base=replace(regression, dispersion=dispersion))
        start = start if optimum.boundaries else optimum.theta
    raise ConvergenceError("The dispersion and the smoothness do not settle, as when curves fit the rows exactly.")


@np.errstate(all="ignore")
def _at_its_dispersion(model: Smoothed, start: Floats, space: Subspace) -> tuple[Smoothed, Optimum, Tally]:
    with quiet_blas_for(model.nobs):
        criterion, optimum, separations = best_smoothness(model, start, space)
        outer, variances = folded(criterion, optimum, False), criterion.variances(optimum.theta)
        if (mode := criterion.mode(optimum.theta[: criterion.size], variances)) is None:
            raise no_mode()
        return *_posterior(criterion, mode, variances, outer, separations), criterion.tally


def _posterior(
    criterion: Criterion, mode: Mode, variances: Floats, outer: Optimum, separations: tuple[Boundary, ...]
) -> tuple[Smoothed, Optimum]:
    """The estimate in the model's coordinates, with the information of its normal posterior at this smoothness."""
    model, inner, size = criterion.model, criterion.inner, criterion.size
    n_labels = len(model.parameters.labels)
    theta = np.where(inner.basis.any(axis=1), mode.theta, outer.theta[:size])
    is_own = outer.space.kept < size
    basis, kept = outer.space.basis[:size, is_own], outer.space.kept[is_own]
    marginal = ScaledSymmetric(ScaledSymmetric(outer.information).inverse[is_own][:, is_own]).inverse
    # As in a GLM, the mean is taken as orthogonal to its dispersion and to the random effects' variances.
    cross = inner.basis.T @ mode.at.information @ basis * (not model.regression.is_glm)
    covariance = mode.model.inverse
    information = np.block([[mode.model.at.information, cross], [cross.T, marginal + cross.T @ covariance @ cross]])
    order = np.argsort(kept := np.append(inner.kept, kept))
    basis = np.hstack([inner.basis, basis])[:, order]
    space = Subspace(theta - basis @ theta[kept[order]], basis, kept[order])

    boundaries = [boundary._replace(theta=theta) for boundary in separations]
    for each in outer.boundaries:
        lost = each.lost[:n_labels] if np.ndim(each.lost) else each.lost
        boundaries.append(Boundary(theta, each.held[:, :size], each.limits[:n_labels], each.description, lost=lost))
    shares = covariance @ inner.reduce(mode.at).information
    squared = np.array([np.einsum("ij,ji->", shares[own], shares[:, own]) for own in criterion.places])
    of_effects = criterion.conditional.drift(mode.theta, 0 * mode.at.information, np.zeros((size, 0)), np.zeros(0))[0]
    loglik = mode.at.value + of_effects
    blocks = tuple(shares[np.ix_(own, own)] for own in criterion.places)
    grams = tuple(each.gram(mode.at.information) for each in model.each)
    unit = model.regression.dispersion  # a quasi-likelihood's results are for a dispersion of one
    smoothness = Smoothness(criterion.precisions(variances) * unit, blocks, squared, loglik * unit, grams)
    value = outer.value + _volume(criterion) * model.reml
    optimum = Optimum(theta, value, information[np.ix_(order, order)] * unit, space, tuple(boundaries))
    return replace(model, fitted=smoothness), optimum


def _volume(criterion: Criterion) -> float:
    """What REML adds so that it integrates over the user's own coefficients, as it does without smooths."""
    free = np.delete(criterion.inner.basis, np.concatenate(criterion.places), axis=1)
    natural = criterion.model.parameters.jacobian(np.zeros(len(free)))[criterion.model.parameters.is_linear] @ free
    return float(np.log(np.abs(r_factor(natural).diagonal())).sum() + free.shape[1] * np.log(2 * np.pi) / 2)
