"""Families for overdispersed amounts and counts, and the rarer links, against glmmTMB and glm."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr

R = json.loads((Path(__file__).parent / "reference/overdispersed.json").read_text())
DATA = pd.DataFrame(R["data"])
FORMULAS = {
    "tweedie": "cost ~ x",
    "beta_binomial": "cbind(wins, trials - wins) ~ x",
    "hurdle_negative_binomial": "visits ~ x",
}


@pytest.mark.parametrize("family", FORMULAS)
def test_against_glmmtmb(family):
    fit, want = lr.fit(FORMULAS[family], DATA, family).with_cov("observed"), R[family]
    assert_allclose([*fit.params[:3], *fit.se[:2]], [*want["coef"], want["sigma"], *want["se"]], 1e-4)
    assert fit.loglik == pytest.approx(want["loglik"], rel=1e-9)
    assert fit.params.get("power", R["power"]) == pytest.approx(R["power"], rel=1e-5)
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.05


@pytest.mark.parametrize("link", ["identity", "loglog"])
def test_links_of_the_binomial(link):
    assert_allclose(lr.fit("yes ~ x", DATA, "binomial", link=link).coef, R[link], 1e-6)


def test_rs_names():
    for ours, theirs in [("normal", "gaussian"), ("gamma", "Gamma")]:
        assert lr.fit("trials ~ x", DATA, theirs).params.equals(lr.fit("trials ~ x", DATA, ours).params)


def test_a_beta_binomial_without_overdispersion_is_the_binomial():
    data = DATA.assign(wins=np.round(DATA.trials * (0.4 + 0.2 * DATA.x)))
    with pytest.warns(lr.LikregWarning, match="phi = inf"):
        fit = lr.fit(FORMULAS["beta_binomial"], data, "beta_binomial")
    binomial = lr.fit(FORMULAS["beta_binomial"], data, "binomial")
    assert_allclose([*fit.coef, fit.loglik], [*binomial.coef, binomial.loglik], 1e-7)
    assert lr.lr_test(binomial, fit).p_value == 1


def test_a_tweedie_of_tiny_dispersion_is_its_saddle_point_approximation():
    phi, y = 1e-14, 1 + 2e-7
    assert lr.dist.tweedie.logpdf(y, 1.0, phi, 1.5) == pytest.approx(stats.norm.logpdf(y, 1, phi**0.5), abs=1e-6)


@pytest.mark.parametrize("unit", [1, 1e6, 1e-6])
def test_f_tests_of_a_tweedie_are_those_of_a_glm_with_its_power_in_any_unit(unit):
    table = DATA.assign(cost=DATA.cost * unit)
    small, large = (lr.fit(formula, table, "tweedie") for formula in ("cost ~ 1", "cost ~ x"))
    y, p = table.cost, large.params["power"]

    def deviance(mu):
        return 2 * np.sum(y ** (2 - p) / ((1 - p) * (2 - p)) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p))

    mu = large.predict()
    want = (deviance(y.mean()) - deviance(mu)) / (np.sum((y - mu) ** 2 / mu**p) / (len(y) - 2))
    found = [large.anova().statistic["x"], large.test("x", "f").statistic, lr.lr_test(small, large, "f").statistic]
    assert_allclose(found, want, 1e-6)
    curve = lr.fit("cost ~ a * exp(b * x)", table, "tweedie", start={"a": unit, "b": 0})
    flat = lr.fit("cost ~ a + 0 * x", table, "tweedie", start={"a": unit})
    assert_allclose([curve.test("b = 0", "f").statistic, lr.lr_test(flat, curve, "f").statistic], want, 1e-5)


def test_tweedie_cannot_be_censored():
    with pytest.raises(lr.LikregError, match="cannot be censored"):
        lr.fit("cost ~ x", DATA, lr.censored("tweedie", right=10))


def test_probabilities_of_counts():
    new, counts = {"x": [0.5], "trials": [4], "wins": [0]}, np.arange(6)
    fit = lr.fit("visits ~ x", DATA, "poisson")
    assert_allclose(fit.predict(new, probability=counts).iloc[0], stats.poisson.pmf(counts, fit.predict(new)[0]))
    of_mean, of_zero = fit.predict_interval(new).iloc[0], fit.predict_interval(new, probability=0).iloc[0]
    assert_allclose(of_zero, np.exp(-of_mean.iloc[[0, 2, 1]]), 0.05)

    fit = lr.fit(FORMULAS["beta_binomial"], DATA, "beta_binomial")
    mu, phi = fit.predict(new)[0], fit.params["phi"]
    assert_allclose(
        fit.predict(new, probability=counts).iloc[0], stats.betabinom.pmf(counts, 4, mu * phi, (1 - mu) * phi)
    )

    fit = lr.fit("visits ~ x", DATA, lr.censored("poisson", right=3))
    law = stats.poisson(fit.predict(new)[0])
    assert_allclose(fit.predict(new, probability=counts).iloc[0], [*law.pmf([0, 1, 2]), law.sf(2), 0, 0])


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("normal", {"probability": 0}, "needs a family of counts"),
        ("quasipoisson", {"probability": 0}, "states no distribution"),
        ("poisson", {"probability": 0.5}, "one count or several"),
        ("poisson", {"probability": 0, "quantile": 0.5}, "not both"),
        ("poisson", {"survival": 1, "scale": "link"}, "not both"),
        ("poisson", {"survival": 1, "parameter": "mu"}, "not both"),
        ("poisson", {"survival": 1, "kind": "prediction"}, "leave kind out"),
        ("poisson", {"quantile": 0.5}, "move in jumps"),
    ],
)
def test_what_cannot_be_predicted(family, options, message):
    with pytest.raises(lr.LikregError, match=message):
        lr.fit("visits ~ x", DATA, family).predict_interval(**options)


def test_proportional_odds_is_the_score_test_of_the_wider_model():
    found = lr.fit("grade ~ x", DATA, "ordinal").check().table.loc["proportional odds"]
    wider = lr.fit(["grade ~ x", "cut2 ~ x", "cut3 ~ x"], DATA, "ordinal")
    want = wider.test([f"{label} = 0" for label in wider.params.index if label.endswith(".x")], "score")
    assert (found.statistic, found.df) == (pytest.approx(want.statistic), 2)
    assert "proportional odds" not in wider.check().table.index
