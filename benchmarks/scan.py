"""What the comparison with peers leaves out: every method's time, first fits, memory and growth.

python benchmarks/scan.py [methods] [first] [memory]
"""

from __future__ import annotations

import functools
import io
import multiprocessing
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import designs
import numpy as np

import likreg as lr

METHODS: dict[str, Callable[[Any, Any], Any]] = {
    "summary": lambda fit, table: str(fit.summary()),
    "predict": lambda fit, table: fit.predict(table),
    "confidence intervals": lambda fit, table: fit.predict_interval(table),
    "prediction intervals": lambda fit, table: fit.predict_interval(table, kind="prediction"),
    "effects": lambda fit, table: fit.effects(),
    "anova": lambda fit, table: fit.anova(),
    "profile intervals": lambda fit, table: fit.confint("profile"),
    "score test": lambda fit, table: fit.test("x1 = 0", method="score"),
    "HC3": lambda fit, table: fit.with_cov("HC3").se,
    "quantile residuals": lambda fit, table: fit.residuals("quantile"),
    "influence": lambda fit, table: fit.influence(),
    "check": lambda fit, table: str(fit.check()),
    "plot": lambda fit, table: fit.plot().savefig(io.BytesIO()),
}


def seconds(run: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start


def methods() -> None:
    """Warm milliseconds, with ten columns; the command line is a new process reading a CSV file."""
    times: dict[str, list[float]] = {name: [] for name in ["fit", *METHODS, "command line"]}
    cases = [(family, n) for n in (400, 1_000_000) for family in ("normal", "poisson")]
    for family, n in cases:
        x, eta = designs.design(n, 10)
        table, formula = designs.as_table(x, designs.response(family, eta))
        times["fit"].append(min(seconds(lr.fit, formula, table, family) for _ in range(3)))
        for name, method in METHODS.items():
            times[name].append(min(seconds(method, lr.fit(formula, table, family), table) for _ in range(2)))
        with tempfile.TemporaryDirectory() as folder:
            table.round(5).to_csv(f"{folder}/data.csv", index=False)
            command = [
                Path(sys.executable).with_name("likreg"),
                "fit",
                f"{folder}/data.csv",
                formula,
                "--family",
                family,
            ]
            times["command line"].append(seconds(subprocess.check_output, command))
    print("| ms | " + " | ".join(f"{family}, {n:,}" for family, n in cases) + " |\n" + "|---" * 5 + "|")
    for name, row in times.items():
        print(f"| {name} | " + " | ".join(f"{1000 * value:,.{int(value < 0.01)}f}" for value in row) + " |")


def _first_fit(name: str) -> float:
    import jax

    jax.devices()
    warnings.simplefilter("ignore")
    x, eta = designs.design(400, 4)
    kind = "negative_binomial" if "poisson" in name or "negative" in name else name.removeprefix("quasi")
    positive = np.exp(designs.response("normal", eta) / 2)
    shaped = {"gamma": positive, "inverse_gaussian": positive, "beta": positive / (1 + positive)}
    shaped |= dict.fromkeys(("weibull", "lognormal", "loglogistic", "exponential", "laplace"), positive)
    shaped |= {"tweedie": positive * (positive > 0.7), "beta_binomial": np.round(9 * shaped["beta"] ** 2) / 9}
    y = shaped[name] if name in shaped else designs.response(kind.replace("ordinal", "multinomial"), eta)
    fit = functools.partial(lr.fit, weights=np.full(len(y), 9) if name == "beta_binomial" else None)
    arguments = x[:, int(name == "ordinal") :], y, name
    return seconds(fit, *arguments) - seconds(fit, *arguments)


def _edited_fit() -> float:
    import jax.numpy as jnp

    def fit(df: float) -> None:
        family = lr.family(mu="real", s="positive")(
            lambda y, mu, s: -(df + 1) / 2 * jnp.log1p(((y - mu) / s) ** 2 / df) - jnp.log(s)
        )
        lr.fit("Balance ~ Limit + Student", lr.datasets.credit(), family).summary()

    return float(np.median([seconds(fit, df) for df in (3.0, 4.0, 5.0, 6.0, 7.0)]))


def first() -> None:
    """How much longer a family's first fit in a process takes than its second, after the imports."""
    from likreg.families import NAMES

    print(", ".join(f"{name} {in_new_process(_first_fit, name):.2f} s" for name in NAMES))
    print(f"Editing a user's family and fitting again: {in_new_process(_edited_fit):.2f} s")


def _growth(kind: str, n: int) -> tuple[float, float]:
    def make(n: int) -> tuple[Any, Any]:
        if kind == "factors":
            return designs.factors(n)[::-1]
        x, eta = designs.design(n, 20)
        y = designs.response("poisson", eta)
        return (x, y) if kind == "arrays" else designs.as_table(x, y)[::-1]

    lr.fit(*make(300_000), "poisson")
    arguments = make(n)
    Path("/proc/self/clear_refs").write_text("5")  # Linux: the peak starts again from here
    before = _memory("VmRSS")
    taken = seconds(lambda: lr.fit(*arguments, "poisson").se)
    return taken, _memory("VmHWM") - before


def _memory(field: str) -> float:
    return 1024 * float(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def memory() -> None:
    """Poisson fits: the time, and the peak memory beyond the input."""
    for kind, width in [("arrays", 20), ("formula", 20), ("factors", 280)]:
        for n in (1_000_000, 10_000_000):
            taken, peak = in_new_process(_growth, kind, n)
            share = peak / (8 * n * width)
            print(f"{kind}, {n:,} rows: {taken:.2f} s, {peak / 1e6:.0f} MB, {share:.2f}x the dense design")


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    for part in (methods, first, memory):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
