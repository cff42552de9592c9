"""A regression whose log-density has a kink: its linear pieces, and what stands in for its curvature.

The expected curvature at a kink is the fall in the slope times the density of the rows there, which a kernel
estimates (Powell, 1991). Its bandwidth follows Hall and Sheather (1988), and widens where the residuals do.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from likreg.design.block import Rows
from likreg.errors import DataError, LikregError, listing
from likreg.likelihood.protocol import Pieces
from likreg.likelihood.regression.kinks import peaks
from likreg.limits import MAX_KINKED_CELLS
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.cross_products import long_gram
from likreg.numerics.linalg import ScaledSymmetric
from likreg.numerics.quantiles import sample_quantiles

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import OfBlock, Regression

_BLUR = 2.0**-47  # of the terms that a predictor sums: a bound on its rounding
_KERNEL_SD = 0.6  # of a window's half-width: about that of the uniform distribution on it
_PINNED = 0.5  # the weight in the density of a row on its kink, which the fit drew there from nearby
_MOST_SPREAD = 2.3  # the log of the largest factor between one row's bandwidth and a typical row's
_LINEAR = 1e-9  # the relative difference between two slopes that are the same
_FEW = 5  # observations on one side of the fit, below which a density cannot be estimated
_TIED = 0.25  # the share of a window's observations that must be tied to matter
_NULL = 1e-10  # an eigenvalue of a Gram matrix that is this share of the largest is rounding


class _Sides(NamedTuple):
    """A block's rows beside their kinks, as in `Pieces` and `Peaks`. On a kink, derivatives across it are zero."""

    gradient: Floats
    hessian: Floats
    gap: Floats
    tilt: Floats
    size: Floats
    width: Floats
    is_on: Array
    before: Floats
    after: Floats

    def products(self) -> Floats:
        """The gradients' outer products. A slope with only two values, and mean zero, has its known variance."""
        is_linear = (np.abs(self.tilt - (self.before + self.after) / 2) < _LINEAR * self.size).all()
        products = self.gradient * self.gradient[:, None]
        products[0, 0] = np.where(self.is_on | is_linear, -self.before * self.after, products[0, 0])
        return products


