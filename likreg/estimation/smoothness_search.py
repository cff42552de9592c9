"""The search for the `Criterion`'s highest maximum: a first mode, scans for other hills, and few passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likreg.errors import ConvergenceError, listing
from likreg.estimation.smoothness import Criterion
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.smooths.conditional import Conditional, Expanded, Summed, conditional_of
from likreg.likelihood.smooths.model import Smoothed
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.solvers.boundaries import Boundary
from likreg.solvers.maximise import Optimum, maximise
from likreg.solvers.tolerances import DRIFTING
from likreg.solvers.unfolded import approach

# In units of the smoothest column's sampling variance: a curve of about four edf, and failing that straighter ones,
# since a curve through an isolated row lets a spread that has a formula fall to zero there.
_FIRST_VARIANCES = (100.0, 1.0, 1e-4)
_RETREATS = 8  # halvings of t, from a start at which the coefficients have no mode
_LEAST_START = 0.05  # of t: a start nearer to zero would be at a stationary point
_UNPENALISED = 6.0  # a t at which the penalty has all but gone
_ROUNDS = 5  # of a search that a scan then shows to have ended on a lower hill
_OTHER_HILL = 0.5  # the gain in the criterion that a scan must promise, as its quadratic model is only a guide
_EXPANSIONS = 12  # past this many passes they are not converging, and the exact criterion takes over
_FAR = 5.0  # on a link's scale, a start beyond this is too flat to leave
_SAME_DRIFT = 1e-2  # the squared step, in standard errors, over which the drift does not change
_SETTLED = 1e-5  # the squared step, in standard errors, within which an expansion is the criterion itself


def best_smoothness(model: Smoothed, start: Floats, space: Subspace) -> tuple[Criterion, Optimum, tuple[Boundary, ...]]:
    """The criterion, its maximum, and any separation that the coefficients are held at."""
    criterion, variances, separations = _first_mode(model, space.embed(start[space.kept]), space)
    found = None
    if isinstance(criterion.conditional, Summed):
        exact, regression = Summed(model.regression), model.regression
        if regression.is_large or regression.source.rows is None:
            found = _by_expansions(criterion, exact, variances)
            criterion = replace(criterion, conditional=exact)
            if found is None and criterion.mode(criterion.last[0], variances) is None:
                raise no_mode()
    try:
        criterion, optimum = found or _searched(criterion, variances)
    except ConvergenceError:
        if model.regression.is_unimodal or separations:
            raise
        criterion, optimum = _from_straight(criterion, space.embed(start[space.kept]), space)
    return criterion, optimum, separations


def no_mode() -> ConvergenceError:
    """The error of a penalised likelihood that has no maximum."""
    return ConvergenceError(
        "No maximum was found: the penalised likelihood has no finite mode in the coefficients, as when a curve "
        "passes through isolated rows and their spread goes to zero. Lower k, or take logs of a skewed variable."
    )


def _first_mode(model: Smoothed, start: Floats, space: Subspace) -> tuple[Criterion, Floats, tuple[Boundary, ...]]:
    """The criterion with a mode at moderate variances, on a sample if that will do. Failing that, seek separation."""
    regression, conditional = model.regression, conditional_of(model.base, space)
    start = conditional.unfolded(start, space)
    trials = [Summed(regression.on(regression.sample))] * (regression.is_large and isinstance(conditional, Summed))
    for trial in (*trials, conditional):
        if (found := _at_variances(model, trial, start, space)) is not None:
            return *found, ()
    start, space, separations = _without_curves(model, start, space)
    if (found := _at_variances(model, conditional, start, space)) is None:
        raise no_mode()
    return *found, separations


def _at_variances(
    model: Smoothed, conditional: Conditional, start: Floats, space: Subspace, tried: Sequence[float] = _FIRST_VARIANCES
) -> tuple[Criterion, Floats] | None:
    """The criterion at the first of these variances that gives a mode, and those variances."""
    is_inner = np.isin(space.kept, model.regression.predictors.coefficients)
    if not (at := conditional.at(start)).finite:
        return None
    units = np.array([np.abs(at.information.diagonal()[each.span]).max() or 1.0 for each in model.each]) ** -0.5
    inner = Subspace(space.origin, space.basis[:, is_inner], space.kept[is_inner])
    criterion = Criterion(model, conditional, inner, space.kept[~is_inner], units, (start, at))
    for variances in np.outer(tried, units**2):
        if criterion.mode(start, variances, good_enough=0.0) is not None:
            return criterion, variances
    return None


def _without_curves(model: Smoothed, start: Floats, space: Subspace) -> tuple[Floats, Subspace, tuple[Boundary, ...]]:
    """A start from the regression whose smooths are straight, and its separation, which no penalty can cure."""
    size = model.regression.parameters.size
    found, more = maximise(model.regression, start[:size], model.straight(space.first(size))), len(start) - size
    is_inside = model.parameters.has_boundary[:size] & (np.abs(found.theta) > _FAR)
    is_inside[model.regression.predictors.coefficients] = False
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
        for _ in range(_RETREATS):
            if criterion.rough(point).finite:
                break
            point[criterion.size :] /= 2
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
            "(separation). Lower k, take logs of a skewed variable, or leave out rows whose response does not vary."
        ) from error


def _from_straight(criterion: Criterion, start: Floats, space: Subspace) -> tuple[Criterion, Optimum]:
    """The maximum nearest to straight lines, where the search has run to curves whose mode is degenerate."""
    model, conditional = criterion.model, criterion.conditional
    start = conditional.unfolded(start, space)
    if (found := _at_variances(model, conditional, start, space, _FIRST_VARIANCES[-1:])) is None:
        raise no_mode()
    criterion, smooths = replace(found[0], tally=criterion.tally), np.arange(len(model.each))
    point = np.append(criterion.last[0], np.full(len(smooths), _LEAST_START))
    moving = _moving(point, np.append(criterion.outer, criterion.size + smooths))
    if not criterion.rough(point := approach(criterion, point, moving)[0]).finite:
        raise no_mode()
    return criterion, maximise(criterion, point, moving)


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
