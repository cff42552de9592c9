"""Saying why there is no maximum, and what to try."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from likreg.errors import ConvergenceError, SeparationError, listing
from likreg.likelihood.constraints import Restricted
from likreg.numerics.arrays import Array, Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.newton import NewtonResult, Status
from likreg.solvers.quadratic import Quadratic
from likreg.solvers.separation import MOST_NAMED


@dataclass(frozen=True)
class Partial:
    """Where the optimiser stopped, which is not an estimate: natural values, log-likelihood and coordinates."""

    params: pd.Series
    loglik: float
    theta: Floats


def _partial(objective: Restricted, theta: Floats, value: float) -> Partial:
    parameters, theta = objective.likelihood.parameters, objective.space.embed(theta)
    params = pd.Series(parameters.natural(theta), parameters.labels)
    return Partial(params, value * objective.likelihood.dispersion, theta)


def moved_by(objective: Restricted, iterate: Quadratic, step: Floats) -> list[str]:
    """The labels of the parameters that a step moves appreciably."""
    parameters, space = objective.likelihood.parameters, objective.space
    step = iterate.main_part(step)
    jacobian = parameters.jacobian(np.zeros(parameters.size)) @ space.basis
    moves = np.abs(jacobian @ step) > tol.CANCELLED * (np.abs(jacobian) @ np.abs(step))
    return [label for label, moved in zip(parameters.labels, moves, strict=True) if moved]


def is_exact(theta: Array, information: Array, nobs: float) -> Array:
    """Whether the likelihood depends on theta's last digits, which means that the residuals are only rounding."""
    return ((tol.EPSILON * theta) ** 2 * np.abs(information.diagonal(0, -2, -1))).sum(axis=-1) > tol.EXACT_FIT * nobs


def bad_start(objective: Restricted, theta: Floats, value: float) -> ConvergenceError:
    partial = _partial(objective, theta, value)
    start = listing((f"{label} = {number:g}" for label, number in partial.params.items()), most=8)
    if np.isfinite(value):
        what = "derivatives are not finite at the start"
        advice = "Guard the argument of sqrt, log or a power with jnp.where, or give another start."
    else:
        what = f"value is {value} at the start"
        advice = "Give a start at which every observation is possible, declare each parameter's domain, and check "
        advice += "the data for missing values and for values outside the support."
    where = objective.likelihood.impossible(objective.space.embed(theta))
    rows = f", in rows {where}" if where else ""
    return ConvergenceError(f"The log-likelihood's {what} ({start}){rows}. {advice}", partial)


def separation(objective: Restricted, iterate: Quadratic, labels: list[str]) -> SeparationError:
    likelihood = objective.likelihood
    names = listing(labels, most=MOST_NAMED)
    message = f"The maximum likelihood estimate is infinite for {names}: "
    constraints = likelihood.separation(objective.space.embed(iterate.theta))
    otherwise = "the likelihood keeps rising as they grow. Constrain them, hold them with fixed=, or add a penalty."
    message += otherwise if constraints is None else constraints.advice
    return SeparationError(message, _partial(objective, iterate.theta, iterate.at.value))


def no_maximum(objective: Restricted, last: NewtonResult) -> ConvergenceError:
    iterate, parameters = last.iterate, objective.likelihood.parameters
    theta, has_boundary = iterate.theta, parameters.has_boundary[objective.space.kept]
    far_out = np.where(has_boundary & (np.abs(theta) > tol.FAR_OUT), theta, 0)
    if is_exact(theta, iterate.at.information, objective.nobs) or (far_out.any() and last.status is not Status.FLAT):
        names = listing(moved_by(objective, iterate, far_out)) or "its spread"
        reason = (
            f"the likelihood grows without limit as {names} goes to its edge, because the model fits some or all "
            "rows exactly. Use fewer parameters or hold that one with fixed=; lr.ols returns an exact linear fit."
        )
    elif last.status is Status.FLAT:
        values, vectors = iterate.eigen
        flat = vectors[:, np.abs(values) <= max(tol.UNIDENTIFIED, np.abs(values).min())].T / iterate.scale
        flat = flat if np.abs(values).min() < tol.ILL_CONDITIONED else iterate.newton[None]
        names = listing({label: None for step in flat for label in moved_by(objective, iterate, step)}, most=20)
        reason = (
            f"the data do not identify {names}: the likelihood is flat, or without curvature, in their direction. "
            "Hold one with fixed=, drop it, or centre the variables that go with them."
        )
    else:
        reason = (
            f"{last.status.value}, mostly in {listing(moved_by(objective, iterate, iterate.newton))}. Check that it is "
            "bounded and smooth (no abs, max or clip at the optimum, no support that moves with a parameter), "
            "declare each parameter's domain, or try another start."
        )
    return ConvergenceError(f"No maximum was found: {reason}", _partial(objective, iterate.theta, iterate.at.value))
