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


class Point(NamedTuple):
    """The profile at `t`, with its slope (NaN if unknown) and how the maximiser moves with `t`."""

    t: float
    optimum: Optimum
    slope: float
    tangent: Floats


class Profile:
    """One parameter's profile, as a function of `t`: the parameter on its link's scale."""

    def __init__(self, fits: RestrictedFits, label: str) -> None:
        estimate, parameters = fits.estimate, fits.likelihood.parameters
        self.fits, self.label, self.position = fits, label, parameters.position(label)
        segment = parameters.locate(self.position)[0]
        self.link = segment.link if isinstance(segment, Linked) else Domain(*segment.bounds).link
        natural = parameters.natural(estimate.theta)[self.position]
        with np.errstate(all="ignore"):
            pin = parameters.pin(self.position, natural)
            self.row = None if pin is None else pin[0]  # t = row @ theta
            t = np.clip(self.link.forward(natural), -1e300, 1e300) if pin is None else pin[0] @ estimate.theta
            t = np.clip(t, -40, 40) if pin is None and self.link.name != "identity" else t
            row = parameters.jacobian(estimate.theta)[self.position] / self.link.slope(t) if pin is None else pin[0]
            leaning = estimate.inverse_information @ row
        variance = float(np.nan_to_num(row @ leaning))
        self.error = np.sqrt(variance * fits.dispersion)
        curved = segment.has_boundary and (pin is not None or self.link.name != "identity")
        self.max_step = MAX_LINK_STEP * (1 if pin is None else np.abs(row).max()) if curved else np.inf
        self.top = Point(float(t), estimate.optimum, 0.0, leaning / variance if variance else np.zeros(len(row)))

    def at(self, t: float, near: Point) -> Point:
        """Start from a point nearby, and along its tangent."""
        fits, likelihood, last = self.fits, self.fits.likelihood, near.optimum
        if self.row is None:
            held = holding(fits.estimate, {self.label: float(self.link.inverse(t))})
            return Point(t, fits.under(held, last), np.nan, near.tangent)
        space, max_step = fits.estimate.space.where(self.row, np.array([t])), likelihood.parameters.max_step
        start = off_boundaries(likelihood, last.theta, last.boundaries)
        start = space.embed((start + np.clip(near.tangent * (t - near.t), -max_step, max_step))[space.kept])
        if not last.boundaries and (polished := polish(likelihood, start, space)) is not None:
            return self._point(t, *polished, space)
        optimum = maximise(likelihood, start, space, supremum=True)
        if not optimum.boundaries:
            return self._point(t, optimum.theta, optimum.value, likelihood.evaluate(optimum.theta), space)
        return Point(t, optimum, np.nan, near.tangent)

    def _point(self, t: float, theta: Floats, value: float, at: Evaluation, space: Subspace) -> Point:
        """The slope is the constraint's Lagrange multiplier."""
        assert self.row is not None
        basis = self.fits.estimate.space.basis
        across = basis @ (self.row @ basis)
        tangent = across / (self.row @ across)
        free = space.reduce(at._replace(score=-at.information @ tangent))
        if space.size:
            tangent = tangent + space.basis @ Quadratic(theta[space.kept], free).newton
        return Point(t, Optimum(theta, value, free.information, space), float(at.score @ tangent), tangent)

    def _better(self, point: Point, side: int) -> str:
        """News of a higher maximum. A profile that rises again is climbed, as the next step could jump its top."""
        fits, best = self.fits, point.optimum
        if side * point.slope * self.error > 1e-3 * fits.dispersion or fits.better(best.theta, best.value):
            with contextlib.suppress(ConvergenceError):
                best = maximise(fits.likelihood, best.theta, fits.estimate.space)
        return fits.better(best.theta, best.value)

    def end(self, side: int, critical: float, from_edge: bool) -> float:
        """Where the signed root reaches `critical`, by Newton's method inside a bracket; the limit if it never does."""
        fits, top = self.fits, self.top
        inside, outside, failed = 0.0, np.inf, False  # distances from the estimate
        near, previous, flat = top, (0.0, 0.0), 0
        unit = min(self.error, self.max_step) if self.error and not from_edge else min(self.max_step, 1.0 + abs(top.t))
        distance = min(critical * unit, self.max_step)
        for _ in range(100):
            try:
                point = self.at(top.t + side * distance, near)
            except ConvergenceError as error:
                if distance - inside < 1e-7 * unit:
                    failed = error.partial is None or np.isfinite(error.partial.loglik)
                    break
                distance = (inside + distance) / 2  # it may only have been too long a step
                continue
            if message := self._better(point, side):
                warn(f"The profile of {self.label} has no {'upper' if side > 0 else 'lower'} end. {message}")
                return np.nan
            root = np.sqrt(max(fits.lr_statistic(point.optimum.value), 0))
            exact = not np.isnan(point.slope)
            rate = -side * point.slope / fits.dispersion / root
            step = (critical - root) / (rate if exact else (root - previous[1]) / np.float64(distance - previous[0]))
            if abs(critical - root) < (3e-4 if exact else 1e-6) and abs(step) < 1e-2 * unit:
                return float(self.link.inverse(top.t + side * (distance + step)))
            if root < critical:
                flat = flat + 1 if abs(root - previous[1]) < 1e-8 and not from_edge else 0
                inside, near = distance, point
            else:
                outside, near = distance, point if root < 1.5 * critical else near
            previous = distance, root
            if outside < np.inf:
                if outside - inside < 1e-9 * unit:
                    break
                distance = distance + step if inside < distance + step < outside else (inside + outside) / 2
            elif flat > 1 or distance > min(20 * self.max_step, 1e9 * unit):
                return float(self.link.inverse(side * np.inf))
            else:
                distance += min(
                    step if step > 0 else np.inf, self.max_step, distance if distance < 30 * unit else 9 * distance
                )
        else:
            failed = True
        if failed:
            value = self.link.inverse(top.t + side * inside)
            warn(f"The profile of {self.label} could not be followed beyond {value:.6g}, so that end is unknown.")
        return np.nan if failed else float(self.link.inverse(top.t + side * inside))


