"""Pickling of results. A pickle loads only in the versions of likreg and Python that made it."""

from __future__ import annotations

import importlib
import pickle
import sys
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import likreg
from likreg.errors import LikregError
from likreg.estimation.estimate import Estimate
from likreg.numerics.arrays import float64
from likreg.tables.fitted import also_pickling


def reduced(result: Any, estimate: Estimate, columns: Iterable[str] = ()) -> tuple[Any, ...]:
    """The `__reduce__` of a dataclass that holds `estimate`. Of its table, the model's columns and these are kept.

    cloudpickle saves the functions that pickle cannot name: lambdas, and those of a script or a notebook.
    """
    import cloudpickle

    try:
        with also_pickling(columns):
            state = cloudpickle.dumps((type(result), *(getattr(result, field.name) for field in fields(result))))
    except (TypeError, pickle.PicklingError) as error:
        raise LikregError(
            f"The fit cannot be pickled, as its likelihood or table holds an object that cannot: {error}"
        ) from error
    return _restore, (_versions(), state, estimate.estimator.uses_autodiff)


def _versions() -> str:
    return f"likreg {likreg.__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


def _restore(versions: str, state: bytes, uses_jax: bool) -> Any:
    """Every pickle names this function and gives it these arguments, whichever version made it."""
    if versions != _versions():
        raise LikregError(
            f"This fit was pickled by {versions}, and cannot be loaded by {_versions()}. Fit the model again, or "
            "load it there and keep it with save(), or before 0.3.0 keep its table()."
        )
    if uses_jax:
        importlib.import_module("jax")  # so that the arrays which a likelihood closes over load in double precision
    with float64():
        kind, *values = pickle.loads(state)
    return kind(*values)
