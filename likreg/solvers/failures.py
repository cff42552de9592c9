"""Saying why there is no maximum, and what to try."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from likreg.errors import ConvergenceError, SeparationError, listing
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Array, Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.newton import NewtonResult, Status, newton
from likreg.solvers.objective import Restricted
from likreg.solvers.quadratic import Quadratic
from likreg.solvers.separation import MOST_NAMED

_BESIDE = 1e-4  # in working coordinates: near a point, yet far enough that a 0/0 formula keeps some digits
_SIGN_ITERATIONS = 200  # ample for a healthy likelihood, and a limit on what the check adds to a failure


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


def _in_words(params: pd.Series, digits: int = 6) -> str:
    return listing((f"{label} = {number:.{digits}g}" for label, number in params.items()), most=8)


def moved_by(objective: Restricted, iterate: Quadratic, step: Floats) -> list[str]:
    """The labels of the parameters that a step moves appreciably."""
    parameters, space = objective.likelihood.parameters, objective.space
    step = iterate.main_part(step)
    jacobian = parameters.jacobian(np.zeros(parameters.size)) @ space.basis
    moves = np.abs(jacobian @ step) > tol.CANCELLED * (np.abs(jacobian) @ np.abs(step))
    return [label for label, moved in zip(parameters.labels, moves, strict=True) if moved]


def names_along(objective: Restricted, iterate: Quadratic, steps: Floats) -> str:
    """A list of the parameters that any row of `steps` moves."""
    return listing({label: None for step in steps for label in moved_by(objective, iterate, step)}, MOST_NAMED)


def is_exact(theta: Array, information: Array, nobs: float) -> Array:
    """Whether the likelihood depends on theta's last digits, which means that the residuals are only rounding."""
    return ((tol.EPSILON * theta) ** 2 * np.abs(information.diagonal(0, -2, -1))).sum(axis=-1) > tol.EXACT_FIT * nobs


def bad_start(objective: Restricted, theta: Floats, value: float) -> ConvergenceError:
    partial = _partial(objective, theta, value)
    if not np.isfinite(value) and (point := _undefined_at(objective.likelihood, partial.theta)):
        return ConvergenceError(
            f"The log-likelihood is {value} at exactly {point}, and finite on both sides, so its formula is probably "
            "0/0 there, as Box-Cox's is at a power of 0. Start, fix or test at a value beside it, such as one that is "
            "1e-5 larger, or write the formula near that point as a series, under jnp.where.",
            partial,
        )
    if np.isfinite(value):
        what = "derivatives are not finite at the start"
        advice = "Guard the argument of sqrt, log or a power with jnp.where, or give another start."
    else:
        what = f"value is {value} at the start"
        advice = "Give a start at which every observation is possible, declare each parameter's domain, and check "
        advice += "the data for missing values and for values outside the support."
    where = objective.likelihood.impossible(objective.space.embed(theta))
    rows = f", in rows {where}" if where else ""
    return ConvergenceError(f"The log-likelihood's {what} ({_in_words(partial.params)}){rows}. {advice}", partial)


def _undefined_at(likelihood: Likelihood, theta: Floats) -> str:
    """The parameter and its value, if the likelihood is finite as soon as that one moves either way; else empty."""
    every = moving = np.arange(len(theta))

    def is_finite_beside(coordinates: Array) -> bool:
        step = _BESIDE * np.isin(every, coordinates)
        return all(np.isfinite(likelihood.evaluate(beside).value) for beside in (theta + step, theta - step))

    if not is_finite_beside(every):
        return ""
    while len(moving) > 1 and (halves := list(filter(is_finite_beside, np.array_split(moving, 2)))):
        moving = halves[0]  # by halves, since there may be thousands
    parameters = likelihood.parameters
    moved = np.flatnonzero(np.abs(parameters.jacobian(theta)[:, moving]).sum(axis=1))
    return listing(f"{parameters.labels[k]} = {parameters.natural(theta)[k] + 0:g}" for k in moved)


