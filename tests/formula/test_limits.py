"""Input past a limit is refused with its reason, in a process capped in memory and processor time."""

import json
import os
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special

import likreg as lr
from likreg.sources.model_data import from_formulas


def total(n, symbol=" + "):
    return symbol.join(f"x{i}" for i in range(n))


REFUSED = {
    "long": ("y ~ " + "x0 + " * 30_000 + "x1", "characters; the limit is 100,000"),
    "parentheses": ("y ~ " + "(" * 20_000 + "x0" + ")" * 20_000, "limit of 50 levels"),
    "calls": ("y ~ " + "log(" * 5_000 + "x0" + ")" * 5_000, "limit of 50 levels"),
    "signs": ("y ~ I(" + "-" * 50_000 + "x0)", "limit of 50 levels"),
    "chain": ("y ~ I(" + "x0*" * 20_000 + "x0)", "limit of 50 levels"),
    "digits": ("y ~ " + "1" * 90_000 + "x", "no column"),
    "power": (f"y ~ ({total(30)})^20", "too many terms"),
    "huge power": (f"y ~ ({total(20)})^1e300", "too many terms"),
    "product": ("y ~ " + total(30, "*"), "too many terms"),
    "dots": ("y ~ " + ". + " * 20_000 + ".", "too many terms"),
    "order": ("y ~ " + total(25, ":"), "more variables than the limit, 20"),
    "degree": ("y ~ poly(x0, 1e9, raw=TRUE)", "from 1 to 25"),
    "spline": ("y ~ bs(x0, df=1e9)", "from 3 to 200"),
    "text id": ("y ~ name", "name has at least 100,000 levels"),
    "numeric id": ("y ~ factor(x0)", "past the limit of 5,000"),
    "wide": ("y ~ factor(g)*factor(h)", "The widest term is factor(g):factor(h)"),
    "dense": ("y ~ poly(x0, 5):factor(h)", "more than the memory at hand"),
}

SCRIPT = """
import json, resource, sys
import numpy as np, pandas as pd
from likreg import DataError
from likreg.sources.model_data import from_formulas

i = np.arange(100_000)
table = pd.DataFrame({f"x{j}": i / 7 for j in range(30)}).assign(y=1.0, g=i % 4_900, h=i % 999)
table["name"] = [f"person {k}" for k in i]
from_formulas(["y ~ x0*x1 + bs(x2)"], table)
with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
messages = {}
for case, (formula, _) in json.load(sys.stdin).items():
    try:
        from_formulas([formula], table)
    except DataError as error:
        messages[case] = str(error)
print(json.dumps(messages))
"""


@pytest.fixture(scope="module")
def messages():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, input=json.dumps(REFUSED), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("case", REFUSED)
def test_refused_under_caps(case, messages):
    assert REFUSED[case][1] in messages[case]


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_a_measurement_is_refused_as_a_categorical_response(family):
    with pytest.raises(lr.DataError, match="399 levels, past the limit of 200"):
        lr.fit("Income ~ Age", lr.datasets.credit(), family)


def test_levels_times_columns_are_limited():
    i = np.arange(3_000)
    with pytest.raises(lr.DataError, match="99,000 parameters, past the limit of 10,000"):
        lr.fit("y ~ factor(g)", {"y": i % 100, "g": i // 3}, "multinomial")
    with pytest.raises(lr.DataError, match="30,000 parameters, past the limit of 10,000"):
        lr.mle(lambda p, _: -(p["a"] ** 2), {"a": np.zeros(30_000)})


@pytest.mark.parametrize("on_dask", [False, True])
def test_many_levels_take_short_blocks(on_dask):
    """With only cut points, the estimates are the cumulative shares."""
    table = pd.DataFrame({"y": np.arange(6_000) % 40})
    fit = lr.fit("y ~ 1", dd.from_pandas(table, npartitions=1) if on_dask else table, "ordinal")
    np.testing.assert_allclose(special.expit(fit.params), np.arange(1, 40) / 40)
    assert fit._estimate.likelihood.kernel.size == 512


def test_an_identifier_is_refused_below_the_width_limit():
    with pytest.raises(ValueError, match="a level for each of its 2,000 rows"):
        from_formulas(["y ~ factor(y)"], {"y": np.arange(2_000)})


@pytest.mark.parametrize(
    ("right", "width"), [(total(3_000), 3_001), (".", 3_001), (f"({total(60)})^2", 1_831), (f"({total(8)})^8", 256)]
)
def test_large_honest_formulas_pass(right, width):
    table = {"y": [1.0, 2.0]} | {f"x{i}": [1.0, 2.0] for i in range(3_000)}
    assert len(from_formulas([f"y ~ {right}"], table).designs[0].labels) == width


def test_an_identifier_is_refused_as_classes():
    with pytest.raises(lr.DataError, match="100 levels in 100 rows"):
        lr.fit("id ~ x", {"id": np.arange(100), "x": np.sin(np.arange(100))}, "multinomial")


def test_replicates_and_ways_to_cluster_are_limited():
    fit = lr.ols("Balance ~ Limit", lr.datasets.credit())
    for call in (fit.bootstrap, fit.simulate, lambda reps: lr.study({"a": fit}, lambda _: None, reps=reps)):
        with pytest.raises(lr.DataError, match="past the limit of 10,000,000"):
            call(10**9)
    with pytest.raises(lr.DataError, match="two ways at most"):
        fit.with_cov("cluster", by=["Age", "Cards", "Education"])
