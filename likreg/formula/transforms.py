"""Functions that learn constants from the training rows, and reuse them on new ones.

Each learner sees its column only through `Total`, a sum over partitions, so one code serves memory and Dask.
A transform with several columns returns one row per column.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.limits import MAX_DEGREE, MAX_SPLINE_WIDTH
from likreg.numerics.arrays import Floats
from likreg.numerics.reductions import Range

Total = Callable[[Callable[[Floats, Floats], Any]], Any]  # adds up a function of the values and their frequencies
Transform = Callable[[Floats], Any]


def _mean(total: Total) -> float:
    n, x_sum = total(lambda x, freq: (freq.sum(), freq @ x))
    return x_sum / n


def _spread(total: Total, around: float) -> float:
    n, squares, ends = total(lambda x, freq: (freq.sum(), freq @ (x - around) ** 2, Range.of(x)))
    return 0.0 if ends.width == 0 and np.isclose(ends.low, around, atol=0) else np.sqrt(squares / max(n - 1, 1))


def _quantiles(total: Total, probabilities: Floats, low: float = -np.inf, high: float = np.inf) -> Floats:
    """R's default quantiles of the values from `low` to `high`, exactly.

    Order statistics are found 11 bits at a time, by counting the values below candidates, so no row is gathered.
    """
    sign = np.uint64(1 << 63)

    def count_below(candidates: Any, x: Floats, freq: Floats) -> tuple[Floats, float]:
        inside = (low <= x) & (x <= high)
        bits, freq = x[inside].view(np.uint64), freq[inside]
        keys = np.where(bits < sign, bits | sign, ~bits)  # integers in the floats' order
        if (freq != 1).any():
            freq = freq[np.argsort(keys)]
        cumulative = np.concatenate([[0], np.cumsum(freq)])
        return cumulative[np.searchsorted(np.sort(keys), candidates)], cumulative[-1]

    keys = np.zeros(2 * len(probabilities), dtype=np.uint64)
    for shift in (53, 42, 31, 20, 9, 0):
        candidates = keys[:, None] + (np.arange(2048, dtype=np.uint64) << np.uint64(shift))
        below, n = total(partial(count_below, candidates))
        if n == 0:
            raise DataError("no value lies between the boundary knots")
        rank = (n - 1) * probabilities
        wanted = np.concatenate([np.floor(rank), np.ceil(rank)])
        keys = candidates[np.arange(len(keys)), (below <= wanted[:, None]).sum(axis=1) - 1]
    lower, upper = np.where(keys < sign, ~keys, keys ^ sign).view(np.float64).reshape(2, -1)
    return lower + (rank % 1) * (upper - lower)


def _whole(value: Any, name: str, low: int, high: int) -> int:
    if np.ndim(value) or isinstance(value, str) or not low <= value <= high or value % 1:
        raise DataError(f"{name} must be a whole number from {low} to {high}")
    return int(value)


def _constant(value: float, x: Floats) -> Floats:
    return np.full(len(x), value)


def mean(total: Total) -> Transform:
    return partial(_constant, _mean(total))


def median(total: Total) -> Transform:
    return partial(_constant, _quantiles(total, np.array([0.5]))[0])


def sd(total: Total) -> Transform:
    return partial(_constant, _spread(total, _mean(total)))


def _standardised(center: float, scale: float, x: Floats) -> Floats:
    return (x - center) / scale


def scale(total: Total, center: Any = True, scale: Any = True) -> Transform:
    center = _mean(total) if center is True else float(center)
    scale = _spread(total, center) if scale is True else 1.0 if scale is False else float(scale)
    if scale == 0:
        raise DataError("the column is constant, so it cannot be scaled")
    return partial(_standardised, center, scale)


def center(total: Total) -> Transform:
    return scale(total, scale=False)


def _powers(degree: int, x: Floats) -> Floats:
    return np.stack([x**k for k in range(1, degree + 1)])


def _recur(steps: list[tuple[float, float]], x: Floats) -> list[Floats]:
    """Orthonormal polynomials of degree 0 and up, times the square root of the number of rows."""
    columns, last_norm = [np.zeros(len(x)), np.ones(len(x))], 0.0
    for shift, norm in steps:
        columns.append(((x - shift) * columns[-1] - last_norm * columns[-2]) / norm)
        last_norm = norm
    return columns[1:]


def _orthogonal(center: float, steps: list[tuple[float, float]], n: float, x: Floats) -> Floats:
    return np.stack(_recur(steps, x - center)[1:]) / np.sqrt(n)


@dataclass(frozen=True, eq=False)
class _Distinct:
    """A record of the lowest distinct values, up to `most`."""

    values: Floats
    most: int

    def __add__(self, other: _Distinct) -> _Distinct:
        return _Distinct(np.union1d(self.values, other.values)[: self.most], self.most)


def poly(total: Total, degree: Any = 1, raw: Any = False) -> Transform:
    degree = _whole(degree, "the degree", 1, MAX_DEGREE)
    if raw:
        return partial(_powers, degree)
    n, distinct = total(lambda x, freq: (freq.sum(), _Distinct(np.unique(x)[: degree + 1], degree + 1)))
    if len(distinct.values) <= degree:
        raise DataError(f"the degree must be less than the number of distinct values, {len(distinct.values)}")
    center = _mean(total)

    def moments(steps: list[tuple[float, float]], x: Floats, freq: Floats) -> tuple[Any, Any]:
        squares = freq * _recur(steps, x - center)[-1] ** 2
        return squares.sum(), squares @ (x - center)

    steps: list[tuple[float, float]] = []
    shift = total(partial(moments, []))[1] / n
    for _ in range(degree):
        squares, tilted = total(partial(moments, [*steps, (shift, 1.0)]))
        steps.append((shift, np.sqrt(squares / n)))
        shift = tilted / squares
    return partial(_orthogonal, center, steps, n)


def _knots(total: Total, degree: int, fewest: int, df: Any, knots: Any, boundary: Any) -> Floats:
    """All knots, the boundary ones repeated. `fewest` is the basis's width without inner knots."""
    ends = total(lambda x, _: Range.of(x)) if boundary is None else Range.of(np.asarray(boundary, dtype=float))
    low, high = ends.low, ends.high
    if knots is None:
        n_inner = 0 if df is None else _whole(df, "df", fewest, MAX_SPLINE_WIDTH) - fewest
        knots = _quantiles(total, np.linspace(0, 1, n_inner + 2)[1:-1], low, high) if n_inner else []
    inner = np.sort(np.asarray(knots, dtype=float).ravel())
    _whole(len(inner), "the number of knots", 0, MAX_SPLINE_WIDTH - fewest)
    if not (-np.inf < low < high < np.inf and np.all((low < inner) & (inner < high))):
        raise DataError(
            f"the knots {inner.tolist()} must lie strictly between {low:g} and {high:g}. "
            "Where many values are tied, lower df or choose knots=c(...)"
        )
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])


