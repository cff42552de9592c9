"""Likelihoods with a kink reach the exact optimum, which a linear programme or a closed form gives."""

import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, stats

import likreg as lr
from likreg.solvers.simplex import Problem, simplex

quietly = pytest.mark.filterwarnings("ignore::likreg.LikregWarning")


def loss(residuals, tau, weights=1.0):
    return np.sum(weights * residuals * (tau - (residuals < 0)))


def programme(X, y, tau=0.5, weights=1.0):
    """The regression quantile, as the multipliers of the dual programme."""
    w = weights * np.ones(len(y))
    found = optimize.linprog(
        -y, A_eq=sparse.csr_array(X.T), b_eq=np.zeros(X.shape[1]), bounds=np.outer(w, [tau - 1, tau])
    )
    return -found.eqlin.marginals


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(1), 301
    data = pd.DataFrame({"x": rng.random(n), "z": rng.normal(size=n), "g": np.repeat(list("abc"), [101, 101, 99])})
    data["y"] = 5 + 2 * data.x + (data.g == "b") + rng.laplace(size=n) * np.exp(0.4 * data.z - 1.5)
    return data.assign(w=rng.uniform(0.5, 3, n), f=rng.integers(1, 4, n), firm=np.arange(n) % 40)


@quietly
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(8, 120), st.integers(1, 5), st.sampled_from([0.5, 0.9]), st.booleans())
def test_the_optimum_is_a_vertex_of_the_linear_programme(seed, n, p, tau, tied):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(n), rng.integers(0, 3, (n, p - 1)) if tied else rng.normal(size=(n, p - 1))])
    y = rng.integers(0, 4, n).astype(float) if tied else rng.standard_cauchy(n)
    if np.linalg.matrix_rank(X) < p:
        return
    residuals = y - X @ lr.fit(X, y, lr.quantile(tau)).coef.to_numpy()
    assert loss(residuals, tau) == pytest.approx(loss(y - X @ programme(X, y, tau), tau), rel=1e-11)
    assert np.linalg.matrix_rank(X[np.abs(residuals) < 1e-11]) == p


@quietly
@pytest.mark.parametrize("kind", ["plain", "sorted and spreading", "rare level", "tied"])
def test_rows_that_are_set_aside_change_nothing(kind):
    rng, n = np.random.default_rng(2), 6000
    X = np.column_stack([np.ones(n), np.sort(rng.normal(size=n)), rng.normal(size=n)])
    y = X.sum(axis=1) + rng.normal(size=n) * (np.exp(2 * X[:, 1]) if kind == "sorted and spreading" else 1)
    if kind == "rare level":
        X[:, 2] = np.arange(n) % 2000 == 7
    if kind == "tied":
        X, y = X.round(), y.round()
    got = (fit := lr.fit(X, y, lr.quantile(0.9))).coef.to_numpy()
    assert fit.convergence.iterations == 2
    assert loss(y - X @ got, 0.9) == pytest.approx(loss(y - X @ programme(X, y, 0.9), 0.9), rel=1e-12)


def test_with_curvature_the_simplex_soft_thresholds():
    pull = np.array([3.0, -0.5, 0.2, -4.0])
    found = simplex(Problem(np.eye(4), np.zeros(4), np.zeros(4), np.ones(4), 2 * np.eye(4), pull))
    np.testing.assert_allclose(found.step, [1, 0, 0, -1.5], atol=1e-12)


