"""A likelihood on the surface where a smooth function of theta has one value, for that function's profile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from likreg.families.family import Family
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import truncated
from likreg.likelihood.protocol import Inequalities, Likelihood
from likreg.numerics.arrays import Floats

_NEAR = 1e-8  # of the target or of its standard error: one more Newton step then leaves only rounding
_ROUNDING = 1e-14  # a step this small, relative to theta, cannot bring it any nearer
_STEPS, _HALVINGS = 60, 40  # enough to come from a boundary, or to approach a pole from ten times as far


class Smooth(NamedTuple):
    """A function g of theta.

    Attributes:
        slope: theta -> g and its gradient, (size,).
        hessian: theta -> its Hessian, (size, size).
    """

    slope: Callable[[Floats], tuple[float, Floats]]
    hessian: Callable[[Floats], Floats]

    def solve(self, t: float, theta: Floats, way: Callable[[Floats], Floats], max_step: Floats) -> Floats | None:
        """A point with g = t, by Newton's steps from theta; None if they lead to none.

        `way` gives each step's direction, about one standard error long, from the gradient.
        """
        value, gradient = self.slope(theta)
        for _ in range(_STEPS):
            if value == t:
                return theta
            direction = way(gradient)
            rate = float(gradient @ direction)
            if not np.isfinite(step := direction * (t - value) / rate).all():
                return None
            least = _ROUNDING * np.abs(theta[direction != 0]).max()
            if abs(t - value) <= _NEAR * min(abs(t), abs(rate)) or np.abs(step).max() <= least:
                return theta + step
            step = truncated(step, max_step)
            for share in 0.5 ** np.arange(_HALVINGS):
                if abs((there := self.slope(theta + share * step))[0] - t) <= abs(value - t):
                    break
            else:
                return None
            theta, (value, gradient) = theta + share * step, there
        return None


class LevelSet(Likelihood):
    """l(x + s d), where s solves g(x + s d) = t. It is constant along d, so one coordinate of x must be held.

    Eliminating the constraint leaves an ordinary likelihood, which one run of the solver maximises.

    Attributes:
        base, function, t: l, g and t.
        origin: A point where g = t.
        direction: d, (size,), along which g changes there.
    """

    def __init__(self, base: Likelihood, function: Smooth, t: float, origin: Floats, direction: Floats) -> None:
        self.base, self.function, self.t, self.origin, self.direction = base, function, t, origin, direction
        self.parameters, self.nobs, self.dispersion = base.parameters, base.nobs, base.dispersion
        gradient = function.slope(origin)[1]
        self._normal = gradient / (gradient @ direction)

    def lifted(self, x: Floats) -> Floats | None:
        """x + s d; None if no s is found."""
        on_tangent_plane = x - self.direction * (self._normal @ (x - self.origin))
        return self.function.solve(self.t, on_tangent_plane, lambda _: self.direction, self.parameters.max_step)

    def through(self, evaluate: Callable[[Floats], Evaluation], x: Floats) -> Evaluation:
        """Any function of theta as one of x. Its curvature along the surface is that of its Lagrangian."""
        if (theta := self.lifted(x)) is None:
            return Evaluation.undefined(len(x))
        at, gradient = evaluate(theta), self.function.slope(theta)[1]
        rate = gradient @ self.direction
        jacobian = np.eye(len(x)) - np.outer(self.direction, gradient / rate)
        information = at.information + at.score @ self.direction / rate * self.function.hessian(theta)
        return at._replace(score=at.score @ jacobian, information=jacobian.T @ information @ jacobian)

    def evaluate(self, theta: Floats) -> Evaluation:
        return self.through(self.base.evaluate, theta)

    def inequalities(self) -> Inequalities | None:
        return None if (limits := self.base.inequalities()) is None else _Limits(self, limits)

    @property
    def family(self) -> Family | None:
        return self.base.family


@dataclass(frozen=True, eq=False)
class _Limits:
    """The base likelihood's `Inequalities` on the surface."""

    surface: LevelSet
    base: Inequalities

    def barrier(self, theta: Floats) -> Evaluation:
        return self.surface.through(self.base.barrier, theta)

    def shortfall(self, theta: Floats, margin: float) -> Evaluation:
        return self.surface.through(lambda at: self.base.shortfall(at, margin), theta)

    def typical_slack(self, theta: Floats) -> float:
        return self.base.typical_slack(theta)

    def active(self, before: Floats, after: Floats) -> tuple[Floats, str]:
        """They are curved in x and cannot be held one by one, so the barrier's own maximum stands."""
        first, last = self.surface.lifted(before), self.surface.lifted(after)
        rows, description = (np.empty(0), "") if first is None or last is None else self.base.active(first, last)
        return np.eye(len(after) if len(rows) else 0, len(after)), description
