"""Covariances, correlations, rows that are simplices, and labelled starts in `lr.mle`, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy.stats import multivariate_normal
from numpy.testing import assert_allclose
from scipy import optimize, stats

import likreg as lr
from likreg.likelihood.tied import Correlation, Covariance

N = 60
Y = np.random.default_rng(0).normal(size=(N, 3)) @ np.triu(np.ones((3, 3))) * [1.0, 1e3, 1e-2]
S = Y.T @ Y / N
COUNTS = np.array([[30.0, 8, 2], [5, 50, 9]])


def normal(p, y):
    return multivariate_normal.logpdf(y, jnp.zeros(3), p["S"])


def normal_fit(start=np.eye(3), domain="covariance", y=Y, **options):  # noqa: B008
    return lr.mle(normal, {"S": start}, y, constraints={"S": domain}, **options)


def transitions(start=np.full((2, 3), 1 / 3), **options):  # noqa: B008
    return lr.mle(
        lambda p, n: jnp.sum(n * jnp.log(p["P"])), {"P": start}, COUNTS, constraints={"P": "simplex"}, **options
    )


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from([Correlation, Covariance]), st.integers(2, 5), st.integers(0, 1000))
def test_coordinates_and_matrices_correspond(kind, order, seed):
    segment = kind([str(k) for k in range(order**2)])
    theta = np.random.default_rng(seed).normal(size=segment.size) * 2
    values, (rows, targets) = segment.natural(theta), segment.equalities()
    assert np.linalg.eigvalsh(values.reshape(order, order)).min() > 0
    assert_allclose(rows @ values, targets, atol=1e-14)
    assert_allclose(segment.working(values), theta, atol=1e-7)
    assert_allclose(segment.jacobian(theta), optimize.approx_fprime(theta, segment.natural), 1e-4, 1e-5)


def test_a_covariance_has_wisharts_errors():
    fit = normal_fit()
    assert fit.n_params == 6 and list(fit.params.index[:4]) == ["S[0,0]", "S[0,1]", "S[0,2]", "S[1,0]"]
    assert_allclose(fit.params, S.ravel(), 1e-8)
    assert_allclose(fit.se, np.sqrt((S**2 + np.outer(S.diagonal(), S.diagonal())) / N).ravel(), 1e-7)
    r = S[1, 2] / np.sqrt(S[1, 1] * S[2, 2])
    derived = fit.derive(lambda p: p["S"][1, 2] / jnp.sqrt(p["S[1,1]"] * p["S"][2, 2]))
    assert_allclose(derived.iloc[0, :2], [r, (1 - r**2) / np.sqrt(N)], 1e-7)
    test = fit.test("S[1,2] = 0, S[2,1] = 0", "lr")
    assert_allclose([test.df, test.statistic], [1, -N * np.log1p(-(r**2))], 1e-6)
    ratios = fit.confint("profile", params="S[1,1]").iloc[0] / S[1, 1]
    assert_allclose(N * (np.log(ratios) + 1 / ratios - 1), stats.chi2.ppf(0.95, 1), 1e-5)
    assert_allclose(fit.bootstrap(200, seed=1).se, fit.with_cov("HC0").se, 0.2)


def test_fixing_part_of_a_covariance():
    fit = normal_fit(S, fixed={"S[0,1]": 0, "S[2,0]": 0, "S[0,0]": 1e-3})
    assert fit.n_params == 3
    assert_allclose(fit.params, S[1:, 1:].ravel(), 1e-7)
    assert normal_fit(fixed={"S": S}).n_params == 0
    with pytest.raises(lr.DataError, match="fix all of it, or none"):
        normal_fit(fixed={"S[1,2]": 0})
    with pytest.raises(lr.DataError, match="not inside its domain"):
        normal_fit(fixed={"S[1,1]": -1})


def test_a_correlation_matrix():
    z, r = Y / np.sqrt(S.diagonal()), S / np.sqrt(np.outer(S.diagonal(), S.diagonal()))
    fit = normal_fit(domain="correlation", y=z)
    assert fit.n_params == 3 and (fit.se.iloc[::4] == 0).all()
    assert_allclose(fit.params, r.ravel(), 1e-8)
    test = fit.test("S[0,1] = 0, S[0,2] = 0, S[1,2] = 0", "lr")
    assert_allclose([test.df, test.statistic], [3, -N * np.linalg.slogdet(r)[1]], 1e-6)
    ends = fit.confint("profile", params=["S[0,0]", "S[0,1]", "S[1,2]"])
    assert ends.iloc[0].tolist() == [1, 1]
    for label in ends.index[1:]:
        assert_allclose([fit.test(f"{label} = {end}", "lr").p_value for end in ends.loc[label]], 0.05, 1e-4)
    assert normal_fit(domain="correlation", y=z, fixed={"S[0,1]": 0.5}).n_params == 2


def test_each_row_is_a_simplex():
    fit, totals = transitions(), COUNTS.sum(axis=1, keepdims=True)
    shares = COUNTS / totals
    assert fit.n_params == 4
    assert_allclose([fit.params, fit.se], [shares.ravel(), np.sqrt(shares * (1 - shares) / totals).ravel()], 1e-8)
    test = fit.test("P[0,0] = P[1,0], P[0,1] = P[1,1], P[0,2] = P[1,2]", "lr")
    assert_allclose([test.df, test.statistic], [2, stats.chi2_contingency(COUNTS, lambda_=0).statistic], 1e-6)
    held = transitions(fixed={"P[0]": [0.5, 0.3, 0.2]})
    assert held.n_params == 2
    assert_allclose(held.params, shares[1], 1e-8)


@pytest.mark.parametrize(
    ("domain", "start", "message"),
    [
        ("covariance", np.ones((3, 3)), "positive definite"),
        ("covariance", np.eye(3) + np.tri(3, k=-1) / 2, "symmetric"),
        ("covariance", np.zeros((3, 3)), r"S\[0,0\] = 0 is not inside"),
        ("covariance", np.ones(3), "must be square"),
        ("correlation", 2 * np.eye(3), "ones on the diagonal"),
        ("correlation", 1.9 * np.eye(3) - 0.9, "positive definite"),
        ("simplex", np.eye(3) + 0.1, r"S\[0,0\] = 1.1 is not inside"),
        ("simplex", np.full((3, 3), 0.3), "sum to 1"),
    ],
)
def test_a_start_outside_the_domain(domain, start, message):
    with pytest.raises(lr.DataError, match=message):
        normal_fit(start, domain)


def test_a_start_keeps_its_labels():
    ols = lr.ols("Balance ~ Limit + Student", lr.datasets.credit())
    data = {"X": ols.model_matrix().to_numpy(), "y": lr.datasets.credit().Balance}

    def loglik(p, d):
        return lr.dist.normal.logpdf(d["y"], d["X"] @ p["b"], p["sigma"])

    fit = lr.mle(loglik, {"b": ols.coef * 0, "sigma": 100.0}, data, constraints={"sigma": "positive"})
    assert list(fit.params.index) == ["b[Intercept]", "b[Limit]", "b[Student[T.Yes]]", "sigma"]
    assert_allclose(fit.derive(lambda p: p["b"][2] - p["b[Student[T.Yes]]"]).iloc[0, :2], 0)
    assert fit.test("b").df == 3 and fit.test("b[Student[T.Yes]] = 0").p_value < 1e-10
    start = {"b": ols.coef, "sigma": 100.0}
    held = lr.mle(loglik, start, data, constraints={"sigma": "positive"}, fixed={"b": ols.coef[::-1]})
    assert_allclose(held.params["sigma"], fit.params["sigma"])
    assert list(normal_fit(pd.DataFrame(S, list("abc"), list("abc"))).params.index[:2]) == ["S[a,a]", "S[a,b]"]
    scalars = lr.mle(lambda p, y: -((y - p["mu"]) ** 2), pd.Series({"mu": 0.0}), [1.0, 2.0])
    assert scalars.params.to_dict() == {"mu": 1.5}
