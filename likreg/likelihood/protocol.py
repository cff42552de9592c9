"""What the optimiser and all inference ask of a likelihood."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

from likreg.errors import FirstFew
from likreg.likelihood.parameters import ParameterMap
from likreg.numerics.arrays import Floats


class Evaluation(NamedTuple):
    """A log-likelihood with its gradient and negative Hessian. The records of disjoint rows add."""

    value: float
    score: Floats
    information: Floats

    @property
    def finite(self) -> bool:
        return math.isfinite(self.value + self.information.sum() + sum(self.score.tolist()))


class Objective(Protocol):
    """Anything that Newton's method can climb."""

    @property
    def nobs(self) -> int: ...

    @property
    def max_step(self) -> Floats:
        """The longest sensible step in each coordinate."""

    def evaluate(self, theta: Floats) -> Evaluation: ...


class Likelihood(Protocol):
    """A log-likelihood in working coordinates `theta`, which `parameters` maps to what the user sees."""

    @property
    def parameters(self) -> ParameterMap: ...

    @property
    def nobs(self) -> int: ...

    @property
    def dispersion(self) -> float:
        """The change in value that counts as one. It is 1, except for a quasi-likelihood."""

    def evaluate(self, theta: Floats) -> Evaluation: ...

    def impossible(self, theta: Floats) -> FirstFew:
        """The observations whose log-likelihood is not finite."""

    def score(self, theta: Floats) -> Floats:
        """The gradient alone, where that is cheaper."""
