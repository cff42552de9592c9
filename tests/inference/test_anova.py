"""Tables of terms, against R's anova, drop1 and car::Anova, and against fits of the smaller models."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likreg as lr

R = json.loads((Path(__file__).parent / "reference" / "anova.json").read_text())
DATA = pd.DataFrame(R["data"])
GAPPY = DATA.query("a != 'p' or b != 'k'")
TERMS = "a * b + a * x"
aliased = pytest.mark.filterwarnings("ignore:No coefficient is estimated")


def relevelled(data):
    return data.assign(**{name: pd.Categorical(data[name], sorted(set(data[name]))[::-1]) for name in "abc"})


def assert_matches(column, want):
    assert_allclose(column[list(want)], list(want.values()), rtol=2e-6, atol=1e-9)


@aliased
@pytest.mark.parametrize("formula", R["sum_sq"])
def test_sums_of_squares_match_r(formula):
    fit = lr.ols(formula, DATA, weights="w")
    for kind, want in enumerate(R["sum_sq"][formula], 1):
        table = fit.anova(type=kind)
        assert_matches(table.sum_sq, want)
        assert_allclose(table.statistic[:-1], (table.sum_sq / table.df)[:-1] / fit.s2)
        assert table.loc["Residuals", ["df", "sum_sq"]].tolist() == [fit.df_resid, fit.rss]
    assert_matches(lr.ols(formula, relevelled(DATA), weights="w").anova(type=3).sum_sq, R["sum_sq"][formula][2])


@aliased
@pytest.mark.parametrize("data", [GAPPY, relevelled(GAPPY)])
def test_an_empty_cell_leaves_what_is_estimable(data):
    fit = lr.ols("y ~ a * b", data, weights="w")
    for kind, want in enumerate(R["empty_cell"], 1):
        assert_matches(fit.anova(type=kind).sum_sq, want)
    assert fit.anova().df.tolist()[:3] == [2, 2, 3] and fit.anova(type=3).df.tolist()[:3] == [1, 1, 3]


@pytest.mark.parametrize(
    ("key", "response", "family", "method", "kinds"),
    [
        ("poisson", "count", "poisson", None, [1, 2, 3]),
        ("gamma", "cost", "gamma", None, [1, 2, 3]),
        ("quasipoisson", "count", "quasipoisson", None, [1, 2, 3]),
        ("score", "count", "poisson", "score", [1]),
        ("wald", "count", "poisson", "wald", [2, 3]),
    ],
)
def test_glms_match_r(key, response, family, method, kinds):
    fit = lr.fit(f"{response} ~ {TERMS}", DATA, family, link="log")
    for kind, want in zip(kinds, R[key], strict=True):
        table = fit.anova(method, kind)
        assert list(table.columns) == ["df", "statistic", "p_value"] and list(table.index) == list(want)
        assert_allclose(table.statistic, list(want.values()), rtol=1e-4 if key == "score" else 1e-5)


def test_a_robust_covariance_gets_wald_tests():
    fit = lr.ols(f"y ~ {TERMS}", DATA).with_cov("HC3")
    for kind, want in zip([2, 3], R["robust"], strict=True):
        assert_matches(fit.anova(type=kind).statistic, want)
    assert "Wald tests of type 2, against F(df, 138)" in repr(fit.anova()) and "HC3" in repr(fit.anova())


def test_the_default_agrees_with_the_table_or_says_why_not():
    linear, gamma = lr.ols("y ~ x + c + a", DATA), lr.fit("cost ~ x + c + a", DATA, "gamma", link="log")
    for fit in (linear, linear.with_cov("HC1"), gamma.with_cov("HC1"), lr.fit("y ~ x + c + a", DATA, fixed={"x": 1})):
        assert fit.anova().p_value["c"] == pytest.approx(fit.table().p_value["c[T.v]"])
        assert not fit.anova().attrs["notes"]
    for fit in (gamma, linear.with_cov("opg")):
        assert "differs from the t of table()" in repr(fit.anova())
        assert fit.anova("wald").p_value["c"] == pytest.approx(fit.table().p_value["c[T.v]"])


def test_it_is_a_data_frame_that_prints_its_method():
    table = lr.ols("y ~ `<b>`", DATA.rename(columns={"x": "<b>"})).anova("lr", 1)
    for same in (table, table.round(2), pickle.loads(pickle.dumps(table))):
        assert isinstance(same, pd.DataFrame) and str(same).startswith("Likelihood ratio tests of type 1")
    assert "Likelihood ratio" in table._repr_html_() and "<b>" not in table._repr_html_()


@lr.family(mu="real", scale="positive")
def logistic(y, mu, scale):
    return -(y - mu) / scale - 2 * jnp.logaddexp(0, -(y - mu) / scale) - jnp.log(scale)


@pytest.mark.parametrize(
    ("response", "family", "others"),
    [("y", logistic, ["scale ~ c"]), ("b", "multinomial", []), ("w", "ordinal", [])],
)
def test_any_family_compares_the_fits_that_it_names(response, family, others):
    def loglik(terms):
        return lr.fit([f"{response} ~ {terms}", *others], DATA, family).loglik

    fit = lr.fit([f"{response} ~ a * c + x", *others], DATA, family)
    assert fit.anova(type=1).statistic["c"] == pytest.approx(2 * (loglik("a + c") - loglik("a")), abs=1e-6)
    assert fit.anova().statistic["a"] == pytest.approx(2 * (loglik("a + c + x") - loglik("c + x")), abs=1e-6)
    other = lr.fit([f"{response} ~ a * c + x", *others], relevelled(DATA), family)
    for method in ("lr", "wald", "score"):
        assert_allclose(fit.anova(method, 3), other.anova(method, 3), rtol=1e-5)


def test_later_formulas_have_an_order_of_their_own():
    fit, small = lr.fit(["y ~ x", "sigma ~ c * a"], DATA), lr.fit(["y ~ x", "sigma ~ c"], DATA)
    assert fit.anova(type=1).statistic["sigma.c"] == pytest.approx(small.anova().statistic["sigma.c"])
    assert fit.anova(type=1).statistic["x"] == pytest.approx(fit.test("x", "lr").statistic)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_fixed_values_frequencies_and_dask(kind):
    want = lr.ols("y ~ a * c + offset(0.5 * x)", DATA.loc[DATA.index.repeat(DATA.w)]).anova(type=kind)
    for data in (DATA, dd.from_pandas(DATA, npartitions=3)):
        table = lr.fit("y ~ x + a * c", data, freq_weights="w", fixed={"x": 0.5}).anova(type=kind)
        assert table.df["x"] == 0 and np.isnan(table.p_value["x"])
        assert_allclose(table.drop("x"), want, rtol=1e-6)


def test_collinear_columns_keep_their_sums_of_squares():
    data = DATA.assign(t=1950 + 10 * DATA.x)
    raw, centred = (lr.ols(f"y ~ {t} + I({t}^2) + I({t}^3)", data).anova(type=1) for t in "tx")
    assert_allclose(raw, centred, rtol=1e-5)


def test_a_term_without_a_test_costs_only_its_row():
    table = lr.ols("y ~ x + a", DATA).with_cov("cluster", by="a").anova()
    assert table.p_value.notna().tolist() == [True, False, False] and "No test of a." in repr(table)
    assert np.isnan(lr.ols("y ~ a", DATA).with_cov("cluster", by="a").anova().p_value["a"])
    from_nothing = lr.fit("cost ~ 0 + a + x", DATA, "gamma").anova(type=1)  # the inverse link has no mean at zero
    assert from_nothing.p_value.notna().tolist() == [False, True] and "could not be fitted" in repr(from_nothing)
    saturated = lr.ols("y ~ a * b", {"y": [1.0, 2.0, 4.0, 9.0], "a": list("ppqq"), "b": list("klkl")}).anova()
    assert_allclose(saturated.sum_sq, [25, 9, 4, 0], atol=1e-9)
    assert saturated.p_value.isna().all() and "exact" in repr(saturated)


def test_bad_arguments_are_refused():
    with pytest.raises(lr.DataError, match="Unknown type 4"):
        lr.ols("y ~ x", DATA).anova(type=4)
    with pytest.raises(lr.LikregError, match="needs a linear model"):
        lr.fit("count ~ x", DATA, "poisson").anova("f")


def test_the_test_of_a_term_inside_an_interaction_says_where_it_holds():
    fit = lr.ols(f"y ~ {TERMS} + c", DATA)
    assert "a is inside a:b, a:x, so this holds at the reference level, b = k, x = 0." in repr(fit.test("a"))
    assert "reference level, a = p" in fit.test("x", "lr").note
    assert not fit.test("b, a:b").note and not fit.test("c").note


def test_an_infinite_coefficient_costs_its_term_only_the_wald_test():
    data = DATA.assign(count=DATA["count"].where(DATA.a != "r", 0))
    with pytest.warns(lr.SeparationWarning):
        fit = lr.fit("count ~ a + x", data, "poisson")
    rest, wald = lr.fit("count ~ a + x", data[data.a != "r"], "poisson"), fit.anova("wald")
    assert np.isnan(wald.p_value["a"]) and "No test of a." in repr(wald)
    for method in ("wald", "lr", "score"):
        assert fit.anova(method).statistic["x"] == pytest.approx(rest.anova(method).statistic["x"], rel=1e-5)
    assert fit.anova().statistic["a"] == pytest.approx(2 * (fit.loglik - lr.fit("count ~ x", data, "poisson").loglik))
