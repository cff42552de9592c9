"""The null model, and what is measured against it: null deviance, R-squared and the F test."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import likreg as lr

# Most of these tests compare two fits, which must not agree by both giving NaN.
assert_allclose = partial(np.testing.assert_allclose, equal_nan=False)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    x, z = rng.normal(size=(2, 80))
    columns = {"x": x, "z": z, "w": rng.uniform(0.5, 2, 80), "g": rng.choice(list("abc"), 80)}
    columns |= {"y": 1 + x + rng.normal(size=80), "count": rng.poisson(np.exp(1 + 0.3 * x))}
    return pd.DataFrame(columns).assign(positive=rng.gamma(3, np.exp(0.3 * x)), bound=rng.integers(3, 6, 80))


@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {"weights": "w"}), ("count", {"family": "poisson"}), ("positive", {"family": "gamma", "link": "log"})],
)
@pytest.mark.parametrize(
    ("fixed", "twin"),
    [({"z": 0.2}, "x + g + offset(0.2 * z)"), ({"Intercept": 0.5}, "0 + x + z + offset(0.5 + 0 * z)")],
)
def test_a_fixed_coefficient_is_an_offset_in_the_null_model(table, response, options, fixed, twin):
    held = lr.fit(f"{response} ~ x + z" + " + g" * ("z" in fixed), table, fixed=fixed, **options)
    offset = lr.fit(f"{response} ~ {twin}", table, **options)
    assert_allclose(held.deviance_table(), offset.deviance_table(), rtol=1e-7)
    if response == "y":
        assert_allclose([held.r2, held.r2_adj, held.f_test.p_value], [offset.r2, offset.r2_adj, offset.f_test.p_value])
        assert_allclose(held.f_test.statistic, held.test(list(held.coef.index.drop("Intercept", "ignore"))).statistic)


def test_a_constant_that_follows_its_dummies_still_centres_r_squared(table):
    X = np.column_stack([pd.get_dummies(table.g).astype(float), table.x, np.ones(80)])
    with pytest.warns(lr.LikregWarning):
        fit = lr.ols(X, table.y)
    twin = lr.ols("y ~ g + x", table)
    assert_allclose([fit.r2, fit.r2_adj, fit.f_test.statistic], [twin.r2, twin.r2_adj, twin.f_test.statistic])


def test_the_null_model_starts_inside_the_domain_of_its_link(table):
    data = table.assign(shift=np.where(table.x > 1.5, -8.0, 0.0), high=(table.x > 1.5) * 1.0)
    null = lr.fit("count ~ offset(shift)", data, "poisson", link="identity", start={"Intercept": 10})
    fit = lr.fit("count ~ high + offset(shift)", data, "poisson", link="identity", start={"Intercept": 3, "high": 10})
    assert_allclose(fit.null_deviance, null.deviance)


def test_adjusted_r_squared_belongs_to_the_linear_model_even_when_saturated():
    assert not hasattr(lr.fit("y ~ g", {"y": [3, 4, 9], "g": list("abc")}, "poisson"), "r2_adj")


def test_a_constant_response_has_nothing_to_explain(table):
    fit = lr.ols("y ~ x", table.assign(y=3.3), weights="w")
    assert np.isnan([fit.r2, fit.r2_adj, fit.f_test.p_value]).all()


@pytest.mark.parametrize(("family", "y"), [("binomial", 0), ("binomial", 1), ("poisson", 0)])
@pytest.mark.parametrize("offset", ["", " + offset(z)"])
def test_the_null_model_fits_a_response_that_is_all_on_one_edge(table, family, y, offset):
    assert lr.fit("y ~ x" + offset, table.assign(y=y), family, firth=True).null_deviance == pytest.approx(0, abs=1e-6)
