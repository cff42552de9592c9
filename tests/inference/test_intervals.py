import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import likreg as lr
from likreg.inference.testing.profile import profile_curve, profile_loglik
from likreg.likelihood.regression.model import Regression

R = json.loads((Path(__file__).parent / "reference" / "inference.json").read_text())
DATA = pd.DataFrame(R["data"])
CUTOFF = stats.chi2.ppf(0.95, 1)


def assert_ends_cross(fit):
    """Each end inside the domain is where the LR test turns."""
    ends = fit.confint("profile")
    assert ends.notna().all(axis=None)
    pairs = zip(ends.iterrows(), fit._estimate.bounds, strict=True)
    inside = [(label, end) for (label, row), bounds in pairs for end in set(row) - set(bounds)]
    assert inside
    for label, end in inside:
        assert fit.test(f"{label} = {end!r}", "lr").statistic == pytest.approx(CUTOFF, abs=1e-4), label
    return ends


def test_profile_of_a_quasi_family_matches_r():
    fit = lr.fit("count ~ x + z + g", DATA, "quasipoisson")
    assert_allclose(fit.confint("profile"), R["profile_quasi"], atol=2e-6)


@pytest.mark.parametrize("fitter", [lr.fit, lr.ols])
def test_linear_model_intervals(fitter):
    fit = fitter("y ~ x + z", DATA, weights="w")
    half = fit.se[:3] * np.sqrt(177 * np.expm1(CUTOFF / 180))
    assert_allclose(assert_ends_cross(fit)[:3], np.column_stack([fit.coef - half, fit.coef + half]), rtol=1e-6)
    variance = fit.rss / stats.chi2.ppf([0.95, 0.05], 177)
    assert_allclose(fit.sigma2_interval(0.9), variance)
    exact = fit.with_cov("observed").confint("exact", 0.9)
    assert_allclose(exact, np.vstack([fit.confint(level=0.9)[:3], np.sqrt(variance)]))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (["y ~ x", "sigma ~ z"], {}),
        ("cost ~ x", {"family": "gamma"}),
        ("w ~ x", {"family": "ordinal"}),
        ("count ~ x", {"family": "zero_inflated_poisson"}),
        ("count ~ z + g", {"family": "poisson", "link": "identity", "fixed": {"z": 0.5}}),
        ("I(x > 0) ~ x", {"family": "binomial", "firth": True}),
        ("I(x > -1) ~ z + g", {"family": "binomial", "link": "log"}),
    ],
)
@pytest.mark.filterwarnings("ignore:The maximum is on the boundary")
def test_profile_ends_are_where_the_test_turns(formula, options):
    assert_ends_cross(lr.fit(formula, DATA, **options))


def test_an_end_with_no_crossing_is_the_limit():
    ends = assert_ends_cross(lr.fit("y ~ 1", {"y": [0, 1, 1, 2, 2, 3, 4, 6]}, "negative_binomial"))
    assert ends.conf_high["theta"] == np.inf


@pytest.mark.parametrize(
    ("family", "label", "end", "limit"),
    [("negative_binomial", "theta", "conf_high", np.inf), ("zero_inflated_poisson", "zero", "conf_low", 0)],
)
def test_profiles_from_a_boundary(family, label, end, limit):
    with pytest.warns(lr.LikregWarning, match="boundary"):
        fit = lr.fit("w ~ x", DATA[:10], family)
    ends = assert_ends_cross(fit)
    assert ends.loc[label, end] == limit
    assert np.isfinite(ends.drop(columns=end)).all(axis=None)


def test_profiles_of_simplex_and_ordered_components():
    def loglik(p, y):
        return jnp.log(p["p"])[y.astype(int)] + lr.dist.normal.logpdf(y, p["m"][y.astype(int)], 1.0)

    start = {"p": [0.3, 0.3, 0.4], "m": [0.0, 1.0, 3.0]}
    fit = lr.mle(loglik, start, np.repeat([0, 1, 2], [5, 30, 65]), constraints={"p": "simplex", "m": "ordered"})
    ends = fit.confint("profile")

    def excess(p):
        return 2 * (stats.binom.logpmf(5, 100, 0.05) - stats.binom.logpmf(5, 100, p)) - CUTOFF

    assert_allclose(ends.loc["p[0]"], [optimize.brentq(excess, 0.05, far) for far in (1e-4, 0.5)], rtol=1e-5)
    assert_allclose(ends.loc["m[1]"], 1 + np.sqrt(CUTOFF / 30) * np.array([-1, 1]), rtol=1e-5)


