"""The normal linear model and the Poisson exercise, against R's figures and closed forms."""

import subprocess
import sys
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr

CREDIT = "Balance ~ Limit + Student"
COUNTS = [5, 0, 1, 1, 0, 3, 2, 3, 4, 1]
both = pytest.mark.parametrize("method", [lr.fit, lr.ols])


@both
def test_credit_matches_r(method):
    fit = method(CREDIT, lr.datasets.credit())
    rows = fit.table().loc[["Intercept", "Limit", "Student[T.Yes]"]]
    assert_allclose(rows.estimate, [-334.7299372, 0.1719538, 404.4036438], rtol=1e-6)
    assert_allclose(rows.std_error, [23.069301674, 0.004330826, 33.279679039], rtol=1e-6)
    assert_allclose(rows.p_value, [1.417949e-38, 2.558391e-140, 4.181612e-29], rtol=1e-5)
    assert_allclose([fit.s2**0.5, fit.r2, fit.r2_adj], [199.6745, 0.8123267, 0.8113813], rtol=1e-6)
    assert (round(fit.f_test.statistic, 4), fit.f_test.df, fit.df_resid) == (859.1893, 2, 397)
    for shown in [
        "-637.77",
        "-116.90",
        "434.24",
        "199.7 on 397",
        "0.8123",
        "0.8114",
        "859.2",
        "t(397)",
        "Student = No",
    ]:
        assert shown in str(fit.summary())


def test_mle_equals_ols_but_the_variances_differ():
    report = lr.mle_vs_ols(CREDIT, lr.datasets.credit())
    assert_allclose(report.table.mle, report.table.ols, rtol=1e-12)
    assert_allclose([report.sigma2_mle, report.s2], 15828346.6199595 / np.array([400, 397]), rtol=1e-12)
    assert_allclose(report.table.se_mle / report.table.se_ols, (397 / 400) ** 0.5, rtol=1e-10)
    assert "39570.867" in str(report) and "<table" in report._repr_html_()


def test_information_is_the_closed_form():
    credit = lr.datasets.credit()
    fit, x = lr.fit(CREDIT, credit), np.column_stack([np.ones(400), credit.Limit, credit.Student == "Yes"])
    variance = fit.params["sigma"] ** 2
    assert_allclose(fit.information.iloc[:3, :3], x.T @ x / variance, rtol=1e-9)
    assert_allclose(fit.information.loc["sigma", "sigma"], 800 / variance, rtol=1e-9)
    assert (fit.score * fit.se).abs().max() < 1e-10
    assert_allclose(fit.with_cov("observed").vcov, np.linalg.inv(fit.information), rtol=1e-8, atol=1e-8)


def test_poisson_exercise():
    loglik = stats.poisson.logpmf(COUNTS, 2).sum()
    fit = lr.mle(
        lambda p, y: lr.dist.poisson.logpdf(y, p["rate"]), {"rate": 1.0}, COUNTS, constraints={"rate": "positive"}
    )
    assert_allclose([fit.params["rate"], fit.se["rate"], fit.loglik], [2, 0.2**0.5, loglik], rtol=1e-10)
    assert_allclose(fit.table().loc["rate", ["conf_low", "conf_high"]], 2 * np.exp([-0.438261, 0.438261]), rtol=1e-6)
    assert np.isnan(fit.table().p_value["rate"])
    fit = lr.fit("y ~ 1", {"y": COUNTS}, family="poisson")
    assert_allclose([fit.coef.iloc[0], fit.se.iloc[0], fit.loglik], [np.log(2), 20**-0.5, loglik], rtol=1e-10)
    assert_allclose(fit.table(exp=True).iloc[0, :2], [2, 0.2**0.5], rtol=1e-10)


@both
def test_a_cubic_in_calendar_year_keeps_its_digits(method):
    year = np.arange(1990, 2021)
    y = np.random.default_rng(0).integers(0, 100, len(year))
    with mpmath.workdps(60):
        x = mpmath.matrix([[int(t) ** k for k in range(4)] for t in year])
        inverse = (x.T * x) ** -1
        coef = inverse * x.T * mpmath.matrix(y.tolist())
        variance = mpmath.norm(x * coef - mpmath.matrix(y.tolist())) ** 2 / (len(y) - 4)
        want = [[float(coef[k]), float(mpmath.sqrt(variance * inverse[k, k]))] for k in range(4)]
    fit = method("y ~ t + I(t^2) + I(t^3)", {"y": y, "t": year})
    assert_allclose(fit.table().iloc[:4, :2], want, rtol=1e-6)


