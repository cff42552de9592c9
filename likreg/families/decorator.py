"""`@family`, which turns a log-density into a Family, and `@categorical`, for families that depend on the levels."""

from __future__ import annotations

import inspect
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from likreg.errors import DataError, LikregError, listing, require_choice, suggestion
from likreg.families.derived import complete
from likreg.families.family import CategoricalFamily, Family, FamilyFunction, Parameter
from likreg.families.links import LINKS, Domain, Link, as_domain
from likreg.families.missing import with_missing
from likreg.families.one_row import OneRow
from likreg.families.signatures import adapt, adapt_row, adapt_sampler, adapt_start, is_built_in
from likreg.families.support import is_count, is_number
from likreg.numerics.arrays import Array

_FUNCTIONS = ("mean", "variance", "logzero", "cdf", "logcdf", "logsf", "quantile", "sample", "start", "margins")
_FLAGS = ("support_text", "discrete", "glm", "dispersion", "quasi", "gaussian", "response", "weights_are_powers")
_OPTIONS = (*_FUNCTIONS, "support", *_FLAGS, "span", "vectorised", "missing", "name", "links", "main", "labels")


def family(*misplaced: Any, **spec: Any) -> Callable[[Callable[..., Array]], Family]:
    """Turn the log-density of one row, f(y, first, second, ..., *, column, ...), into a family.

    Give each parameter's domain by its name: "real", "positive", "unit" or (low, high). The first parameter takes the
    main formula. Keyword-only arguments are columns of the data, and one named `weights` receives the precision
    weights. All else is optional. Each function asks by name for the parameters and columns that it uses.

    The density, `mean`, `variance`, `logzero` and the cdfs see one row, so y and each parameter are single numbers.

    Args:
        mean, variance: Functions of the parameters.
        cdf, logcdf, logsf: Functions of y and all parameters. Any one gives the others, `quantile` and `sample`.
        quantile: A function of q and all parameters.
        sample: A function of `rng`, a NumPy generator (or of a JAX `key`), and all parameters. It may ask for `size`.
        vectorised: True if `sample` takes `rng` and already makes one draw for each element of its arguments.
        logzero: log P(Y = 0), as a function of the parameters.
        missing: log P(Y is missing), as a function of the parameters. Rows without a response then stay in the fit.
        start: Start values: a dict, or a function of y that returns a dict or a tuple.
        support: A domain, or a function of y that says which rows are possible.
        support_text, span: For a `support` that is a function, its description and the domain that holds it.
        discrete: Whether the response is a count. By default, whether the density sums to one over 0, 1, 2, ...
        response: "binary" or "numeric". By default it is binary if the first parameter's domain is "unit". A binary
            family with `weights` takes cbind(successes, failures): y is the proportion, and `weights` are the trials.
        links: The names of the first parameter's links, its default first.
        glm: True for an exponential dispersion family whose first parameter is its mean.
        dispersion: In a GLM, the name of the parameter that scales the variance.
        quasi: True if the function is a quasi-likelihood, so that only the mean and variance are modelled.
        gaussian: With `glm` and `dispersion`, True for the normal distribution by its mean and standard deviation.
        weights_are_powers: True if `weights` multiply the log-density.
        margins: The separation constraints, as a function of y: see `Family`.
        main: The names of the parameters that take the main formula, if more than the first do.
        name, labels: What results call the family, and a dict of what they call its parameters.

    >>> @lr.family(rate="positive", mean=lambda rate: 1 / rate, support="positive")
    ... def exponential(y, rate):
    ...     return lr.dist.log(rate) - rate * y
    >>> print(exponential(2.0, rate=1.0))
    -2.0
    """
    if misplaced:
        raise DataError("@lr.family takes each parameter's domain by name, as in @lr.family(mu='real').")
    return lambda function: _build(function, spec)


