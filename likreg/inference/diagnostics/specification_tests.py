"""Tests of a regression's assumptions. Each applies wherever the family has the functions that it needs."""

from __future__ import annotations

import warnings

import numpy as np

from likreg.design.block import Rows
from likreg.design.matrix import Matrix
from likreg.errors import LikregWarning
from likreg.estimation.estimate import Estimate
from likreg.inference.diagnostics.conditional_moments import efficient_moments, partialled, quadratic_form, total
from likreg.inference.diagnostics.count_tests import count_findings
from likreg.inference.diagnostics.findings import Finding, Findings, confirmed
from likreg.inference.diagnostics.proportional_odds import proportional_odds
from likreg.inference.diagnostics.residuals import residuals_of_block
from likreg.inference.diagnostics.serial_correlation import serial_correlation
from likreg.inference.prediction.fitted_model import FittedModel, fitted_model
from likreg.inference.prediction.predict import ByRow
from likreg.inference.wald import Test, chi_square_or_f
from likreg.likelihood.regression.fisher import glm_weights
from likreg.numerics.arrays import Array, Floats

_CONSTANT = 1e-10  # of a predictor's mean: with a smaller spread it is constant, and has no curvature to test


@np.errstate(all="ignore")
def check_assumptions(estimate: Estimate, model: FittedModel) -> Findings:
    """Each test that suits the model and that its rows can answer."""
    estimate.likelihood.require_unweighted("Each test of check()", "Add terms and test them, or see plot().")
    if estimate.df_resid <= 0 or estimate.is_exact:
        return {}
    estimate = estimate.linearised
    return {
        "linearity": _linearity(estimate, model),
        "constant variance": _constant_variance(estimate, model),
        "independence": _independence(estimate, model),
        "normality" if estimate.is_linear else "distribution": _shape(estimate, model),
        "proportional odds": proportional_odds(estimate),
        **count_findings(estimate, model),
    }


def check_refitted(estimate: Estimate, start: Floats) -> Findings:
    """The checks of a regression whose effects or smooths are held at a draw, once the rest is fitted to those."""
    with warnings.catch_warnings(action="ignore", category=LikregWarning):
        estimate = estimate.estimator.fit(estimate.likelihood, start, estimate.fixed)
    return check_assumptions(estimate, fitted_model(estimate, "A check"))


def jarque_bera(n: float, skewness: Array, kurtosis: Array) -> Test:
    """Jarque and Bera's (1980) test of one variable's skewness and excess kurtosis, or of several independent ones."""
    return chi_square_or_f("Jarque-Bera", n * np.sum(skewness**2 / 6 + kurtosis**2 / 24), 2 * np.size(skewness))


