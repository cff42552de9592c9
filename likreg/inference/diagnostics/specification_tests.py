"""Tests of a regression's assumptions. Each applies wherever the family has the functions that it needs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.inference.diagnostics.conditional_moments import efficient_moments, partialled, quadratic_form, total
from likreg.inference.diagnostics.residuals import residuals_of_block
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.inference.prediction.predict import ByRow
from likreg.inference.wald import Test, chi_square_or_f
from likreg.likelihood.regression.fisher import glm_weights
from likreg.numerics.arrays import Floats

LEVEL = 0.05
_CONSTANT = 1e-10  # of a predictor's mean: with a smaller spread it is constant, and has no curvature to test
_ABSORBED = 1e-6  # of a moment's variance or total: with less left, the estimates have fitted it exactly
_FEW_ZEROS = 5  # with fewer expected, the normal approximation fails, and a Poisson tail bounds the p-value


class Finding(NamedTuple):
    """A test, with its reading if it passes and if it fails."""

    test: Test
    passed: str
    failed: str


def check_assumptions(estimate: Estimate, model: FittedModel) -> pd.DataFrame:
    """A row for each test that suits the model and that its rows can answer."""
    tests = {
        "linearity": _linearity,
        "constant variance": _constant_variance,
        "independence": _independence,
        "normality" if estimate.is_linear else "distribution": _shape,
        "overdispersion": _overdispersion,
        "excess zeros": _excess_zeros,
    }
    rows = {}
    for name, run in tests.items() if estimate.df_resid > 0 and not estimate.is_exact else ():
        with np.errstate(all="ignore"):
            finding = run(estimate, model)
        if finding is not None and np.isfinite((test := finding.test).p_value):
            reading = finding.failed if test.p_value < LEVEL else finding.passed
            rows[name] = test.name, test.statistic, float(test.df), test.p_value, reading
    return pd.DataFrame(list(rows.values()), list(rows), ["test", "statistic", "df", "p_value", "reading"])


def _linearity(estimate: Estimate, model: FittedModel) -> Finding | None:
    """Ramsey's (1969) RESET: a test of the square and cube of each main predictor as added columns."""
    family, theta = model.family, estimate.theta
    main = [k for k, predictor in enumerate(model.predictors.each) if predictor.parameter.main]

    def linear(rows: Rows) -> Floats:
        return np.column_stack([model.predictors.each[k].jvp(rows, theta) for k in main])

    centre = total(estimate, lambda rows: rows.counts @ linear(rows)) / estimate.nobs
    centre *= estimate.likelihood.as_regression("A check").data.designs[0].intercept is not None or not family.intercept
    spread = np.sqrt(total(estimate, lambda rows: rows.counts @ (linear(rows) - centre) ** 2) / estimate.nobs)
    if not (spread > _CONSTANT * np.abs(centre)).any():
        return None

    def powers(rows: Rows) -> Floats:
        z = (linear(rows) - centre) / np.where(spread > 0, spread, 1)
        return np.hstack([z * z, z * z * z])

    if estimate.is_glm and family.variance:
        test = _added_columns(estimate, model, powers)
    else:
        score, variance, raw, _ = efficient_moments(
            estimate,
            lambda rows, gradient: powers(rows) * gradient[main * 2].T,
            lambda rows, hessian: -powers(rows) * hessian[:, main * 2].transpose(0, 2, 1),
        )
        test = chi_square_or_f("RESET", *quadratic_form(score, variance, raw))
    failed = "The relation is curved in a way that the formula misses. Try a transform, a spline or an interaction."
    return Finding(test, "No sign of curvature that the formula misses.", failed) if test.df else None


def _added_columns(estimate: Estimate, model: FittedModel, added: ByRow) -> Test:
    """The score test of added columns in a GLM, by regressing the working residuals; F if it has a dispersion."""
    link = model.family.parameters[0].link

    def weights(rows: Rows) -> Floats:
        return glm_weights(model.family, rows, model.etas(rows))

    def columns(rows: Rows) -> Floats:
        eta = model.etas(rows)[0]
        working = (np.asarray(rows.y) - link.inverse(eta)) / link.slope(eta)
        return np.column_stack([added(rows), np.nan_to_num(working, posinf=0, neginf=0)])

    raw, left = partialled(estimate, columns, weights)
    explained, df = quadratic_form(left[-1, :-1], left[:-1, :-1], raw[:-1, :-1])
    if not estimate.has_dispersion:
        return chi_square_or_f("RESET", explained, df)
    rest = estimate.df_resid - df
    return chi_square_or_f("RESET", explained * rest / np.maximum(left[-1, -1] - explained, 0), df, rest)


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
    raw, left = partialled(estimate, lambda rows: np.column_stack([np.ones(len(rows)), residual(rows) ** 2]))
    by_constant, lacks_constant = quadratic_form(left[0, 1:], left[:1, :1], raw[:1, :1])
    r2 = 1 - (left[1, 1] - by_constant) / (raw[1, 1] - raw[0, 1] ** 2 / raw[0, 0])
    if not (df := estimate.rank + lacks_constant - 1) > 0:
        return None
    others = [p.label for p in model.family.parameters if not p.main]
    remedy = f", or give {others[0]} a formula of its own" if others else ""
    failed = f"The spread changes with the predictors, so the default errors mislead. Use with_cov('HC1'){remedy}."
    test = chi_square_or_f("Breusch-Pagan", estimate.nobs * r2, df)
    return Finding(test, "No sign that the spread departs from the model's.", failed)


