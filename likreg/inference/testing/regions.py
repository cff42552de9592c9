"""Joint likelihood regions of two parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.estimation.estimate import Estimate
from likreg.families.links import Link
from likreg.inference.testing.profile import profile_loglik
from likreg.numerics.arrays import Floats

# A contour is only drawn, so errors of a few percent in its radius do not show.
_QUADRATIC = 0.01  # a root this close to Wald's at the outer contour is taken to be linear along the ray
_NEAR = 0.02  # a root this close to its target is interpolated
_ELLIPTICAL = 0.03  # eight rays are enough for contours this close to Wald's ellipses
_FARTHEST = 5  # times the outer Wald radius; a contour that lies farther out is left open
_MAX_FITS = 12  # for each crossing


@dataclass(frozen=True, eq=False)
class JointRegion:
    """Polar coordinates about the estimate of two parameters, in which Wald's regions are circles.

    Attributes:
        estimate: The fit.
        links: For each of the two labels, the scale on which rays are straight.
        centre: Their estimates, (2,).
        errors: Their standard errors, (2,).
        correlation: Of the two estimates.
    """

    estimate: Estimate
    links: dict[str, Link]
    centre: Floats
    errors: Floats
    correlation: float

    def step(self, angle: Any, radius: Any) -> Floats:
        """The step from the estimate whose Wald statistic is radius^2."""
        return (self.errors * np.transpose(radius * np.cos([angle, angle - np.arccos(self.correlation)]))).T

    def point(self, angle: Any, radius: Any) -> list[Floats]:
        """Where `step` ends when it is taken on the links' scales, and so stays in each parameter's domain."""
        moves = zip(self.links.values(), self.centre, self.step(angle, radius), strict=True)
        return [link.inverse(link.forward(at) + step / link.slope(link.forward(at))) for link, at, step in moves]

    @np.errstate(all="ignore")
    def radii(self, targets: Floats) -> Floats:
        """Where evenly spaced rays meet the contours at which the LR statistic is targets^2, (rays, targets)."""
        found = np.array([self._ray(angle, targets) for angle in np.arange(8) * np.pi / 4])
        if np.allclose(found, targets, rtol=_ELLIPTICAL):
            return found
        return np.array([found[k // 4] if k % 4 == 0 else self._ray(k * np.pi / 16, targets) for k in range(32)])

    def _ray(self, angle: float, targets: Floats) -> Floats:
        def root(radius: float) -> float:
            held = dict(zip(self.links, map(float, self.point(angle, radius)), strict=True))
            try:
                return float(np.sqrt(2 * max(self.estimate.optimum.value - profile_loglik(self.estimate, held), 0)))
            except DataError:  # outside the parameters' joint domain
                return np.inf

        return _crossings(root, targets)


def _crossings(root: Callable[[float], float], targets: Floats) -> Floats:
    """The radii at which a rising function, which is near the identity, meets each target; NaN where it does not.

    Each value costs a restricted fit, so all targets share them, by regula falsi with a safeguard.
    """
    seen = {0.0: 0.0, targets[-1]: root(targets[-1])}
    if abs(seen[targets[-1]] / targets[-1] - 1) < _QUADRATIC:
        return targets * targets[-1] / seen[targets[-1]]
    found = np.full(len(targets), np.nan)
    for k, target in enumerate(targets):
        for _ in range(_MAX_FITS):
            low = max(radius for radius, value in seen.items() if value < target)
            high = min((radius for radius in seen if radius > low), default=None)
            if high is None:
                if low > _FARTHEST * targets[-1]:
                    found[k] = np.nan
                    break
                found[k] = low * min(2.0, (1 + _NEAR) * target / max(seen[low], 1e-9))
            elif np.isfinite(seen[high]):
                found[k] = np.interp(target, [seen[low], seen[high]], [low, high])
                if min(target - seen[low], seen[high] - target) < _NEAR * target:
                    break
                found[k] = np.clip(found[k], low + (high - low) / 10, high - (high - low) / 10)
            else:
                found[k] = (low + high) / 2
            seen[found[k]] = root(found[k])
    return found
