"""The sections that say what was estimated: a regression's predictors, or the parameters of `lr.mle`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from likreg.estimation.estimate import Estimate
from likreg.families.links import as_domain
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.build import laid_out
from likreg.likelihood.regression.estimability import Aliasing, aliasings
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.preconditioner import Preconditioner
from likreg.likelihood.user_defined.layout import Argument, parameter_map
from likreg.saving.design import read_design, stored_design
from likreg.saving.family import as_fitted, read_family, stored_family
from likreg.saving.file import Section
from likreg.saving.random_effects import read_effects, stored_effects
from likreg.saving.rowless import LoadedLikelihood, LoadedRegression, NoRows
from likreg.saving.smooths import read_smooths, stored_smooths
from likreg.saving.values import array, numbers, require, unsaved
from likreg.sources.model_data import ModelData


def stored_likelihood(estimate: Estimate) -> Section:
    likelihood, model = estimate.likelihood, estimate.likelihood.describe()
    sections: Section = {"observations": {"used": int(estimate.nobs), "dropped": int(model.n_dropped)}}
    if (layout := getattr(likelihood, "layout", None)) is not None:
        return sections | {"arguments": list(map(_stored_argument, layout))}
    base = likelihood if likelihood.smoothed is None else likelihood.smoothed.base
    regression: Any = base if base.latent is None else base.latent.regression
    if type(regression) is not Regression and likelihood.absorbed is None:
        raise unsaved(f"A fit of the kind {type(regression).__name__}")
    sections["observations"]["censored"] = list(model.censored)
    sections |= {"design": stored_design(regression.data.encoder), "family": stored_family(estimate)}
    null_spaces = aliasings(regression)
    preconditioners = {predictor.formula: predictor.preconditioner for predictor in regression.predictors.linear}
    sections["predictors"] = [
        _stored_predictor(design.labels, preconditioners[k], null_spaces.get(k)) if k in preconditioners else None
        for k, design in enumerate(regression.data.designs)
    ]
    if likelihood.latent is not None:
        sections["random_effects"] = stored_effects(estimate, likelihood.latent)
    if likelihood.absorbed is not None:
        from likreg.saving.absorbed import stored_absorbed

        sections["absorbed"] = stored_absorbed(estimate, likelihood.absorbed)
    if likelihood.smoothed is not None:
        sections["smooths"] = stored_smooths(likelihood.smoothed)
    return sections


def _stored_argument(argument: Argument) -> Section:
    domain = argument.domain
    domain = domain if isinstance(domain, str) else numbers([as_domain(domain).low, as_domain(domain).high])
    return {
        "name": str(argument.name),
        "shape": list(argument.shape),
        "domain": domain,
        "labels": list(argument.labels),
    }


def _read_argument(stored: Section) -> Argument:
    domain = stored["domain"] if isinstance(stored["domain"], str) else tuple(array(stored["domain"], 2).tolist())
    require(np.prod(stored["shape"]) == len(stored["labels"]), "an argument lacks a label")
    return Argument(stored["name"], tuple(stored["shape"]), domain, tuple(stored["labels"]))


def _stored_predictor(columns: tuple[str, ...], preconditioner: Preconditioner, null: Aliasing | None) -> Section:
    is_diagonal = preconditioner.orthogonaliser is None
    return {
        "columns": list(columns),
        "basis": numbers(preconditioner.scale if is_diagonal else preconditioner.transform),
        "centre": numbers(preconditioner.centre),
        "null_space": null
        and {"directions": numbers(null.null_directions), "sizes": numbers(null.sizes), "shifts": numbers(null.shifts)},
    }


def _read_basis(stored: Section | None, columns: tuple[str, ...]) -> Preconditioner:
    width = len(columns)
    if stored is None:  # a curve takes the main formula's place
        return Preconditioner(np.eye(width), None, np.ones(width))
    require(stored["columns"] == list(columns), "its formulas do not give the columns that it lists")
    centre = None if stored["centre"] is None else array(stored["centre"], width)
    if np.ndim(stored["basis"]) == 1:
        scale = array(stored["basis"], width)
        return Preconditioner(np.diag(scale), None, scale, centre=centre)
    basis, square = array(stored["basis"], width, -1), np.zeros((width, width))
    square[:, basis.any(axis=1)] = basis
    return Preconditioner(basis, square, np.ones(basis.shape[1]), centre=centre)


def _with_null_space(predictor: Any, stored: list[Section]) -> Any:
    if predictor.formula is None or predictor.kept.all():
        return predictor
    own, width = stored[predictor.formula]["null_space"], len(predictor.kept)
    directions = array(own["directions"], width, -1)
    sizes, shifts = array(own["sizes"], width), array(own["shifts"], directions.shape[1])
    return replace(predictor, null_space=Aliasing(directions, sizes, shifts))


def read_likelihood(sections: Section, given: Any) -> Likelihood:
    """`given` is the user's family, if there is one."""
    counts = sections["observations"]
    if "arguments" in sections:
        return LoadedLikelihood(parameter_map(tuple(map(_read_argument, sections["arguments"]))), counts["used"])
    stored, source = sections["predictors"], cast(Any, NoRows())
    requested = read_family(sections["family"], given, sections["design"]["response"]["levels"])
    encoder = read_design(sections["design"], requested)
    spec, response = encoder.spec, encoder.response
    formulas, targets, used = spec.formulas if spec else (), spec.targets if spec else (), counts["used"]
    weighted = bool(spec.weights or "weights" in response.supplies) if spec else encoder.weighted
    data = ModelData(formulas, targets, response, encoder.designs, weighted, encoder, source, used, counts["dropped"])
    requested, family = as_fitted(sections["family"], requested, response, weighted)
    starts = dict.fromkeys(data.curve.names if data.curve else (), 0.0)
    predictors, parameters = laid_out(data, family, starts, lambda k, _: _read_basis(stored[k], data.designs[k].labels))
    regression = LoadedRegression(
        data,
        requested,
        replace(predictors, each=tuple(_with_null_space(each, stored) for each in predictors.each)),
        parameters,
        data.nobs,
        source,
        source,
        censored=tuple(counts["censored"]),
        has_kink=sections["family"]["has_kink"],
    )
    theta = array(sections["estimate"]["coordinates"], -1)
    if encoder.absorbed:
        from likreg.saving.absorbed import read_absorbed

        return read_absorbed(sections["absorbed"], regression, theta)
    likelihood: Likelihood = regression
    if encoder.grouped or "random_effects" in sections:
        likelihood = read_effects(sections["random_effects"], regression, theta)
    if any(design.smooths for design in encoder.designs):
        likelihood = read_smooths(sections["smooths"], likelihood)
    return likelihood
