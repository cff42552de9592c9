"""A maximum on a boundary of the parameter space is named, and gives the limiting model."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from stress_nonconcave import frontier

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


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("formulas", [[], ["su ~ 1"]])
def test_a_frontier_with_the_wrong_skew_is_the_normal_model(unit, formulas):
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    table = {"x": x, "y": unit * (x + rng.gamma(8, size=80))}
    with pytest.warns(lr.LikregWarning, match="boundary: su(.Intercept = -inf| = 0)"):
        fit = lr.fit(["y ~ x", *formulas], table, frontier)
    want = lr.fit("y ~ x", table).with_cov("observed")
    assert_allclose(fit.table().iloc[:3, :2], want.table().iloc[:, :2], rtol=1e-6, equal_nan=False)


@pytest.mark.parametrize("seed", [16, 21])
def test_a_frontier_without_noise_is_refused_in_any_unit(seed):
    rng = np.random.default_rng(seed)
    n = [30, 80][seed % 3]
    x, unit = rng.normal(size=n), 10.0 ** rng.integers(-6, 9)
    noise = rng.gamma(8, size=n), rng.normal(size=n), 0.2 * rng.normal(size=n) - abs(rng.normal(size=n))
    with pytest.raises(lr.ConvergenceError):  # its limit's support moves with the line, so it has no Wald errors
        lr.fit("y ~ x", {"x": x, "y": unit * (x + noise[seed // 3 % 3])}, frontier)


@pytest.mark.parametrize("has_zeros", [False, True])
def test_a_truncated_negative_binomial_becomes_logarithmic(has_zeros):
    rng = np.random.default_rng(5)
    x = rng.normal(size=300)
    y = np.ceil(np.exp(rng.normal(0.4 * x - 0.3, 1.4))) * (np.arange(300) >= 50 * has_zeros)
    family = lr.hurdle("negative_binomial") if has_zeros else lr.truncated("negative_binomial", left=0)
    with pytest.warns(lr.LikregWarning, match="boundary: Intercept = -inf, theta = 0"):
        fit = lr.fit("y ~ x", {"x": x, "y": y}, family)

    @lr.family(p="unit")
    def logarithmic(y, p):
        return y * jnp.log(p) - jnp.log(-y * jnp.log1p(-p))

    want = lr.fit("y ~ x", {"x": x[y > 0], "y": y[y > 0]}, logarithmic)
    assert_allclose(fit.table().loc["x"], want.table().loc["x"], rtol=1e-6, equal_nan=False)
    assert_allclose(
        fit.predict()[y > 0] * 300 / (y > 0).sum(),
        -(p := special.expit(want.coef @ [x**0, x]))[y > 0] / ((1 - p) * np.log1p(-p))[y > 0],
        rtol=1e-6,
    )
    ends = fit.confint("profile")
    assert ends.loc["theta"].iloc[0] == 0 < ends.loc["theta"].iloc[1] < 1 and np.isfinite(ends.iloc[:2, 1]).all()
    assert_allclose(ends.loc["x"], want.confint("profile").loc["x"], rtol=1e-4)


@pytest.mark.parametrize("counts", [[0, 3, 5], [5, 3, 0], [0, 3, 0, 4], [0, 9], [9, 0], [0, 4000, 6000]])
def test_the_profile_of_a_simplex_weight_on_its_boundary(counts):
    start = {"w": np.full(len(counts), 1 / len(counts))}
    with pytest.warns(lr.LikregWarning, match="boundary"):
        fit = lr.mle(lambda p, n: n * jnp.log(p["w"]), start, counts, constraints={"w": "simplex"})
    ends, rest = fit.confint("profile").to_numpy(), np.exp(-stats.chi2.ppf(0.95, 1) / 2 / sum(counts))
    for count, row in zip(counts, ends, strict=True):
        if count in (0, sum(counts)):  # the likelihood is (1 - w)^n, or w^n
            assert_allclose(row, [rest, 1] if count else [0, 1 - rest], rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "link", "y"),
    [("poisson", "identity", [0, 0, 0, 1, 2, 5, 4, 7]), ("binomial", "log", [0, 0, 1, 0, 1, 1, 1, 1])],
)
def test_firths_penalty_is_unbounded_at_a_links_limit(family, link, y):
    with pytest.raises(lr.ConvergenceError, match="Firth's penalty grows without limit as rows [07] "):
        lr.fit("y ~ x", {"x": range(8), "y": y}, family, link=link, firth=True)


def test_a_frontier_leaves_a_start_on_its_boundary():
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    y = x - rng.gamma(8, size=80)
    fits = [lr.fit("y ~ x", {"x": x, "y": y * unit}, frontier).params / unit for unit in (1, 1e6, 1e9)]
    assert_allclose(fits[1:], [fits[0]] * 2, rtol=1e-6)
