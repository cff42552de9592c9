"""A maximum on a boundary of the parameter space is named, and gives the limiting model."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likreg as lr


@lr.family(mu="positive", theta="positive")
def naive_negative_binomial(y, mu, theta):
    from jax.scipy.special import gammaln

    choose = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
    return choose + theta * jnp.log(theta / (theta + mu)) + y * jnp.log(mu / (theta + mu))


@pytest.mark.parametrize(
    ("family", "formulas", "limit", "edges", "rtol"),
    [
        ("negative_binomial", [], "poisson", {"theta": np.inf}, 1e-8),
        (naive_negative_binomial, [], "poisson", {"theta": np.inf}, 1e-4),
        ("zero_inflated_poisson", [], "poisson", {"zero": 0}, 1e-8),
        ("zero_inflated_poisson", ["zero ~ 1"], "poisson", {"zero.Intercept": -np.inf}, 1e-8),
        ("zero_inflated_negative_binomial", [], "poisson", {"theta": np.inf, "zero": 0}, 1e-8),
        ("student_t", [], "normal", {"df": np.inf}, 1e-8),
    ],
)
def test_a_boundary_is_named_and_gives_the_limiting_model(family, formulas, limit, edges, rtol):
    rng = np.random.default_rng(3)
    x = rng.uniform(-1, 1, 200)
    table = {"x": x, "y": rng.binomial(3, 0.55 + 0.1 * x)}  # less spread than Poisson, lighter tails than normal
    with pytest.warns(lr.LikregWarning, match="boundary") as caught:
        fit = lr.fit(["y ~ x", *formulas], table, family)
    assert all(name in " ".join(str(warning.message) for warning in caught) for name in edges)
    assert fit.params[list(edges)].to_dict() == edges and fit.se[list(edges)].isna().all()
    want = lr.fit("y ~ x", table, limit).with_cov("observed")
    assert_allclose(fit.table().drop(list(edges)).iloc[:, :2], want.table().iloc[:, :2], rtol=rtol, equal_nan=False)
    assert_allclose(fit.loglik, want.loglik, rtol=rtol)


@pytest.mark.parametrize(("family", "name"), [("zero_inflated_poisson", "zero"), ("negative_binomial", "theta")])
def test_a_boundary_in_the_reference_level_alone(family, name):
    rng = np.random.default_rng(7)
    table = pd.DataFrame(
        {"g": np.repeat(["a", "b"], 100), "y": np.append(rng.binomial(3, 0.6, 100), rng.negative_binomial(1, 0.3, 100))}
    )
    with pytest.warns(lr.LikregWarning, match=f"{name}.Intercept"):
        fit = lr.fit(["y ~ 0 + g", f"{name} ~ g"], table, family)
    parts = lr.fit("y ~ 1", table[:100], "poisson"), lr.fit("y ~ 1", table[100:], family)
    assert_allclose(fit.table().iloc[:2, :2], [part.table().iloc[0, :2] for part in parts], rtol=1e-6, equal_nan=False)
    assert_allclose(fit.loglik, sum(part.loglik for part in parts), rtol=1e-9)


def test_a_huge_but_finite_theta_is_not_a_boundary():
    # The variance exceeds the mean by one part in 10,001.
    fit = lr.fit("y ~ 1", {"y": [90, 110, 89, 111], "n": [1e6, 1e6, 1e3, 1e3]}, "negative_binomial", freq_weights="n")
    assert 1e5 < fit.params["theta"] < 1e6 and abs(fit.score["theta"] * fit.se["theta"]) < 1e-6


def test_a_probability_of_one_under_the_log_link():
    x, y = np.repeat([0, 1, 2], 10), np.concatenate([np.arange(10) < k for k in (2, 7, 10)])
    with pytest.warns(lr.LikregWarning, match="rows 20, 21.*probability of one"):
        fit = lr.fit("y ~ x", {"x": x, "y": y}, "binomial", link="log")
    limiting = lr.fit("y ~ 0 + I(x - 2)", {"x": x[:20], "y": y[:20]}, "binomial", link="log")
    assert_allclose(
        [fit.coef["x"], fit.se["x"], fit.loglik], [*limiting.table().iloc[0, :2], limiting.loglik], rtol=1e-6
    )
