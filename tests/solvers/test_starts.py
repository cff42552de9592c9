"""`starts=` tries more starts, and `convergence` says what they met."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import likreg as lr


def two_hills(p, _):
    return jnp.logaddexp(-(p["a"] ** 2) / 2, 2 - (p["a"] - 6) ** 2 * 2)


def test_more_starts_find_a_maximum_that_a_concave_path_hides():
    alone, fit = lr.mle(two_hills, {"a": 0.1}), lr.mle(two_hills, {"a": 0.1}, starts=40)
    assert (alone.convergence.starts, len(alone.convergence.maxima), fit.convergence.starts) == (1, 0, 41)
    assert_allclose([alone.params["a"], fit.params["a"]], [0, 6], atol=1e-6)
    assert_allclose(fit.convergence.maxima[["below", "a"]], [[2, 0]], atol=1e-6)
    assert "Other maxima: 1" in repr(pickle.loads(pickle.dumps(fit)).convergence)
    assert fit.convergence.iterations == lr.mle(two_hills, {"a": 0.1}, starts=40).convergence.iterations > 41


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"fixed": {"Age": 0}}])
def test_more_starts_leave_a_lone_maximum_as_it_is(options):
    fits = [lr.fit("Cards ~ Age", lr.datasets.credit(), "poisson", starts=k, **options) for k in (0, 5)]
    assert fits[0].params.equals(fits[1].params) and fits[1].convergence.maxima.empty
    assert [fit.convergence.starts for fit in fits] == [1, 6]


def test_least_squares_has_no_iterations():
    assert lr.ols("Balance ~ Limit", lr.datasets.credit()).convergence.iterations == 0


@pytest.mark.parametrize("starts", [-1, 2.5, True, {"a": 1.0}, 10**9, np.nan])
def test_starts_must_be_a_count(starts):
    with pytest.raises(lr.DataError, match="whole number"):
        lr.mle(two_hills, {"a": 0.1}, starts=starts)
