"""The categorical distribution of a code 0, 1, ..., by one log-odds per level."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import log1p, sharpened
from likreg.numerics.arrays import Array

_SELECTED = 8  # constants, up to which testing for each is faster than looking one up
_UNROLLED = 19  # levels, up to which a term for each runs faster than one array of them, and compiles as fast


@on_floats
def logpdf(y: Array, *logits: Array) -> Array:
    """The log-probability, as -log(1 + the odds against y), which keeps its digits when y is nearly certain.

    Args:
        y: The code of a level.
        logits: One log-odds for each level, against any common reference.

    >>> print(lr.dist.categorical.logpdf(2, 0.0, 0.0, np.log(2)).round(4))
    -0.6931
    """
    is_few = len(logits) <= _UNROLLED
    stacked: Array = None if is_few else jnp.stack(jnp.broadcast_arrays(y, *logits)[1:])
    own = _selected(y, logits, jnp.inf) if is_few else _taken(y, stacked, jnp.inf)
    # The largest is taken out so that nothing overflows.
    top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, logits) if is_few else stacked.max(axis=0))
    lead, level = top - jax.lax.stop_gradient(own), sharpened(*jnp.broadcast_arrays(own, top))
    if is_few:
        against = sum(jnp.where(y == k, 0.0, jnp.exp(logit - level)) for k, logit in enumerate(logits))
    else:
        against = jnp.where(_is_chosen(y, stacked), 0.0, jnp.exp(stacked - level)).sum(axis=0)
    return jnp.where(own == jnp.inf, -jnp.inf, -lead - log1p(jnp.exp(-lead) - 1 + against))


@on_floats
def choose(y: Array, *values: Array, otherwise: Array = 0.0) -> Array:
    """The value of each row's own level. Among constants, such as cut points, it costs the same however many they are.

    Args:
        y: The code of a level.
        values: One number, or one for each row, for each level.
        otherwise: The result where y is no level's code.

    >>> print(lr.dist.categorical.choose([1, 0, 2], -0.5, 1.5))
    [ 1.5 -0.5  0. ]
    """
    if len(values) <= _SELECTED:
        return _selected(y, values, otherwise)
    if any(value.ndim for value in values):
        return _taken(y, jnp.stack(jnp.broadcast_arrays(y, *values)[1:]), otherwise)
    code = jnp.clip(y, 0, len(values) - 1).astype(int)
    return jnp.where(y == code, jnp.stack(values).at[code].get(mode="clip"), otherwise)


def _selected(y: Array, values: tuple[Array, ...], otherwise: Array) -> Array:
    return functools.reduce(lambda rest, k: jnp.where(y == k, values[k], rest), range(len(values)), otherwise)


def _is_chosen(y: Array, stacked: Array) -> Array:
    return jax.lax.broadcasted_iota(y.dtype, stacked.shape, 0) == y


def _taken(y: Array, stacked: Array, otherwise: Array) -> Array:
    is_chosen = _is_chosen(y, stacked)
    return jnp.where(is_chosen.any(axis=0), jnp.where(is_chosen, stacked, 0.0).sum(axis=0), otherwise)
