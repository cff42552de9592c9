"""The splines of `s()`, with the knots and penalties of mgcv's "cr", "ps" and "cc" (Wood, 2017, chapter 5).

Each is a cubic spline, so its second derivative is a broken line, and each penalty is a quadratic form in that line's
values at the knots. Whitening those values and integrating twice gives columns whose penalty is a plain sum of squares.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import null_space

from likreg.errors import DataError
from likreg.formula.functions import whole_number
from likreg.limits import MAX_SPLINE_WIDTH
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.reductions import ColumnSum, Concluded, Range, concluded

_FEWEST = {"cr": 3, "ps": 4, "cc": 4}  # the least k of each basis
_MARGIN = 0.001  # of the range, by which a P-spline's knots pass the data at each end
_MOST_MERGED = 2_000_000  # distinct values that one worker holds of several partitions, to place the knots
_FEW_KNOTS = 40  # up to this, comparing with each knot is quicker than a search
_CHUNK = 1 << 15  # rows whose powers stay in the cache


@dataclass(frozen=True, eq=False)
class PenalisedSpline:
    """Columns that are cubic between the knots, and beyond them straight or periodic.

    Attributes:
        knots: In order, (m,).
        pieces: The coefficients of (x - anchor)^0..3 in units of the knots' range, before the first knot, between
            each two, and after the last, (m + 1, 4, columns). The anchor is the knot to the left, or the first.
        is_cyclic: Whether the last knot is the first again.
    """

    knots: Floats
    pieces: Floats
    is_cyclic: bool

    @property
    def width(self) -> int:
        return self.pieces.shape[2]

    @property
    def anchors(self) -> Floats:
        return np.append(self.knots[0], self.knots)

    @property
    def unit(self) -> float:
        return float(self.knots[-1] - self.knots[0])

    def located(self, x: Floats) -> tuple[Floats, Array]:
        """x, within the first period if there is one, and the piece that holds it."""
        if self.is_cyclic:
            x = self.knots[0] + (x - self.knots[0]) % self.unit
        if len(self.knots) > _FEW_KNOTS:
            return x, np.searchsorted(self.knots, x, side="right").astype(np.uint8)
        piece = np.zeros(len(x), np.uint8)
        for knot in self.knots:
            piece += (x >= knot).view(np.uint8)
        return x, piece

    def __call__(self, x: Floats) -> Floats:
        x, piece = self.located(x)
        return cubics(self.pieces, piece, (x - self.anchors[piece]) / self.unit).T

    def slopes(self, x: Floats) -> Floats:
        """The columns' slopes in x. Where knots crowd together, differences would be lost in rounding."""
        pieces = np.roll(self.pieces * np.arange(4)[:, None], -1, axis=1) / self.unit
        return PenalisedSpline(self.knots, pieces, self.is_cyclic)(x)


def cubics(pieces: Floats, piece: Array, offsets: Floats, factors: Array = 1.0) -> Floats:
    """Each row's own piece of every column at its offset, times its factor, (n, columns)."""
    from scipy.sparse import bsr_array

    n, powers = len(piece), np.empty((len(piece), 1, 4))
    powers[:, 0, 0] = power = factors
    for k in (1, 2, 3):
        powers[:, 0, k] = power = power * offsets
    places = piece.astype(np.int32), np.arange(n + 1, dtype=np.int32)
    return bsr_array((powers, *places), shape=(n, 4 * len(pieces))) @ pieces.reshape(-1, pieces.shape[2])


def power_sums(piece: Array, offsets: Floats, weights: Floats, n_pieces: int, count: int = 4) -> Floats:
    """The sums of weight x offset^0, ^1, ... within each piece, (pieces, count)."""
    sums = [np.bincount(piece, weights, n_pieces)]
    while len(sums) < count:
        sums.append(np.bincount(piece, weights := weights * offsets, n_pieces))
    return np.column_stack(sums)


def penalised_spline(total: ColumnSum, k: Any = None, bs: Any = "cr", knots: Any = None) -> PenalisedSpline:
    """The k - 2 penalised columns, which in the data are orthogonal to those that the penalty leaves free."""
    if bs not in _FEWEST:
        raise DataError(f'bs must be "cr", "ps" or "cc", not {bs!r}')
    given = None if knots is None else np.sort(np.asarray(knots, dtype=float).ravel())
    if k is None:
        k = 10 if given is None or len(given) == 2 else len(given)
    place = partial(_knots, k=whole_number(k, "k", _FEWEST[bs], MAX_SPLINE_WIDTH), bs=bs, given=given)
    knots = concluded(total(lambda x, _: Concluded(_Distinct.of(x), place)))
    widths = np.diff(knots) / (knots[-1] - knots[0])
    spline = PenalisedSpline(knots, _integrated(_curvatures(widths, bs), widths, bs == "cc"), bs == "cc")
    return PenalisedSpline(knots, _without_free_part(spline, total), bs == "cc")


