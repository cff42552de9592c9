"""Sampling weights, against R's survey package. What assumes a simple random sample is refused."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likreg as lr

R = json.loads((Path(__file__).parent / "reference/survey.json").read_text())
DATA = pd.DataFrame(R["data"])
RESPONSES = {"normal": "y", "binomial": "yes", "poisson": "count", "weibull": "Surv(time, yes)", "ordinal": "grade"}


def weighted(family="normal", data=DATA, weights="w"):
    return lr.fit(f"{RESPONSES[family]} ~ x + a", data, family, sampling_weights=weights)


def assert_as_in_r(fit, name, rtol=1e-7):
    assert_allclose([*fit.coef, *fit.se[fit.coef.index]], np.hstack([R[name]["coef"], R[name]["se"]]), rtol)


@pytest.mark.parametrize("family", RESPONSES)
def test_against_survey(family):
    assert_as_in_r(weighted(family), family, 1e-4 if family == "ordinal" else 1e-6)


def test_least_squares_its_tests_and_clusters():
    assert_as_in_r(fit := lr.ols("y ~ x + a", DATA, sampling_weights="w"), "normal")
    assert_allclose([*fit.table().p_value[:4], fit.anova().p_value["a"]], [*R["p_values"], R["term"]], 1e-6)
    assert_as_in_r(lr.ols("y ~ 1", DATA, sampling_weights="w"), "mean")
    assert_as_in_r(weighted("binomial").with_cov("cluster", by="unit"), "clustered", 1e-6)
    assert "F-statistic" not in str(fit)


def test_every_way_to_give_them():
    for scale in (1e-200, 1e200):
        assert_as_in_r(weighted(weights=DATA.w.to_numpy() * scale), "normal")
    assert_as_in_r(weighted(data=dd.from_pandas(DATA, 3)), "normal")
    assert_as_in_r(lr.fit(weighted().model_matrix(), DATA.y, sampling_weights=DATA.w), "normal")
    assert_as_in_r(lr.fit("y ~ .", DATA[["y", "x", "a", "w"]], sampling_weights="w"), "normal")
    assert_as_in_r(lr.fit("y ~ x", DATA, sampling_weights=DATA.w).update(". ~ . + a"), "normal")
    absent = DATA[:3].assign(w=[0, np.nan, 1e6], x=[0, 0, np.nan])
    assert_as_in_r(weighted(data=pd.concat([DATA, absent])), "normal")


@pytest.mark.parametrize("options", [{"kind": "HC0"}, {"kind": "HC3"}, {"kind": "HAC", "lags": 3}])
def test_sandwiches_are_those_of_weighted_least_squares(options):
    ours, theirs = weighted(), lr.ols("y ~ x + a", DATA, weights="w")
    assert_allclose(ours.with_cov(**options).se[:4], theirs.with_cov(**options).se[:4], 1e-8)
    assert_allclose(ours.influence(), theirs.influence(), 1e-8)


def test_the_bootstrap_draws_rows_alike_and_keeps_their_weights():
    ours, theirs = weighted().bootstrap(200, seed=1), lr.fit("y ~ x + a", DATA, weights="w").bootstrap(200, seed=1)
    assert_allclose(ours.confint(method="bca")[:4], theirs.confint(method="bca")[:4], 1e-6)


def test_effects_average_over_the_population():
    fit = weighted("poisson")
    assert fit.effects().estimate["x"] == pytest.approx(fit.coef["x"] * np.average(fit.predict(), weights=DATA.w))


def test_intervals_cover_under_informative_sampling():
    def draw(rng):
        x, noise = rng.normal(size=(2, 1000))
        chance = 0.1 + 0.4 * (x * noise > 0)
        return pd.DataFrame({"x": x, "y": x + noise, "w": 1 / chance})[rng.random(1000) < chance]

    table = draw(np.random.default_rng(0))
    fits = {"weighted": lr.ols("y ~ x", table, sampling_weights="w"), "plain": lr.ols("y ~ x", table)}
    coverage = lr.study(fits, draw, truth={"x": 1}, reps=300, seed=1).table().coverage
    assert 0.91 < coverage["weighted", "x"] < 0.98
    assert coverage["plain", "x"] < 0.1


@pytest.mark.parametrize(
    "use",
    [
        lambda fit: fit.loglik,
        lambda fit: fit.aic,
        lambda fit: fit.f_test,
        lambda fit: fit.test("x", "lr"),
        lambda fit: fit.test("x", "score"),
        lambda fit: fit.anova("f"),
        lambda fit: fit.confint("profile"),
        lambda fit: fit.confint("exact"),
        lambda fit: fit.with_cov("HC1").confint("profile"),
        lambda fit: fit.with_cov("observed"),
        lambda fit: fit.with_cov("expected"),
        lambda fit: fit.with_cov("opg"),
        lambda fit: fit.simulate(),
        lambda fit: fit.bootstrap(10, "parametric"),
        lambda fit: fit.bootstrap(10, "residual"),
        lambda fit: fit.check(),
        lambda fit: lr.lr_test(lr.fit("y ~ x", DATA), fit),
        lambda fit: lr.lr_test(fit.update(". ~ x"), fit, method="f"),
        lambda fit: fit.update(". ~ . + (1 | unit)"),
        lambda fit: fit.update(reml=True),
        lambda fit: fit.update("yes ~ .", family="binomial", firth=True),
    ],
)
def test_refusals(use):
    with pytest.raises(lr.LikregError, match="these rows have sampling weights"):
        use(weighted())


def test_bad_weights():
    with pytest.raises(lr.DataError, match="sampling_weights is negative or infinite in rows"):
        weighted(weights=DATA.x)
    with pytest.raises(lr.DataError, match="not both"):
        lr.fit("y ~ x", DATA, sampling_weights="w", freq_weights="unit")
