"""The jobs with smooths. Each way returns the linear predictor at some rows, and its standard errors.

Run alone, this prints the memory that a fit takes beside its table's:

    python benchmarks/smooths.py
"""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from protocol import Job, Timed

import likreg as lr

_NAMES = ["x0", "x1", "x2", "x3"]
_FORMULA = "y ~ " + " + ".join(f's({name}, bs="cr", k=10)' for name in _NAMES)
_SHOWN = 20  # rows whose predictions are compared
_ROUNDED = 0.5  # standard errors by which bam's answer may differ, as it rounds each variable to 1,000 values
_BAM = """suppressMessages(library(mgcv)); d <- read.csv(commandArgs(TRUE))
run <- function() {{ fit <- bam({formula}, {family}, d, discrete = TRUE); predict(fit, d[1:{shown}, ], se.fit = TRUE) }}
found <- run(); seconds <- min(replicate(2, system.time(run())[[3]]))
cat(sprintf("%.12g", c(seconds, found$fit, found$se.fit)))"""


def table_of(family: str, n: int) -> pd.DataFrame:
    """Gu and Wahba's (1991) four curves, of which the last is flat."""
    rng = np.random.default_rng(0)
    a, b, c, _ = x = rng.random((4, n))
    eta = 2 * np.sin(np.pi * a) + np.exp(2 * b) + 0.2 * c**11 * (10 - 10 * c) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
    y = rng.normal(eta, 2) if family == "normal" else rng.poisson(np.exp(eta / 5))
    return pd.DataFrame(dict(zip(_NAMES, x, strict=True)) | {"y": y})


def _likreg(table: pd.DataFrame, family: str) -> np.ndarray:
    fit = lr.fit(_FORMULA, table, family)
    band = fit.predict_interval(table[:_SHOWN], scale="link")
    return np.array([band.estimate, (band.conf_high - band.estimate) / 1.96])


def _mgcv_rust(table: pd.DataFrame, family: str) -> np.ndarray:
    from mgcv_rust import Gam

    fit = Gam(_NAMES, family="gaussian" if family == "normal" else family, method="REML").fit(table[_NAMES], table.y)
    design = np.asarray(fit.evaluate_lpmatrix(table[_NAMES][:_SHOWN].to_numpy()))
    return np.array([design @ fit.coef_, np.sqrt(((design @ fit.vcov_) * design).sum(axis=1))])


def _bam(table: pd.DataFrame, family: str) -> Timed:
    script = _BAM.format(formula=_FORMULA, family="gaussian" if family == "normal" else family, shown=_SHOWN)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/data.csv", index=False)
        printed = subprocess.check_output(["Rscript", "-e", script, f"{folder}/data.csv"])
    seconds, *numbers = map(float, printed.split())
    return Timed(np.reshape(numbers, (2, -1)), seconds)


def _against(peer: str, family: str) -> Job:
    table = table_of(family, 200_000)
    if peer == "bam":
        return Job(2, partial(_likreg, table, family), {"bam(discrete=TRUE)": partial(_bam, table, family)}, _ROUNDED)
    return Job(3, partial(_likreg, table, family), {peer: partial(_mgcv_rust, table, family)}, 0.1)


def smooth_jobs() -> Iterator[tuple[str, Callable[[], Job]]]:
    for family in ("normal", "poisson"):
        for peer in ["mgcv-rust", *["bam"] * bool(shutil.which("Rscript"))]:
            yield f"Four smooths, {family}, 200,000 rows, against {peer}", partial(_against, peer, family)


def memory() -> None:
    print("| Family | Rows | Table | Peak of the fit | Ratio |\n|---|---|---|---|---|")
    for family in ("normal", "poisson"):
        _likreg(table_of(family, 50_000), family)  # imports and compiled code are no part of a fit
        for n in (200_000, 2_000_000):
            size = (table := table_of(family, n)).memory_usage().sum()
            tracemalloc.start()
            _likreg(table, family)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"| {family} | {n:,} | {size / 1e6:.0f} MB | {peak / 1e6:.0f} MB | {peak / size:.1f} |")


if __name__ == "__main__":
    memory()
