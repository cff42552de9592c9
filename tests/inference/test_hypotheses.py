import json
from pathlib import Path

import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import likreg as lr
from likreg.inference.testing.parser import parse_equations

R = json.loads((Path(__file__).parent / "reference" / "inference.json").read_text())
DATA = pd.DataFrame(R["data"])
HYPOTHESIS = "x = 2*z + 1, g[T.b] = g[T.c]"
LABELS = ["a", "b", "g[T.x, y = 1]", "I(a - b)", "`a-b`", "`my x`:b", "poly(a, 2)[1]", "1|2", "2.a", "I(a^2)", "(a)"]


def read(text):
    units = np.eye(len(LABELS))
    rows, targets = parse_equations(
        text, {label: lambda k=k: units[[k]] for k, label in enumerate(LABELS)}, len(LABELS)
    )
    return [({LABELS[k]: row[k] for k in np.flatnonzero(row)}, t) for row, t in zip(rows, targets, strict=True)]


def pair(test):
    return test.statistic, test.p_value


@pytest.mark.parametrize("label", LABELS)
def test_any_label_can_be_typed(label):
    assert read(label) == read(f"`{label}`=0") == [({label: 1}, 0)]
    assert read(f"2*{label}/4 - 1 == -(3), {label}") == [({label: 0.5}, -2), ({label: 1}, 0)]


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("a = b = 0", [({"a": 1, "b": -1}, 0), ({"b": 1}, 0)]),
        ("a-b", [({"a": 1, "b": -1}, 0)]),
        ("1e-3 = 2 a;", [({"a": -2}, -1e-3)]),
        ("(a + b) / 2 = .5", [({"a": 0.5, "b": 0.5}, 0.5)]),
        ("poly(a,2)[1] = I(a ** 2)", [({"poly(a, 2)[1]": 1, "I(a^2)": -1}, 0)]),
        ("my x : b", [({"`my x`:b": 1}, 0)]),
    ],
)
def test_reading(text, want):
    assert read(text) == want


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Z = 0", "Did you mean 'z'"),
        ("print(1)", "not a parameter"),
        ("x * z = 1", "not linear"),
        ("1 / x = 1", "not linear"),
        ("x > 0", "equalities"),
        ("x =", "missing"),
        ("", "missing"),
        ("x z", "missing"),
        ("(x = 1", "not closed"),
        ("x / 0 = 1", "divides by zero"),
        ("1 = 1", "no parameter"),
        ("x = x", "nothing to test"),
        ("x = 0, x = 1", "contradict"),
        ("sigma = -1", "outside its domain"),
        ("x = inf", "outside its domain"),
        ("sigma = 0", "boundary of its domain"),
        ("(" * 60 + "x" + ")" * 60, "nest deeper"),
        (3, "is text"),
    ],
)
def test_bad_hypotheses_are_named(text, message):
    with pytest.raises(lr.DataError, match=message):
        lr.ols("y ~ x + z", DATA).test(text)


def test_linear_hypotheses_match_r():
    linear, logit = lr.ols("y ~ x + z + g", DATA), lr.fit("yes ~ x + z + g", DATA, "binomial")
    assert_allclose(pair(linear.test(HYPOTHESIS)), R["wald"], rtol=1e-8)
    assert_allclose(pair(linear.test(HYPOTHESIS, "f")), R["wald"], rtol=1e-8)
    assert_allclose(pair(linear.with_cov("HC3").test(HYPOTHESIS)), R["wald_hc3"], rtol=1e-8)
    assert_allclose(pair(logit.test(HYPOTHESIS)), R["wald_logit"], rtol=1e-6)
    assert_allclose(pair(logit.test(HYPOTHESIS, "lr")), R["lr_logit"], rtol=1e-6)
    small = lr.fit('yes ~ I(z + 2 * x) + I(g != "a") + offset(x)', DATA, "binomial")
    assert_allclose(pair(lr.lr_test(small, logit)), R["lr_logit"], rtol=1e-6)


@pytest.mark.parametrize(
    ("key", "formula", "options", "method"),
    [
        ("f_linear", "y ~ x + z + g", {}, "f"),
        ("f_linear", "y ~ x + z + g", {}, "wald"),
        ("f_gamma", "cost ~ x + z + g", {"family": "gamma", "link": "log"}, "f"),
        ("score_probit", "yes ~ x + z + g", {"family": "binomial", "link": "probit"}, "score"),
        ("scaled_deviance", "count ~ x + z + g", {"family": "quasipoisson"}, "lr"),
        ("lr_multinomial", "pick ~ x + g", {"family": "multinomial"}, "lr"),
    ],
)
def test_terms_match_r(key, formula, options, method):
    fit = lr.fit(formula, DATA, **options)
    table = fit.anova(method).drop("Residuals", errors="ignore")
    assert_allclose(table.statistic, R[key], rtol=1e-5)
    assert fit.test("g", method).statistic == pytest.approx(table.statistic["g"])


