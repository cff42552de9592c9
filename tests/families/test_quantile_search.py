"""Quantiles from a cdf alone, against closed forms and mpmath, and in few evaluations."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from likreg.dist.calling import on_floats
from likreg.families.links import as_domain
from likreg.families.lookup import resolve
from likreg.families.quantiles import quantile_from

REAL, POSITIVE = as_domain("real"), as_domain("positive")
Q = np.array([1e-13, 1e-4, 0.025, 0.3, 0.5, 0.51, 0.975, 0.9999])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.floats(-120, 120), st.sampled_from([0, 1e-3, -2.5, 1e6]))
def test_any_unit_and_origin(power, origin):
    scale = 10.0**power
    quantile = quantile_from(lambda y, mu: special.expit((y - mu) / scale), False, REAL)
    np.testing.assert_allclose(quantile(Q, mu=origin * scale) / scale, origin + special.logit(Q), 1e-15, 1e-11)


@pytest.mark.parametrize("shape", [0.05, 1.0, 300.0])
def test_a_smooth_cdf_takes_few_evaluations(shape):
    sizes = []
    cdf = lambda y, scale: sizes.append(len(y)) or special.gammainc(shape, y / scale)  # noqa: E731
    scale, q = np.geomspace(0.01, 1e4, 7)[:, None], Q[1:]
    found = quantile_from(cdf, False, POSITIVE)(q, scale=scale)
    np.testing.assert_allclose(found, scale * special.gammaincinv(shape, q), 1e-11)
    assert sum(sizes) < 20 * found.size


def test_jumps_gaps_and_kinks():
    def cdf(y):  # 0.2 at -3, 0.3 at 0, and the rest even on (0, 1) and (5, 6)
        return 0.2 * (y >= -3) + 0.3 * (y >= 0) + 0.25 * (np.clip(y, 0, 1) + np.clip(y - 5, 0, 1))

    found = quantile_from(cdf, False, REAL)(np.array([0.01, 0.19, 0.21, 0.49, 0.6, 0.749, 0.751, 0.99, np.nan]))
    np.testing.assert_array_equal(found[:4], [-3, -3, 0, 0])
    np.testing.assert_allclose(found[4:], [0.4, 0.996, 5.004, 5.96, np.nan], 1e-12)


def test_a_tweedies_mass_at_zero_is_exact():
    family, values = resolve("tweedie"), {"mu": 1.0, "phi": 1.0, "power": 1.5}
    found = family.quantile(np.exp(-2) + np.array([-1e-9, 1e-6, 0.5]), **values)
    assert found[0] == 0
    np.testing.assert_allclose(family.cdf(found[1:], **values), np.exp(-2) + np.array([1e-6, 0.5]), 1e-12)


@pytest.mark.parametrize(("y", "mu", "theta"), [(0, 3, 1e9), (2, 60, 1e3), (9, 4, 5), (0, 1e7, 0.5), (1, 6, 40)])
def test_the_negative_binomial_cdf_keeps_its_digits(y, mu, theta):
    with mpmath.workdps(50):
        p = mpmath.mpf(theta) / (mpmath.mpf(theta) + mu)
        exact = sum(mpmath.binomial(k + mpmath.mpf(theta) - 1, k) * p**theta * (1 - p) ** k for k in range(y + 1))
    assert resolve("negative_binomial").cdf(y, mu=mu, theta=theta) == pytest.approx(float(exact), rel=1e-12, abs=0)


def test_numpy_arguments_of_any_shape_share_two_compilations():
    shapes = []
    hypot = on_floats(lambda a, b: shapes.append(a.shape) or (a * a + b * b) ** 0.5)
    for shape in [(1,), (2, 3), (128,), (600,), (3, 1, 1500), (8192,)]:
        a = np.random.default_rng(0).normal(size=shape)
        np.testing.assert_allclose(hypot(a, b=np.arange(shape[-1])), np.hypot(a, np.arange(shape[-1])), strict=True)
    assert len(shapes) == 2
    assert hypot(3, 4) == 5 and hypot(np.zeros((0, 2)), 1).shape == (0, 2)
