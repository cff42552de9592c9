import pickle

import numpy as np
import pandas as pd
import pytest

import likreg as lr

CREDIT = lr.datasets.credit()
SMALL = CREDIT[["Balance", "Limit", "Age", "Student"]].rename(columns={"Balance": "y", "Limit": "a", "Age": "b c"})


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ a", ". ~ . + Student", "y ~ a + Student"),
        ("y ~ a", "~ . + Student + a", "y ~ a + Student"),
        ("y ~ a * Student", ". ~ . - Student:a", "y ~ a + Student"),
        ("y ~ a + Student", ". ~ .^2", "y ~ a + Student + a:Student"),
        ("y ~ a + I(a^2)", ". ~ . - I( a ^ 2 ) - a", "y ~ 1"),
        ("y ~ 1", ". ~ . + `b c` - 1", "y ~ 0 + `b c`"),
        ("y ~ 0 + a", ". ~ . + 1", "y ~ a"),
        ("y ~ . - a", ". ~ . + log(a)", "y ~ `b c` + Student + log(a)"),
        ("y + 1 ~ a + offset(a)", "log(.) ~ . - offset(a)", "log(y + 1) ~ a"),
        ("`b c` ~ (a > 3000)", ". ~ . * Student", "`b c` ~ (a > 3000) + Student + (a > 3000):Student"),
        ("y ~ a", "a ~ y", "a ~ y"),
        ("y ~ a | Student", ". ~ . + `b c`", "y ~ a + `b c` | Student"),
        ("y ~ a | Student", ". ~ . | . - Student", "y ~ a"),
    ],
)
def test_formulas(old, change, new):
    fit = lr.ols(old, SMALL).update(change)
    assert fit.formula == new
    pd.testing.assert_frame_equal(fit.table(), lr.ols(new, SMALL).table())


def test_other_parameters_and_random_effects():
    fit = lr.fit("y ~ a", SMALL).update("sigma ~ . + Student")
    assert fit.formula == ["y ~ a", "sigma ~ Student"]
    assert fit.update(". ~ . + Student").formula == ["y ~ a + Student", "sigma ~ Student"]
    mixed = fit.update([". ~ . + (1 | Student)", "sigma ~ . - Student"], reml=False)
    assert mixed.formula == "y ~ a + (1 | Student)"
    assert mixed.update(". ~ . - a").loglik == lr.fit("y ~ (1 | Student)", SMALL, reml=False).loglik
    assert mixed.update(". ~ . - (1|Student)").formula == "y ~ a"


def test_options_and_the_covariance_stay_unless_replaced():
    weights = CREDIT.Cards.to_numpy(copy=True)
    fit = lr.fit("Age ~ Limit", CREDIT, "gamma", link="log", weights=weights).with_cov("cluster", by="Education")
    weights[:] = 1
    direct = lr.fit("Age ~ Limit + Income", CREDIT, "gamma", link="log", weights="Cards")
    pd.testing.assert_frame_equal(
        fit.update(". ~ . + Income").table(), direct.with_cov("cluster", by="Education").table()
    )
    other = fit.update(family="normal", weights=None, data=CREDIT.head(200))
    np.testing.assert_allclose(other.coef, lr.ols("Age ~ Limit", CREDIT.head(200)).coef)


def test_later_edits_do_not_reach_an_update():
    table = SMALL.copy()
    fit = lr.ols("y ~ a", table)
    table["b c"] = 0
    pd.testing.assert_series_equal(fit.update(". ~ . + `b c`").coef, lr.ols("y ~ a + `b c`", SMALL).coef)


def test_a_curve_keeps_the_starts_that_it_still_needs():
    fit = lr.ols("Rating ~ p + q * Limit^r", CREDIT, start={"p": 0, "q": 0.1, "r": 1})
    assert fit.update(". ~ . + w * Age", start={**fit.coef, "w": 0}).formula == "Rating ~ (p + q * Limit^r) + w * Age"
    assert fit.update(". ~ q * Limit^r").coef.index.tolist() == ["q", "r"]
    assert "q.Student[T.Yes]" in fit.update("q ~ Student").coef


def test_a_line_can_become_a_curve():
    assert lr.ols("Rating ~ Limit", CREDIT).update(". ~ q * Limit^r", start={"q": 0.1, "r": 1}).coef.size == 2


@pytest.mark.parametrize("term", ["A", "poly(a, 3)", "a:Student", "(1 | Student)"])
def test_only_a_term_that_is_there_can_be_removed(term):
    with pytest.raises(lr.DataError, match=r"not among the terms: poly\(a, 2\) \+ Student"):
        lr.ols("y ~ poly(a, 2) + Student", SMALL).update(f". ~ . - {term}")


def test_chosen_and_pickled_fits():
    chosen = lr.best_subset("y ~ a + Student", SMALL).fit
    assert chosen.update(". ~ . - a").formula == "y ~ Student"
    loaded = pickle.loads(pickle.dumps(lr.ols("y ~ a", SMALL)))
    with pytest.raises(lr.DataError, match="pickle.*data="):
        loaded.update(". ~ . + Student")
    assert loaded.update(". ~ . + Student", data=SMALL).nobs == 400


def test_a_dask_table():
    dd = pytest.importorskip("dask.dataframe")
    fit = lr.ols("y ~ a", dd.from_pandas(SMALL, npartitions=2)).update(". ~ . + Student")
    np.testing.assert_allclose(fit.coef, lr.ols("y ~ a + Student", SMALL).coef)


def test_a_matrix_has_no_formula():
    fit = lr.ols(np.eye(5)[:, :2], np.arange(5.0))
    assert not hasattr(fit, "formula")
    with pytest.raises(lr.DataError, match="formula and a table"):
        fit.update(". ~ . + x")
