"""Finite differences against closed forms, where a function bends on a scale far below the range of x."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from likreg.numerics.slopes import derivative

SMOOTH = [
    (lambda x: np.log(1 + x), lambda x: 1 / (1 + x)),
    (np.arcsinh, lambda x: 1 / np.hypot(1, x)),
    (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    (lambda x: x / (1 + x), lambda x: (1 + x) ** -2),
    (lambda x: np.exp(-x), lambda x: -np.exp(-x)),
    (lambda x: np.sqrt(x + 1), lambda x: 0.5 / np.sqrt(x + 1)),
]


@given(st.sampled_from(SMOOTH), st.floats(1, 13), st.sampled_from([0, 1e-17, 1e-13, 1e-8, 0.5]), st.floats(-9, 9))
def test_a_smooth_function_has_its_slope_in_any_unit_and_range(pair, orders, lowest, log_unit):
    (function, slope), x, unit = pair, np.r_[lowest, np.logspace(0, orders, 20)], 10**log_unit
    assert_allclose(derivative(lambda moved: function(moved / unit), x * unit) * unit, slope(x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "x", "slopes"),
    [
        (lambda x: np.maximum(x, 5.5), [0, 1, 5.5, 6, 1e13], [0, 0, 0.5, 1, 1]),
        (np.floor, [0, 1, 1.5, 1e7], [0, 0, 0, 0]),
        (np.log, [1e-40, 1e-20, 1, 1e7], [1e40, 1e20, 1, 1e-7]),
        (lambda x: np.where(x > 0, np.log(x), 0), [0, 1e-20, 1, 1e7], [0, 1e20, 1, 1e-7]),
        (lambda x: x / (x + 1e-9), [0, 0], [1e9, 1e9]),
        (lambda x: 1e4 + x**0.9, [0, 1], [np.nan, 0.9]),
        (lambda x: np.arccosh(1 + x), [0, 1], [np.nan, 3**-0.5]),
        (lambda x: np.sqrt(1 - x), [1, 0], [np.nan, -0.5]),
    ],
)
def test_kinks_jumps_poles_and_the_ends_of_a_domain(function, x, slopes):
    assert_allclose(derivative(function, np.array(x, dtype=float)), slopes, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("power", [1.2, 1.5, 1.8])
def test_a_slope_that_falls_to_zero_as_a_small_power_is_right_to_a_thousandth(power):
    assert_allclose(derivative(lambda x: 1 + x**power, np.array([0.0, 1.0])), [0, power], atol=1e-3)
