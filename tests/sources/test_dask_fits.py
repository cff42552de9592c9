"""Fits of a Dask DataFrame equal those in memory, on the local scheduler and on a cluster of two processes."""

import logging
import os
import pickle
import re
import signal

import dask
import dask.dataframe as dd
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import likreg as lr
from likreg.sources.dask import scheduler as tasks
from likreg.sources.dask.partitions import Partitions
from likreg.sources.model_data import from_formulas


def simulate(n):
    """Sorted rows, missing values, and a level that only the last partition holds."""
    rng = np.random.default_rng(0)
    x, z = np.sort(rng.normal(size=n)), rng.uniform(1, 2, n)
    table = pd.DataFrame({"x": x, "z": z, "g": rng.choice(list("bcd"), n), "firm": rng.integers(30, size=n)})
    table = table.assign(y=x + z * rng.gumbel(size=n), k=rng.poisson(z * np.exp(0.3 * x)), f=rng.integers(3, size=n))
    table["town"] = rng.choice(list("abcdefghijklmnopqrst"), n)
    table.loc[n - 25 :, "g"] = "a"
    table.loc[[3, n // 2], "x"] = np.nan
    return table


TABLE = simulate(2000)


def spread(table):
    """Uneven partitions, of which two are empty."""
    edges = [0, 0, len(table) // 3, len(table) // 3, len(table) - 100, len(table)]
    return dd.from_map(lambda i: table[edges[i] : edges[i + 1]], range(5), meta=table[:0])


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    # Or, 15 s after one test kills a worker, the cluster gives it up if another test is restarting it just then.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, cluster, Client(cluster) as client:
        yield client


def longest_in(value):
    """The longest axis of any array or collection within a value."""
    if isinstance(value, np.ndarray):
        return max(value.shape, default=0)
    if isinstance(value, pd.Series | pd.DataFrame | pd.Index):
        return len(value)
    value = list(value.values()) if isinstance(value, dict) else value
    if isinstance(value, list | tuple):
        return max([len(value), *map(longest_in, value)])
    return longest_in(vars(value)) if hasattr(value, "__dict__") else 0


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request, monkeypatch):
    """On the cluster, no answer that reaches the client may be longer than a model's parameters."""
    if request.param == "threads":
        with dask.config.set(scheduler="threads"):
            yield
        return
    request.getfixturevalue("client")
    gather, lengths = Client.gather, []

    def watched(*args, **options):
        answer = gather(*args, **options)
        lengths.append(longest_in(answer))
        return answer

    monkeypatch.setattr(Client, "gather", watched)
    with dask.config.set(scheduler="distributed"):
        yield
    assert 0 < max(lengths) <= 12


def assert_same(got, want):
    assert list(got.params.index) == list(want.params.index) and got.nobs == want.nobs
    assert_allclose((got.params - want.params) / want.se, 0, atol=1e-6)
    assert_allclose(got.se, want.se, rtol=1e-7)
    assert_allclose(got.loglik, want.loglik, rtol=1e-11)


@pytest.mark.filterwarnings("ignore:.*not positive semi-definite")  # two-way clusters, in memory too
def test_poisson_and_its_inference(scheduler):
    formula, options = "k ~ scale(x) + g + offset(log(z))", {"family": "poisson", "freq_weights": "f"}
    got, want = lr.fit(formula, spread(TABLE), **options), lr.fit(formula, TABLE, **options)
    assert_same(got, want)
    kinds = {"expected": {}, "opg": {}, "HC1": {}, "HC3": {}, "HAC": {"lags": 120}, "cluster": {"by": ["firm", "town"]}}
    for kind, more in kinds.items():
        assert_allclose(got.with_cov(kind, **more).vcov, want.with_cov(kind, **more).vcov, rtol=1e-6, atol=1e-12)
    for method in ("wald", "lr", "score"):
        statistics = [fit.test("g[T.b] = 0.1", method=method).statistic for fit in (got, want)]
        assert_allclose(*statistics, rtol=1e-5)
    assert_allclose(got.predict(spread(TABLE)).sum().compute(), want.predict(TABLE).sum(), rtol=1e-7)
    assert_allclose(got.null_deviance, want.null_deviance, rtol=1e-9)
    assert "scale(x)" in str(got.summary())
    with pytest.raises(lr.DataError, match="stay on their workers"):
        got.residuals()


def test_least_squares(scheduler):
    got, want = (lr.ols("y ~ poly(x, 2) + g", table, weights="z") for table in (spread(TABLE), TABLE))
    assert_same(got, want)
    assert_allclose([got.r2, got.s2], [want.r2, want.s2], rtol=1e-10)
    assert "poly(x, 2)[2]" in str(got.summary())


def test_a_user_family_and_its_profile(scheduler):
    @lr.family(mu="real", scale="positive")
    def gumbel(y, mu, scale):
        z = (y - mu) / scale
        return -z - jnp.exp(-z) - jnp.log(scale)

    assert_same(*(lr.fit(["y ~ x", "scale ~ z"], table, family=gumbel) for table in (spread(TABLE), TABLE)))
    got, want = (lr.fit("k ~ 1", table, family="poisson") for table in (spread(TABLE), TABLE))
    assert_allclose(got.confint(method="profile"), want.confint(method="profile"), rtol=1e-6)


def test_separation_is_proved_where_the_rows_live(scheduler):
    with pytest.raises(lr.SeparationError, match="infinite for Intercept, x, z: "):
        lr.fit("I(x + z > 1.5) ~ x + z + y", spread(TABLE), family="binomial")
    with pytest.warns(lr.SeparationWarning, match=re.escape("g[T.d] = -inf")):
        fit = lr.fit("I(k * (g != 'd')) ~ x + g", spread(TABLE), family="poisson")
    assert_allclose(fit.coef[:-1], lr.fit("k ~ x + g", TABLE[TABLE.g != "d"], family="poisson").coef, rtol=1e-7)


def test_messages_count_the_rows_at_fault_and_name_a_few(scheduler):
    with pytest.raises(lr.ConvergenceError, match=r"4 of partition 1, 5 of partition 1 and 1,993 more"):
        lr.fit("k ~ x", spread(TABLE), family="poisson", start={"Intercept": 1e4})
    with pytest.raises(lr.DataError, match=f"and {(TABLE.dropna().y <= 0).sum() - 5} more. It must be"):
        lr.fit("y ~ x", spread(TABLE), family="gamma")
    with pytest.raises(lr.DataError, match=r"'shop' is missing in rows 0 of partition 1, .* and 995 more"):
        lr.ols("y ~ z", spread(TABLE.assign(shop=TABLE.firm[1::2]))).with_cov("cluster", by=["town", "shop"])
    with pytest.raises(lr.DataError, match="Did you mean 'Z'"):
        lr.ols("y ~ z", TABLE).predict(spread(TABLE.rename(columns={"z": "Z"})))
    with pytest.raises(lr.DataError, match="past the limit of 5,000"):
        lr.fit("y ~ factor(id)", dd.from_pandas(pd.DataFrame({"y": 1.0, "id": range(8000)}), npartitions=4))


@pytest.mark.parametrize("elsewhere", [spread(TABLE), dd.from_pandas(TABLE, npartitions=3), TABLE], ids=[*"abc"])
def test_likelihood_ratio_tests_line_up_rows_held_anywhere(scheduler, elsewhere):
    tests = []
    for first, second in [(elsewhere, spread(TABLE)), (TABLE, TABLE)]:
        small, large = lr.fit("k ~ x", first, "poisson"), lr.fit("k ~ poly(x, 2)", second, "negative_binomial")
        tests.append(lr.lr_test(small, large))
    got, want = tests
    assert_allclose([got.statistic, got.p_value], [want.statistic, want.p_value], rtol=1e-6)
    assert (got.df, got.note) == (2, want.note) and want.note


def test_one_row_in_many_can_break_nesting(scheduler):
    table = simulate(120_000).assign(w=1.0)
    row = table.y.idxmin()

    def fit(formula, **changed):
        edited = table.assign(**{name: table[name].mask(table.index == row, new) for name, new in changed.items()})
        return lr.ols(formula, dd.from_pandas(edited, npartitions=2), weights="w")

    large = fit("y ~ x + z")
    assert lr.lr_test(fit("y ~ x"), large).df == 1
    for changed, reason in [
        ({"x": 0.0}, "not nested"),
        ({"w": 2.0}, "different weights"),
        ({"y": 0.0}, "other values"),
    ]:
        with pytest.raises(lr.LikregError, match=reason):
            lr.lr_test(fit("y ~ x", **changed), large)


def test_a_table_whose_rows_come_in_a_new_order_each_time(scheduler):
    """As they do from a merge on the local scheduler."""
    table = spread(TABLE).map_partitions(lambda part: part.sample(frac=1), meta=TABLE[:0])
    small, large = (lr.fit(formula, table, "poisson") for formula in ("k ~ x", "k ~ x + g"))
    assert_allclose(lr.lr_test(small, large).statistic, 2 * (large.loglik - small.loglik))
    assert "different" not in str(lr.compare({"small": small, "large": large}))
    with pytest.raises(lr.DataError, match="rows in another order"):
        lr.lr_test(lr.fit("k ~ x", TABLE, "poisson"), large)


def test_as_many_rows_of_one_table_are_not_the_same_rows(scheduler):
    one, other = TABLE.index[TABLE.k == 1][[10, 20]]
    table = spread(TABLE.assign(a=TABLE.z.drop(one), b=TABLE.z.drop(other)))
    fits = lr.fit("k ~ a", table, "poisson"), lr.fit("k ~ b + g", table, "poisson")
    with pytest.raises(lr.DataError, match="different rows"):
        lr.lr_test(*fits)
    assert "different rows" in str(lr.compare(dict(zip("ab", fits, strict=True))))


def test_responses_with_as_many_ones_are_not_comparable(scheduler):
    table = spread(TABLE.assign(even=TABLE.index % 2, late=TABLE.index >= 1000))
    assert "different responses" in str(
        lr.compare({y: lr.fit(f"{y} ~ z", table, "binomial") for y in ("even", "late")})
    )


def test_a_likelihood_by_hand_is_tested_against_a_dask_fit(scheduler):
    table = TABLE.dropna()
    small = lr.mle(lambda p, k: lr.dist.poisson.logpdf(k, jnp.exp(p["Intercept"])), {"Intercept": 0.0}, table.k)
    got, want = (lr.lr_test(small, lr.fit("k ~ x", each, "poisson")) for each in (spread(table), table))
    assert_allclose(got.statistic, want.statistic, rtol=1e-8)


def test_held_rows_outlive_their_worker(client):
    client.wait_for_workers(2, timeout=60)
    source = from_formulas(["y ~ z"], spread(TABLE)).source
    remote = source.remote_sum(lambda rows: [rows.y])
    remote = remote.merged(remote, lambda one, other: one + other)
    os.kill(keeper := remote.apply(lambda _: os.getpid()), signal.SIGKILL)
    process, total = remote.apply(lambda runs: (os.getpid(), np.concatenate(runs).sum()))
    assert process not in (keeper, os.getpid()) and total == pytest.approx(2 * TABLE.y.sum())


def test_workers_compute_in_double_precision_and_keep_the_rows(client, monkeypatch):
    with jax.enable_x64(True):
        exact = jnp.asarray(2.0**24 + 1)
    monkeypatch.setattr(tasks, "is_watched", lambda: True)
    source, client_process = from_formulas(["y ~ x"], spread(TABLE)).source, os.getpid()
    assert source.remote_sum(len).apply(lambda count: (count, os.getpid() == client_process)) == (1998, False)
    for rows in (source, source.sample(100)):
        seen = rows.sum(lambda block: [(float(exact + jnp.zeros(len(block))[0]), os.getpid())])
        assert all(value == 2**24 + 1 and process != os.getpid() for value, process in seen)


@pytest.mark.parametrize(("max_persisted_bytes", "fatal_read"), [(0, 3), (1e9, 1)])
def test_a_worker_dies_during_a_fit(max_persisted_bytes, fatal_read, client, tmp_path, monkeypatch):
    monkeypatch.setattr(Partitions, "max_persisted_bytes", max_persisted_bytes)
    client.wait_for_workers(2, timeout=60)
    table, files, size = simulate(60_000), tmp_path / "table", 15_000
    files.mkdir()
    for i in range(4):
        table[i * size : (i + 1) * size].to_parquet(files / f"{i}.parquet")

    def read(i):
        """The first read finds the levels. Where rows are not kept, the third is in a Newton step."""
        with open(tmp_path / f"reads of {i}", "a") as log:
            log.write("|")
        if i == 3 and len((tmp_path / "reads of 3").read_text()) == fatal_read:
            os._exit(1)
        return pd.read_parquet(files / f"{i}.parquet")

    before = set(client.run(os.getpid).values())
    got = lr.fit("k ~ x + g", dd.from_map(read, range(4), meta=table[:0]), family="poisson")
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_same(got, lr.fit("k ~ x + g", table, family="poisson"))


@pytest.mark.parametrize(
    ("max_persisted_bytes", "formula", "passes"),
    [(5e7, "k ~ ns(x, 3) + scale(z) + factor(firm)", 1), (0, "k ~ x + z", 5)],
)
def test_a_table_is_read_few_times(max_persisted_bytes, formula, passes, tmp_path, monkeypatch):
    monkeypatch.setattr(Partitions, "max_persisted_bytes", max_persisted_bytes)
    table, reads = simulate(400_000), tmp_path / "reads"

    def read(i):
        with reads.open("a") as log:
            log.write("|")
        return table[i::2]

    with dask.config.set(scheduler="threads"):
        got = lr.fit(formula, dd.from_map(read, range(2), meta=table[:0]), family="poisson")
    assert len(reads.read_text()) == 2 * passes
    assert_same(got, lr.fit(formula, table, family="poisson"))


def test_a_fit_outlives_its_cluster(client, tmp_path):
    table = simulate(60_000)
    dd.from_pandas(table, npartitions=3).to_parquet(tmp_path)
    saved = pickle.dumps(lr.fit("k ~ x + z", dd.read_parquet(tmp_path), family="poisson"))
    assert len(saved) < 200_000
    fits = pickle.loads(saved), lr.fit("k ~ x + z", table, family="poisson")
    with dask.config.set(scheduler="threads"):
        assert_allclose(*(fit.test("z = 0.6", method="lr").statistic for fit in fits), rtol=1e-6)


@pytest.mark.parametrize("watched", [False, True])
def test_a_failed_pass_is_not_remembered(watched, client, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "is_watched", lambda: watched)
    files, table = tmp_path / "table", simulate(60_000)
    dd.from_pandas(table, npartitions=3).to_parquet(files)
    with dask.config.set(scheduler="threads"):
        fit = lr.fit("k ~ x + z", dd.read_parquet(files), family="poisson")
    want = lr.fit("k ~ x + z", table, "poisson")
    files.rename(tmp_path / "away")
    with dask.config.set(scheduler="distributed"):
        with pytest.raises(FileNotFoundError) as still_held:
            fit.with_cov("HC0")
        (tmp_path / "away").rename(files)
        assert_allclose(fit.with_cov("HC0").se, want.with_cov("HC0").se, rtol=1e-6)
        assert_allclose(fit.anova().statistic, want.anova().statistic, rtol=1e-6)
    assert still_held.value


def test_after_a_restart_rows_are_read_again_or_said_to_be_gone(client):
    client.wait_for_workers(2, timeout=60)
    with dask.config.set(scheduler="distributed"):
        again, gone = (lr.fit("k ~ z", table, "poisson") for table in (spread(TABLE), spread(TABLE).persist()))
        client.restart()
        assert_allclose(again.deviance, lr.fit("k ~ z", TABLE, "poisson").deviance)
        with pytest.raises(lr.LikregError, match="persisted on a cluster that has closed"):
            gone.with_cov("HC0")
        assert "Intercept" in repr(gone)