@both
def test_weights_and_offset_match_the_normal_equations(method):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=40), "o": rng.normal(size=40), "w": rng.integers(0, 4, 40)})
    table["y"] = table.x + table.o + rng.normal(size=40)
    fit, used = method("y ~ x + offset(o)", table, weights="w"), table[table.w > 0]
    root, x = np.sqrt(used.w.to_numpy()), np.column_stack([np.ones(len(used)), used.x])
    coef, [rss], *_ = np.linalg.lstsq(x * root[:, None], (used.y - used.o) * root)
    centred = used.y - used.o - np.average(used.y - used.o, weights=used.w)
    assert_allclose([*fit.coef, fit.rss, fit.r2], [*coef, rss, 1 - rss / (used.w @ centred**2)], rtol=1e-10)
    assert_allclose(fit.loglik, stats.norm.logpdf(used.y, x @ coef + used.o, (rss / len(used)) ** 0.5 / root).sum())


@both
@pytest.mark.parametrize("column", ["a + b", "0 * a", "end - start"])
def test_a_dependent_column_is_named_and_left_out(method, column):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(30, 3)), columns=["y", "a", "b"]).assign(start=rng.integers(1.7e9, 1.8e9, 30))
    table["end"] = table.start + rng.integers(1, 9, 30)
    with pytest.warns(lr.LikregWarning, match="extra"):
        fit = method("y ~ a + b + start + end + extra", table.assign(extra=table.eval(column)))
    assert_allclose(fit.table().drop("extra"), method("y ~ a + b + start + end", table).table(), rtol=1e-5)
    assert fit.table().loc["extra"].isna().all() and fit.df_resid == 25


@pytest.mark.parametrize("y", [[3, 5, 7, 9, 11], [0.1 * k + 1 / 3 for k in range(5)], [2] * 5, [0] * 5])
def test_an_exact_fit_has_least_squares_but_no_mle(y):
    table = {"y": y, "x": range(5)}
    fit = lr.ols("y ~ x", table)
    assert_allclose([*fit.params, *fit.se], [y[0], float(Fraction(y[4] - y[0]) / 4), 0, 0, 0, 0], atol=1e-14)
    assert "Residual standard error" in str(fit.summary())
    with pytest.raises(lr.ConvergenceError, match="exactly"):
        lr.fit("y ~ x", table)


def test_a_column_named_like_a_parameter_keeps_its_name():
    fit = lr.fit("Balance ~ sigma", lr.datasets.credit().rename(columns={"Limit": "sigma"}))
    assert list(fit.params.index) == ["Intercept", "sigma", "(sigma)"]


def test_results_cannot_be_changed():
    fit = lr.fit(CREDIT, lr.datasets.credit())
    params = fit.params
    params.iloc[0] = 0
    assert fit.params.iloc[0] < -300
    for name in ("params", "deviance", "anything"):
        with pytest.raises(AttributeError):
            setattr(fit, name, 0)


def test_labels_stay_text_in_html():
    fit = lr.ols("Balance ~ `<b>`", lr.datasets.credit().rename(columns={"Limit": "<b>"}))
    assert "<b>" not in fit._repr_html_() and "&lt;b&gt;" in fit._repr_html_()


def test_ols_needs_no_jax_and_fit_leaves_its_precision_alone():
    code = f"""
import sys, likreg as lr
print(lr.ols({CREDIT!r}, lr.datasets.credit()).summary())
assert "jax" not in sys.modules
lr.fit({CREDIT!r}, lr.datasets.credit())
assert not sys.modules["jax"].config.jax_enable_x64
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"family": "poison"}, "'poisson'"),
        ({"link": "logit"}, "'identity'"),
        ({"fixed": {"sigm": 1}}, "'sigma'"),
        ({"fixed": {"sigma": -1}}, "domain"),
        ({"start": [0, 0]}, "map labels"),
        ({"firth": True}, "binomial and Poisson"),
        ({"family": "beta", "weights": "Cards"}, "freq_weights"),
        ({"family": "gamma"}, r"rows 11 \(0\), 15 \(0\)"),
    ],
)
def test_bad_options_say_what_is_valid(options, phrase):
    with pytest.raises(lr.DataError, match=phrase):
        lr.fit(CREDIT, lr.datasets.credit(), **options)


@pytest.mark.parametrize("n", [2, 4])
def test_an_exact_fit_predicts(n):
    fit = lr.ols("y ~ x", {"x": np.arange(n), "y": 1 + 2 * np.arange(n)})
    np.testing.assert_allclose(fit.predict({"x": [5]}), 11)
    np.testing.assert_allclose(fit.predict_interval({"x": [5]}).estimate, 11)
    np.testing.assert_allclose(fit.effects().estimate, 2)
