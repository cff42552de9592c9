"""A GLM's deviances and dispersion (McCullagh and Nelder, 1989). In the linear model, deviances are sums of squares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from likreg.design.block import Rows
from likreg.errors import Unavailable
from likreg.estimation.estimate import Estimate
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.regression.estimability import reproducing
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.reductions import Range
from likreg.solvers.maximise import maximise

_SAME_POINT = 1e-12  # estimates that differ by less, relatively, differ by rounding
_NO_NULL = "A curve need not contain the constant model. Use s2, deviance or aic, or lr_test for nested curves."
_FAR = 40  # a linear predictor at which a log or logit link's mean is at its limit, to double precision


def require_glm(estimate: Estimate, what: str) -> Regression:
    """The estimate's regression or its tangent, or a refusal that names `what` if it is no GLM."""
    if estimate.likelihood.latent is not None:
        raise Unavailable(f"{what} has no one meaning with random effects or REML. Compare fits by lr_test or aic.")
    if (smoothed := estimate.likelihood.smoothed) is not None and smoothed.regression.is_glm:
        return smoothed.regression
    if not estimate.has_deviance:
        raise Unavailable(
            f"{what} belongs to a GLM in which only the mean has a formula; compare other fits by loglik. "
            "If a family of yours is an exponential family in its mean, add glm=True and variance= to @lr.family."
        )
    return estimate.tangent.as_regression(what)


def unit_deviances(estimate: Estimate) -> Callable[[Rows, list[Array]], Floats]:
    """Each row's deviance, as a function for `Regression.block_function`."""
    likelihood = require_glm(estimate, "A deviance")
    if estimate.is_normal:
        return lambda rows, etas: np.asarray((rows.y - etas[0]) ** 2 * rows.columns.get("weights", 1.0))
    from likreg.likelihood.autodiff.kernel import deviance_of, kernel_for

    kernel = kernel_for(*likelihood.kernel.signature[:4], deviance_of)
    return lambda rows, etas: np.maximum(np.asarray(kernel(rows.y, etas, rows.columns, orders=(0,))[0]), 0)


def deviance(estimate: Estimate, theta: Floats | None = None) -> float:
    """Twice the saturated model's log-likelihood less that at `theta`, at a dispersion of one."""
    if theta is None and estimate.known_deviance is not None:
        return estimate.known_deviance
    likelihood, each = require_glm(estimate, "A deviance"), unit_deviances(estimate)
    theta = estimate.theta if theta is None else theta
    return likelihood.sum(theta, lambda rows, etas: rows.total(each(rows, etas)))


def _variance_coordinates(estimate: Estimate) -> list[int]:
    """Where theta has a parameter such as Tweedie's power. Deviances at two of its values differ in their units."""
    regression = require_glm(estimate, "A deviance")
    others = [p for p in regression.predictors.each if not p.parameter.main]
    return [p.span.start for p in others if p.parameter.name != regression.family.dispersion]


def under_variance_of(estimate: Estimate, other: Estimate) -> Estimate:
    """The estimate with its space held to the other's variance function; itself if that is not estimated."""
    if not (held := _variance_coordinates(estimate)):
        return estimate
    rows = np.eye(len(estimate.theta))[held]
    return replace(estimate, space=estimate.space.where(rows, other.theta[_variance_coordinates(other)]))


def deviance_beside(small: Estimate, large: Estimate) -> float:
    """The small fit's deviance, refitted under the large one's variance function."""
    if (held := under_variance_of(small, large)) is small:
        return deviance(small)
    return deviance(small, maximise(small.objective, small.theta, held.space, supremum=True).theta)


def pearson_dispersion(estimate: Estimate) -> float:
    """Pearson's statistic at a dispersion of one, over n - p; 1 where the model has no dispersion to estimate."""
    if not estimate.has_dispersion:
        return 1.0
    regression, theta = require_glm(estimate, "A dispersion"), estimate.theta.copy()
    for predictor in regression.predictors.each:
        if predictor.parameter.name == regression.family.dispersion:
            theta[predictor.span] = predictor.parameter.link.forward(1.0)
    return regression.pearson_statistic(theta) / estimate.df_dispersion if estimate.df_dispersion > 0 else np.nan


def free_intercept(estimate: Estimate) -> int | None:
    """The column that the null model estimates: the intercept's, unless there is none or it is fixed."""
    estimate.require_linear_formula("A null model, as in R-squared or the overall F test,", _NO_NULL)
    likelihood = require_glm(estimate, "A null model")
    column = likelihood.data.designs[0].intercept
    return None if column is None or likelihood.parameters.labels[column] in estimate.fixed else column


def null_deviance(estimate: Estimate) -> float:
    """The deviance with only the intercept estimated. Offsets, fixed coefficients and other parameters stay."""
    if (absorbed := estimate.likelihood.absorbed) is not None:
        return deviance(replace(estimate, likelihood=absorbed.pooled()), _null_model(estimate))
    theta = _null_model(estimate)
    is_the_fit = np.abs(theta - estimate.theta).max(initial=0) <= _SAME_POINT * np.abs(theta[:-1]).max(initial=0)
    return 0.0 if estimate.is_exact and is_the_fit else deviance(estimate, theta)


def deviance_of_effects(estimate: Estimate) -> float:
    """The deviance with only the absorbed effects estimated."""
    return deviance(estimate, _null_model(estimate))


def _null_model(estimate: Estimate) -> Floats:
    """The working coordinates at which `null_deviance` is taken."""
    likelihood, column = require_glm(estimate, "A deviance"), free_intercept(estimate)
    mean, coefficients = likelihood.predictors.of_formula(0), likelihood.parameters.segments[0]
    theta, given = estimate.theta.copy(), [estimate.fixed.get(label, 0.0) for label in coefficients.labels]
    theta[mean.span] = coefficients.working(np.array(given))
    if column is None:
        return theta
    along = np.zeros(len(theta))
    if mean.kept[column]:
        along[mean.span] = coefficients.working(np.eye(len(given))[column])
    else:  # in an array, a constant may follow columns that sum to it
        along[mean.span] = reproducing(likelihood.source, mean, np.array([column]))[0][:, 0]
    theta += along * _null_intercept(likelihood, theta, column)
    if (likelihood.data.designs[0].has_offset or any(given)) and not estimate.is_linear:
        line = Subspace.whole(len(theta)).holding(null_space(along[None]).T, theta)
        theta = maximise(likelihood, theta, line, supremum=True).theta
    return theta


def _null_intercept(likelihood: Regression, theta: Floats, column: int) -> float:
    """The null intercept: exact if the predictor at `theta` is zero or the model is linear, and else a valid start."""

    def per_block(rows: Rows, etas: list[Array]) -> tuple[Floats, Range]:
        weights, eta = np.asarray(rows.columns.get("weights", 1.0) * rows.counts), np.asarray(etas[0])
        summed = (np.asarray(rows.y), eta, np.asarray(rows.matrices[0].column(column)))
        return np.array([weights.sum(), *(weights @ values for values in summed)]), Range.of(eta)

    sums, spanned = likelihood.sum(theta, per_block)
    mean, (y, eta, constant) = likelihood.family.parameters[0], sums[1:] / sums[0]
    low, high = mean.link.limits(mean.domain)
    nearest = spanned.low if np.isfinite(low) else spanned.high if np.isfinite(high) else eta
    with np.errstate(divide="ignore"):  # a mean that the link cannot reach, as of all zeros, is approached instead
        level = np.nan_to_num(mean.link.forward(np.clip(y, *mean.link.range)), posinf=_FAR, neginf=-_FAR)
    return float((level - nearest) / constant)
