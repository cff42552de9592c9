"""Fits in several threads at once."""

from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np

import likreg as lr

CREDIT = lr.datasets.credit()


def test_threads():
    def errors(start):
        fit = lr.fit("Cards ~ Age + Limit", CREDIT[start:], "poisson", link="sqrt")
        assert jnp.ones(1).dtype == np.float32
        return fit.with_cov("HC1").se.to_numpy()

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(
            list(pool.map(errors, range(12))), list(map(errors, range(12))), rtol=1e-12, equal_nan=False
        )
