"""The kernel of a family with many predictors, such as one for each level of its response.

Forward mode costs an evaluation for each pair of predictors. Reverse mode gives a whole row of the Hessian for the
price of a few, and sums a constant's derivatives over the rows as it goes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from likreg.likelihood.autodiff.kernel import COMPILER, MOST_FORWARD, Kernel, kernel_for
from likreg.numerics.arrays import Array, Floats, float64
from likreg.tracing.advice import explained

_FORWARD_ONLY = frozenset({"while"})  # operations that JAX cannot run in reverse


class Summed(NamedTuple):
    """A block's derivatives times its counts, in V predictors that vary and C constants, which together are K.

    Attributes:
        value: Of each row, without its count, (n,).
        slopes: In those that vary, (V, n).
        constant_slopes: Summed over the rows, (C,).
        bends: The derivatives of `slopes` in every predictor, (K, V, n).
        constant_bends: Those of `constant_slopes`, (K, C).
    """

    value: Floats
    slopes: Floats
    constant_slopes: Floats
    bends: Floats
    constant_bends: Floats


class ReverseKernel(Kernel):
    """A `Kernel` whose work for a row grows with the terms that are asked for, and no faster."""

    sums_constants = True

    def __init__(self, *signature: Any) -> None:
        super().__init__(*signature)
        self._varies = np.array(self.signature[1])
        self._compiled_sums = jax.jit(self._sums, static_argnums=(5, 6), compiler_options=COMPILER)

    def _of_block(self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array], orders: tuple[int, ...]) -> Any:
        """Each order is computed when it is read, since a Hessian costs far more than compiling a kernel without it."""
        if len(etas) <= MOST_FORWARD:
            return super()._of_block(y, etas, columns, orders)

        def of_order(order: int) -> Array:
            if order in (0, 3):
                return Kernel._of_block(self, y, etas, columns, (order,))[0]
            sums = self._by_row.summed(y, etas, columns, 1.0, order)
            return sums.slopes if order == 1 else sums.bends

        return _OnDemand(functools.cache(of_order), orders)

    @functools.cached_property
    def _by_row(self) -> Any:
        family, varying, columns, size, derive = self.signature
        return self if all(varying) else kernel_for(family, (True,) * len(varying), columns, size, derive)

    def summed(
        self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array], counts: Array, order: int
    ) -> Summed:
        """The derivatives up to this order. Any beyond it are empty."""
        n, varying = len(y), np.empty((self._varies.sum(), self.size))
        for row, k in zip(varying, np.flatnonzero(self._varies).tolist(), strict=True):
            row[:n] = etas[k]
        varying[:, n:] = varying[:, n - 1, None]
        constants, weights = np.array([etas[k] for k in np.flatnonzero(~self._varies).tolist()]), np.zeros(self.size)
        weights[:n] = counts

        with float64():
            y, _, columns = self._padded(y, (), columns)

            def by(is_reverse: bool) -> Summed:
                found = explained(
                    lambda: self._compiled_sums(y, varying, constants, columns, weights, order, is_reverse)
                )
                return Summed(*map(np.asarray, found))

            sums = by(is_reverse := _FORWARD_ONLY.isdisjoint(self.logpdf.primitives))
            # In reverse, a NaN in a branch that `where` did not take still reaches the derivatives.
            if is_reverse and np.isfinite(sums.value).all() and not all(np.isfinite(part.sum()) for part in sums[1:]):
                sums = by(False)
        return sums._replace(value=sums.value[:n], slopes=sums.slopes[:, :n], bends=sums.bends[..., :n])

    def _sums(
        self, y: Array, varying: Array, constants: Array, columns: Any, counts: Array, order: int, is_reverse: bool
    ) -> tuple[Array, ...]:
        directions = jnp.eye(len(self._varies))
        shifts = directions[:, self._varies], directions[:, ~self._varies]

        def logpdf(varying: Array, constants: Array) -> Array:
            own, shared = (iter(jnp.unstack(part) if len(part) else ()) for part in (varying, constants))
            return self.logpdf(y, tuple(next(own if varies else shared) for varies in self._varies), columns)

        def tangents(shift: tuple[Array, Array]) -> tuple[Array, Array]:
            return jnp.broadcast_to(shift[0][:, None], varying.shape), shift[1]

        def gradient(*at: Array) -> tuple[tuple[Array, Array], Array]:
            if is_reverse:
                value, pullback = jax.vjp(logpdf, *at)
                return pullback(counts), value
            value, slopes = jax.vmap(lambda shift: jax.jvp(logpdf, at, tangents(shift)), out_axes=(None, 0))(shifts)
            return (slopes[self._varies] * counts, slopes[~self._varies] @ counts), value

        if order == 1:
            slopes, value = gradient(varying, constants)
            return value, *slopes, jnp.empty((0, 0, self.size)), jnp.empty((0, 0))
        slopes, along, value = jax.linearize(gradient, varying, constants, has_aux=True)
        # One direction at a time, so that what lies between input and output stays in the cache.
        return value, *slopes, *jax.lax.map(lambda shift: along(*tangents(shift)), shifts)


@dataclass(frozen=True)
class _OnDemand:
    """A list of the terms of these orders."""

    of_order: Callable[[int], Array]
    orders: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.orders)

    def __iter__(self) -> Iterator[Array]:
        return map(self.of_order, self.orders)

    def __getitem__(self, which: Any) -> Any:
        chosen = self.orders[which]
        return list(map(self.of_order, chosen)) if isinstance(which, slice) else self.of_order(chosen)
