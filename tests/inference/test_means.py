"""Marginal means and their contrasts, against emmeans, closed forms and averages of predictions."""

import itertools
import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import likreg as lr
from likreg.inference.means.adjustments import range_quantile, range_tail

REFERENCE = Path(__file__).parent / "reference"
R = json.loads((REFERENCE / "means.json").read_text())
DATA = pd.DataFrame(json.loads((REFERENCE / "anova.json").read_text())["data"])
DATA["grade"] = np.digitize(DATA.y, [0, 1])
PLAIN = lr.ols("y ~ a * b + a * x + c + log(w)", DATA)
CELLS = pd.DataFrame(itertools.product("pqr", "klm", "uv"), columns=list("abc")).assign(x=DATA.x.mean())


def assert_as_in_r(table, name, rtol=1e-7, columns=None):
    for column in columns or R[name]:
        assert_allclose(table[column], np.array(R[name][column], float), rtol, 1e-13, err_msg=column)  # R has 1 - cdf


def test_means_match_emmeans():
    assert_as_in_r(PLAIN.means("a"), "means")
    assert_as_in_r(by := PLAIN.means("a", by="b"), "by")
    assert by.index.names == ["b", "a"] and by.equals(PLAIN.means(["b", "a"]))
    assert_as_in_r(PLAIN.means("a", at={"x": [0, 3], "b": ["k", "m"]}, level=0.9), "at")
    chain = lr.ols("y ~ a * b + b * c + c * factor(w) + factor(w) * a + x", DATA)
    assert_as_in_r(chain.means("x", at={"x": [1, 2]}), "chain")


@pytest.mark.parametrize("adjust", ["tukey", "holm", "none"])
def test_contrasts_match_emmeans(adjust):
    table = PLAIN.contrasts("a", by="b", adjust=adjust)
    assert table.loc["k"].index.tolist() == ["q - p", "r - p", "r - q"]
    assert_as_in_r(table, adjust, 1e-5)


def test_a_control_and_a_robust_covariance():
    table = PLAIN.contrasts("a", by="b", against="q")
    assert table.loc["k"].index.tolist() == ["p - q", "r - q"] and "Sidak" in repr(table)
    assert_as_in_r(table, "against")
    assert_as_in_r(PLAIN.with_cov("HC3").contrasts("a"), "robust", 1e-5)


def test_means_are_averaged_on_the_link_and_taken_back():
    columns = ["estimate", "std_error", "conf_low", "conf_high"]
    counts = lr.fit("count ~ a * c + x + offset(log(w))", DATA, "poisson")
    assert_as_in_r(counts.means("a"), "counts", columns=columns)
    assert counts.means("a").p_value.isna().all()
    assert_allclose(np.exp(counts.means("a", scale="link").conf_low), R["counts"]["conf_low"])
    assert_as_in_r(counts.contrasts("a", exp=True), "ratios", 1e-4)
    assert_as_in_r(lr.fit("cost ~ a + b", DATA, "gamma", link="inverse").means("a"), "gamma", 1e-6, columns)


def test_an_empty_cell_leaves_what_is_estimable():
    with pytest.warns(lr.LikregWarning, match="No coefficient"):
        fit = lr.ols("y ~ a * b + c", DATA.query("a != 'p' or b != 'k'"))
    assert_as_in_r(fit.means("a"), "gappy")
    assert fit.means("c").estimate.isna().all() and "not estimable" in repr(fit.means("c"))
    assert_as_in_r(fit.contrasts("c"), "gappy_pairs")
    pairs = fit.contrasts("a")
    assert pairs.p_value.isna().tolist() == [True, True, False]
    assert_allclose(pairs.p_value["r - q"], fit.contrasts("a", adjust="none").p_value["r - q"])


def test_categorical_responses():
    ordinal = lr.fit("grade ~ a + c + x", DATA, "ordinal")
    assert_as_in_r(ordinal.contrasts("a"), "ordinal", 1e-4)
    for fit in (ordinal, lr.fit("b ~ a + c + x", DATA, "multinomial")):
        for scale in ("response", "link"):
            means, ends = fit.means("a", at={"c": "u"}, scale=scale), fit.predict_interval(CELLS[::6], scale=scale)
            for column in ("estimate", "conf_low"):
                assert_allclose(means[column], np.ravel(ends[column]), 1e-6)
    pairs = fit.contrasts("a", adjust="none")
    assert_allclose(pairs.loc["q - p"], fit.table().loc[["l.a[T.q]", "m.a[T.q]"]])


