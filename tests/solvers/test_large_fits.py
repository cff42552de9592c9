"""The fast path, with its samples, blocks and compact factors, gives the plain path's answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import likreg as lr
from likreg.design.block import Rows
from likreg.design.matrix import Indicator, Matrix
from likreg.likelihood.regression.model import Regression
from likreg.sources.sampling import subsampled

N = 130_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    level = np.minimum(rng.geometric(0.4, N), 19)  # the last levels have a handful of rows
    table = pd.DataFrame({"year": rng.integers(1990, 2020, N), "income": rng.lognormal(10, 1, N), "level": level})
    table["g"], table["eta"] = table.level.map("g{:02}".format), (table.year - 2005) / 30 + np.sin(level) / 2
    table["normal"] = table.eta + rng.normal(size=N)
    table["poisson"] = rng.poisson(np.exp(table.eta + 1))
    table["binomial"] = (table.normal > 0) | (table.groupby("g").cumcount() == 0)
    table.loc[table.groupby("g").cumcount() == 1, "binomial"] = False
    return table.sort_values("normal")


@pytest.mark.parametrize("family", ["normal", "poisson", "binomial"])
@pytest.mark.parametrize("terms", ["year + log(income)", "year + I(year^2) + income", "g + year + income"])
def test_the_score_equations_hold_on_all_rows(table, family, terms):
    fit = lr.fit(f"{family} ~ {terms}", table, family)
    x = fit.model_matrix().to_numpy()
    q, r = np.linalg.qr(x)
    mean = {"normal": lambda eta: eta, "poisson": np.exp, "binomial": special.expit}[family](x @ fit.coef.to_numpy())
    residuals = table[family].to_numpy() - mean
    variance = {"normal": residuals @ residuals / fit.df_resid, "poisson": mean, "binomial": mean * (1 - mean)}[family]
    scale = variance if family == "normal" else 1
    factor = np.linalg.cholesky((q.T * variance) @ q / scale**2)
    assert np.abs(np.linalg.solve(factor, residuals @ q / scale)).max() < 1e-6
    assert_allclose(fit.se[fit.coef.index], np.linalg.norm(np.linalg.inv(factor.T @ r), axis=1), rtol=1e-7)
    if family == "normal":
        assert_allclose(lr.ols(f"normal ~ {terms}", table).table().iloc[:-1, :2], fit.table().iloc[:-1, :2], rtol=1e-7)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
@pytest.mark.parametrize("counts", [[2, 70_000, 50_000], [70_000, 2, 50_000], [70_000, 50_000, 2]])
def test_a_response_level_that_the_sample_misses(family, counts):
    fit = lr.fit("y ~ 1", {"y": np.repeat([0, 1, 2], counts)}, family)
    assert_allclose(fit.loglik, counts @ np.log(np.divide(counts, sum(counts))), rtol=1e-12)


@given(st.integers(0, 10**6), st.sampled_from([1e-4, 0.01, 0.5]))
def test_a_sample_stands_for_all_rows(seed, rate):
    y = np.sort(np.random.default_rng(seed).poisson(rate, 50_000)).astype(float)
    sample = subsampled(Rows(y, (Matrix(np.ones((len(y), 1))),), (None,)), 4000)
    assert len(sample) == 4000
    assert_allclose([sample.freq.sum(), sample.total(sample.y)], [len(y), y.sum()], rtol=0.01)


@given(st.integers(1001, 9000))
def test_a_sample_is_spread_evenly_and_takes_no_row_twice(n):
    sample = subsampled(Rows(np.arange(n) * 1.0, (Matrix(np.ones((n, 1))),), (None,)), 1000)
    assert (np.diff(sample.y) > 0).all()
    assert_allclose(sample.y, (np.arange(1000) + 0.5) * n / 1000, rtol=0, atol=n / 2000 + 1)
    assert_allclose(sample.freq, n / 1000)


@given(st.integers(0, 10**6), st.floats(1, 3))
def test_a_sample_has_enough_of_each_rare_level(seed, power):
    rng, shares = np.random.default_rng(seed), np.arange(1.0, 31) ** -power
    codes = rng.permutation(30)[rng.choice(30, 200_000, p=shares / shares.sum())]
    matrix, counts = Matrix(np.ones((len(codes), 1)), (Indicator(codes, 1, 29),)), np.bincount(codes, minlength=30)
    sample = subsampled(
        Rows(rng.poisson(2, len(codes)) * 1.0, (matrix,), (None,), position=np.arange(len(codes))), 12_000
    )
    drawn = sample.matrices[0].indicators[0].codes
    assert len(np.unique(sample.position)) == 12_000
    assert (np.bincount(drawn, minlength=30) >= np.minimum(counts, 30)).all()
    assert_allclose(np.bincount(drawn, sample.freq, 30), counts, rtol=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_levels_that_the_sample_misses_in_a_dense_design(seed):
    rng = np.random.default_rng(seed)
    level = rng.permutation(np.repeat(np.arange(8), [40_000, 30_000, 10_000, 3, 3, 2, 2, 2]))
    x, y = np.eye(8)[level] @ (np.eye(8) + rng.normal(size=(8, 8))), rng.poisson(4, len(level)) + 1
    means = pd.Series(y).groupby(level).transform("mean")
    assert_allclose(lr.fit(x, y, "poisson").predict(), means, rtol=1e-8)


@pytest.mark.parametrize("terms", ["year + log(income)", "year + g"])
def test_a_healthy_large_fit_makes_one_exact_pass(table, terms, monkeypatch):
    sizes, evaluate = [], Regression.evaluate
    monkeypatch.setattr(
        Regression, "evaluate", lambda self, theta: sizes.append(self.source.n_rows) or evaluate(self, theta)
    )
    lr.fit(f"poisson ~ {terms}", table, "poisson")
    assert sizes.count(N) == 1


@pytest.mark.parametrize(("terms", "aliased"), [("g + level + year", "level"), ("level + year + g", r"g\[T.g19\]")])
def test_aliasing_with_compact_factors_blames_the_later_column(table, terms, aliased):
    with pytest.warns(lr.LikregWarning, match=f"for {aliased}:"):
        fit = lr.fit(f"poisson ~ {terms}", table, "poisson")
    want = lr.fit("poisson ~ g + year", table, "poisson")
    assert_allclose([fit.loglik, *fit.table().loc["year"]], [want.loglik, *want.table().loc["year"]], rtol=1e-8)


@given(st.integers(0, 10**6), st.lists(st.integers(0, 4), min_size=1, max_size=5))
def test_compact_matrices_multiply_like_dense_ones(seed, widths):
    rng = np.random.default_rng(seed)

    def matrix(widths):  # a width of zero stands for a dense column
        starts = np.cumsum([0, *np.maximum(widths, 1)])
        parts = [
            Indicator(rng.integers(w + 1, size=20, dtype=np.int32), s, w)
            for w, s in zip(widths, starts, strict=False)
            if w
        ]
        return Matrix(rng.normal(size=(20, widths.count(0))), tuple(parts))

    left, right, weights = matrix(widths), matrix(widths[::-1]), rng.normal(size=20)
    x, z, coef = left.to_array(), right.to_array(), rng.normal(size=(left.width, 2))
    assert_allclose(left.gram(weights), x.T * weights @ x, atol=1e-12)
    assert_allclose(left.gram(weights, right), x.T * weights @ z, atol=1e-12)
    assert_allclose(left.weighted_sum(weights), weights @ x, atol=1e-12)
    assert_allclose(left.times(coef), x @ coef, atol=1e-12)
