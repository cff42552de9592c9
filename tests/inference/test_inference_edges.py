"""Inference at its edges: exact fits, boundaries, censored counts, and shortcuts."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import likreg as lr
from likreg.families import resolve
from likreg.families.quantiles import quantiles


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    x, z = rng.normal(size=(2, 80))
    columns = {"x": x, "z": z, "w": rng.uniform(0.5, 2, 80), "g": rng.choice(list("abc"), 80)}
    columns |= {"y": 1 + x + rng.normal(size=80), "count": rng.poisson(np.exp(1 + 0.3 * x))}
    return pd.DataFrame(columns).assign(positive=rng.gamma(3, np.exp(0.3 * x)), bound=rng.integers(3, 6, 80))


def test_a_ratio_too_large_for_a_float_is_infinite_without_a_warning(table):
    with warnings.catch_warnings(action="error"):
        ratios = lr.ols("I(1e4 * y) ~ x", table).table(exp=True)
    assert ratios.estimate["x"] == np.inf
    assert np.isfinite(ratios.estimate["sigma"])


@pytest.mark.parametrize(("left", "right"), [(None, 4), (1, None), (1.5, 4.5), (2, "bound")])
def test_expected_information_of_censored_counts(table, left, right):
    fit = lr.fit("count ~ x", table, lr.censored("poisson", left=left, right=right))
    X, mu, y = fit.model_matrix().to_numpy(), fit.predict().to_numpy(), np.arange(60)[:, None]
    chances = stats.poisson.pmf(y, mu)
    under, over = (
        y <= (-1 if left is None else left),
        y >= (table.bound.to_numpy() if right == "bound" else right or 99),
    )
    weights = (chances * (y - mu) ** 2 * ~(under | over)).sum(axis=0)
    for tail in (under, over):
        weights += (chances * (y - mu) * tail).sum(axis=0) ** 2 / np.maximum((chances * tail).sum(axis=0), 1e-300)
    assert_allclose(fit.with_cov("expected").vcov, np.linalg.inv(X.T * weights @ X), rtol=1e-8)


def test_score_test_of_the_linear_model_is_n_times_the_share_explained(table):
    large, small = (lr.ols(formula, table, weights="w") for formula in ("y ~ x + g", "y ~ x"))
    assert_allclose(large.test("g", method="score").statistic, 80 * (1 - large.rss / small.rss))


@pytest.mark.parametrize(
    "name", ["poisson", "binomial", "negative_binomial", "zero_inflated_poisson", "hurdle_poisson"]
)
@pytest.mark.parametrize("guess", [None, 0.0, 1e9, np.nan])
def test_quantiles_of_counts_do_not_depend_on_the_guess(name, guess):
    rng, family = np.random.default_rng(0), resolve(name)
    values = {"mu": 10 ** rng.uniform(-3, 7, 300), "theta": 10 ** rng.uniform(-1, 3, 300), "zero": rng.random(300)}
    if name == "binomial":
        values = {"mu": rng.random(300), "weights": rng.integers(1, 500, 300) * 1.0}
    q = rng.choice([1e-9, 0.025, 0.5, 0.975, 1 - 1e-9], 300)
    with np.errstate(all="ignore"):
        found = quantiles(family, q, values, None if guess is None else np.full(300, guess))
    assert_array_equal(found, family.quantile(q, **values))


def test_rounding_is_no_evidence_in_an_exact_fit(table):
    fit = lr.ols("I(x / 3) ~ x + z", table)
    assert (fit.rss, fit.r2, fit.params["sigma"]) == (0, 1, 0)
    assert fit.table().p_value.isna().all()
    assert fit.with_cov("HC1").table().p_value.isna().all()
    assert fit.check().table.empty
    assert "The fit is exact" in str(fit.summary())


def test_residuals_just_above_rounding_are_kept(table):
    fit, plain = lr.ols("I(x + 1e-12 * y) ~ x", table), lr.ols("y ~ x", table)
    assert_allclose(fit.rss, 1e-24 * plain.rss, rtol=1e-3)


def test_a_function_of_a_parameter_at_its_limit_has_no_standard_error(table):
    with pytest.warns(lr.LikregWarning):
        fit = lr.fit("bound ~ x", table, "negative_binomial")
    derived = fit.derive(lambda p: {"alpha": 1 / p["theta"], "slope": p["x"]})
    assert_allclose(derived.estimate, [0, fit.params["x"]])
    assert_allclose(derived.std_error, [np.nan, fit.se["x"]])


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_a_row_whose_mean_is_on_the_edge_has_a_leverage_of_one(family):
    with pytest.warns(lr.LikregWarning):
        fit = lr.fit("y ~ x", {"x": range(12), "y": [0, 0, 0, 1, 0, 3, 4, 3, 7, 6, 9, 12]}, family, link="identity")
    assert fit.influence().cooks_distance.isna().tolist() == [True] + [False] * 11
    with pytest.raises(lr.DataError, match="leverage of one"):
        fit.with_cov("HC3")
