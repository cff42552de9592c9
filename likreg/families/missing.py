"""A family whose response may be missing by design, as in a selection model. A missing y is NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from likreg.families.family import FamilyFunction
from likreg.families.links import as_domain
from likreg.families.support import at_rows, interior
from likreg.numerics.arrays import Array, Floats, namespace


def with_missing(fields: dict[str, Any], log_missing: FamilyFunction, has_own_sampler: bool) -> dict[str, Any]:
    """A family's fields, with `log_missing(...)` as the log-density of a missing y. The user's functions see none."""
    functions: list[Any] = [fields.get(key) for key in ("logpdf", "support", "start", "sample")]
    logpdf, support, start, sample = functions
    inside = interior(fields.get("span", as_domain("real")), fields.get("discrete", False))

    def filled(y: Array) -> Array:
        return namespace(y).where(y != y, inside, y)

    def density(y: Array, /, **values: Array) -> Array:
        return namespace(y, *values.values()).where(y != y, log_missing(**values), logpdf(filled(y), **values))

    def in_support(y: Array, /, **columns: Array) -> Array:
        return (y != y) | support(filled(y), **columns)

    def start_from_seen(y: Floats, /, **columns: Array) -> dict[str, float]:
        seen = ~np.isnan(y)
        return start(y[seen], **at_rows(columns, seen)) if seen.any() else {}

    def draw(rng: np.random.Generator, /, **values: Array) -> Floats:
        y = sample(rng, **values)
        return np.where(np.log(rng.random(y.shape)) < log_missing(**values), np.nan, y)

    return fields | {
        "logpdf": density,
        "response": "incomplete",
        "support": support and in_support,
        "start": start and start_from_seen,
        "sample": sample if has_own_sampler else sample and draw,
        "as_counts": None,
    }
