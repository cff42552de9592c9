"""A replicate that is fitted in a batch must be the fit that a user would get from the same data."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import likreg as lr
from likreg.estimation.estimators import MaximumLikelihood
from likreg.likelihood.autodiff import batched as evaluation
from likreg.resampling import draws, refits
from likreg.resampling.draws import seeded
from likreg.solvers import batched_newton as climbing

N = 90
rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=N), "z": rng.normal(size=N), "g": np.tile(list("abc"), N // 3)}).assign(
    w=rng.integers(1, 5, N),
    twice=lambda d: 2 * d.x,
    real=lambda d: 1 + d.x + rng.standard_t(5, N),
    count=lambda d: rng.poisson(np.exp(1 + 0.3 * d.x) * rng.gamma(3, 1 / 3, N)),
    positive=lambda d: rng.gamma(5, np.exp(0.2 * d.x) / 5),
    share=lambda d: rng.binomial(d.w, 1 / (1 + np.exp(-d.x))) / d.w,
    level=lambda d: np.digitize(d.x + rng.logistic(size=N), [-0.7, 0.7]),
)


@lr.family(mu="real", scale="positive", sample=lambda rng, mu, scale: rng.gumbel(mu, scale))
def gumbel(y, mu, scale):
    z = (y - mu) / scale
    return -z - jnp.exp(-z) - jnp.log(scale)


MODELS = {
    "ols": ("real", lambda d: lr.ols("real ~ x + g + offset(z)", d, weights="w")),
    "aliased ols": ("real", lambda d: lr.ols("real ~ x + twice + z", d)),
    "normal": ("real", lambda d: lr.fit("real ~ x + twice + g", d, weights="w")),
    "fixed": ("real", lambda d: lr.fit("real ~ x + z", d, "student_t", fixed={"df": 4, "z": 0.1})),
    "user": ("real", lambda d: lr.fit(["real ~ x", "scale ~ z"], d, gumbel)),
    "poisson": ("count", lambda d: lr.fit("count ~ x + g + offset(log(w))", d, "poisson")),
    "negative binomial": ("count", lambda d: lr.fit("count ~ x", d, "negative_binomial")),
    "gamma": ("positive", lambda d: lr.fit("positive ~ x", d, "gamma")),
    "trials": ("share", lambda d: lr.fit("share ~ x", d, "binomial", weights="w")),
    "firth": ("share", lambda d: lr.fit("share ~ x", d, "binomial", weights="w", firth=True)),
    "multinomial": ("level", lambda d: lr.fit("level ~ x", d, "multinomial")),
}
pytestmark = pytest.mark.filterwarnings("ignore::likreg.LikregWarning")


@pytest.fixture
def alone(monkeypatch):
    """The calls to the single-fit optimiser."""
    calls, refit = [], MaximumLikelihood.refit
    monkeypatch.setattr(MaximumLikelihood, "refit", lambda *args: calls.append(args) or refit(*args))
    return calls


@pytest.fixture(params=["the fit's code", "compiled lanes"])
def route(request, monkeypatch):
    if request.param == "compiled lanes":
        monkeypatch.setattr(evaluation, "_WORTH_COMPILING", 0)
        monkeypatch.setattr(evaluation, "_LEAST_FILL", 0)


def assert_like_single_fits(make, column, responses, kinds):
    fits = {kind: make(DATA).with_cov(kind) for kind in kinds}
    study = lr.study(fits, responses)
    assert len(responses) and kinds
    for k, y in enumerate(responses):
        single = make(DATA.assign(**{column: y}))
        aliased = single._estimate.likelihood.parameters.aliased[single._estimate.shown]
        for kind in kinds:
            params, errors = study.estimates[kind].iloc[k], study.std_errors[kind].iloc[k]
            assert np.array_equal(params.isna(), aliased) and np.array_equal(errors.isna(), aliased)
            np.testing.assert_allclose(params, single.params, rtol=1e-7, atol=1e-9)
            np.testing.assert_allclose(errors, single.with_cov(kind).se, rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_new_responses_give_the_single_fits(name, alone, route):
    column, make = MODELS[name]
    assert_like_single_fits(make, column, make(DATA).simulate(4, seed=1), ["default", "observed", "HC1"])
    assert bool(alone) == (name == "firth")


@pytest.mark.parametrize("name", ["ols", "normal", "user", "poisson", "firth"])
def test_counts_give_the_fits_to_repeated_rows(name, route):
    make = MODELS[name][1]
    fit = make(DATA)
    counts = seeded(draws.from_rows(fit._estimate, None), N, 3)(0, 4).astype(int)
    expected = [make(DATA.loc[DATA.index.repeat(row)]).params for row in counts]
    np.testing.assert_allclose(fit.bootstrap(4, seed=3).params, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", ["ols", "normal"])
def test_linear_sandwiches(name):
    column, make = MODELS[name]
    assert_like_single_fits(make, column, make(DATA).simulate(2, seed=1), ["HC0", "HC2", "HC3", "HAC"])


def test_quasi_families_take_each_replicates_dispersion():
    responses = np.random.default_rng(1).gamma(2, 1e-3, (3, N))
    assert_like_single_fits(lambda d: lr.fit("count ~ x", d, "quasipoisson"), "count", responses, ["default"])


def test_responses_far_from_the_fit_are_still_fitted():
    column, make = MODELS["normal"]
    responses = make(DATA).simulate(4, seed=1) * np.array([[1e-6], [30], [1e9], [1]]) + np.array([[0], [0], [0], [50]])
    assert_like_single_fits(make, column, responses, ["default"])


def test_a_boundary_is_a_result_and_no_trap():
    make = MODELS["negative binomial"][1]
    responses = np.array([np.tile([2, 3, 3, 4, 3], N // 5), DATA["count"]])
    on_boundary = make(DATA.assign(count=responses[0]))
    study = lr.study({"inside": make(DATA), "edge": on_boundary}, responses)
    for name in ("inside", "edge"):
        np.testing.assert_allclose(study.estimates[name], [on_boundary.params, make(DATA).params], rtol=1e-6)
    assert study.estimates["edge", "theta"][0] == np.inf
    assert (study.table().failed == 0).all() and (study.table().boundary == 1).all()


def test_separation_is_found_exactly_where_a_single_fit_finds_it():
    data = pd.DataFrame({"x": np.arange(8.0), "y": [0, 1, 0, 0, 1, 0, 1, 1]})
    responses = np.random.default_rng(2).integers(2, size=(60, 8)) * (np.arange(8) > 2)
    # On one sorted variable, the responses are separated if they change at most once.
    separated = np.abs(np.diff(responses)).sum(axis=1) <= 1
    study = lr.study({"ML": lr.fit("y ~ x", data, "binomial")}, responses)
    assert 0 < separated.sum() < 60
    np.testing.assert_array_equal(study.estimates["ML", "x"].isna(), separated)


def test_exact_fits_fail_by_likelihood_and_stand_by_least_squares():
    exact = (1 + 2 * DATA.x.to_numpy())[None]
    table = lr.study({"ML": lr.fit("real ~ x", DATA), "OLS": lr.ols("real ~ x", DATA)}, exact, {"x": 2}).table()
    assert table.failed.tolist() == [1, 0]
    assert table.bias["OLS", "x"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("fitter", [lr.ols, lr.fit])
def test_a_replicate_that_misses_a_level_fails(fitter):
    fit = fitter("real ~ x + g", DATA.assign(g=["rare"] * 2 + ["usual"] * (N - 2)))
    missed = seeded(draws.from_rows(fit._estimate, None), N, 1)(0, 60)[:, :2].sum(axis=1) == 0
    boot = fit.bootstrap(60, seed=1)
    assert boot.failed == missed.sum() > 0
    np.testing.assert_array_equal(boot.params.isna().all(axis=1), missed)


@pytest.mark.parametrize("kind", ["pairs", "parametric"])
@pytest.mark.parametrize("name", ["ols", "poisson"])
def test_the_batch_size_changes_nothing(name, kind, monkeypatch):
    fit = MODELS[name][1](DATA)
    expected = fit.bootstrap(400, kind, seed=5).params
    monkeypatch.setattr(refits, "BATCH_CELLS", 37 * N)
    np.testing.assert_allclose(
        fit.bootstrap(400, kind, seed=5).params, expected, rtol=1e-11, atol=1e-13, equal_nan=False
    )
    monkeypatch.setattr("likreg.likelihood.batch.MOST_ROWS", 0)
    np.testing.assert_allclose(
        fit.bootstrap(20, kind, seed=5).params, expected[:20], rtol=1e-8, atol=1e-10, equal_nan=False
    )


def test_factors_that_are_stored_as_codes(monkeypatch):
    monkeypatch.setattr("likreg.design.contrasts._COMPACT_CELLS", 0)
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"g": np.arange(600) % 20, "x": rng.normal(size=600), "y": rng.poisson(2, 600)})
    fit = lr.fit("y ~ x + factor(g)", data, "poisson")
    assert fit._estimate.likelihood.source.rows.matrices[0].indicators
    responses = fit.simulate(2, seed=1)
    single = lr.fit("y ~ x + factor(g)", data.assign(y=responses[1]), "poisson")
    study = lr.study({"ML": fit}, responses)
    np.testing.assert_allclose(study.estimates.iloc[1], single.params, atol=1e-9)
    np.testing.assert_allclose(study.std_errors.iloc[1], single.se, rtol=1e-7)


def test_free_form_likelihoods(alone, route):
    def loglik(p, y):
        return lr.dist.normal.logpdf(y, p["mu"], p["sigma"])

    y = DATA.real.to_numpy()
    fit = lr.mle(loglik, {"mu": 0.0, "sigma": 1.0}, y, constraints={"sigma": "positive"})
    responses = np.random.default_rng(1).normal(1, 2, (50, N))
    study = lr.study({"ML": fit}, responses)
    np.testing.assert_allclose(study.estimates, np.c_[responses.mean(axis=1), responses.std(axis=1)], rtol=1e-9)
    np.testing.assert_allclose(study.std_errors, responses.std(axis=1)[:, None] / np.sqrt([N, 2 * N]), rtol=1e-8)
    counts = seeded(draws.from_rows(fit._estimate, None), N, 3)(0, 50)
    np.testing.assert_allclose(fit.bootstrap(50, seed=3).params.mu, counts @ y / N, rtol=1e-9)
    assert not alone


def test_a_function_that_runs_numpy_on_its_data_sees_each_replicate():
    fit = lr.mle(lambda p, y: -((np.log(y) - p["mu"]) ** 2), {"mu": 0.0}, DATA.positive)
    responses = np.random.default_rng(1).gamma(2, size=(2, N))
    np.testing.assert_allclose(lr.study({"ML": fit}, responses).estimates["ML", "mu"], np.log(responses).mean(axis=1))


def test_tables_of_about_the_same_length_share_compiled_code():
    lr.fit("count ~ x", DATA[:89], "poisson").bootstrap(600, seed=1)
    compiled = evaluation._sums._cache_size()
    lr.fit("count ~ z", DATA, "poisson").bootstrap(3000, seed=1)
    assert evaluation._sums._cache_size() == compiled


def test_a_short_run_compiles_nothing_and_gives_the_start_of_a_long_one(caplog):
    mle = lr.mle(lambda p, y: y * p["a"] - jnp.exp(p["a"]), {"a": 0.0}, DATA["count"])
    for fit in (mle, lr.fit("real ~ x", DATA, gumbel)):
        with jax.log_compiles():
            caplog.clear()
            short = fit.bootstrap(10, seed=1).params
            assert not caplog.records
            np.testing.assert_allclose(fit.bootstrap(513, seed=1).params[:10], short, rtol=1e-10)
            assert caplog.records


def test_a_series_gets_fewer_lanes(monkeypatch):
    @lr.family(mu="positive", discrete=True)
    def series(y, mu):
        counts = jnp.arange(200.0)
        return y * jnp.log(mu) - jax.nn.logsumexp(counts * jnp.log(mu) - jax.scipy.special.gammaln(counts + 1))

    filled, sums = [], evaluation._sums
    monkeypatch.setattr(evaluation, "_sums", lambda *args: filled.append(len(args[2])) or sums(*args))
    found = lr.fit("count ~ x", DATA, series).bootstrap(520, seed=1).params
    assert 0 < sum(filled) < 7 * 520 and max(filled) <= 64
    np.testing.assert_allclose(found, lr.fit("count ~ x", DATA, "poisson").bootstrap(520, seed=1).params, atol=1e-9)


@pytest.mark.parametrize("kind", ["pairs", "parametric"])
def test_rows_on_a_device(kind, route):
    expected = lr.fit("count ~ x + g", DATA, "poisson").bootstrap(20, kind, seed=1)
    found = lr.fit("count ~ x + g", DATA, "poisson", device=jax.devices()[0]).bootstrap(20, kind, seed=1)
    np.testing.assert_allclose(found.params, expected.params, atol=1e-9, equal_nan=False)
    np.testing.assert_allclose(found.confint(method="bca"), expected.confint(method="bca"), atol=1e-8, equal_nan=False)


@pytest.mark.parametrize("size", [1, 5, 20])
def test_inverses_and_pivots(size):
    roots = np.random.default_rng(size).normal(size=(4, size, 3 * size)) * np.logspace(-8, 8, size)[:, None]
    matrices = roots @ roots.transpose(0, 2, 1)
    matrices[2, -1, -1] *= -1
    with warnings.catch_warnings(action="ignore"):
        inverses, pivots = climbing.invert(matrices)
    assert np.isnan(inverses[2]).all() and np.isnan(pivots[2]).all()
    factors = np.linalg.cholesky(matrices[[0, 1, 3]])
    np.testing.assert_allclose(pivots[[0, 1, 3]], factors.diagonal(0, 1, 2))
    scale = np.sqrt(matrices[0].diagonal())
    scales = np.outer(scale, scale)
    np.testing.assert_allclose(inverses[0] * scales, np.linalg.inv(matrices[0] / scales), atol=1e-10)
