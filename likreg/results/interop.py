"""How a fit travels: through pickle, and into maketables."""

from __future__ import annotations

import importlib
import pickle
import sys
from dataclasses import fields
from typing import Any

import pandas as pd

import likreg
from likreg.errors import LikregError
from likreg.estimation.estimate import Estimate
from likreg.numerics.arrays import float64
from likreg.results.base import Result

_STATISTICS = {"N": "nobs", "ll": "loglik", "aic": "aic", "bic": "bic", "r2": "r2", "adj_r2": "r2_adj"}
_STATISTICS |= {"deviance": "deviance", "null_deviance": "null_deviance", "df_resid": "df_resid"}


class InteropMembers(Result):
    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self, self._estimate)

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        names = ["b", "se", "t", "p", "ci95l", "ci95u"]
        return self.table().set_axis(names, axis=1).rename_axis("Coefficient")

    @property
    def __maketables_depvar__(self) -> str:
        return self._estimate.likelihood.describe().response or "Likelihood"

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "r2" if self._estimate.is_linear else "ll" if hasattr(self, "loglik") else "deviance", "se_type"]

    def __maketables_stat__(self, key: str) -> Any:
        if key == "se_type":
            return self._covariance.label
        try:
            return getattr(self, _STATISTICS[key]) if key in _STATISTICS else None
        except LikregError:
            return None


def reduced(result: Any, estimate: Estimate) -> tuple[Any, ...]:
    """The `__reduce__` of a dataclass that holds `estimate`.

    cloudpickle saves the functions that pickle cannot name: lambdas, and those of a script or a notebook.
    """
    import cloudpickle

    try:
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
            "load it there and save its table()."
        )
    if uses_jax:
        importlib.import_module("jax")  # so that the arrays which a likelihood closes over load in double precision
    with float64():
        kind, *values = pickle.loads(state)
    return kind(*values)
