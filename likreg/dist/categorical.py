"""The categorical distribution of a code 0, 1, ..., by one log-odds per level."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp

from likreg.dist.calling import on_floats
from likreg.dist.logs import log1p, sharpened
from likreg.numerics.arrays import Array


@on_floats
def logpdf(y: Array, *logits: Array) -> Array:
    """The log-probability, as -log(1 + the odds against y), which keeps its digits when y is nearly certain.

    Args:
        y: The code of a level.
        logits: One log-odds for each level, against any common reference.

    >>> print(lr.dist.categorical.logpdf(2, 0.0, 0.0, np.log(2)).round(4))
    -0.6931
    """
    own: Array = jnp.inf
    for k, logit in enumerate(logits):
        own = jnp.where(y == k, logit, own)
    top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, logits))  # taken out so that nothing overflows
    lead, level = top - jax.lax.stop_gradient(own), sharpened(*jnp.broadcast_arrays(own, top))
    against = sum(jnp.where(y == k, 0.0, jnp.exp(logit - level)) for k, logit in enumerate(logits))
    return jnp.where(own == jnp.inf, -jnp.inf, -lead - log1p(jnp.exp(-lead) - 1 + against))
