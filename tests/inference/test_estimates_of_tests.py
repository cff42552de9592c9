"""The F test of two fits, the parts of a hypothesis, and effects at chosen values and by group."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likreg as lr

REFERENCE = Path(__file__).parent / "reference"
R = json.loads((REFERENCE / "means.json").read_text())
DATA = pd.DataFrame(json.loads((REFERENCE / "anova.json").read_text())["data"])
START = {"k": 1, "r": 0.3}


@pytest.mark.parametrize(
    ("name", "fit", "small", "large"),
    [
        ("f_linear", lambda f: lr.ols(f, DATA), "y ~ I(x + w) + a", "y ~ x + w + a * c"),
        ("f_gamma", lambda f: lr.fit(f, DATA, "gamma", link="log"), "cost ~ x", "cost ~ x + a"),
        ("f_quasi", lambda f: lr.fit(f, DATA, "quasipoisson"), "count ~ x", "count ~ x + a"),
        ("f_curve", lambda f: lr.ols(["cost ~ k * exp(r * x)", *f], DATA, start=START), [], ["k ~ a"]),
    ],
)
def test_the_f_test_of_two_fits_matches_r(name, fit, small, large):
    test = lr.lr_test(fit(small), fit(large), method="f")
    assert_allclose([test.statistic, test.p_value], R[name], 1e-6)


def test_the_f_test_refuses_what_it_cannot_compare():
    small = lr.ols("y ~ x", DATA)
    for one, other, message in [
        (small, lr.ols("y ~ a + b", DATA), "not nested"),
        (small, lr.fit(["y ~ x", "sigma ~ x"], DATA), "method='lr'"),
        (small, lr.ols("y ~ x + a", DATA).with_cov("HC1"), "robust"),
        (lr.fit("count ~ x", DATA, "poisson"), lr.fit("count ~ x + a", DATA, "poisson"), "dispersion"),
    ]:
        with pytest.raises(lr.LikregError, match=message):
            lr.lr_test(one, other, method="f")


def test_each_part_of_a_hypothesis_has_its_estimate():
    fit = lr.fit("y ~ a + x + w", DATA, fixed={"w": 0.1})
    table = fit.test("a, sigma = 2", method="lr").table
    assert table.index.tolist() == ["a[T.q]", "a[T.r]", "sigma = 2"]
    assert_allclose(table.iloc[:2], fit.table().iloc[1:3])
    assert_allclose(table.iloc[2, [0, 1, 4, 5]], fit.table().iloc[-1, [0, 1, 4, 5]])
    robust = fit.with_cov("HC1")
    table = robust.test("x + w = 2 * a[T.q], 1 = x").table
    assert table.index.tolist() == ["x + w - 2*a[T.q]", "x = 1"]
    assert_allclose(table.iloc[0], robust.derive(lambda p: p["x"] + 0.1 - 2 * p["a[T.q]"]).iloc[0])
    assert_allclose(table.iloc[1, [0, 3]], [fit.coef["x"], robust.test("x = 1").p_value])
    assert not hasattr(fit.f_test, "table")


FITS = {
    "counts": lambda data: lr.fit("count ~ a * x + I(x^2) + c", data, "poisson", freq_weights="w"),
    "curve": lambda data: lr.ols(["cost ~ k * exp(r * x)", "k ~ a + c"], data, start=START, freq_weights="w"),
    "mixed": lambda data: lr.fit("count ~ a + x + c + (1 | b)", data, "poisson", freq_weights="w", nodes=1),
}


@pytest.mark.parametrize("kind", FITS)
def test_effects_at_values_and_by_group_are_averages_of_predictions(kind):
    fit = FITS[kind](DATA)

    def mean(rows, **values):
        return np.average(fit.predict(rows.assign(**values), random="average"), weights=rows.w)

    table = fit.effects(["c", "x"], at={"x": [0, 2], "a": "q"}, by="b")
    assert table.index.names == ["b", "x", None] and len(table) == 12
    for (b, x), own in table.estimate.groupby(level=[0, 1]):
        rows = DATA[DATA.b == b].assign(a="q", x=x)
        want = [mean(rows, c="v") - mean(rows, c="u"), (mean(rows, x=x + 1e-5) - mean(rows, x=x - 1e-5)) / 2e-5]
        assert_allclose(own, want, 1e-6)
    assert_allclose(fit.effects("a"), fit.effects().loc[["a[T.q]", "a[T.r]"]])


def test_a_simple_slope_has_the_error_of_its_combination():
    for data in (DATA, dd.from_pandas(DATA.sort_values("c", ignore_index=True), 3)):
        fit = lr.ols("y ~ c * x", data)
        want = [fit.table().loc["x"], fit.test("x + c[T.v]:x").table.iloc[0]]
        assert_allclose(fit.effects("x", by="c"), want)
        assert_allclose(fit.effects("x", at={"c": ["u", "v"]}), want)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": 0.9}, "level=0.9"),
        ({"variables": "X"}, "Did you mean 'x'"),
        ({"at": {"c": "z"}}, "level of c"),
        ({"at": {"c": "u"}, "by": "c"}, "in at= and in by="),
        ({"by": "nothing"}, "no column"),
        ({"at": {"x": range(2000)}}, "limit"),
    ],
)
def test_bad_options_of_effects(options, message):
    with pytest.raises(lr.DataError, match=message):
        lr.ols("y ~ c * x", DATA).effects(**options)