def _independence(estimate: Estimate, model: FittedModel) -> Finding | None:
    """The test of Breusch (1978) and Godfrey (1978) at lag one. Rows with frequencies or on Dask have no order."""
    regression, family = estimate.likelihood.as_regression("A check"), model.family
    rows, residual = regression.source.rows, _normal_residuals(estimate, model)
    if residual is None and family.mean and family.variance and not family.levels:
        residual = residuals_of_block(estimate, model, "pearson")
    if residual is None or rows is None or rows.freq is not None:
        return None
    values = regression.per_row(estimate.theta, lambda block, _: residual(block))
    pairs = np.zeros((rows.position[-1] + 1, 2))
    pairs[rows.position[1:], 0], pairs[rows.position, 1] = values[:-1], values
    raw, left = partialled(estimate, lambda block: pairs[block.position])
    test = chi_square_or_f("Breusch-Godfrey", estimate.nobs * left[0, 1] ** 2 / (left[0, 0] * left[1, 1]), 1)
    failed = (
        f"Neighbouring rows' residuals correlate by {raw[0, 1] / raw[1, 1]:.2f}. If the rows are in order of time or "
        "of groups, use with_cov('HAC', lags=...) or with_cov('cluster', by=...)."
    )
    return Finding(test, "No sign that neighbouring rows' residuals correlate.", failed)


def _shape(estimate: Estimate, model: FittedModel) -> Finding | None:
    """Jarque and Bera's (1980) test of the quantile residuals' skewness and kurtosis."""
    if (residual := _normal_residuals(estimate, model)) is None:
        return None

    def powers(rows: Rows) -> Floats:
        return rows.counts @ np.vander(residual(rows), 5, increasing=True)

    _, m1, m2, m3, m4 = total(estimate, powers) / estimate.nobs
    variance = m2 - m1**2
    skewness = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    kurtosis = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3
    test = chi_square_or_f("Jarque-Bera", estimate.nobs * (skewness**2 / 6 + kurtosis**2 / 24), 2)
    subject = "residuals" if estimate.is_linear else "quantile residuals"
    failed = (
        f"The {subject} are not normal: skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}. Prediction intervals "
        "suffer most. Try another family, or a transform of the response."
    )
    return Finding(test, f"No sign that the {subject} are not normal.", failed)


def _is_count(estimate: Estimate, model: FittedModel) -> bool:
    family = model.family
    is_yes_or_no = family.response == "binary" and not estimate.likelihood.as_regression("A check").data.weighted
    return family.discrete and not family.levels and not family.censored_value and not is_yes_or_no


def _overdispersion(estimate: Estimate, model: FittedModel) -> Finding | None:
    """A test that squared Pearson residuals average one. Unlike Pearson's chi-square, it holds for small counts."""
    variance = model.family.variance
    if not (_is_count(estimate, model) and variance and model.family.mean):
        return None
    pearson = residuals_of_block(estimate, model, "pearson")

    def derivatives(rows: Rows, _: Floats) -> Floats:
        return model.gradient(lambda etas: np.log(variance(**model.values(rows, etas))), model.etas(rows))[..., None]

    score, spread, raw, _ = efficient_moments(estimate, lambda rows, _: pearson(rows)[:, None] ** 2 - 1, derivatives)
    if not spread[0, 0] > _ABSORBED * raw[0, 0]:
        return None
    z, ratio = score[0] / np.sqrt(spread[0, 0]), (score[0] + estimate.nobs) / estimate.df_resid
    failed = (
        f"The variance is {ratio:.2f} times the model's, so the default errors are too small. Try a negative binomial "
        "or quasi family, or with_cov('HC1')."
    )
    test = Test("Pearson moment, z", z, np.nan, float(special.ndtr(-z)))
    under = " It is too small for this family, so the default errors are too large." * (1 - test.p_value < LEVEL / 2)
    return Finding(test, f"The variance is {ratio:.2f} times the model's: no sign of overdispersion.{under}", failed)


def _excess_zeros(estimate: Estimate, model: FittedModel) -> Finding | None:
    """A test of the count of zeros against its expectation, allowing for estimation."""
    family, cdf = model.family, model.family.cdf
    if not (_is_count(estimate, model) and cdf and family.span.low >= 0):
        return None

    def p_zero(rows: Rows, etas: list[Floats] | None = None) -> Floats:
        return cdf(np.zeros(len(rows)), **model.values(rows, etas or model.etas(rows)))

    def counts(rows: Rows) -> Floats:
        p = p_zero(rows)
        return rows.counts @ np.column_stack([np.asarray(rows.y) == 0, p, p * (1 - p)])

    seen, expected, binomial = total(estimate, counts)
    score, empirical, _, explained = efficient_moments(
        estimate,
        lambda rows, _: ((np.asarray(rows.y) == 0) - p_zero(rows))[:, None],
        lambda rows, _: model.gradient(lambda etas: p_zero(rows, list(etas)), model.etas(rows))[..., None],
    )
    variance = binomial - explained[0, 0]
    if has_others := len(family.parameters) > 1:  # estimating them may leave so little that this difference is noise
        variance = max(variance, empirical[0, 0])
    if not variance > _ABSORBED * binomial or (has_others and abs(seen - expected) < _ABSORBED * seen):
        return None
    z = score[0] / np.sqrt(variance)
    p_value = float(special.ndtr(-z))
    if expected < _FEW_ZEROS:
        p_value = max(p_value, float(special.gammainc(seen, expected)) if seen else 1.0)
    counted = f"{seen:,.0f} zeros against {expected:,.1f} expected"
    failed = f"{counted}: too many. Try lr.zero_inflated or lr.hurdle, after ruling out overdispersion."
    return Finding(Test("Count of zeros, z", z, np.nan, p_value), f"{counted}: no sign of an excess.", failed)
