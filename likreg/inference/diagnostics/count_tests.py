"""Tests for counts and grouped proportions: of overdispersion, and of too many zeros."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.inference.diagnostics.conditional_moments import efficient_moments, total
from likreg.inference.diagnostics.findings import LEVEL, Finding, confirmed
from likreg.inference.diagnostics.residuals import residuals_of_block
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.inference.wald import Test
from likreg.numerics.arrays import Array, Floats

_ABSORBED = 1e-6  # of a moment's variance or total: with less left, the estimates have fitted it exactly
_FEW_ZEROS = 5  # with fewer expected, the normal approximation fails, and a Poisson tail bounds the p-value
_SAME_SCORE = 1e-8  # a relative sum of squares between two forms of the score that finite differences can leave
_LEAST_SPREAD = 1e-4  # of the statistic's usual variance: less is the error of differences, as with single trials
_NO_SKEW = 1e8  # degrees of freedom at which a chi-square is normal


class _Dispersion(NamedTuple):
    """What was found of overdispersion.

    Attributes:
        test: The one-sided test.
        ratio: Pearson's statistic over its degrees of freedom.
        mixing: What would explain it: a rate's squared CV, or the correlation between trials. 0 if unknown.
        mixing_error: The standard error of that.
    """

    test: Test
    ratio: float
    mixing: float = 0.0
    mixing_error: float = 0.0


def count_findings(estimate: Estimate, model: FittedModel) -> dict[str, Finding | None]:
    """Both tests, if the response is a count."""
    family = model.family
    is_yes_or_no = family.response == "binary" and not estimate.likelihood.as_regression("A check").data.weighted
    if not family.discrete or family.levels or family.censored_value or family.ends or is_yes_or_no:
        return {}
    dispersion = None
    if family.mean and family.variance:
        dispersion = _by_cumulants(estimate, model) or _by_empirical_moments(estimate, model)
    return {
        "overdispersion": dispersion and _overdispersion(dispersion),
        "excess zeros": _excess_zeros(estimate, model, *(dispersion[2:] if dispersion else (0.0, 0.0))),
    }


def _overdispersion(dispersion: _Dispersion) -> Finding:
    test, found = dispersion.test, f"The variance is {dispersion.ratio:.2f} times the model's"
    failed = (
        f"{found}, so the default errors are too small. Try a negative binomial or quasi family, or with_cov('HC1')."
    )
    is_under = test.statistic < special.ndtri(LEVEL / 2)
    under = " It is too small for this family, so the default errors are too large." if is_under else ""
    return Finding(test, f"{found}: no sign of overdispersion.{under}", failed)


def _moments(model: FittedModel, rows: Rows, etas: list[Floats]) -> Floats:
    """Each row's mean and variance, (n, 2)."""
    values = model.values(rows, etas)
    return np.column_stack([model.family.require(name, "A check")(**values) for name in ("mean", "variance")])


def _trials(rows: Rows) -> Array:
    """What multiplies the response to make it a count."""
    return np.asarray(rows.columns.get("weights", 1.0))


def _by_cumulants(estimate: Estimate, model: FittedModel) -> _Dispersion | None:
    """Farrington's (1996) form of Pearson's statistic, against the chi-square that has its first three cumulants.

    They follow from the variance function in an exponential family of one parameter. Any other family gets None.
    """
    if len(model.family.parameters) > 1:
        return None
    regression = estimate.likelihood.as_regression("A check")
    main, kernel, is_glm = regression.predictors.of_formula(0), regression.kernel, estimate.is_glm
    covariance = estimate.inverse_information

    def sums(rows: Rows) -> Floats:
        def slopes(etas: list[Floats]) -> Floats:
            """Of the mean in the predictor, and of the variance in the mean."""
            of_mean, of_variance = model.gradient(lambda moved: _moments(model, rows, list(moved)), etas)[0].T
            return np.column_stack([of_mean, of_variance / of_mean])

        etas = model.etas(rows)
        (mean, variance), (slope, rise) = _moments(model, rows, etas).T, slopes(etas).T
        bend = model.gradient(lambda moved: slopes(list(moved))[:, 1], etas)[0] / slope
        residual, information = (np.asarray(rows.y) - mean) / np.sqrt(variance), slope**2 / variance
        score = residual * slope / np.sqrt(variance)
        actual = score if is_glm else np.asarray(kernel(rows.y, etas, rows.columns, orders=(1,))[0])[0]
        hat = np.clip(information * main.quadratic_forms(rows, covariance), 0, 1)
        # Small counts say little about dispersion, and at full weight their rare large terms would drown the rest.
        weight, skewness = np.minimum(variance * _trials(rows) ** 2, 1), rise / np.sqrt(variance)
        spread = np.maximum(2 + bend, 0)
        excess = weight * (residual**2 - 1 - skewness * residual + hat * spread / 2)
        by_mixing = weight * (1 - hat) * _mixed(model, rows, mean) / variance
        terms = [
            excess,
            weight**2 * (1 - hat) * spread,
            weight**3 * (1 - hat) * spread * 2 * (skewness**2 + 2 + 2 * bend),
            by_mixing,
            weight**2,
            residual**2,
            (actual - score) ** 2,
            information,
            excess**2,
            -2 * excess * by_mixing,
            by_mixing**2,
        ]
        return np.nan_to_num(terms, posinf=0, neginf=0) @ rows.counts  # a row that is fitted exactly adds nothing

    excess, second, third, by_mixing, scale, pearson, mismatch, information, *squares = total(estimate, sums)
    if mismatch > _SAME_SCORE * information:
        return None
    z = excess / np.sqrt(second) if second > _LEAST_SPREAD * scale else np.nan
    df = min(8 * second**3 / third**2, _NO_SKEW) if third > 0 else _NO_SKEW
    p_value = np.maximum(special.chdtrc(df, np.maximum(df + z * np.sqrt(2 * df), 0)), special.ndtr(-z))
    mixing = excess / by_mixing
    error = np.sqrt(np.polynomial.polynomial.polyval(mixing, squares)) / by_mixing
    return _Dispersion(Test("Pearson, z", z, np.nan, float(p_value)), pearson / estimate.df_resid, mixing, error)


