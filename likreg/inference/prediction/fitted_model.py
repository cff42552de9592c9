"""The fitted model as a function of rows: its mean or any parameter, with gradients and covariances."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.design.protocol import Encoder
from likreg.errors import DataError, listing, require_choice
from likreg.estimation.estimate import Estimate
from likreg.families.combinators.censoring import as_observed
from likreg.families.family import Family
from likreg.families.links import Domain, Link
from likreg.inference.covariance.kinds import Covariance
from likreg.likelihood.regression.estimability import Aliasing, aliasings
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.predictors import Predictors
from likreg.numerics.arrays import Array, Floats

_STEP = 5e-5  # of a predictor's scale: small, yet large enough to take a difference of differences
_LEAST_STEP = 1e-12  # of |eta|, so that adding the step is not lost to rounding
_SAME = 1e-6  # the change that is left in a limit, as far out as the heaviest tails are followed
OfPredictors = Callable[[Sequence[Array]], Floats]


class Target(NamedTuple):
    """Something of the response's distribution, to predict in place of its mean.

    Attributes:
        option: The keyword that asks for it.
        function: From the number of rows and the family's arguments, its values, (n,) or (n, points).
        points: The probabilities, times or counts at which it is taken, if there are several.
        domain: Of its values.
        is_smooth: Whether it moves with the parameters, and not in jumps, so that it can have a Wald interval.
    """

    option: str
    function: Callable[[int, dict[str, Array]], Floats]
    points: tuple[Any, ...] | None
    domain: Domain
    is_smooth: bool


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that is needed to predict at new rows. It has no data, so it is cheap to save or to send to workers.

    Predictor k is eta_k = Z_k theta[span_k] + offset_k, and the family's parameter k is its inverse link.

    Attributes:
        encoder: Turns a table into `Rows`. It also has the response's label.
        predictors: The family and its K predictors.
        theta: The working coordinates as they are reported, (size,). Least squares has S for sigma.
        error_factors: What the estimator multiplies each coordinate's standard error by, (size,).
        constants: By predictor, the reported value of each parameter that has no formula. On a boundary this is the
            limit itself, which theta only approaches.
        scales: For each predictor, the standard error that one observation would give. It sizes finite differences.
        aliasings: By formula, which combinations of its columns are estimable. Formulas of full rank are left out.
        steps: Under separation, steps from theta to other points with the same likelihood, (m, size).
        columns: The names of the data's columns that the family reads, by its keyword.
        residual_variance: RSS / (n - p) in the normal model; None in any other.
        widening: sqrt(n / (n - p)) if a continuous response's spread was estimated beside p coefficients, which
            biases it low; otherwise 1.
        of_curve: In a nonlinear model, the same fit with a predictor for each of the curve's parameters.
        target: What its `quantity` is, if not the mean.
    """

    encoder: Encoder
    predictors: Predictors
    theta: Floats
    error_factors: Floats
    constants: Mapping[int, float]
    scales: tuple[float, ...]
    aliasings: Mapping[int, Aliasing]
    steps: Floats
    columns: Mapping[str, str]
    residual_variance: float | None
    widening: float
    of_curve: FittedModel | None = field(default=None, kw_only=True)
    target: Target | None = field(default=None, kw_only=True)

    @property
    def family(self) -> Family:
        return self.predictors.family

    def having(self, parameter: str | None) -> FittedModel:
        """The model that has a predictor for `parameter`, if either does."""
        if parameter is None or self.of_curve is None or self.target:
            return self
        inner, own = ([p.label for p in model.family.parameters] for model in (self.of_curve, self))
        require_choice("parameter", parameter, dict.fromkeys(inner + own))
        return self.of_curve if parameter in inner else self

    def etas(self, rows: Rows, step: Array = 0.0) -> list[Floats]:
        """Each predictor, with a value for every row, at theta or a step from it."""
        return [np.broadcast_to(np.asarray(eta), len(rows)) for eta in self.predictors.at(rows, self.theta + step)]

    def kernel_etas(self, rows: Rows) -> list[Array]:
        """`etas` as the likelihood's kernel takes them, with one number for a parameter that has no formula."""
        each = zip(self.predictors.each, self.etas(rows), strict=True)
        return [eta[0] if predictor.formula is None else eta for predictor, eta in each]

    def values(self, rows: Rows, etas: Sequence[Array]) -> dict[str, Array]:
        """The keyword arguments of the family's functions. A column that new rows lack is NaN."""
        absent = {key: np.full(len(rows), np.nan) for key in self.columns if key not in rows.columns}
        return self.family.values(etas, rows.numpy_columns | absent)

    def estimable(self, rows: Rows, only: int | None = None) -> Array:
        """Which rows have predictors (or `only` that one) that no aliased or undetermined coefficient could change."""
        known = np.ones(len(rows), dtype=bool)
        for formula, aliased in self.aliasings.items():
            if only is None or formula in self.predictors.each[only].formulas:
                known &= aliased.is_estimable(np.asarray(rows.matrices[formula].to_array()))
        each = [only] if only is not None or self.family.mean else range(len(self.predictors.each))
        for quantity in (Quantity(self, k) for k in each if len(self.steps)):
            at_theta = quantity.at(rows, self.etas(rows))
            for step in self.steps:
                known &= is_same(quantity.at(rows, self.etas(rows, step)), at_theta).reshape(len(rows), -1).all(axis=1)
        return known

    def gradient(self, function: OfPredictors, etas: Sequence[Floats]) -> Floats:
        """Central differences in each predictor, along a new first axis. A family's functions need not be JAX code."""
        gradient = []
        for k, eta in enumerate(etas):
            step = self._step(k, eta)
            up, down = ([*etas[:k], eta + sign * step, *etas[k + 1 :]] for sign in (1, -1))
            gradient.append(((function(up) - function(down)).T / (up[k] - down[k])).T)
        return np.stack(gradient)

    def slope(self, function: OfPredictors, etas: Sequence[Floats], changes: Floats) -> Floats:
        """`gradient` times each row's `changes` (K, n), from one difference, in which no predictor goes further."""
        reach = np.max([np.abs(changes[k]) / self._step(k, eta) for k, eta in enumerate(etas)], axis=0)
        moves = changes / np.where(reach > 0, reach, 1)
        up, down = ([eta + sign * move for eta, move in zip(etas, moves, strict=True)] for sign in (1, -1))
        return ((function(up) - function(down)).T * reach / 2).T

    def _step(self, k: int, eta: Floats) -> Floats:
        parameter = self.predictors.each[k].parameter
        step: Array = _STEP * (self.scales[k] if parameter.link.has_units else min(self.scales[k], 1.0))
        for limit in filter(np.isfinite, parameter.link.limits(parameter.domain)):
            step = np.minimum(step, _STEP * np.abs(eta - limit))
        return np.maximum(step, _LEAST_STEP * np.abs(eta))

    def covariances(self, rows: Rows, matrix: Floats, which: Sequence[int]) -> Floats:
        """The covariance (K, K, n) of some predictors in each row, from that of the working coordinates."""
        return self.predictors.covariances(rows, matrix, which)

    def centring(self, k: int) -> float:
        """What centring took from predictor k. Other coordinates stay out of the sum, as log S can be infinite."""
        origin = self.predictors.origin(k)
        return float(origin[origin != 0] @ self.theta[origin != 0])

    def natural_predictor(self, rows: Rows, matrix: Floats, k: int) -> tuple[Floats, Floats]:
        """Predictor k without any centring, and its variance, from the covariance of the working coordinates."""
        predictor, origin = self.predictors.each[k], self.predictors.origin(k)
        if not origin.any():
            return self.etas(rows)[k], predictor.quadratic_forms(rows, matrix[predictor.span, predictor.span])
        used = slice(predictor.span.stop)
        columns = np.pad(predictor.columns(rows), ((0, 0), (predictor.span.start, 0))) + origin[used]
        return self.etas(rows)[k] + self.centring(k), np.einsum("ij,ij->i", columns @ matrix[used, used], columns)

    # What a model with absorbed effects adds, since those are estimated and yet no part of theta

    n_effects = property(lambda self: 0)

    def under(self, covariance: Covariance) -> FittedModel:
        """For intervals and errors under this covariance of theta."""
        return self

    def averaged(self) -> FittedModel:
        """For rows of no level in particular."""
        return self

    def unseen(self, covariance: Covariance) -> Floats | None:
        """A matrix whose `covariances` are positive where `covariance` misses too much of them."""
        return covariance.unseen

    def effect_sums(self, rows: Rows, weights: Floats) -> Floats:
        """The gradient in the effects, (m, n_effects), of m sums over rows with gradients (K, n, m) in the etas."""
        return np.zeros((weights.shape[2], 0))

    def through_effects(self, sums: Floats, gradients: list[Floats]) -> tuple[Array, Array, list[Floats]]:
        """What such `sums` add to the gradient in theta and to the variance. Then `gradients`, to test for aliasing."""
        return 0.0, 0.0, gradients

    def shared_slopes(self, k: int) -> Array:
        """What the `averaged` effects add to the derivative of predictor k in theta."""
        return 0.0

    def shared_variance(self, gradient: Floats) -> Array:
        """What they add to the variance of a function with this gradient (K, ...) in the etas."""
        return 0.0

    def widened(self, errors: Floats, own: Array) -> Floats:
        """Standard errors from theta's, and from the variance that the effects add."""
        return errors

    def require_conditional(self, what: str) -> None:
        """Refuse if the response's distribution, given the predictors, is not the family's."""

    def quantity(self, parameter: str | None, purpose: str, observed: bool = False) -> Quantity:
        """The mean, or one of the family's parameters. Under censoring the mean is latent, unless `observed`."""
        parameters = self.family.parameters
        if self.target:
            if parameter is not None:
                raise DataError(f"Give parameter= or {self.target.option}=, not both.")
            return Quantity(self, None)
        if observed and parameter is not None:
            raise DataError("observed=True is about the mean of the response. Give it or parameter=, not both.")
        if observed:
            self.family.require_censoring_times("The mean of what is observed", "The latent mean does without them.")
        if observed and self.family.censoring:
            predictors = replace(self.predictors, family=as_observed(self.family))
            return Quantity(replace(self, predictors=predictors), None, observed=True)
        if parameter is not None:
            labels = [p.label for p in parameters]
            require_choice(f"parameter of {self.family.name}", parameter, labels)
            return Quantity(self, labels.index(parameter))
        others = "parameter= or observed=True" if self.family.censoring else "parameter="
        self.family.require("mean", f"{purpose}, unless you give {others},")
        latent = f"latent {self.encoder.response.label}" if self.family.censoring else None
        return Quantity(self, self.family.mean_parameter, latent)


