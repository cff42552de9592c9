"""The estimator of a model with smooths: the usual solver on the `Criterion`, and then the posterior at its maximum."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from likreg.errors import ConvergenceError, DataError, listing
from likreg.estimation.estimate import Estimate
from likreg.estimation.estimators import Estimator, warn_of_boundaries
from likreg.estimation.options import by_label, subspace_holding
from likreg.estimation.smoothness import Criterion, Mode
from likreg.likelihood.batch import Batch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.smooths.conditional import Conditional, Expanded, Summed, conditional_of
from likreg.likelihood.smooths.model import Smoothed, Smoothness
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric, r_factor
from likreg.numerics.threads import quiet_blas_for
from likreg.solvers.boundaries import Boundary
from likreg.solvers.gauss_newton import Tally
from likreg.solvers.maximise import Optimum, maximise
from likreg.solvers.tolerances import DRIFTING
from likreg.solvers.unfolded import approach, folded

_FIRST_VARIANCE = 100.0  # in units of the smoothest column's sampling variance: a curve of about four edf
_LEAST_START = 0.05  # of t: a start nearer to zero would be at a stationary point
_UNPENALISED = 6.0  # a t at which the penalty has all but gone
_ROUNDS = 5  # of a search that a scan then shows to have ended on a lower hill
_OTHER_HILL = 0.5  # the gain in the criterion that a scan must promise, as its quadratic model is only a guide
_EXPANSIONS = 12  # past this many passes they are not converging, and the exact criterion takes over
_FAR = 5.0  # on a link's scale, a start beyond this is too flat to leave
_SAME_DRIFT = 1e-2  # the squared step, in standard errors, over which the drift does not change
_SETTLED = 1e-5  # the squared step, in standard errors, within which an expansion is the criterion itself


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


@np.errstate(all="ignore")
def _maximised(model: Smoothed, start: Floats, space: Subspace) -> tuple[Smoothed, Optimum, Tally]:
    with quiet_blas_for(model.nobs):
        criterion, variances, separations = _first_mode(model, space.embed(start[space.kept]), space)
        found = None
        if isinstance(criterion.conditional, Summed):
            exact, regression = Summed(model.regression), model.regression
            if regression.is_large or regression.source.rows is None:
                found = _by_expansions(criterion, exact, variances)
                criterion = replace(criterion, conditional=exact)
                if found is None and criterion.mode(criterion.last[0], variances) is None:
                    raise _no_mode()
        criterion, optimum = found or _searched(criterion, variances)
        outer, variances = folded(criterion, optimum, False), criterion.variances(optimum.theta)
        if (mode := criterion.mode(optimum.theta[: criterion.size], variances)) is None:
            raise _no_mode()
        return *_posterior(criterion, mode, variances, outer, separations), criterion.tally


def _no_mode() -> ConvergenceError:
    return ConvergenceError(
        "No maximum was found: the penalised likelihood has no finite mode in the coefficients. Lower k, give start "
        "values, or see what a fit without the smooths says."
    )


def _first_mode(model: Smoothed, start: Floats, space: Subspace) -> tuple[Criterion, Floats, tuple[Boundary, ...]]:
    """The criterion with a mode at moderate variances, on a sample if that will do. Failing that, seek separation."""
    regression, conditional = model.regression, conditional_of(model.base, space)
    if conditional.marginal is not None:
        start = space.embed(next(conditional.marginal.starts(start))[space.kept])
    trials = [Summed(regression.on(regression.sample))] * (regression.is_large and isinstance(conditional, Summed))
    for trial in (*trials, conditional):
        if (found := _at_moderate_variances(model, trial, start, space)) is not None:
            return *found, ()
    start, space, separations = _without_curves(model, start, space)
    if (found := _at_moderate_variances(model, conditional, start, space)) is None:
        raise _no_mode()
    return *found, separations


def _at_moderate_variances(
    model: Smoothed, conditional: Conditional, start: Floats, space: Subspace
) -> tuple[Criterion, Floats] | None:
    is_coefficient = np.zeros(len(start), dtype=bool)
    is_coefficient[np.r_[tuple(predictor.span for predictor in model.regression.predictors.linear)]] = True
    is_inner = is_coefficient[space.kept]
    if space.basis[is_coefficient][:, ~is_inner].any() or space.basis[~is_coefficient][:, is_inner].any():
        raise DataError("With smooths, a cut point cannot be fixed. Put what is known in offset() instead.")
    if not (at := conditional.at(start)).finite:
        return None
    units = np.array([np.abs(at.information.diagonal()[each.span]).max() or 1.0 for each in model.each]) ** -0.5
    inner = Subspace(space.origin, space.basis[:, is_inner], space.kept[is_inner])
    criterion = Criterion(model, conditional, inner, space.kept[~is_inner], units, (start, at))
    variances = _FIRST_VARIANCE * units**2
    return None if criterion.mode(start, variances, good_enough=0.0) is None else (criterion, variances)


def _without_curves(model: Smoothed, start: Floats, space: Subspace) -> tuple[Floats, Subspace, tuple[Boundary, ...]]:
    """A start from the regression whose smooths are straight, and its separation, which no penalty can cure."""
    size, penalised = model.regression.parameters.size, np.r_[tuple(each.span for each in model.each)]
    straight = space.first(size).where(np.eye(size)[penalised], np.zeros(len(penalised)))
    found, more = maximise(model.regression, start[:size], straight), len(start) - size
    is_inside = model.parameters.has_boundary[:size] & (np.abs(found.theta) > _FAR)
    for predictor in model.regression.predictors.linear:
        is_inside[predictor.span] = False
    start, separations = np.append(np.where(is_inside, start[:size], found.theta), start[size:]), []
    for each in (boundary for boundary in found.boundaries if boundary.separated is not None):
        held, steps = (np.pad(rows, ((0, 0), (0, more))) for rows in (each.held, each.steps))
        limits, separated = np.append(each.limits, np.full(more, np.nan)), np.pad(each.separated, (0, more))
        separations.append(Boundary(start, held, limits, each.description, separated, steps))
        space = space.holding(held, start)
    return start, space, tuple(separations)


def _searched(criterion: Criterion, variances: Floats, is_near: bool = False) -> tuple[Criterion, Optimum]:
    """The highest maximum: each scan of the smooths' whole ranges gives a start, until one promises nothing more."""
    smooths, best, theta = list(range(len(variances))), None, criterion.last[0]
    for _ in range(_ROUNDS):
        scanned, units, gain = criterion.scanned(variances, smooths if best or is_near else smooths * 2)
        is_free, is_settled = ~np.isnan(units), (best is not None or is_near) and gain < _OTHER_HILL
        criterion = replace(criterion, units=np.where(is_free, units, criterion.units))
        t = np.arcsinh(np.sqrt(variances if is_settled else scanned) / criterion.units)
        point = np.append(theta, np.where(is_free, t if is_settled else np.maximum(t, _LEAST_START), 0.0))
        space = _moving(point, np.append(criterion.outer, criterion.size + np.flatnonzero(is_free)))
        if is_settled:
            break
        point = approach(criterion, point, space)[0]
        criterion.tally.starts += 1
        value = criterion.rough(point).value
        if best is not None and not value > best[0]:
            criterion, point, space = best[1:]
            break
        best = value, replace(criterion), point, space
        theta, variances = point[: criterion.size], criterion.variances(point)
    try:
        return criterion, maximise(criterion, point, space)
    except ConvergenceError as error:
        if not (rough := np.abs(point[criterion.size :]) > _UNPENALISED).any() or criterion.model.is_linear:
            raise
        names = listing(each.label for each, own in zip(criterion.model.each, rough, strict=True) if own)
        raise ConvergenceError(
            f"No maximum was found: {names} grows without limit, as when a curve can predict some rows perfectly "
            "(separation). Lower k, or leave out the range in which the response does not vary."
        ) from error


