"""A family's log-density and its derivatives in the predictors, row by row. All autodiff of regressions is here."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.families.family import Family
from likreg.families.freezing import TracedDensity, by_position
from likreg.families.support import at_rows
from likreg.likelihood.autodiff.tracing import Traced
from likreg.numerics.arrays import Array, float64
from likreg.numerics.linalg import triangle
from likreg.numerics.threads import BLOCK_SIZES, in_parallel
from likreg.tracing.advice import explained
from likreg.tracing.program import Program, reused

RowFunction = Callable[[Array, tuple[Array, ...], dict[str, Array]], Array]
Derive = Callable[[Family, RowFunction], RowFunction]  # makes another function of each row from the log-density


MOST_FORWARD, _MOST_CONSTANTS = 18, 8  # with more predictors or constants than these, reverse mode is faster
_LONG = 65_536  # rows, past which padding a sample costs more than compiling for it
_UNROLLED = 3  # with more predictors than this, a trace for each pair of them would compile too slowly
COMPILER: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}  # where the processor has it, a fifth faster
if jax.__version_info__[:2] == (0, 10):  # whose newer code generator takes twice as long, for no faster kernels
    COMPILER["xla_cpu_use_fusion_emitters"] = False


def row_derivatives(function: Callable[[tuple[Array, ...]], Array], etas: tuple[Array, ...]) -> list[list[Array]]:
    """Each row's value, gradient and upper triangle of the Hessian in its own predictors, each as blocks of terms.

    Rows are independent, so shifting a predictor in all rows at once differentiates every row.
    Forward mode keeps a constant parameter's derivatives scalar, and a masked NaN out of the result.
    """
    count = len(etas)

    def with_partial(inner: Callable[..., Any], k: int) -> Callable[..., Any]:
        return lambda at: jax.jvp(lambda eta: inner((*at[:k], eta, *at[k + 1 :])), (at[k],), (jnp.ones_like(at[k]),))

    def with_jacobian(inner: Callable[..., Any]) -> Callable[..., Any]:
        def along(at: tuple[Array, ...], shift: Array) -> Any:
            return jax.jvp(inner, (at,), (tuple(jnp.full_like(eta, shift[k]) for k, eta in enumerate(at)),))

        return lambda at: jax.vmap(along, (None, 0), (None, 0))(at, jnp.eye(count))

    if count > _UNROLLED:
        (value, gradient), (_, hessian) = with_jacobian(with_jacobian(function))(etas)
        return [[value], [gradient], [hessian[np.triu_indices(count)]]]
    slopes, bends = {}, []
    for j, k in combinations_with_replacement(range(count), 2):
        (value, slopes[j]), (_, bend) = with_partial(with_partial(function, j), k)(etas)
        bends.append(bend)
    return [[value], list(slopes.values()), bends]


def third_derivatives(function: Callable[[tuple[Array, ...]], Array], etas: tuple[Array, ...]) -> list[Array]:
    """The derivative of each term of the full Hessian in each predictor, which varies fastest.

    One trace, along three directions, serves each distinct triple.
    """
    count = len(etas)
    triples: list[tuple[int, ...]] = list(combinations_with_replacement(range(count), 3))

    def slope(inner: Callable[..., Array], shift: Array) -> Callable[..., Array]:
        tangents = tuple(jnp.full_like(eta, shift[k]) for k, eta in enumerate(etas))
        return lambda at: jax.jvp(inner, (at,), (tangents,))[1]

    terms = jax.vmap(lambda shifts: functools.reduce(slope, shifts, function)(etas))(np.eye(count)[np.array(triples)])
    wanted = np.ndindex(count, count, count)
    return [terms[np.array([triples.index(tuple(sorted(triple))) for triple in wanted])]]


class Kernel:
    """One family compiled for blocks of `size` rows. Other lengths are cut and padded, so any design can reuse it."""

    sums_constants = False  # whether it has `summed`

    def __init__(
        self, family: Family, varying: tuple[bool, ...], columns: tuple[str, ...], size: int, derive: Derive | None
    ) -> None:
        self.signature = family, varying, columns, size, derive
        logpdf = _through_links(family) if derive is None else derive(family, _through_links(family))
        self.size = size
        block = jax.ShapeDtypeStruct((size,), np.float64)
        etas = tuple(block if varies else jax.ShapeDtypeStruct((), np.float64) for varies in varying)
        with float64():
            self.logpdf = Traced(logpdf, block, etas, dict.fromkeys(columns, block))
        self._compiled = jax.jit(self._stacked, static_argnums=3, compiler_options=COMPILER)
        self._shapes = [(len(varying),) * order for order in range(4)]  # of each order, for one row

    def __reduce__(self) -> tuple[Any, ...]:
        return kernel_for, self.signature

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self._compiled is other._compiled

    def __hash__(self) -> int:
        return id(self._compiled)

    def terms(
        self, y: Array, etas: tuple[Array, ...], columns: dict[str, Array], orders: tuple[int, ...]
    ) -> list[Array]:
        """The JAX function of a full block: the `row_derivatives` of these orders. The rest is never computed."""
        blocks = self._by_order(y, etas, columns, orders)
        return [term for order in orders for term in blocks[order]]

    def _by_order(
        self, y: Array, etas: tuple[Array, ...], columns: dict[str, Array], orders: tuple[int, ...]
    ) -> list[list[Array]]:
        if orders == (0,):
            return [[self.logpdf(y, etas, columns)]]

        def of_etas(at: tuple[Array, ...]) -> Array:
            return self.logpdf(y, at, columns)

        derivatives = row_derivatives(of_etas, etas) if min(orders) < 3 else [[], [], []]
        if 3 in orders:
            derivatives.append(third_derivatives(of_etas, etas))
        return derivatives

    def _stacked(self, y: Array, etas: tuple[Array, ...], columns: dict[str, Array], orders: tuple[int, ...]) -> Array:
        """The `terms` with the Hessian in full, as one array, which leaves JAX faster than several."""
        blocks = self._by_order(y, etas, columns, orders)
        if 2 in orders:
            bends, square = blocks[2], triangle(len(etas))[1].ravel()
            blocks[2] = [bends[0][square]] if len(etas) > _UNROLLED else [bends[k] for k in square]
        return jnp.vstack([term for order in orders for term in blocks[order]])

    def __call__(
        self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array], orders: tuple[int, ...] = (0, 1, 2)
    ) -> list[Array]:
        """The value (order 0), gradient (1), Hessian (2) and third derivatives (3) of each row, along the last axis."""
        kernel = (isinstance(y, np.ndarray) and self._of_series) or self.for_rows(len(y))
        if len(y) <= kernel.size:
            return kernel._of_block(y, etas, columns, orders)

        def of_block(start: int) -> list[Array]:
            some = slice(start, start + kernel.size)
            cut = [eta[some] if np.ndim(eta) else eta for eta in etas]
            return kernel._of_block(y[some], cut, at_rows(columns, some), orders)

        blocks = in_parallel(of_block, range(0, len(y), kernel.size))
        return [np.concatenate(same, axis=-1) for same in zip(*blocks, strict=True)]

    @functools.cached_property
    def _of_series(self) -> Kernel | None:
        """Where a series in each row dwarfs the cost of a call, the shortest kernel serves every size."""
        is_shortened = self.size > BLOCK_SIZES[0] and not self.sums_constants and self.logpdf.has_series
        return self.of_size(BLOCK_SIZES[0]) if is_shortened else None

    def _of_block(
        self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array], orders: tuple[int, ...]
    ) -> list[Array]:
        with float64():
            terms = explained(lambda: self._compiled(*self._padded(y, etas, columns), orders))
            terms = (np.asarray(terms) if isinstance(y, np.ndarray) else terms)[:, : len(y)]
            results, stop = [], 0
            for order in orders:
                start, stop = stop, stop + math.prod(shape := self._shapes[order])
                results.append(terms[start:stop].reshape(*shape, len(y)))
        return results

    def of_size(self, size: int) -> Kernel:
        """The same function, for blocks of another length."""
        return kernel_for(*self.signature[:3], size, self.signature[4])

    def for_rows(self, n_rows: int) -> Kernel:
        """Itself or, so that a sample is not padded to the length of an accelerator's blocks, a shorter one."""
        is_wasteful = self.size > _LONG and n_rows <= BLOCK_SIZES[-1]
        return self.of_size(BLOCK_SIZES[-1]) if is_wasteful else self

    def check(self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array]) -> None:
        """Refuse a log-density that indexes out of range on these rows."""
        with float64():
            self.logpdf.check_indices(*self._padded(y, etas, columns))

    def _padded(self, y: Array, etas: Sequence[Array], columns: Mapping[str, Array]) -> tuple[Any, ...]:
        missing = self.size - len(y)

        def pad(values: Array) -> Array:
            if not (missing and values.ndim):
                return values
            if not isinstance(values, np.ndarray):
                return jnp.pad(values, (0, missing), "edge")
            padded = np.empty(self.size)
            padded[:-missing], padded[-missing:] = values, values[-1]
            return padded

        return pad(y), tuple(map(pad, etas)), {name: pad(columns[name]) for name in self.signature[2]}