def _linearity(estimate: Estimate, model: FittedModel) -> Finding | None:
    """Ramsey's (1969) RESET: a test of the square and cube of each main predictor as added columns."""
    family, theta = model.family, estimate.theta
    main = [k for k, predictor in enumerate(model.predictors.each) if predictor.parameter.main]

    def linear(rows: Rows) -> Floats:
        each, has_offset = model.predictors.each, rows.offsets[0] is not None
        return np.column_stack([(each[k].jvp if has_offset else each[k].value)(rows, theta) for k in main])

    def summary(rows: Rows) -> Floats:
        values, n = linear(rows), rows.counts.sum()
        mean = rows.counts @ values / (n or 1)
        return np.stack([np.full_like(mean, n), mean, rows.counts @ (values - mean) ** 2])

    def pooled(a: Floats, b: Floats) -> Floats:
        gap, share = b[1] - a[1], b[0] / np.maximum(a[0] + b[0], 1)
        return np.stack([a[0] + b[0], a[1] + share * gap, a[2] + b[2] + a[0] * share * gap**2])

    regression = estimate.likelihood.as_regression("A check")
    n, mean, squares = regression.source.sum(regression.block_function(theta, lambda rows, _: summary(rows)), pooled)
    centre = mean * (regression.data.designs[0].intercept is not None or not family.intercept)
    spread = np.sqrt(squares / n + (mean - centre) ** 2)
    if not (spread > _CONSTANT * np.abs(centre)).any():
        return None

    def powers(rows: Rows) -> Floats:
        z = (linear(rows) - centre) / np.where(spread > 0, spread, 1)
        return np.hstack([z * z, z * z * z])

    def information(rows: Rows, etas: list[Array]) -> Floats:
        hessian = np.asarray(regression.kernel(rows.y, etas, rows.columns, orders=(2,))[0])
        added = powers(rows)
        return -np.einsum("n,nj,nk,jkn->jk", rows.counts, added, added, hessian[np.ix_(main * 2, main * 2)])

    if estimate.is_glm and family.variance:
        test = _added_columns(estimate, model, powers)
    else:
        sums = efficient_moments(
            estimate,
            lambda rows, gradient: powers(rows) * gradient[main * 2].T,
            lambda rows, hessian: -powers(rows) * hessian[:, main * 2].transpose(0, 2, 1),
        )
        variance, raw = sums.variance * estimate.nobs / estimate.df_resid, sums.raw  # fitting shrinks the scores
        if family.levels:  # probabilities fix their own variance, so the information serves, and has more power
            raw = regression.sum(theta, information)
            variance = raw - sums.explained
        test = chi_square_or_f("RESET", *quadratic_form(sums.score, variance, raw))
    failed = "The relation is curved in a way that the formula misses. Try a transform, a spline or an interaction."
    if not (estimate.is_glm or family.levels):
        failed += " In this family a spread that the model has wrong can also cause it."
    passed = "No sign of curvature that the formula misses."
    if test.name != "RESET":
        passed = "The classical test finds curvature, but a wrong variance could explain that. See plot('residuals')."
    return Finding(test, passed, failed) if test.df else None


def _added_columns(estimate: Estimate, model: FittedModel, added: ByRow) -> Test:
    """The score test of added columns in a GLM, by regressing the working residuals; F if it has a dispersion."""
    link = model.family.parameters[0].link

    def weights(rows: Rows) -> Floats:
        return glm_weights(model.family, rows, model.etas(rows))

    def columns(rows: Rows) -> Floats:
        eta = model.etas(rows)[0]
        working = (np.asarray(rows.y) - link.inverse(eta)) / link.slope(eta)
        return np.column_stack([added(rows), np.nan_to_num(working, posinf=0, neginf=0)])

    raw, left, (coefficients, inverse) = partialled(estimate, columns, weights)
    explained, df = quadratic_form(left[-1, :-1], left[:-1, :-1], raw[:-1, :-1])
    rest, regression = estimate.df_resid - df, estimate.likelihood.as_regression("A check")
    test = chi_square_or_f("RESET", explained, df)
    if estimate.has_dispersion:
        test = chi_square_or_f("RESET", explained * rest / np.maximum(left[-1, -1] - explained, 0), df, rest)
    elif model.family.response == "binary" and not regression.data.weighted:
        return test  # the mean of a yes or no fixes its variance

    def robust() -> Test:
        """The stronger of two tests with sandwich variances, each of which errs towards passing.

        Wooldridge's (1991) score test is weak in few rows, and the Wald test with HC3 where a few far rows decide it.
        """
        main, (sizes, directions) = regression.predictors.of_formula(0), np.linalg.eigh(left[:-1, :-1])
        whiten = directions[:, -df:] / np.sqrt(sizes[-df:])
        effects = left[-1, :-1] @ whiten

        def sums(rows: Rows) -> tuple[Floats, Floats, Floats]:
            each = weights(rows)
            own = (columns(rows) - main.jvp(rows, coefficients)) * np.sqrt(each)[:, None]
            new, left_by_fit = own[:, :-1] @ whiten, 1 - each * main.quadratic_forms(rows, inverse)
            share = (new**2).sum(axis=1)
            squares = own[:, -1] ** 2 / left_by_fit, ((own[:, -1] - new @ effects) / (left_by_fit - share)) ** 2
            of_score, of_wald = (Matrix(new).gram(rows.counts * np.nan_to_num(s, posinf=0)) for s in squares)
            return of_score, of_wald, rows.counts @ share**2

        *variances, concentration = total(estimate, sums)
        tests = (
            chi_square_or_f("RESET, robust", quadratic_form(effects, variance, variance)[0], df, denominator)
            for variance, denominator in zip(variances, (np.inf, min(df**2 / float(concentration), rest)), strict=True)
        )
        return min(tests, key=lambda each: each.p_value)

    return confirmed(test, robust)


