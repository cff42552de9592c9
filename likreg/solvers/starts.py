"""Further starts for a likelihood that may have several maxima. They are seeded, and so always the same."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from likreg.likelihood.constraints import Subspace
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.solvers import tolerances as tol
from likreg.solvers.maximise import Optimum
from likreg.solvers.newton import newton
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import Quadratic

_STEPS = 8  # of a fit that only gives a start, and may well have no maximum
_APPROACHES = 200  # evaluations on the way to a held value, which may have to push many cut points along
_WIDEST = 1.5  # the spread of random starts on a log or logit scale


def climb(objective: Restricted, start: Floats, steps: int, good_enough: float) -> Quadratic | None:
    """Where a few Newton steps end; None if the start is impossible."""
    if not (at := objective.evaluate(start)).finite:
        return None
    return newton(objective, start, at, good_enough=good_enough, iterations=steps).iterate


@np.errstate(all="ignore")
def possible_start(likelihood: Likelihood, theta: Floats, space: Subspace) -> Floats | None:
    """A start in `space`, if moving `theta` straight there is impossible, as when a cut point passes the next one.

    It approaches in the metric of the information, so the free parameters give way. None if it is needless, or fails.
    """
    if likelihood.evaluate(space.embed(theta[space.kept])).finite or not (at := likelihood.evaluate(theta)).finite:
        return None
    share = 1.0
    for _ in range(_APPROACHES):
        gap, basis = space.embed(theta[space.kept]) - theta, space.basis
        step = gap - basis @ np.linalg.lstsq(space.reduce(at).information, basis.T @ at.information @ gap)[0]
        trial = theta + share * step if share < 1 else space.embed((theta + step)[space.kept])
        if not (there := likelihood.evaluate(trial)).finite:
            share /= 2
        elif share == 1:
            return trial
        else:
            theta, at, share = trial, there, min(4 * share, 1.0)
    return None


def further_starts(objective: Restricted, start: Floats, first: Optimum | None, noise: float) -> Iterator[Floats]:
    """The fit to the rows of low leverage; then, in turn, fits to small random subsets and random points.

    Args:
        objective: The function to maximise. Every start is in its free coordinates.
        start: The first start.
        first: The maximum that it led to, if any.
        noise: A decrement that is within the objective's sampling error.
    """
    likelihood, kept = objective.likelihood, objective.space.kept
    has_boundary, rng = likelihood.parameters.has_boundary[kept], np.random.default_rng(0)
    main = (kept < likelihood.parameters.main_size) & ~has_boundary
    reached = start if first is None else first.theta[kept]
    inside = start if first is None or first.boundaries else reached  # a boundary is too flat to leave

    def completed(theta: Floats) -> Floats:
        """With the other parameters fitted to these coefficients, which Newton's method might else abandon."""
        return _fitted(objective, theta, ~main, noise * len(kept))

    if (central := likelihood.central_rows()) is not None and main.any():
        every = np.ones(len(kept), dtype=bool)
        yield completed(_fitted(replace(objective, likelihood=central), inside, every, noise * len(kept)))

    # A scale that ended at its limit may only have started in the wrong units, so it tries those of the other scales.
    held = [np.atleast_2d(boundary.held)[:, kept].any(axis=0) for boundary in (first.boundaries if first else ())]
    at_limit = has_boundary & np.any(held, axis=0)
    if at_limit.any() and (peers := has_boundary & ~at_limit).any():
        yield np.where(at_limit, reached[peers].mean() + _WIDEST, reached)

    # Random points spread by the standard error of one observation, and by that of all of them along weak axes.
    curvatures = [objective.evaluate(point).information.diagonal() for point in (start, reached)]
    spread = np.sqrt(likelihood.nobs / np.fmax(*np.abs(curvatures)))
    spread = np.where(has_boundary, np.fmin(spread, _WIDEST), np.nan_to_num(spread, posinf=1.0))
    axes = np.zeros((len(kept), len(kept)))
    if first is not None and not first.boundaries:
        information = ScaledSymmetric(first.information / likelihood.dispersion)
        axes = tol.PROBE * information.inverse_root if information.is_definite() else axes
    for seed in itertools.count():
        shift = spread * rng.normal(size=len(kept))
        if seed % 2 == 0 and main.any() and (few := likelihood.random_rows(int(main.sum()) + 2, seed)) is not None:
            theta = _fitted(replace(objective, likelihood=few), start + shift * ~main, main, tol.CLOSE)
            yield completed(theta) if central is None else theta
        else:
            shift += np.clip(axes @ rng.normal(size=len(kept)), -objective.max_step, objective.max_step)
            yield (start if seed % 4 == 3 else inside) + shift * (1 + seed % 3)


def _fitted(objective: Restricted, start: Floats, moving: Array, good_enough: float) -> Floats:
    """A rough maximum over the coordinates that are `moving`."""
    space, theta = objective.space, objective.space.embed(start)
    part = space.holding(np.eye(len(theta))[space.kept[~moving]], theta)
    end = climb(replace(objective, space=part), theta[part.kept], _STEPS, good_enough) if part.size else None
    return start if end is None else part.embed(end.theta)[space.kept]
