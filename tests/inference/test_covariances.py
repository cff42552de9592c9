import json
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import likreg as lr
from likreg.design import contrasts as design
from likreg.inference.covariance import clusters
from likreg.inference.covariance import kinds as covariance
from likreg.inference.covariance.hat_values import leverages
from likreg.sources.memory import MemorySource

R = json.loads((Path(__file__).parent / "reference" / "inference.json").read_text())
DATA = pd.DataFrame(R["data"])
MODELS = {
    "linear": lambda data, **more: lr.ols("y ~ x + z + g", data, **more),
    "weighted": lambda data, **more: lr.fit("y ~ x + z + g", data, weights="w", **more),
    "counts": lambda data, **more: lr.fit("count ~ x + z + g", data, "poisson", **more),
    "logit": lambda data, **more: lr.fit("yes ~ x + z + g", data, "binomial", **more),
}
ROBUST = {
    **{kind: (kind, {}) for kind in ("HC0", "HC1", "HC2", "HC3")},
    "firm": ("cluster", {"by": "firm"}),
    "two_way": ("cluster", {"by": ["firm", "year"]}),
    "HAC": ("HAC", {"lags": 5}),
}
ALL = [*ROBUST.values(), ("opg", {}), ("expected", {})]


def assert_same_covariances(one, other, kinds=ALL):
    for kind, options in kinds:
        got, want = (fit.with_cov(kind, **options) for fit in (one, other))
        assert np.array_equal(np.isfinite(want.se), np.isfinite(want.params)), kind  # only an aliased one has none
        assert np.isfinite(want.se).any(), kind
        scale = np.outer(want.se, want.se)
        assert_allclose(got.vcov / scale, want.vcov / scale, atol=1e-7, err_msg=kind)


@pytest.mark.parametrize("model", MODELS)
def test_sandwiches_match_r(model):
    fit, want = MODELS[model](DATA), R["covariances"][model]
    for name, (kind, options) in ROBUST.items():
        if name == "two_way" and want["two_way_least_eigenvalue"] < 0:  # R leaves such a matrix as it is
            with pytest.warns(lr.LikregWarning, match="semi-definite"):
                assert (fit.with_cov(kind, **options).se[:5] >= want[name]).all()
        else:
            assert_allclose(fit.with_cov(kind, **options).se[:5], want[name], rtol=1e-6, err_msg=name)


def test_outer_product_matches_r():
    assert_allclose(MODELS["logit"](DATA).with_cov("opg").se, R["opg"], rtol=1e-6)


@pytest.mark.parametrize("model", ["linear", "logit"])
def test_frequencies_are_repeated_rows(model):
    data = DATA.assign(times=DATA.w**2)
    assert_same_covariances(
        MODELS[model](data, freq_weights="times"), MODELS[model](data.loc[data.index.repeat(data.times)])
    )


def test_blocks_shorter_than_the_lags_change_nothing(monkeypatch):
    monkeypatch.setattr(clusters, "_UNMERGED_CELLS", 0)
    fit = MODELS["linear"](DATA)
    likelihood = fit._estimate.likelihood
    cut = replace(fit._estimate, likelihood=likelihood.on(MemorySource(likelihood.source.rows, 3)))
    assert_same_covariances(lr.Fit(cut), fit)


def test_dask_gives_the_same():
    assert_same_covariances(MODELS["logit"](dd.from_pandas(DATA, npartitions=4)), MODELS["logit"](DATA))


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
def test_factors_stored_as_codes_give_the_same(monkeypatch):
    formula = "y ~ x + factor(year) + I(2 * x) + factor(w):g"
    dense = lr.ols(formula, DATA)
    monkeypatch.setattr(design, "_COMPACT_CELLS", 0)
    compact = lr.ols(formula, DATA)
    assert compact._estimate.likelihood.source.rows.matrices[0].indicators
    assert_same_covariances(compact, dense, [ROBUST[name] for name in ("HC3", "firm", "HAC")])


def test_kind_and_options_repeat_a_covariance():
    fit = MODELS["logit"](DATA)
    for kind, options in [*ALL, ("HAC", {}), ("cluster", {"by": DATA.firm}), ("default", {}), ("observed", {})]:
        found = fit.with_cov(kind, **options)._covariance
        again = covariance.covariance_of(fit._estimate, found.kind, **found.options)
        assert_allclose(again.matrix, found.matrix, equal_nan=False)


def test_cluster_labels_follow_the_input_rows():
    data = DATA.assign(x=DATA.x.mask(DATA.index % 7 == 0), firm=DATA.firm.astype(str).mask(DATA.index == 7))
    want = lr.ols("y ~ x", data.dropna()).with_cov("cluster", by="firm")
    by_formula, by_arrays = lr.ols("y ~ x", data), lr.ols(np.column_stack([np.ones(180), data.x]), data.y)
    for fit, by in [(by_formula, "firm"), (by_formula, data.firm), (by_arrays, list(data.firm))]:
        assert_allclose(fit.with_cov("cluster", by=by).se, want.se)
    assert "t(24)" in str(want.summary())
    with pytest.raises(lr.DataError, match="180"):
        by_arrays.with_cov("cluster", by=data.dropna().firm)


