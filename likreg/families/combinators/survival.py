"""The family of a `Surv` response, in which each row's event time is exact or lies in an interval."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from likreg import dist
from likreg.errors import DataError
from likreg.families.combinators.common import Bounds, base_family, modified, start_on, within_span
from likreg.families.combinators.truncation import truncated
from likreg.families.family import Family, FamilyFunction
from likreg.formula.response import ResponseColumns
from likreg.formula.survival import ENTRY, EVENT, HIGH, LOW
from likreg.numerics.arrays import Array, Floats, namespace

_OF_EVENT_TIME = ("mean", "variance", "cdf", "logcdf", "logsf", "quantile")
_UNSEEN = "A Surv response does not give the time at which a row that had its event would have been censored."


def with_survival(family: Family, form: ResponseColumns | None) -> Family:
    """The family for a response of this form: itself, unless that is one of `Surv`.

    A row contributes f(y), or P(low < T <= high) if it is censored, and after a late entry that is divided by
    P(T > entry). The moments, tails and quantiles stay those of the event time T, so they read no part of the response.
    """
    if form is None or form.function != "Surv":
        return family
    base = base_family(family, "Surv")
    if base.censoring:
        raise DataError(f"Surv already says which rows are censored, so give it a family in place of {base.name}.")
    base.require("logsf", "A Surv response")
    seen = truncated(base, left=ENTRY) if ENTRY in form.supplies else base
    logcdf, logsf = seen.require("logcdf", "Surv"), seen.require("logsf", "Surv")

    def own(values: dict[str, Array]) -> dict[str, Array]:
        return {key: value for key, value in values.items() if key not in form.supplies}

    def of_seen(values: dict[str, Array]) -> dict[str, Array]:
        return own(values) | (dict.fromkeys(Bounds(ENTRY, np.inf).columns, values[ENTRY]) if seen is not base else {})

    def of_event_time(function: Any) -> FamilyFunction:
        return function and (lambda *leading, **values: function(*leading, **own(values)))

    def ends(y: Array, /, **columns: Array) -> tuple[Array, Array]:
        if LOW in form.supplies:
            return columns[LOW], columns[HIGH]
        return y, namespace(y, columns[EVENT]).where(columns[EVENT] == 1, y, np.inf)

    def logpdf(y: Array, /, **values: Array) -> Array:
        xp, (low, high), is_interval = namespace(y, *values.values()), ends(y, **values), LOW in form.supplies
        values = of_seen(values)
        if is_interval:
            wide = low, xp.where(low == high, np.inf, high)  # so that an unused branch has finite derivatives
            censored = dist.logs.log_between(*(tail(end, **values) for end in wide for tail in (logcdf, logsf)))
        else:
            censored = logsf(y, **values)
        return xp.where(low == high, seen.logpdf(within_span(base, y), **values), censored)

    def atom(y: Array, /, **columns: Array) -> Array:
        low, high = ends(y, **columns)
        return (low < high) | base.is_atom(y, own(columns))

    def support(y: Floats, /, **columns: Array) -> Array:
        low, high = ends(y, **columns)
        reaches = (low < base.span.high) & ((high > base.span.low) | (high == base.span.low) & base.discrete)
        # A time of censoring below the support, as -1 would be, is a code or a mistake.
        is_time = (low >= base.span.low) | (low == -np.inf)
        return np.where(low == high, base.in_support(y, own(columns)), reaches & is_time)

    survival = modified(
        base,
        base.name,
        form.names,
        columns={**base.columns, **dict.fromkeys(form.supplies, form.function)},
        logpdf=logpdf,
        **{key: of_event_time(getattr(base, key)) for key in _OF_EVENT_TIME},
        start=lambda y, /, **columns: start_on(base, y, True, own(columns)),
        ends=ends,
        atom=atom,
        support=support,
    )
    return without_censoring_times(survival, _UNSEEN)


def without_censoring_times(family: Family, reason: str) -> Family:
    """The family of rows whose censoring times are not all known, so that their responses cannot be drawn again."""
    return replace(family, sample=None, unseen_censoring=reason)
