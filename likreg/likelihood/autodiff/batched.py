"""The log-likelihoods of many replicates at once, through the very kernel that serves a single fit."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.likelihood.autodiff.kernel import Kernel, kernel_for
from likreg.likelihood.batch import Batch, EvaluateBatch
from likreg.likelihood.regression.batched import BatchedDesign
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.user_defined import UserDefined
from likreg.numerics.arrays import Array, Floats, float64

_CACHE_CELLS = 2**18  # replicates x rows in one compiled call
_DEVICE_CELLS = 2**20


def of_regression(likelihood: Regression, batched: BatchedDesign) -> EvaluateBatch:
    """Rows are padded to one of a few widths, so that tables of about the same length share compiled code."""
    n, size, family = len(batched.y), batched.size, likelihood.family
    grain = 2 ** max(n.bit_length() - 4, 1)
    width = -(-n // grain) * grain
    kernel = kernel_for(*likelihood.kernel.signature[:3], width)
    # The value can cost more than both derivatives. Inside its support, a one-parameter GLM's is always finite.
    valued = (
        not (family.glm and len(family.parameters) == 1 and family.support) or likelihood.inequalities() is not None
    )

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
    lanes = _lanes(width, size, _CACHE_CELLS if device is None or device.platform == "cpu" else _DEVICE_CELLS)

    def evaluate(theta: Floats, batch: Batch, which: Array) -> tuple[Floats | None, Floats, Floats]:
        def call(theta: Floats, varying: Floats) -> Array:
            y, counts = (varying, None) if batch.counts is None else (None, varying)
            return _sums(kernel, valued, theta, y, counts, constants)

        sums = _in_lanes(call, lanes, width, theta, batch.varying, which)
        value, rest = (sums[:, 0], sums[:, 1:]) if valued else (None, sums)
        return value, rest[:, :size], -rest[:, size + batched.unpacking]

    return evaluate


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


def of_user_defined(likelihood: UserDefined, theta: Floats) -> EvaluateBatch:
    """A response stands for the whole of `data`, and a count for how often a term counts."""
    program, size = likelihood.program, len(theta)
    with float64():
        is_sound = np.isfinite(program.preferred(theta, likelihood.arrays, 1.0)[2]).all()
    mode = program.preferred if is_sound else program.forward

    def evaluate(theta: Floats, batch: Batch, which: Array) -> tuple[Floats | None, Floats, Floats]:
        def call(theta: Floats, varying: Floats) -> Array:
            arguments = ([varying], None) if batch.counts is None else (likelihood.arrays, varying)
            return _whole(mode, theta, *arguments)

        width = batch.varying.shape[1]
        sums = _in_lanes(call, _lanes(width, size, _CACHE_CELLS), width, theta, batch.varying, which)
        return sums[:, 0], sums[:, 1 : size + 1], sums[:, size + 1 :].reshape(-1, size, size)

    return evaluate


@functools.partial(jax.jit, static_argnums=0)
def _whole(mode: Callable[..., Any], theta: Array, arrays: list[Array], counts: Array) -> Array:
    axes = (0, 0, None) if counts is None else (0, None, 0)
    parts = jax.vmap(mode, axes)(theta, arrays, 1.0 if counts is None else counts)
    return jnp.concatenate([part.reshape(len(theta), -1) for part in parts], axis=1)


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
