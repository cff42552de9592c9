"""Fit a logistic regression to Parquet files larger than memory, then compare with dask-glm on a part of them.

    python benchmarks/out_of_core.py [--rows 50000000] [--peer-rows 2000000] [--folder DIR]

Each fit runs in a new process, so its peak memory is its own. Times include reading the files. The large fit's
includes compilation; in the comparison, each time is the best of five fits, and the memory is that of the first.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from threadpoolctl import threadpool_limits

NAMES = [f"x{j}" for j in range(1, 21)]
TRUTH = np.r_[-0.5, np.linspace(-0.4, 0.4, len(NAMES))]
FILE_ROWS = 250_000


def write(folder: Path, n_rows: int) -> list[str]:
    paths = []
    for number, start in enumerate(range(0, n_rows, FILE_ROWS)):
        rng = np.random.default_rng(number)
        X = rng.normal(size=(len(NAMES), min(FILE_ROWS, n_rows - start))).T
        y = (rng.logistic(size=len(X)) < TRUTH[0] + X @ TRUTH[1:]).astype(np.int8)
        paths.append(str(folder / f"part-{number:05}.parquet"))
        pd.DataFrame(X, columns=NAMES).assign(y=y).to_parquet(paths[-1], compression=None, use_dictionary=False)
    return paths


def likreg_fit() -> Callable[[Any], Any]:
    import jax  # noqa: F401  (imports are not timed)

    import likreg as lr

    def fit(table: Any) -> Any:
        result = lr.fit("y ~ .", table, family="binomial")
        return result.params.to_numpy(), result.se.to_numpy()

    return fit


def dask_glm_fit(solver: str) -> Callable[[Any], Any]:
    from dask_glm import algorithms, families

    def fit(table: Any) -> Any:
        X = table.assign(one=1.0)[["one", *NAMES]].to_dask_array().persist().compute_chunk_sizes()
        y = table["y"].astype(float).to_dask_array().persist().compute_chunk_sizes()
        with threadpool_limits(1, "blas"):  # as likreg does: Dask's threads already fill the cores
            return getattr(algorithms, solver)(X, y, family=families.Logistic, tol=1e-8, normalize=False), None

    return fit


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def on_cluster(paths: list[str], workers: int) -> tuple[Any, float, int]:
    """The memory is the sum of each process's peak."""
    fit = likreg_fit()
    with Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        start = time.perf_counter()
        answer = fit(dd.read_parquet(paths))
        return answer, time.perf_counter() - start, peak_memory() + sum(client.run(peak_memory).values())


def measure(paths: list[str], threads: int, repeats: int, prepare: Callable[..., Any], *options: Any) -> Any:
    fit = prepare(*options)

    def timed() -> tuple[Any, float]:
        start = time.perf_counter()
        return fit(dd.read_parquet(paths)), time.perf_counter() - start

    with dask.config.set(scheduler="threads", num_workers=threads), warnings.catch_warnings(action="ignore"):
        answer, first = timed()
        peak = peak_memory()
        return answer, min([first, *(timed()[1] for _ in range(repeats))]), peak


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--peer-rows", type=int, default=2_000_000, help="0 skips dask-glm")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--folder", help="where to put the temporary files (160 bytes a row)")
    options = parser.parse_args()

    def report(name: str, paths: list[str], answer: Any, seconds: float, peak: int) -> tuple[Any, float]:
        n_rows = min(options.rows, len(paths) * FILE_ROWS)
        print(f"{name:<18}{n_rows:>12,} rows{seconds:>9.2f} s{peak / 1e9:>7.2f} GB peak", flush=True)
        return answer, seconds

    def run(name: str, paths: list[str], *fit: Any, repeats: int = 4) -> tuple[Any, float]:
        return report(name, paths, *in_new_process(measure, paths, options.threads, repeats, *fit))

    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        paths = in_new_process(write, Path(folder), options.rows)
        (estimate, se), _ = run("likreg", paths, likreg_fit, repeats=0)
        distance = np.abs((estimate - TRUTH) / se).max()
        print(f"  at most {distance:.1f} standard errors from the true coefficients")
        if not distance < 5:
            sys.exit("likreg missed the true coefficients")
        (again, _), _ = report("likreg, cluster", paths, *in_new_process(on_cluster, paths, options.threads))
        if not np.abs((again - estimate) / se).max() < 1e-6:
            sys.exit("The cluster's answer differs")
        if not options.peer_rows:
            return
        paths = paths[: -(-options.peer_rows // FILE_ROWS)]
        (estimate, se), ours = run("likreg", paths, likreg_fit)
        for solver in ("newton", "lbfgs"):
            (theirs, _), seconds = run(f"dask-glm {solver}", paths, dask_glm_fit, solver)
            distance = np.abs((theirs - estimate) / se).max()
            print(
                f"  {seconds / ours:.1f}x likreg's time, without standard errors; {distance:.0e} standard errors apart"
            )
            if not distance < 0.1:
                sys.exit("The answers differ")


if __name__ == "__main__":
    main()
