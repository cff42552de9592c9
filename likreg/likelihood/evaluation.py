"""A function's value and first two derivatives at one point."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from likreg.numerics.arrays import Floats


class Evaluation(NamedTuple):
    """A log-likelihood l at theta. The evaluations of disjoint rows add.

    Attributes:
        value: l(theta).
        score: The gradient, (size,).
        information: Minus the Hessian, (size, size).
        has_convex_row: Whether some row's log-density is known to curve upwards in a main predictor there.
    """

    value: float
    score: Floats
    information: Floats
    has_convex_row: bool = False

    @staticmethod
    def undefined(size: int) -> Evaluation:
        """At a point where the function has no value."""
        return Evaluation(np.nan, np.full(size, np.nan), np.zeros((size, size)))

    @property
    def finite(self) -> bool:
        return math.isfinite(self.value + self.information.sum() + sum(self.score.tolist()))

    def times(self, factor: float) -> Evaluation:
        return Evaluation(self.value * factor, self.score * factor, self.information * factor, self.has_convex_row)
