"""cut() and sum contrasts in whole fits. Their columns are set against R's in test_formula_coding.py."""

import numpy as np
import pandas as pd
import pytest

import likreg as lr

CREDIT = lr.datasets.credit()


def test_equal_intervals_are_learnt_and_named_as_in_r():
    fit = lr.ols("Balance ~ 0 + cut(Limit, 4)", CREDIT)
    names = ["(842,4.12e+03]", "(4.12e+03,7.38e+03]", "(7.38e+03,1.06e+04]", "(1.06e+04,1.39e+04]"]
    assert fit.coef.index.tolist() == [f"cut(Limit, 4)[{name}]" for name in names]
    np.testing.assert_allclose(fit.coef, CREDIT.groupby(pd.cut(CREDIT.Limit, 4)).Balance.mean())
    np.testing.assert_allclose(fit.predict({"Limit": [5000, None]}), [fit.coef.iloc[1], np.nan])


def test_close_breaks_get_more_digits():
    data = {"y": [1.0, 2, 3, 5], "x": [0, 0.12341, 1, 1e5]}
    fit = lr.ols("y ~ 0 + cut(x, c(-Inf, 0.12341, 0.12342, 1e5), right=FALSE, include.lowest=TRUE)", data)
    names = [label.partition(")[")[2][:-1] for label in fit.coef.index]
    assert names == ["[-Inf,0.12341)", "[0.12341,0.12342)", "[0.12342,1e+05]"]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("cut(Age, c(23, 50, 100))", r"no interval for the value in row \d+.*include.lowest"),
        ("cut(Age, c(0, 50, 50, 100))", "different numbers"),
        ("cut(Age, 1)", "whole number from 2"),
        ("cut(Age, 3, labels=c('a', 'b'))", "each of the 3 intervals"),
        ("cut(Age, seq(0, 100, -5))", "steps must lead"),
        ("cut(Age, Limit)", "must be a constant"),
        ("cut(Student, 2)", "must be numeric"),
        ("C(Ethnicity, helmert)", "'sum', 'treatment'"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(lr.DataError, match=message):
        lr.ols(f"Balance ~ {term}", CREDIT)


def test_sum_contrasts_are_departures_from_the_mean_of_the_levels():
    means = CREDIT.groupby("Ethnicity").Balance.mean()
    fit = lr.ols("Balance ~ C(Ethnicity, Sum)", CREDIT)
    assert fit.coef.index[1:].tolist() == [f"C(Ethnicity, Sum)[S.{level}]" for level in means.index[:-1]]
    np.testing.assert_allclose(fit.coef, [means.mean(), *(means - means.mean())[:-1]])


@pytest.mark.parametrize("right", ["{a} * {b} * Limit", "{a} / {b}", "{a} * Married * {b}"])
def test_contrasts_change_no_test_or_effect(right):
    plain = lr.ols("Balance ~ " + right.format(a="Ethnicity", b="Student"), CREDIT)
    summed = lr.ols("Balance ~ " + right.format(a="C(Ethnicity, sum)", b="C(Student, sum)"), CREDIT)
    for kind in (1, 2, 3):
        np.testing.assert_allclose(summed.anova(type=kind).sum_sq, plain.anova(type=kind).sum_sq)
    pd.testing.assert_frame_equal(summed.effects(), plain.effects())


def test_a_sum_coded_factor_can_be_nested_in_clusters():
    data = CREDIT.assign(g=np.arange(400) % 20)
    fits = [lr.ols(f"Balance ~ Limit + {g}", data).with_cov("cluster", by="g") for g in ("C(g)", "C(g, sum)")]
    np.testing.assert_allclose(fits[1].se["Limit"], fits[0].se["Limit"])