def profile_intervals(estimate: Estimate, labels: Sequence[str], level: float) -> Floats:
    """A row (low, high) for each label."""
    fits, critical, ends = RestrictedFits(estimate), critical_value(level), np.full((len(labels), 2), np.nan)
    aliased = estimate.likelihood.parameters.aliased[estimate.shown]
    for row, label in zip(ends, labels, strict=True):
        k = estimate.labels.get_loc(label)
        if aliased[k]:
            continue
        if np.isnan(estimate.values[k]):  # on a boundary, where it has no say
            row[:] = estimate.bounds[k]
            continue
        profile, on_edge = Profile(fits, label), bool(estimate.undetermined[k])
        sides = (-1, 1) if profile.link.slope(0.0) > 0 else (1, -1)
        for j, (side, limit) in enumerate(zip(sides, estimate.bounds[k], strict=True)):
            with np.errstate(all="ignore"):
                row[j] = limit if estimate.values[k] == limit else profile.end(side, critical, on_edge)
    return ends


def profile_loglik(estimate: Estimate, values: Mapping[str, float]) -> float:
    """The supremum with these parameters held; minus infinity where they are impossible.

    Its top is `estimate.optimum.value`, and twice the fall from there is the LR statistic, for a quasi family too.
    """
    fits = RestrictedFits(estimate)
    try:
        return _height(fits, fits.under(holding(estimate, dict(values))))
    except ConvergenceError as error:
        return _after(error)


@np.errstate(all="ignore")
def profile_curve(estimate: Estimate, label: str, values: Sequence[float] | Floats) -> Floats:
    """`profile_loglik` at each value of one parameter, each started from its neighbour."""
    profile = Profile(RestrictedFits(estimate), label)
    places = np.asarray(profile.link.forward(np.asarray(values, float)))
    heights, near = np.full(len(places), -np.inf), {True: profile.top, False: profile.top}
    for k in np.argsort(np.abs(places - profile.top.t))[: np.isfinite(places).sum()]:
        above = bool(places[k] > profile.top.t)
        try:
            near[above] = profile.at(places[k], near[above])
            heights[k] = _height(profile.fits, near[above].optimum)
        except ConvergenceError:
            heights[k] = profile_loglik(estimate, {label: values[k]})
    return heights


def _height(fits: RestrictedFits, optimum: Optimum) -> float:
    return float(fits.estimate.optimum.value - fits.lr_statistic(optimum.value) / 2)


def _after(error: ConvergenceError) -> float:
    return np.nan if error.partial is not None and np.isfinite(error.partial.loglik) else -np.inf
