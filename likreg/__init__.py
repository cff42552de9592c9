"""likreg: write a log-density, get a regression.

>>> fit = lr.fit("Balance ~ Limit + Student", lr.datasets.credit())
>>> print(round(fit.coef["Student[T.Yes]"], 1))
404.4
"""

from __future__ import annotations

import concurrent.futures.thread  # noqa: F401  (pandas needs it, and it cannot load once the main thread has ended)
import importlib
from typing import TYPE_CHECKING, Any

from likreg.errors import ConvergenceError, DataError, LikregError, LikregWarning, SeparationError, SeparationWarning
from likreg.numerics.loading import without_collection

if TYPE_CHECKING:
    from likreg import datasets, dist
    from likreg.api import fit, mle, mle_vs_ols, ols
    from likreg.families import Family, categorical, censored, hurdle, truncated, zero_inflated
    from likreg.families.builtin.quantiles import quantile
    from likreg.families.decorator import family
    from likreg.results.comparison import compare, lr_test
    from likreg.results.fit import Fit
    from likreg.results.study import study
    from likreg.saving.model import load
    from likreg.selection import best_subset

__version__ = "0.3.0"

# Names load on first use, so that the command line answers at once and `ols` never waits for JAX.
_HOMES = {
    "api": ("fit", "mle", "mle_vs_ols", "ols"),
    "families": ("Family", "categorical", "censored", "family", "hurdle", "truncated", "zero_inflated"),
    "families.builtin.quantiles": ("quantile",),
    "results.comparison": ("compare", "lr_test"),
    "results.fit": ("Fit",),
    "saving.model": ("load",),
    "selection": ("best_subset",),
    "results.study": ("study",),
}

__all__ = [
    "ConvergenceError",
    "DataError",
    "Family",
    "Fit",
    "LikregError",
    "LikregWarning",
    "SeparationError",
    "SeparationWarning",
    "best_subset",
    "categorical",
    "censored",
    "compare",
    "datasets",
    "dist",
    "family",
    "fit",
    "hurdle",
    "load",
    "lr_test",
    "mle",
    "mle_vs_ols",
    "ols",
    "quantile",
    "study",
    "truncated",
    "zero_inflated",
]


def __getattr__(name: str) -> Any:
    if name in ("datasets", "dist"):
        with without_collection():
            return importlib.import_module(f"likreg.{name}")
    for module, names in _HOMES.items():
        if name in names:
            with without_collection():
                return globals().setdefault(name, getattr(importlib.import_module(f"likreg.{module}"), name))
    hint = "" if name.startswith("_") else importlib.import_module("likreg.results.spellings").advice(name, __all__)
    raise AttributeError(f"module 'likreg' has no attribute {name!r}.{hint}")


def __dir__() -> list[str]:
    return __all__
