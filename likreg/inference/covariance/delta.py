"""The delta method, by autodiff."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from likreg.errors import DataError, require_choice
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.wald import wald_table
from likreg.likelihood.parameters import element_labels
from likreg.numerics.arrays import Array, float64
from likreg.tracing.advice import explained


class _Values(dict[str, Array]):
    """The parameters by label. Asking for an unknown one lists the valid ones."""

    def __missing__(self, label: str) -> Array:
        require_choice("parameter", label, self)


def results_at(estimate: Estimate, function: Callable[[dict[str, Any]], Any], values: Array) -> dict[Any, Array]:
    """What a user's function returns, as arrays by name, when `estimate.labels` have these values."""
    parameters, named = estimate.likelihood.parameters, _Values(zip(estimate.labels, values, strict=True))
    named.update(estimate.fixed)
    in_order = iter(parameters.labels)
    for name, shape in parameters.shapes.items():  # an array parameter of lr.mle also comes whole
        members = [named[next(in_order)] for _ in np.ndindex(shape)]
        named[name] = jnp.array(members).reshape(shape)
    result = function(named)
    parts = result if isinstance(result, Mapping) else {"derived": result}
    return {name: jnp.asarray(part, float) for name, part in parts.items()}


def delta_method(
    estimate: Estimate, covariance: Covariance, function: Callable[[dict[str, Any]], Any], level: float
) -> pd.DataFrame:
    """A table with a row for each number that `function` returns. With Jacobian G, their covariance is G V G'."""
    if not callable(function):
        raise DataError("derive takes a function of the parameters, as in derive(lambda p: p['x'] / p['z']).")
    names: list[str] = []
    known = ~estimate.undetermined

    def flat(values: Array) -> Array:
        arrays = results_at(estimate, function, values)
        names[:] = [label for name, array in arrays.items() for label in element_labels(name, array)]
        if not names:
            raise DataError("The function given to derive must return a number, an array or a dict of them.")
        return jnp.concatenate([array.ravel() for array in arrays.values()])

    with float64():
        values, pullback = explained(lambda: jax.vjp(flat, jnp.asarray(estimate.values)), "The function")
        jacobian = np.asarray(jax.vmap(pullback)(jnp.eye(len(values)))[0])
        # Reverse mode lets one result's NaN spoil the others, and at a limit 1 / theta has a zero gradient.
        if not (known.all() and np.isfinite(jacobian).all()):
            jacobian = np.asarray(jax.jacfwd(flat)(jnp.asarray(np.where(known, estimate.values, 0.5))))
    errors = covariance.std_errors(working := jacobian[:, known] @ estimate.jacobian[known])
    errors[jacobian[:, ~known].any(axis=1)] = np.nan
    return wald_table(pd.Index(names, dtype=str), np.array(values), errors, covariance.df_of(working), level)
