"""The mean and variance of a truncated family, by summing or integrating its density.

All is written in JAX, since marginal effects and intervals differentiate the mean.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from likreg.families.combinators.common import Bounds
from likreg.families.family import Family, FamilyFunction
from likreg.families.one_row import varying
from likreg.numerics.arrays import Array, float64, is_jax
from likreg.tracing.program import Program, reused
from likreg.tracing.snapshot import snapshot

_NODES = np.linspace(-5, 5, 161)  # the outermost lie exp(±sinh 5) = 1e±32 scales from the centre
_MISSING_MASS = 1e-9  # a sum may stop once no more probability than this is left to find,
_LAST_TERM = 1e-17  # and its last term was lost in rounding


def moments(base: Family, logpdf: FamilyFunction, bounds: Bounds, values: dict[str, Array]) -> tuple[Array, Array]:
    """The mean and variance of the density `logpdf` within `bounds`. Those of `base` centre and scale the nodes."""
    latent = base.require("mean", "The mean")(**values), base.variance(**values) if base.variance else np.nan
    names = varying(values)
    row = functools.partial(_moments, base, logpdf, bounds, names)
    arguments = *latent, *(values[name] for name in names)
    if is_jax(*values.values()):
        both = row(*arguments)
    else:
        arrays = [np.array(each, float) for each in arguments]
        shapes = [jax.ShapeDtypeStruct(each.shape, np.float64) for each in arrays]
        program = Program(row, snapshot(row) if base.has_user_code else row, shapes)
        with float64():
            both = np.asarray(reused((program.key, "moments"), lambda: jax.jit(program.__call__))(*arrays))
    return both[0], both[1]


def _moments(base: Family, logpdf: FamilyFunction, bounds: Bounds, names: tuple[str, ...], *arguments: Array) -> Array:
    """The arguments are the mean and variance of `base`, and then the values of `names`."""
    latent, latent_variance, *given = arguments
    values = dict(zip(names, given, strict=True))
    low, high = bounds.of(values)
    shape = jnp.broadcast_shapes(*map(jnp.shape, values.values()))
    low, high = jnp.maximum(low, base.span.low), jnp.minimum(high, base.span.high)
    centre = jnp.broadcast_to(jnp.clip(latent, low, high), shape)
    rough = jnp.abs(latent) + jnp.abs(jnp.where(jnp.isfinite(low), low, high))
    scale = jnp.where(jnp.isfinite(latent_variance), jnp.sqrt(latent_variance), jnp.where(rough > 0, rough, 1.0))
    centre, scale = jax.lax.stop_gradient((centre, scale))

    def terms(y: Array, width: Array) -> Array:
        """What the node y adds to the moments of order 0, 1 and 2 about the centre."""
        mass = width * jnp.exp(logpdf(y, **values))
        counted = (mass > 0) & (mass < jnp.inf) & (y >= low) & (y <= high)
        return jnp.where(counted, jnp.stack([mass, mass * (y - centre), mass * (y - centre) ** 2]), 0.0)

    if base.discrete:
        total, first, second = _summed(terms, centre, scale, values.get("weights", 1.0))
    else:
        total, first, second = _integrated(terms, centre, scale, low, high)
    is_infinite = (jnp.isinf(low) | jnp.isinf(high)) & (latent_variance == jnp.inf)
    return jnp.stack([centre + first / total, jnp.where(is_infinite, jnp.inf, second / total - (first / total) ** 2)])


def _integrated(terms: Callable[[Array, Array], Array], centre: Array, scale: Array, low: Array, high: Array) -> Array:
    """A double-exponential rule (Takahasi and Mori, 1974) on each side, which copes with singular ends and tails."""

    def add(sums: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
        side, u = node
        end, free = jnp.where(side > 0, high, low), scale * jnp.exp(jnp.sinh(u))
        room = jnp.abs(end - centre)
        squeeze = 1 / (1 + free / room)
        y = jnp.where(free < room, centre + side * free * squeeze, end - side * room * squeeze)
        return sums + terms(y, free * jnp.cosh(u) * squeeze**2), None

    nodes = np.repeat([-1.0, 1.0], len(_NODES)), np.tile(_NODES, 2)
    return jax.lax.scan(add, jnp.zeros((3, *centre.shape)), nodes)[0]


def _summed(terms: Callable[[Array, Array], Array], centre: Array, scale: Array, weights: Array) -> Array:
    """The sum over counts outwards from the centre, until it converges or has covered 1000 standard deviations."""
    middle = jnp.round(centre * weights)

    def add(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, sums, _ = state
        new = terms((middle + k) / weights, 1.0) + terms((middle - k - 1) / weights, 1.0)
        unfinished = (sums[0] < 1 - _MISSING_MASS) | (new[2] > _LAST_TERM * sums[2])
        return k + 1, sums + new, jnp.any(unfinished & (k < 1000 * (1 + scale * weights)))

    return jax.lax.while_loop(lambda state: state[2], add, (0.0, jnp.zeros((3, *centre.shape)), True))[1]
