"""The log-likelihoods of many replicates at once.

A batch that is large enough to repay it gets compiled code of its own, which takes a fixed number of replicates, its
lanes. A smaller one, and the few replicates left over from a large one, use the code that the single fit compiled.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.likelihood.autodiff.kernel import Kernel, kernel_for
from likreg.likelihood.batch import Batch, EvaluateBatch, Sums
from likreg.likelihood.regression.batched import BatchedDesign
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.user_defined.model import UserDefined
from likreg.numerics.arrays import Array, Floats, float64
from likreg.numerics.threads import BLOCK_SIZES

_CACHE_CELLS = 2**18  # replicates x rows in one compiled call
_DEVICE_CELLS = 2**20
_WORTH_COMPILING = 2**18  # replicates x rows, where a call of the single fit's code costs at least a block of rows
_LEAST_FILL = 12  # fewer replicates than this, and than a quarter of the lanes, are faster one at a time
_NUMPY_CELLS = 2**16  # replicates x rows x pairs of predictors that NumPy sums at once, within the cache
_NARROW = 4  # a function whose arrays have more values a row than this, as a series does, gets fewer rows a call
_FEW_LANES = 64  # for a user's whole function, whose cost is unknown, unless the batch fills all the lanes twice


def of_regression(likelihood: Regression, batched: BatchedDesign) -> EvaluateBatch:
    """The kernel gives each row's derivatives, and NumPy sums them. Many replicates of one design do both in JAX."""
    family, n = likelihood.family, len(batched.y)
    # The value can cost more than both derivatives. Inside its support, a one-parameter GLM's is always finite.
    valued = (
        not (family.glm and len(family.parameters) == 1 and family.support) or likelihood.inequalities() is not None
    )
    compiled = functools.cache(lambda: _in_one_design(likelihood, batched, valued))

    def by_kernel(kernel: Kernel, orders: tuple[int, ...], theta: Floats, batch: Batch) -> Sums:
        design = batched.of(batch)
        is_shared = batch.responses is None and (theta == theta[0]).all()  # as at the start of a pairs bootstrap
        y, etas = batched.y[None] if batch.responses is None else batch.responses, design.etas(theta)
        terms = _row_terms(kernel, orders, y, [eta[:1] for eta in etas] if is_shared else etas, design.columns)
        if batch.counts is not None:
            terms = [np.where(batch.counts > 0, term * batch.counts, 0) for term in terms]
        return terms[0].sum(axis=1) if valued else None, *design.sums(*terms[-2:])

    def evaluate(theta: Floats, batch: Batch, which: Array) -> Sums:
        kernel, cut = likelihood.kernel, 0
        orders: tuple[int, ...] = (0, 1, 2)
        if _repays_compiling(batch, max(n, batched.size**2)):
            if batch.arrays:  # all the replicates' rows go end to end, so no predictor is constant
                size = BLOCK_SIZES[0] if kernel.logpdf.widest > _NARROW * kernel.size else BLOCK_SIZES[-1]
                kernel = kernel_for(family, (True,) * len(batched.designs), kernel.signature[2], size)
                orders = orders if valued else (1, 2)
            else:
                cut = _filling(len(which), compiled()[0])
        parts = [compiled()[1](theta[:cut], batch, which[:cut])] if cut else []
        run = max(_NUMPY_CELLS // (n * len(batched.pairs)), 1)
        for first in range(cut, len(which), run):
            parts.append(by_kernel(kernel, orders, theta[first : first + run], batch[which[first : first + run]]))
        return _joined(parts)

    return evaluate


def _row_terms(
    kernel: Kernel, orders: tuple[int, ...], y: Floats, etas: list[Floats], columns: Mapping[str, Floats]
) -> list[Floats]:
    """The kernel's terms, with the last axes (replicates, rows). Replicates share a block if no eta is a constant."""
    shape, varying = (len(etas[0]), y.shape[1]), kernel.signature[1]
    length = shape[0] * shape[1] if all(varying) else shape[1]

    def in_runs(values: Floats) -> Floats:
        return np.broadcast_to(values, shape).reshape(-1, length)

    y, columns = in_runs(y), {name: in_runs(values) for name, values in columns.items()}
    etas = [in_runs(eta) if varies else eta for eta, varies in zip(etas, varying, strict=True)]

    def of_run(k: int) -> list[Floats]:
        own = [eta[k] if varies else eta[k, 0] for eta, varies in zip(etas, varying, strict=True)]
        return kernel(y[k], own, {name: values[k] for name, values in columns.items()}, orders)

    terms = (np.concatenate(each, axis=-1) for each in zip(*map(of_run, range(len(y))), strict=True))
    return [term.reshape(*term.shape[:-1], *shape) for term in terms]


def _in_one_design(likelihood: Regression, batched: BatchedDesign, valued: bool) -> tuple[int, EvaluateBatch]:
    """The lanes, and their function. Rows are padded to one of a few widths, so that similar tables share code."""
    n, size = len(batched.y), batched.size
    grain = 2 ** max(n.bit_length() - 4, 1)
    width = -(-n // grain) * grain
    kernel = likelihood.kernel.of_size(width)

    def padded(values: Floats, mode: Any = "edge") -> Floats:
        return np.pad(values, [(0, width - n)] + [(0, 0)] * (values.ndim - 1), mode)

    varying = [predictor.formula is not None for predictor in batched.predictors]
    device = getattr(likelihood.source, "device", None)
    constants = {
        "y": padded(batched.y),
        "columns": {name: padded(batched.columns[name]) for name in kernel.signature[2]},
        "designs": [
            padded(design).T if varies else None for design, varies in zip(batched.designs, varying, strict=True)
        ],
        "offsets": [None if offset is None else padded(offset) for offset in batched.offsets],
        "sums": [padded(block, "constant") for block in (np.ones((n, 1)), *batched.designs, *batched.products)],
    }
    with float64():
        constants = jax.device_put(constants, device)
    cells = _CACHE_CELLS if device is None or device.platform == "cpu" else _DEVICE_CELLS
    lanes = _lanes(max(width, kernel.logpdf.widest // _NARROW), size, cells)

    def evaluate(theta: Floats, batch: Batch, which: Array) -> Sums:
        def call(theta: Floats, varying: Floats) -> Array:
            y, counts = (varying, None) if batch.counts is None else (None, varying)
            return _sums(kernel, valued, theta, y, counts, constants)

        sums = _in_lanes(call, lanes, width, theta, batch.varying, which)
        value, rest = (sums[:, 0], sums[:, 1:]) if valued else (None, sums)
        return value, rest[:, :size], -rest[:, size + batched.unpacking]

    return lanes, evaluate


@functools.partial(jax.jit, static_argnums=(0, 1))
def _sums(kernel: Kernel, valued: bool, theta: Array, y: Array, counts: Array, constants: dict[str, Any]) -> Array:
    """Each replicate's value, score and the upper triangle of its Hessian, side by side."""
    etas, first = [], 0
    for design, offset in zip(constants["designs"], constants["offsets"], strict=True):
        eta = theta[:, first] if design is None else theta[:, first : first + len(design)] @ design
        etas.append(eta if offset is None else eta + offset)
        first += 1 if design is None else len(design)

    def by_row(y: Array, etas: tuple[Array, ...]) -> list[Array]:
        blocks = kernel.terms(y, etas, constants["columns"], (0, 1, 2))
        return [term for block in blocks for term in (block if block.ndim > 1 else [block])]

    terms = jax.vmap(by_row, (None if y is None else 0, 0))(constants["y"] if y is None else y, tuple(etas))
    if counts is not None:
        terms = [jnp.where(counts > 0, term * counts, 0) for term in terms]
    sums = [term @ columns for term, columns in zip(terms, constants["sums"], strict=True)]
    return jnp.concatenate(sums if valued else sums[1:], axis=1)


def of_user_defined(likelihood: UserDefined, start: Floats) -> EvaluateBatch:
    """A response stands for the whole of `data`, and a count for how often a term counts."""
    program, size, n = likelihood.program, len(start), likelihood.nobs
    most = _lanes(max(n, program.terms.widest // _NARROW), size, _CACHE_CELLS)

    def data_of(batch: Batch) -> tuple[list[Array], Array]:
        if batch.counts is not None:
            return list(likelihood.arrays), batch.counts
        return list(batch.arrays.values()) or [batch.responses], 1.0

    @functools.cache
    def mode() -> Callable[..., Any]:
        with float64():
            at_start = program.preferred(start, likelihood.arrays, np.ones(n), np.eye(size))
        return program.preferred if np.isfinite(at_start[2]).all() else program.forward

    def in_lanes(theta: Floats, batch: Batch, which: Array, lanes: int) -> Sums:
        part = np.minimum(np.arange(lanes), len(which) - 1)
        with float64():
            value, score, information = map(np.asarray, _whole(mode(), theta[part], *data_of(batch[which[part]])))
        return value[: len(which)], score[: len(which)], information[: len(which)]

    def alone(theta: Floats, replicate: Batch) -> Sums:
        arrays, counts = data_of(replicate)
        at = replace(likelihood, arrays=arrays, counts=counts).evaluate(theta)
        return np.array([at.value]), at.score[None], at.information[None]

    def evaluate(theta: Floats, batch: Batch, which: Array) -> Sums:
        lanes = most if len(batch) >= 2 * most else min(most, _FEW_LANES)
        cut = _filling(len(which), lanes) if _repays_compiling(batch, max(n, size**2)) else 0
        parts = [in_lanes(theta[k : k + lanes], batch, which[k : k + lanes], lanes) for k in range(0, cut, lanes)]
        return _joined(parts + [alone(theta[k], batch[which[k]]) for k in range(cut, len(which))])

    return evaluate


@functools.partial(jax.jit, static_argnums=0)
def _whole(mode: Callable[..., Any], theta: Array, arrays: list[Array], counts: Array) -> Any:
    return jax.vmap(mode, (0, None, 0) if counts.ndim else (0, 0, None))(theta, arrays, counts)


def _repays_compiling(batch: Batch, cells: int) -> bool:
    return len(batch) * max(cells, BLOCK_SIZES[0]) >= _WORTH_COMPILING


def _filling(count: int, lanes: int) -> int:
    """How many of `count` replicates go in lanes."""
    return count if count % lanes >= min(_LEAST_FILL, lanes // 4) else count - count % lanes


def _joined(parts: list[Sums]) -> Sums:
    values, scores, informations = zip(*parts, strict=True)
    return None if values[0] is None else np.concatenate(values), np.concatenate(scores), np.concatenate(informations)


def _lanes(width: int, size: int, cells: int) -> int:
    return 2 ** max((cells // max(width, size * size, 64)).bit_length() - 1, 2)


def _in_lanes(
    call: Callable[[Floats, Floats], Array], lanes: int, width: int, theta: Floats, varying: Floats, which: Array
) -> Floats:
    """`call` on `lanes` replicates at a time. The last call is filled with repeats, so that all have one shape."""
    results, n = [], varying.shape[1]
    block = _aligned(lanes, width)
    with float64():
        for first in range(0, len(which), lanes):
            part = np.minimum(np.arange(first, first + lanes), len(which) - 1)
            chosen = which[part]
            together = chosen[-1] - chosen[0] == lanes - 1 == part[-1] - first
            block[:, :n] = varying[chosen[0] : chosen[-1] + 1] if together else varying[chosen]
            block[:, n:] = block[:, n - 1 : n]
            results.append(np.asarray(call(theta[part], block)))
    return np.concatenate(results)[: len(which)]


def _aligned(rows: int, columns: int) -> Floats:
    """An array that JAX can read in place, which needs it to start on a multiple of 64 bytes."""
    memory = np.empty(rows * columns + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + rows * columns].reshape(rows, columns)
