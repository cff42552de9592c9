"""Seeded inputs for the benchmarks."""

from __future__ import annotations

import numpy as np
import pandas as pd


def design(n: int, width: int, raw: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """An intercept and `width - 1` columns, with a linear predictor of moderate spread.

    A raw design has correlated columns, half of them skewed, in units from 0.001 to 100,000, among them a calendar
    year and a rare flag, and its rows are sorted by the predictor.
    """
    rng = np.random.default_rng(n + width)
    z = rng.normal(size=(n, width))
    if raw:
        z = 0.8 * z + 0.6 * z[:, :1]
        z[:, 3::2] = np.exp(0.8 * z[:, 3::2]) - 1.4
        z[:, 2] = rng.random(n) < 0.005
    z[:, 0] = 0
    eta = z @ (rng.normal(size=width) * 0.6 / width**0.5)
    if raw:
        order = np.argsort(eta)
        z, eta = z[order], eta[order]
        z[:, 1] = 2010 + 8 * z[:, 1]
        z[:, 3:] = (z[:, 3:] + 2) * 10.0 ** rng.integers(-3, 6, width - 3)
    z[:, 0] = 1
    return z, eta


def response(family: str, eta: np.ndarray) -> np.ndarray:
    rng, n = np.random.default_rng(1), len(eta)
    draws = {
        "normal": lambda: eta + rng.normal(size=n),
        "student_t": lambda: eta + rng.standard_t(5, n),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
        "binomial": lambda: rng.logistic(size=n) < eta,
        "multinomial": lambda: (eta[:, None] * np.linspace(0, 2, 5) + rng.gumbel(size=(n, 5))).argmax(axis=1),
    }
    return draws[family]().astype(float)


def as_table(x: np.ndarray, y: np.ndarray) -> tuple[pd.DataFrame, str]:
    table = pd.DataFrame({f"x{k}": x[:, k] for k in range(1, x.shape[1])})
    return table.assign(y=y), "y ~ " + " + ".join(table)


def factors(n: int, raw: bool = False) -> tuple[pd.DataFrame, str]:
    """Counts on five factors with 284 levels in all. Raw ones are text, with rare levels and sorted rows."""
    rng = np.random.default_rng(2)
    columns, eta = {}, np.zeros(n)
    for name, size in zip("abcde", (200, 50, 20, 10, 4), strict=True):
        shares = np.arange(1.0, size + 1) ** (-1.5 * raw)
        codes = rng.choice(size, n, p=shares / shares.sum())
        eta += rng.normal(size=size)[codes] * 0.2
        columns[name] = pd.Categorical.from_codes(codes, [f"{name}{k:03}" for k in range(size)])
    table = pd.DataFrame(columns).assign(y=response("poisson", eta))
    if raw:
        table = table.sort_values("a", ignore_index=True).astype(dict.fromkeys("abcde", str))
    return table, "y ~ a + b + c + d + e"