def test_weights_frequencies_offsets_and_fixed_values(table):
    fit = lr.fit("y ~ x + z + g + offset(2 * w)", table, "laplace", weights="w", freq_weights="f", fixed={"z": 0.1})
    X, y = fit.model_matrix().drop(columns="z").to_numpy(), (table.y - 2 * table.w - 0.1 * table.z).to_numpy()
    want = programme(X, y, weights=(table.w * table.f).to_numpy())
    np.testing.assert_allclose(fit.coef, want, rtol=1e-9)
    assert fit.params["scale"] == pytest.approx(np.average(table.w * np.abs(y - X @ want), weights=table.f))
    repeated = table.loc[table.index.repeat(table.f)]
    same = lr.fit("y ~ x + z + g + offset(2 * w)", repeated, "laplace", weights="w", fixed={"z": 0.1})
    np.testing.assert_allclose(fit.se, same.se, rtol=1e-7)


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1.0), (0.0, 1e-12), (0.0, 1e12)])
def test_units_change_nothing(table, shift, unit):
    plain, moved = (lr.fit("y ~ x + z", data, "laplace") for data in (table, table.assign(y=table.y * unit + shift)))
    np.testing.assert_allclose(moved.table().iloc[1:, :2] / unit, plain.table().iloc[1:, :2], rtol=1e-3)


def test_an_outlier_of_any_size_changes_nothing(table):
    near, far = (lr.fit("y ~ x", table.assign(y=[size, *table.y[1:]]), "laplace") for size in (1e3, 1e30))
    np.testing.assert_allclose(far.table().iloc[:2, :2], near.table().iloc[:2, :2], rtol=0.02)


def test_ill_conditioned_columns(table):
    raw, orthogonal = (lr.fit(f"y ~ poly(1990 + 30 * x, 3{how})", table, "laplace") for how in (", raw=True", ""))
    np.testing.assert_allclose(raw.predict_interval(), orthogonal.predict_interval(), rtol=1e-6)


def test_a_modelled_scale_weights_the_deviations(table):
    fit = lr.fit(["y ~ x + g", "scale ~ z"], table, "laplace")
    scale, X = fit.predict(parameter="scale").to_numpy(), fit.model_matrix().to_numpy()
    np.testing.assert_allclose(fit.coef, programme(X, table.y.to_numpy(), weights=1 / scale), rtol=1e-9)
    excess = np.abs(fit.residuals()) / scale - 1
    np.testing.assert_allclose([excess.sum(), excess @ table.z], 0, atol=1e-7)


DENSITIES = {
    "abs": lambda y, mu, s: -jnp.abs(y - mu) / s - jnp.log(2 * s),
    "maximum": lambda y, mu, s: -jnp.maximum(y - mu, mu - y) / s - jnp.log(2 * s),
    "where": lambda y, mu, s: -jnp.where(y > mu, y - mu, mu - y) / s - jnp.log(2 * s),
}


@pytest.mark.parametrize("written", DENSITIES)
def test_a_users_family_needs_no_declaration(table, written):
    own = lr.fit("y ~ x + g", table, lr.family(mu="real", s="positive")(DENSITIES[written]))
    np.testing.assert_allclose(own.table(), lr.fit("y ~ x + g", table, "laplace").table(), rtol=1e-7)


def test_a_kink_elsewhere_than_at_y(table):
    @lr.family(mu="real", s="positive")
    def log_laplace(y, mu, s, *, w):
        return -jnp.abs(jnp.log(y / w) - mu) / s - jnp.log(2 * s * y)

    own, logged = lr.fit("y ~ x", table, log_laplace), lr.fit("log(y / w) ~ x", table, "laplace")
    np.testing.assert_allclose(own.table().iloc[:, :2], logged.table().iloc[:, :2], rtol=1e-7)


@pytest.mark.parametrize("curved", ["log link", "censored", "with a square"])
def test_no_step_improves_on_a_curved_likelihood(table, curved):
    family, link = {
        "log link": ("laplace", "log"),
        "censored": (lr.censored("laplace", left=6), None),
        "with a square": (lr.family(mu="real")(lambda y, mu: -0.05 * jnp.abs(y - mu) - (y - mu) ** 2), None),
    }[curved]
    estimate = lr.fit("y ~ x + z + g", table, family, link=link)._estimate
    steps = np.random.default_rng(0).normal(size=(200, len(estimate.theta))) * np.logspace(-7, -2, 200)[:, None]
    assert estimate.likelihood.kinks is not None
    assert max(estimate.likelihood.evaluate(estimate.theta + step).value for step in steps) < estimate.loglik + 1e-11


