"""A family's log-density and its derivatives in the predictors, row by row. All autodiff of regressions is here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.arrays import Array, is_jax, namespace
from likreg.errors import LikregError
from likreg.families.family import Family
from likreg.likelihood.reuse import reused
from likreg.likelihood.tracing import check_indices, explained, trace

RowFunction = Callable[[Array, tuple[Array, ...], dict[str, Array]], Array]
Derive = Callable[[Family, RowFunction], RowFunction]  # makes another function of each row from the log-density


def row_derivatives(function: Callable[[tuple[Array, ...]], Array], etas: tuple[Array, ...]) -> tuple[Array, ...]:
    """Each row's value (n,), gradient (K, n) and Hessian (K, K, n) in its own K predictors.

    Rows are independent, so shifting a predictor in all rows at once differentiates every row.
    Forward mode keeps a constant parameter's derivatives scalar, and a masked NaN out of the result.
    """
    directions = jnp.eye(len(etas))

    def shifted(shift: Array) -> Array:
        return function(tuple(eta + shift[k] for k, eta in enumerate(etas)))

    def first(shift: Array) -> Array:
        return jax.vmap(lambda along: jax.jvp(shifted, (shift,), (along,)), out_axes=(None, 0))(directions)

    second = jax.vmap(lambda along: jax.jvp(first, (jnp.zeros(len(etas)),), (along,)), out_axes=((None, None), 0))
    (value, gradient), (_, hessian) = second(directions)
    return value, gradient, hessian


class Kernel:
    """One family compiled for blocks of `size` rows. Shorter blocks are padded, so any design can reuse it."""

    def __init__(
        self, family: Family, varying: tuple[bool, ...], columns: tuple[str, ...], size: int, derive: Derive | None
    ) -> None:
        self.recipe = family, varying, columns, size, derive
        logpdf = _through_links(family) if derive is None else derive(family, _through_links(family))
        self.size = size
        block = jax.ShapeDtypeStruct((size,), np.float64)
        etas = tuple(block if varies else jax.ShapeDtypeStruct((), np.float64) for varies in varying)
        with jax.enable_x64(True):
            self.logpdf: RowFunction = trace(logpdf, block, etas, dict.fromkeys(columns, block))
        self._compiled = jax.jit(self.derivatives, static_argnums=3)

    def __reduce__(self) -> tuple[Any, ...]:
        return kernel_for, self.recipe

    def derivatives(
        self, y: Array, etas: tuple[Array, ...], columns: dict[str, Array], orders: tuple[int, ...]
    ) -> list[Array]:
        """The JAX function of a full block. What `orders` leaves out is never computed."""
        if orders == (0,):
            return [self.logpdf(y, etas, columns)]
        results = row_derivatives(lambda shifted: self.logpdf(y, shifted, columns), etas)
        return [results[order] for order in orders]

    def __call__(
        self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array], orders: tuple[int, ...] = (0, 1, 2)
    ) -> list[Array]:
        """The value (order 0), gradient (1) and Hessian (2) of each row, with rows along the last axis."""
        with jax.enable_x64(True):
            arguments = self._padded(y, etas, columns)
            results = explained(lambda: self._compiled(*arguments, orders))
            on_device = is_jax(y)
            return [(result if on_device else np.asarray(result))[..., : len(y)] for result in results]

    def check(self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array]) -> None:
        """Refuse a log-density that indexes out of range on these rows."""
        with jax.enable_x64(True):
            check_indices(self.logpdf, *self._padded(y, etas, columns))

    def _padded(self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array]) -> tuple[Any, ...]:
        missing = self.size - len(y)

        def pad(values: Array) -> Array:
            if not (missing and values.ndim):
                return values
            return namespace(values).concatenate([values, values[:1].repeat(missing)])

        return pad(y), tuple(map(pad, etas)), {name: pad(columns[name]) for name in self.recipe[2]}


def kernel_for(
    family: Family, varying: tuple[bool, ...], columns: tuple[str, ...], size: int, derive: Derive | None = None
) -> Kernel:
    """The kernel for these shapes, compiled once for as long as the log-density is unchanged."""
    shape = family.parameters, family.takes_weights, varying, columns, size, derive
    return reused(family.logpdf, shape, lambda: Kernel(family, varying, columns, size, derive))


def deviance_of(family: Family, logpdf: RowFunction) -> RowFunction:
    """A GLM's deviance by row. It is found at the fitted dispersion, where no digits cancel, and rescaled to one."""

    def deviance(y: Array, etas: tuple[Array, ...], columns: dict[str, Array]) -> Array:
        values = family.values(etas, columns)
        mean = family.parameters[0]
        # A hair inside the mean's domain, since a plainly written y * log(mu) is NaN at y = mu = 0.
        saturated = jnp.clip(y, mean.domain.low + 1e-150, np.nextafter(mean.domain.high, -np.inf))
        shortfall = family.logpdf(y, **values | {mean.name: saturated}) - family.logpdf(y, **values)
        if family.dispersion is None:
            return 2 * shortfall
        variance = family.require("variance", "a deviance")
        return 2 * shortfall * variance(**values) / variance(**values | {family.dispersion: 1.0})

    return deviance


def _through_links(family: Family) -> RowFunction:
    def logpdf(y: Array, etas: tuple[Array, ...], columns: dict[str, Array]) -> Array:
        density = family.logpdf(y, **family.values(etas, columns))
        if jnp.shape(density) != y.shape:
            raise LikregError(f"The log-density of {family.name} must return one value per row: do not sum it.")
        for parameter, eta in zip(family.parameters, etas, strict=True):
            low, high = parameter.link.limits(parameter.domain)
            if np.isfinite([low, high]).any():
                density = jnp.where((low < eta) & (eta < high), density, jnp.nan)
        return density

    return logpdf
