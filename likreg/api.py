"""The calls that make a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sized
from typing import Any

from likreg.errors import DataError
from likreg.estimation.estimators import Firth, LeastSquares, MaximumLikelihood
from likreg.estimation.options import by_label, with_values
from likreg.families import Family, resolve
from likreg.likelihood.regression.build import model_of
from likreg.likelihood.regression.model import Regression
from likreg.results.fit import Fit
from likreg.results.ml_against_ols import MleVsOls


def fit(
    formula: Any,
    data: Any,
    family: str | Family = "normal",
    *,
    link: str | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    fixed: Mapping[str, float] | None = None,
    start: Mapping[str, float] | None = None,
    firth: bool = False,
    device: Any = None,
) -> Fit:
    """Fit a regression by maximum likelihood, from a formula and a table or from a design matrix and a response.

    In a list of formulas, the later ones model other parameters, as in `"sigma ~ z"`. `weights` are precision weights
    and `freq_weights` repeat rows. `fixed` and `start` map labels to values.

    >>> lr.fit("default ~ balance", lr.datasets.default(), family="binomial").coef.round(4)
    Intercept   -10.6513
    balance       0.0055
    dtype: float64
    """
    family, any_fixed = resolve(family).with_link(link), isinstance(fixed, Sized) and len(fixed) > 0
    likelihood = model_of(formula, data, family, weights, freq_weights, device=device, any_fixed=any_fixed)
    theta, parameters = likelihood.start(), likelihood.parameters
    if start is not None:
        theta = with_values(parameters, theta, by_label(parameters, start, "start"))
    return Fit((Firth() if firth else MaximumLikelihood()).fit(likelihood, theta, fixed))


def ols(formula: Any, data: Any, *, weights: Any = None, freq_weights: Any = None) -> Fit:
    """Fit a linear model by least squares, in closed form. Its `params["sigma"]` is S.

    >>> print(round(lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).r2, 4))
    0.8123
    """
    return Fit(LeastSquares().fit(_linear_model(formula, data, weights, freq_weights)))


def mle(
    loglik: Callable[[dict[str, Any], Any], Any],
    start: Mapping[str, Any],
    data: Any = None,
    *,
    constraints: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
) -> Fit:
    """Maximise any `loglik(params, data)` that is written with `jax.numpy` and returns a value per observation.

    `start` gives each parameter's name and shape. `constraints` gives domains: "real", "positive", "unit",
    (low, high), "simplex" or "ordered".

    >>> counts = [5, 0, 1, 1, 0, 3, 2, 3, 4, 1]
    >>> lr.mle(lambda p, y: lr.dist.poisson.logpdf(y, p["rate"]), {"rate": 1.0}, counts,
    ...        constraints={"rate": "positive"}).params.round(6)
    rate    2.0
    dtype: float64
    """
    from likreg.likelihood.user_defined import layout_of, user_defined

    layout, natural = layout_of(start, constraints or {})
    likelihood = user_defined(loglik, layout, data)
    return Fit(MaximumLikelihood().fit(likelihood, likelihood.parameters.working(natural), fixed))


def mle_vs_ols(formula: Any, data: Any, *, weights: Any = None, freq_weights: Any = None) -> MleVsOls:
    """Fit a normal linear model by the generic optimiser and by QR, neither knowing the other's answer.

    >>> report = lr.mle_vs_ols("Balance ~ Limit + Student", lr.datasets.credit())
    >>> print(round(report.sigma2_mle / report.s2, 6))
    0.9925
    """
    likelihood = _linear_model(formula, data, weights, freq_weights)
    return MleVsOls(Fit(MaximumLikelihood().fit(likelihood)), Fit(LeastSquares().fit(likelihood)))


def _linear_model(formula: Any, data: Any, weights: Any, freq_weights: Any) -> Regression:
    likelihood = model_of(formula, data, resolve("normal"), weights, freq_weights)
    if likelihood.data.targets:
        raise DataError("Least squares takes one formula. To model sigma, use lr.fit.")
    return likelihood
