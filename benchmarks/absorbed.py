"""The jobs with absorbed effects. Each way returns the coefficients and their clustered standard errors.

python benchmarks/run.py Absorbed    # times, beside pyfixest
python benchmarks/absorbed.py        # peak memory, at these sizes and at ten times them
"""

from __future__ import annotations

import functools
import multiprocessing
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import Job

import likreg as lr

_FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm"
_MOVING = 0.03  # the share of rows in which a worker is away from their own firm
_SHAPES = {  # the goal, the family, the number of firms, and whether few workers move
    "Absorbed least squares 1,000,000 x 5, 100,000 + 1,000 levels": (2, "normal", 1000, False),
    "Absorbed least squares, 100,000 workers and 10,000 firms, few moving": (1.5, "normal", 10_000, True),
    "Absorbed Poisson 1,000,000 x 5, 100,000 + 1,000 levels": (3, "poisson", 1000, False),
    "Absorbed Poisson, 100,000 workers and 10,000 firms, few moving": (np.nan, "poisson", 10_000, True),
}


def panel(family: str, n_firms: int, few_move: bool, times: int = 1) -> pd.DataFrame:
    """Rows in no order, whose regressors are correlated with both effects."""
    rng, n, n_workers, n_firms = np.random.default_rng(0), 1_000_000 * times, 100_000 * times, n_firms * times
    worker, firm = rng.integers(n_workers, size=n), rng.integers(n_firms, size=n)
    if few_move:
        firm = np.where(rng.random(n) < _MOVING, firm, rng.integers(n_firms, size=n_workers)[worker])
    effects = 0.7 * rng.normal(size=n_workers)[worker] + 0.5 * rng.normal(size=n_firms)[firm]
    columns = {f"x{k}": rng.normal(size=n) + 0.1 * (k + 1) * effects for k in range(5)}
    eta = effects + sum(b * x for b, x in zip((0.3, -0.2, 0.1, 0.05, -0.1), columns.values(), strict=True))
    y = eta + rng.normal(size=n) if family == "normal" else rng.poisson(np.exp(eta)).astype(float)
    return pd.DataFrame({"y": y, **columns, "worker": worker, "firm": firm})


def _likreg(table: pd.DataFrame, family: str) -> np.ndarray:
    fit = lr.ols(_FORMULA, table) if family == "normal" else lr.fit(_FORMULA, table, family)
    return np.array([fit.coef, fit.with_cov("cluster", by="worker").se[fit.coef.index]])


def _pyfixest(table: pd.DataFrame, family: str, by_lsmr: bool) -> np.ndarray:
    import pyfixest as pf

    options = {"demeaner": pf.LsmrDemeaner()} if by_lsmr else {}
    fit = (pf.feols if family == "normal" else pf.fepois)(_FORMULA, table, vcov={"CRV1": "worker"}, **options)
    return np.array([fit.coef(), fit.se()])


def job(goal: float, family: str, n_firms: int, few_move: bool) -> Job:
    """Where few workers move, pyfixest takes minutes by default, and in a Poisson model even with LSMR."""
    table, demeaners = panel(family, n_firms, few_move), [True] * (family == "normal") if few_move else [False, True]
    peers = {"pyfixest" + " with LSMR" * lsmr: functools.partial(_pyfixest, table, family, lsmr) for lsmr in demeaners}
    return Job(goal, lambda: _likreg(table, family), dict(peers))


def absorbed_jobs() -> dict[str, Callable[[], Job]]:
    return {name: functools.partial(job, *shape) for name, shape in _SHAPES.items()}


def _resident(key: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{key}:")[2].split()[0])


def _memory(name: str, times: int) -> None:
    """The rise in the process's peak resident memory over a fit, once a small one has loaded and compiled all code."""
    import ctypes

    family, *shape = _SHAPES[name][1:]
    table = panel(family, *shape, times)
    _likreg(table[table.worker < 2000].assign(firm=lambda rows: rows.worker % 7 + rows.firm % 2), family)
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # or the fit would reuse what making the table has freed
    Path("/proc/self/clear_refs").write_text("5")
    before, began, size = _resident("VmRSS"), time.perf_counter(), table.memory_usage().sum()
    _likreg(table, family)
    rise, seconds = _resident("VmHWM") - before, time.perf_counter() - began
    print(f"| {name} | {times} | {seconds:.2f} s | {size / 1e6:.0f} MB | {rise / 1e6:.0f} MB | {rise / size:.1f}x |")


if __name__ == "__main__":
    print("| Job | Size | Time | Input | Peak beyond it | Ratio |\n|---|---|---|---|---|---|", flush=True)
    for times in map(int, sys.argv[1:] or (1, 10)):
        for name in _SHAPES:
            process = multiprocessing.get_context("spawn").Process(target=_memory, args=(name, times))
            process.start()
            process.join()