def _mixed(model: FittedModel, rows: Rows, mean: Floats) -> Floats:
    """The variance that a unit of mixing adds, as in the beta-binomial or the negative binomial."""
    return mean * (1 - mean) * (1 - 1 / _trials(rows)) if model.family.response == "binary" else mean**2


def _by_empirical_moments(estimate: Estimate, model: FittedModel) -> _Dispersion | None:
    """A test that squared Pearson residuals average one, with their variance taken from the rows."""
    pearson = residuals_of_block(estimate, model, "pearson")

    def derivatives(rows: Rows, _: Floats) -> Floats:
        return model.gradient(lambda etas: np.log(_moments(model, rows, list(etas))[:, 1:]), model.etas(rows))

    sums = efficient_moments(estimate, lambda rows, _: pearson(rows)[:, None] ** 2 - 1, derivatives)
    if not sums.variance[0, 0] > _ABSORBED * sums.raw[0, 0]:
        return None
    z = (sums.score - sums.bias)[0] / np.sqrt(sums.variance[0, 0])
    test = Test("Pearson moment, z", z, np.nan, float(special.ndtr(-z)))
    return _Dispersion(test, (sums.score[0] + estimate.nobs) / estimate.df_resid)


def _excess_zeros(estimate: Estimate, model: FittedModel, mixing: float, error: float) -> Finding | None:
    """A test of the count of zeros against the model's, and against what overdispersion alone would give."""
    family, cdf = model.family, model.family.cdf
    if not (cdf and family.span.low == 0) or any(p.label == "zero" for p in family.parameters):  # it fits them itself
        return None

    def p_zero(rows: Rows, etas: list[Floats] | None = None) -> Floats:
        return cdf(np.zeros(len(rows)), **model.values(rows, etas or model.etas(rows)))

    def counts(rows: Rows) -> Floats:
        p = p_zero(rows)
        mixed, more = (np.fmax(p, _mixed_p_zero(model, rows, m)) if mixing > 0 else p for m in (mixing, mixing + error))
        return rows.counts @ np.column_stack(
            [np.asarray(rows.y) == 0, p, p * (1 - p), mixed, mixed * (1 - mixed), more]
        )

    seen, expected, binomial, if_mixed, mixed_binomial, if_more = total(estimate, counts)
    sums = efficient_moments(
        estimate,
        lambda rows, _: ((np.asarray(rows.y) == 0) - p_zero(rows))[:, None],
        lambda rows, _: model.gradient(lambda etas: p_zero(rows, list(etas)), model.etas(rows))[..., None],
    )
    variance = binomial - sums.explained[0, 0]
    if has_others := len(family.parameters) > 1:  # estimating them may leave so little that this difference is noise
        variance = max(variance, sums.variance[0, 0])
    if not variance > _ABSORBED * binomial or (has_others and abs(seen - expected) < _ABSORBED * seen):
        return None

    def against(name: str, mean: float, z: float) -> Test:
        few = (float(special.gammainc(seen, mean)) if seen else 1.0) if mean < _FEW_ZEROS else 0.0
        return Test(name, z, np.nan, max(float(special.ndtr(-z)), few))

    test = plain = against("Count of zeros, z", expected, sums.score[0] / np.sqrt(variance))
    counted = f"{seen:,.0f} zeros against {expected:,.1f} expected"
    if mixing > 0:
        z = (seen - if_mixed) / np.sqrt(mixed_binomial + (if_more - if_mixed) ** 2)
        test = confirmed(plain, lambda: against("Count of zeros, robust z", if_mixed, z))
    verdict = "no sign of an excess" if test is plain else f"overdispersion alone would give {if_mixed:,.1f}"
    proviso = "" if mixing else ", after ruling out overdispersion"
    return Finding(test, f"{counted}: {verdict}.", f"{counted}: too many. Try lr.zero_inflated or lr.hurdle{proviso}.")


def _mixed_p_zero(model: FittedModel, rows: Rows, mixing: float) -> Floats:
    """P(Y = 0) in the beta-binomial or negative binomial that has the model's mean and this much more variance."""
    (mean, variance), trials = _moments(model, rows, model.etas(rows)).T, _trials(rows)
    if model.family.response == "binary":
        size = 1 / min(mixing, 0.99) - 1
        a, b = mean * size, (1 - mean) * size
        return np.exp(special.betaln(a, b + trials) - special.betaln(a, b))
    extra = (variance + mixing * mean**2) * trials / mean - 1  # the count's variance over its mean, less one
    return np.exp(-mean * trials * np.log1p(extra) / extra)