def categorical(
    *, ordered: bool = False, intercept: bool = True, absorption: int = 0, links: Sequence[str] = ("logit",)
) -> Callable[[Callable[[tuple[Any, ...], Link], Family]], Family]:
    """Turn f(levels, link), which returns a family for the codes 0, 1, ... of those levels, into a family.

    Args:
        ordered: Whether the levels have an order.
        intercept: Whether the main formula has an intercept.
        absorption: With `intercept=False`, declares that the other "real" parameters are cut points, which act as the
            intercept: 1 if the density depends on each cut - eta, and -1 if on each cut + eta.
        links: The names of the links that f may be given, the default first.

    >>> @lr.categorical(ordered=True)
    ... def binomial_steps(levels, link):
    ...     steps = len(levels) - 1
    ...     return lr.family(eta="real")(lambda y, eta: lr.dist.binomial.logpdf(y, link.inverse(eta), steps))
    >>> print(np.exp(binomial_steps.for_levels(["low", "middle", "high"])(1.0, eta=0.0)).round(6))
    0.5
    """
    if absorption not in ((0,) if intercept else (-1, 0, 1)):
        raise DataError(f"absorption must be 1 or -1, and needs intercept=False, but is {absorption!r}.")

    def decorate(make: Callable[[tuple[Any, ...], Link], Family]) -> Family:
        def without_levels(y: Array, **values: Array) -> Array:
            raise LikregError(f"{make.__name__} has no density until it has levels: call its for_levels first.")

        def by_levels(levels: tuple[Any, ...], link: Link) -> Family:
            made = make(levels, link)
            return replace(made, mean=replace(made.mean, by_level=True)) if isinstance(made.mean, OneRow) else made

        return CategoricalFamily(
            name=make.__name__,
            key=uuid.uuid4().hex,
            logpdf=without_levels,
            discrete=True,
            response="ordered" if ordered else "nominal",
            intercept=intercept,
            absorption=absorption,
            links=tuple(links),
            by_levels=by_levels,
            has_user_code=not is_built_in(make),
            level_link=LINKS[links[0]],
        )

    return decorate


def _build(logpdf: Callable[..., Array], spec: dict[str, Any]) -> Family:
    """Sort the decorator's keywords into domains and options, and the log-density's into parameters and columns."""
    arguments = inspect.signature(logpdf).parameters.values()
    positional = [a.name for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)][1:]
    keywords = [a.name for a in arguments if a.kind is a.KEYWORD_ONLY]
    positional += [key for key in keywords if key in spec and key not in _OPTIONS]  # a domain makes it a parameter
    columns = [key for key in keywords if key not in positional]
    # A parameter may share its name with an option, as `mean` often will.
    domains = {key: value for key, value in spec.items() if key not in _OPTIONS or key in positional}
    options = {key: value for key, value in spec.items() if key not in domains and value is not None}
    name = options.get("name", getattr(logpdf, "__name__", "family").strip("<>"))
    names = _parameter_names(name, positional, domains, any(a.kind is a.VAR_KEYWORD for a in arguments))
    links = (options["links"],) if isinstance(options.get("links"), str) else tuple(options.get("links", ()))
    parameters = _parameters({key: as_domain(domains[key]) for key in names}, links, options)

    on_unit = parameters[0].domain == as_domain("unit")
    require_choice(
        "response", options.setdefault("response", "binary" if on_unit else "numeric"), ("numeric", "binary")
    )
    fields = _support(options, columns) | {key: options[key] for key in _FLAGS if key in options}
    fields |= {key: _adapted(key, options, names, columns) for key in _FUNCTIONS if key in options}
    if "dispersion" in options:
        require_choice("dispersion parameter", options["dispersion"], names)
    fields = complete(fields) | {
        "logpdf": adapt_row(logpdf, name, "y", names + columns),
        "as_counts": None if "discrete" in spec else lambda: _build(logpdf, spec | {"discrete": True}),
    }
    if "missing" in options:
        fields = with_missing(fields, _adapted("missing", options, names, columns), "sample" in options)
    return Family(
        name=name,
        key=uuid.uuid4().hex,  # a family that is defined again is another family
        parameters=parameters,
        links=links or tuple(LINKS),
        has_user_code=not all(is_built_in(each) for each in (logpdf, *spec.values()) if callable(each)),
        columns={column: column for column in columns if column != "weights"},
        takes_weights="weights" in columns,
        **fields,
    )