def _spline(spline: Any, linear_tails: bool, x: Floats) -> Floats:
    if not linear_tails:
        return spline(x).T
    inside = np.clip(x, spline.t[0], spline.t[-1])
    basis, outside = spline(inside), np.flatnonzero(inside != x)
    basis[outside] += (x - inside)[outside, None] * spline(inside[outside], nu=1)
    return basis.T


def bs(
    total: Total, df: Any = None, knots: Any = None, degree: Any = 3, intercept: Any = False, boundary_knots: Any = None
) -> Transform:
    from scipy.interpolate import BSpline

    degree = _whole(degree, "the degree", 1, MAX_DEGREE)
    knots = _knots(total, degree, degree + bool(intercept), df, knots, boundary_knots)
    columns = np.eye(len(knots) - degree - 1)[:, int(not intercept) :]
    return partial(_spline, BSpline(knots, columns, degree), False)


def ns(
    total: Total, df: Any = None, knots: Any = None, intercept: Any = False, boundary_knots: Any = None
) -> Transform:
    from scipy.interpolate import BSpline

    knots = _knots(total, 3, 1 + bool(intercept), df, knots, boundary_knots)
    columns = np.eye(len(knots) - 4)[:, int(not intercept) :]
    curvature_at_ends = BSpline(knots, columns, 3)(knots[[0, -1]], nu=2)
    straight = np.linalg.qr(curvature_at_ends.T, mode="complete").Q[:, 2:]
    return partial(_spline, BSpline(knots, columns @ straight, 3), True)


LEARNERS: dict[str, Callable[..., Transform]] = {
    **{learner.__name__: learner for learner in (scale, center, poly, bs, ns, mean, median, sd)},
    "np.mean": mean,
    "np.median": median,
}
BASES = ("poly", "bs", "ns")
