"""Separation is told from a finite maximum, its coefficients are named, and Firth's penalty removes it."""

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


def separated_fit(*arguments, **options):
    with pytest.warns(lr.SeparationWarning):
        return lr.fit(*arguments, **options)


def infinite(fit):
    return fit.coef[~np.isfinite(fit.coef)].to_dict()


def assert_same(found, wanted, rtol=1e-6):
    assert_allclose(found, wanted, rtol=rtol, atol=1e-9, equal_nan=False)


@pytest.mark.filterwarnings("ignore:The maximum is on the boundary")
@pytest.mark.parametrize("level", ["c", "a"])
@pytest.mark.parametrize(
    ("family", "link"),
    [
        *[("binomial", link) for link in ("logit", "probit", "cloglog", "cauchit", "log")],
        *[(family, None) for family in ("poisson", "quasipoisson", "negative_binomial", "ordinal", "multinomial")],
        ("zero_inflated_poisson", None),
        (lr.censored("normal", left=0), None),
    ],
    ids=str,
)
def test_the_rest_of_the_fit_is_that_of_the_other_rows(family, link, level):
    table = grouped(family, level=level)
    fit = separated_fit("y ~ x + g", table, family, link=link)
    rest = lr.fit("y ~ x + g", table[table.g != level], family, link=link)
    slopes = [label for label in fit.coef.index if label.endswith("x")]
    assert_same(fit.table().loc[slopes], rest.table().loc[slopes], 1e-5)
    value = "deviance" if family == "quasipoisson" else "loglik"
    assert_same([getattr(fit, value), fit.nobs], [getattr(rest, value), len(table)])
    assert set(infinite(fit)) == {k for k in fit.coef.index if (k.endswith("c]") if level == "c" else k not in slopes)}
    assert all(value == (np.inf if "g[" in k and level == "a" else -np.inf) for k, value in infinite(fit).items())
    assert fit.se[list(infinite(fit))].isna().all()
    assert_same(fit.confint("profile", params=slopes), rest.confint("profile", params=slopes), 1e-4)
    for method in ("lr", "score"):
        assert_same(fit.test("x", method).statistic, rest.test("x", method).statistic, 1e-4)
    assert_same(fit.with_cov("HC0").se[slopes], rest.with_cov("HC0").se[slopes], 1e-5)
    assert_same(fit.predict()[table.g != level], rest.predict(), 1e-5)


@pytest.mark.parametrize("level", ["c", "a"])
def test_tests_and_profiles_of_an_infinite_coefficient(level):
    table = grouped("poisson", level=level)
    fit, totals = separated_fit("y ~ 0 + g", table, "poisson"), table.groupby("g").y.sum()
    # With n zeros, the LR statistic of a rate is 2 n rate.
    assert_allclose(fit.confint("profile").loc[f"g[{level}]"], [-np.inf, np.log(3.841458821 / 60)], rtol=1e-6)
    fit, null = separated_fit("y ~ g", table, "poisson"), lr.fit("y ~ 1", table, "poisson")
    statistic = 2 * special.xlogy(totals, totals / totals.mean()).sum()
    assert_same([fit.test("g", "lr").statistic, lr.lr_test(null, fit).statistic], statistic)
    assert_same(
        lr.lr_test(fit, larger := separated_fit("y ~ g + x", table, "poisson")).statistic,
        2 * (larger.loglik - fit.loglik),
    )
    assert_same(fit.test("g", "score").statistic, ((totals - totals.mean()) ** 2).sum() / totals.mean())
    with pytest.raises(lr.LikregError, match="method='lr'"):
        fit.test("g")