def _adapted(key: str, options: dict[str, Any], parameters: list[str], columns: list[str]) -> FamilyFunction:
    """The user's function for the option `key`, in the calling convention of a Family."""
    function = options[key]
    match key:
        case "mean" | "variance" | "logzero" | "missing":
            return adapt_row(function, key, None, parameters + columns)
        case "cdf" | "logcdf" | "logsf":
            return adapt_row(function, key, "y", parameters + columns, parameters)
        case "margins":
            return adapt(function, key, "y", columns)
        case "start":
            return adapt_start(function, parameters, columns)
        case "sample" if not options.get("vectorised"):
            return adapt_sampler(function, parameters, columns)
    return adapt(function, key, "q" if key == "quantile" else "rng", parameters + columns, parameters)


def _parameter_names(name: str, positional: list[str], domains: Collection[str], open_ended: bool) -> list[str]:
    """The parameters in order. Each must have a domain, and only a density with `**` may have further domains."""
    extra = [key for key in domains if key not in positional]
    if extra and not open_ended:
        raise DataError(
            f"@lr.family got {extra[0]}=, which is neither a parameter of {name} nor an option."
            f"{suggestion(extra[0], [*positional, *_OPTIONS])} The parameters, after the response, are: "
            f"{listing(positional, 40) or 'none'}. The options are: {listing(_OPTIONS, 40)}."
        )
    for key in positional:
        if key == "weights":
            raise DataError(f"In {name}, make `weights` keyword-only by putting `*` before it.")
        if key not in domains:
            raise DataError(
                f"The parameter {key!r} of {name} has no domain. Add {key}='real' (or 'positive', 'unit', (low, high)) "
                "to @lr.family, or if it is a column of the data, make it keyword-only by putting `*` before it."
            )
    if not domains:
        raise DataError(f"{name} needs the response and then at least one parameter, as in def {name}(y, mu).")
    return positional + extra


def _parameters(domains: dict[str, Domain], links: Sequence[str], options: dict[str, Any]) -> tuple[Parameter, ...]:
    """Each parameter with its domain's link, but the first with the first of `links`, if there are any."""
    first = next(iter(domains))
    main, labels = options.get("main", [first]), options.get("labels", {})
    for key in (*main, *labels):
        require_choice("parameter", key, domains)
    for link in links:
        require_choice("link", link, LINKS)
    chosen = {key: domain.link for key, domain in domains.items()} | ({first: LINKS[links[0]]} if links else {})
    return tuple(Parameter(key, labels.get(key) or key, domains[key], chosen[key], key in main) for key in domains)


def _support(options: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """The fields that follow from `support=` and `span=`. A count may lie on a domain's ends, and nothing else may."""
    discrete, fields = options.get("discrete"), {"span": as_domain(options["span"])} if "span" in options else {}
    has_trials = options["response"] == "binary" and "weights" in columns
    declared = options.get("support", ("unit" if has_trials else "positive") if discrete else None)
    if declared is None or callable(declared):
        return fields | {"support": declared and adapt(declared, "support", "y", columns)}
    if (span := as_domain(declared)) == as_domain("real") and not discrete:
        return {"span": span, "support": is_number, "support_text": "numbers"} | fields

    def support(y: Array, **columns: Array) -> Array:
        if not discrete:
            return (y > span.low) & (y < span.high)
        return (y >= span.low) & (y <= span.high) & is_count(abs(y), columns.get("weights", 1.0) if has_trials else 1.0)

    counts = "shares of whole numbers of trials" if has_trials else "whole numbers"
    words = (counts, "from", "up to") if discrete else ("numbers", "above", "below")
    ends = [f"{word} {end:g}" for word, end in zip(words[1:], (span.low, span.high), strict=True) if np.isfinite(end)]
    return {"span": span, "support": support, "support_text": f"{words[0]} {' and '.join(ends)}".strip()} | fields
