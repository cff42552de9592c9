"""Each test of `check()` finds the departure that it names, and is not misled by another."""

import numpy as np
import pandas as pd
import pytest
from check_levels import NAMED, rejections
from scipy import stats

import likreg as lr

# Admitted and rejected, for men and then women, in six departments at Berkeley (Bickel, Hammel and O'Connell, 1975).
BERKELEY = pd.MultiIndex.from_product([list("ABCDEF"), ["m", "f"], ["yes", "no"]], names=["d", "g", "a"]).to_frame()
BERKELEY["k"] = np.ravel(
    [
        [512, 313, 89, 19, 353, 207, 17, 8, 120, 205, 202, 391],
        [138, 279, 131, 244, 53, 138, 94, 299, 22, 351, 24, 317],
    ]
)


@lr.family(mu="positive", mean=lambda mu: mu, variance=lambda mu: mu, discrete=True)
def own_poisson(y, mu):
    return lr.dist.poisson.logpdf(y, mu)


def alarms(fits, test):
    return np.mean([fit.check().table.p_value[test] < 0.05 for fit in fits])


@pytest.mark.parametrize("name", ["normal", "poisson", "grouped_binomial", "ordinal"])
def test_level_with_many_coefficients(name):
    assert rejections(name, "none", 50, 10, 40).max() <= 0.15


@pytest.mark.parametrize(
    ("name", "departure"),
    [
        ("normal", "spread"),
        ("poisson", "curved"),
        ("poisson", "zeros"),
        ("poisson", "serial"),
        ("sparse_poisson", "mixed"),
        ("grouped_binomial", "mixed"),
        ("multinomial", "curved"),
    ],
)
def test_power(name, departure):
    assert rejections(name, departure, 300, 2, 15)[NAMED[departure]] >= 0.6


@pytest.mark.parametrize(
    ("name", "departure"), [("normal", "spread"), ("poisson", "mixed"), ("grouped_binomial", "mixed")]
)
def test_a_wrong_variance_misleads_no_other_test(name, departure):
    rates = rejections(name, departure, 300, 2, 50)
    assert rates.filter(["linearity", "independence", "excess zeros"]).max() <= 0.14


@pytest.mark.parametrize("family", ["poisson", own_poisson])
def test_overdispersion_in_a_table_is_pearsons_test(family):
    fit = lr.fit("k ~ (a + g + d)^2", BERKELEY.reset_index(drop=True), family)
    pearson = stats.chi2.sf((fit.residuals("pearson") ** 2).sum(), 5)
    assert fit.check().table.p_value["overdispersion"] == pytest.approx(pearson, rel=0.3)


def test_overdispersion_in_a_few_large_binomials_is_pearsons_test():
    data = BERKELEY.k.unstack("a").reset_index()
    fit = lr.fit("cbind(yes, no) ~ g + d", data, "binomial")
    pearson = stats.chi2.sf((fit.residuals("pearson") ** 2).sum(), 5)
    assert fit.check().table.p_value["overdispersion"] == pytest.approx(pearson, rel=0.3)
    assert "overdispersion" not in lr.fit("cbind(yes, no) ~ g * d", data, "binomial").check().table.index


def test_single_trials_have_no_overdispersion():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200), "y": rng.integers(2, size=200), "m": np.ones(200)}
    assert "overdispersion" not in lr.fit("y ~ x", data, "binomial", weights="m").check().table.index


@pytest.mark.parametrize("test", ["independence", "constant variance"])
def test_a_coefficient_for_each_small_group_raises_no_alarm(test):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    samples = ({"g": g, "x": rng.normal(size=90), "y": rng.normal(size=90)} for _ in range(40))
    assert alarms((lr.ols("y ~ x + factor(g)", data) for data in samples), test) <= 0.15


def test_an_exact_parabola_is_curved_in_eleven_rows():
    x = np.arange(4.0, 15)
    assert (
        lr.ols("y ~ x", {"x": x, "y": np.round(-6 + 2.78 * x - 0.127 * x**2, 2)}).check().table.p_value.iloc[0] < 1e-6
    )


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize(
    ("formula", "family", "keys"),
    [
        ("y ~ x", "normal", ["y"]),
        ("y ~ x", "normal", ["g", "y"]),
        ("y ~ x + factor(g)", "normal", ["g", "y"]),
        ("y ~ factor(g)", "normal", ["g", "y"]),
        ("y ~ 1", "normal", ["y"]),
        ("k ~ x", "poisson", ["k", "x"]),
        ("k ~ x", "poisson", ["g", "k"]),
        ("b ~ x", "binomial", ["b"]),
        ("b ~ x + factor(g)", "binomial", ["g", "b"]),
    ],
)
def test_rows_sorted_by_the_response_are_not_called_dependent(formula, family, keys, ascending):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=300), rng.integers(10, size=300)
    y = x + g / 10 + rng.normal(size=300)
    data = pd.DataFrame({"x": x, "g": g, "y": y, "k": rng.poisson(np.exp(1 + x / 3)), "b": 1 * (y > 0.5)})
    checks = lr.fit(formula, data.sort_values(keys, ascending=ascending), family).check()
    assert "independence" not in checks.table.index
    assert "sorted by the response" in str(checks) and "HAC" not in str(checks)


@pytest.mark.parametrize("kind", ["growth", "growth on growth", "drift", "panel", "cycle"])
def test_a_series_is_still_called_dependent(kind):
    rng, t = np.random.default_rng(0), np.arange(120.0)
    x, y = {
        "growth": (t, rng.exponential(size=120).cumsum()),
        "growth on growth": (rng.normal(1, 1, 120).cumsum(), rng.exponential(size=120).cumsum()),
        "drift": (rng.normal(size=120), rng.normal(1, 1, 120).cumsum()),
        "panel": (t % 12, rng.exponential(size=(10, 12)).cumsum(axis=1).ravel()),
        "cycle": (rng.normal(size=120), np.sin(t / 5)),
    }[kind]
    assert "HAC" in lr.ols("y ~ x", {"x": x, "y": y}).check().table.reading["independence"]


def test_a_failure_points_to_the_one_that_may_cause_it():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    fit = lr.fit("y ~ x", {"x": x, "y": rng.poisson(np.exp(2 - x**2 / 2 + x))}, "poisson")
    assert "linearity first" in fit.check().table.reading["overdispersion"]


def test_strong_overdispersion_is_no_excess_of_zeros():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    samples = ({"x": x, "y": rng.negative_binomial(1, 1 / (1 + np.exp(1.5 + 0.6 * x)))} for _ in range(40))
    assert alarms((lr.fit("y ~ x", data, "poisson") for data in samples), "excess zeros") <= 0.1


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
def test_an_empty_cell_does_not_hide_overdispersion():
    rng, g = np.random.default_rng(0), np.arange(120) % 4
    data = pd.DataFrame({"g": g, "x": rng.normal(size=120), "y": rng.negative_binomial(3, 0.4, 120) * (g > 0)})
    whole, rest = (lr.fit("y ~ x + factor(g)", rows, "poisson").check().table for rows in (data, data[g > 0]))
    assert whole.statistic["overdispersion"] == pytest.approx(rest.statistic["overdispersion"], rel=1e-4)