@pytest.mark.parametrize("level", ["c", "a"])
def test_diagnostics_are_those_of_the_other_rows(level):
    table = grouped("poisson", level=level)
    fit, kept = separated_fit("y ~ x + g", table, "poisson"), table.g != level
    rest = lr.fit("y ~ x + g", table[kept], "poisson")
    assert_same(fit.influence().leverage[kept], rest.influence().leverage)
    assert_same([fit.with_cov("HC3").se["x"], fit.deviance], [rest.with_cov("HC3").se["x"], rest.deviance])
    assert_same(fit.predict_interval()[kept], rest.predict_interval())
    assert_same(fit.residuals("pearson")[kept], rest.residuals("pearson"))
    limits = fit.predict_interval()[~kept]
    assert (limits.estimate < 1e-12).all() and limits[["conf_low", "conf_high"]].isna().all().all()
    assert not fit.simulate(20, seed=1)[:, ~kept].any() and "inf" in str(fit.summary()) and len(fit.check().table)


def test_a_sign_that_the_data_leave_open_is_nan():
    table = grouped("binomial").assign(x=lambda t: t.x + 5)
    fit = separated_fit("y ~ g * x", table, "binomial")
    assert fit.coef[["g[T.c]", "g[T.c]:x"]].isna().all() and np.isfinite(fit.coef).sum() == 4
    # Between the observed values of x the probability is zero. Beyond them it may be anything.
    assert_allclose(fit.predict({"g": ["c"] * 3, "x": [-20, 5, 30]}), [np.nan, 0, np.nan], atol=1e-12)
    assert np.isinf(fit.confint("profile", params="g[T.c]")).all().all()
    assert fit.effects().estimate.isna().tolist() == [False, True, False]
    centred = separated_fit("y ~ g * I(x - 5)", table, "binomial")
    assert centred.coef["g[T.c]"] == -np.inf and np.isnan(centred.coef["g[T.c]:I(x - 5)"])


def test_ties_on_the_dividing_line_are_all_that_is_left():
    fit = separated_fit("y ~ x", {"x": [1, 2, 3, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1, 1]}, "binomial")
    assert infinite(fit) == {"Intercept": -np.inf, "x": np.inf}
    assert_same(fit.predict(), [0, 0, 2 / 3, 2 / 3, 2 / 3, 1, 1])


@pytest.mark.parametrize("formulas", [["y ~ g", "zero ~ g"], ["y ~ g"]], ids=len)
def test_both_parts_of_a_hurdle(formulas):
    counts = {"a": [0, 0, 1, 2, 4, 3], "none": [0] * 5, "ones": [0, 1, 1, 1], "positive": [2, 1, 5]}
    table = pd.DataFrame([(g, y) for g, ys in counts.items() for y in ys], columns=["g", "y"])
    fit = separated_fit(formulas, table, "hurdle_poisson")
    assert np.isnan(fit.coef["g[T.none]"]) and fit.coef["g[T.ones]"] == -np.inf
    assert_same(np.exp(fit.coef["Intercept"]), optimize.brentq(lambda m: m / -np.expm1(-m) - 2.5, 0.1, 9))
    if len(formulas) == 2:
        assert fit.params[["zero.g[T.none]", "zero.g[T.positive]"]].tolist() == [np.inf, -np.inf]
        assert_same(fit.predict(), table.groupby("g").y.transform("mean"))
    else:
        assert fit.predict().isna().tolist() == (table.g == "none").tolist()


def test_replicates_take_it_for_a_boundary():
    table = pd.DataFrame({"g": np.repeat(["a", "b"], [40, 10]), "y": np.r_[np.arange(40) % 4, 1, np.zeros(9)]})
    fit = lr.fit("y ~ g", table, "poisson")
    boot, responses = fit.bootstrap(40, seed=1), fit.simulate(40, seed=1)
    assert boot.failed == 0 and boot.se["g[T.b]"] == np.inf and np.isfinite(boot.se["Intercept"])
    assert boot.confint().conf_low["g[T.b]"] == -np.inf
    study = lr.study({"ML": fit}, responses)
    assert_allclose(np.exp(study.estimates["ML"].sum(axis=1)), responses[:, 40:].mean(axis=1), rtol=1e-7)
    assert study.table().boundary.iloc[0] == (~responses[:, 40:].any(axis=1)).sum() > 0


