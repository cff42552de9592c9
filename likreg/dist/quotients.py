"""Division whose derivatives never square the divisor.

JAX differentiates x / y as -x y⁻², which is silently zero once y passes 1e154, as exp(355) does. Written with the
quotient itself, a derivative is a float whenever its true value is.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from likreg.numerics.arrays import Array


@jax.custom_jvp
def divide(x: Array, y: Array) -> Array:
    """x / y."""
    return x / y


@jax.custom_jvp
def divide_change(x: Array, y: Array) -> Array:
    """x / y within a derivative. It is a product, since the compiler would turn a / b / c into a / (b c)."""
    return x * divide(1.0, y)


def _rule(function: Any) -> None:
    def jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
        (x, y), (dx, dy) = primals, tangents
        quotient = function(x, y)
        if not isinstance(dy, SymbolicZero):
            dx = -quotient * dy if isinstance(dx, SymbolicZero) else dx - quotient * dy
        return quotient, jnp.broadcast_to(divide_change(dx, y), quotient.shape)

    function.defjvp(jvp, symbolic_zeros=True)


_rule(divide)
_rule(divide_change)


@jax.custom_jvp
def reciprocal(x: Array, log_x: Array) -> Array:
    """1 / x, differentiated through log(x), which a link gives exactly where the derivatives of x would overflow."""
    return 1 / x


reciprocal.defjvps(None, lambda change, value, *_: -value * change)
