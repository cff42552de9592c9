"""Profiles of functions against closed forms, SciPy and reparametrised models, and profiles on a boundary."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likreg as lr
from likreg.likelihood.user_defined.model import UserDefined

CUT = stats.chi2.ppf(0.95, 1)
ENDS = ["conf_low", "conf_high"]
X = np.linspace(1, 3, 30)
NOISE = np.random.default_rng(0).normal(size=30)


def ends(fit, function):
    return fit.derive(function, method="profile")[ENDS].to_numpy()


@pytest.mark.parametrize(("slope", "level", "n_infinite"), [(3.0, 1, 0), (0.1, 1, 1), (1e-3, 1, 1), (-0.1, 0.1, 2)])
def test_fiellers_problem(slope, level, n_infinite):
    y = level + slope * (X - 2) + NOISE - np.polyval(np.polyfit(X, NOISE, 1), X)
    fit = lr.ols("y ~ x", {"y": y, "x": X})
    low, high = ends(fit, lambda p: -p["Intercept"] / p["x"])[0]
    (a, b), v = fit.coef, fit.vcov.to_numpy() * 28 * np.expm1(CUT / 30)
    roots = np.roots([b**2 - v[1, 1], 2 * (a * b - v[0, 1]), a**2 - v[0, 0]])
    roots = np.sort([-np.inf, np.inf, *roots[np.isreal(roots)].real])
    assert np.isinf([low, high]).sum() == n_infinite
    assert_allclose([low, high], [roots[roots < -a / b][-1], roots[roots > -a / b][0]], 1e-6)


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda d: lr.fit("count ~ x", d, "quasipoisson", freq_weights="n"),
        lambda d: lr.fit("count ~ x", d, "negative_binomial"),
        lambda d: lr.fit("even ~ x", d, "negative_binomial"),  # theta = inf
        lambda d: lr.fit("high ~ x", d, "binomial", firth=True),
        lambda d: lr.fit("high ~ x", d, "binomial", link="log"),  # a probability of one
        lambda d: lr.fit("high ~ x + first", d, "binomial"),  # separation
        lambda d: lr.fit("count ~ x + I(2 * x)", d, "poisson", fixed={"Intercept": 0.5}),
        lambda d: lr.ols("count ~ a * x^b", d, start={"a": 1, "b": 1}),
    ],
)
def test_a_monotone_function_has_the_transformed_interval(make):
    count = np.random.default_rng(1).negative_binomial(3, 1 / (1 + X))
    data = {"x": X, "count": count, "even": X.round(), "high": X + NOISE / 2 > 2, "n": 1 + count % 2}
    fit = make(pd.DataFrame(data).assign(first=np.arange(30) < 4))
    got = ends(fit, lambda p: jnp.array([3 * p[k] + jnp.arctan(p[k]) for k in fit.params.index]))
    want = fit.confint("profile").to_numpy()
    assert_allclose(got, 3 * want + np.arctan(want), 1e-4, 1e-6)


def test_a_function_whose_range_ends():
    with pytest.warns(lr.LikregWarning, match="theta = inf"):
        fit = lr.fit("y ~ 1", {"y": X.round()}, "negative_binomial")
    assert_allclose(ends(fit, lambda p: 1 / p["theta"])[0], 1 / fit.confint("profile").loc["theta"].iloc[::-1], 1e-5)
    fit = lr.ols("y ~ 1", {"y": NOISE})
    got = ends(fit, lambda p: {"square": p["Intercept"] ** 2, "constant": 2.0})
    assert_allclose(got, [[0, (fit.confint("profile").iloc[0] ** 2).max()], [2, 2]], 1e-6, 1e-7)


def test_an_ed50_and_odds_ratios():
    data = {"x": X, "y": X + NOISE / 2 > 2}
    fit = lr.fit("y ~ x", data, "binomial")
    for end in ends(fit, lambda p: -p["Intercept"] / p["x"])[0]:
        assert_allclose(2 * (fit.loglik - lr.fit(f"y ~ 0 + I(x - {end})", data, "binomial").loglik), CUT, 1e-5)
    table = fit.table(0.9, True, method="profile")
    assert_allclose(table[ENDS], np.exp(fit.confint("profile", 0.9)))
    assert_allclose(table.iloc[:, :4], fit.table(exp=True).iloc[:, :4])
    with pytest.raises(lr.LikregError, match="robust covariance"):
        fit.with_cov("HC0").derive(lambda p: p["x"], method="profile")


def test_an_ed50_under_separation():
    data = {"x": [0, 1, 2, 3, 4, 5, 5, 7, 8, 9], "y": [0] * 6 + [1] * 4}
    with pytest.warns(lr.SeparationWarning):
        fit = lr.fit("y ~ x", data, "binomial")
    ed50, ratio = ends(fit, lambda p: jnp.array([-p["Intercept"] / p["x"], jnp.exp(p["x"])]))
    assert_allclose(ratio, np.exp(fit.confint("profile").loc["x"]), 1e-5)
    for end in ed50:
        assert_allclose(2 * (fit.loglik - lr.fit(f"y ~ 0 + I(x - {end})", data, "binomial").loglik), CUT, 1e-5)


def test_the_return_level_of_the_example(capsys):
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "gev.py"), run_name="__main__")
    assert "100 years" in capsys.readouterr().out
    fit, y = script["fit"](years := script["simulate"]()), years.rain

    def deviance(free, level):
        location = level - stats.genextreme.isf(0.01, -free[1], 0, free[0])
        return 2 * (fit.loglik - stats.genextreme.logpdf(y, -free[1], location, free[0]).sum())

    row = script["return_levels"](fit, "profile").loc["100 years"]
    for level, want in zip(row[["estimate", *ENDS]], [0, CUT, CUT], strict=True):
        least = optimize.minimize(deviance, fit.params.iloc[1:] + [2, 0.1], (level,), "Nelder-Mead", tol=1e-7).fun
        assert_allclose(least, want, atol=1e-4)


def test_a_hidden_markov_model_on_its_boundary(monkeypatch):
    """The states are so far apart that they are known, so each transition probability has a binomial profile."""
    states = np.repeat([0, 1, 2] * 4, 8)
    y = 20.0 * states + np.random.default_rng(0).normal(size=len(states))

    def loglik(p, y):
        def step(before, density):
            after = before * density
            return after / after.sum() @ p["P"], jnp.log(after.sum())

        return jax.lax.scan(step, p["first"], jnp.exp(-((y[:, None] - p["mean"]) ** 2) / 2))[1]

    start = {"mean": [0.0, 20, 40], "P": np.full((3, 3), 1 / 3), "first": np.ones(3) / 3}
    with pytest.warns(lr.LikregWarning, match=r"P\[0,2\] = 0"):
        fit = lr.mle(loglik, start, y, constraints={"P": "simplex", "first": "simplex"})
    calls, evaluate = [], UserDefined.evaluate
    monkeypatch.setattr(UserDefined, "evaluate", lambda *given: calls.append(1) or evaluate(*given))
    got = fit.confint("profile", params=["P[1,0]", "P[1,1]", "P[1,2]"]).to_numpy()
    assert len(calls) < 3000
    first = fit.confint("profile", params=["first[1]", "first[2]"])
    assert_allclose(first, [[0, -np.expm1(-CUT / 2)]] * 2, 1e-5)
    k = np.array([[0], [28], [4]])
    statistics = 2 * (special.rel_entr(k, 32 * got) + special.rel_entr(32 - k, 32 * (1 - got)))
    assert_allclose(statistics, [[0, CUT], [CUT, CUT], [CUT, CUT]], 1e-5)


def test_a_mixtures_profile_keeps_its_labels():
    rng = np.random.default_rng(0)
    y = np.append(rng.normal(0, 1, 34), rng.normal(30, 1, 26))

    def loglik(p, y):
        return jax.scipy.special.logsumexp(jnp.log(p["w"]) - (y[:, None] - p["mean"]) ** 2 / 2, axis=1)

    fit = lr.mle(loglik, {"mean": [5.0, 20], "w": [0.5, 0.5]}, y, constraints={"w": "simplex"}, starts=10)
    got = fit.confint("profile", params="w[0]").to_numpy()[0]
    assert_allclose(2 * (special.rel_entr(34, 60 * got) + special.rel_entr(26, 60 * (1 - got))), CUT, 1e-5)
