"""The built-in families, by name. The package's `__init__` registers them."""

from __future__ import annotations

import re
from dataclasses import replace

from likreg.errors import DataError, require_choice
from likreg.families.builtin.quantiles import quantile
from likreg.families.family import Family
from likreg.families.probing import detect_counts

BUILT_IN: dict[str, Family] = {}
_IN_R = {"gaussian": "normal", "Gamma": "gamma", "inverse.gaussian": "inverse_gaussian"}


def register(*plain: Family, **combined: Family) -> None:
    """Make families known by name: a plain one by its own, and a combined one by its keyword.

    A plain one's name becomes its key, so that it is the same family in every process. It is never probed for counts.
    """
    BUILT_IN.update({family.name: replace(family, key=family.name, as_counts=None) for family in plain})
    BUILT_IN.update({name: replace(family, name=name) for name, family in combined.items()})
    BUILT_IN.update({name: replace(family, recipe={"name": name}) for name, family in BUILT_IN.items()})


def resolve(family: str | Family) -> Family:
    """The built-in family of that name, or the family itself.

    >>> resolve("gamma")
    <family gamma(mu, shape), inverse link>
    """
    if isinstance(family, Family):
        return detect_counts(family) if family.as_counts and family.cdf else family
    if family is quantile or (isinstance(family, str) and family == "quantile"):
        raise DataError("Say which quantile, as in lr.quantile(0.9) or 'quantile(0.9)'.")
    if callable(family):
        raise DataError(f"{getattr(family, '__name__', family)} is not a family yet: decorate it with @lr.family(...).")
    if isinstance(family, str) and (tau := re.fullmatch(r"quantile\((\d*\.?\d+(e-\d+)?)\)", family)):
        return quantile(float(tau[1]))
    family = _IN_R.get(family, family) if isinstance(family, str) else family
    require_choice("family", family, BUILT_IN, known_as={"lad": "laplace"})
    return BUILT_IN[family]
