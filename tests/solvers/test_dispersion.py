"""The step in a GLM's coefficients and its dispersion together."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import likreg as lr
from likreg.likelihood.regression.model import Regression


@pytest.fixture
def sizes(monkeypatch):
    """The rows of each evaluation."""
    sizes, evaluate = [], Regression.evaluate
    monkeypatch.setattr(
        Regression, "evaluate", lambda self, theta: sizes.append(self.source.n_rows) or evaluate(self, theta)
    )
    return sizes


def drawn(n, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    return x, x @ [3, 2, -1] + noise * rng.normal(size=n), rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("n", [50, 60_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_linear_model_takes_one_step(n, weighted, sizes):
    x, y, weights = drawn(n)
    fit = lr.fit(x, y, weights=weights if weighted else None)
    roots = np.sqrt(weights) if weighted else np.ones(n)
    coef, rss, *_ = np.linalg.lstsq(x * roots[:, None], y * roots)
    assert_allclose(fit.params, [*coef, np.sqrt(rss[0] / n)], rtol=1e-12)
    assert sizes.count(n) == 2


@given(st.integers(0, 10**6), st.floats(-9, 3), st.floats(-3, 3))
def test_any_noise_and_any_start_give_least_squares(seed, log_noise, log_start):
    x, y, _ = drawn(30, seed, 10**log_noise)
    fit = lr.fit(x, y, start={"sigma": 10**log_start})
    coef = np.linalg.lstsq(x, y)[0]
    assert_allclose(fit.params, [*coef, np.sqrt(np.mean((y - x @ coef) ** 2))], rtol=1e-5)


def test_a_fixed_coefficient_stays_fixed():
    x, y, _ = drawn(40)
    coef, rss, *_ = np.linalg.lstsq(x[:, :2], y - 0.5 * x[:, 2])
    assert_allclose(lr.fit(x, y, fixed={"x2": 0.5}).params, [*coef, np.sqrt(rss[0] / 40)], rtol=1e-10)
