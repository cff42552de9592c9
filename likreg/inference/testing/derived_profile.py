"""Profile intervals for a user's function of the parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from likreg.errors import warn
from likreg.estimation.estimate import Estimate
from likreg.families.links import LINKS, Link
from likreg.inference.covariance.delta import results_at
from likreg.inference.testing.comparable import for_coefficients
from likreg.inference.testing.profile_path import Profile
from likreg.inference.testing.restricted_fit import RestrictedFits
from likreg.inference.wald import critical_value
from likreg.likelihood.level_set import Smooth
from likreg.numerics.arrays import Array, Floats, float64
from likreg.tracing.advice import explained

# For a function whose estimate is infinite. It is a log far out, and has no limit of its own.
_ASINH = Link("asinh", np.arcsinh, np.sinh, np.cosh)
_SAME = 1e-12  # an end this near the estimate is the limit of the function's range, on which the estimate lies


@np.errstate(all="ignore")
def derived_intervals(
    estimate: Estimate, function: Callable[[dict[str, Any]], Any], values: pd.Series, level: float
) -> Floats:
    """A row (low, high) for each number that `function` returns, given their `values` at the estimate."""
    estimate, note = for_coefficients(estimate)  # any function may use the coefficients
    if note:
        warn(f"{note} The profile is that fit's.")
    fits, critical, ends = RestrictedFits(estimate), critical_value(level), np.full((len(values), 2), np.nan)
    parameters, is_infinite = estimate.likelihood.parameters, np.isinf(values.to_numpy())

    def numbers(theta: Array) -> Array:
        natural = parameters.natural(theta) + np.where(parameters.aliased, np.nan, 0)
        results = results_at(estimate, function, natural[estimate.shown]).values()
        return jnp.concatenate([each.ravel() for each in results])

    def number(theta: Array, k: Array) -> Array:
        value = numbers(theta)[k]
        return jnp.where(jnp.asarray(is_infinite)[k], jnp.arcsinh(value), value)

    slopes = jax.jit(jax.value_and_grad(number)), jax.jit(lambda *at: (number(*at), jax.jacfwd(number)(*at)))
    hessians = jax.jit(jax.hessian(number)), jax.jit(jax.jacfwd(jax.jacfwd(number)))
    for k, (label, value) in enumerate(values.items()):
        g = Smooth(partial(_by_first_finite, slopes, k), partial(_by_first_finite, hessians, k))
        if np.isnan(g.slope(estimate.theta)[0]):  # it uses an aliased coefficient
            continue
        profile = Profile(fits, str(label), _ASINH if is_infinite[k] else LINKS["identity"], g, is_infinite[k])
        from_boundary = not (np.isfinite(value) and profile.error)
        for j, side in enumerate((-1, 1)):
            end = value if value == side * np.inf else profile.end(side, critical, from_boundary)
            ends[k, j] = value if from_boundary and abs(end - value) < _SAME else end
    return ends


def _by_first_finite(modes: Sequence[Callable[..., Any]], k: int, theta: Floats) -> Any:
    """Reverse mode is the cheaper, but lets one number's NaN spoil the others' derivatives."""
    for mode in modes:
        with float64():
            found = jax.tree.map(np.asarray, explained(partial(mode, theta, k), "The function"))
        if all(np.isfinite(part).all() for part in jax.tree.leaves(found)):
            break
    return found