@dataclass(frozen=True, eq=False)
class Quantity:
    """What is predicted for each row: the mean of the response, or a parameter of its family.

    Values are (n,), or (n, levels) for the mean of a categorical response. Gradients have K on a first axis.

    Attributes:
        model: The fitted model.
        predictor: The k for which the quantity is link_k^-1(eta_k); None if it is a mean that is any other function.
        latent: The name by which results say that it is the latent mean of a censored response; else None.
        observed: Whether it is the mean of a censored response as that is observed.
    """

    model: FittedModel
    predictor: int | None
    latent: str | None = None
    observed: bool = False

    @property
    def levels(self) -> tuple[Any, ...] | None:
        if self.predictor is not None:
            return None
        return self.model.target.points if self.model.target else self.model.family.levels

    @property
    def columns(self) -> tuple[str, ...]:
        """The data's columns that it reads directly, beside the predictors."""
        return self.model.family.mean_columns if self.predictor is None else ()

    @property
    def domain(self) -> Domain:
        family = self.model.family
        if self.predictor is not None:
            return family.parameters[self.predictor].domain
        if self.model.target:
            return self.model.target.domain
        if self.observed and family.censored_value:  # a bound that is a column is no limit for all rows
            ends = np.array([family.span.low, family.span.high])
            return Domain(*family.censored_value(ends, **dict.fromkeys(family.columns, ends)).tolist())
        return Domain(0.0, 1.0) if self.levels else family.span

    @property
    def link(self) -> Link:
        """The scale on which it has a Wald interval."""
        return self.domain.link if self.predictor is None else self.model.family.parameters[self.predictor].link

    def index(self, labels: Sequence[str], names: Sequence[str] | None = None) -> pd.Index:
        """These labels, each repeated for any `levels`. The two parts of such an index take the `names`."""
        if self.levels:
            return pd.MultiIndex.from_product([pd.Index(labels, dtype=str), self.levels], names=names)
        return pd.Index(labels, dtype=str, name=self.latent)

    def at(self, rows: Rows, etas: Sequence[Array]) -> Floats:
        family = self.model.family
        if self.predictor is not None:
            return np.array(self.link.inverse(etas[self.predictor] + self.model.centring(self.predictor)))
        if self.model.target:
            return self.model.target.function(len(rows), self.model.values(rows, etas))
        mean = np.asarray(family.require("mean", "A mean")(**self.model.values(rows, etas)), dtype=float)
        absent = [name for key, name in self.model.columns.items() if key not in rows.columns]
        if absent and len(rows) and np.isnan(mean).all():
            raise DataError(f"The mean of {family.name} needs the column {listing(map(repr, absent))} in the new rows.")
        return mean if mean.ndim else np.full(len(rows), mean)

    def is_at_limit(self, rows: Rows) -> Array:
        """Where separation puts it at an end of its domain, so that it has no Wald interval."""
        steps, link = self.model.steps, self.domain.link
        if not len(steps):
            return False
        here, further = (link.forward(self.at(rows, self.model.etas(rows, step))) for step in (0.0, steps[0]))
        return ~(np.abs(further - here) < np.sqrt(_SAME) * (1 + np.abs(here)))

    def gradient(self, rows: Rows, etas: Sequence[Floats]) -> Floats:
        """The derivative in each predictor, along a new first axis."""
        if self.predictor is None:
            return self.model.gradient(lambda moved: self.at(rows, moved), etas)
        gradient = np.zeros((len(etas), len(rows)))
        gradient[self.predictor] = self.link.slope(etas[self.predictor])
        return gradient

    def slope(self, rows: Rows, etas: Sequence[Floats], changes: Floats) -> Floats:
        """The derivative along each row's `changes` (K, n) in the predictors."""
        if self.predictor is None:
            return self.model.slope(lambda moved: self.at(rows, moved), etas, changes)
        return changes[self.predictor] * self.link.slope(etas[self.predictor])