class _Negated(Likelihood):
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.parameters, self.nobs = likelihood, likelihood.parameters, likelihood.nobs

    def evaluate(self, theta: Floats) -> Evaluation:
        return self.likelihood.evaluate(theta).times(-1)


@np.errstate(all="ignore")
def wrong_sign(likelihood: Likelihood, start: Floats, space: Subspace) -> str:
    """What to say if a user's function has a minimum, as a negative log-likelihood has; otherwise empty."""
    if not space.size or (likelihood.family is not None and not likelihood.family.has_user_code):
        return ""
    negated = Restricted(_Negated(likelihood), space)
    for theta in (start[space.kept], np.zeros(space.size)):  # a start that was searched for has the wrong sign too
        if not (at := negated.evaluate(theta)).finite:
            continue
        if (last := newton(negated, theta, at, iterations=_SIGN_ITERATIONS)).status is Status.MAXIMUM:
            where = _in_words(_partial(negated, last.iterate.theta, np.nan).params)
            return (
                f"The function has a minimum ({where}), so it is probably the negative log-likelihood, as a minimiser "
                "takes it. likreg maximises: remove the minus sign."
            )
    return ""


def separation(objective: Restricted, iterate: Quadratic, labels: list[str]) -> SeparationError:
    likelihood = objective.likelihood
    names = listing(labels, most=MOST_NAMED)
    message = f"The maximum likelihood estimate is infinite for {names}: "
    constraints = likelihood.separation(objective.space.embed(iterate.theta))
    otherwise = "the likelihood keeps rising as they grow. Constrain them, hold them with fixed=, or add a penalty."
    message += otherwise if constraints is None else constraints.advice
    return SeparationError(message, _partial(objective, iterate.theta, iterate.at.value))


def no_curve(objective: Restricted, last: NewtonResult) -> ConvergenceError:
    """Why least squares found no minimum for a curve."""
    iterate, (values, vectors) = last.iterate, last.iterate.eigen
    flat = vectors[:, values <= tol.UNIDENTIFIED].T / iterate.scale
    names = names_along(objective, iterate, flat if len(flat) else iterate.newton[None])
    partial = _partial(objective, iterate.theta, iterate.at.value)
    where = _in_words(partial.params.iloc[:-1], digits=3)
    return ConvergenceError(
        f"No least sum of squares was found: the data do not determine {names}, or the start is too far off. The "
        f"search ended at {where}. Check that no parameter is redundant and that the data show the whole curve, or "
        "try another start.",
        partial,
    )


def unbounded(names: str) -> str:
    return (
        f"the likelihood grows without limit as {names} goes to its boundary, because the model fits some or all "
        "rows exactly. Use fewer parameters or hold that one with fixed=; lr.ols returns an exact linear fit."
    )


def stopped(objective: Restricted, theta: Floats, value: float, reason: str) -> ConvergenceError:
    return ConvergenceError(f"No maximum was found: {reason}", _partial(objective, theta, value))


def no_maximum(objective: Restricted, last: NewtonResult) -> ConvergenceError:
    iterate, parameters = last.iterate, objective.likelihood.parameters
    theta, has_boundary = iterate.theta, parameters.has_boundary[objective.space.kept]
    far_out = np.where(has_boundary & (np.abs(theta) > tol.FAR_OUT), theta, 0)
    if is_exact(theta, iterate.at.information, objective.nobs) or (far_out.any() and last.status is not Status.FLAT):
        names = listing(moved_by(objective, iterate, far_out)) or "its spread"
        reason = unbounded(names)
    elif last.status is Status.FLAT:
        values, vectors = iterate.eigen
        flat = vectors[:, np.abs(values) <= max(tol.UNIDENTIFIED, np.abs(values).min())].T / iterate.scale
        flat = flat if np.abs(values).min() < tol.ILL_CONDITIONED else iterate.newton[None]
        names = names_along(objective, iterate, flat)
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
    return stopped(objective, iterate.theta, iterate.at.value, reason)