def kernel_for(
    family: Family, varying: tuple[bool, ...], columns: tuple[str, ...], size: int, derive: Derive | None = None
) -> Kernel:
    """The kernel for these shapes, compiled once for as long as the log-density is unchanged."""
    signature = family, varying, columns, size, derive
    key = _identity(family, derive), family.parameters, family.takes_weights, *signature[1:]
    kind: Any = Kernel
    if len(varying) > MOST_FORWARD or varying.count(False) > _MOST_CONSTANTS:
        from likreg.likelihood.autodiff.reverse_kernel import ReverseKernel

        kind = ReverseKernel
    kernel = reused(key, lambda: kind(*signature))
    if family.has_user_code:  # it may have its log-density in common with another, and nothing else
        shared, kernel = kernel, object.__new__(kind)
        vars(kernel).update(vars(shared), signature=signature)
    return kernel


def _identity(family: Family, derive: Derive | None) -> Hashable:
    """What two families have in common if they can share a kernel."""
    if family.curved is not None:
        return family.curved.curve, family.curved.base.parameters, _identity(family.curved.base, derive)
    density, variance = family.logpdf, family.variance
    if not family.has_user_code:
        return family, getattr(density, "__code__", density)
    if not isinstance(density, TracedDensity):
        return density
    if derive is None or family.dispersion is None or variance is None:
        return density.program.key, density.names
    row = functools.partial(by_position, lambda _, /, **values: variance(**values), density.names)
    program = explained(lambda: Program(row, row, density.program.arguments), "variance=")  # a deviance reads it too
    return density.program.key, density.names, family.dispersion, program.key