def test_an_aliased_column_takes_over_from_a_dropped_term():
    with pytest.warns(lr.LikregWarning):
        fit = lr.ols('y ~ x + z + I(x + z) + g + I(g == "b")', DATA)
    table = fit.anova("f").drop("Residuals")
    assert table.df.tolist() == R["f_aliased"]["df"]
    assert_allclose(table.statistic, np.array(R["f_aliased"]["f"], float))
    with pytest.raises(lr.DataError, match="aliased"):
        fit.test("I(x + z) = 0")


def test_terms_respect_marginality_in_every_formula():
    fit = lr.fit(["y ~ x * g + z", "sigma ~ g"], DATA)
    table = fit.anova()
    assert table.df.to_dict() == {"x": 1, "g": 2, "z": 1, "x:g": 2, "sigma.g": 2}
    assert table.statistic["sigma.g"] == pytest.approx(lr.lr_test(lr.ols("y ~ x * g + z", DATA), fit).statistic)


@pytest.mark.parametrize("method", ["wald", "lr", "score"])
def test_redundant_and_fixed_parts_add_no_degrees_of_freedom(method):
    fit = lr.fit("y ~ x + z + w", DATA, fixed={"w": 0.1})
    plain, wordy = fit.test("x = 1, z = 1", method), fit.test(["x = z = 10 w", "x + z = 2, w = 0.1"], method)
    assert wordy.df == 2
    assert wordy.statistic == pytest.approx(plain.statistic)


def test_a_constraint_across_scales():
    def loglik(slope):
        residuals = DATA.y - slope * DATA.x
        return stats.norm.logpdf(residuals, residuals.mean(), 2 * slope).sum()

    best = -optimize.minimize_scalar(lambda slope: -loglik(slope), bounds=(0.1, 5), options={"xatol": 1e-10}).fun
    fit = lr.fit("y ~ x", DATA)
    assert fit.test("sigma = 2*x", "lr").statistic == pytest.approx(2 * (fit.loglik - best), rel=1e-7)


def test_a_simplex_gives_the_g_test():
    picks = np.repeat([0, 1, 2], [20, 30, 50])
    fit = lr.mle(
        lambda p, y: jnp.log(p["p"])[y.astype(int)], {"p": [0.3, 0.3, 0.4]}, picks, constraints={"p": "simplex"}
    )
    test = fit.test("p[0] = 0.25, p[1] = 0.25, p[2] = 0.5", "lr")
    assert_allclose(pair(test), stats.power_divergence([20, 30, 50], [25, 25, 50], lambda_=0), rtol=1e-6)
    assert fit.test("p[0] = p[1]", "lr").statistic == pytest.approx(test.statistic)
    assert fit.test("p[0] = p[1]", "score").statistic == pytest.approx(10**2 / (50 - 10**2 / 100))  # by outer product
    for impossible in ("p[0] + p[1] = 1.5", "p[0] - p[1] = 1.5"):
        with pytest.raises(lr.LikregError, match="domain"):
            fit.test(impossible, "lr")


@pytest.mark.parametrize(
    ("family", "edge", "key"),
    [("negative_binomial", "theta = inf", "lr_negbin"), ("zero_inflated_poisson", "zero = 0", "lr_inflated")],
)
def test_poisson_is_on_the_boundary_of_wider_families(family, edge, key):
    small, large = (lr.fit("count ~ x + z + g", DATA, each) for each in ("poisson", family))
    want = R[key], stats.chi2.sf(R[key], 1) / 2
    assert_allclose(pair(lr.lr_test(small, large)), want, rtol=1e-5)
    assert_allclose(pair(large.test(edge, "lr")), want, rtol=1e-5)
    both = lr.lr_test(lr.fit("count ~ x + g", DATA, "poisson"), large)
    assert both.p_value == pytest.approx(stats.chi2.sf(both.statistic, [1, 2]).mean())
    assert_allclose(pair(large.test(f"{edge}, z", "lr")), pair(both), rtol=1e-5)


