"""`@family`, which turns a log-density into a Family, and `@categorical`, for families that depend on the levels."""

from __future__ import annotations

import inspect
import uuid
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from likreg.errors import DataError, LikregError, listing, require_choice, suggestion
from likreg.families.derived import complete
from likreg.families.family import Family, Parameter, Piece
from likreg.families.links import LINKS, Domain, Link, as_domain
from likreg.families.signatures import adapt, adapt_sampler, adapt_start
from likreg.families.support import is_count
from likreg.numerics.arrays import Array

_PIECES = ("mean", "variance", "logzero", "cdf", "logcdf", "logsf", "quantile", "sample", "start", "support", "margins")
_FLAGS = ("support_text", "discrete", "glm", "dispersion", "quasi", "gaussian", "response", "weights_are_powers")
_OPTIONS = (*_PIECES, *_FLAGS, "span", "name", "links", "main", "labels")


def family(*misplaced: Any, **spec: Any) -> Callable[[Callable[..., Array]], Family]:
    """Turn a per-row log-density f(y, first, second, ..., *, column, ...) into a family.

    Give each parameter's domain: "real", "positive", "unit" or (low, high). The first parameter takes the main formula.
    Keyword-only arguments are columns of the data, and one named `weights` receives the precision weights.

    Each optional piece asks by name for the parameters and columns that it uses: `mean`, `variance`, `cdf(y, ...)`,
    `logcdf(y, ...)`, `logsf(y, ...)`, `quantile(q, ...)`, `sample(rng, ...)`, `start(y)` and `support(y)`, which may
    also be a domain. `discrete=True` marks counts, and `links` lists the first parameter's links, its default first.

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
    *, ordered: bool = False, intercept: bool = True, links: Sequence[str] = ("logit",)
) -> Callable[[Callable[[tuple[Any, ...], Link], Family]], Family]:
    """Turn f(levels, link), which returns a family for the codes 0, 1, ... of those levels, into a family.

    >>> @categorical(ordered=True)
    ... def binomial_steps(levels, link):
    ...     steps = len(levels) - 1
    ...     return lr.family(eta="real")(lambda y, eta: lr.dist.binomial.logpdf(y, link.inverse(eta), steps))
    >>> print(np.exp(binomial_steps.for_levels(["low", "middle", "high"])(1.0, eta=0.0)).round(6))
    0.5
    """

    def decorate(make: Callable[[tuple[Any, ...], Link], Family]) -> Family:
        def unbound(y: Array, **values: Array) -> Array:
            raise LikregError(f"{make.__name__} has no density until it has levels: call its for_levels first.")

        def by_levels(levels: tuple[Any, ...], link: Link) -> Family:
            if len(levels) < 2:
                raise DataError(f"{make.__name__} needs a response with two levels or more, not {list(levels)}.")
            return make(levels, link)

        return Family(
            make.__name__,
            _key(make),
            (),
            unbound,
            discrete=True,
            response="ordered" if ordered else "nominal",
            intercept=intercept,
            links=tuple(links),
            by_levels=by_levels,
            level_link=LINKS[links[0]],
        )

    return decorate


def _build(function: Callable[..., Array], spec: dict[str, Any]) -> Family:
    arguments = inspect.signature(function).parameters.values()
    positional = [a.name for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)][1:]
    keywords = [a.name for a in arguments if a.kind is a.KEYWORD_ONLY]
    positional += [key for key in keywords if key in spec and key not in _OPTIONS]  # a domain makes it a parameter
    keywords = [key for key in keywords if key not in positional]
    # A parameter may share its name with an option, as `mean` often will.
    options = {key: value for key, value in spec.items() if key in _OPTIONS and key not in positional}
    options = {key: value for key, value in options.items() if value is not None}
    domains = {key: value for key, value in spec.items() if key not in _OPTIONS or key in positional}
    name = options.get("name", getattr(function, "__name__", "family").strip("<>"))
    names = _parameter_names(name, positional, domains, any(a.kind is a.VAR_KEYWORD for a in arguments))
    parameters = _parameters({key: as_domain(domains[key]) for key in names}, options)

    fields = {key: options[key] for key in _FLAGS if key in options}
    if "discrete" not in spec and not _is_built_in(function):
        fields["as_counts"] = lambda: _build(function, spec | {"discrete": True})
    elif options.get("discrete"):
        options.setdefault("support", "positive")
    if not callable(options.get("support", callable)):
        fields = _support_on(as_domain(options.pop("support")), options.get("discrete", False)) | fields
    if "span" in options:
        fields["span"] = as_domain(options["span"])
    fields |= {key: _piece(key, options[key], names, keywords) for key in _PIECES if key in options}
    if "links" in options:
        fields["links"] = tuple(options["links"])
    if "dispersion" in options:
        require_choice("dispersion parameter", options["dispersion"], names)
    on_unit = parameters[0].domain == as_domain("unit")
    require_choice("response", fields.setdefault("response", "binary" if on_unit else "numeric"), ("numeric", "binary"))
    complete(fields)
    return Family(
        name,
        _key(function),
        parameters,
        adapt(function, name, "y", names + keywords),
        columns={keyword: keyword for keyword in keywords if keyword != "weights"},
        takes_weights="weights" in keywords,
        **fields,
    )


def _piece(key: str, given: Any, parameters: list[str], columns: list[str]) -> Piece:
    match key:
        case "mean" | "variance" | "logzero":
            return adapt(given, key, None, parameters + columns)
        case "support" | "margins":
            return adapt(given, key, "y", columns)
        case "start":
            return adapt_start(given, parameters, columns)
        case "sample" if not _is_built_in(given):
            return adapt_sampler(given, parameters, columns)
    return adapt(given, key, {"quantile": "q", "sample": "rng"}.get(key, "y"), parameters + columns, parameters)


def _key(function: Callable[..., Any]) -> str:
    """A built-in family is the same in every process. A user's is new each time it is defined."""
    return function.__qualname__ if _is_built_in(function) else uuid.uuid4().hex


def _is_built_in(function: Callable[..., Any]) -> bool:
    return str(getattr(function, "__module__", "")).startswith("likreg.families.builtin")


def _parameter_names(name: str, positional: list[str], domains: Collection[str], open_ended: bool) -> list[str]:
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


def _parameters(domains: dict[str, Domain], options: dict[str, Any]) -> tuple[Parameter, ...]:
    first = next(iter(domains))
    main, labels = options.get("main", [first]), options.get("labels", {})
    if isinstance(options.get("links"), str):
        options["links"] = [options["links"]]
    for key in (*main, *labels):
        require_choice("parameter", key, domains)
    for link in options.get("links", ()):
        require_choice("link", link, LINKS)
    links = {first: LINKS[options["links"][0]]} if options.get("links") else {}
    return tuple(
        Parameter(key, domain, links.get(key, domain.link), key in main, labels.get(key, key))
        for key, domain in domains.items()
    )


def _support_on(span: Domain, discrete: bool) -> dict[str, Any]:
    """A continuous response lies strictly between the ends, and a count may lie on them."""

    def support(y: Array, **columns: Array) -> Array:
        return (y >= span.low) & (y <= span.high) & is_count(abs(y)) if discrete else (y > span.low) & (y < span.high)

    words = ("whole numbers", "from", "up to") if discrete else ("numbers", "above", "below")
    ends = [f"{word} {end:g}" for word, end in zip(words[1:], (span.low, span.high), strict=True) if np.isfinite(end)]
    return {"span": span, "support": support, "support_text": f"{words[0]} {' and '.join(ends)}".strip()}
