"""A Dask DataFrame gives the rows that the same table gives in pandas, on the local scheduler."""

import io
import pickle
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import tqdm
from numpy.testing import assert_allclose

from likreg import DataError, mle, ols
from likreg.design import contrasts as design
from likreg.design.block import raw_column
from likreg.inference.prediction.predict import by_row
from likreg.numerics.checksums import operation
from likreg.sources.dask.partitions import Partitions
from likreg.sources.model_data import from_formulas

FORMULAS = ["y ~ scale(x) + poly(z, 2) + ns(x, 3):t + relevel(g, 'rare') + factor(k) + offset(z)", "s ~ bs(z, 4)"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    n = 1500
    numbers = {"y": rng.normal(size=n), "x": np.sort(rng.normal(size=n)), "z": rng.uniform(1, 2, n)}
    table = pd.DataFrame(numbers).assign(k=np.arange(n) // 300, g=rng.choice(list("bcd"), n), t=rng.random(n) < 0.5)
    table = table.assign(f=rng.integers(3, size=n), firm=np.arange(n) % 7)
    table.loc[1490:, "g"] = "rare"
    table.loc[[3, 700], "z"] = np.nan
    table.loc[100:119, "y"] = np.nan
    return table


@pytest.fixture(autouse=True, params=["kept", "rebuilt"])
def storage(request, monkeypatch):
    if request.param == "rebuilt":
        monkeypatch.setattr(Partitions, "max_persisted_bytes", 0)


def spread(table):
    """Uneven partitions, of which two are empty and one has no complete row."""
    edges = [0, 0, 100, 120, 900, 900, 1400, len(table)]
    return dd.from_map(lambda i: table[edges[i] : edges[i + 1]], range(7), meta=table[:0])


def moments(rows):
    first, second = rows.matrices
    return first.gram(rows.counts), first.gram(rows.counts * rows.y * rows.offsets[0], second), rows.counts.sum()


@pytest.mark.parametrize("freq", [None, "f"])
def test_levels_transforms_and_sums_equal_those_in_memory(table, freq, monkeypatch):
    monkeypatch.setattr(design, "_COMPACT_CELLS", 5_000)
    here, there = (from_formulas(FORMULAS, data, freq_weights=freq) for data in (table, spread(table)))
    assert (there.nobs, there.n_dropped, there.source.n_rows) == (here.nobs, here.n_dropped, here.source.n_rows)
    assert [(d.labels, d.variables) for d in there.designs] == [(d.labels, d.variables) for d in here.designs]
    for source in (there.source, there.source.sample(10_000)):
        for got, want in zip(source.sum(moments), here.source.sum(moments), strict=True):
            assert_allclose(got, want, rtol=1e-9, atol=1e-9)
    assert_allclose(np.concatenate(there.source.sum(lambda rows: [rows.y])), here.source.rows.y)
    assert there.source.sum(len, max) <= there.source.block_size


def test_a_sample_stands_for_all_rows(table):
    data = from_formulas(["y ~ x"], dd.from_pandas(table, npartitions=4))
    for sample, size in [(data.source.sample(200), 200), (data.source.sample(200).sample(50), 50)]:
        assert size <= sample.n_rows == sample.gathered(len) <= size + 4
        assert sample.sum(lambda rows: rows.counts.sum()) == pytest.approx(data.nobs, rel=0.02)
    assert data.source.gathered(len) == pickle.loads(pickle.dumps(data)).source.sum(len) == data.nobs


def test_categories_keep_their_order_unless_partitions_sorted_their_own(table):
    ordered = table.assign(g=pd.Categorical(table.g, ["d", "none", "rare", "b", "c"]))
    assert from_formulas(["y ~ g"], spread(ordered)).designs[0].variables["g"] == ("d", "rare", "b", "c")
    unknown = dd.from_pandas(table.assign(g=table.g.replace("rare", "a")), npartitions=3).astype({"g": "category"})
    assert from_formulas(["y ~ g"], unknown).designs[0].variables["g"] == ("a", "b", "c", "d")


@operation  # as in a fit, which does not verify its own readings
def test_only_needed_columns_are_read(table, tmp_path):
    log = tmp_path / "reads"

    def part(i, columns=None):
        with log.open("a") as file:
            file.write(",".join(columns) + " ")
        return table[500 * i : 500 * (i + 1)][columns]

    source = from_formulas(["y ~ x"], dd.from_map(part, range(3), meta=table[:0])).source
    assert source.sum(len) == source.sum(len) == 1480
    assert log.read_text().split() == ["y,x"] * (9 if source.rereads else 3)
    by_firm = source.sum(lambda rows: np.bincount(raw_column(rows, "firm"), rows.y, 7))
    assert_allclose(by_firm, table.groupby("firm").y.sum())
    with pytest.raises(DataError, match="Did you mean 'firm'"):
        source.sum(lambda rows: raw_column(rows, "frim"))


def test_a_later_change_to_the_table_does_not_reach_the_model(table):
    lazy = spread(table)
    source = from_formulas(["y ~ x"], lazy).source
    lazy["y"] = 0.0
    assert source.sum(lambda rows: rows.y @ raw_column(rows, "firm")) == pytest.approx((table.y * table.firm).sum())


def test_refusals(table):
    for part in (spread(table), spread(table).y, {"y": spread(table).y}):
        with pytest.raises(DataError, match="needs its data in memory"):
            mle(lambda p, y: -(p["m"] ** 2), {"m": 0.0}, part)
    data = from_formulas(["y ~ x"], spread(table))
    for needs_rows in (lambda: data.source.per_row(len), lambda: data.index, data.frame):
        with pytest.raises(DataError, match="stay on their workers"):
            needs_rows()
    with pytest.raises(DataError, match="names of its columns"):
        from_formulas(["y ~ x"], spread(table), weights=table.z)
    with pytest.raises(DataError, match="in row 1499 of partition 6"):
        from_formulas([f"y ~ scale(log({table.x.max()} - x))"], spread(table))
    with pytest.raises(DataError, match="'x' misses 1,500"):
        from_formulas(["y ~ x"], spread(table.assign(x=np.nan)))
    with pytest.raises(DataError, match="'oops'"):
        from_formulas(["y ~ x"], spread(table.assign(x=table.x.astype(str).mask(table.index == 950, "oops"))))


def test_new_rows_stay_lazy_and_keep_their_places(table):
    data = from_formulas(["y ~ z + g"], table)

    def fail(*_, **__):
        raise AssertionError("computed too soon")

    with dask.config.set(scheduler=fail):
        one = by_row(data.encoder, spread(table), lambda rows: rows.matrices[0].dense[:, 1], "z")
        two = by_row(data.encoder, spread(table), lambda rows: rows.matrices[0].dense[:, :2], ["one", "z"])
        with pytest.raises(DataError, match="no column 'z'"):
            by_row(data.encoder, spread(table[["g"]]), len, "z")
    pd.testing.assert_series_equal(one.compute(), table.z, check_index_type=False)
    pd.testing.assert_series_equal(two.z.compute(), table.z, check_index_type=False)


def test_progress_is_shown_only_to_someone_watching(table, monkeypatch):
    source, bar, screen = from_formulas(["y ~ x"], spread(table)).source, tqdm.tqdm, io.StringIO()
    monkeypatch.setattr(tqdm, "tqdm", lambda **given: bar(**given | {"delay": 0, "mininterval": 0}))
    monkeypatch.setattr(sys, "stderr", screen)
    for watched in (False, True):
        screen.isatty = lambda watched=watched: watched
        assert source.sum(len) == 1480
        assert ("7/7" in screen.getvalue()) == watched


@pytest.mark.parametrize("names", [["y", "x"], ["y", "x", "z", "g", "k"]])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 1"])
def test_predictions_line_up_with_the_columns_of_a_parquet_folder(table, tmp_path, names, formula):
    table = table[names].dropna()
    for k in range(5):
        table[300 * k : 300 * (k + 1)].to_parquet(tmp_path / f"{k}.parquet", index=False)
    lazy, fit = dd.read_parquet(tmp_path), ols(formula, table)
    some = lazy[lazy.x > 0]
    assert_allclose((lazy.y - fit.predict(lazy)).compute(), fit.residuals())
    assert_allclose((some.y - fit.predict(some)).compute(), fit.residuals()[table.x > 0])
    assert_allclose(lazy.assign(p=fit.predict(lazy)).p.compute(), fit.predict())
    assert_allclose((fit.predict_interval(lazy).iloc[:, 0] * lazy.x).compute(), fit.predict() * table.x)
