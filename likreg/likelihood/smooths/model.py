"""A regression with smooths, and perhaps random effects, as inference sees it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from likreg.design.contrasts import Smooth
from likreg.errors import DataError, NoExpectation
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.latent.build import mixed_model
from likreg.likelihood.latent.model import Mixed
from likreg.likelihood.protocol import Description, Draw
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.normal import is_linear
from likreg.likelihood.regression.predictors import Linear, Predictors
from likreg.likelihood.wrapper import Wrapper
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import triangular_inverse


class Located(NamedTuple):
    """A smooth of one predictor, which is number k among the family's."""

    label: str
    smooth: Smooth
    k: int
    predictor: Linear

    @property
    def span(self) -> slice:
        """The working coordinates of its penalised coefficients, which are those very coefficients."""
        shift, own = self.predictor.span.stop - len(self.predictor.transform), self.smooth.penalised
        return slice(own.start + shift, own.stop + shift)

    @property
    def columns(self) -> Array:
        """Its columns of the design, but for a free one that other terms have already."""
        return np.r_[[j for j in self.smooth.free if self.predictor.kept[j]], self.smooth.penalised].astype(np.intp)

    @property
    def n_free(self) -> int:
        return len(self.columns) - (self.span.stop - self.span.start)

    def gram(self, information: Floats) -> Floats:
        """X'WX of its `columns`, from an information in the working coordinates."""
        kept, span = self.predictor.kept, self.predictor.span
        own = triangular_inverse(self.predictor.transform[kept])[:, np.cumsum(kept)[self.columns] - 1]
        return own.T @ information[span, span] @ own

    def posterior(self, theta: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """The coefficients of its `columns`, and their covariance."""
        transform, span = self.predictor.transform[self.columns], self.predictor.span
        return transform @ theta[span], transform @ covariance[span, span] @ transform.T


def located(predictors: Predictors, designs: Any) -> list[Located]:
    """All smooths, in the formulas' order."""
    found = []
    for predictor in sorted(predictors.linear, key=lambda predictor: predictor.formula):
        prefix, k = predictors.prefix(predictor), predictors.each.index(predictor)
        found += [Located(prefix + each.label, each, k, predictor) for each in designs[predictor.formula].smooths]
    return found


class Smoothness(NamedTuple):
    """What the choice of smoothness gave.

    Attributes:
        precisions: Those of the prior, for each working coordinate. It is zero where there is no penalty.
        shares: For each smooth, the block of F = V I that says how much of its penalised coefficients is kept.
        squared_shares: For each smooth, the trace of that block of FF.
        loglik: Without the penalty, at the estimate. Any random effects are integrated out.
        grams: For each smooth, X'WX of its columns, which measures a curve by its values in the data.
    """

    precisions: Floats
    shares: tuple[Floats, ...]
    squared_shares: Floats
    loglik: float
    grams: tuple[Floats, ...]


@dataclass(frozen=True, eq=False)
class Smoothed(Wrapper):
    """The model `base`, in which each smooth's penalised coefficients are independent normals of one variance.

    Those coefficients stay in theta, without labels for users. An estimate has their mode, and its covariance is that
    of their posterior (Wahba, 1983; Wood, 2011), so predictions and their errors need nothing more.

    Attributes:
        base: The likelihood without that prior: a regression, or one with random effects under ML.
        reml: Whether the coefficients without a penalty are integrated out too.
        fitted: What an estimator chose; None until then.
    """

    base: Regression | Mixed
    reml: bool
    fitted: Smoothness | None = None

    def __post_init__(self) -> None:
        vars(self).update(nobs=self.base.nobs, parameters=self.base.parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return Smoothed, (self.base, self.reml, self.fitted)

    @property
    def regression(self) -> Regression:
        return self.base.as_regression("A smooth")

    @cached_property
    def each(self) -> list[Located]:
        return located(self.regression.predictors, self.regression.data.designs)

    @property
    def smoothness(self) -> Smoothness:
        assert self.fitted is not None
        return self.fitted

    @property
    def edf(self) -> Floats:
        """Each smooth's effective degrees of freedom."""
        return np.add([each.n_free for each in self.each], list(map(np.trace, self.smoothness.shares)))

    def shrinkage(self, size: int) -> float:
        """The degrees of freedom that the penalties take from the first `size` working coordinates."""
        pairs = zip(self.each, self.smoothness.shares, strict=True)
        return float(sum(len(own) - np.trace(own) for each, own in pairs if each.span.start < size))

    @property
    def is_linear(self) -> bool:
        """Whether it is the normal linear model but for the penalty, so that its integral is exact."""
        return is_linear(self.regression)

    def has_dispersion(self, fixed: Collection[str]) -> bool:
        """Whether it is a GLM but for the penalty, and its one dispersion is estimated."""
        family = self.regression.family
        return self.regression.is_glm and (family.quasi or family.dispersion not in (None, *fixed))

    def main_information(self, theta: Floats) -> Floats | None:
        if (own := self.base.main_information(theta)) is None:
            return None
        return own + np.diag(self.smoothness.precisions[: len(own)])

    def evaluate(self, theta: Floats) -> Evaluation:
        self.require_unpenalised()
        return self.base.evaluate(theta)

    def expected_information(self, theta: Floats) -> Floats:
        raise NoExpectation("The expected information is not given with smooths. Use 'default' or a sandwich.")

    # The same model on other data

    def with_counts(self, counts: Floats) -> Smoothed:
        return Smoothed(self.base.with_counts(counts), self.reml)

    def with_response(self, y: Floats) -> Smoothed:
        return Smoothed(self.base.with_response(y), self.reml)

    def with_data(self, data: Any) -> Smoothed:
        return Smoothed(self.base.with_data(data), self.reml)

    def ungrouped(self) -> Smoothed:
        return replace(self, base=self.base.ungrouped())

    def sampler(self, theta: Floats) -> Draw:
        return self.base.sampler(theta)

    def straight(self, space: Subspace) -> Subspace:
        """The part of `space` in which every penalised coefficient is zero."""
        penalised = np.r_[tuple(each.span for each in self.each)]
        return space.where(np.eye(len(space.origin))[penalised], np.zeros(len(penalised)))

    def identifies(self, space: Subspace) -> bool:
        return self.base.identifies(self.straight(space))

    def start(self) -> Floats:
        return self.base.start()

    # The model's structure

    @property
    def latent(self) -> Mixed | None:
        return self.base.latent

    @property
    def smoothed(self) -> Smoothed:
        return self

    def describe(self) -> Description:
        described = self.base.describe()
        return described._replace(is_restricted=self.reml, integration="Laplace's approximation" * (not self.is_linear))


def smoothed_model(regression: Regression, reml: Any, nodes: Any) -> Smoothed:
    """The likelihood for the options `reml` and `nodes` of `fit`."""
    family = regression.family
    if regression.kinks is not None:
        raise DataError(f"s() and ridge() need a smooth density, and {family.name} has a kink. Use ns(x, df).")
    if regression.data.curve:
        raise DataError("s() and ridge() do not work with a nonlinear formula. Use ns(x, df).")
    if nodes not in (None, 1):
        raise DataError("A model with smooths is integrated by Laplace's approximation, so leave nodes= out.")
    base = mixed_model(regression, False, 1) if regression.data.encoder.grouped else regression
    return Smoothed(base, reml is None or bool(reml))
