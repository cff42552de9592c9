"""A user's family with successes and failures, with a response missing by design, and with keyword columns."""

import pickle
import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likreg as lr

HECKMAN = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "heckman.py"))
RNG = np.random.default_rng(0)
X = RNG.normal(size=120)


def counted(y, p, *, weights):
    return lr.dist.binomial.logpdf(y * weights, p, weights)


def test_cbind_in_a_users_family():
    trials = RNG.integers(1, 20, 120)
    data = pd.DataFrame({"x": X, "s": (s := RNG.binomial(trials, special.expit(X))), "f": trials - s})

    def cdf(y, p, weights):
        return stats.binom.cdf(np.rint(y * weights), weights, p)

    own, built_in = (
        lr.fit("cbind(s, f) ~ x", data, f) for f in (lr.family(p="unit", discrete=True, cdf=cdf)(counted), "binomial")
    )
    assert_allclose([*own.se, own.loglik], [*built_in.se, built_in.loglik])
    assert_allclose(own.residuals("quantile"), built_in.residuals("quantile"), 1e-6)
    drawn = own.simulate(2, seed=1) * trials
    assert_allclose(drawn, drawn.round(), atol=1e-9)
    for domain in ("unit", "real"):
        with pytest.raises(lr.DataError, match="keyword-only argument `weights`"):
            lr.fit("cbind(s, f) ~ x", data, lr.family(p=domain)(lambda y, p: y * p))


def test_heckman_against_scipy():
    people = HECKMAN["simulate"]()
    fit, seen = HECKMAN["fit"](people), people.wage.notna()

    def loglik(b):
        index, z = (
            b[2] + b[3] * people.schooling + b[4] * people.children,
            (people.wage - b[0] - b[1] * people.schooling) / b[5],
        )
        working = stats.norm.logpdf(z) - np.log(b[5]) + stats.norm.logcdf((index + b[6] * z) / np.sqrt(1 - b[6] ** 2))
        return np.where(seen, working, stats.norm.logcdf(-index)).sum()

    assert fit.nobs == len(people)
    assert_allclose(fit.loglik, loglik(fit.params.to_numpy()))
    assert_allclose(optimize.approx_fprime(fit.params.to_numpy(), loglik) * fit.se, 0, atol=1e-4)
    assert (fit.residuals().notna() == seen).all()
    assert_allclose(np.isnan(fit.simulate(20, seed=1)).mean(), 1 - seen.mean(), atol=0.02)
    assert_allclose(pickle.loads(pickle.dumps(fit)).with_cov("HC0").se, fit.se, 0.2)
    for table in (people.astype({"wage": "Float64"}), pl.from_pandas(people)):
        assert_allclose(HECKMAN["fit"](table).loglik, fit.loglik)
    smaller = lr.fit(["wage ~ 1", "works ~ schooling + children"], people, HECKMAN["heckman"])
    assert_allclose(lr.lr_test(smaller, fit).statistic, 2 * (fit.loglik - smaller.loglik))


def test_selection_biases_least_squares_but_not_heckmans_estimators():
    errors = HECKMAN["compare"](reps=12)
    assert errors.bias["OLS"] < -0.2 and (errors.bias[["ML", "two-step"]].abs() < 0.05).all()


def test_missing_at_random_splits_into_two_fits():
    @lr.family(
        mu="positive",
        lost="unit",
        support="positive",
        missing=lambda lost: lr.dist.log(lost),
        cdf=lambda y, mu, lost: 1 - jnp.exp(-y / mu),
        start=lambda y: {"mu": y.mean()},
    )
    def exponential(y, mu, lost):
        return lr.dist.log1m(lost) - jnp.log(mu) - jnp.sqrt(y) ** 2 / mu

    y = np.where(np.arange(120) % 4, RNG.exponential(size=120), np.nan)
    x = np.where(np.arange(120) < 4, np.nan, X)
    fit = lr.fit("sqrt(y) ~ x", {"y": y**2, "x": x}, exponential)
    assert fit.nobs == 116
    assert_allclose(fit.params, [*lr.fit("y ~ x", {"y": y, "x": x}, "gamma", link="log").coef, 0.25], 1e-7)
    assert_allclose(lr.fit(np.column_stack([np.ones(120), x]), y, exponential).loglik, fit.loglik)
    assert_allclose(np.isnan(fit.simulate(50, seed=1)).mean(), 0.25, atol=0.02)
    assert fit.bootstrap(5, "parametric", seed=1).failed == 0
    with pytest.raises(lr.DataError, match="not a number in row"):
        lr.fit("log(y) ~ 1", {"y": y - 1}, exponential)
    with pytest.raises(lr.DataError, match="missing in every row"):
        lr.fit("y ~ 1", {"y": y * np.nan}, exponential)
    with pytest.raises(lr.DataError, match="a response in every row"):
        lr.censored(exponential, right=2)


def test_keyword_columns_are_variables():
    def mean(rate, *, time, treated):
        return rate * time**2 * (1 + treated)

    @lr.family(rate="positive", discrete=True, mean=mean)
    def counts(y, rate, *, time, treated, unused):
        return lr.dist.poisson.logpdf(y, mean(rate, time=time, treated=treated))

    data = pd.DataFrame({"x": X, "time": RNG.uniform(1, 3, 120), "treated": RNG.random(120) < 0.5, "unused": X})
    data["y"] = RNG.poisson(mean(np.exp(X / 2), time=data.time, treated=data.treated))
    for terms in ("x", "x + time + treated"):
        fit = lr.fit(f"y ~ {terms}", data, counts)
        same = lr.fit(f"y ~ {terms} + offset(log(time^2 * (1 + treated)))", data, "poisson")
        effects = fit.effects()
        assert sorted(effects.index) == ["time", "treated[T.True]", "x"]
        assert_allclose(effects.iloc[:, :2], same.effects().loc[effects.index].iloc[:, :2], 1e-5)
    fit = lr.fit("y ~ 1", data, counts)
    axes = fit.plot("fit").axes[0]
    assert (axes.get_xlabel(), axes.get_legend().get_title().get_text()) == ("time", "treated")
    times, means = axes.lines[1].get_data()
    assert_allclose(means, mean(np.exp(fit.coef.iloc[0]), time=times, treated=1))
