"""One far x takes a row's mean past where its square is a float, and the fit's errors must not notice."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import likreg as lr

N = 20_000


def miscoded(code):
    rng = np.random.default_rng(1)
    x = rng.normal(50, 15, N)
    y = rng.gamma(3, np.exp(0.03 * x) / 3)
    x[3] = code
    return {"x": x, "y": y}, np.column_stack([np.ones(N), x])


def errors(X, weights):
    return np.sqrt(np.diag(np.linalg.inv((X.T * weights) @ X)))


@pytest.mark.parametrize("code", [999, 14_000, 22_000])
def test_gamma(code):
    data, X = miscoded(code)
    fit = lr.fit("y ~ x", data, "gamma", link="log")
    log_ratio = np.log(data["y"]) - X @ fit.coef.to_numpy()
    ratio = np.exp(log_ratio)
    root_dispersion = np.sqrt(((ratio - 1) ** 2).sum() / (N - 2))
    assert_allclose(fit.se[:2], root_dispersion * errors(X, ratio), 1e-6)
    assert_allclose(fit.with_cov("expected").se[:2], root_dispersion * errors(X, 1), 1e-6)
    assert_allclose(fit.deviance, 2 * (ratio - 1 - log_ratio).sum(), 1e-9)
    assert_allclose(fit.residuals("pearson"), ratio - 1, atol=1e-9)
    assert_allclose(fit.influence().leverage, (np.linalg.qr(X)[0] ** 2).sum(axis=1), 1e-6)
    assert np.isfinite(fit.influence().cooks_distance).all()


@pytest.mark.parametrize("code", [9_999, 22_000])
def test_inverse_gaussian(code):
    data, X = miscoded(code)
    fit = lr.fit("y ~ x", data, "inverse_gaussian", link="log")
    inverse = np.exp(-X @ fit.coef.to_numpy())
    ratio = data["y"] * inverse
    assert inverse[3] < 1e-110
    root_dispersion = np.sqrt(((ratio - 1) ** 2 * inverse).sum() / (N - 2))
    assert_allclose(fit.se[:2], root_dispersion * errors(X, (2 * ratio - 1) * inverse), 1e-6)
    assert_allclose(fit.with_cov("expected").se[:2], root_dispersion * errors(X, inverse), 1e-6)
    assert_allclose(fit.deviance, ((ratio - 1) ** 2 / data["y"]).sum(), 1e-9)


def test_negative_binomial():
    data, X = miscoded(14_000)
    fit = lr.fit("y ~ x", data | {"y": np.rint(10 * data["y"])}, "negative_binomial", fixed={"theta": 0.5})
    inverse = np.exp(-X @ fit.coef.to_numpy())
    assert inverse[3] < 1e-160
    assert_allclose(fit.with_cov("expected").se[:2], errors(X, 1 / (inverse + 2)), 1e-6)
    assert_allclose(fit.residuals("pearson").iloc[3], -(0.5**0.5))


def exponential(y, mu):
    return -y / mu - jnp.log(mu)


def test_a_plainly_written_density():
    data, X = miscoded(14_000)
    fit = lr.fit("y ~ x", data, lr.family(mu="positive")(exponential))
    assert_allclose(fit.se, errors(X, data["y"] * np.exp(-X @ fit.coef.to_numpy())), 1e-6)
    start = dict(zip("ab", fit.coef, strict=True))
    own = lr.mle(lambda p, d: exponential(d["y"], jnp.exp(p["a"] + p["b"] * d["x"])), start, data)
    assert_allclose(own.se, fit.se, 1e-6)