@pytest.mark.parametrize("n", [90, 2000, 120_000])
def test_separation_at_any_size(n):
    table = grouped("poisson", n, level="a")
    fit = separated_fit("y ~ x + g", table, "poisson")
    assert infinite(fit) == {"Intercept": -np.inf, "g[T.b]": np.inf, "g[T.c]": np.inf}
    assert_same(fit.coef["x"], lr.fit("y ~ x + g", table[table.g != "a"], "poisson").coef["x"])
    with pytest.raises(lr.SeparationError, match="firth=True") as error:
        lr.fit("y ~ g + x", table.assign(y=table.x > 0), "binomial")
    assert named(error) == ["x"] and error.value.partial.params["x"] > 3


@pytest.mark.parametrize("origin", [2e3, 1e6, 1e8])
@pytest.mark.parametrize("seed", range(8))
def test_separation_in_columns_far_from_their_origin(origin, seed):
    table = grouped("binomial", seed=seed)
    far = table.assign(x=table.x + origin, flag=0.1 * ((table.g == "c") + origin))
    fit = separated_fit("y ~ x + flag", far, "binomial")
    assert infinite(fit) == {"Intercept": np.inf, "flag": -np.inf}
    limit = lr.fit("y ~ x", table[table.g != "c"], "binomial")
    assert_allclose(fit.coef["x"], limit.coef["x"], atol=1e-14 * origin)
    assert_allclose(fit.loglik, limit.loglik, atol=1e-13 * origin)


def test_a_users_family_and_a_free_likelihood_are_checked_too():
    @lr.family(p="unit")
    def naive(y, p):
        return y * jnp.log(p) + (1 - y) * jnp.log(1 - p)

    table = grouped("binomial")
    for y, end in ((table.y, -np.inf), (1 - table.y, np.inf)):
        fit = separated_fit("y ~ x + g", table.assign(y=y), naive)
        assert infinite(fit) == {"g[T.c]": end}
        assert_same(fit.loglik, lr.fit("y ~ x + g", table[table.g != "c"], "binomial").loglik)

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
    fit = separated_fit("y ~ factor(k)", {"y": y, "k": level}, "binomial")
    assert infinite(fit) == {f"factor(k)[T.{k}]": np.inf if k % 2 else -np.inf for k in separated}
    assert_same(fit.loglik, (150 - n_separated) * np.log(0.25))


def test_an_undetermined_coefficient_is_not_blamed_on_perfect_prediction():
    table = {"g": list("aaaaabbbbbccc"), "y": [0, 2, 3, 1, 4, 5, 0, 2, 6, 3, 0, 0, 0]}
    with pytest.warns(lr.SeparationWarning, match=r"^No row has information.*g\[T.c\] is undetermined"):
        fit = lr.fit("y ~ g", table, "hurdle_poisson")
    assert np.isnan(fit.params["g[T.c]"]) and "perfectly" not in str(fit.summary())


def test_an_unbounded_likelihood_names_the_boundary():
    with pytest.raises(lr.ConvergenceError, match="sigma goes to its boundary"):
        lr.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]})


def test_empty_cells_of_a_multinomial_response_leave_the_other_cells_proportions():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 12, (15, 12))
    counts[1:, 1:] *= rng.random((14, 11)) > 0.15
    counts[3, 0] = 0  # without the reference response, its level's odds are infinite, or 0 / 0
    g, y = np.divmod(rng.permutation(np.repeat(np.arange(counts.size), counts.ravel())), 12)
    fit = separated_fit("y ~ 0 + factor(g)", {"y": y, "g": g}, "multinomial")
    with np.errstate(all="ignore"):
        log_odds = np.log(counts[:, 1:] / counts[:, :1]).T.ravel()
        errors = np.sqrt(1 / counts[:, 1:] + 1 / counts[:, :1]).T.ravel()
    assert np.isnan(log_odds).any() and np.isposinf(log_odds).any() and np.isneginf(log_odds).any()
    assert_allclose(fit.coef, log_odds, atol=1e-9, equal_nan=True)
    assert_same(fit.se[np.isfinite(errors)], errors[np.isfinite(errors)])
    assert_same(fit.loglik, special.xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum(), 1e-12)
