"""A returned fit is a maximum; anything else is named for what it is."""

import re

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import stress
from hypothesis import given, settings
from hypothesis import strategies as st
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
    assert_allclose(fit.table().drop(list(edges)).iloc[:, :2], want.table().iloc[:, :2], rtol=rtol)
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
    assert_allclose(fit.table().iloc[:2, :2], [part.table().iloc[0, :2] for part in parts], rtol=1e-6)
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


def test_firth_adds_a_half_to_each_cell():
    table = {"g": ["a", "b"], "s": [3, 0], "f": [5, 7]}
    fit = lr.fit("cbind(s, f) ~ 0 + g", table, "binomial", firth=True)
    assert_allclose(fit.coef, np.log([3.5 / 5.5, 0.5 / 7.5]), rtol=1e-9)
    assert_allclose(lr.fit("s ~ 0 + g", table, "poisson", firth=True).coef, np.log([3.5, 0.5]), rtol=1e-9)


def test_quasipoisson_takes_any_non_negative_number_in_any_unit():
    credit = lr.datasets.credit()
    with pytest.raises(lr.DataError, match="quasipoisson"):
        lr.fit("Income ~ Age", credit, "poisson")
    want = lr.fit("Balance ~ Age", credit, "quasipoisson").table().loc["Age"]
    for unit in (1e-14, 1e14):
        fit = lr.fit(f"I(Balance * {unit}) ~ Age", credit, "quasipoisson")
        assert_allclose(fit.table().loc["Age"], want, rtol=1e-8)
    assert not hasattr(fit, "loglik")


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
@pytest.mark.parametrize("model", range(len(stress.MODELS)), ids=lambda k: "-".join(stress.MODELS[k]))
@settings(max_examples=4)
@given(draw=st.integers(0, 1000), power=st.integers(-9, 9))
def test_units_row_order_and_repeated_rows_change_nothing(model, draw, power):
    case = stress.draw(model + draw * len(stress.MODELS))
    counts = np.random.default_rng(draw).integers(1, 3, len(case.y))

    def outcome(table, **options):
        try:
            return lr.fit("y ~ .", table, case.family, link=case.link, **options).table().iloc[:, :2]
        except lr.ConvergenceError as error:
            return type(error)

    want = outcome(case.table, freq_weights=counts)
    got = outcome(
        case.table.loc[case.table.index.repeat(counts)].sample(frac=1, random_state=draw).eval(f"x0 = x0 * 1e{power}")
    )
    if isinstance(want, type):
        assert got is want
        return
    got.loc[got.index.str.endswith("x0")] *= 10.0**power
    assert_allclose(got.div(want.std_error, axis=0), want.div(want.std_error, axis=0), rtol=1e-7, atol=1e-5)


def test_random_fits_pass_an_independent_check():
    assert stress.main(330) == 0


def test_that_check_refuses_a_fit_of_other_data():
    case = stress.draw(4)
    fit = case.fit()
    assert stress.judge_maximum(case, fit) is None
    case.y[0] += 1
    assert stress.judge_maximum(case, fit) is not None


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
