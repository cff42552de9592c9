"""Likelihoods that have only reverse-mode derivatives give what their closed forms do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint
from numpy.testing import assert_allclose

import likreg as lr

TIMES = np.linspace(0.2, 3, 15)
Y = np.exp(-0.7 * TIMES) + np.random.default_rng(0).normal(0, 0.05, 15)


def solved(x):
    """exp(x), as the solution of a differential equation."""
    return odeint(lambda value, _, x: x * value, jnp.ones_like(x), np.array([0.0, 1.0]), x, rtol=1e-10, atol=1e-10)[1]


@jax.custom_vjp
def in_numpy(x):
    return jax.pure_callback(np.exp, jax.ShapeDtypeStruct(x.shape, x.dtype), x, vmap_method="expand_dims")


def pull_in_numpy(x, cotangent):
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return (jax.pure_callback(lambda x, c: np.exp(x) * c, shape, x, cotangent, vmap_method="broadcast_all"),)


in_numpy.defvjp(lambda x: (in_numpy(x), x), pull_in_numpy)


@jax.custom_vjp
def recursive(x):
    return jnp.exp(x)


recursive.defvjp(lambda x: (recursive(x), recursive(x)), lambda value, cotangent: (value * cotangent,))


def by_mle(exp):
    def loglik(p, y):
        return lr.dist.normal.logpdf(y, exp(-p["rate"] * TIMES), p["sigma"])

    return lr.mle(loglik, {"rate": 1.0, "sigma": 0.1}, Y, constraints={"rate": "positive", "sigma": "positive"})


def by_family(exp):
    @lr.family(rate="positive", sigma="positive")
    def decay(y, rate, sigma, *, time):
        return lr.dist.normal.logpdf(y, exp(-rate * time), sigma)

    return lr.fit("y ~ 1", {"y": Y, "time": TIMES}, decay)


def results(fit):
    return np.column_stack([fit.params, fit.se, fit.with_cov("HC0").se, fit.confint("profile")])


@pytest.mark.parametrize(
    ("fit", "exp"),
    [(by_family, solved), (by_mle, recursive), (by_mle, in_numpy), (by_family, in_numpy), (by_family, recursive)],
)
def test_estimates_sandwiches_and_profiles(fit, exp, request):
    if exp is in_numpy:  # as the manual asks of a program with callbacks
        jax.config.update("jax_enable_x64", True)
        request.addfinalizer(lambda: jax.config.update("jax_enable_x64", False))
    assert_allclose(results(fit(exp)), results(fit(jnp.exp)), 1e-5)


def test_a_long_decay_which_odeints_own_rule_gets_wrong():
    times, y = np.array([0, 0.5, 1, 2, 4, 24]), np.array([0, 0.62, 0.8, 0.83, 0.71, 0.1])

    def solved(ka, ke):
        return odeint(lambda x, _: jnp.array([-ka * x[0], ka * x[0] - ke * x[1]]), jnp.array([1.0, 0]), times)[:, 1]

    def closed(ka, ke):
        return ka / (ka - ke) * (jnp.exp(-ke * times) - jnp.exp(-ka * times))

    def fit(curve):
        return lr.mle(lambda p, y: -(((y - curve(p["ka"], p["ke"])) / 0.02) ** 2) / 2, {"ka": 1.5, "ke": 0.2}, y)

    assert_allclose(results(fit(solved)), results(fit(closed)), 1e-4)


def test_a_bootstrap_through_a_callback():
    assert_allclose(by_mle(in_numpy).bootstrap(5, seed=1).params, by_mle(jnp.exp).bootstrap(5, seed=1).params, 1e-6)
