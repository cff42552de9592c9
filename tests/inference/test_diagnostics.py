"""Residuals, influence, checks and the design's matrices, against R and closed forms."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr

R = json.loads((Path(__file__).parent / "reference" / "diagnostics.json").read_text())
CREDIT = lr.datasets.credit()
LINEAR = "Balance ~ Limit + Income + Ethnicity + Student"
FITS = {
    "linear": lambda: lr.ols(LINEAR, CREDIT),
    "weighted": lambda: lr.fit("Balance ~ Limit + Income + Ethnicity", CREDIT, weights="Cards"),
    "poisson": lambda: lr.fit("Cards ~ Age + Ethnicity + offset(log(Education))", CREDIT, "poisson"),
    "binomial": lambda: lr.fit("cbind(Cards, Education) ~ Age + Ethnicity", CREDIT, "binomial"),
    "gamma": lambda: lr.fit("Limit ~ Income + Ethnicity", CREDIT, "gamma"),
}


@lr.family(mu="positive", mean=lambda mu: mu, variance=lambda mu: mu, discrete=True)
def own_poisson(y, mu):
    return lr.dist.poisson.logpdf(y, mu)


@pytest.mark.parametrize("name", FITS)
def test_against_r(name):
    fit, want = FITS[name](), R[name]
    for kind in ("response", "pearson", "deviance", "standardized", "studentized"):
        assert_allclose(fit.residuals(kind)[:6], want[kind], rtol=1e-6, err_msg=kind)
    assert_allclose(fit.influence()[:6].T, [want["leverage"], want["cooks"]], rtol=1e-6)
    assert_allclose(fit.vif().vif, want["vif"], rtol=1e-6)


@pytest.mark.parametrize("name", FITS)
def test_intervals_against_r(name):
    fit, want = FITS[name](), R[name]
    inverse = {"poisson": np.exp, "binomial": stats.logistic.cdf, "gamma": np.reciprocal}.get(name, np.array)
    reach = stats.norm.ppf(0.975) if name in ("poisson", "binomial") else stats.t.ppf(0.975, fit.df_resid)
    ends = np.sort(inverse(np.array(want["link"])[:, None] + np.outer(want["link_se"], [-reach, reach])))
    assert_allclose(fit.predict_interval(CREDIT[:6])[["conf_low", "conf_high"]], ends, rtol=1e-6)
    if "prediction" in want:
        assert_allclose(fit.predict_interval(CREDIT[:6], "prediction", 0.9), want["prediction"], rtol=1e-7)


@pytest.mark.parametrize("make", [lr.ols, lr.fit])
def test_linear_checks_are_lmtests(make):
    fit = make(LINEAR, CREDIT)
    want = [*R["linear"]["checks"], stats.jarque_bera(fit.residuals())]
    assert_allclose(fit.check().table[["statistic", "p_value"]], want, rtol=1e-6)
    assert "Breusch-Godfrey" in str(fit.check())


def test_reset_in_a_glm_is_raos_test():
    assert FITS["binomial"]().check().table.statistic["linearity"] == pytest.approx(R["binomial"]["reset"], rel=1e-5)


def test_the_count_of_zeros_allows_for_estimation():
    rng = np.random.default_rng(1)
    x = rng.normal(size=500)
    y = rng.poisson(np.exp(0.8 + 0.3 * x)) * (rng.random(500) > 0.2)
    fit = lr.fit("y ~ x", {"x": x, "y": y}, "poisson")
    X, mu = fit.model_matrix().to_numpy(), fit.predict().to_numpy()
    p = np.exp(-mu)
    variance = p @ (1 - p) - (p * mu @ X) @ fit.vcov.to_numpy() @ (p * mu @ X)
    row = fit.check().table.loc["excess zeros"]
    assert row.statistic == pytest.approx(((y == 0) - p).sum() / np.sqrt(variance), rel=1e-6)
    assert "too many" in row.reading


@pytest.mark.parametrize(
    ("family", "draw"),
    [
        ("poisson", lambda rng, x: rng.poisson(np.exp(x - 0.5))),
        ("negative_binomial", lambda rng, x: rng.negative_binomial(1, 1 / (1 + np.exp(1 + x)))),
        ("student_t", lambda rng, x: x + rng.standard_t(3, len(x))),
        (lr.censored("normal", left=0), lambda rng, x: np.maximum(x + rng.normal(size=len(x)), 0)),
    ],
)
@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
def test_checks_seldom_fault_a_true_model(family, draw):
    rng, x = np.random.default_rng(2), np.random.default_rng(3).uniform(-1, 1, 300)
    p = pd.DataFrame([lr.fit("y ~ x", {"x": x, "y": draw(rng, x)}, family).check().table.p_value for _ in range(60)])
    assert p.shape[1] == 4
    assert (p < 0.05).mean().max() <= 0.15


def test_checks_find_what_is_wrong():
    rng = np.random.default_rng(4)
    x = rng.uniform(-1, 1, 600)
    data = {"x": x, "k": rng.negative_binomial(1, 1 / (1 + np.exp(1 + x))), "y": x + 2 * x**2 + rng.standard_t(3, 600)}
    assert lr.fit("k ~ x", data, "poisson").check().table.p_value["overdispersion"] < 1e-4
    assert lr.fit("y ~ x", data, "student_t").check().table.p_value["linearity"] < 1e-4
    walk = lr.ols("y ~ x", {"x": x, "y": rng.normal(size=600).cumsum()})
    assert "HAC" in walk.check().table.reading["independence"]


def test_checks_that_cannot_be_made_are_left_out():
    assert "linearity" not in lr.ols("Balance ~ Ethnicity", CREDIT).check().table.index
    assert list(lr.ols("Balance ~ 1", CREDIT).check().table.index) == ["independence", "normality"]
    assert lr.ols("y ~ x", {"x": [1, 2], "y": [3, 5]}).check().table.empty


@pytest.mark.parametrize(("formula", "family"), [("Balance ~ Limit + Student", "normal"), ("Cards ~ Age", "poisson")])
def test_frequencies_are_repeated_rows(formula, family):
    data = CREDIT[:60].assign(f=np.arange(60) % 3 + 1)
    short, long = (
        lr.fit(formula, data, family, freq_weights="f"),
        lr.fit(formula, data.loc[data.index.repeat(data.f)], family),
    )
    assert_allclose(
        short.residuals("studentized").repeat(data.f), long.residuals("studentized"), rtol=1e-7, equal_nan=False
    )
    assert_allclose(short.influence().loc[data.index.repeat(data.f)], long.influence(), rtol=1e-7, equal_nan=False)
    assert_allclose(
        short.check().table.statistic, long.check().table.statistic.drop("independence"), rtol=1e-6, equal_nan=False
    )
    assert_allclose(short.effects(), long.effects(), rtol=1e-6, equal_nan=False)


def test_a_users_family_has_the_influence_of_its_twin():
    own, built_in = (lr.fit("Cards ~ Age + Student", CREDIT, family) for family in (own_poisson, "poisson"))
    assert_allclose(own.influence(), built_in.influence(), rtol=1e-6)
    assert_allclose(own.residuals("pearson"), built_in.residuals("pearson"), rtol=1e-6)
    with pytest.raises(lr.LikregError, match="cdf="):
        own.residuals("quantile")


def test_quantile_residuals_fall_within_the_jump_and_follow_the_seed():
    fit = FITS["poisson"]()
    shares, poisson = stats.norm.cdf(fit.residuals("quantile", seed=5)), stats.poisson(fit.predict())
    assert ((poisson.cdf(CREDIT.Cards - 1) <= shares) & (shares <= poisson.cdf(CREDIT.Cards))).all()
    assert fit.residuals("quantile", seed=5).equals(fit.residuals("quantile", seed=5))
    assert not fit.residuals("quantile", seed=5).equals(fit.residuals("quantile", seed=6))


def test_quantile_residuals_are_normal_under_censoring():
    rng = np.random.default_rng(6)
    x = rng.normal(size=3000)
    data = {"x": x, "y": np.minimum(x + rng.normal(size=3000), 1)}  # values under the left bound count as on it
    fit = lr.fit("y ~ x", data, lr.censored("normal", left=0, right=1))
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.05


def test_a_far_outlier_has_a_finite_quantile_residual():
    fit = lr.fit("y ~ 1", {"y": [2] * 199 + [60]}, "poisson")
    low, high = stats.norm.isf(stats.poisson.sf([59, 60], fit.predict()[0]))
    assert 10 < low <= fit.residuals("quantile").iloc[-1] <= high


def test_residuals_keep_the_index_of_the_rows_used():
    data = CREDIT[:20].set_axis(list("abcdefghijklmnopqrst")).assign(Age=lambda d: d.Age.mask(d.index == "c"))
    assert list(lr.ols("Balance ~ Age", data).residuals().index) == list(data.index.drop("c"))


def test_a_row_that_fits_itself_has_no_standardized_residual():
    fit = lr.ols("y ~ g", {"y": [1.0, 2, 4, 9], "g": list("aaab")})
    assert fit.residuals("standardized").isna().tolist() == [False, False, False, True]


def test_projection_and_sums_of_squares():
    for fit in (FITS["linear"](), FITS["weighted"]()):
        H = fit.projection_matrix()
        assert_allclose(H @ CREDIT.Balance, fit.predict(), rtol=1e-8)
        assert_allclose(np.diag(H), fit.influence().leverage)
        assert_allclose(fit.model_matrix() @ fit.coef, fit.predict())
    table = FITS["linear"]().deviance_table()
    assert_allclose(table.deviance, [*R["linear"]["sums"], 399 * CREDIT.Balance.var()])
    assert table.df.tolist() == [5, 394, 399]
    with pytest.raises(lr.DataError, match="5,000"):
        lr.ols("balance ~ income", lr.datasets.default()).projection_matrix()


def test_an_aliased_term_is_infinitely_inflated():
    with pytest.warns(lr.LikregWarning):
        fit = lr.ols("Balance ~ Age + Limit + I(2 * Limit)", CREDIT)
    assert np.isinf(fit.vif().vif).tolist() == [False, False, True]


def test_variance_inflation_needs_no_residual_degrees_of_freedom():
    table = pd.DataFrame({"x": [1.0, 2, 4], "z": [0.0, 1, 5], "y": [3.0, 5, 1]})
    with warnings.catch_warnings(action="ignore"):
        fit = lr.ols("y ~ x + z", table)
    assert_allclose(fit.vif().vif, [1 / (1 - table.x.corr(table.z) ** 2)] * 2)
