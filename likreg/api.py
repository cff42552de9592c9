"""The calls that make a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sized
from dataclasses import replace
from typing import Any

import scipy.special  # noqa: F401  (from deep in our own imports it loads 0.1 s slower, as CPython's stack thrashes)

from likreg.errors import DataError, noting
from likreg.estimation.choice import chosen
from likreg.estimation.estimators import LeastSquares, MaximumLikelihood
from likreg.estimation.nonlinear import NonlinearLeastSquares
from likreg.estimation.options import by_label, moved_to, require_options
from likreg.families import Family, resolve
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.build import model_of
from likreg.likelihood.regression.curves import start_of
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.user_defined.layout import layout_of
from likreg.numerics.arrays import Floats
from likreg.numerics.checksums import operation
from likreg.numerics.progress import counting_steps
from likreg.results.fit import Fit
from likreg.results.ml_against_ols import MleVsOls
from likreg.results.spellings import advising
from likreg.results.update import Call, updatable

_SAME_MAXIMUM = 1e-6  # of the log-likelihood


@advising
@counting_steps
@updatable
@operation
def fit(
    formula: Any,
    data: Any,
    family: str | Family = "normal",
    *,
    link: str | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    fixed: Mapping[str, float] | None = None,
    start: Mapping[str, float] | None = None,
    starts: int = 0,
    firth: bool = False,
    reml: bool | None = None,
    nodes: int | None = None,
    device: Any = None,
) -> Fit:
    """Fit a regression by maximum likelihood, from a formula and a table or from a design matrix and a response.

    Args:
        formula: As in R, or a design matrix. In a list, later formulas model other parameters, as in "sigma ~ z".
            Factors after a bar, as in "y ~ x | firm + year", are absorbed.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns. With a design matrix, the response.
        family: A name, such as "binomial", or a `Family`.
        link: The main parameter's link; by default, the family's.
        weights: Precision weights or a binomial's trials, as a column's name or an array.
        freq_weights: How often each row is repeated, as a column's name or an array.
        sampling_weights: A survey's weights, likewise. Their scale changes nothing, and the errors are a sandwich's.
        fixed: Values at which to hold parameters, by label.
        start: Starting values, by label. Names that the main formula uses, and are not columns, make it nonlinear.
        starts: How many seeded random starts to try, beyond those that the likelihood's shape calls for.
        firth: Penalise a binomial or Poisson likelihood by Jeffreys's prior (Firth, 1993), for finite estimates.
        reml: Integrate out the main coefficients (REML). By default, linear mixed models and those with smooths do.
        nodes: Of the quadrature over random effects. By default, as many as accuracy needs; 1 is Laplace's method.
        device: A JAX device, or a name such as "gpu", to hold the rows.

    >>> lr.fit("default ~ balance", lr.datasets.default(), family="binomial").coef.round(4)
    Intercept   -10.6513
    balance       0.0055
    dtype: float64
    """
    family, any_fixed = resolve(family).with_link(link), isinstance(fixed, Sized) and len(fixed) > 0
    require_options(reml, nodes)
    likelihood = model_of(
        formula,
        data,
        family,
        weights,
        freq_weights,
        sampling_weights=sampling_weights,
        device=device,
        any_fixed=any_fixed,
        start=start,
        fixed=fixed,
    )
    if likelihood.data.curve and link is not None and family.parameters[0].link.name != "identity":
        raise DataError(
            f"A nonlinear formula gives {family.parameters[0].label} itself, so it takes no link. Write the inverse "
            "link in the formula, as in exp(...) or plogis(...)."
        )
    with noting(likelihood.data.dropped):
        estimator, model = chosen(likelihood, firth, starts, reml, nodes, device is not None, fixed)
        estimate = estimator.fit(model, _started(model, model.start(), start), fixed)
        if model.absorbed is not None:
            from likreg.likelihood.absorbed.build import warn_of_bias

            warn_of_bias(model.absorbed, estimate.fixed)
        return Fit(estimate)


@advising
@counting_steps
@updatable
@operation
def ols(
    formula: Any,
    data: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    start: Mapping[str, float] | None = None,
) -> Fit:
    """Fit by least squares, in closed form if the model is linear. Its `params["sigma"]` is S = sqrt(RSS / (n - p)).

    Args:
        formula: A formula, or a design matrix. Later formulas in a list model a nonlinear one's parameters.
        data: A table or, with a design matrix, the response.
        weights: Precision weights, as a column's name or an array.
        freq_weights: How often each row is repeated, as a column's name or an array.
        sampling_weights: A survey's weights, likewise. Their scale changes nothing, and the errors are a sandwich's.
        start: A starting value for each parameter of a nonlinear formula, by name.

    >>> print(round(lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).r2, 4))
    0.8123
    """
    return _least_squares(_normal_model(formula, data, weights, freq_weights, start, sampling_weights), start)


@advising
@counting_steps
def mle(
    loglik: Callable[[dict[str, Any], Any], Any],
    start: Mapping[str, Any],
    data: Any = None,
    *,
    constraints: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    starts: int = 0,
) -> Fit:
    """Maximise any log-likelihood.

    Args:
        loglik: `loglik(params, data)`, written with `jax.numpy`, which returns a value for each observation.
        start: Each parameter's starting value, which also gives its name and shape, and a Series its labels.
        data: What `loglik` is given as its second argument.
        constraints: Domains, by name: "real", "positive", "unit", (low, high), "simplex" or "ordered" (by row),
            "covariance" or "correlation".
        fixed: Values at which to hold parameters, by name or label.
        starts: How many seeded random starts to try, beyond those that the likelihood's shape calls for.

    >>> counts = [5, 0, 1, 1, 0, 3, 2, 3, 4, 1]
    >>> lr.mle(lambda p, y: lr.dist.poisson.logpdf(y, p["rate"]), {"rate": 1.0}, counts,
    ...        constraints={"rate": "positive"}).params.round(6)
    rate    2.0
    dtype: float64
    """
    from likreg.likelihood.user_defined.model import user_defined

    layout, theta = layout_of(start, constraints or {})
    likelihood = user_defined(loglik, layout, data)
    return Fit(MaximumLikelihood(starts).fit(likelihood, theta, fixed))


@advising
@counting_steps
@operation
def mle_vs_ols(
    formula: Any, data: Any, *, weights: Any = None, freq_weights: Any = None, start: Mapping[str, float] | None = None
) -> MleVsOls:
    """Fit a normal model twice: by Newton's method on the likelihood, and by least squares (QR or Gauss-Newton).

    Args:
        formula: A formula, or a design matrix. Later formulas in a list model a nonlinear one's parameters.
        data: A table or, with a design matrix, the response.
        weights: Precision weights, as a column's name or an array.
        freq_weights: How often each row is repeated, as a column's name or an array.
        start: A starting value for each parameter of a nonlinear formula, by name.

    >>> report = lr.mle_vs_ols("Balance ~ Limit + Student", lr.datasets.credit())
    >>> print(round(report.sigma2_mle / report.s2, 6))
    0.9925
    """
    likelihood = _normal_model(formula, data, weights, freq_weights, start)
    ml = Fit(MaximumLikelihood().fit(likelihood, _started(likelihood, likelihood.start(), start)))
    ls = _least_squares(likelihood, start)
    if likelihood.data.curve and ls.loglik < ml.loglik - _SAME_MAXIMUM:  # least squares met only a local minimum
        ls = _least_squares(likelihood, ml.coef.dropna())
    options = {"weights": weights, "freq_weights": freq_weights, "start": start}
    return MleVsOls(replace(ml, _call=Call.of("fit", options)), replace(ls, _call=Call.of("ols", options)))


def _normal_model(
    formula: Any, data: Any, weights: Any, freq_weights: Any, start: Any, sampling: Any = None
) -> Regression:
    likelihood = model_of(
        formula, data, resolve("normal"), weights, freq_weights, sampling_weights=sampling, start=start
    )
    if likelihood.data.encoder.grouped:
        raise DataError("Least squares has no random effects. For a linear mixed model, use lr.fit.")
    if any(design.smooths for design in likelihood.data.designs):
        raise DataError("Least squares has no penalty. For s() or ridge(), use lr.fit.")
    if likelihood.family.ends:
        raise DataError("Least squares cannot allow for censoring. Use lr.fit, with a family such as 'lognormal'.")
    if likelihood.predictors.each[-1].formula is not None:
        raise DataError("Least squares takes one formula for the mean. To model sigma, use lr.fit.")
    return likelihood


def _least_squares(likelihood: Regression, start: Any) -> Fit:
    with noting(likelihood.data.dropped):
        if likelihood.data.curve:
            return Fit(NonlinearLeastSquares().fit(likelihood, _started(likelihood, start_of(likelihood), start)))
        by_label(likelihood.parameters, start, "start")  # the closed form needs none, but a wrong label is an error
        if likelihood.absorbed is not None:
            from likreg.estimation.absorbed import WithinLeastSquares

            return Fit(WithinLeastSquares().fit(likelihood))
        return Fit(LeastSquares().fit(likelihood))


def _started(likelihood: Likelihood, theta: Floats, start: Any) -> Floats:
    """`theta`, moved to the values of `start`. It already has those of a nonlinear formula's own parameters."""
    if curve := likelihood.as_regression("A start").data.curve:
        start = {label: value for label, value in start.items() if label not in curve.names} or None
    parameters = likelihood.parameters
    return theta if start is None else moved_to(parameters, theta, by_label(parameters, start, "start"))
