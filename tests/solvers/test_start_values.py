"""Newton's method starts inside the domain of the link."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import likreg as lr


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_a_start_exists_where_the_link_cannot_give_the_mean_response(unit):
    x = np.linspace(-2, 2, 30)
    y = np.exp(x) - 1.9
    want = optimize.least_squares(lambda b: y - np.exp(b[0] + b[1] * x), [-1, 1], xtol=1e-15, ftol=1e-15).x
    assert_allclose(lr.fit("y ~ x", {"x": x, "y": y * unit}, link="log").coef - [np.log(unit), 0], want, rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_inverse_link_stays_on_the_branch_of_a_positive_response(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3000, 2))
    y = 5 * np.exp(np.tanh(x @ [2, 1])) + rng.normal(size=3000) / 2
    fit = lr.fit("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y}, link="inverse")
    x = np.column_stack([np.ones(3000), x])
    want = optimize.minimize(
        lambda b: np.sum((y - 1 / (x @ b)) ** 2) if (x @ b > 0).all() else np.inf,
        [0.2, 0, 0],
        method="Nelder-Mead",
        options={"xatol": 1e-10},
    )
    assert_allclose(fit.coef, want.x, rtol=1e-6)


def test_a_feasible_start_is_found():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"x": rng.uniform(0, 1, 80)}).assign(o=lambda t: -40 * t.x)
    table["y"] = rng.poisson(3 + 2 * table.x)
    plain = lr.fit("y ~ x", table, "poisson", link="identity")
    assert_allclose(
        lr.fit("y ~ x + offset(o)", table, "poisson", link="identity").coef, plain.coef + [0, 40], rtol=1e-8
    )