def test_two_way_clusters_are_made_semidefinite_whatever_the_units():
    fits = []
    for data in (DATA, DATA.assign(x=1000 * DATA.x)):
        with pytest.warns(lr.LikregWarning) as caught:
            fits.append(lr.ols("y ~ x + factor(year)", data).with_cov("cluster", by=["firm", "year"]))
        assert any("semi-definite" in str(warning.message) for warning in caught)
    assert np.linalg.eigvalsh(fits[0]._covariance.matrix).min() > -1e-12  # `vcov` withholds the years' part
    assert_allclose(fits[0].se["x"], 1000 * fits[1].se["x"])
    assert "negative eigenvalues" in str(fits[0].summary())


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("hc3", {}, "Did you mean 'HC3'"),
        ("HC3", {}, "rows 4 have a leverage of one"),
        ("HC0", {"by": "firm"}, "Unknown option"),
        ("cluster", {}, "need by="),
        ("cluster", {"by": "frim"}, "Did you mean 'firm'"),
        ("cluster", {"by": "one"}, "too few clusters"),
        ("cluster", {"by": "gappy"}, "missing in rows 3"),
        ("cluster", {"by": ["firm", "year", "g"]}, "two ways at most"),
        ("HAC", {"lags": 1.5}, "whole number"),
        ("HAC", {"lags": 180}, "whole number"),
    ],
)
def test_bad_covariances_are_named(kind, options, message):
    data = DATA.assign(alone=DATA.index == 4, one=1, gappy=DATA.firm.mask(DATA.index == 3))
    with pytest.raises(lr.DataError, match=message):
        lr.ols("y ~ x + alone", data).with_cov(kind, **options)


def test_a_covariance_that_would_belie_its_label_is_refused():
    @lr.family(mu="real")
    def bare(y, mu):
        return -jnp.cosh((y - mu) / 3)

    summed = lr.mle(lambda p, y: -((y - p["mu"]) ** 2).sum(), {"mu": 0.0}, DATA.y)
    for fit, kind, message in [
        (lr.fit("count ~ x", DATA, "quasipoisson"), "opg", "true likelihood"),
        (lr.fit("y ~ x", DATA, bare), "expected", "cdf="),
        (lr.fit("y ~ x", DATA, bare), "HC3", "GLMs"),
        (summed, "HC0", "without summing"),
        (summed, "expected", "regression"),
    ]:
        with pytest.raises(lr.LikregError, match=message):
            fit.with_cov(kind)


def test_expected_information_by_quadrature():
    fit = lr.fit("y ~ 1", DATA.assign(y=np.random.default_rng(1).standard_t(3, 180)), "student_t")
    _, sigma, df = fit.params
    trigammas = (special.polygamma(1, df / 2) - special.polygamma(1, (df + 1) / 2)) / 4
    cross = -2 / (sigma * (df + 1) * (df + 3))
    information = [
        [(df + 1) / (df + 3) / sigma**2, 0, 0],
        [0, 2 * df / (df + 3) / sigma**2, cross],
        [0, cross, trigammas - (df + 5) / (2 * df * (df + 1) * (df + 3))],
    ]
    assert_allclose(fit.with_cov("expected").vcov, np.linalg.inv(information) / 180, rtol=1e-6, atol=1e-9)


def test_expected_information_by_summing():
    fit = lr.fit("count ~ 1", DATA, "negative_binomial")
    mu, theta, y = np.exp(fit.params.iloc[0]), fit.params["theta"], np.arange(500)
    score = special.digamma(y + theta) - special.digamma(theta) + np.log(theta / (theta + mu)) + (mu - y) / (theta + mu)
    information = [mu / (1 + mu / theta), stats.nbinom.pmf(y, theta, theta / (theta + mu)) @ score**2]
    assert_allclose(fit.with_cov("expected").se, (180 * np.array(information)) ** -0.5, rtol=1e-7)


def test_expected_information_with_a_point_mass():
    fit = lr.fit("y ~ 1", DATA.assign(y=DATA.y.clip(0)), lr.censored("normal", left=0))
    mu, sigma = fit.params
    c = -mu / sigma
    f, below = stats.norm.pdf(c), stats.norm.cdf(c)
    cross = (1 + c**2) * f + c * f**2 / below
    information = [[1 - below + c * f + f**2 / below, cross], [cross, 2 * (1 - below) + c * cross]]
    assert_allclose(fit.with_cov("expected").vcov, np.linalg.inv(information) * sigma**2 / 180, rtol=1e-6)


def test_expected_is_observed_for_a_canonical_link():
    fit = lr.fit("pick ~ x", DATA, "multinomial")
    assert_allclose(fit.with_cov("expected").vcov, fit.vcov, rtol=1e-7)
    likelihood = fit._estimate.likelihood
    hat_values = likelihood.per_row(fit._estimate.theta, leverages(fit._estimate))
    assert hat_values.sum() == pytest.approx(4)