def _knots(distinct: _Distinct, k: int, bs: str, given: Floats | None) -> Floats:
    values = distinct.values
    if len(values) < k:
        remedy = f"Set k={len(values)} or less" if len(values) >= _FEWEST[bs] else "Use it as a number or a factor"
        raise DataError(f"k={k} needs as many distinct values, but there are {len(values)}. {remedy}")
    low, high = distinct.ends.low, distinct.ends.high
    if given is not None:
        if not (np.isfinite(given).all() and (np.diff(given) > 0).all() and len(given) in (2, 2 if bs == "ps" else k)):
            raise DataError(f"knots must be the two ends{f', or {k} different numbers' * (bs != 'ps')}")
        if len(given) > 2:
            return given
        if given[0] > low or given[1] < high:
            raise DataError(f"the ends in knots must enclose the data, which run from {low:g} to {high:g}")
        low, high = given
    if bs == "ps":
        return np.linspace(low - _MARGIN * (high - low), high + _MARGIN * (high - low), k - 2)
    if (low, high) != (values[0], values[-1]):
        values = np.union1d(values, [low, high])
    places = np.linspace(0, len(values) - 1, k)
    below, above = values[np.floor(places).astype(np.intp)], values[np.ceil(places).astype(np.intp)]
    return below + places % 1 * (above - below)


def _curvatures(widths: Floats, bs: str) -> Floats:
    """Each column's second derivative at the knots, such that the penalty is the identity."""
    if bs == "ps":  # second differences of B-spline coefficients are those very derivatives
        return np.eye(len(widths) + 1)
    areas = (np.append(widths, 0) + np.append(0, widths)) / 2
    squares = np.diag(areas * 2 / 3) + np.diag(widths / 6, 1) + np.diag(widths / 6, -1)  # the integral of f''^2
    allowed = np.eye(len(areas))[:, 1:-1]
    if bs == "cc":  # the ends have one curvature, and one slope
        allowed = np.eye(len(widths))[np.arange(len(areas)) % len(widths)]
        allowed = allowed @ null_space((areas @ allowed)[None])
    return np.linalg.solve(np.linalg.cholesky(allowed.T @ squares @ allowed), allowed.T).T


def _integrated(curvatures: Floats, widths: Floats, is_cyclic: bool) -> Floats:
    """`PenalisedSpline.pieces` of the columns that have these second derivatives."""
    h, left, right = widths[:, None], curvatures[:-1], curvatures[1:]
    pieces = np.zeros((len(widths) + 2, 4, curvatures.shape[1]))
    pieces[1:-1, 2], pieces[1:-1, 3] = left / 2, (right - left) / (6 * h)
    pieces[2:, 1] = np.cumsum(h * (left + right) / 2, axis=0)
    pieces[2:, 0] = np.cumsum(h * pieces[1:-1, 1] + h**2 * (2 * left + right) / 6, axis=0)
    return pieces - _line(widths)[:, :, None] * pieces[-1, 0] if is_cyclic else pieces


def _line(widths: Floats) -> Floats:
    """The pieces of the line from 0 at the first knot to 1 at the last."""
    starts = np.cumsum([0, 0, *widths])
    return np.column_stack([starts, np.ones(len(starts)), np.zeros((len(starts), 2))])


def _without_free_part(spline: PenalisedSpline, total: ColumnSum) -> Floats:
    """Less their regression on a constant and any line, and rotated so that the smoothest comes first."""
    anchors, unit = spline.anchors, spline.unit

    def of_rows(x: Floats, freq: Floats) -> Floats:
        sums = np.zeros((len(anchors), 5))
        for some in (slice(start, start + _CHUNK) for start in range(0, len(x), _CHUNK)):
            inside, piece = spline.located(x[some])
            piece = piece.astype(np.intp)
            sums += power_sums(piece, (inside - anchors.take(piece)) / unit, freq[some], len(anchors), 5)
        return sums

    sums, line = total(of_rows), _line(np.diff(spline.knots) / unit)
    sums, constant, pieces = sums / sums[:, 0].sum(), np.eye(1, 4) + 0 * line, spline.pieces
    line = line - constant * (sums[:, :4] * line).sum()
    pieces = pieces - constant[:, :, None] * np.tensordot(sums[:, :4], pieces)
    if not spline.is_cyclic:
        with_line = line[:, :1] * sums[:, :4] + sums[:, 1:]
        pieces = pieces - line[:, :, None] * np.tensordot(with_line, pieces) / (with_line * line).sum()
    _, sizes, rotation = np.linalg.svd(pieces[1:, 0], full_matrices=False)
    return pieces @ rotation.T * np.sqrt(len(spline.knots)) / sizes[0]


@dataclass(frozen=True, eq=False)
class _Distinct:
    """A column's distinct values in order, as a partial sum. Of very many, those with the least hashes are kept."""

    values: Floats
    ends: Range

    @staticmethod
    def of(x: Floats) -> _Distinct:
        values = np.sort(x)
        is_new = values[1:] != values[:-1]
        return _Distinct(values if is_new.all() else values[np.append(True, is_new)], Range(values[0], values[-1]))

    def __add__(self, other: _Distinct) -> _Distinct:
        from pandas.util import hash_array

        values = np.union1d(self.values, other.values)
        if len(values) > _MOST_MERGED:
            values = np.sort(values[np.argpartition(hash_array(values), _MOST_MERGED)[:_MOST_MERGED]])
        return _Distinct(values, self.ends + other.ends)
