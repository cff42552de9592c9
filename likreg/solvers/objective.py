"""What the solvers maximise, and their record of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.numerics.progress import count_step


@dataclass(eq=False)
class Path:
    """What the solvers have met on one objective.

    Attributes:
        iterations: Newton steps, from all starts.
        has_convex_row: Whether some iterate had one: see `Evaluation`.
        is_concave: Whether no iterate had negative curvature.
    """

    iterations: int = 0
    has_convex_row: bool = False
    is_concave: bool = True


@dataclass
class Tally:
    """How many steps and descents a search took."""

    iterations: int = 0
    starts: int = 0


@dataclass(frozen=True, eq=False)
class Restricted:
    """What the solvers maximise: f(free) = l(space.embed(free)) / dispersion.

    Attributes:
        likelihood: l, and its dispersion.
        space: The subspace. Every argument and result of a method is in its free coordinates.
        path: The solvers' record, which copies made by `replace` share.
    """

    likelihood: Likelihood
    space: Subspace
    path: Path = field(default_factory=Path)

    @property
    def nobs(self) -> int:
        return self.likelihood.nobs

    @cached_property
    def max_step(self) -> Floats:
        return self.likelihood.parameters.max_step[self.space.kept]

    def evaluate(self, theta: Floats) -> Evaluation:
        count_step()
        return self.reduce(self.likelihood.evaluate(self.space.embed(theta)))

    def reduce(self, full: Evaluation) -> Evaluation:
        at, dispersion = self.space.reduce(full), self.likelihood.dispersion
        return at if dispersion == 1 else at.times(1 / dispersion)

    def score(self, theta: Floats) -> Floats:
        count_step()
        return self.likelihood.score(self.space.embed(theta)) @ self.space.basis / self.likelihood.dispersion
