"""Smooths against mgcv's REML fits, whose figures `smooths_in_r/make.R` stores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likreg as lr

FOLDER = Path(__file__).parent / "smooths_in_r"
DATA, EXPECTED = pd.read_csv(FOLDER / "data.csv"), json.loads((FOLDER / "expected.json").read_text())
NEW = DATA[:6].assign(x=[-0.2, 0.1, 0.4, 0.7, 0.95, 1.3], hour=[-3, 0, 5, 12, 23.9, 30])  # some beyond the data
MODELS = {
    "cr": ("y ~ f + s(x) + s(z, k=6) + s(w, k=5)", {}),
    "ps": ("y ~ s(x, bs='ps', k=12) + s(z, bs='ps')", {}),
    "cc": ("y ~ s(hour, bs='cc', k=8) + s(x)", {}),
    "period": ("y ~ s(hour, bs='cc', k=8, knots=c(0, 24))", {}),
    "knots": ("y ~ s(x, knots=c(0.1, 0.3, 0.5, 0.6, 0.9))", {}),
    "by_factor": ("y ~ f + s(x, by=f)", {}),
    "by_number": ("y ~ s(x) + s(x, by=w)", {}),
    "weights": ("y ~ s(x)", {"weights": "trials"}),
    "ridge": ("y ~ ridge(x, z, w, hour)", {}),
    "random": ("y ~ s(x) + (1 | g)", {}),
    "poisson": ("count ~ s(x) + s(z) + offset(log(trials))", {"family": "poisson"}),
    "poisson_random": ("count ~ s(x) + s(z) + (1 | g) + offset(log(trials))", {"family": "poisson"}),
    "binomial": ("cbind(share, trials - share) ~ s(x) + s(w)", {"family": "binomial"}),
    "gamma": ("size ~ s(x) + s(z)", {"family": "gamma", "link": "log"}),
    "negative_binomial": ("count ~ s(x) + s(z)", {"family": "negative_binomial"}),
    "location_scale": (["y ~ s(x)", "sigma ~ s(x, k=6)"], {}),
}
# There mgcv's errors and edf have expected weights and another dispersion. Its estimates are the same.
OTHER_WEIGHTS = ("gamma", "negative_binomial")


@pytest.mark.parametrize("name", MODELS)
def test_fits_agree(name):
    (formula, options), want = MODELS[name], EXPECTED[name]
    fit, slack = lr.fit(formula, DATA, **options), 0.06 if name in OTHER_WEIGHTS else 1e-3
    table, band = fit.smooths(), fit.predict_interval(NEW, scale="link", level=0.6826894921)
    assert_allclose((band.estimate - want["link"]) / want["se"], 0, atol=1e-3)
    assert_allclose(table.edf, want["edf"][: len(table)], rtol=slack)
    assert_allclose((band.conf_high - band.conf_low) / 2, want["se"], rtol=slack + 0.004 + 0.03 * (name == "random"))
    if name in ("cc", "period"):  # a test of a variance, whose distribution mgcv approximates in another way
        assert_allclose(np.log(table.p_value.iloc[0]), np.log(want["p_value"][0]), rtol=0.1)
    elif name not in (*OTHER_WEIGHTS, "ridge"):  # mgcv's p-values are good to 2e-5
        assert_allclose(table.p_value, want["p_value"][: len(table)], rtol=0.02, atol=3e-5)
    if hasattr(fit, "deviance"):
        assert_allclose(fit.deviance, want["deviance"], rtol=1e-5)
    if hasattr(fit, "s2"):
        assert_allclose([fit.s2, fit.params["sigma"] ** 2], want["scale"], rtol=1e-5)
    assert not any("s(" in label or "ridge" in label for label in fit.table().index)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_quasi_familys_sandwich_and_diagnostics_allow_for_its_dispersion(unit):
    counts = lr.fit("count ~ s(x)", DATA, "quasipoisson")
    amounts = lr.fit("count ~ s(x)", DATA.assign(count=DATA["count"] * unit), "quasipoisson")
    for result in (lambda fit: fit.residuals("standardized"), lambda fit: fit.influence()):
        assert_allclose(result(amounts), result(counts), rtol=1e-3, atol=1e-4)
    assert amounts.residuals("standardized").std() == pytest.approx(1, abs=0.03)
    bands = [fit.with_cov("HC1").predict_interval(DATA[:20]) for fit in (counts, amounts)]
    assert_allclose(bands[1] / unit, bands[0], rtol=1e-4)


def test_a_quasi_family_agrees_in_any_unit():
    """mgcv chooses smoothness at a dispersion from the deviance, and so ends a little way off."""
    want = EXPECTED["quasi"]
    fit, scaled = (
        lr.fit("count ~ s(x) + s(z)", DATA.assign(count=DATA["count"] * k), "quasipoisson") for k in (1, 1e4)
    )
    band = fit.predict_interval(NEW, scale="link", level=0.6826894921)
    assert_allclose((band.estimate - want["link"]) / want["se"], 0, atol=0.06)
    assert_allclose((band.conf_high - band.conf_low) / 2, want["se"], rtol=0.03)
    assert_allclose(fit.smooths().edf, want["edf"], rtol=0.03)
    assert_allclose(scaled.smooths(), fit.smooths(), rtol=0.01)
    assert_allclose(scaled.check().table.statistic, fit.check().table.statistic, rtol=0.01)
    assert not hasattr(fit, "aic") and "AIC" not in str(lr.compare([fit, fit]))


def test_the_restricted_likelihood_is_the_integral_over_all_coefficients():
    """With ridge columns Z, y is normal with the covariance sigma^2 I + tau ZZ'."""
    from scipy import optimize

    z = DATA[["x", "z", "w"]].pipe(lambda own: (own - own.mean()) / own.std()).to_numpy()
    x, y = np.column_stack([np.ones(len(z)), DATA.hour]), DATA.y.to_numpy()

    def loglik(logs, reml):
        precision = np.linalg.inv(np.exp(logs[0]) * np.eye(len(y)) + np.exp(logs[1]) * z @ z.T)
        left = y - x @ np.linalg.solve(gram := x.T @ precision @ x, x.T @ precision @ y)
        value = np.linalg.slogdet(precision / (2 * np.pi))[1] - left @ precision @ left
        return (value - reml * np.linalg.slogdet(gram / (2 * np.pi))[1]) / 2

    for reml in (True, False):
        best = optimize.minimize(lambda logs, reml=reml: -loglik(logs, reml), [0.0, -2.0])
        fit = lr.fit("y ~ hour + ridge(x, z, w)", DATA, reml=reml)
        assert_allclose([fit.loglik, fit.params["sigma"]], [-best.fun, np.exp(best.x[0] / 2)], rtol=1e-6)
