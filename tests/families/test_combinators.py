"""Censoring, truncation and extra zeros, in fits and on users' families."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaincc, gammaln
from scipy import optimize, stats

import likreg as lr
from likreg.families import resolve

X = np.linspace(-1, 1, 300)


def own_poisson(y, mu):
    return y * jnp.log(mu) - mu - gammaln(y + 1)


def assert_is_the_maximum(fit, loglik):
    """Of a log-likelihood that SciPy computes."""
    assert fit.loglik == pytest.approx(loglik(fit.params.to_numpy()), rel=1e-10)
    best = optimize.minimize(lambda z: -loglik(fit.params.to_numpy() + z * fit.se.to_numpy()), np.zeros(len(fit.se)))
    assert np.abs(best.x).max() < 1e-3


DISTRIBUTIONS = {
    "gamma": ("log", [2.0], lambda eta, shape: stats.gamma(shape, scale=np.exp(eta) / shape)),
    "student_t": (None, [1.0, 3.0], lambda eta, sigma, df: stats.t(df, eta, sigma)),
    "beta": (None, [6.0], lambda eta, phi: stats.beta(phi / (1 + np.exp(-eta)), phi / (1 + np.exp(eta)))),
    "negative_binomial": (None, [2.0], lambda eta, theta: stats.nbinom(theta, theta / (theta + np.exp(eta)))),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_censoring_with_an_estimated_shape(name):
    link, others, distribution = DISTRIBUTIONS[name]
    y = distribution(1 + 0.5 * X, *others).rvs(random_state=1)
    left, limit = np.quantile(y, [0.15, 0.8], method="lower")
    right = np.where(np.arange(len(y)) % 2, limit, np.inf)
    fit = lr.fit("y ~ x", {"y": y, "x": X, "top": right}, family=lr.censored(name, left, "top"), link=link)

    def loglik(p):
        d = distribution(p[0] + p[1] * X, *p[2:])
        seen, above = (d.logpmf(y), d.logsf(right - 1)) if hasattr(d, "logpmf") else (d.logpdf(y), d.logsf(right))
        return np.select([y <= left, y >= right], [d.logcdf(left), above], seen).sum()

    assert_is_the_maximum(fit, loglik)


def test_truncated_regression_and_its_predictions():
    y = np.random.default_rng(1).normal(1 + X)
    x, y = X[y > 0], y[y > 0]
    fit = lr.fit("y ~ x", {"y": y, "x": x}, family=lr.truncated("normal", left=0))

    def distribution(p):
        return stats.truncnorm(-(p[0] + p[1] * x) / p[2], np.inf, p[0] + p[1] * x, p[2])

    assert_is_the_maximum(fit, lambda p: distribution(p).logpdf(y).sum())
    np.testing.assert_allclose(fit.predict(), distribution(fit.params.to_numpy()).mean(), rtol=1e-9)
    with pytest.raises(lr.DataError, match="left=0"):
        lr.fit("y ~ 1", {"y": [1.0, 2.0, -1.0]}, family=lr.truncated("normal", left=0))


@pytest.mark.parametrize(
    "combine", [lr.zero_inflated, lr.hurdle, lambda f: lr.censored(f, right=4), lambda f: lr.truncated(f, right=40)]
)
def test_a_users_counts_are_recognised_without_being_declared(combine):
    rng = np.random.default_rng(2)
    data = {"y": rng.poisson(np.exp(1 + X)) * (rng.random(len(X)) < 0.7), "x": X}
    own = lr.family(mu="positive", cdf=lambda y, mu: gammaincc(y + 1, mu))(own_poisson)
    ours, built_in = (lr.fit("y ~ x", data, family=combine(family)) for family in (own, "poisson"))
    np.testing.assert_allclose([*ours.params, *ours.se, ours.loglik], [*built_in.params, *built_in.se, built_in.loglik])


def test_zeros_need_only_a_density():
    own, y = lr.family(mu="positive")(own_poisson), np.arange(4.0)
    for combine in (lr.zero_inflated, lr.hurdle):
        np.testing.assert_allclose(combine(own)(y, 2.0, 0.3), combine("poisson")(y, 2.0, 0.3), rtol=1e-13)
    exponential = lr.family(mu="positive")(lambda y, mu: -y / mu - jnp.log(mu))
    np.testing.assert_allclose(np.exp(lr.zero_inflated(exponential)(y[:2], 1.0, 0.3)), [0.3, 0.7 / np.e])
    with pytest.raises(lr.DataError, match="discrete=True"):
        lr.hurdle(lr.family(mu="positive")(lambda y, mu: y * jnp.log(mu) - mu))
    with pytest.raises(lr.LikregError, match="add cdf="):
        lr.censored(own, right=3)


@pytest.mark.parametrize(
    ("family", "y"),
    [
        (lr.censored("gamma", left=0.5, right="top"), [-3, 0, 1, 9]),
        (lr.censored("normal", left=0, right="top"), [-np.inf, 0, 1, 9]),
        (lr.truncated("normal", left=0, right="top"), [0.1, 0.5, 1, 1.5]),
        (lr.hurdle("gamma"), [0, 0, 1, 9]),
        (lr.zero_inflated("poisson"), [0, 0, 1, 9]),
    ],
    ids=str,
)
def test_an_unused_branch_leaves_no_nan_even_in_reverse_mode(family, y):
    columns = {"bound top": np.array([2, np.inf, np.inf, 2])}
    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(lambda p: family(np.array(y, float), *p, **columns).sum()))
        assert np.isfinite(gradient(np.full(len(family.parameters), 0.6))).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lr.censored("normal"), "left=, right= or both"),
        (lambda: lr.censored("normal", 2, 1), "left < right"),
        (lambda: lr.truncated("normal", np.nan), "number or the name of a column"),
        (lambda: lr.truncated("normal", np.zeros(3)), "number or the name of a column"),
        (lambda: lr.hurdle("quasipoisson"), "needs a distribution"),
        (lambda: lr.censored("ordinal", 0), "categories"),
        (lambda: lr.hurdle("hurdle_poisson"), "already uses"),
        (lambda: lr.fit("y ~ 1", {"y": [0, 1, 2]}, family=lr.censored("gamma", 0)), "can be reached"),
        (lambda: lr.fit("y ~ 1", {"y": [0, 1, 2]}, family="hurdle_poisson", weights=[1, 2, 3]), "weights"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(lr.DataError, match=message):
        make()


def test_a_response_beyond_its_bound_is_recorded_at_it():
    tobit = lr.censored("normal", left=0, right=3)
    assert tobit.censored_value(np.array([-1.0, 1.0, 4.0])).tolist() == [0, 1, 3]
    np.testing.assert_array_equal(tobit([-1, 4], 1.0, 2.0), tobit([0, 3], 1.0, 2.0))


def test_a_truncated_mean_follows_an_edit_to_the_family():
    sigma = np.ones(2)
    own = lr.family(
        mu="real", mean=lambda mu: mu, logcdf=lambda y, mu: lr.dist.normal.logcdf(y, mu, sigma[:1]), discrete=False
    )
    half = lr.truncated(own(lambda y, mu: lr.dist.normal.logpdf(y, mu, sigma[:1])), right=0)
    for sigma[0] in (1.0, 2.0):
        np.testing.assert_allclose(half.mean(mu=np.zeros(2)), -sigma[0] * np.sqrt(2 / np.pi), rtol=1e-9)


def test_equal_arguments_give_equal_families():
    assert lr.hurdle("poisson") == resolve("hurdle_poisson") != lr.truncated("poisson", left=0)
    assert len({lr.censored("normal", 0), lr.censored("normal", left=0.0)}) == 1
    assert lr.censored("normal", 0) not in (
        lr.censored("normal", 1),
        lr.truncated("normal", 0),
        lr.censored("gamma", 0),
    )
