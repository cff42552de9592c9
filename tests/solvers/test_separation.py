"""Separation is told from a finite maximum, its coefficients are named, and Firth's penalty removes it."""

import re

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import likreg as lr


def grouped(family, n=90, level="c", seed=0):
    """One level of g has only the lowest response."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=n), "g": np.resize(["a", "b", "c"], n)})
    y = rng.integers(0, 2 if family == "binomial" else 3, n)
    return table.assign(y=np.where(table.g == level, 0, y))


def named(error):
    return str(error.value).split("infinite for ")[1].split(": ")[0].split(", ")


@pytest.mark.parametrize(
    ("family", "link", "names"),
    [
        *[("binomial", link, ["g[T.c]"]) for link in ("logit", "probit", "cloglog", "cauchit", "log")],
        *[(family, None, ["g[T.c]"]) for family in ("poisson", "quasipoisson", "negative_binomial", "ordinal")],
        ("zero_inflated_poisson", None, ["g[T.c]"]),
        ("multinomial", None, ["1.g[T.c]", "2.g[T.c]"]),
    ],
)
def test_partial_separation_names_the_infinite_coefficients_alone(family, link, names):
    with pytest.raises(lr.SeparationError) as error:
        lr.fit("y ~ x + g", grouped(family), family, link=link)
    assert named(error) == names
    assert ("firth=True" in str(error.value)) == (family in ("binomial", "poisson"))
    assert error.value.partial.params[names[0]] < -3


@pytest.mark.parametrize("n", [90, 2000, 120_000])
def test_separation_at_any_size_and_in_the_reference_level(n):
    with pytest.raises(lr.SeparationError) as error:
        lr.fit("y ~ x + g", grouped("poisson", n, level="a"), "poisson")
    assert named(error) == ["Intercept", "g[T.b]", "g[T.c]"]
    table = grouped("binomial", n)
    with pytest.raises(lr.SeparationError) as error:
        lr.fit("y ~ g + x", table.assign(y=table.x > 0), "binomial")
    assert named(error) == ["x"]


@pytest.mark.parametrize("origin", [2e3, 1e6, 1e8])
@pytest.mark.parametrize("seed", range(8))
def test_separation_in_columns_far_from_their_origin(origin, seed):
    table = grouped("binomial", seed=seed).assign(
        x=lambda t: t.x + origin, flag=lambda t: 0.1 * ((t.g == "c") + origin)
    )
    with pytest.raises(lr.SeparationError) as error:
        lr.fit("y ~ x + flag", table, "binomial")
    assert named(error) == ["Intercept", "flag"]


def test_a_users_family_and_a_free_likelihood_are_checked_too():
    @lr.family(p="unit")
    def naive(y, p):
        return y * jnp.log(p) + (1 - y) * jnp.log(1 - p)

    table = grouped("binomial")
    with pytest.raises(lr.SeparationError) as error:
        lr.fit("y ~ x + g", table, naive)
    assert named(error) == ["g[T.c]"]

    def loglik(p, d):
        eta = p["a"] + p["b"] * d["x"] + p["c"] * d["c"]
        return d["y"] * eta - jnp.logaddexp(0, eta)

    with pytest.raises(lr.SeparationError) as error:
        lr.mle(loglik, {"a": 0, "b": 0, "c": 0}, table.assign(c=table.g == "c"))
    assert named(error) == ["c"]


@pytest.mark.parametrize("overlap", [1e-2, 1e-6, 1e-9])
def test_the_slightest_overlap_has_a_finite_maximum(overlap):
    x, y = np.array([-3, -2, -1, overlap, -overlap, 1, 2, 3]), np.repeat([0, 1], 4)
    slope = optimize.brentq(lambda b: np.abs(x) @ special.expit(-b * np.abs(x)) - 2 * overlap, 1, 100, xtol=1e-13)
    assert_allclose(lr.fit("y ~ x", {"x": x, "y": y}, "binomial").coef, [0, slope], atol=1e-5)


def test_saturated_rows_are_not_separation():
    table = grouped("binomial", 300).assign(y=lambda t: t.x + np.random.default_rng(5).logistic(size=300) > 0)
    far = pd.DataFrame({"x": [-40.0, 50.0], "g": "d", "y": [False, True]})
    fit = lr.fit("y ~ x + g", pd.concat([table, far]), "binomial")
    assert_allclose(fit.coef["Intercept"] + fit.coef["g[T.d]"], -5 * fit.coef["x"], rtol=1e-6)


def test_firth_adds_a_half_to_each_cell():
    table = {"g": ["a", "b"], "s": [3, 0], "f": [5, 7]}
    fit = lr.fit("cbind(s, f) ~ 0 + g", table, "binomial", firth=True)
    assert_allclose(fit.coef, np.log([3.5 / 5.5, 0.5 / 7.5]), rtol=1e-9)
    assert_allclose(lr.fit("s ~ 0 + g", table, "poisson", firth=True).coef, np.log([3.5, 0.5]), rtol=1e-9)


@pytest.mark.parametrize("n_separated", [7, 60])
def test_separated_levels_of_a_wide_factor_are_named(n_separated):
    level = np.repeat(np.arange(150), 2)
    separated = np.random.default_rng(0).choice(np.arange(1, 150), n_separated, replace=False)
    y = np.where(np.isin(level, separated), level % 2, np.arange(300) % 2)
    with pytest.raises(lr.SeparationError) as raised:
        lr.fit("y ~ factor(k)", {"y": y, "k": level}, "binomial")
    named = set(map(int, re.findall(r"\[T\.(\d+)\]", str(raised.value))))
    assert named <= set(separated) and len(named) == min(n_separated, 20)
    assert ("and maybe others" in str(raised.value)) == (n_separated > 20)
