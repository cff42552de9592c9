"""A likelihood plus a penalty: Firth's, a log barrier, or an augmented Lagrangian's."""

from __future__ import annotations

from abc import ABC, abstractmethod

from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.protocol import Inequalities, Likelihood, Subsample
from likreg.likelihood.wrapper import Wrapper
from likreg.numerics.arrays import Floats
from likreg.numerics.reductions import add


class Penalty(ABC):
    """A term that is added to a log-likelihood. It holds no data, so it serves any sample or replicate."""

    @abstractmethod
    def evaluate(self, base: Likelihood, theta: Floats) -> Evaluation:
        """The term, with its gradient and negative Hessian."""

    def gradient(self, base: Likelihood, theta: Floats) -> Floats:
        """The gradient alone, where that is cheaper."""
        return self.evaluate(base, theta).score


class Penalised(Wrapper):
    """base(theta) + penalty(theta). The observations and the solvers' hooks are those of `base`.

    It has no conditions for separation, since a penalty may keep the estimate finite, and no batched evaluation.
    """

    def __init__(self, base: Likelihood, penalty: Penalty) -> None:
        self.base, self.penalty = base, penalty
        self.parameters, self.nobs, self.dispersion = base.parameters, base.nobs, base.dispersion

    def evaluate(self, theta: Floats) -> Evaluation:
        penalty = self.penalty.evaluate(self.base, theta)
        return Evaluation(*add(self.base.evaluate(theta), penalty)) if penalty.finite else penalty

    def score(self, theta: Floats) -> Floats:
        return self.base.score(theta) + self.penalty.gradient(self.base, theta)

    def pointwise(self, theta: Floats) -> Floats:
        return self.base.pointwise(theta)

    def with_counts(self, counts: Floats) -> Penalised:
        return Penalised(self.base.with_counts(counts), self.penalty)

    def with_response(self, y: Floats) -> Penalised:
        return Penalised(self.base.with_response(y), self.penalty)

    def start(self) -> Floats | None:
        return self.base.start()

    def subsample(self) -> Subsample | None:
        if (sample := self.base.subsample()) is None:
            return None
        return sample._replace(likelihood=Penalised(sample.likelihood, self.penalty), information_is_cheap=False)

    def random_rows(self, size: int, seed: int) -> Likelihood | None:
        return self.base.random_rows(size, seed)

    def central_rows(self) -> Likelihood | None:
        return self.base.central_rows()

    def inequalities(self) -> Inequalities | None:
        return self.base.inequalities()
