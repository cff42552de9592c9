"""How a fit's maximum was found."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pandas as pd

from likreg.estimation.estimate import Estimate
from likreg.results.report import Printed, Report, significant
from likreg.solvers.objective import Tally


@dataclass(frozen=True, eq=False, repr=False)
class Convergence(Printed):
    """What `Fit.convergence` returns.

    Attributes:
        iterations: Newton's or Gauss-Newton iterations, from all starts together; 0 for a closed form.
        starts: How many starts were tried, the first included; 0 for a closed form.
        maxima: A row for each other maximum that they met, from the highest down. The columns are `below`, by how
            much its log-likelihood (with any penalty) is lower than the estimate's, and then those of `params`.
    """

    iterations: int
    starts: int
    maxima: pd.DataFrame

    @staticmethod
    def of(estimate: Estimate) -> Convergence:
        search, top = estimate.search, estimate.optimum.value
        others = () if search is None else search.others
        rows = [[top - other.value, *replace(estimate, optimum=other).values] for other in others]
        maxima = pd.DataFrame(rows, columns=["below", *estimate.labels], dtype=float)
        if search is None:
            steps = estimate.steps or Tally()
            return Convergence(steps.iterations, steps.starts, maxima)
        return Convergence(search.path.iterations, search.starts, maxima)

    def _report(self) -> Report:
        counts = f"Iterations: {self.iterations}. Starts: {self.starts}. Other maxima: {len(self.maxima)}."
        return Report((counts,) if self.maxima.empty else (counts, self.maxima.map(significant)))
