"""A likelihood without a unique maximum gives an error, never a fit."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import likreg as lr


@pytest.mark.parametrize(
    "mean", [lambda p: p["a"] + p["b"], lambda p: p["a"] * p["b"], lambda p: jnp.exp(p["a"]) / p["b"]]
)
def test_parameters_that_are_not_identified_are_named(mean):
    x, y = np.random.default_rng(6).normal(2, 1, (2, 30))
    with pytest.raises(lr.ConvergenceError, match="do not identify a, b:"):
        lr.mle(lambda p, _: -((y - mean(p) - p["c"] * x) ** 2), {"a": 1, "b": 2, "c": 0})


@pytest.mark.parametrize(
    "loglik",
    [
        lambda p, _: p["a"],
        lambda p, _: p["a"] ** 2,
        lambda p, _: -jnp.exp(-p["a"]),
        lambda p, _: -((p["a"] - 1) ** 4),
        lambda p, _: -jnp.abs(p["a"] - np.array([0.3, 1.1, 2.7])),
        lambda p, _: -0.01 * jnp.abs(p["a"] - 1) - (p["a"] - 1.001) ** 2,
    ],
)
def test_no_maximum_is_no_fit(loglik):
    with pytest.raises(lr.ConvergenceError):
        lr.mle(loglik, {"a": 0.0})


def test_a_saddle_is_escaped():
    fit = lr.mle(lambda p, _: -((p["a"] ** 2 - 1) ** 2) - p["b"] ** 2, {"a": 0.0, "b": 0.0})
    assert_allclose(fit.params.abs(), [1, 0], atol=1e-10)
