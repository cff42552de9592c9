"""Log-densities whose values and derivatives stay accurate in the tails, for use in any likelihood.

Each distribution has `logpdf`, `logcdf` (of P(Y <= y)) and `logsf` (of P(Y > y)), on the parameters of the family of
the same name. JAX values give JAX results; plain numbers and NumPy arrays give float64 NumPy results.

>>> print(lr.dist.poisson.logpdf([0, 1], 2.0).round(4))
[-2.     -1.3069]
"""

from __future__ import annotations

import importlib
from typing import Any

_DISTRIBUTIONS = (
    "normal",
    "student_t",
    "poisson",
    "binomial",
    "gamma",
    "inverse_gaussian",
    "negative_binomial",
    "beta",
    "beta_binomial",
    "tweedie",
    "laplace",
    "weibull",
    "lognormal",
    "loglogistic",
    "categorical",
)
_FUNCTIONS = {"log": "logs", "log1m": "logs", "log1mexp": "logs", "lgamma": "stirling"}
_INTERNAL = ("logs", "sigmoids")

__all__ = [*_DISTRIBUTIONS, *_FUNCTIONS]


def __getattr__(name: str) -> Any:
    """Import on first use, since every module here loads JAX."""
    if name in _FUNCTIONS:
        return getattr(importlib.import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)
    if name in _DISTRIBUTIONS or name in _INTERNAL:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"likreg.dist has no {name!r}. It has: {', '.join(__all__)}.")


def __dir__() -> list[str]:
    return list(__all__)
