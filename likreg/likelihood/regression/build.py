"""From what a user passes to `fit` to a regression likelihood."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from likreg.errors import DataError, LikregError, listing, noting, require_choice, warn
from likreg.families.combinators.nonlinear import nonlinear
from likreg.families.family import Family
from likreg.families.freezing import frozen
from likreg.formula.nonlinear import parameter_of
from likreg.likelihood.parameters import Coefficients, Linked, ParameterMap, Segment
from likreg.likelihood.regression.intercepts import absorption_of, centred_preconditioner, centrings
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.preconditioner import Preconditioner, find_preconditioner, matrix_of, sample_of
from likreg.likelihood.regression.predictors import Constant, Linear, Predictors
from likreg.likelihood.regression.support import for_response, require_response
from likreg.limits import MAX_PARAMETERS, MAX_SPARSE_LEVELS
from likreg.numerics.threads import BLOCK_SIZES, quiet_blas_for, threads_for
from likreg.sources.model_data import ModelData, from_arrays, from_formulas


def model_of(
    formula: Any,
    data: Any,
    family: Family,
    weights: Any = None,
    freq_weights: Any = None,
    *,
    sampling_weights: Any = None,
    device: Any = None,
    any_fixed: bool = False,
    start: Any = None,
    fixed: Any = None,
) -> Regression:
    """The likelihood of formulas and a table, or of a design matrix and a response.

    `start` and `fixed` matter only as they name the parameters of a nonlinear formula.
    """
    if freq_weights is not None and sampling_weights is not None:
        raise DataError("Give freq_weights or sampling_weights, not both. Write out the repeated rows of a survey.")
    options: dict[str, Any] = {"weights": weights, "freq_weights": freq_weights, "sampling_weights": sampling_weights}
    options |= {"columns": family.columns}
    options |= {"response": family.response, "response_columns": family.response_columns, "intercept": family.intercept}
    formulas = [formula] if isinstance(formula, str) else formula
    by_formula = isinstance(formulas, list | tuple) and any(isinstance(item, str) for item in formulas)
    if not by_formula and isinstance(data, str):
        raise DataError("The formula comes first and the table second, as in lr.fit('y ~ x', table).")
    start, fixed = (dict(given.items()) if hasattr(given, "items") else {} for given in (start, fixed))
    labels: dict[str, Any] = {"start": tuple(map(str, start)), "fixed": tuple(map(str, fixed))}
    model = from_formulas(formulas, data, **options, **labels) if by_formula else from_arrays(formula, data, **options)
    n_levels = len(model.response.levels or ())
    if family.response == "nominal" and n_levels > max(MAX_SPARSE_LEVELS, model.nobs / 5):
        raise DataError(
            f"The response {model.response.label} has {n_levels} levels in {model.nobs:,} rows. Past the limit of "
            f"{MAX_SPARSE_LEVELS} levels, it needs five rows a level. If it identifies or measures rows, it is no set "
            "of classes; otherwise group its levels."
        )
    if model.encoder.absorbed:
        from likreg.likelihood.absorbed.build import Remaining

        remaining = Remaining(_in_blocks_for_its_levels(model), family, device is not None)
        del model  # or the rows would be held twice, once some have left
        with noting(remaining.data.dropped):
            return remaining.likelihood(labels["fixed"])
    if device is not None:
        from likreg.sources.device import on_device

        model = replace(model, source=on_device(model.source, device))
    with noting(model.dropped):
        return regression(_in_blocks_for_its_levels(model), family, any_fixed, start | fixed)


def rebuilt(original: Regression, new: Any, held: Collection[str] = ()) -> Regression:
    """The same formulas and options on another table or, for a fit to arrays, on a pair (X, y)."""
    if original.data.encoder.has_array_weights:
        raise LikregError("The fit's weights are an array, which a new table lacks. Give a column's name instead.")
    formula, data, weights, freq = original.data.encoder.fit_arguments(new)
    start = original.family.curved and original.family.curved.start
    sampling = (spec := original.data.encoder.spec) and spec.sampling
    return model_of(
        formula,
        data,
        original.requested,
        weights,
        freq,
        sampling_weights=sampling,
        any_fixed=original.has_fixed,
        fixed=dict.fromkeys(held),
        start=start,
    )


def _in_blocks_for_its_levels(model: ModelData) -> ModelData:
    """Each row of a block has a Hessian in all the levels, so many levels need short blocks."""
    if (n_levels := len(model.response.levels or ())) <= 16:
        return model
    source: Any = model.source
    longest = BLOCK_SIZES[1 if n_levels <= 32 else 0]
    return replace(model, source=replace(source, block_size=min(source.block_size, longest)))


def _curve_start(names: tuple[str, ...], targets: tuple[str, ...], given: Mapping[str, Any]) -> dict[str, float]:
    """A constant for each of a curve's parameters: the value given for it, or for the first of its coefficients."""
    start = {}
    for name in names:
        label = name if name in given else next(k for k in given if parameter_of(str(k), names, targets) == name)
        try:
            start[name] = np.asarray(given[label], dtype=float).item()
        except (TypeError, ValueError):
            start[name] = np.nan
        if not np.isfinite(start[name]):
            raise DataError(
                f"The value of {label} must be one finite number, not {given[label]!r:.60}. To let it vary by group, "
                f"add a formula such as '{name} ~ group'."
            )
    return start