def test_a_nonlinear_formula(table):
    linked = lr.fit("y ~ x", table, lr.quantile(0.8), link="log")
    curve = lr.fit("y ~ exp(a + b * x / 1e9)", table, lr.quantile(0.8), start={"a": 0, "b": 0})
    np.testing.assert_allclose(curve.params / [1, 1e9, 1], linked.params, rtol=1e-9)
    np.testing.assert_allclose(curve.with_cov("HC1").se / [1, 1e9, 1], linked.with_cov("HC1").se, rtol=0.1)
    assert curve.influence().leverage.sum() == pytest.approx(2)
    with pytest.raises(lr.ConvergenceError, match="do not identify a, b"):
        lr.fit("y ~ c + a * b * x", table, "laplace", start={"a": 1, "b": 1, "c": 0})


@quietly
def test_more_starts_find_the_highest_vertex():
    y = np.random.default_rng(5).normal(size=25)
    family = lr.family(mu="real")(lambda y, mu: -2 * jnp.log1p(20 * jnp.abs(y - mu)))  # each y is a local maximum
    fit = lr.fit("y ~ 1", {"y": y}, family, starts=60)
    assert fit.loglik == pytest.approx(-2 * np.log1p(20 * np.abs(y - y[:, None])).sum(axis=1).min())
    assert fit.convergence.starts > 60


@pytest.mark.parametrize(
    "density",
    [
        lambda y, mu: -(jnp.abs(y - mu) ** 1.5),
        lambda y, mu: -jnp.sqrt(1e-2 + (y - mu) ** 2),
        lambda y, mu: -jnp.where(jnp.abs(y - mu) < 1, (y - mu) ** 2 / 2, jnp.abs(y - mu) - 0.5),
    ],
)
def test_a_smooth_peak_is_no_kink(table, density):
    assert lr.fit("y ~ x", table, lr.family(mu="real")(density))._estimate.likelihood.kinks is None


def test_an_optimum_that_is_not_unique_is_named():
    y = np.random.default_rng(0).normal(size=41)
    with pytest.warns(lr.LikregWarning, match=r"not unique: a range of values of g\[T.b\] fits"):
        fit = lr.fit("y ~ g", {"y": y, "g": ["a"] * 21 + ["b"] * 20}, "laplace")
    assert np.isclose(fit.coef.sum(), np.sort(y[21:])[9:11]).any()
    assert "not unique" in str(fit.summary())
    assert lr.fit("y ~ 1", {"y": y}, "laplace").coef.iloc[0] == pytest.approx(np.median(y), rel=1e-14)
    middle_twice = np.append(y, np.median(y))
    assert lr.fit("y ~ 1", {"y": middle_twice}, "laplace").coef.iloc[0] == pytest.approx(np.median(y), rel=1e-14)


def test_ties_sparse_data_and_exact_fits_are_named(table):
    with pytest.warns(lr.LikregWarning, match="The response is tied"):
        lr.fit("f ~ x", table, "laplace")
    with pytest.warns(lr.LikregWarning, match="The data are sparse: .* [0-4] above"):
        lr.fit("y ~ x", table, lr.quantile(0.99))
    with pytest.warns(lr.LikregWarning, match=r"sparse for g\[T.d\], g\[T.e\]: "):
        lr.fit("y ~ x + g", table.assign(g=["d", "e", *table.g[2:]]), "laplace")
    with pytest.raises(lr.ConvergenceError, match="fits some or all rows exactly"):
        lr.fit("y ~ x", table.assign(y=0.1 + table.x / 3), "laplace")


