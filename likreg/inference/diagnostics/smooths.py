"""The checks of a model with smooths: whether each k is large enough, and the regression's own checks.

Smooths are shrunk, as random effects are. So the regression's checks hold them at one draw from their posterior,
given which the rows follow the regression exactly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.design.encoder import frames_of
from likreg.design.smooths import placed
from likreg.estimation.estimate import Estimate
from likreg.estimation.estimators import MaximumLikelihood
from likreg.inference.diagnostics.findings import Finding, Findings, confirmed
from likreg.inference.diagnostics.given_effects import GivenEffects
from likreg.inference.diagnostics.specification_tests import check_refitted
from likreg.inference.prediction.fitted_model import fitted_model
from likreg.inference.wald import Test, chi_square_or_f
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.smooths.model import Located, Smoothed
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric, inverse_within

_SPANNED = 1e-6  # the share of an added column's information that the model leaves, if the model has it already
_NOTE = "The other checks hold the smooths at one draw from their distribution given the data."


def check_smooths(estimate: Estimate, model: Smoothed) -> Findings:
    """A test of each spline's k, and then those of `check_assumptions`."""
    drawn = _at_draw(estimate, model)
    if model.latent is None:
        regression, others = model.regression, check_refitted(drawn, drawn.interior_start())
    else:
        given: Any = GivenEffects.of(drawn, fitted_model(drawn, "A check"), model.latent.posterior(drawn.theta))
        regression, others = given.at_draw().likelihood, given.check()
    findings: Findings = {}
    for each, edf in zip(model.each, model.edf, strict=True):
        if each.smooth.term.x is not None and (test := _finer_basis(estimate, model, regression, each)) is not None:
            k = each.span.stop - each.span.start + 2
            failed = (
                f"k={k} is too small: the residuals vary with {each.smooth.term.x.label} in finer detail than the "
                f"basis has, and edf is {edf:.1f} of at most {len(each.columns)}. Refit with k={2 * k}, and see "
                "whether the curve changes."
            )
            findings[f"k of {each.label}"] = Finding(test, "No sign that a larger k would change the curve.", failed)
    return findings | others | {"smooths": _NOTE}


def _at_draw(estimate: Estimate, model: Smoothed) -> Estimate:
    """A point of the model without its prior, at which the penalised coefficients are drawn and then fixed."""
    space, parameters = estimate.optimum.space, model.parameters
    is_coefficient = np.isin(space.kept, model.regression.predictors.coefficients)
    root = ScaledSymmetric(estimate.information[is_coefficient][:, is_coefficient]).inverse_root
    root = root * np.sqrt(model.regression.dispersion)
    theta = estimate.theta + space.basis[:, is_coefficient] @ root @ np.random.default_rng(0).standard_normal(len(root))
    fixed = dict(estimate.fixed)
    for each in model.each:
        labels = parameters.labels[parameters.rows[each.k]][each.smooth.penalised]
        fixed |= dict(zip(labels, theta[each.span].tolist(), strict=True))
    optimum = replace(estimate.optimum, theta=theta)
    return Estimate(model.base, MaximumLikelihood(), estimate.space, optimum, fixed)


@np.errstate(all="ignore")
def _finer_basis(estimate: Estimate, model: Smoothed, regression: Regression, each: Located) -> Test | None:
    """The score test of an even and an odd bump between each two knots, beside the spline without its penalty."""
    predictors, kernel, k = regression.predictors, regression.kernel, each.k
    bumps = _bumps(model.regression, each)

    def partial_sums(rows: Rows, etas: list[Array]) -> tuple[Any, ...]:
        (_, gradient, hessian), added = kernel(rows.y, etas, rows.columns), bumps(rows)

        def products(weights: Floats) -> Floats:
            cross = np.array([predictors.score(rows, weights[k] * column) for column in added])
            own = (added * (weights[k, k] * rows.counts)) @ added.T
            return np.block([[predictors.curvature(rows, weights), cross.T], [cross, own]])

        score = np.append(predictors.score(rows, gradient), added @ (gradient[k] * rows.counts))
        return score, products(-hessian), products(gradient * gradient[:, None])

    size, space = predictors.size, estimate.optimum.space
    score, information, outer = regression.sum(theta := estimate.theta[:size], partial_sums)
    precisions = model.smoothness.precisions[:size].copy()
    precisions[each.span] = _SPANNED**2 * np.abs(information.diagonal()[each.span]).max()
    score[:size] -= precisions * theta
    prior = np.diag(np.pad(precisions, (0, len(score) - size)))
    free = space.basis[:size, np.isin(space.kept, predictors.coefficients)]
    inverse = inverse_within((information + prior)[:size, :size], free)
    efficient = np.hstack([-information[size:, :size] @ inverse, np.eye(len(score) - size)])
    scale = np.sqrt(np.abs(information.diagonal()[size:]))
    efficient = efficient[scale > 0] / scale[scale > 0, None]
    values, vectors = np.linalg.eigh(np.nan_to_num(efficient @ (information + prior) @ efficient.T))
    if not (kept := values > _SPANNED).any():
        return None
    efficient = (vectors[:, kept] / np.sqrt(values[kept])).T @ efficient
    z, df = efficient @ score / np.sqrt(regression.dispersion), int(kept.sum())
    classical = chi_square_or_f("Score", z @ z, df)
    if model.has_dispersion(estimate.fixed) and z @ z < estimate.df_resid > df:  # the misfit inflates the dispersion
        rest = estimate.df_resid - df
        classical = chi_square_or_f("Score", z @ z * rest / (estimate.df_resid - z @ z), df, rest)

    def robust() -> Test:
        """The scores' own variance, less what the misfit adds to it, since a wrong spread would also reject."""
        variance = outer / regression.dispersion + prior
        ratio = np.trace(efficient @ variance @ efficient.T) / df * max(1 - z @ z / estimate.nobs, 0.01)
        return chi_square_or_f("Score, rescaled", z @ z / ratio, df)

    return confirmed(classical, robust)


def _bumps(regression: Regression, each: Located) -> Callable[[Rows], Floats]:
    """The added columns at a block's rows, (2 x intervals, n)."""
    encoder: Any = regression.data.encoder
    smooth, state, frame_of = each.smooth, encoder.state, frames_of(encoder, regression.source.rows)
    spline = state[smooth.term.penalised[0]]

    def columns(rows: Rows) -> Floats:
        x, multipliers = placed(smooth, frame_of(rows), state)
        x, piece = spline.located(x)
        piece = piece.clip(1, len(spline.knots) - 1).astype(np.intp) - 1
        u = ((x - spline.knots[piece]) / np.diff(spline.knots)[piece]).clip(0, 1)
        even = (u * (1 - u)) ** 2 * multipliers * (piece == np.arange(len(spline.knots) - 1)[:, None])
        return np.vstack([even, even * (2 * u - 1)])

    return columns