def test_a_users_family_with_two_formulas():
    @lr.family(mu="real", s="positive", mean=lambda mu, s: mu + np.euler_gamma * s)
    def gumbel(y, mu, s):
        return -jnp.log(s) - (y - mu) / s - jnp.exp(-(y - mu) / s)

    fit = lr.fit(["y ~ a + c", "s ~ b"], DATA, gumbel)

    def first(p):
        log_s = p["s.Intercept"] + (p["s.b[T.l]"] + p["s.b[T.m]"]) / 3
        return p["Intercept"] + p["c[T.v]"] / 2 + np.euler_gamma * jnp.exp(log_s)

    assert_allclose(fit.means("a").iloc[0], fit.derive(first).iloc[0], 1e-6)
    assert_allclose(fit.contrasts("b", parameter="s", adjust="none").iloc[0], fit.table().loc["s.b[T.l]"])
    with pytest.raises(lr.DataError, match="parameter="):
        fit.contrasts("b")


def test_a_curve_is_averaged_over_all_combinations():
    fit = lr.ols(["cost ~ k * exp(r * x)", "k ~ a + b", "r ~ c"], DATA, start={"k": 1, "r": 0.3})
    assert_allclose(fit.means("a").estimate, fit.predict(CELLS).groupby(CELLS.a).mean())
    one = fit.means("a", at={"b": "k", "c": "u"})
    assert_allclose(one.conf_low, fit.predict_interval(CELLS[::6]).conf_low)
    assert_allclose(fit.contrasts("a", parameter="k", adjust="none").iloc[0], fit.table().loc["k.a[T.q]"])


def test_a_split_plot_has_the_errors_and_df_of_its_strata():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(itertools.product(range(12), "klm"), columns=["plot", "sub"])
    data["whole"] = data["plot"] % 3
    data["y"] = rng.normal(size=36) + 2 * rng.normal(size=12).repeat(3)
    fit = lr.fit("y ~ factor(whole) * sub + (1 | plot)", data)
    between = lr.ols("y ~ factor(whole)", data.groupby("plot")[["y", "whole"]].mean()).contrasts("whole")
    within = lr.ols("y ~ factor(plot) + sub", data)
    assert_allclose(fit.contrasts("whole").df, 9, 1e-4)
    assert_allclose(fit.contrasts("whole").drop(columns="df"), between, 1e-4)
    assert_allclose(fit.contrasts("sub").df, 18, 1e-4)
    assert_allclose(fit.contrasts("sub").estimate, within.contrasts("sub").estimate)
    test = lr.lr_test(lr.fit("y ~ factor(whole) + sub + (1 | plot)", data), fit, method="f")
    assert_allclose([test.p_value, test.df_denominator], [fit.anova().p_value.iloc[-1], 18], 1e-4)


def test_a_separated_level_is_at_its_limit():
    with pytest.warns(lr.SeparationWarning):
        fit = lr.fit("y ~ g", {"y": [0, 1, 1, 0, 0, 0, 0, 0, 1], "g": list("aaabbccdd")}, "binomial")
    assert_allclose(fit.means("g").estimate, [2 / 3, 0, 0, 0.5], atol=1e-9)
    assert fit.means("g").std_error.isna().tolist() == [False, True, True, False]
    assert_allclose(fit.contrasts("g").estimate, [-np.inf, -np.inf, -np.log(2), np.nan, np.inf, np.inf])


def test_numbers_count_frequencies_and_need_no_rows_in_memory():
    repeated = DATA.loc[DATA.index.repeat(DATA.w)]
    want = lr.ols("y ~ a + x", repeated).means("a")
    assert_allclose(lr.ols("y ~ a + x", DATA, freq_weights="w").means("a"), want)
    assert_allclose(lr.ols("y ~ a + x", dd.from_pandas(repeated, 3)).means("a"), want)
    assert pickle.loads(pickle.dumps(want)).attrs == want.attrs


def test_a_number_with_two_values_is_compared_at_both():
    data = DATA.assign(treated=(DATA.c == "v") * 1.0, one=1.0)
    for fit in (lr.ols("y ~ treated + x", data), lr.ols(data[["one", "treated", "x"]], data.y)):
        assert_allclose(fit.contrasts("treated").loc["1 - 0"], fit.table().loc["treated"])
        assert_allclose(fit.means("x").estimate, DATA.y.mean())