def is_same(moved: Floats, at_theta: Floats) -> Array:
    """Whether one of the model's `steps` leaves a value as it was. A NaN, from 0 / 0 so far out, shows nothing."""
    return np.isclose(moved, at_theta, _SAME, _SAME) | np.isnan(moved)


def fitted_model(estimate: Estimate, purpose: str, curve_error: float | None = None) -> FittedModel:
    """The part of an estimate that predicts, or a refusal that names `purpose`."""
    model = _with_predictors(estimate, estimate.likelihood.as_regression(purpose))
    if estimate.likelihood.absorbed is not None:
        from likreg.inference.prediction.absorbed import WithAbsorbed

        return WithAbsorbed.of(estimate, model)
    if not estimate.has_curve:
        return model
    tangent = _with_predictors(estimate, estimate.tangent.as_regression(purpose))
    scales = (curve_error or _curve_error(estimate), *tangent.scales[1:])
    return replace(tangent, scales=scales, aliasings=model.aliasings, of_curve=model)


def _curve_error(estimate: Estimate) -> float:
    """One observation's error in the curve, which its own parameters' errors do not give."""
    regression, covariance = estimate.tangent.as_regression("A curve"), estimate.inverse_information
    curve = regression.predictors.of_formula(0)
    variances = regression.on(regression.sample).sum(
        estimate.theta, lambda rows, _: rows.total(curve.quadratic_forms(rows, covariance[curve.span, curve.span]))
    )
    return float(np.sqrt(variances / max(estimate.rank, 1))) or 1.0


