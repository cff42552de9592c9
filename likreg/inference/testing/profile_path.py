"""Following one profile likelihood out from its maximum, to the ends of an interval."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likreg.errors import ConvergenceError, warn
from likreg.families.links import Domain, Link
from likreg.inference.testing.restricted_fit import RestrictedFits, is_separated, off_boundaries
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.level_set import LevelSet, Smooth
from likreg.likelihood.parameters import MAX_LINK_STEP, Linked
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.tied import Tied
from likreg.numerics.arrays import Array, Floats
from likreg.solvers import tolerances as tol
from likreg.solvers.boundaries import Boundary
from likreg.solvers.maximise import Optimum, maximise
from likreg.solvers.newton import polish
from likreg.solvers.quadratic import Quadratic

# The search for an end of an interval. Distances are in standard errors, and roots are those of the LR statistic.
_ROOT_NEWTON, _ROOT_SECANT = 3e-4, 1e-6  # errors in the root, which one last step of each kind makes negligible
_LAST_STEP = 1e-2  # that step must be short too, as it is not checked
_RISING = 1e-3  # an outward derivative above this is more than the solver's error
_FLAT = 1e-8  # a root that changes less in two successive steps has levelled off, so the end is the domain's
_FAILURE_BRACKET, _JUMP_BRACKET = 1e-7, 1e-9  # how closely a failure of the solver, or a jump, is located
_NARROW = 1e-3  # two points this near are on the same ridge, so one search for a higher one serves both
_FARTHEST = 1e9  # an end beyond this is infinite
_LINK_LIMIT = 20  # stands for an infinite t: a weight of 2e-9 changes no likelihood, and one less it still has digits


class Point(NamedTuple):
    """The profile at `t`: its maximum there, its derivative (NaN if unknown), and d theta / d t, (size,)."""

    t: float
    optimum: Optimum
    derivative: float
    tangent: Floats


class _OutOfRange(ConvergenceError):
    """No parameters give the function this value."""


class Profile:
    """The profile log-likelihood p(t) = sup {l(theta): g(theta) = t}, where g is a link of a parameter or a function.

    A profile interval is the set of t where the LR statistic 2 (p(t_hat) - p(t)) is below a chi-square quantile. The
    maximum is followed by a few Newton steps a point, with its boundaries held. Only a point that is to be reported
    pays for leaving them, and for the search for another maximum.

    Attributes:
        fits: Maximises l under constraints.
        label: The name of what is profiled.
        link: Takes that to t.
        curve: g; None if it is linear.
        row: The gradient of g at the estimate, (size,).
        error: The standard error of t.
        max_step: The longest safe step in t, which is finite if it has a boundary at infinity.
        space: The values of theta over which l is maximised.
        maximum: The profile at t_hat.
        first: The point from which the profile is followed: `maximum`, unless separation makes t_hat infinite.
    """

    def __init__(self, fits: RestrictedFits, label: str, link: Link, g: Smooth | Floats, has_boundary: bool) -> None:
        estimate = fits.estimate
        self.fits, self.label, self.link, self.curve = fits, label, link, g if isinstance(g, Smooth) else None
        with np.errstate(all="ignore"):
            t, self.row = g.slope(estimate.theta) if isinstance(g, Smooth) else (g @ estimate.theta, g)
            covariance = estimate.inverse_information @ self.row
            variance = float(np.nan_to_num(self.row @ covariance))
        self.error = np.sqrt(variance * fits.dispersion)
        self.max_step = MAX_LINK_STEP * (1 if self.curve else np.abs(self.row).max()) if has_boundary else np.inf
        if self.curve and has_boundary and np.abs(t) > _LINK_LIMIT:
            t = np.copysign(_LINK_LIMIT, t)
        rows = [self.row]
        if self.curve and estimate.separations:  # a ratio may be constant along the separation only at the estimate
            rows.append(self.curve.slope(estimate.theta + _NARROW * np.cos(np.arange(len(self.row))))[1])
        self.space, optimum = fits.free_beside(np.array(rows))
        self.maximum = Point(float(t), optimum, 0.0, covariance / variance if variance else np.zeros(len(self.row)))
        self.first = self.maximum
        if not self.curve and is_separated(optimum):
            self.first = self._away_from_separation(self.row)

    @staticmethod
    def of_label(fits: RestrictedFits, label: str) -> Profile:
        """That of one parameter."""
        parameters = fits.likelihood.parameters
        segment, span, place = parameters.locate(position := parameters.position(label))
        link = segment.link if isinstance(segment, Linked) else Domain(*parameters.bounds[position]).link
        with np.errstate(all="ignore"):
            pin = parameters.pin(position, link.inverse(1.0))  # any ordinary value shows whether t is linear
        if pin is not None:
            return Profile(fits, label, link, pin[0], segment.has_boundary)

        def slope(theta: Floats) -> tuple[float, Floats]:
            if not isinstance(segment, Tied):
                t = link.forward(parameters.natural(theta)[position])
                return t, parameters.jacobian(theta)[position] / link.slope(t)
            gradient = np.zeros(len(theta))
            t, gradient[span] = segment.linked(place, theta[span])
            return t, gradient

        def hessian(theta: Floats) -> Floats:
            second, nudges = np.zeros((len(theta), len(theta))), tol.DIFFERENCE_STEP * np.eye(len(theta))[span]
            second[span] = [slope(theta + nudge)[1] - slope(theta - nudge)[1] for nudge in nudges]
            return (second + second.T) / (4 * tol.DIFFERENCE_STEP)

        return Profile(fits, label, link, Smooth(slope, hessian), link.name != "identity")

    def _away_from_separation(self, row: Floats) -> Point:
        """The profile at an ordinary t. Whatever separation is left there is the same at every t, so it is held."""
        likelihood, start = self.fits.likelihood, self.fits.estimate.interior_start()
        optimum = maximise(likelihood, start, self.space.holding(row, start), supremum=True)
        for boundary in optimum.boundaries:
            if boundary.separated is not None:
                self.space = self.space.holding(boundary.held, optimum.theta)
        t, self.error = float(row @ start), float(np.linalg.norm(row))
        return self._point(t, replace(optimum, boundaries=()))

    def at(self, t: float, near: Point) -> Point:
        """The profile at `t`, started from a point nearby moved along its tangent."""
        last, max_step = near.optimum, self.fits.likelihood.parameters.max_step
        step = np.clip(near.tangent * (t - near.t), -max_step, max_step)
        if self._is_smooth(last):
            likelihood, space, start = self._slice(t, last.theta, step)
            space = _holding(space, last.boundaries, start)
            if (polished := polish(likelihood, start, space)) is not None:
                theta, value, at = polished
                found = Optimum(theta, value, at.information, space, last.boundaries)
                return self._point(t, found, likelihood, None if self.curve else at)
        likelihood, space, start = self._slice(t, self._inside(last), step)
        return self._point(t, maximise(likelihood, start, space, supremum=True), likelihood)

    def on_highest_ridge(self, point: Point) -> Point:
        """The point itself, unless leaving its boundaries or starting elsewhere gives a higher maximum."""
        best, margin = point.optimum, tol.HIGHER * self.fits.dispersion
        likelihood, space, start = self._slice(point.t, self._inside(best), 0.0)
        if self.curve or (best.boundaries and self._is_smooth(best)):
            best = maximise(likelihood, start, space, supremum=True)
        highest = self.fits.highest(best, space, likelihood)
        if highest.value > max(best.value, point.optimum.value) + margin:
            higher = self._point(point.t, highest, likelihood)
            if not self._is_relabelled(higher.optimum):
                return higher
        return self._point(point.t, best, likelihood) if best.value > point.optimum.value + margin else point

    def _is_relabelled(self, optimum: Optimum) -> bool:
        """Whether a ridge leads to a copy of the estimate with other values, as when a mixture's labels are swapped."""
        estimate, parameters = self.fits.estimate, self.fits.likelihood.parameters
        try:
            top = maximise(self.fits.likelihood, self._inside(optimum), self.space, supremum=True)
        except ConvergenceError:
            return False
        variances = np.einsum("ij,ij->i", estimate.jacobian @ estimate.inverse_information, estimate.jacobian)
        shifts = (parameters.natural(top.theta) - parameters.natural(estimate.theta))[estimate.shown]
        has_moved = (shifts**2 > _NARROW * variances) & (variances > 0) & ~estimate.undetermined
        return bool(has_moved.any() and abs(self.fits.lr_statistic(top.value)) < 10 * tol.HIGHER)

    def _is_smooth(self, optimum: Optimum) -> bool:
        """Whether its boundaries, if any, are limits of parameters, where the score vanishes as at any maximum."""
        return not (optimum.boundaries and (is_separated(optimum) or self.fits.likelihood.inequalities()))

    def _inside(self, optimum: Optimum) -> Floats:
        return off_boundaries(self.fits.likelihood, optimum.theta, optimum.boundaries)

    def _slice(self, t: float, theta: Floats, step: Array) -> tuple[Likelihood, Subspace, Floats]:
        """The likelihood and the space whose maximum is p(t), and a start near theta + step."""
        likelihood, curve = self.fits.likelihood, self.curve
        if curve is None:
            space = self.space.where(self.row, np.array([t]))
            return likelihood, space, space.embed((theta + step)[space.kept])
        if abs(curve.slope(theta + step)[0] - t) < abs(curve.slope(theta)[0] - t):  # or it may have passed a pole
            theta = theta + step
        if (start := curve.solve(t, theta, self._steepest, likelihood.parameters.max_step)) is None:
            raise _OutOfRange(f"{self.label} cannot be {self.link.inverse(t):g}.")
        gradient = curve.slope(start)[1]
        pivot = self.space.kept[np.abs(gradient @ self.space.basis * self._units).argmax()]
        space = self.space.holding(np.eye(1, len(start), pivot), start)
        return LevelSet(likelihood, curve, t, start, self._steepest(gradient)), space, start

    def _steepest(self, gradient: Floats) -> Floats:
        """The direction in which g rises fastest, with each free coordinate measured in its standard error."""
        scaled = gradient @ self.space.basis * self._units
        return self.space.basis @ (self._units * scaled / np.abs(scaled).max(initial=0))

    @cached_property
    def _units(self) -> Floats:
        """Each free coordinate's standard error given the others, which is at most 1 on a log or logit scale."""
        estimate, likelihood = self.fits.estimate, self.fits.likelihood
        curvatures = self.space.reduce(likelihood.evaluate(estimate.interior_start())).information.diagonal()
        errors = np.nan_to_num(np.sqrt(self.fits.dispersion / np.abs(curvatures)), nan=1.0, posinf=1.0)
        return np.minimum(errors, likelihood.parameters.max_step[self.space.kept] / MAX_LINK_STEP)

    def _point(self, t: float, found: Optimum, on: Likelihood | None = None, at: Evaluation | None = None) -> Point:
        """A maximum of a slice, with its tangent. The profile's derivative is the constraint's Lagrange multiplier."""
        theta = on.lifted(found.theta) if isinstance(on, LevelSet) else found.theta
        if theta is None:
            raise ConvergenceError(f"The maximum with {self.label} = {self.link.inverse(t):g} was lost.")
        if not self._is_smooth(found):
            return Point(t, replace(found, theta=theta), np.nan, self.first.tangent)
        at, row = at or self.fits.likelihood.evaluate(theta), self.curve.slope(theta)[1] if self.curve else self.row
        across = self._steepest(row) if self.curve else self.space.basis @ (row @ self.space.basis)
        tangent = across / (row @ across)
        if self.curve:
            at = at._replace(information=at.information + at.score @ tangent * self.curve.hessian(theta))
        space = _holding(self.space.holding(row / np.abs(row).max(), theta), found.boundaries, theta)
        free = space.reduce(at._replace(score=-at.information @ tangent))
        if space.size and free.finite:
            tangent = tangent + space.basis @ Quadratic(theta[space.kept], free).newton
        optimum = Optimum(theta, found.value, free.information, space, found.boundaries)
        return Point(t, optimum, float(at.score @ tangent), tangent)

    def _valley(self, inner: Point, outer: Point, side: int, critical: float) -> Point | None:
        """A point outside the interval that a long step has passed over, as it can in Fieller's problem."""
        fits = self.fits
        has_turned = side * inner.derivative <= 0 and outer.derivative * (outer.t - inner.t) > _FLAT * fits.dispersion
        for _ in range(30 if has_turned and fits.lr_statistic(outer.optimum.value) < critical**2 else 0):
            middle = self.at((inner.t + outer.t) / 2, inner)
            if fits.lr_statistic(middle.optimum.value) > critical**2:
                return middle
            inner, outer = (middle, outer) if side * middle.derivative < 0 else (inner, middle)
        return None

    def _higher_maximum(self, point: Point, side: int) -> str:
        """The message about any higher maximum. A rising profile is maximised, as the next step could pass it."""
        fits, best = self.fits, point.optimum
        is_rising = side * point.derivative * self.error > _RISING * fits.dispersion
        if is_rising or fits.higher_maximum(best.theta, best.value):
            with contextlib.suppress(ConvergenceError):
                best = maximise(fits.likelihood, best.theta, self.space)
        return fits.higher_maximum(best.theta, best.value)

    def end(self, side: int, critical: float, from_boundary: bool) -> float:
        """The value at which the root of the LR statistic is `critical`, or the end of the domain if there is none.

        It is found by Newton's method inside a bracket, below the estimate if `side` is -1 and above it if 1.
        """
        fits, centre = self.fits, self.maximum.t
        inside, outside, failed = 0.0, np.inf, False  # distances from the estimate
        near, previous, flat = self.first, (0.0, 0.0), 0
        searched = blocked = np.inf  # where another ridge was last sought, and where g's range is known to have ended
        scale = min(self.max_step, self.error if self.error and not from_boundary else 1.0 + abs(centre))
        distance = min(critical * scale, self.max_step)
        if self.first is not self.maximum:
            scale, distance = self.error, max(side * (self.first.t - centre), self.error)
        for _ in range(100):
            try:
                point = self.at(centre + side * distance, near)
                if outside == np.inf and (lowest := self._valley(near, point, side, critical)) is not None:
                    point, distance = lowest, side * (lowest.t - centre)
                excess = np.sqrt(max(fits.lr_statistic(point.optimum.value), 0)) - critical
                is_end = abs(excess) < _ROOT_NEWTON or (excess > 0 and distance - inside < _NARROW * scale)
                if is_end and abs(distance - searched) > _NARROW * scale:
                    followed, point, searched = point, self.on_highest_ridge(point), distance
                    if point is not followed:  # the points beyond were on the lower ridge too
                        outside, near, searched = np.inf, point, np.inf
            except ConvergenceError as error:
                if distance - inside < _FAILURE_BRACKET * scale:
                    has_value = error.partial is None or np.isfinite(error.partial.loglik)
                    failed = has_value and not isinstance(error, _OutOfRange)
                    break
                blocked = distance if isinstance(error, _OutOfRange) else blocked
                distance = (inside + distance) / 2  # it may only have been too long a step
                continue
            if message := self._higher_maximum(point, side):
                warn(f"The profile of {self.label} has no {'upper' if side > 0 else 'lower'} end. {message}")
                return np.nan
            root = np.sqrt(max(fits.lr_statistic(point.optimum.value), 0))
            exact = not np.isnan(point.derivative)
            rate = -side * point.derivative / fits.dispersion / root
            step = (critical - root) / (rate if exact else (root - previous[1]) / np.float64(distance - previous[0]))
            if abs(critical - root) < (_ROOT_NEWTON if exact else _ROOT_SECANT) and abs(step) < _LAST_STEP * scale:
                return float(self.link.inverse(centre + side * (distance + step)))
            if root < critical:
                flat = flat + 1 if abs(root - previous[1]) < _FLAT and not from_boundary else 0
                inside, near = distance, point
            else:
                outside, near = distance, point if root < 1.5 * critical else near
            previous = distance, root
            if outside < np.inf:
                if outside - inside < _JUMP_BRACKET * scale:
                    break
                distance = distance + step if inside < distance + step < outside else (inside + outside) / 2
            elif flat > 1 or distance > min(20 * self.max_step, _FARTHEST * scale):
                return float(self.link.inverse(side * np.inf))
            else:
                longest = min(self.max_step, distance if distance < 30 * scale else 9 * distance)
                distance += min(step, longest) if step > 0 else longest
                if inside < blocked < distance:
                    distance = blocked if blocked - inside < _FAILURE_BRACKET * scale else (inside + blocked) / 2
        else:
            failed = True
        if failed:
            value = self.link.inverse(centre + side * inside)
            warn(f"The profile of {self.label} could not be followed beyond {value:.6g}, so that end is unknown.")
        return np.nan if failed else float(self.link.inverse(centre + side * inside))


def _holding(space: Subspace, boundaries: Sequence[Boundary], theta: Floats) -> Subspace:
    """`space` through theta, less the directions held. At the origin, no rounding can make them contradict."""
    if not boundaries:
        return space
    held, zero = np.vstack([boundary.held for boundary in boundaries]), np.zeros(len(theta))
    free = replace(space, origin=zero).holding(held, zero)
    return replace(free, origin=theta - free.basis @ theta[free.kept])
