"""What a penalty, random effects and smooths all leave as it is in the likelihood that they wrap."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from likreg.design.block import Rows
from likreg.errors import FirstFew
from likreg.families.family import Family
from likreg.likelihood.observations import ClusterLabels, Scores
from likreg.likelihood.protocol import Likelihood, ModelTerm
from likreg.numerics.arrays import Array, Floats

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression


class Wrapper(Likelihood):
    """A likelihood whose observations and formulas are those of another, `base`."""

    base: Likelihood

    def rows(self) -> Rows:
        return self.base.rows()

    def row_scores(self, theta: Floats) -> Floats:
        return self.base.row_scores(theta)

    def scores(self, theta: Floats) -> Scores:
        return self.base.scores(theta)

    def impossible(self, theta: Floats) -> FirstFew:
        return self.base.impossible(theta)

    def unit(self) -> str | None:
        return self.base.unit()

    def cluster_labels(self, by: Any) -> ClusterLabels:
        return self.base.cluster_labels(by)

    def support(self) -> tuple[Callable[[Floats], Array], str]:
        return self.base.support()

    @property
    def family(self) -> Family | None:
        return self.base.family

    def as_regression(self, purpose: str) -> Regression:
        return self.base.as_regression(purpose)

    def terms(self) -> dict[str, ModelTerm]:
        return self.base.terms()

    def without_terms(self, labels: Collection[str], averaged: bool = False) -> Floats:
        return self.base.without_terms(labels, averaged)
