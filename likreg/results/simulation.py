"""Simulation and the bootstrap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from likreg.numerics.arrays import Floats
from likreg.results.base import Result

if TYPE_CHECKING:
    from likreg.results.bootstrap import Bootstrap


class SimulationMembers(Result):
    def simulate(self, reps: int = 1, seed: Any = None) -> Floats:
        """Responses drawn from the fitted model, shape (reps, nobs). Levels are coded 0, 1, ...

        >>> lr.fit("Cards ~ Age", lr.datasets.credit(), family="poisson").simulate(3, seed=1).shape
        (3, 400)
        """
        from likreg.resampling.draws import simulate

        return simulate(self._estimate, reps, seed)

    def bootstrap(self, reps: int = 2000, kind: str = "pairs", by: Any = None, seed: Any = None) -> Bootstrap:
        """Refit to replicates of the data: "pairs" of rows, or "parametric", "residual" or "wild" responses.

        `by`, a column's name or an array, makes the pairs and wild bootstraps draw whole clusters.

        >>> boot = lr.ols("Balance ~ Limit", lr.datasets.credit()).bootstrap(2000, seed=1)
        >>> boot.params.shape, boot.failed, float(boot.se["Limit"].round(3))
        ((2000, 3), 0, 0.005)
        """
        from likreg.resampling.bootstrap import bootstrap
        from likreg.results.bootstrap import Bootstrap

        return Bootstrap(kind, *bootstrap(self._estimate, reps, kind, by, seed))