@lru_cache(maxsize=1)
def _found_at(theta: bytes) -> WeakKeyDictionary[Regression, WeakKeyDictionary[Rows, _Sides]]:
    """The errors and the caveats all read the sides at the estimate. They are large, so only one point's are kept."""
    return WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class RegressionKinks:
    """The `Kinks` of a regression's first predictor or, under a nonlinear formula, of its tangent at each theta."""

    likelihood: Regression

    @property
    def span(self) -> slice:
        predictors = self.likelihood.predictors
        return slice(0, predictors.main.size) if self.likelihood.data.curve else predictors.each[0].span

    def design(self, theta: Floats, directions: Floats) -> Floats:
        first = self.likelihood.linearised(theta).predictors.each[0]
        if (cells := self.likelihood.source.n_rows * directions.shape[1]) > MAX_KINKED_CELLS:
            raise DataError(
                f"A family with a kink needs its design in full, and {cells:,} cells are past the limit of "
                f"{MAX_KINKED_CELLS:,}. Use fewer rows, or fewer levels."
            )
        return self.likelihood.per_row(theta, lambda rows, _: np.asarray(first.jvp(rows, directions)))

    def _sides(self, theta: Floats) -> OfBlock[_Sides]:
        kernel, blur = self.likelihood.linearised(theta).kernel, 0.0
        if self.likelihood.source.rows is None:
            raise LikregError(
                f"{self.likelihood.family.name} has a kink, and its exact fit needs the rows in memory, but those of a "
                "Dask DataFrame stay on their workers. Fit table.compute(), or table.sample(frac=0.01).compute()."
            )
        if not self.likelihood.data.curve:
            preconditioner = self.likelihood.predictors.of_formula(0).preconditioner
            blur = _BLUR * preconditioner.cancellation * float(np.linalg.norm(theta[self.span]))
        known = _found_at(theta.tobytes()).setdefault(self.likelihood, WeakKeyDictionary())

        def of_block(rows: Rows, etas: list[Array]) -> _Sides:
            if rows in known:
                return known[rows]
            gradient, hessian = (np.array(part) for part in kernel(rows.y, etas, rows.columns)[1:])
            place, width, before, after = peaks(kernel, rows, etas, gradient[0])
            gap, size, slope = place - np.asarray(etas[0]), (before - after) / 2, gradient[0]
            is_on = (size > 0) & (np.abs(gap) <= width + blur)
            tilt = np.where(is_on, (before + after) / 2, slope - np.copysign(size, gap))
            gradient[0, is_on] = hessian[0, :, is_on] = hessian[:, 0, is_on] = 0
            gradient.flags.writeable = hessian.flags.writeable = False
            known[rows] = sides = _Sides(gradient, hessian, gap, tilt, size, width + blur, is_on, before, after)
            return sides

        return of_block

    def pieces(self, theta: Floats) -> Pieces:
        sides = self._sides(theta)

        def per_block(rows: Rows, etas: list[Array]) -> Floats:
            each, counts = sides(rows, etas), np.asarray(rows.counts)
            return np.stack([each.gap, counts * each.tilt, counts * each.size, each.size * each.width]).T

        return Pieces(*np.ascontiguousarray(self.likelihood.linearised(theta).per_row(theta, per_block).T))

    def information(self, theta: Floats) -> Floats:
        derivatives = self.smoothed(theta)
        information = self._curvature(theta, lambda rows, etas: -derivatives(rows, etas)[1])
        if not ScaledSymmetric(information).is_definite():  # on few rows, the terms between predictors are mostly noise
            information[self.span, self.span.stop :] = information[self.span.stop :, self.span] = 0
        return information

    def smoothed(self, theta: Floats) -> OfBlock[list[Floats]]:
        """Each row's gradient and Hessian, with its kink spread over the rows near theirs."""
        first = self.likelihood.linearised(theta).predictors.each[0]
        sides, (trend, bandwidth) = self._sides(theta), self._bandwidth(theta)

        def derivatives(rows: Rows, etas: list[Array]) -> list[Floats]:
            each, sd = sides(rows, etas), bandwidth * _spread(np.asarray(first.jvp(rows, trend)))
            density = each.size * np.exp(-((each.size * each.gap / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
            hessian = each.hessian.copy()
            hessian[0, 0] -= 2 * each.size * np.where(each.is_on, _PINNED, 1.0) * density
            return [each.gradient, hessian]

        return derivatives

    def _bandwidth(self, theta: Floats) -> tuple[Floats, float]:
        """The coefficients of the log of each row's spread, and the kernel's sd for a spread of one.

        Distances from a kink are in units of log-density, so they allow for weights and for a modelled scale.
        """
        distances, counts, is_on, is_off = self._distances(theta)
        trend = np.zeros(len(theta))
        if not is_off.any():
            return trend, 1.0
        design, logs = self.design(theta, np.eye(len(theta))[:, self.span]), np.zeros(len(counts))
        away, weights = np.abs(distances[is_off]), counts[is_off]
        logs[is_off] = np.log(np.maximum(away, sample_quantiles(away, weights, 0.1)))
        logs[is_off] -= np.average(logs[is_off], weights=weights)
        gram, moments = long_gram(design, counts * (is_on | is_off)), (counts * logs) @ design
        slopes = ScaledSymmetric(gram).pseudo_solve(moments, _NULL)
        noise = (len(slopes) - 1) * (counts @ logs**2) / weights.sum()
        if (explained := slopes @ moments) > noise:  # shrunk as by James and Stein, since few rows show spurious trends
            trend[self.span] = slopes * (1 - noise / explained)
        spread = _spread(design @ trend[self.span])
        share = _window(counts[distances < 0].sum(), counts[is_on].sum(), counts[distances > 0].sum())
        return trend, _KERNEL_SD * float(sample_quantiles(away / spread[is_off], weights, share))

    def _distances(self, theta: Floats) -> tuple[Floats, Floats, Array, Array]:
        """Each row's signed distance from its kink, its frequency, and whether it is on a kink or off one."""
        pieces, counts = self.pieces(theta), np.asarray(self.likelihood.rows().counts)
        distances = pieces.gaps * pieces.sizes / counts
        is_near = np.abs(distances) <= pieces.rounding
        return np.where(is_near, 0, distances), counts, is_near & (pieces.sizes > 0), ~is_near

    def gradient(self, theta: Floats) -> OfBlock[Floats]:
        """Each row's gradient, with a slope of zero on its kink."""
        sides = self._sides(theta)
        return lambda rows, etas: sides(rows, etas).gradient

    def squared_slopes(self, theta: Floats) -> OfBlock[Floats]:
        """Each row's weight in the first predictor's score variance, (1, 1, n)."""
        sides = self._sides(theta)
        return lambda rows, etas: sides(rows, etas).products()[:1, :1]

    def score_variance(self, theta: Floats) -> Floats:
        sides = self._sides(theta)
        return self._curvature(theta, lambda rows, etas: sides(rows, etas).products())

    def _curvature(self, theta: Floats, weights: OfBlock[Floats]) -> Floats:
        predictors = (tangent := self.likelihood.linearised(theta)).predictors
        return tangent.sum(theta, lambda rows, etas: predictors.curvature(rows, weights(rows, etas)))

    def caveats(self, theta: Floats, directions: Floats) -> list[str]:
        distances, counts, is_on, _ = self._distances(theta)
        below, on, above = (counts[side].sum() for side in (distances < 0, is_on, distances > 0))
        errors = "so the standard errors are unreliable"
        if on - directions.shape[1] > max(_TIED * _window(below, on, above) * (below + on + above), _FEW):
            return [
                f"The response is tied: {on:,.0f} of {self.likelihood.nobs:,} observations lie exactly on the fit. "
                f"They have no density there, {errors}. Use a family for discrete data, or jitter the response."
            ]
        if min(below, above) < _FEW:
            return [
                f"The data are sparse: {below:,.0f} observations lie below the fit and {above:,.0f} above, {errors}."
            ]
        design, parameters = self.design(theta, directions), self.likelihood.parameters
        for side, word in ((distances < 0, "below"), (distances > 0, "above")):
            values, vectors = (gram := ScaledSymmetric(long_gram(design, side * 1.0))).eigen
            if (free := vectors[:, values <= _NULL] / gram.scale[:, None]).size:
                names = listing(parameters.moved_by(directions @ free), most=20)
                return [f"The data are sparse for {names}: too few of their observations lie {word} the fit, {errors}."]
        return []


def _spread(logs: Floats) -> Floats:
    return np.exp(np.clip(logs, -_MOST_SPREAD, _MOST_SPREAD))


def _window(below: float, on: float, above: float) -> float:
    """The share of the observations that lie within Hall and Sheather's bandwidth, for 95% intervals."""
    n = below + on + above
    z = special.ndtri((below + on / 2 + 0.5) / (n + 1))
    return min(2 * (1.96**2 * 1.5 * np.exp(-z * z) / (2 * np.pi * (2 * z * z + 1) * n)) ** (1 / 3), 0.9)
