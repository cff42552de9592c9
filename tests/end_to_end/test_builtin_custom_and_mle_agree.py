"""A built-in family, its user-written twin and the same likelihood through lr.mle give the same inference."""

import functools
import json
import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import special

import likreg as lr

DATA = pd.DataFrame(
    json.loads((Path(__file__).parents[1] / "inference" / "reference" / "inference.json").read_text())["data"]
)


@lr.family(
    mu="positive",
    theta="positive",
    glm=True,
    discrete=True,
    support="positive",
    mean=lambda mu: mu,
    variance=lambda mu, theta: mu + mu**2 / theta,
    cdf=lambda y, mu, theta: special.betainc(theta, np.floor(y) + 1, theta / (theta + mu)),
)
def twin(y, mu, theta):
    choices = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
    return choices + y * jnp.log(mu / (mu + theta)) - theta * jnp.log1p(mu / theta)


def loglik(p, d):
    return twin(d["count"], jnp.exp(p["Intercept"] + p["x"] * d["x"] + p.get("z", 0.0) * d["z"]), p["theta"])


@functools.cache
def fitted(way, terms=("x", "z")):
    if way == "mle":
        start = {"Intercept": 0.0, **dict.fromkeys(terms, 0.0), "theta": 1.0}
        return lr.mle(loglik, start, DATA, constraints={"theta": "positive"})
    return lr.fit(f"count ~ {' + '.join(terms)}", DATA, twin if way == "twin" else "negative_binomial")


def numbers(test):
    return [test.statistic, test.df, test.p_value]


# The p of the factor 1 / (n - p) counts theta in lr.mle, which has no main formula.
ANY_LIKELIHOOD = {
    "table": lambda fit, way: fit.table(),
    "opg": lambda fit, way: fit.with_cov("opg").vcov,
    "HC1": lambda fit, way: fit.with_cov("HC1").vcov * fit.df_resid,
    "cluster": lambda fit, way: fit.with_cov("cluster", by="firm").vcov * fit.df_resid,
    "two-way": lambda fit, way: fit.with_cov("cluster", by=["firm", "year"]).vcov * fit.df_resid,
    "HAC": lambda fit, way: fit.with_cov("HAC", lags=3).vcov,
    "wald": lambda fit, way: numbers(fit.test("x = 2*z, theta = 3")),
    "lr": lambda fit, way: numbers(fit.test("x = 2*z, theta = 3", "lr")),
    "lr across scales": lambda fit, way: numbers(fit.test("theta = 10*x", "lr")),
    "lr on an edge": lambda fit, way: numbers(fit.test("theta = inf", "lr")),
    "lr_test": lambda fit, way: numbers(lr.lr_test(fitted(way, ("x",)), fit)),
    "lr_test on an edge": lambda fit, way: numbers(lr.lr_test(lr.fit("count ~ x", DATA, "poisson"), fit)),
    "profile": lambda fit, way: fit.confint("profile"),
    "derive": lambda fit, way: fit.derive(lambda p: [jnp.exp(p["x"]), 1 / p["theta"]]),
}
REGRESSION = {
    "expected": lambda fit, way: fit.with_cov("expected").se,
    "HC3": lambda fit, way: fit.with_cov("HC3").vcov,
    "score": lambda fit, way: numbers(fit.test("x = 2*z", "score")),
    "anova": lambda fit, way: fit.anova(),
    "predict": lambda fit, way: fit.predict(DATA[:5]),
    "confidence": lambda fit, way: fit.predict_interval(DATA[:5]),
    "prediction": lambda fit, way: fit.predict_interval(DATA[:5], kind="prediction"),
    "effects": lambda fit, way: fit.effects(),
    "residuals": lambda fit, way: [fit.residuals(kind) for kind in ("pearson", "deviance", "studentized")],
    "influence": lambda fit, way: fit.influence(),
}


@pytest.mark.parametrize(
    ("way", "name"),
    [("twin", name) for name in ANY_LIKELIHOOD | REGRESSION] + [("mle", name) for name in ANY_LIKELIHOOD],
)
def test_same_inference(way, name):
    apply = (ANY_LIKELIHOOD | REGRESSION)[name]
    want = np.asarray(apply(fitted("built-in"), "built-in"), float)
    assert np.isnan(want).sum() == (2 if name == "table" else 0) < want.size  # theta has no statistic or p-value
    assert_allclose(apply(fitted(way), way), want, rtol=1e-4)


def test_the_student_t_example(capsys):
    path = Path(__file__).parents[2] / "examples" / "student_t.py"
    fit = runpy.run_path(str(path))["fit"]
    assert len(path.read_text().splitlines()) < 15
    built_in = lr.fit(list(fit._estimate.likelihood.data.formulas), lr.datasets.credit(), "student_t")
    assert_allclose(fit.table(), built_in.table(), rtol=1e-5)
    assert fit.se.notna().all()
    assert "Likelihood ratio test" in capsys.readouterr().out