def test_many_factors_need_no_full_grid():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"f{k}": rng.choice(list("abcd"), 300) for k in range(30)}).assign(y=rng.normal(size=300))
    fit = lr.ols("y ~ .", data)
    assert_allclose(fit.means("f0").estimate["a"], fit.coef.iloc[0] + fit.coef.iloc[4:].sum() / 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.means("A"), "Did you mean 'a'"),
        (lambda fit: fit.means("a", by="a"), "only other ones"),
        (lambda fit: fit.means("a", at={"b": "z"}), "level of b"),
        (lambda fit: fit.means("a", at={"x": None}), "missing"),
        (lambda fit: fit.means("a", at={"w": 0}), "reference grid"),
        (lambda fit: fit.means("a", level=95), "between 0 and 1"),
        (lambda fit: fit.contrasts("x"), "two values"),
        (lambda fit: fit.contrasts("a", against="z"), "'p', 'q', 'r'"),
        (lambda fit: fit.contrasts("a", adjust="fdr"), "'holm'"),
        (lambda fit: fit.contrasts("x", at={"x": range(300)}), "limit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(lr.DataError, match=message):
        call(PLAIN)


@pytest.mark.parametrize(("k", "df"), [(3, 1), (3, 2.5), (5, 20), (20, 4), (200, 50), (6, np.inf)])
def test_the_studentized_range_matches_scipy(k, df):
    q = range_quantile(0.95, k, np.array([df]))[0] * np.array([0.5, 1, 1.3])
    want = stats.studentized_range.sf(q, k, df)
    assert_allclose(range_tail(q, k, np.full(3, df)), want, 2e-6)
    assert_allclose(want[1], 0.05, 2e-6)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(0, 30), st.floats(1, 1e5), st.integers(3, 40))
def test_the_range_lies_between_one_comparison_and_bonferroni(t, df, k):
    one, (two, many) = 2 * special.stdtr(df, -t), (range_tail(np.r_[t * 2**0.5], n, np.r_[df]) for n in (2, k))
    assert_allclose(two, one, 1e-6)
    assert one * (1 - 1e-6) <= many <= one * k * (k - 1) / 2 * (1 + 1e-6)


def test_a_term_stands_for_its_variables():
    fit = lr.ols("y ~ factor(w) * c", DATA)
    assert fit.contrasts("factor(w):c").equals(fit.contrasts(["w", "c"]))


def test_absorbed_factors_are_averaged_over_like_dummies():
    absorbed, dummies = (lr.fit(f"count ~ a * c + x {bar} factor(w) + b", DATA, "poisson") for bar in "|+")
    assert_allclose(absorbed.means("a", by="c"), dummies.means("a", by="c"), 1e-6)
    assert_allclose(absorbed.contrasts("a"), dummies.contrasts("a"), 1e-5)
    options = {"at": {"a": ["p", "q"]}, "by": "b"}
    assert_allclose(absorbed.effects("x", **options), dummies.effects("x", **options), 1e-5)
    assert len(absorbed.plot("fit").axes[0].lines) == 3


def test_sampling_weights_set_the_means_of_numbers():
    fit = lr.ols("y ~ c * x", DATA, sampling_weights=DATA.w.to_numpy())
    at = {"x": np.average(DATA.x, weights=DATA.w)}
    assert_allclose(fit.contrasts("c"), fit.effects("c", at=at))


def test_a_curve_with_random_effects_has_means_of_its_parameters_only():
    fit = lr.fit(
        ["y ~ k + exp(r * x)", "k ~ a + (1 | b)"], DATA, start={"k": 0, "r": 0.2}, fixed={"k.sd(Intercept | b)": 0.3}
    )
    assert_allclose(fit.contrasts("a", parameter="k", adjust="none").iloc[0], fit.table().loc["k.a[T.q]"])
    for call in (lambda: fit.means("a"), lambda: fit.predict(scale="link"), fit.model_matrix):
        with pytest.raises(lr.LikregError, match="parameter"):
            call()


@pytest.mark.filterwarnings("ignore:No coefficient is estimated")
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sets(st.sampled_from(["a", "b", "c", "d", "x"]), min_size=1, max_size=3), min_size=1, max_size=5))
def test_any_formula_gives_the_average_over_the_full_grid(terms):
    cells = CELLS.merge(pd.Series(["s", "t"], name="d"), how="cross")
    rng, data = np.random.default_rng(0), pd.concat([cells] * 3)
    data = data.assign(x=DATA.x.mean() + np.repeat([-1, 0, 1], len(cells)), y=rng.normal(size=len(data)))
    fit = lr.ols("y ~ a + " + " + ".join(":".join(sorted(term)) for term in terms), data)
    assert_allclose(fit.means("a").estimate, fit.predict(cells).groupby(cells.a).mean(), atol=1e-10)
