"""Fitting a changed model to the table of an earlier fit."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec

import likreg
from likreg.errors import DataError, noting
from likreg.families import resolve
from likreg.formula.parser import parse
from likreg.formula.updating import updated
from likreg.tables.fitted import detached

if TYPE_CHECKING:
    from likreg.results.fit import Fit

P = ParamSpec("P")

_NOT_KEPT = ("formula", "data", "family", "link", "device")  # the fit has its own of the first four
_FROM_A_PICKLE = (
    "This fit was loaded from a pickle, which holds only the columns that it uses. Give the table as data=."
)


class Call(NamedTuple):
    """Which of likreg's functions made a fit, and the options that it was given."""

    function: str
    options: Mapping[str, Any]

    @staticmethod
    def of(function: str, options: Mapping[str, Any]) -> Call:
        """With copies of the options, which the user may go on to change."""
        return Call(function, {name: _copied(name, value) for name, value in options.items() if name not in _NOT_KEPT})


def _copied(name: str, value: Any) -> Any:
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return value
    return dict(value.items()) if name in ("start", "fixed") else detached(value)


def updatable(function: Callable[P, Fit]) -> Callable[P, Fit]:
    """Make the fits of a function remember their call."""

    @functools.wraps(function)
    def remembering(*args: P.args, **options: P.kwargs) -> Fit:
        return replace(function(*args, **options), _call=Call.of(function.__name__, options))

    return remembering


def update(fit: Fit, changes: Any, options: Mapping[str, Any]) -> Fit:
    """See `Fit.update`."""
    regression = fit._estimate.likelihood.as_regression("An update")
    source: Any = regression.data.source
    if fit._call is None or (spec := regression.data.encoder.spec) is None:
        raise DataError("update needs a fit to a formula and a table. Fit a changed matrix with lr.fit(X, y).")
    table = source.partitions if source.rows is None else source.rows.table
    is_partial = table.is_loaded and "data" not in options
    arguments = {"data": table.data if source.rows is None else table, **fit._call.options}
    if fit._call.function == "fit":
        arguments["family"] = regression.requested

    family = resolve(options.get("family", regression.requested))
    curve = spec.curve.names if spec.curve else ()
    parameters = {*spec.targets, *curve, *(p.name for p in family.parameters if not p.main)}
    formulas = updated(spec, changes, parameters, getattr(options.get("start"), "keys", tuple)())
    if start := arguments.get("start"):  # only a curve cannot do without, and other labels may be gone
        names = set(parse(formulas[0])[1].names).intersection(curve)
        own = regression.family.curved.start if regression.family.curved else {}
        arguments["start"] = start if formulas == list(spec.formulas) else {k: own[k] for k in own if k in names}
    with noting(_FROM_A_PICKLE * is_partial):
        new = getattr(likreg, fit._call.function)(formulas, **arguments | dict(options))
    chosen = fit._chosen
    return new if chosen is None or chosen.kind == "default" else new.with_cov(chosen.kind, **chosen.options)
