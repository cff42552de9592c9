"""From a likelihood and the user's options to an `Estimate`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from likreg.errors import DataError, warn
from likreg.estimation.estimate import Estimate, pearson_statistic
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.estimability import aliasing
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.start_values import constant_start
from likreg.numerics.arrays import Floats
from likreg.solvers.failures import is_exact
from likreg.solvers.least_squares import least_squares
from likreg.solvers.maximise import Optimum, maximise

if TYPE_CHECKING:
    from likreg.likelihood.user_defined import UserDefined


def by_likelihood(
    likelihood: Regression | UserDefined,
    start: Floats,
    fixed: Mapping[str, Any] | None,
    objective: Likelihood | None = None,
) -> Estimate:
    """Maximise `objective`, by default the likelihood, and warn of a maximum on a boundary."""
    held = _by_label(likelihood.parameters, fixed, "fixed")
    space = _holding(likelihood.parameters, start, held)
    optimum = maximise(objective or likelihood, start, space)
    for boundary in optimum.boundaries:
        warn(f"The maximum is on the boundary: {boundary.description}. The inference is the limiting model's.")
    return Estimate(likelihood, objective or likelihood, space, optimum, held)


def of_regression(
    likelihood: Regression, *, start: Any = None, fixed: Mapping[str, Any] | None = None, firth: bool = False
) -> Estimate:
    """Maximise a regression's likelihood from constants, or from the values that `start` gives."""
    theta, parameters, objective = constant_start(likelihood), likelihood.parameters, None
    if start is not None:
        theta = _with_values(parameters, theta, _by_label(parameters, start, "start"))
    if fixed is not None and parameters.aliased.any():
        _refuse_aliases_of(_by_label(parameters, fixed, "fixed"), likelihood)
    if likelihood.family.quasi:
        rows = likelihood.on(likelihood.subsample)
        dispersion = pearson_statistic(rows, theta) / likelihood.nobs
        likelihood = replace(likelihood, dispersion=dispersion if 1e-200 < dispersion < np.inf else 1.0)
    if firth:
        from likreg.likelihood.regression.firth import penalised

        if not likelihood.family.allows_firth:
            raise DataError(f"firth=True is for binomial and Poisson models, not for {likelihood.family.name}.")
        objective = penalised(likelihood)
    return by_likelihood(likelihood, theta, fixed, objective)


def _refuse_aliases_of(fixed: Mapping[str, float], likelihood: Regression) -> None:
    """A column that was left out for depending on a fixed one would have been estimable, so the fit would be wrong."""
    parameters = likelihood.parameters
    for predictor, positions in zip(likelihood.predictors.each, parameters.rows, strict=True):
        if predictor.formula is None or predictor.basis is None or predictor.basis.kept.all():
            continue
        null_directions = aliasing(likelihood.source, predictor.formula, predictor.basis).null_directions
        for label, shares, is_kept in zip(
            parameters.labels[positions], null_directions, predictor.basis.kept, strict=True
        ):
            if label in fixed and is_kept and np.abs(shares).max() > 1e-7:
                raise DataError(
                    f"{label} cannot be fixed, as an aliased column depends on it. Leave it out of the formula, and "
                    "put its fixed part in offset()."
                )


def by_least_squares(likelihood: Regression) -> Estimate:
    """The normal linear model's closed form, dressed as a maximum so that all inference applies to it."""
    solution, n = least_squares(likelihood), likelihood.nobs
    gram, rss = solution.r.T @ solution.r, solution.rss
    if n <= len(gram) or not rss or is_exact(solution.coordinates, gram * (n / rss), n):
        rss = 0.0  # the residuals are only rounding, from which nothing may be inferred
    variance = rss / n or 1e-200  # an exact fit has no MLE of sigma; its standard errors come out as zero
    information = np.zeros((likelihood.parameters.size,) * 2)
    information[:-1, :-1], information[-1, -1] = gram / variance, 2 * n
    loglik = -n / 2 * (np.log(2 * np.pi * variance) + 1) if rss else np.inf
    if likelihood.data.weighted:
        loglik += likelihood.source.sum(lambda rows: rows.total(np.log(rows.columns["weights"]))) / 2
    theta, space = np.append(solution.coordinates, np.log(variance) / 2), Subspace.whole(len(information))
    return Estimate(likelihood, likelihood, space, Optimum(theta, loglik, information, space), rss=rss)


def _by_label(parameters: ParameterMap, given: Any, option: str) -> dict[str, float]:
    """A value for each label, from a mapping in which an array's name stands for all its labels."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise DataError(f"{option} must map labels to values, as in {option}={{{parameters.labels[-1]!r}: 1.0}}.")
    values: dict[str, float] = {}
    for name, value in given.items():
        labels = [name] if name in parameters.labels else [k for k in parameters.labels if k.startswith(f"{name}[")]
        labels = labels or [parameters.labels[parameters.position(name)]]
        try:
            numbers = np.broadcast_to(np.asarray(value, dtype=float).ravel(), len(labels))
        except (TypeError, ValueError):
            raise DataError(f"{option}[{name!r}] must be {len(labels)} number(s), not {value!r}.") from None
        values |= dict(zip(labels, numbers.tolist(), strict=True))
    return values


def _with_values(parameters: ParameterMap, theta: Floats, values: Mapping[str, float]) -> Floats:
    natural = parameters.natural(theta)
    for label, value in values.items():
        position = parameters.position(label)
        natural[position] = 0 if parameters.aliased[position] else value
    return parameters.working(natural)


def _holding(parameters: ParameterMap, start: Floats, fixed: Mapping[str, float]) -> Subspace:
    space = Subspace.whole(parameters.size)
    theta = _with_values(parameters, start, fixed) if fixed else start
    for label in fixed:
        position = parameters.position(label)
        segment, span, _ = parameters.locate(position)
        if parameters.aliased[position]:
            raise DataError(f"{label} is aliased, so it cannot be fixed. Put its term in offset() instead.")
        pin = parameters.pin(position, fixed[label])
        if pin is None and not set(segment.labels) <= set(fixed):
            raise DataError(f"{label} is tied to the rest of its vector: fix all of it, or none.")
        space = space.holding(np.eye(len(theta))[span] if pin is None else pin[0], theta)
    return space
