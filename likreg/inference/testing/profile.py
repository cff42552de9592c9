"""Profile likelihoods: the supremum over everything else, and the intervals that it gives."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from likreg.errors import ConvergenceError, warn
from likreg.estimation.estimate import Estimate
from likreg.families.links import Domain
from likreg.inference.testing.hypothesis import holding
from likreg.inference.testing.restricted_fit import RestrictedFits, off_boundaries
from likreg.inference.wald import critical_value
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import MAX_LINK_STEP, Linked
from likreg.numerics.arrays import Floats
from likreg.solvers.maximise import Optimum, maximise
from likreg.solvers.newton import polish
from likreg.solvers.quadratic import Quadratic

# The search for an end of an interval. Distances are in standard errors, and roots are those of the LR statistic.
_ROOT_NEWTON, _ROOT_SECANT = 3e-4, 1e-6  # errors in the root, which one last step of each kind makes negligible
_LAST_STEP = 1e-2  # that step must be short too, as it is not checked
_RISING = 1e-3  # an outward derivative above this is more than the solver's error
_FLAT = 1e-8  # a root that changes less in two successive steps has levelled off, so the end is the domain's
_FAILURE_BRACKET, _JUMP_BRACKET = 1e-7, 1e-9  # how closely a failure of the solver, or a jump, is located
_FARTHEST = 1e9  # an end beyond this is infinite
_LINK_LIMIT = 20  # stands for an infinite t: a weight of 2e-9 changes no likelihood, and one less it still has digits


class Point(NamedTuple):
    """The profile at `t`: its maximum there, its derivative (NaN if unknown), and d theta / d t, (size,)."""

    t: float
    optimum: Optimum
    derivative: float
    tangent: Floats


class Profile:
    """The profile log-likelihood p(t) = sup {l(theta): link(parameter) = t} of one parameter.

    A profile interval is the set of t where the LR statistic 2 (p(t_hat) - p(t)) is below a chi-square quantile.

    Attributes:
        fits: Maximises l under constraints.
        label: The parameter's.
        link: Takes the parameter to t, which is unbounded.
        row: a, (size,), if t = a' theta; None if t is not linear in theta.
        error: The standard error of t.
        max_step: The longest safe step in t, which is finite if the parameter has a boundary.
        space: The values of theta over which l is maximised.
        maximum: The profile at t_hat.
        first: The point from which the profile is followed: `maximum`, unless separation makes t_hat infinite.
    """

    def __init__(self, fits: RestrictedFits, label: str) -> None:
        estimate, parameters = fits.estimate, fits.likelihood.parameters
        self.fits, self.label, position = fits, label, parameters.position(label)
        segment = parameters.locate(position)[0]
        self.link = segment.link if isinstance(segment, Linked) else Domain(*parameters.bounds[position]).link
        natural = parameters.natural(estimate.theta)[position]
        with np.errstate(all="ignore"):
            pin = parameters.pin(position, natural)
            self.row = None if pin is None else pin[0]
            t = np.clip(self.link.forward(natural), -1e300, 1e300) if pin is None else pin[0] @ estimate.theta
            t = np.clip(t, -_LINK_LIMIT, _LINK_LIMIT) if pin is None and self.link.name != "identity" else t
            row = parameters.jacobian(estimate.theta)[position] / self.link.slope(t) if pin is None else pin[0]
            covariance = estimate.inverse_information @ row
        variance = float(np.nan_to_num(row @ covariance))
        self.error = np.sqrt(variance * fits.dispersion)
        is_bounded = segment.has_boundary and (pin is not None or self.link.name != "identity")
        self.max_step = MAX_LINK_STEP * (1 if pin is None else np.abs(row).max()) if is_bounded else np.inf
        self.space, optimum = fits.free_beside(row[None])
        self.maximum = Point(float(t), optimum, 0.0, covariance / variance if variance else np.zeros(len(row)))
        self.first = self.maximum
        if self.row is not None and any(boundary.separated is not None for boundary in optimum.boundaries):
            self.first = self._away_from_separation(self.row)

    def _away_from_separation(self, row: Floats) -> Point:
        """The profile at an ordinary t. Whatever separation is left there is the same at every t, so it is held."""
        likelihood, start = self.fits.likelihood, self.fits.estimate.interior_start()
        optimum = maximise(likelihood, start, self.space.holding(row, start), supremum=True)
        for boundary in optimum.boundaries:
            if boundary.separated is not None:
                self.space = self.space.holding(boundary.held, optimum.theta)
        t, self.error = float(row @ start), float(np.linalg.norm(row))
        space = self.space.where(row, np.array([t]))
        return self._point(t, optimum.theta, optimum.value, likelihood.evaluate(optimum.theta), space)

    def at(self, t: float, near: Point) -> Point:
        """The profile at `t`, started from a point nearby moved along its tangent."""
        fits, likelihood, last = self.fits, self.fits.likelihood, near.optimum
        if self.row is None:
            held = holding(fits.estimate, {self.label: float(self.link.inverse(t))})
            return Point(t, fits.under(held, last), np.nan, near.tangent)
        space, max_step = self.space.where(self.row, np.array([t])), likelihood.parameters.max_step
        start = off_boundaries(likelihood, last.theta, last.boundaries)
        start = space.embed((start + np.clip(near.tangent * (t - near.t), -max_step, max_step))[space.kept])
        if not last.boundaries and (polished := polish(likelihood, start, space)) is not None:
            return self._point(t, *polished, space)
        optimum = maximise(likelihood, start, space, supremum=True)
        if not optimum.boundaries:
            return self._point(t, optimum.theta, optimum.value, likelihood.evaluate(optimum.theta), space)
        return Point(t, optimum, np.nan, near.tangent)

    def on_highest_ridge(self, point: Point) -> Point:
        """The point itself, unless the maximum that was followed to it has been overtaken by another."""
        if self.row is None:
            return point
        highest = self.fits.highest(point.optimum, self.space.where(self.row, np.array([point.t])))
        return point if highest is point.optimum else self.at(point.t, point._replace(optimum=highest))

    def _point(self, t: float, theta: Floats, value: float, at: Evaluation, space: Subspace) -> Point:
        """A point with its tangent. The profile's derivative is the constraint's Lagrange multiplier."""
        assert self.row is not None
        basis = self.space.basis
        across = basis @ (self.row @ basis)
        tangent = across / (self.row @ across)
        free = space.reduce(at._replace(score=-at.information @ tangent))
        if space.size:
            tangent = tangent + space.basis @ Quadratic(theta[space.kept], free).newton
        return Point(t, Optimum(theta, value, free.information, space), float(at.score @ tangent), tangent)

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
        scale = min(self.max_step, self.error if self.error and not from_boundary else 1.0 + abs(centre))
        distance = min(critical * scale, self.max_step)
        if self.first is not self.maximum:
            scale, distance = self.error, max(side * (self.first.t - centre), self.error)
        for _ in range(100):
            try:
                point = self.at(centre + side * distance, near)
                if fits.lr_statistic(point.optimum.value) > (critical - _ROOT_NEWTON) ** 2:
                    point = self.on_highest_ridge(point)
            except ConvergenceError as error:
                if distance - inside < _FAILURE_BRACKET * scale:
                    failed = error.partial is None or np.isfinite(error.partial.loglik)
                    break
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
        else:
            failed = True
        if failed:
            value = self.link.inverse(centre + side * inside)
            warn(f"The profile of {self.label} could not be followed beyond {value:.6g}, so that end is unknown.")
        return np.nan if failed else float(self.link.inverse(centre + side * inside))


def profile_intervals(estimate: Estimate, labels: Sequence[str], level: float) -> Floats:
    """A row (low, high) for each label."""
    fits, critical, ends = RestrictedFits(estimate), critical_value(level), np.full((len(labels), 2), np.nan)
    aliased = estimate.likelihood.parameters.aliased[estimate.shown]
    for row, label in zip(ends, labels, strict=True):
        k = estimate.labels.get_loc(label)
        if aliased[k]:
            continue
        if estimate.likelihood.parameters.is_constant[estimate.shown[k]]:
            row[:] = estimate.values[k]
            continue
        if np.isnan(estimate.values[k]):  # not identified, because another parameter is on its boundary
            row[:] = estimate.bounds[k]
            continue
        profile, on_boundary = Profile(fits, label), bool(estimate.undetermined[k])
        sides = (-1, 1) if profile.link.slope(0.0) > 0 else (1, -1)
        for j, (side, limit) in enumerate(zip(sides, estimate.bounds[k], strict=True)):
            with np.errstate(all="ignore"):
                row[j] = limit if estimate.values[k] == limit else profile.end(side, critical, on_boundary)
    return ends


def profile_loglik(estimate: Estimate, values: Mapping[str, float]) -> float:
    """The supremum with these parameters held; minus infinity where they are impossible.

    It peaks at `estimate.optimum.value`, and twice the fall from there is the LR statistic, for a quasi family too.
    """
    fits = RestrictedFits(estimate)
    try:
        return _scaled_loglik(fits, fits.under(holding(estimate, dict(values))))
    except ConvergenceError as error:
        return np.nan if error.partial is not None and np.isfinite(error.partial.loglik) else -np.inf


@np.errstate(all="ignore")
def profile_curve(estimate: Estimate, label: str, values: Sequence[float] | Floats) -> Floats:
    """`profile_loglik` at each value of one parameter, each started from its neighbour."""
    profile = Profile(RestrictedFits(estimate), label)
    places = np.asarray(profile.link.forward(np.asarray(values, float)))
    logliks, near = np.full(len(places), -np.inf), {True: profile.first, False: profile.first}
    for k in np.argsort(np.abs(places - profile.maximum.t))[: np.isfinite(places).sum()]:
        above = bool(places[k] > profile.maximum.t)
        try:
            near[above] = profile.on_highest_ridge(profile.at(places[k], near[above]))
            logliks[k] = _scaled_loglik(profile.fits, near[above].optimum)
        except ConvergenceError:
            logliks[k] = profile_loglik(estimate, {label: values[k]})
    return logliks


def _scaled_loglik(fits: RestrictedFits, optimum: Optimum) -> float:
    return float(fits.estimate.optimum.value - fits.lr_statistic(optimum.value) / 2)
