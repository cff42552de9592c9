"""Deviances, of which the linear model's sums of squares are the plainest case."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from likreg.arrays import Array, Floats
from likreg.data.rows import Rows
from likreg.errors import Unavailable
from likreg.inference.estimate import Estimate
from likreg.likelihood.regression import Regression
from likreg.likelihood.restricted import Subspace
from likreg.solvers.maximise import maximise


def require_glm(estimate: Estimate, what: str) -> Regression:
    if estimate.regression is None or not estimate.is_glm:
        raise Unavailable(
            f"{what} belongs to a GLM in which only the mean has a formula; compare other fits by loglik. "
            "If a family of yours is an exponential family in its mean, add glm=True and variance= to @lr.family."
        )
    return estimate.regression


def unit_deviances(estimate: Estimate) -> Callable[[Rows, list[Array]], Floats]:
    """Each row's deviance, as a function for `Regression.visitor`."""
    likelihood = require_glm(estimate, "A deviance")
    if estimate.is_linear:
        return lambda rows, etas: np.asarray((rows.y - etas[0]) ** 2 * rows.columns.get("weights", 1.0))
    from likreg.likelihood.kernel import deviance_of, kernel_for

    kernel = kernel_for(*likelihood.kernel.recipe[:4], deviance_of)
    return lambda rows, etas: np.maximum(np.asarray(kernel(rows.y, etas, rows.columns, orders=(0,))[0]), 0)


def deviance(estimate: Estimate, theta: Floats | None = None) -> float:
    """Twice the log-likelihood's shortfall from the saturated model's, at a dispersion of one."""
    if theta is None and estimate.rss is not None:
        return estimate.rss
    likelihood, each = require_glm(estimate, "A deviance"), unit_deviances(estimate)
    theta = estimate.theta if theta is None else theta
    return likelihood.source.sum(likelihood.visitor(theta, lambda rows, etas: rows.total(each(rows, etas))))


def null_deviance(estimate: Estimate) -> float:
    """The deviance with only the intercept and the offset, and any other parameter as it was estimated."""
    likelihood = require_glm(estimate, "A deviance")
    design, mean = likelihood.data.designs[0], likelihood.predictors.each[0]
    assert mean.basis is not None
    natural = np.zeros(len(design.labels))
    theta = estimate.theta.copy()
    if design.intercept is None or not mean.basis.kept[design.intercept]:
        theta[mean.span] = 0
        return deviance(estimate, theta)
    column, subtract = design.intercept, estimate.is_linear

    def totals(rows: Rows) -> Floats:
        weights = np.asarray(rows.columns.get("weights", 1.0) * rows.counts)
        y = rows.y - rows.offsets[0] if subtract and design.has_offset else rows.y
        return np.array([weights @ np.asarray(y), weights.sum(), weights @ np.asarray(rows.matrices[0].column(column))])

    total, weight, constant = likelihood.source.sum(totals)
    natural[column] = mean.parameter.link.forward(total / weight) / (constant / weight)
    theta[mean.span] = likelihood.parameters.segments[0].working(natural)
    if design.has_offset and not estimate.is_linear:
        held = np.delete(likelihood.parameters.jacobian(theta), column, axis=0)
        theta = maximise(likelihood, theta, Subspace.whole(len(theta)).holding(held, theta), supremum=True).theta
    return deviance(estimate, theta)
