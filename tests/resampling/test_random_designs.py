"""A drawn table that is fitted in a batch must give the fit that a user would get from it."""

import numpy as np
import pandas as pd
import polars
import pytest

import likreg as lr
from likreg.resampling import random_designs
from likreg.resampling.refits import PILOT

N, REPS = 40, 28
pytestmark = pytest.mark.filterwarnings("ignore::likreg.LikregWarning")


def draw(rng):
    x, w = rng.normal(size=N), rng.integers(2, 6, N)
    return {
        "x": x,
        "z": 1e4 + rng.normal(size=N),
        "w": w,
        "g": rng.permutation(np.resize(list("abc"), N)),
        "y": 1 + x + rng.normal(size=N),
        "k": rng.poisson(w * np.exp(x / 3)),
        "s": rng.binomial(w, 0.4),
        "level": np.digitize(x + rng.logistic(size=N), [-0.7, 0.7]),
    }


def drawn(reps=REPS):
    return [draw(np.random.default_rng(k)) for k in range(reps)]


@pytest.fixture
def alone(monkeypatch):
    """The numbers of the replicates that get a single fit."""
    numbers, fit = [], random_designs.Refitted._alone
    monkeypatch.setattr(random_designs.Refitted, "_alone", lambda *args: numbers.append(args[1]) or fit(*args))
    return numbers


def assert_like_single_fits(fitter, tables, slack=1):
    def single(table):
        try:
            fit = fitter(table)
        except lr.LikregError:
            return np.full((2, len(first.params)), np.nan)
        is_alike = fit.params.index.equals(first.params.index) and fit.n_params == first.n_params
        return np.array([fit.params, fit.se]) if is_alike else np.full((2, len(first.params)), np.nan)

    first, remaining = fitter(tables[0]), iter(tables)
    study = lr.study({"fit": first}, lambda rng: next(remaining), reps=len(tables))
    expected = np.array([single(table) for table in tables])
    np.testing.assert_allclose(study.estimates, expected[:, 0], rtol=1e-7, atol=1e-9 * slack)
    np.testing.assert_allclose(study.std_errors, expected[:, 1], rtol=1e-6, atol=1e-9 * (slack - 1))
    return study


def normal(p, d):
    return lr.dist.normal.logpdf(d["y"], p["b"] * d["x"], p["s"])


BATCHED = {
    "ols": lambda d: lr.ols("y ~ x * g + z + offset(log(w))", d, weights="w"),
    "HC1": lambda d: lr.ols("y ~ x", d).with_cov("HC1"),
    "HC3": lambda d: lr.fit("y ~ x + g", d, weights="w").with_cov("HC3"),
    "poisson": lambda d: lr.fit("k ~ x + g + offset(log(w))", d, "poisson", fixed={"x": 0.3}),
    "quasi": lambda d: lr.fit("k ~ x", d, "quasipoisson"),
    "trials": lambda d: lr.fit("cbind(s, w - s) ~ I(x > 0) + z", d, "binomial"),
    "ordinal": lambda d: lr.fit("level ~ x + z", d, "ordinal"),
    "two formulas": lambda d: lr.fit(["y ~ 1", "sigma ~ w"], d),
    "curve": lambda d: lr.ols(["k ~ a * w * exp(b * x)", "a ~ g"], d, weights="w", start={"a": 1, "b": 0.1}),
    "ML curve": lambda d: lr.fit("k ~ a * w * exp(b * x)", d, start={"a": 1, "b": 0.1}),
    "named arrays": lambda d: lr.ols(pd.DataFrame({"const": 1.0, "x": d["x"]}), pd.Series(d["k"], name="k")),
    "mle": lambda d: lr.mle(normal, {"b": 1.0, "s": 1.0}, d, constraints={"s": "positive"}),
}


@pytest.mark.parametrize("name", BATCHED)
def test_batches(name, alone):
    tables = [{key: table[key] for key in "xy"} if name == "mle" else table for table in drawn()]
    # Gauss-Newton converges only linearly, so a curve is not polished to rounding.
    assert_like_single_fits(BATCHED[name], tables, 1000 if "curve" in name else 1)
    assert len(alone) == PILOT


@pytest.mark.parametrize("name", ["HC3", "poisson", "mle"])
def test_batches_that_repay_compiling(name, alone, monkeypatch):
    monkeypatch.setattr("likreg.likelihood.autodiff.batched._WORTH_COMPILING", 0)
    test_batches(name, alone)


@pytest.mark.parametrize("kind", [pd.DataFrame, polars.DataFrame, lambda d: pd.DataFrame(d).astype({"g": "category"})])
def test_kinds_of_table(kind, alone):
    assert_like_single_fits(BATCHED["ols"], [kind(table) for table in drawn()])
    assert len(alone) == PILOT