def _normal_residuals(estimate: Estimate, model: FittedModel) -> ByRow | None:
    """Quantile residuals of a continuous response; None if they need a draw and rows may have frequencies."""
    family, rows = model.family, estimate.likelihood.as_regression("A check").source.rows
    if family.discrete or not family.cdf or (family.atom and (rows is None or rows.freq is not None)):
        return None
    return residuals_of_block(estimate, model, "quantile")


def _constant_variance(estimate: Estimate, model: FittedModel) -> Finding | None:
    """Koenker's (1981) form of the Breusch-Pagan test: n R^2 of the squared residuals on the design."""
    if (residual := _normal_residuals(estimate, model)) is None:
        return None
    raw, left, _ = partialled(estimate, lambda rows: np.column_stack([np.ones(len(rows)), residual(rows) ** 2]))
    by_constant, lacks_constant = quadratic_form(left[0, 1:], left[:1, :1], raw[:1, :1])
    r2 = 1 - (left[1, 1] - by_constant) / (raw[1, 1] - raw[0, 1] ** 2 / raw[0, 0])
    if not (df := estimate.rank + lacks_constant - 1) > 0:
        return None
    others = [p.label for p in model.family.parameters if not p.main]
    remedy = f", or give {others[0]} a formula of its own" if others else ""
    failed = f"The spread changes with the predictors, so the default errors mislead. Use with_cov('HC1'){remedy}."
    if estimate.likelihood.kinks is not None:
        failed = "The spread changes with the predictors. The default errors allow for it; prediction intervals do not."
    # Rows that share a level have residuals of like size, which inflates R^2 by n / (n - levels).
    terms = estimate.likelihood.as_regression("A check").data.designs[0].terms
    levels = min(sum(term.width for term in terms if all(part.levels for part in term.parts)), estimate.rank)
    test = confirmed(
        chi_square_or_f("Breusch-Pagan", estimate.nobs * r2, df),
        lambda: chi_square_or_f("Breusch-Pagan, robust", (estimate.nobs - levels) * r2, df),
    )
    return Finding(test, "No sign that the spread departs from the model's.", failed)


def _independence(estimate: Estimate, model: FittedModel) -> Finding | str | None:
    """A test of serial correlation. Rows with frequencies or on Dask have no order."""
    regression, family = estimate.likelihood.as_regression("A check"), model.family
    rows, residual = regression.source.rows, _normal_residuals(estimate, model)
    if residual is None and family.mean and family.variance and not (family.levels or family.ends):
        residual = residuals_of_block(estimate, model, "pearson")
    if residual is None or rows is None or rows.freq is not None:
        return None
    return serial_correlation(estimate, model, rows, residual)


def _shape(estimate: Estimate, model: FittedModel) -> Finding | None:
    """Whether the quantile residuals are normal."""
    if (residual := _normal_residuals(estimate, model)) is None:
        return None

    def powers(rows: Rows) -> Floats:
        return rows.counts @ np.vander(residual(rows), 5, increasing=True)

    _, m1, m2, m3, m4 = total(estimate, powers) / estimate.nobs
    variance = m2 - m1**2
    skewness = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    kurtosis = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3
    test = jarque_bera(estimate.nobs, skewness, kurtosis)
    subject = "residuals" if estimate.is_linear else "quantile residuals"
    failed = (
        f"The {subject} are not normal: skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}. Prediction intervals "
        "suffer most. Try another family, or a transform of the response."
    )
    return Finding(test, f"No sign that the {subject} are not normal.", failed)
