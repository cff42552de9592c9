"""A likelihood with several maxima gives its highest, and a concave one pays nothing for that."""

import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import stress_nonconcave as nonconcave
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likreg as lr
from likreg.likelihood.regression.model import Regression

quiet = pytest.mark.filterwarnings("ignore::likreg.LikregWarning")


def with_bad_leverage(n, seed=0):
    rng, bad = np.random.default_rng(seed), n // 12
    x = rng.normal(size=n)
    y = 3 * x + rng.normal(size=n) / 2
    x[:bad], y[:bad] = rng.normal(9, 0.5, bad), rng.normal(-6, 0.5, bad)
    return pd.DataFrame({"x": x, "y": y})


def highest(function, *starts):
    return max(-optimize.minimize(lambda p: -function(p), start).fun for start in starts)


@pytest.mark.parametrize("seed", [3, 14, 21, 37, 88, 96, 144, 163])  # the first start alone misses each of these
def test_random_fits_reach_the_best_of_many_scipy_starts(seed):
    assert nonconcave.judge(seed, *nonconcave.reference(seed)) is None


def test_that_check_refuses_a_lower_maximum():
    proper, infinite = nonconcave.reference(14)
    assert "below" in nonconcave.judge(14, proper + 0.01, infinite)


@pytest.mark.parametrize("form", ["plain", "units", "frequencies", "fixed", "scale formula", "large", "dask"])
def test_student_t_leaves_the_least_squares_line(form):
    table = with_bad_leverage(60_000 if form in ("large", "dask") else 72).assign(n=3, z=lambda t: t.index % 2)
    unit = 1e7 if form == "units" else 1
    table["y"] *= unit
    options = {"frequencies": {"freq_weights": "n"}, "fixed": {"fixed": {"df": 4}}}.get(form, {})
    formulas = ["y ~ x", "sigma ~ z"] if form == "scale formula" else "y ~ x"
    fit = lr.fit(formulas, dd.from_pandas(table, 3) if form == "dask" else table, "student_t", **options)
    assert abs(fit.coef["x"] / unit - 3) < 0.25


@pytest.mark.parametrize("alpha", [-1.0, 0.0, 1.0])
def test_an_inflection_point_is_passed_from_any_side(alpha):
    y = np.random.default_rng(0).gamma(6, size=200)
    start = {"xi": y.mean(), "omega": y.std(), "alpha": alpha}  # with alpha = 0, the score is zero here
    fit = lr.mle(lambda p, y: nonconcave.skew_normal(y, **p), start, y, constraints={"omega": "positive"})
    assert_allclose(fit.loglik, highest(lambda p: stats.skewnorm.logpdf(y, *p).sum(), [3, 3, 4]))


def test_a_higher_plateau_is_named():
    def loglik(p, _):
        return jnp.exp(-(p["a"] ** 2)) * (1 + p["a"] / 9) + 3 / (1 + jnp.exp(10 - 2 * p["a"]))

    with pytest.warns(lr.LikregWarning, match="higher by 2 where it levels off"):
        fit = lr.mle(loglik, {"a": -1.0}, starts=40)  # the default four stay on the near hill
    assert abs(fit.params["a"]) < 0.1


@pytest.mark.parametrize("means", [[0.0, 4.0], [4.0, 0.0]])
def test_a_mixture_keeps_its_labels_and_avoids_spikes(means):
    rng = np.random.default_rng(2)
    y = np.concatenate([rng.normal(size=80), rng.normal(2.5, 1, 67), 5 + 1e-7 * np.arange(3)])
    start, domains = {"mu": means, "sigma": [3.0, 3.0], "share": 0.5}, {"sigma": "positive", "share": "unit"}
    fit = lr.mle(nonconcave.mixture, start, y, constraints=domains)
    assert np.sign(fit.params["mu[1]"] - fit.params["mu[0]"]) == np.sign(means[1] - means[0])
    assert fit.params[["sigma[0]", "sigma[1]"]].min() > 0.3
    spike = {"mu": np.array([1, 5]), "sigma": np.array([1.6, 1e-7]), "share": 0.02}
    assert nonconcave.mixture(spike, y).sum() > fit.loglik


@lr.family(mu="positive")
def own_poisson(y, mu):
    return y * jnp.log(mu) - mu


@pytest.mark.parametrize(
    ("family", "link"),
    [("poisson", "sqrt"), ("gamma", "log"), ("normal", None), ("ordinal", None), ("multinomial", None)]
    + [(own_poisson, None)],
)
def test_a_concave_likelihood_is_evaluated_only_along_its_one_path(family, link, monkeypatch):
    rng, points = np.random.default_rng(0), []
    x = rng.normal(size=200)
    evaluate = Regression.evaluate
    monkeypatch.setattr(Regression, "evaluate", lambda self, theta: points.append(theta) or evaluate(self, theta))
    fit = lr.fit("y ~ x", {"x": x, "y": 1 + rng.binomial(2, special.expit(x))}, family, link=link)
    assert len(points) <= 8
    assert_allclose(points[-1], fit._estimate.theta, atol=1e-6)


@quiet
def test_replicates_are_searched_where_their_highest_maximum_is_elsewhere():
    table = with_bad_leverage(48)
    responses = np.array([with_bad_leverage(48).y + np.random.default_rng(k).normal(0, 0.1, 48) for k in range(14)])
    lured = lr.fit("y ~ x", table.assign(y=-0.6 * table.x + np.random.default_rng(0).standard_t(3, 48)), "student_t")
    study = lr.study({"t": lured}, responses, {"x": 3.0})
    assert abs(study.table()["bias"]).max() < 0.2


@pytest.mark.parametrize("seed", [4, 12])
def test_firths_profile_and_test_take_the_highest_ridge(seed):
    y = np.repeat([0, 1], 20)
    x = np.column_stack([np.ones(40), np.random.default_rng(seed).normal(size=(40, 3)) + 2.5 * y[:, None]])

    def penalised(b):
        eta = x @ b
        information = x.T * special.expit(eta) * special.expit(-eta) @ x
        return special.log_expit((2 * y - 1) * eta).sum() + np.linalg.slogdet(information)[1] / 2

    fit = lr.fit(x, y, "binomial", firth=True)
    end, starts = fit.confint("profile", params="x1").iloc[0, 1], np.random.default_rng(0).normal(0, 3, (8, 3))
    fall = penalised(fit.coef) - highest(lambda b: penalised(np.insert(b, 1, end)), *starts + [-9, 3, 3])
    assert_allclose([2 * fall, fit.test(f"x1 = {end}", "lr").statistic], stats.chi2.ppf(0.95, 1), rtol=1e-4)