def _moving(point: Floats, kept: Array) -> Subspace:
    """Through a point, along these coordinates."""
    return Subspace(np.where(np.isin(np.arange(len(point)), kept), 0, point), np.eye(len(point))[:, kept], kept)


def _by_expansions(first: Criterion, exact: Summed, variances: Floats) -> tuple[Criterion, Optimum] | None:
    """The same maximum in a few passes: each gives an expansion, whose own criterion is maximised without the rows.

    Where that no longer moves theta, the exact criterion has the same score. None if it does not get there.
    """
    theta, criterion, gradient, moved = first.last[0], first, np.zeros(first.size), np.inf
    if len(first.outer):  # J is far from quadratic in a dispersion
        point = np.append(theta, np.arcsinh(np.sqrt(variances) / first.units))
        first.rough(approach(first, point, _moving(point, first.outer))[0])
        theta = first.last[0]
    for count in range(_EXPANSIONS):
        there, free = exact.at(theta), np.append(first.inner.kept, first.outer)
        penalised = there.information + np.diag(criterion.precisions(variances))
        if not (there.finite and ScaledSymmetric(penalised[np.ix_(free, free)]).is_definite()):
            break
        if count and (count == 1 or moved > _SAME_DRIFT):
            gradient = exact.gradient(theta, criterion.covariance(there, variances))
        criterion = replace(criterion, conditional=Expanded(theta, there, gradient), last=(theta, there), is_rough=True)
        try:
            criterion, optimum = _searched(criterion, variances, is_near=count > 0)
        except ConvergenceError:
            break
        variances = criterion.variances(optimum.theta)
        if (mode := criterion.mode(optimum.theta[: criterion.size], variances)) is None:
            break
        theta, moved = mode.theta, abs((step := mode.theta - theta) @ there.information @ step)
        # On the way to a boundary the information vanishes, so that steps are short only in standard errors.
        if count and moved < _SETTLED and not (np.abs(step) > DRIFTING)[first.model.parameters.has_boundary].any():
            return criterion, optimum
    return None


def _posterior(
    criterion: Criterion, mode: Mode, variances: Floats, outer: Optimum, separations: tuple[Boundary, ...]
) -> tuple[Smoothed, Optimum]:
    """The estimate in the model's coordinates, with the information of its normal posterior at this smoothness."""
    model, inner, size, n_labels = (
        criterion.model,
        criterion.inner,
        criterion.size,
        len(criterion.model.parameters.labels),
    )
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
    loglik = (
        mode.at.value
        + criterion.conditional.drift(mode.theta, 0 * mode.at.information, np.zeros((size, 0)), np.zeros(0))[0]
    )
    blocks = tuple(shares[np.ix_(own, own)] for own in criterion.places)
    grams = tuple(each.gram(mode.at.information) for each in model.each)
    smoothness = Smoothness(criterion.precisions(variances), blocks, squared, loglik, grams)
    value = outer.value + _volume(criterion) * model.reml
    return replace(model, fitted=smoothness), Optimum(
        theta, value, information[np.ix_(order, order)], space, tuple(boundaries)
    )


def _volume(criterion: Criterion) -> float:
    """What REML adds so that it integrates over the user's own coefficients, as it does without smooths."""
    free = np.delete(criterion.inner.basis, np.concatenate(criterion.places), axis=1)
    natural = criterion.model.parameters.jacobian(np.zeros(len(free)))[criterion.model.parameters.is_linear] @ free
    return float(np.log(np.abs(r_factor(natural).diagonal())).sum() + free.shape[1] * np.log(2 * np.pi) / 2)