def regression(
    data: ModelData,
    requested: Family,
    any_fixed: bool = False,
    given: Mapping[str, Any] | None = None,
    main: Preconditioner | None = None,
) -> Regression:
    """Give each of the family's parameters its formula, or a constant, and warn of aliased columns.

    `main` is the main formula's preconditioner, where absorbed factors decide it.
    """
    # Ask for the subsample first, so that on Dask the pass that checks the response also draws it.
    subsample = sample_of(data.source, max(len(design.labels) for design in data.designs))
    family = for_response(data, requested)
    with threads_for(data.source.n_rows):
        censored = require_response(data, family)
    requested, family = frozen(requested, family, data.weighted)

    def precondition(formula: int, is_centred: bool) -> Preconditioner:
        if main is not None and not formula:
            return main
        if data.curve and not formula:  # its design is a constant that no parameter takes
            return Preconditioner(np.eye(1), None, np.ones(1), 1)
        design, columns = data.designs[formula], matrix_of(formula)
        if design.smooths:
            width = len(design.labels) - design.n_penalised
            columns = lambda rows: rows.matrices[formula].leading(width)  # noqa: E731
        if is_centred:
            found = centred_preconditioner(data.source, subsample, columns, any_fixed)
        else:
            found = find_preconditioner(data.source, subsample, columns)
        return found.with_penalised(design.n_penalised)

    with quiet_blas_for(data.source.n_rows):
        predictors, parameters = laid_out(data, family, given, precondition)
    if parameters.aliased.any() and (lost := parameters.aliased & ~parameters.hidden).any():
        names = listing(np.array(parameters.labels)[lost], most=20)
        aliased = f"No coefficient is estimated for {names}: each is a linear combination of the columns before it"
        warn(f"{aliased}{' and the absorbed effects' * (main is not None)}. {data.dropped}".strip())
    return Regression(data, requested, predictors, parameters, data.nobs, data.source, subsample, any_fixed, censored)


def laid_out(
    data: ModelData,
    family: Family,
    given: Mapping[str, Any] | None,
    precondition: Callable[[int, bool], Preconditioner],
) -> tuple[Predictors, ParameterMap]:
    """The predictors and the labelled parameters. Only `precondition(formula, is_centred)` may read rows."""
    others = {parameter.name: parameter for parameter in family.parameters if not parameter.main}
    if data.curve is not None:
        family = nonlinear(family, data.curve, _curve_start(data.curve.names, data.targets, given or {}))
        others |= {parameter.label: parameter for parameter in family.parameters if parameter.main}
    for target in data.targets:
        require_choice(f"parameter of {family.name} to model", target, others)
        if data.targets.count(target) > 1:
            raise DataError(f"There are two formulas for {target}.")
    modelled = {others[target].name: k for k, target in enumerate(data.targets, 1)}
    formulas = [0 if p.main and not data.curve else modelled.get(p.name) for p in family.parameters]
    if (size := sum(1 if k is None else len(data.designs[k].labels) for k in formulas)) > MAX_PARAMETERS:
        raise DataError(
            f"The model would have {size:,} parameters, past the limit of {MAX_PARAMETERS:,}. Use fewer columns, or "
            "fewer levels of the response."
        )
    intercepts = [design.intercept for design in data.designs]
    absorption = (
        None
        if family.intercept or data.curve
        else absorption_of(family, [0 if k is None else intercepts[k] for k in formulas])
    )
    preconditioners = [precondition(k, k == 0 and absorption is not None) for k in range(len(data.designs))]

    segments: list[Segment] = []
    for parameter, formula in zip(family.parameters, formulas, strict=True):
        if formula is None:
            segments.append(Linked([parameter.label], parameter.domain, parameter.link, None if parameter.main else 0))
        else:
            prefix = family.prefix(parameter, formula)
            labels = [prefix + label for label in data.designs[formula].labels]
            has_boundary = formula > 0 and parameter.link.name != "identity"
            transform, n_hidden = preconditioners[formula].transform, len(labels) - data.designs[formula].n_plain
            segments.append(Coefficients(labels, transform, has_boundary, intercepts[formula], n_hidden))
    of_predictors, of_labels = centrings(preconditioners[0], absorption, segments)
    parameters = ParameterMap(segments, [k for k, p in enumerate(family.parameters) if p.main], centring=of_labels)
    each = tuple(
        Constant(parameter, span) if k is None else Linear(parameter, span, k, intercepts[k], preconditioners[k])
        for parameter, span, k in zip(family.parameters, parameters.spans, formulas, strict=True)
    )
    return Predictors(family, each, of_predictors), parameters
