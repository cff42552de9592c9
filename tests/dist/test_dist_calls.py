"""How `lr.dist` is called: on plain numbers, outside the support, and in reverse mode."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likreg as lr

PEERS = {
    "normal": ((1.0, 2.0), stats.norm(1, 2)),
    "student_t": ((1.0, 2.0, 3.0), stats.t(3, 1, 2)),
    "poisson": ((2.5,), stats.poisson(2.5)),
    "binomial": ((0.3, 5.0), stats.binom(5, 0.3)),
    "gamma": ((2.0, 4.0), stats.gamma(4, scale=0.5)),
    "inverse_gaussian": ((2.0, 0.25), stats.invgauss(0.5, scale=4)),
    "negative_binomial": ((3.0, 2.0), stats.nbinom(2, 0.4)),
    "beta": ((0.25, 8.0), stats.beta(2, 6)),
}


@pytest.mark.parametrize("name", PEERS)
def test_plain_numbers_give_float64_on_the_whole_line(name):
    module, (parameters, peer) = getattr(lr.dist, name), PEERS[name]
    y = np.array([-np.inf, -1, 0, 0.5, 1, 5, 7, np.inf])
    for ours, theirs in [(module.logcdf, peer.logcdf), (module.logsf, peer.logsf)]:
        found = ours(pd.Series(y), *parameters)
        assert isinstance(found, np.ndarray)
        np.testing.assert_allclose(found, theirs(y), rtol=1e-10)
    y = [-1, 0, 1, 5, 7] if hasattr(peer, "logpmf") else [-1, 0, 0.5, 1, 7]
    want = peer.logpmf(y) if hasattr(peer, "logpmf") else peer.logpdf(y)
    np.testing.assert_allclose(module.logpdf(y, *parameters), want, rtol=1e-13)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("name", PEERS)
def test_reverse_mode_agrees_with_forward(name):
    module, (parameters, peer) = getattr(lr.dist, name), PEERS[name]
    y = np.array([0.0, 1, 3, 5]) if hasattr(peer, "logpmf") else np.array([1e-3, 0.25, 0.9])

    def total(theta):
        return jnp.sum(module.logpdf(y, *theta)) + jnp.sum(module.logcdf(np.append(y, np.inf), *theta))

    with jax.enable_x64(True):
        forward, reverse = jax.jit(lambda t: (jax.jacfwd(total)(t), jax.grad(total)(t)))(np.array(parameters))
    assert np.isfinite(reverse).all()
    np.testing.assert_allclose(reverse, forward, rtol=1e-10)


def test_lgamma_and_four_derivatives():
    x = np.array([1e-30, 1e-3, 0.5, 1, 2, 7.99, 8, 8.01, 100, 1e15])
    function = lr.dist.lgamma
    for order in range(5):
        with jax.enable_x64(True):
            found = jax.jit(function)(x)
        want = [float(mp.polygamma(order - 1, v) if order else mp.loggamma(v)) for v in x]
        np.testing.assert_allclose(found, want, rtol=1e-12, atol=0 if order else 1e-14)
        function = lambda x, f=function: jax.jvp(f, (x,), (jnp.ones_like(x),))[1]  # noqa: E731


def test_constants_and_integers_inside_a_traced_function():
    def function(counts):
        return lr.dist.poisson.logpdf(counts, 2) + lr.dist.normal.logcdf(0.3)

    with jax.enable_x64(True):
        found = jax.jit(function)(np.arange(3, dtype=np.int32))
    np.testing.assert_allclose(found, stats.poisson.logpmf(range(3), 2) + stats.norm.logcdf(0.3), rtol=1e-14)


def test_an_unknown_distribution_lists_the_known():
    with pytest.raises(AttributeError, match="negative_binomial"):
        lr.dist.nbinom  # noqa: B018