@pytest.mark.parametrize(("tau", "noise"), [(0.5, "cauchy"), (0.5, "spreading"), (0.9, "normal"), (0.9, "spreading")])
def test_default_errors_cover(tau, noise):
    rng = np.random.default_rng(3)
    x, law = rng.random(300), stats.cauchy if noise == "cauchy" else stats.norm
    responses = 2 * x + (law.rvs(size=(250, 300), random_state=rng) - law.ppf(tau)) * (
        0.3 + 3 * x if noise == "spreading" else 1
    )
    fit = lr.fit("y ~ x", {"x": x, "y": responses[0]}, lr.quantile(tau))
    assert 0.91 < lr.study({"fit": fit}, responses, truth={"x": 2}).table().coverage.iloc[0] < 0.99


def test_errors_reach_their_limit():
    rng, n = np.random.default_rng(4), 30_000
    fit = lr.fit("y ~ x", {"x": rng.normal(size=n), "y": rng.normal(size=n)}, "laplace")
    for kind in ("default", "HC0", "HAC"):
        np.testing.assert_allclose(fit.with_cov(kind).se[:2], np.sqrt(np.pi / 2 / n), rtol=0.05)


def test_clusters_of_copies_add_nothing(table):
    once = lr.fit("y ~ x", table, "laplace")
    copies = lr.fit("y ~ x", pd.concat([table.assign(row=table.index)] * 3), "laplace").with_cov("cluster", by="row")
    np.testing.assert_allclose(copies.se, once.se, rtol=0.25)


def test_the_rest_of_a_fit_works(table):
    fit = lr.fit("y ~ x + g", table, lr.quantile(0.9))
    X = fit.model_matrix().to_numpy()
    np.testing.assert_allclose(fit.predict(), X @ fit.coef)
    np.testing.assert_allclose(fit.predict(quantile=0.9), X @ fit.coef)
    np.testing.assert_allclose(fit.effects().iloc[:, :2], fit.table().iloc[1:-1, :2], rtol=1e-6)
    np.testing.assert_allclose(fit.influence().leverage, np.diag(X @ np.linalg.pinv(X)))
    assert fit.test("x").statistic == pytest.approx(fit.table().statistic["x"] ** 2)
    assert fit.anova().p_value["g"] < 1e-4
    assert fit.check().table.p_value["linearity"] > 0.05
    assert lr.fit("I(y + 9 * x^2) ~ x + g", table, "laplace").check().table.p_value["linearity"] < 1e-4
    boot = fit.bootstrap(100, seed=1)
    assert not boot.failed
    np.testing.assert_allclose(boot.se, fit.se, rtol=0.5)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).table(), fit.table())
    pd.testing.assert_frame_equal(lr.fit("y ~ x + g", table, "quantile(0.9)").table(), fit.table())


def test_what_needs_a_curvature_is_refused(table):
    small, fit = lr.fit("y ~ 1", table, "laplace"), lr.fit("y ~ x", table, "laplace")
    calls = [lambda: fit.confint("profile"), lambda: lr.lr_test(small, fit), lambda: fit.score]
    calls += [lambda kind=kind: fit.with_cov(kind) for kind in ("observed", "expected", "opg")]
    calls += [lambda method=method: fit.with_cov("HC1").test("x", method) for method in ("lr", "score")]
    calls += [lambda kind=kind: fit.bootstrap(10, kind) for kind in ("residual", "wild")]
    for call in calls:
        with pytest.raises(lr.LikregError, match="a kink"):
            call()


def test_dask_is_refused(table):
    dd = pytest.importorskip("dask.dataframe")
    with pytest.raises(lr.LikregError, match="has a kink, and its exact fit needs the rows in memory"):
        lr.fit("y ~ x", dd.from_pandas(table, 2), "laplace")


@pytest.mark.parametrize("tau", [0, 1, 90, np.nan, "0.5", [0.1, 0.9]])
def test_a_quantile_lies_between_zero_and_one(tau):
    with pytest.raises(lr.DataError, match="between 0 and 1"):
        lr.quantile(tau)
