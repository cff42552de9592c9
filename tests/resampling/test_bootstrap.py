"""Simulated responses and the bootstrap, against closed forms and SciPy."""

import io
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likreg as lr
from likreg.numerics import progress

N = 60
rng = np.random.default_rng(1)
DATA = pd.DataFrame({"x": rng.exponential(size=N), "firm": np.arange(N) // 3, "w": rng.integers(1, 5, N)}).assign(
    y=lambda d: d.x + rng.normal(size=N) * d.x + rng.normal(size=N)[d.firm],
    count=lambda d: rng.poisson(d.w),
)


def test_simulated_responses_have_the_fitted_moments():
    fit = lr.ols("y ~ x + offset(firm)", DATA, weights="w")
    drawn = fit.simulate(20_000, seed=1)
    z = (drawn - (fit.coef.Intercept + fit.coef.x * DATA.x + DATA.firm).to_numpy()) * np.sqrt(
        DATA.w.to_numpy() / fit.s2
    )
    assert np.abs(z.mean(axis=0)).max() < 0.03
    assert z.var() == pytest.approx(1, abs=0.005)  # RSS / n would give 0.967


def test_a_replicate_depends_on_the_seed_and_its_number_alone():
    fit = lr.ols("y ~ x", DATA)
    many = fit.simulate(1000, seed=7)
    np.testing.assert_array_equal(fit.simulate(300, seed=7), many[:300])
    assert len(np.unique(many[:, 0])) == 1000
    assert not np.isin(fit.simulate(3, seed=8), many).any()
    assert (fit.simulate() != fit.simulate()).all()


@pytest.mark.parametrize("kind", ["parametric", "residual", "wild"])
def test_frequencies_are_repeated_rows(kind):
    weighted, repeated = lr.ols("y ~ x", DATA, freq_weights="w"), lr.ols("y ~ x", DATA.loc[DATA.index.repeat(DATA.w)])
    np.testing.assert_allclose(weighted.simulate(2, seed=1), repeated.simulate(2, seed=1), equal_nan=False)
    np.testing.assert_allclose(
        weighted.bootstrap(9, kind, seed=1).params, repeated.bootstrap(9, kind, seed=1).params, equal_nan=False
    )


def test_pairs_draw_observations_not_rows():
    fit = lr.ols("y ~ 1", DATA, freq_weights="w")
    assert fit.bootstrap(20_000, seed=1).se.Intercept == pytest.approx(fit.with_cov("HC0").se.Intercept, rel=0.02)


@pytest.mark.parametrize(("kind", "cov"), [("parametric", "default"), ("wild", "HC2")])
def test_standard_errors_match_their_closed_forms(kind, cov):
    fit = lr.ols("y ~ x", DATA, weights="w")
    np.testing.assert_allclose(fit.bootstrap(20_000, kind, seed=1).se[:2], fit.with_cov(cov).se[:2], rtol=0.03)


def test_the_residual_bootstrap_has_the_spread_of_the_standardized_residuals():
    fit = lr.ols("y ~ x", DATA, weights="w")
    expected = fit.se[:2] * np.std(fit.residuals("standardized"))
    np.testing.assert_allclose(fit.bootstrap(20_000, "residual", seed=1).se[:2], expected, rtol=0.02)


@pytest.mark.parametrize("kind", ["pairs", "wild"])
def test_clusters(kind):
    fit, means = lr.ols("y ~ 1", DATA), DATA.groupby("firm").y.mean()
    boot = fit.bootstrap(20_000, kind, by="firm", seed=1)
    assert boot.se.Intercept == pytest.approx(means.std(ddof=0) / np.sqrt(20), rel=0.02)
    np.testing.assert_array_equal(boot.params, fit.bootstrap(20_000, kind, by=DATA.firm.to_numpy(), seed=1).params)
    assert "of 20 clusters: 20,000 replicates, 0 failed" in repr(boot)


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_intervals_match_scipy(method):
    expected = stats.bootstrap((DATA.x,), np.mean, n_resamples=100_000, method=method, random_state=0)
    found = lr.ols("x ~ 1", DATA).bootstrap(100_000, seed=1).confint(method=method)
    np.testing.assert_allclose(found.loc["Intercept"], expected.confidence_interval, atol=0.005)


def test_bca_does_not_depend_on_the_scale_or_the_kind_of_fit():
    by_link = lr.fit("count ~ 1", DATA, "poisson").bootstrap(999, by="firm", seed=1)
    direct = lr.mle(
        lambda p, d: lr.dist.poisson.logpdf(d["count"], p["rate"]), {"rate": 1}, DATA, constraints={"rate": "positive"}
    ).bootstrap(999, by="firm", seed=1)
    np.testing.assert_allclose(np.exp(by_link.confint(0.9, "bca")), direct.confint(0.9, "bca"), rtol=1e-4)


def test_failures_are_left_out_and_reported():
    boot = lr.ols("y ~ g", DATA.assign(g=np.arange(N) < 2)).bootstrap(200, seed=1)
    np.testing.assert_allclose(boot.se, boot.params.dropna().std())
    with pytest.warns(lr.LikregWarning, match=f"{boot.failed} of 200 replicates"):
        assert boot.confint().notna().all(axis=None)


def test_an_aliased_column_has_no_interval():
    with pytest.warns(lr.LikregWarning):
        boot = lr.ols("y ~ x + I(2 * x)", DATA).bootstrap(50, seed=1)
    assert boot.confint(method="bca").conf_low.isna().tolist() == boot.se.isna().tolist() == [False, False, True, False]


def summed():
    return lr.mle(lambda p, y: -((y - p["m"]) ** 2).sum(), {"m": 0.0}, DATA.y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.bootstrap(1), "at least 2"),
        (lambda fit: fit.simulate(2.5), "whole number"),
        (lambda fit: fit.simulate(2, seed="a"), "seed must be"),
        (lambda fit: fit.bootstrap(9, "pair"), "Did you mean 'pairs'"),
        (lambda fit: fit.bootstrap(9, "residual", by="firm"), "For clusters"),
        (lambda fit: fit.bootstrap(9, by="frim"), "Did you mean 'firm'"),
        (lambda fit: fit.bootstrap(9, by=["firm", "w"]), "one kind of cluster"),
        (lambda fit: fit.bootstrap(9, by=np.zeros(N)), "one cluster"),
        (lambda fit: fit.bootstrap(9, by=DATA.firm.where(DATA.firm > 0)), "missing in 3"),
        (lambda fit: fit.bootstrap(9).confint(95), "level must"),
        (lambda fit: fit.bootstrap(9).confint(method="basic"), "'percentile', 'bca'"),
        (lambda fit: lr.fit("count ~ x", DATA, "poisson").bootstrap(9, "wild"), "poisson cannot have"),
        (lambda fit: lr.fit("count ~ x", DATA, "quasipoisson").simulate(), "not a distribution"),
        (lambda fit: summed().bootstrap(9), "without summing"),
        (lambda fit: summed().simulate(), "@lr.family"),
        (lambda fit: lr.ols("y ~ x", DATA.assign(f=10**8), freq_weights="f").simulate(), "the limit is"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lr.LikregError, match=message):
        call(lr.ols("y ~ x", DATA))


def test_dask_fits_are_refused():
    fit = lr.ols("y ~ x", dd.from_pandas(DATA, npartitions=2))
    for call in (fit.simulate, fit.bootstrap, lambda: lr.study({"OLS": fit}, np.ones((2, N)))):
        with pytest.raises(lr.LikregError, match="rows in memory"):
            call()


@pytest.mark.parametrize(("terminal", "patience"), [(True, 0), (True, 600), (False, 0)])
def test_progress_shows_only_for_long_runs_on_a_terminal(terminal, patience, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    lr.ols("y ~ x", DATA).bootstrap(10)
    assert ("bootstrap" in stream.getvalue()) == (terminal and not patience)


def test_least_squares_is_resampled_without_jax():
    script = (
        "import sys, likreg as lr; lr.ols('Balance ~ Limit', lr.datasets.credit()).bootstrap(9).confint(0.9, 'bca')"
    )
    subprocess.run([sys.executable, "-c", script + "; assert 'jax' not in sys.modules"], check=True)