def _with_predictors(estimate: Estimate, regression: Regression) -> FittedModel:
    theta = estimate.reported.theta
    precision = np.zeros(len(theta))
    precision[estimate.optimum.space.kept] = np.abs(estimate.optimum.information.diagonal()) / estimate.nobs
    if (smoothed := estimate.likelihood.smoothed) is not None:
        precision[smoothed.smoothness.precisions > 0] = 0
    size = regression.predictors.size
    theta, factors = theta[:size], (np.ones(len(theta)) * estimate.reported.error_factors)[:size]
    scales = tuple(float(precision[p.span].max(initial=0) or 1.0) ** -0.5 for p in regression.predictors.each)
    columns = dict(regression.family.columns) | ({"weights": "weights"} if regression.data.weighted else {})
    parameters, each = regression.parameters, regression.predictors.each
    values = dict(zip(estimate.labels.tolist(), estimate.values, strict=True)) | dict(estimate.fixed)
    places = zip(parameters.spans, parameters.rows, strict=True)
    label_at = {span.start: parameters.labels[rows.start] for span, rows in places if span.stop > span.start}
    is_biased = not regression.family.discrete and estimate.n_params > estimate.rank and estimate.df_resid > 0
    return FittedModel(
        regression.data.encoder,
        regression.predictors,
        theta,
        factors,
        {k: values[label_at[p.span.start]] for k, p in enumerate(each) if p.formula is None},
        scales,
        aliasings(regression),
        np.vstack([np.empty((0, len(theta))), *(boundary.steps[:, : len(theta)] for boundary in estimate.separations)]),
        columns,
        np.exp(2 * estimate.theta[-1]) * estimate.dispersion_ratio if estimate.is_normal else None,
        np.sqrt(estimate.nobs / estimate.df_resid) if is_biased else 1.0,
    )
