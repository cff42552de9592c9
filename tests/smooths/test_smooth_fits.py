"""What smooths do beyond agreeing with mgcv: limits, other families, many rows, inference and refusals."""

import json
import pickle
import tracemalloc
from pathlib import Path

import dask
import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, stats
from simulate_smooths import replicate

import likreg as lr
from likreg.cli import main
from likreg.design import smooths as storage
from likreg.estimation import smoothness_search
from likreg.numerics.chi_square_sums import weighted_chi_square_sf

FILE = Path(__file__).parent / "smooths_in_r/data.csv"
DATA = pd.read_csv(FILE)


def same(one, other, new, tolerance=1e-5):
    bands = [fit.predict_interval(new, scale="link") for fit in (one, other)]
    assert_allclose((bands[0] - bands[1]).div(bands[0].conf_high - bands[0].estimate, axis=0), 0, atol=tolerance)


@pytest.fixture(scope="module")
def many():
    rng, n = np.random.default_rng(0), 75_000
    x, z, w = rng.random((3, n))
    f = rng.integers(20, size=n)
    eta = np.sin(g := rng.integers(50, size=n)) / 4 + np.sin(6 * x) + (f % 2) * z**2 + w * np.cos(3 * x) + f / 40
    columns = {"x": x, "z": z, "w": w, "g": g, "f": pd.Categorical(f), "odd": f % 2 == 1, "time": 1.7e9 + rng.random(n)}
    return pd.DataFrame(columns | {"y": rng.normal(eta), "count": rng.negative_binomial(5, 5 / (5 + np.exp(eta)))})


def test_a_smooth_that_is_a_line_is_the_linear_model_and_gives_no_warning():
    data = DATA.assign(y=DATA.x + np.resize([0.5, -0.5], len(DATA))[DATA.x.argsort().argsort()])
    smooth, line = lr.fit("y ~ s(x)", data), lr.ols("y ~ x", data)
    same(smooth, line, data)
    row = smooth.smooths().iloc[0]
    assert_allclose([row.edf, row.statistic, row.p_value], [1, line.f_test.statistic, line.f_test.p_value], rtol=1e-6)
    assert_allclose([smooth.n_params, smooth.r2_adj], [3, line.r2_adj], rtol=1e-6)
    assert_allclose(smooth.effects().iloc[0, :2], line.table().loc["x"].iloc[:2], rtol=1e-5)
    assert_allclose(lr.fit("y ~ s(x)", data, reml=False).aic, line.aic, rtol=1e-8)


def test_a_fast_wave_is_found_though_a_line_is_a_local_maximum():
    rng = np.random.default_rng(0)
    x = rng.random(400)
    fit = lr.fit("y ~ s(x, k=40)", {"x": x, "y": rng.normal(np.sin(60 * x))})
    assert np.corrcoef(fit.predict(), np.sin(60 * x))[0, 1] > 0.85


def test_units_repeated_rows_and_a_repeated_line_change_nothing():
    fit = lr.fit("y ~ s(x)", DATA)
    same(fit, lr.fit("y ~ s(I(1.7e9 + 1e5 * x))", DATA), DATA)
    same(fit, lr.fit("y ~ x + s(x)", DATA), DATA.assign(x=DATA.x * 1.2))
    assert_allclose(lr.fit("I(1e-9 * y) ~ s(x)", DATA).smooths(), fit.smooths(), rtol=1e-5)
    repeated = DATA.loc[DATA.index.repeat(DATA.trials)]
    same(lr.fit("y ~ s(x)", DATA, freq_weights="trials"), lr.fit("y ~ s(x)", repeated), DATA)
    same(lr.fit("y ~ s(x) + w", DATA, fixed={"w": 0.3}), lr.fit("y ~ s(x) + offset(0.3 * w)", DATA), DATA)


def test_ridge_takes_more_columns_than_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 50))).add_prefix("x")
    z = ((data - data.mean()) / data.std()).to_numpy()
    y = z @ rng.normal(size=50) / 7 + rng.normal(size=40)
    fit = lr.fit(f"y ~ ridge({', '.join(data)})", data.assign(y=y))
    slopes = fit.effects().estimate.to_numpy() * data.std().to_numpy()
    penalties = z.T @ fit.residuals().to_numpy() / slopes  # the normal equations of ridge regression
    assert_allclose(penalties, penalties[0], rtol=1e-4)
    sizes = np.linalg.svd(z, compute_uv=False) ** 2
    assert_allclose(fit.smooths().edf, (sizes / (sizes + penalties[0])).sum(), rtol=1e-4)


