"""The sections "estimate", "covariance" and "statistics": what was found, and how precisely."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pandas as pd

from likreg.estimation.estimate import Estimate
from likreg.estimation.estimators import Estimator, Firth, LeastSquares, MaximumLikelihood
from likreg.estimation.nonlinear import NonlinearLeastSquares
from likreg.estimation.smoothing import Smoothing
from likreg.inference.covariance.kinds import Covariance, default
from likreg.inference.covariance.satterthwaite import Satterthwaite
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Array, Floats
from likreg.results.convergence import Convergence
from likreg.results.fit import Fit
from likreg.saving.file import Section
from likreg.saving.rowless import LoadedEstimate, Statistics
from likreg.saving.values import array, numbers, require, unsaved
from likreg.solvers.boundaries import Boundary
from likreg.solvers.maximise import Optimum

_METHODS: dict[str, type[Estimator]] = {
    "maximum likelihood": MaximumLikelihood,
    "Firth": Firth,
    "least squares": LeastSquares,
    "nonlinear least squares": NonlinearLeastSquares,
    "maximum marginal likelihood": Smoothing,
}


def stored_estimate(fit: Fit) -> Section:
    estimate, found = fit._estimate, fit.convergence
    method = {kind.title: name for name, kind in _METHODS.items()}.get(estimate.estimator.title)
    if method is None:
        raise unsaved(f"An estimate by {estimate.estimator.title}")
    labels = np.array(estimate.likelihood.parameters.labels, dtype=object)
    return {
        "method": method,
        "labels": estimate.labels.tolist(),
        "values": numbers(estimate.values),
        "fixed": {label: numbers(value) for label, value in estimate.fixed.items()},
        "log_likelihood": None if estimate.is_quasi else numbers(estimate.loglik),
        "coordinates": numbers(estimate.theta),
        "unfixed": _stored_space(estimate.space),
        "interior": _stored_space(estimate.optimum.space),
        "information": numbers(estimate.information),
        "boundaries": [_stored_boundary(boundary, labels) for boundary in estimate.optimum.boundaries],
        "caveats": list(estimate.optimum.caveats),
        "search": {"iterations": found.iterations, "starts": found.starts, "other_maxima": numbers(found.maxima)},
    }


def read_estimate(stored: Section, statistics: Section, likelihood: Likelihood) -> LoadedEstimate:
    theta, labels = array(stored["coordinates"], likelihood.parameters.size), likelihood.parameters.labels
    interior = _read_space(stored["interior"], theta)
    optimum = Optimum(
        theta,
        np.nan if stored["log_likelihood"] is None else float(stored["log_likelihood"]),
        array(stored["information"], interior.size, interior.size),
        interior,
        tuple(_read_boundary(each, theta, labels) for each in stored["boundaries"]),
        tuple(stored["caveats"]),
    )
    size = likelihood.parameters.main_size
    estimate = LoadedEstimate(
        likelihood,
        _METHODS[stored["method"]](),
        _read_space(stored["unfixed"], theta),
        optimum,
        {label: float(value) for label, value in stored["fixed"].items()},
        _number(statistics["deviance"]),
        known_changes=array(statistics["covariance_changes"], -1, size, size) if _is_linear_mixed(likelihood) else None,
        statistics=_read_statistics(statistics),
    )
    require(estimate.labels.tolist() == stored["labels"], "its model does not have the parameters that it lists")
    return estimate


def read_search(stored: Section) -> Convergence:
    search, columns = stored["search"], ["below", *stored["labels"]]
    maxima = pd.DataFrame(array(search["other_maxima"], -1, len(columns)), columns=columns)
    return Convergence(search["iterations"], search["starts"], maxima)


def _stored_space(space: Subspace) -> Section:
    """Most constraints only hold some coordinates still, and then the others need no directions."""
    is_plain = np.count_nonzero(space.basis) == space.size
    return {"free": space.kept.tolist(), "directions": None if is_plain else numbers(space.basis)}


def _read_space(stored: Section, theta: Floats) -> Subspace:
    free = np.array(stored["free"], dtype=np.intp)
    basis = np.eye(len(theta))[:, free]
    if stored["directions"] is not None:
        basis = array(stored["directions"], *basis.shape)
    origin = np.zeros(len(theta)) if len(free) == len(theta) else theta - basis @ theta[free]
    return Subspace(origin, basis, free)


def _stored_boundary(boundary: Boundary, labels: Array) -> Section:
    is_separation, reached = boundary.separated is not None, ~np.isnan(boundary.limits)
    return {
        "description": boundary.description,
        "is_separation": is_separation,
        "limits": dict(zip(labels[reached], numbers(boundary.limits[reached]), strict=True)),
        "undetermined": labels[np.full(len(labels), boundary.separated if is_separation else boundary.lost)].tolist(),
        "held": numbers(boundary.held),
        "flat_steps": numbers(boundary.steps),
    }


def _read_boundary(stored: Section, theta: Floats, labels: list[str]) -> Boundary:
    limits = array([stored["limits"].get(label, "nan") for label in labels], len(labels))
    undetermined = np.isin(labels, stored["undetermined"])
    held, steps = (array(stored[key], -1, len(theta)) for key in ("held", "flat_steps"))
    if stored["is_separation"]:
        return Boundary(theta, held, limits, stored["description"], undetermined, steps)
    return Boundary(theta, held, limits, stored["description"], lost=undetermined)


def stored_covariance(fit: Fit) -> Section:
    covariance = fit._covariance
    if type(covariance) not in (Covariance, Satterthwaite):
        raise unsaved(f"A fit with the covariance of {covariance.label}")
    return {
        "kind": covariance.kind,
        "description": covariance.label,
        "std_errors": numbers(fit.se),
        "df": numbers(covariance.df),
        "satterthwaite": isinstance(covariance, Satterthwaite),
        "robust": covariance.robust,
        "matrix": numbers(covariance.matrix),
        "unmeasured": numbers(covariance.unseen),
    }


def read_covariance(stored: Section, estimate: Estimate) -> Covariance:
    size = len(estimate.theta)
    shared = stored["kind"], stored["description"], array(stored["matrix"], size, size), float(stored["df"])
    if stored["satterthwaite"]:
        return Satterthwaite(*shared, estimate=estimate)
    unseen = None if stored["unmeasured"] is None else array(stored["unmeasured"], size, size)
    at_kink, is_sampled = estimate.likelihood.kinks is not None, estimate.likelihood.has_sampling_weights
    return Covariance(*shared, stored["robust"], at_kink=at_kink, unseen=unseen, is_sampled=is_sampled)


def stored_statistics(fit: Fit) -> Section:
    """The sums over rows that summaries, means and intervals need."""
    estimate, goodness = fit._estimate, fit._goodness
    is_regression = estimate.likelihood.family is not None
    found: dict[str, Any] = {
        "deviance": getattr(fit, "deviance", None),
        "null_deviance": getattr(fit, "null_deviance", None),
        "absorbed_deviance": goodness.effects_deviance if estimate.is_linear and estimate.likelihood.absorbed else None,
        "pearson_dispersion": goodness.dispersion,
        "dispersion_ratio": estimate.dispersion_ratio,
        "residual_quartiles": goodness.residual_quartiles() if estimate.has_deviance else None,
        "covariance_changes": cast(Any, default(estimate)).changes if _is_linear_mixed(estimate.likelihood) else None,
        "curve_error": fit._model.scales[0] if estimate.has_curve else None,
    }
    means = {name: numbers(each) for name, each in fit._numbers.items()} if is_regression else {}
    return {key: numbers(each) for key, each in found.items()} | {
        "dispersion_df": int(estimate.df_dispersion) if estimate.has_dispersion else None,
        "means": means,
    }


def _is_linear_mixed(likelihood: Likelihood) -> bool:
    return likelihood.latent is not None and likelihood.latent.is_linear


def _read_statistics(stored: Section) -> Statistics:
    return Statistics(
        _number(stored["null_deviance"]),
        _number(stored["absorbed_deviance"]),
        float(stored["pearson_dispersion"]),
        float(stored["dispersion_ratio"]),
        _number(stored["curve_error"]),
        stored["dispersion_df"],
        stored["residual_quartiles"] and array(stored["residual_quartiles"], 5),
        {name: array(each, -1).tolist() for name, each in stored["means"].items()},
    )


def _number(stored: Any) -> float | None:
    return None if stored is None else float(stored)
