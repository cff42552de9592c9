"""Finding, from its slopes alone, where a log-density peaks in a kink of its first predictor, as -|y - mu| does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.regression.curves import Tangent
from likreg.numerics.arrays import Array, Floats

if TYPE_CHECKING:
    from likreg.likelihood.autodiff.kernel import Kernel
    from likreg.likelihood.regression.model import Regression

_WIDTH = 2.0**-44  # of a kink's place: some hundreds of floats, so beyond the rounding of a predictor or of a link
_SHARP = 1e5  # at a kink, the slope falls this many times as far as the curvature on either side explains
_FADED = 1e-6  # a fall in the slope that bisection shrinks by this factor is a smooth one
_CONTINUOUS = 1e-6  # the largest step in a log-density that is no jump
_PROBED = 8  # rows that show whether a family has a kink
_MOST_STEPS = 200  # of the search for a peak: enough to reach any scale, and then every digit

_known: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()  # by compiled log-density


class Peaks(NamedTuple):
    """Each row's kink, as arrays of shape (n,). A row without one has its `place` at its eta, and two equal slopes.

    Attributes:
        place: The first predictor's value there.
        width: The distance within which a predictor is on it.
        before: The log-density's slope just below it.
        after: The slope just above it, which is less.
    """

    place: Floats
    width: Floats
    before: Floats
    after: Floats


def has_kink(likelihood: Regression) -> bool:
    """Whether the family has one, at a place that the other parameters do not move. It is probed once."""
    family = likelihood.family.curved.base if likelihood.family.curved else likelihood.family
    if family.glm or family.levels:
        return False
    if (key := likelihood.kernel.logpdf) not in _known:
        first = likelihood.predictors.each[0]
        theta = first.point if isinstance(first, Tangent) else likelihood.start()
        kernel = (tangent := likelihood.linearised(theta)).kernel
        probe = tangent.block_function(theta, lambda rows, etas: _probe(kernel, rows, etas))
        if (found := likelihood.sample.gathered(probe)) is None:
            return False
        _known[key] = found
    return _known[key]


def _probe(kernel: Kernel, rows: Rows, etas: list[Array]) -> bool | None:
    """None if the log-density is not finite here, so that these rows do not tell."""
    y, columns, atom = np.asarray(rows.y), rows.numpy_columns, kernel.signature[0].atom
    has_density = ~np.broadcast_to(atom(y, **columns) if atom else False, len(y))  # a censored row has no kink
    candidates = np.flatnonzero(has_density | ~has_density.any())
    distinct = candidates[np.unique(y[candidates], return_index=True)[1]]
    some = distinct[np.linspace(0, len(distinct) - 1, _PROBED).astype(int)]
    columns = {name: values[some] for name, values in columns.items()}
    rows = replace(rows[some], y=y[some], columns=columns)
    etas = [np.asarray(eta)[some] if np.ndim(eta) else eta for eta in etas]
    value, gradient, _ = kernel(rows.y, etas, columns)
    if not np.isfinite(value + gradient[0]).any():
        return None
    place, width, before, after = peaks(kernel, rows, etas, gradient[0])
    # At a smooth peak the slope is all rounding, which may jump too, but by little beside the other rows' slopes.
    is_peak = (before > 0) & (after < 0) & (before - after > _FADED * _typical(np.abs(gradient[0])))
    if not is_peak.any():
        return False
    moved = [etas[0], *(eta + 0.1 for eta in etas[1:])]
    low, high = (kernel(rows.y, [place + side * width, *moved[1:]], columns) for side in (-1, 1))
    is_continuous = np.abs(low[0] - high[0]) <= _CONTINUOUS + 4 * width * (low[1][0] - high[1][0])
    return bool((_is_sharp(low, high, width) & is_continuous)[is_peak].all())


def peaks(kernel: Kernel, rows: Rows, etas: list[Array], slope: Floats) -> Peaks:
    """The kinks of a block, given each row's slope at `etas`: where the parameter is y, or else by bisection."""
    eta, y = np.asarray(etas[0]), np.asarray(rows.y)

    def at(first: Floats) -> list[Floats]:
        return [np.asarray(part) for part in kernel(rows.y, [first, *etas[1:]], rows.columns)]

    def around(place: Floats) -> tuple[Array, Floats]:
        sizes = np.abs(place)
        width = _WIDTH * (sizes + _typical(sizes))
        low, high = at(place - width), at(place + width)
        return _is_sharp(low, high, width), np.stack([place, width, low[1][0], high[1][0]])

    is_kink, found = around(kernel.signature[0].parameters[0].link.forward(y))
    if not is_kink.all():
        is_other, other = around(_bisected(lambda first: at(first)[1][0], eta, slope, ~is_kink))
        found = np.where(is_kink, found, np.where(is_other, other, np.stack([eta, 0 * eta, slope, slope])))
    return Peaks(*found)


def _is_sharp(low: list[Floats], high: list[Floats], width: Floats) -> Array:
    """Whether the slope falls abruptly between two evaluations of the kernel."""
    curvature = np.abs(low[2][0, 0]) + np.abs(high[2][0, 0])
    return low[1][0] - high[1][0] > _SHARP * width * curvature + _FADED * np.abs(low[1][0])


def _typical(sizes: Floats) -> float:
    """The median of some of the sizes that are finite and not zero; 1 if there are none."""
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    some = np.sort(sizes[:: 1 + len(sizes) // 100])
    return float(some[len(some) // 2]) if len(some) else 1.0


def _bisected(slope_at: Callable[[Floats], Floats], eta: Floats, slope: Floats, wanted: Array) -> Floats:
    """Where each row's slope changes sign abruptly, uphill from eta; NaN where it does not."""
    uphill, unit = np.sign(slope), _typical(np.abs(eta))
    near, far, fall = eta, np.full(len(eta), np.nan), np.stack([np.abs(slope), np.full(len(eta), np.inf)])
    place, wanted = np.full(len(eta), np.nan), wanted & (np.abs(slope) > 0)
    for step in range(_MOST_STEPS):
        if not wanted.any():
            break
        trial = np.where(np.isnan(far), eta + uphill * unit * 4.0**step, (near + far) / 2)
        there = uphill * slope_at(trial)
        is_past = ~(there > 0)
        near, far = np.where(is_past, near, trial), np.where(is_past, trial, far)
        fall = np.where([~is_past, is_past], np.abs(there), fall)
        is_close = wanted & (np.abs(far - near) <= _WIDTH / 256 * (np.abs(near) + unit / 2**10))
        place[is_close] = near[is_close]
        wanted &= ~is_close & ~(fall.sum(axis=0) < _FADED * np.abs(slope)) & ~(np.isnan(far) & (step > 30))
    return place
