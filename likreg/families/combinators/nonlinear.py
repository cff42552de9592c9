"""A nonlinear model as a family: the parameters of a curve take the place of another family's first parameter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np

from likreg.errors import DataError
from likreg.families.combinators.common import modified
from likreg.families.family import Curved, Distribution, Family, FamilyFunction, Parameter
from likreg.families.links import LINKS, Domain, as_domain
from likreg.formula import arithmetic
from likreg.formula.nonlinear import Curve
from likreg.numerics.arrays import Array, Floats, namespace

_INWARD = 1e-150  # a step inside a domain that changes no probability, and whose square does not underflow
_CERTAIN = -1e-9  # a log-probability above this is that of a sure event


def nonlinear(base: Family, curve: Curve, start: Mapping[str, float]) -> Family:
    """`base`, with its first parameter equal to the curve. `start` has a value for each of the curve's parameters."""
    first, *others = base.parameters
    if base.response == "nominal" or any(parameter.main for parameter in others):
        raise DataError(f"A nonlinear formula gives one value a row, and {base.name} needs several.")
    base = replace(base, parameters=(replace(first, link=LINKS["identity"]), *others))
    keywords, columns, domain = curve.keywords, tuple(curve.columns), first.domain

    def at_curve(values: Mapping[str, Array]) -> Array:
        return arithmetic.value(curve.tree, [values[key] for key in keywords], [values[key] for key in columns])

    def of_base(values: Mapping[str, Array], value: Array) -> dict[str, Array]:
        rest = {key: each for key, each in values.items() if key not in keywords and key not in columns}
        return rest | {first.name: off_the_ends(value, domain)}

    def through(function: FamilyFunction) -> FamilyFunction:
        return lambda *leading, **values: function(*leading, **of_base(values, at_curve(values)))

    def logpdf(y: Array, /, **values: Array) -> Array:
        density = base.logpdf(y, **of_base(values, value := at_curve(values)))
        if domain == as_domain("real"):
            return density
        # The curve may reach an end where that makes the response certain, as a count of 0 is at a mean of 0.
        is_sure = ((value == domain.low) | (value == domain.high)) & (abs(density) < -_CERTAIN)
        return namespace(density).where((domain.low < value) & (value < domain.high) | is_sure, density, np.nan)

    def start_values(y: Floats, /, **values: Array) -> dict[str, float]:
        own = {key: start[name] for key, name in zip(keywords, curve.names, strict=True)}
        return (base.start(y, **values) if base.start else {}) | own

    functions = {each.name: (f := getattr(base, each.name)) and through(f) for each in fields(Distribution)}
    real = as_domain("real")
    own = (Parameter(key, name, real, real.link, main=True) for key, name in zip(keywords, curve.names, strict=True))
    return modified(
        base,
        f"nonlinear {base.name}",
        curve,
        parameters=(*own, *others),
        columns={**base.columns, **{key: part.label for key, part in curve.columns.items()}},
        start=start_values,
        quasi=base.quasi,
        curved=Curved(curve, base, dict(start)),
        **functions | {"logpdf": logpdf},
    )


def off_the_ends(value: Array, domain: Domain) -> Array:
    """The curve's value, moved just inside the domain where it is exactly at an end."""
    for end, sign in ((domain.low, 1), (domain.high, -1)):
        if np.isfinite(end):
            value = namespace(value).where(value == end, end + sign * max(_INWARD, np.spacing(abs(end))), value)
    return value
