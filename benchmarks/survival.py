"""Weibull regression of censored times, against lifelines and R's survreg. Each peer times itself in its own process.

lifelines needs an older pandas than likreg does, so uv gives it an environment of its own.
"""

from __future__ import annotations

import functools
import subprocess
import tempfile
from collections.abc import Callable

import designs
import numpy as np
import peers
from protocol import Job, Timed

import likreg as lr

_LIFELINES = """
import sys, timeit, lifelines, pandas
table = pandas.read_csv(sys.argv[1])
run = lambda: lifelines.WeibullAFTFitter().fit(table, "y", "event")
fit, names = run(), ["Intercept", *table.columns.drop(["y", "event"])]
seconds = min(timeit.repeat(run, number=1, repeat=2))
print(seconds, *fit.params_["lambda_"][names], *fit.standard_errors_["lambda_"][names])
"""
_SURVREG = """
table <- read.csv(commandArgs(TRUE)); run <- function() survival::survreg(survival::Surv(y, event) ~ ., table)
fit <- run(); seconds <- min(replicate(2, system.time(run())[[3]]))
cat(seconds, sprintf("%.12g", c(coef(fit), head(sqrt(diag(vcov(fit))), -1))))
"""
_COMMANDS = {
    "lifelines": [
        "uv",
        "run",
        "--quiet",
        "--isolated",
        "--no-project",
        "--with",
        "lifelines",
        "python",
        "-c",
        _LIFELINES,
    ],
    "survreg": ["Rscript", "-e", _SURVREG],
}


def weibull(raw: bool) -> Job:
    """About a third of the times are censored."""
    (x, eta), rng = designs.design(200_000, 10, raw), np.random.default_rng(2)
    time, end = np.exp(eta) * rng.weibull(1.5, len(eta)), rng.uniform(0, 3, len(eta))
    table, formula = designs.as_table(x, np.minimum(time, end))
    table["event"], formula = (time < end).astype(int), formula.replace("y", "Surv(y, event)", 1)

    def by(command: list[str]) -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(path := f"{folder}/times.csv", index=False)
            seconds, *answer = map(float, subprocess.check_output([*command, path]).split())
        return Timed(np.reshape(answer, (2, -1)), seconds)

    ways = {name: functools.partial(by, command) for name, command in _COMMANDS.items()}
    return Job(4, lambda: peers.likreg(lr.fit(formula, table, "weibull")), ways)


def survival_jobs() -> dict[str, Callable[[], Job]]:
    return {f"Weibull 200,000 x 10, censored{', raw' * raw}": functools.partial(weibull, raw) for raw in (False, True)}