def test_a_better_optimum_is_reported():
    fit = lr.mle(lambda p, y: -jnp.log1p((y - p["m"]) ** 2), {"m": -2.5}, [-3.0, -2.8, 1.9, 2.0, 2.5])
    with pytest.warns(lr.LikregWarning, match="only a local maximum"):
        assert np.isnan(fit.confint("profile", 0.9999).conf_high["m"])
    with pytest.raises(lr.ConvergenceError, match="start="):
        fit.test("m = 2", "lr")


def test_aliased_coefficients_have_no_interval():
    with pytest.warns(lr.LikregWarning):
        ends = lr.fit("count ~ x + I(2 * x)", DATA, "poisson").confint("profile", params=["I(2 * x)", "x"])
    assert ends.iloc[0].isna().all()
    assert_allclose(ends.loc["x"], lr.fit("count ~ x", DATA, "poisson").confint("profile").loc["x"])


def test_a_profile_takes_few_passes(monkeypatch):
    fit, passes, evaluate = (
        lr.fit("default ~ balance + income", lr.datasets.default(), "binomial"),
        [],
        Regression.evaluate,
    )
    monkeypatch.setattr(Regression, "evaluate", lambda *given: passes.append(1) or evaluate(*given))
    assert np.isfinite(fit.confint("profile")).all(axis=None)
    assert 6 <= len(passes) <= 5 * 6  # there are six ends


def test_profile_curves_are_fits_with_fixed_values():
    estimate, values = lr.fit("count ~ x", DATA, "negative_binomial")._estimate, [9.0, 0.5, 2.0, -1.0]
    want = [lr.fit("count ~ x", DATA, "negative_binomial", fixed={"theta": value}).loglik for value in values[:3]]
    assert_allclose(profile_curve(estimate, "theta", values), [*want, -np.inf], rtol=1e-9)
    held = {"theta": 2.0, "x": 0.1}
    assert profile_loglik(estimate, held) == pytest.approx(
        lr.fit("count ~ x", DATA, "negative_binomial", fixed=held).loglik
    )


def test_bootstrap_intervals_are_the_bootstraps():
    fit = lr.ols("y ~ x", DATA)
    assert_allclose(
        fit.confint("bootstrap", 0.9, reps=200, seed=1), fit.bootstrap(200, seed=1).confint(0.9), equal_nan=False
    )


def test_delta_method():
    fit = lr.fit("yes ~ x + z + g", DATA, "binomial")
    assert_allclose(fit.derive(lambda p: jnp.exp(p["x"]) / p["z"]).iloc[0, :2], R["delta"], rtol=1e-6)
    robust = fit.with_cov("cluster", by="firm")
    table = robust.derive(lambda p: {"x": p["x"], "both": [p["x"], p["z"]]})
    assert table.index.tolist() == ["x", "both[0]", "both[1]"]
    assert_allclose(table, robust.table().loc[["x", "x", "z"]], rtol=1e-12)
    with pytest.raises(lr.DataError, match="Did you mean 'x'"):
        fit.derive(lambda p: p["X"])
    with pytest.raises(lr.LikregError, match="function passes a traced value to NumPy"):
        fit.derive(lambda p: np.exp(p["x"]))


def test_an_aliased_coefficient_spoils_only_what_uses_it():
    with pytest.warns(lr.LikregWarning):
        fit = lr.fit("y ~ x + I(2 * x)", DATA, fixed={"sigma": 2.0})
    table = fit.derive(lambda p: [p["x"] * p["sigma"], p["x"] * p["I(2 * x)"]])
    assert_allclose(table.std_error, [2 * fit.se["x"], np.nan])


@pytest.mark.parametrize("options", [{"method": "Profile"}, {"level": 95}, {"params": "z"}, {"reps": 10}])
def test_bad_interval_options(options):
    with pytest.raises(lr.DataError):
        lr.ols("y ~ x", DATA).confint(**options)


def test_an_exact_fit_has_no_profile():
    with pytest.raises(lr.LikregError, match="exact"):
        lr.ols("I(2 * x) ~ x", DATA).confint("profile")
