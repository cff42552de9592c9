"""A pickle holds the columns that its fit uses, and no other data."""

import pickle

import dask.dataframe as dd
import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import likreg as lr
from likreg.sklearn import Classifier, Regressor

SALARY = 123456.789
TABLE = lr.datasets.credit().assign(name=[f"hidden-{i}" for i in range(400)], salary=SALARY, w=np.arange(400) % 3 + 1)
LIBRARIES = {
    "pandas": lambda table: table,
    "pandas on Arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "Arrow": pa.table,
    "dict": dict,
    "Dask": lambda table: dd.from_pandas(table, npartitions=2),
}


def round_trip(result):
    saved = pickle.dumps(result)
    assert b"hidden-" not in saved and np.float64(SALARY).tobytes() not in saved
    return pickle.loads(saved)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_fit_keeps_its_own_columns_and_its_clusters(library):
    fit = lr.ols("Balance ~ log(Limit) + Student", LIBRARIES[library](TABLE), weights="w")
    fit.with_cov("cluster", by="name")  # which another fit now uses, and this one does not
    clustered = fit.with_cov("cluster", by="Age")
    loaded = round_trip(round_trip(clustered))
    assert_allclose(loaded.with_cov("cluster", by="Age").se, clustered.se)
    pd.testing.assert_frame_equal(loaded.effects(), clustered.effects())
    with pytest.raises(lr.DataError, match="loaded from a pickle.*'Age' is not"):
        round_trip(fit).with_cov("cluster", by="Age")


def test_results_of_every_kind():
    table = TABLE.assign(Age=TABLE.Age.mask(TABLE.index == 3))
    fit, X = lr.ols("Balance ~ Limit + Age", table, freq_weights="w"), TABLE[["Income", "Limit"]]
    for result in (
        fit.bootstrap(5, seed=1, by="name"),
        fit.bootstrap(5, "wild", seed=1),
        fit.check(),
        lr.compare({"a": fit, "b": fit}),
        lr.best_subset("Balance ~ Limit + Age", table),
        lr.mle_vs_ols("Balance ~ Limit", table),
        lr.ols(X, TABLE.Balance),
        Regressor().fit(X, TABLE.Balance),
        Classifier().fit(X, TABLE.Student),
    ):
        assert repr(round_trip(result)) == repr(result)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_a_slice_does_not_bring_the_other_rows(library, dtype):
    labels = ["a rather long level", "another long level"] * 10 + ["hidden-in-a-long-text"] * 5
    whole = pd.DataFrame({"y": [*np.arange(20.0) ** 2, *[SALARY] * 5], "g": pd.Series(labels, dtype=dtype)})
    if library in ("dict", "Dask"):
        table = LIBRARIES[library](whole[:20].astype({"g": "str"}))
    else:
        table = LIBRARIES[library](whole)[:20]
    fit = lr.ols("y ~ g", table)
    pd.testing.assert_frame_equal(round_trip(fit).effects(), fit.effects())


@pytest.mark.parametrize("index", ["name", ["name", "Age"]])
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_an_index_brings_only_its_own_labels(index, dtype):
    names = pd.Series([f"row {i}" for i in range(50)] + list(TABLE.name[50:]), dtype=dtype)
    table = TABLE.assign(name=names).set_index(index)[:50]
    fit = lr.ols("Balance ~ Limit", table)
    assert fit.residuals().index.tolist() == round_trip(fit).residuals().index.tolist()
    round_trip(fit.with_cov("cluster", by=table.Cards))


def line(p, d):
    return lr.dist.normal.logpdf(d["Cards"], p["a"] + p["b"] * d["w"], 1.0)


@pytest.mark.parametrize(
    "loglik, data",
    [
        (line, TABLE),
        (line, pl.from_pandas(TABLE)),
        (jax.jit(line), dict(TABLE[["Age", "Cards", "salary", "w"]])),
        (lambda p, d: line(p, d[0]["table"]) * d[1], ({"table": TABLE, "pay": SALARY}, 2.0)),
        (lambda p, d: line(p, {"Cards": np.log(d.get("Cards")), "w": d["Student"] == "Yes"}), TABLE),
    ],
)
def test_any_likelihood_keeps_the_columns_that_it_reads(loglik, data):
    fit = lr.mle(loglik, {"a": 0.0, "b": 0.0}, data)
    assert_allclose(round_trip(round_trip(fit)).with_cov("HC0").se, fit.with_cov("HC0").se)


def test_any_likelihood_keeps_its_clusters():
    fit = lr.mle(line, {"a": 0.0, "b": 0.0}, TABLE)
    clustered = fit.with_cov("cluster", by="Age")
    assert_allclose(round_trip(round_trip(clustered)).with_cov("cluster", by="Age").se, clustered.se)
    with pytest.raises(lr.DataError, match="loaded from a pickle.*'Age' is not"):
        round_trip(fit).with_cov("cluster", by="Age")


def test_a_column_that_is_read_without_its_name_stays():
    def loglik(p, d):
        return lr.dist.normal.logpdf(d["w"], p["b"] * next(iter(d.values())), 1.0)

    fit = lr.mle(loglik, {"b": 0.0}, TABLE[["Cards", "w"]])
    assert_allclose(round_trip(fit).with_cov("HC0").se, fit.with_cov("HC0").se)