def test_a_family_of_the_users_gets_the_built_in_fit():
    @lr.family(mu="real", sigma="positive")
    def own(y, mu, sigma):
        return -jnp.log(sigma) - ((y - mu) / sigma) ** 2 / 2 - jnp.log(2 * jnp.pi) / 2

    for formula in ("y ~ s(x) + (w | g)", ["y ~ s(x) + f", "sigma ~ s(x, k=6)"]):
        ours, theirs = lr.fit(formula, DATA), lr.fit(formula, DATA, own)
        assert_allclose((ours.params - theirs.params) / ours.se, 0, atol=1e-3)
        assert_allclose([*ours.smooths().edf, ours.loglik], [*theirs.smooths().edf, theirs.loglik], rtol=1e-4)
    assert list(theirs.smooths().index) == ["s(x)", "sigma.s(x)"]


def test_an_isolated_row_does_not_take_the_spread_to_zero():
    rng = np.random.default_rng(3)
    fit = lr.fit(["y ~ s(x)", "sigma ~ s(x, k=5)"], {"x": rng.lognormal(0, 1.5, 150), "y": rng.normal(size=150)})
    assert_allclose(fit.predict(parameter="sigma").median(), 1, rtol=0.1)


def test_boundaries_of_other_parameters_are_named():
    with pytest.warns(lr.SeparationWarning, match=r"factor\(g\)\[T.3\] = -inf"):
        fit = lr.fit("count ~ s(x) + factor(g)", DATA.assign(count=DATA["count"] * (DATA.g != 3)), "poisson")
    assert fit.smooths().p_value.iloc[0] < 1e-6
    with pytest.warns(lr.LikregWarning, match=r"sd\(Intercept \| g\) = 0"):
        centred = DATA.assign(y=DATA.y - lr.fit("y ~ s(x)", DATA).residuals().groupby(DATA.g).transform("mean"))
        fit = lr.fit("y ~ s(x) + (1 | g)", centred)
    assert_allclose(fit.predict(), lr.fit("y ~ s(x)", centred).predict(), atol=1e-5)
    with pytest.raises(lr.ConvergenceError, match="separation"):
        lr.fit("I(x > 0.3 & x < 0.6) ~ s(x)", DATA, "binomial")


def test_stored_pieces_give_the_fit_of_formed_columns(many, monkeypatch):
    formula = "y ~ f + time + (1 | g) + s(x) + s(z, by=odd, bs='ps') + s(x, by=w, bs='cc', k=6) + ridge(w, I(w^2))"
    stored = lr.fit(formula, many)
    figures = stored.effects("x").iloc[0, :2], stored.with_cov("HC1").se, stored.random_effects().estimate
    monkeypatch.setattr(storage, "_FORMED_ROWS", len(many))
    formed = lr.fit(formula, many)
    same(stored, formed, many[:50])
    assert_allclose(stored.smooths(), formed.smooths(), rtol=1e-4)
    others = formed.effects("x").iloc[0, :2], formed.with_cov("HC1").se, formed.random_effects().estimate
    assert_allclose(np.concatenate(figures), np.concatenate(others), rtol=1e-5)


@pytest.mark.parametrize("formula", ["y ~ s(x, bs='cc')", "y ~ 0 + s(x, bs='cc')"])
def test_stored_pieces_need_no_other_term(many, monkeypatch, formula):
    stored = lr.fit(formula, many)
    monkeypatch.setattr(storage, "_FORMED_ROWS", len(many))
    same(stored, lr.fit(formula, many), many[:50])


def test_expansions_reach_the_exact_maximum(many, monkeypatch):
    fit = lr.fit("count ~ s(x) + s(z)", many, "negative_binomial")
    monkeypatch.setattr(smoothness_search, "_EXPANSIONS", 0)
    exact = lr.fit("count ~ s(x) + s(z)", many, "negative_binomial")
    same(fit, exact, many[:50], 1e-3)
    assert_allclose([fit.loglik, fit.aic], [exact.loglik, exact.aic], atol=1e-3, rtol=0)
    assert_allclose(fit.se, exact.se, rtol=1e-3)


def test_expansions_do_not_stop_short_of_a_boundary(many):
    counts = np.random.default_rng(0).binomial(20, 0.1 + 0.05 * np.sin(6 * many.x))  # less varied than a Poisson
    with pytest.warns(lr.LikregWarning, match="theta = inf"):
        lr.fit("count ~ s(x)", many.assign(count=counts), "negative_binomial")