def test_score_test_of_overdispersion_is_one_sided():
    mu = lr.fit("count ~ x", DATA, "poisson").predict()
    z = ((DATA["count"] - mu) ** 2 - DATA["count"]).sum() / np.sqrt(2 * (mu**2).sum())
    test = lr.fit("count ~ x", DATA, "negative_binomial").test("theta = inf", "score")
    assert_allclose(pair(test), [z**2, stats.norm.sf(z)], rtol=1e-5)
    with pytest.warns(lr.LikregWarning, match="boundary"):
        narrow = lr.fit("w ~ x", DATA, "negative_binomial")
    assert pair(narrow.test("theta = inf", "score")) == pair(narrow.test("theta = inf", "lr")) == (0, 1)
    assert pair(lr.lr_test(lr.fit("w ~ x", DATA, "poisson"), narrow)) == (0, 1)


def test_normal_against_t_and_an_interior_value():
    data = DATA.assign(y=DATA.x + np.random.default_rng(1).standard_t(5, 180))
    t = lr.fit("y ~ x", data, "student_t")
    edge, inside = (
        lr.lr_test(lr.ols("y ~ x", data), t),
        lr.lr_test(lr.fit("y ~ x", data, "student_t", fixed={"df": 3}), t),
    )
    assert edge.p_value == pytest.approx(stats.chi2.sf(edge.statistic, 1) / 2)
    assert_allclose(pair(inside), pair(t.test("df = 3", "lr")))
    assert inside.p_value == pytest.approx(stats.chi2.sf(inside.statistic, 1))


def test_a_special_case_written_as_another_family():
    @lr.family(mu="positive")
    def exponential(y, mu):
        return -y / mu - jnp.log(mu)

    gamma = lr.fit("cost ~ x", DATA, "gamma", link="log")
    assert_allclose(pair(lr.lr_test(lr.fit("cost ~ x", DATA, exponential), gamma)), pair(gamma.test("shape = 1", "lr")))


@pytest.mark.parametrize("options", [{"family": "quasibinomial"}, {"family": "binomial", "firth": True}])
def test_lr_test_scales_and_penalises_as_the_large_fit_does(options):
    small, large = lr.fit("yes ~ x", DATA, **options), lr.fit("yes ~ x + g", DATA, **options)
    assert_allclose(pair(lr.lr_test(small, large)), pair(large.test("g", "lr")))


def test_lr_test_on_dask():
    table = dd.from_pandas(DATA, npartitions=3)
    test = lr.lr_test(lr.ols("y ~ x", table), lr.ols("y ~ x + g", table))
    assert_allclose(pair(test), pair(lr.ols("y ~ x + g", DATA).test("g", "lr")))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("count ~ z", {}, "not nested"),
        ("count ~ x + offset(z)", {}, "not nested"),
        ("count ~ x", {"link": "sqrt"}, "not nested"),
        ("count ~ 1", {"family": "normal"}, "a probability, not a density"),
        ("count ~ x + g + z", {}, "smaller fit first"),
        ("w ~ x", {}, "responses"),
        ("count ~ x", {"weights": "w"}, "weights"),
        ("count ~ x", {"data": DATA[:170]}, "170 and 180"),
        ("count ~ x", {"data": DATA.assign(x=DATA.z)}, "not nested"),
        ("count ~ x", {"family": "quasipoisson"}, "quasi"),
    ],
)
def test_lr_test_refuses(formula, options, message):
    small = lr.fit(formula, **{"data": DATA, "family": "poisson"} | options)
    with pytest.raises(lr.LikregError, match=message):
        lr.lr_test(small, lr.fit("count ~ x + g", DATA, "poisson"))


def test_nothing_passes_for_robust():
    fit = lr.ols("y ~ x + z", DATA).with_cov("HC1")
    calls = [lambda method=method: fit.test("x", method) for method in ("lr", "score", "f")]
    calls += [
        lambda: fit.anova("lr"),
        fit.sigma2_interval,
        lambda: fit.confint("profile"),
        lambda: fit.confint("exact"),
    ]
    for call in [*calls, lambda: lr.lr_test(lr.ols("y ~ x", DATA), fit)]:
        with pytest.raises(lr.LikregError, match="robust"):
            call()


def test_more_constraints_than_clusters_allow():
    with pytest.warns(lr.LikregWarning, match="too few clusters"):
        fit = lr.ols("y ~ x + z + w", DATA).with_cov("cluster", by="g")
    with pytest.raises(lr.LikregError, match="too few clusters"):
        fit.test("x, z, w")


def test_a_label_that_reads_as_a_number_needs_backticks():
    credit = lr.datasets.credit()
    fit = lr.ols("Balance ~ `2020` + Age", credit.rename(columns={"Limit": "2020"}))
    with pytest.raises(lr.DataError, match="2020 may be a number or a label. Write `2020` or 2020e0"):
        fit.test("2020 = Age")
    want = lr.ols("Balance ~ Limit + Age", credit).test("Limit = Age / 2020")
    assert fit.test("`2020` = Age / 2020e0").statistic == pytest.approx(want.statistic)