def deviance_of(family: Family, logpdf: RowFunction) -> RowFunction:
    """A GLM's deviance by row. It is found at the fitted dispersion, where no digits cancel, and rescaled to one."""

    def deviance(y: Array, etas: tuple[Array, ...], columns: dict[str, Array]) -> Array:
        values = family.values(etas, columns)
        mean = family.parameters[0]
        # A hair inside the mean's domain, since a plainly written y * log(mu) is NaN at y = mu = 0.
        saturated = jnp.clip(y, mean.domain.low + 1e-300, np.nextafter(mean.domain.high, -np.inf))
        shortfall = family.logpdf(y, **values | {mean.name: saturated}) - family.logpdf(y, **values)
        if family.dispersion is None:
            return 2 * shortfall
        variance = family.require("variance", "a deviance")
        values[mean.name] = mean.domain.link.inverse(0.0)  # the ratio is the same at any mean, and here is in range
        return 2 * shortfall * variance(**values) / variance(**values | {family.dispersion: 1.0})

    return deviance


def _through_links(family: Family) -> RowFunction:
    def logpdf(y: Array, etas: tuple[Array, ...], columns: dict[str, Array]) -> Array:
        density = family.logpdf(y, **family.values(etas, columns))
        for parameter, eta in zip(family.parameters, etas, strict=True):
            low, high = parameter.link.limits(parameter.domain)
            if np.isfinite([low, high]).any():
                density = jnp.where((low < eta) & (eta < high), density, jnp.nan)
        return density

    return logpdf
