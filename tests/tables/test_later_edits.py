"""Data that are edited after the fit change nothing, or raise."""

import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import likreg as lr
from likreg.design import from_arrays
from likreg.numerics.checksums import CHUNK, checksum
from likreg.sources.dask.partitions import Partitions

VIEWS = {
    "pandas": lambda arrays: pd.DataFrame(arrays, copy=False),
    "pandas on Arrow": lambda arrays: pa.table(arrays).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "Arrow": pa.table,
    "Series": lambda arrays: {name: pd.Series(values, copy=False) for name, values in arrays.items()},
    "arrays": dict,
}


def arrays_of(n):
    rng = np.random.default_rng(0)
    numbers = {"y": rng.normal(size=n), "x": rng.normal(size=n), "w": rng.uniform(1, 2, n)}
    return numbers | {"k": rng.integers(5, size=n), "firm": np.arange(n) % 40, "town": np.arange(n) % 30 * 1.0}


def results(fit):
    return np.concatenate([fit.with_cov("cluster", by=["firm", "town"]).se, fit.effects().estimate])


@pytest.mark.parametrize("view", VIEWS)
def test_a_small_table_is_copied(view):
    arrays = arrays_of(300)
    fit = lr.ols("y ~ x + I(x^2):k", VIEWS[view](arrays), weights="w")
    want = results(fit)
    for values in arrays.values():
        values[:50] += 3
    assert_array_equal(results(fit), want)
    assert_array_equal(results(pickle.loads(pickle.dumps(fit.with_cov("cluster", by=["firm", "town"])))), want)


@pytest.mark.parametrize("view", list(VIEWS)[:-1])
def test_one_edited_cell_of_a_large_table_is_noticed(view):
    arrays = arrays_of(40_000)
    arrays["x"][5] = np.nan
    fit = lr.ols("y ~ x + I(x^2):k", VIEWS[view](arrays), weights="w")
    want, clustered = results(fit), fit.with_cov("cluster", by=["firm", "town"])
    for name in ("x", "k", "firm", "town"):
        old, arrays[name][77] = arrays[name][77], 99
        for use in (lambda: results(fit), lambda: pickle.dumps(clustered)):
            with pytest.raises(lr.DataError, match=f"'{name}' was changed"):
                use()
        arrays[name][77] = old
    arrays["y"][:9] = arrays["w"][:9] = 7
    assert_array_equal(results(fit), want)


def test_a_large_dict_of_arrays_is_copied():
    arrays = arrays_of(40_000)
    arrays["y"] += arrays["x"] * np.exp(0.5 * arrays["w"])
    fit = lr.ols("y ~ a + x * exp(b * w)", arrays, start={"a": 0, "b": 0})
    want = np.concatenate([results(fit), fit.residuals()])
    for values in arrays.values():
        values[:50] += 3
    assert_array_equal(np.concatenate([results(fit), fit.residuals()]), want)


def test_assigning_to_a_large_pandas_table_changes_nothing():
    table = pd.DataFrame(arrays_of(40_000))
    fit = lr.ols("y ~ x + k", table)
    want = results(fit)
    table.loc[:9] = 1
    assert_array_equal(results(fit), want)


@pytest.fixture
def in_place(monkeypatch):
    monkeypatch.setattr(from_arrays, "_COPY_BYTES", 0)
    return np.random.default_rng(0).normal(size=(50_000, 3)), np.arange(50_000) % 3


@pytest.mark.parametrize("layout", ["C", "F", "strided", "pandas", "device"])
def test_one_edited_cell_of_a_large_matrix_is_noticed(in_place, layout):
    X, y = in_place
    X = np.repeat(X, 2, axis=1)[:, ::2] if layout == "strided" else np.asarray(X, order="F" if layout == "F" else "C")
    given = pd.DataFrame(X, columns=list("abc"), copy=False) if layout == "pandas" else X
    fit = lr.fit(given, y, "poisson", device="cpu" if layout == "device" else None)
    want, saved, new = fit.with_cov("HC1").se, pickle.dumps(fit), fit.predict(X[:3])
    X[20_001, 1] += 1e-6
    for use in (fit.residuals, fit.simulate, lambda: fit.bootstrap(2), lambda: pickle.dumps(fit), fit.model_matrix):
        with pytest.raises(lr.DataError, match="X was changed"):
            use()
    assert X.flags.writeable and fit.predict(X[:3]).equals(new)
    assert_allclose(pickle.loads(saved).with_cov("HC1").se, want)


def test_a_matrix_is_verified_once_in_an_operation_and_not_in_the_fit(in_place, monkeypatch):
    calls = []
    monkeypatch.setattr(from_arrays, "_has_checksums", lambda *_: calls.append(1) or True)
    fit = lr.fit(*in_place, "poisson")
    assert len(fit.table()) == 3 and not calls
    fit.confint("profile", params="x0")
    assert len(calls) == 1


@pytest.mark.parametrize("shape", [(CHUNK,), (CHUNK, 3), (100, 3)])
@pytest.mark.parametrize(
    "edit", [np.negative, np.flipud, lambda x: np.roll(x, 64, axis=0), lambda x: np.where(x == 7, np.nan, x)]
)
def test_edits_that_a_plain_sum_would_miss(shape, edit):
    x = (np.arange(np.prod(shape)) - (np.prod(shape) - 1) // 2).reshape(shape) * 1.0
    x.flat[3] = np.nan
    assert checksum(x) == checksum(x.copy()) != checksum(np.ascontiguousarray(edit(x)))


def test_cluster_labels_are_copied():
    arrays = arrays_of(300)
    fits = [lr.ols("y ~ x", arrays).with_cov("cluster", by=make(arrays["firm"])) for make in (pa.array, pl.Series)]
    arrays["firm"][:] = 0
    assert [len(set(fit._covariance.options["by"])) for fit in fits] == [40, 40]


def test_a_copy_of_a_fit_keeps_the_whole_table():
    fit = lr.ols("y ~ x", arrays_of(300))
    assert_array_equal(results(copy.deepcopy(fit)), results(fit))


@pytest.mark.parametrize("rereads", [False, True])
@pytest.mark.parametrize("edit", ["cell", "permutation", "level"])
def test_a_rewritten_parquet_file_is_noticed(tmp_path, monkeypatch, rereads, edit):
    if rereads:
        monkeypatch.setattr(Partitions, "max_persisted_bytes", 0)
    table = pd.DataFrame(arrays_of(600)).assign(g=list("abc") * 200)
    parts = [table[:300], table[300:].copy()]
    fit = lr.ols("y ~ x + g", dd.from_map(lambda k: parts[k], range(2), meta=table[:0]))
    for k, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{k}.parquet")
    from_files = lr.ols("y ~ x + g", dd.read_parquet(tmp_path))
    want, saved = fit.with_cov("HC1").se, pickle.dumps(from_files)

    parts[1] = parts[1][::-1].copy()  # another order is no change
    assert_allclose(fit.with_cov("cluster", by="firm").se, from_files.with_cov("cluster", by="firm").se)
    assert_allclose(pickle.loads(saved).with_cov("HC1").se, want)
    column = "g" if edit == "level" else "y"
    values = parts[1][column].to_numpy()
    parts[1][column] = values[::-1] if edit == "permutation" else [values[1], *values[1:]]
    parts[1].to_parquet(tmp_path / "1.parquet")
    for use in (
        lambda: fit.with_cov("cluster", by="town"),
        lambda: from_files.with_cov("cluster", by="town"),
        lambda: pickle.loads(saved).with_cov("HC1"),
    ):
        with pytest.raises(lr.DataError, match="no longer gives the rows"):
            use()