def test_the_basis_is_never_held_for_all_rows():
    table = pd.DataFrame(np.random.default_rng(0).random((600_000, 3)), columns=["y", "x", "z"])
    lr.fit("y ~ s(x, k=20) + s(z, k=20)", table[:20_000])
    tracemalloc.start()
    lr.fit("y ~ s(x, k=20) + s(z, k=20)", table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * table.memory_usage().sum()


@pytest.mark.parametrize(
    "formula, family", [("y ~ s(x, by=f) + (1 | g)", "normal"), ("count ~ s(x) + s(z)", "poisson")]
)
def test_dask_gives_the_fit_in_memory(formula, family):
    with dask.config.set(scheduler="sync"):
        lazy, fit = lr.fit(formula, dd.from_pandas(DATA, npartitions=2), family), lr.fit(formula, DATA, family)
        same(lazy, fit, DATA, 1e-3)
        assert_allclose(lazy.smooths().edf, fit.smooths().edf, rtol=1e-3)
        assert len(lazy.plot("smooths").axes) == 2


def test_bands_cover_and_tests_hold_their_level():
    rng = np.random.default_rng(0)
    coverage, *levels, _ = np.mean([replicate("normal", rng, with_check=False) for _ in range(60)], axis=0)
    assert 0.92 < coverage < 0.98
    assert 0.015 < np.mean(levels) < 0.1


def test_check_says_when_k_is_too_small():
    rng = np.random.default_rng(0)
    data = DATA.assign(y=rng.normal(np.sin(25 * DATA.x), 0.3))
    small, large = (
        lr.fit(f"y ~ s(x, k={k}) + s(z) + (1 | f)", data.assign(y=data.y + (data.f == "a"))) for k in (6, 30)
    )
    table = small.check().table
    assert table.p_value["k of s(x)"] < 1e-10 < 0.05 < table.p_value["k of s(z)"]
    assert "k=6 is too small" in table.reading["k of s(x)"]
    assert large.check().table.p_value["k of s(x)"] > 0.05


def test_tables_count_effective_degrees_of_freedom():
    fit, line = lr.fit("count ~ f + s(x)", DATA, "poisson"), lr.fit("count ~ f + x", DATA, "poisson")
    edf = fit.smooths().edf.iloc[0]
    assert_allclose(fit.aic, -2 * stats.poisson.logpmf(DATA["count"], fit.predict()).sum() + 2 * (2 + edf))
    assert_allclose(fit.influence().leverage.sum(), 2 + edf)
    assert_allclose(fit.anova().p_value, [fit.test("f").p_value, fit.test("s(x)").p_value])
    text = str(lr.compare({"smooth": fit, "line": line}))
    assert all(part in text for part in ("edf of s(x)", f"{fit.aic:.2f}", f"{line.aic:.2f}"))
    assert "Log-likelihood" not in text and "s(x)" in str(fit.summary())
    up, down = (fit.predict(DATA.assign(x=DATA.x + step)).mean() for step in (1e-5, -1e-5))
    assert_allclose(fit.effects("x").estimate, (up - down) / 2e-5, rtol=1e-5)
    same(pickle.loads(pickle.dumps(fit)), fit, DATA, 0)


def test_the_bootstrap_chooses_the_smoothness_again():
    fit = lr.fit("y ~ f + s(x)", DATA)
    boot = fit.bootstrap(60, "parametric", seed=1)
    assert_allclose(boot.se, fit.se, rtol=0.3)
    assert_allclose(
        boot.params.iloc[0], lr.fit("y ~ f + s(x)", DATA.assign(y=fit.simulate(60, 1)[0])).params, rtol=1e-5
    )


def test_a_study_places_the_knots_in_each_table():
    def draw(rng):
        x, w = rng.random((2, 80))
        return {"x": 3 * x, "w": w, "y": rng.normal(np.sin(5 * x) + w)}

    fit = lr.fit("y ~ w + s(x)", draw(np.random.default_rng(0)))
    ways = {"fit": fit, "function": lambda table: lr.fit("y ~ w + s(x)", table)}
    table = lr.study(ways, draw, truth={"w": 1}, reps=8, seed=1).table()
    assert_allclose(
        table.loc["fit"].loc["w", ["mean", "sd"]], table.loc["function"].loc["w", ["mean", "sd"]], rtol=1e-5
    )


def test_the_command_line_gives_the_table_of_smooths(capsys):
    main(["fit", str(FILE), "y ~ s(x, k=6)", "--json"])
    printed = pd.DataFrame(json.loads(capsys.readouterr().out)["smooths"]).T
    assert_allclose(printed, lr.fit("y ~ s(x, k=6)", DATA).smooths())


def test_the_plot_has_the_curve_its_partial_residuals_and_a_rug():
    fit = lr.fit("y ~ s(x) + ridge(z, w)", DATA)
    spline, ridge = fit.plot("smooths").axes
    grid, curve = spline.lines[-1].get_data()
    centre = {"z": DATA.z.mean(), "w": DATA.w.mean()}
    assert_allclose(curve + fit.coef["Intercept"], fit.predict(pd.DataFrame({"x": grid} | centre)), atol=1e-9)
    _, points, rug = spline.collections
    partial = fit.residuals() + fit.predict(DATA.assign(**centre)) - fit.coef["Intercept"]
    assert_allclose(sorted(points.get_offsets().tolist()), sorted(zip(DATA.x, partial, strict=True)), atol=1e-8)
    assert len(rug.get_segments()) == DATA.x.nunique()
    assert [label.get_text() for label in ridge.get_yticklabels()] == ["z", "w"]


@pytest.mark.parametrize("df", [np.inf, 3.0, 50.0])
@pytest.mark.parametrize("count", [1, 2, 9])
def test_sums_of_chi_squares_keep_their_digits_in_the_tail(count, df):
    for x in (0.01, 1.0, 9.0, 400.0):
        want = stats.chi2.sf(x, count) if np.isinf(df) else stats.f.sf(x / count, count, df)
        assert_allclose(weighted_chi_square_sf(3 * x, np.full(count, 3.0), df), want, rtol=1e-6)
    assert_allclose(weighted_chi_square_sf(8, np.array([2, 2, 1, 1.0])), 2 * np.exp(-2) - np.exp(-4), rtol=1e-8)


@pytest.mark.parametrize(
    "right, message",
    [
        ("s(trials)", "needs as many distinct values, but there are 7. Set k=7"),
        ("s(f)", "must be numeric"),
        ("s(x, z)", "takes one variable"),
        ("s(x):f", "by=g"),
        ("s(x, bs='tp')", '"cr", "ps" or "cc"'),
        ("s(x, k=2)", "from 3 to 200"),
        ("s(x, df=3)", "Unknown option"),
        ("s(x) + s(x, k=5)", "twice"),
        ("I(s(x))", "a term of its own"),
        ("(s(x) | g)", "cannot hold"),
        ("s(x) | g", "absorbed"),
        ("s(hour, bs='cc', knots=c(0, 12))", "enclose the data"),
        ("ridge(x, k=2)", "numeric columns"),
    ],
)
def test_bad_terms_are_refused(right, message):
    with pytest.raises(lr.DataError, match=message):
        lr.fit(f"y ~ {right}", DATA)


def test_what_ignores_the_penalty_is_refused():
    fit = lr.fit("y ~ w + s(x)", DATA)
    for ask in (
        lambda: fit.test("w", "lr"),
        lambda: fit.confint("profile"),
        lambda: fit.anova("f"),
        lambda: fit.with_cov("opg"),
        lambda: lr.lr_test(lr.fit("y ~ w", DATA), fit),
        lambda: lr.ols("y ~ s(x)", DATA),
        lambda: lr.best_subset("y ~ w + s(x)", DATA),
    ):
        with pytest.raises(lr.LikregError, match=r"penal|s\(\)"):
            ask()


@pytest.mark.parametrize("orders", [2, 12, 16])
def test_the_effect_of_a_variable_that_spans_many_orders_of_magnitude(orders):
    """The fitted curve is the natural cubic spline through its values at the knots, whose rounding limits this."""
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(0, orders, 400)
    knots = np.quantile(x, np.linspace(0, 1, 10))
    fit = lr.fit("y ~ s(x)", {"x": x, "y": np.log10(x) + rng.normal(size=400)})
    curve = interpolate.CubicSpline(knots, fit.predict({"x": knots}), bc_type="natural")
    assert_allclose(fit.effects().estimate, curve(x, 1).mean(), rtol=1e-8 if orders == 2 else 0.02)


@pytest.mark.parametrize("term", ["s(log(x))", "s(x, bs='cc')", "s(x, bs='ps')", "s(x, by=z)"])
def test_the_effect_of_a_smooth_is_the_slope_of_its_predictions(term):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(1, 7, 300), "z": rng.uniform(1, 2, 300)})
    fit = lr.fit(f"y ~ {term}", rows.assign(y=rows.z * np.sin(rows.x) + rng.normal(size=300) / 5))
    up, down = (fit.predict(rows.assign(x=rows.x + step)).mean() for step in (1e-5, -1e-5))
    assert_allclose(fit.effects("x").estimate, (up - down) / 2e-5, rtol=1e-6)