@pytest.mark.parametrize(
    "fitter",
    [
        lambda d: lr.ols("y ~ scale(x) + ns(z, df=2)", d),
        lambda d: lr.ols("y ~ x", d, freq_weights="w"),
        lambda d: lr.ols("y ~ x + I(2 * x)", d),
        lambda d: lr.ols("y ~ x", d).with_cov("cluster", by="w"),
    ],
)
def test_models_that_no_batch_can_fit(fitter, alone):
    assert_like_single_fits(fitter, drawn())
    assert len(alone) == REPS


SPOILT = {
    "missing value": lambda d: {"x": np.r_[np.nan, d["x"][1:]]},
    "infinite value": lambda d: {"x": np.r_[np.inf, d["x"][1:]]},
    "no reference level": lambda d: {"g": np.where(d["g"] == "a", "b", d["g"])},
    "new level": lambda d: {"g": np.where(d["g"] == "a", "d", d["g"])},
    "aliased": lambda d: {"x": 2.0 * (d["g"] == "b")},
    "nearly aliased": lambda d: {"x": 1e6 + d["x"]},
    "outside the support": lambda d: {"k": np.r_[-1, d["k"][1:]]},
    "not whole": lambda d: {"k": d["k"] + 0.5},
    "empty cell": lambda d: {"k": d["k"] * (d["g"] != "c")},
    "shorter": lambda d: {name: column[3:] for name, column in d.items()},
}


@pytest.mark.parametrize("name", SPOILT)
def test_a_table_that_is_unlike_the_rest_is_fitted_alone(name, alone):
    tables = drawn(PILOT + 32)
    tables[20] |= SPOILT[name](tables[20])
    assert_like_single_fits(lambda d: lr.fit("k ~ x + g", d, "poisson"), tables)
    assert 20 in alone and len(alone) <= PILOT + 8


def test_a_response_level_that_is_not_drawn():
    tables = drawn()
    tables[20]["level"] = np.where(tables[20]["level"] == 1, 2, tables[20]["level"])
    assert assert_like_single_fits(BATCHED["ordinal"], tables).table().failed.eq(1).all()


def test_a_draw_may_refill_one_table():
    table, means = pd.DataFrame({"y": np.arange(5.0)}), []

    def refill(rng):
        table.loc[:, "y"] = rng.normal(size=5)
        means.append(table.y.mean())
        return table

    study = lr.study({"mean": lr.ols("y ~ 1", table)}, refill, reps=60, seed=1)
    np.testing.assert_allclose(study.estimates["mean", "Intercept"], means)


def line(p, data):
    x, y = (data["x"], data["y"]) if isinstance(data, dict) else data
    return -((y - p["a"] - p["x"] * x) ** 2) / 2


def test_one_draw_serves_every_kind_of_fit():
    def table(rng):
        return pd.DataFrame(draw(rng))[["y", "x"]]

    first, start = table(np.random.default_rng(0)), {"a": 0.0, "x": 0.0}
    fits = {
        "formula": lr.ols("y ~ x", first),
        "named": lr.ols(first[["x"]].assign(const=1.0), first.y),
        "arrays": lr.ols(np.c_[np.ones(N), first.x], first.y.to_numpy()),
        "mle": lr.mle(line, start, first),
        "columns": lr.mle(line, start, (first.x, first.y)),
    }
    slopes = lr.study(fits, table, {"x": 1}, labels={"arrays": {"x1": "x"}}, reps=REPS, seed=1).estimates
    slopes = slopes.xs("x", axis=1, level="parameter")
    np.testing.assert_allclose(slopes, np.tile(slopes[["formula"]], 5), rtol=1e-8)
    vector = lr.mle(lambda p, y: -((y - p["Intercept"]) ** 2), {"Intercept": 0.0}, first.y.to_numpy())
    means = lr.study({"ols": lr.ols("y ~ 1", first), "mle": vector}, table, reps=3).estimates
    np.testing.assert_allclose(means["mle", "Intercept"], means["ols", "Intercept"])
    with pytest.raises(lr.DataError, match="give them in labels="):
        lr.study({"arrays": fits["arrays"]}, table, reps=2)
    with pytest.raises(lr.DataError, match="arrays without names"):
        lr.study({"mle": lr.mle(line, start, tuple(first.to_numpy().T))}, table, reps=2)


@pytest.mark.parametrize("form", [lambda X, y: (X, y), lambda X, y: {"X": X, "y": y, "x1": X[:, 1]}])
def test_a_matrix_serves_a_formula_too(form, alone):
    def pair(rng):
        return np.c_[np.ones(N), rng.normal(size=N)], rng.normal(size=N)

    X, y = pair(np.random.default_rng(0))
    fits = {"arrays": lr.ols(X, y), "formula": lr.ols("y ~ x1", {"x1": X[:, 1], "y": y})}
    estimates = lr.study(fits, lambda rng: form(*pair(rng)), reps=REPS).estimates
    np.testing.assert_allclose(estimates["arrays"], estimates["formula"])
    assert len(alone) == 2 * PILOT
