"""The one result type."""

from __future__ import annotations

from dataclasses import dataclass

from likreg.results.diagnostics import DiagnosticMembers
from likreg.results.interop import InteropMembers
from likreg.results.linear import LinearMembers
from likreg.results.plotting import PlottingMembers
from likreg.results.prediction import PredictionMembers
from likreg.results.report import Report
from likreg.results.simulation import SimulationMembers
from likreg.results.summary import summarise
from likreg.results.testing import TestingMembers


@dataclass(frozen=True, eq=False, repr=False)
class Fit(
    TestingMembers,
    DiagnosticMembers,
    PredictionMembers,
    PlottingMembers,
    SimulationMembers,
    LinearMembers,
    InteropMembers,
):
    """What `fit`, `ols` and `mle` return. It is immutable, and offers all that its likelihood can support."""

    def summary(self) -> Report:
        """Text like R's, which renders as HTML in a notebook.

        >>> print(lr.fit("Balance ~ Limit + Student", lr.datasets.credit()).summary())
        Maximum likelihood: normal family, identity link
        ...
        Residual standard error: 199.7 on 397 degrees of freedom
        ...
        """
        return summarise(self)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
