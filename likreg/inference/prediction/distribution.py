"""Quantiles, survival probabilities and probabilities of counts, as what a fitted model predicts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from likreg.errors import DataError, LikregError
from likreg.families.links import as_domain
from likreg.families.probing import with_known_atoms
from likreg.families.quantiles import quantiles
from likreg.inference.prediction.fitted_model import FittedModel, Target
from likreg.numerics.arrays import Array, Floats

AtPoint = Callable[[Floats, dict[str, Array]], Floats]  # from one point for each row, and the family's arguments


def about(model: FittedModel, quantile: Any = None, survival: Any = None, probability: Any = None) -> FittedModel:
    """The model that predicts whichever of these is given in place of its mean. Each is one number or several."""
    asked = {"quantile": quantile, "survival": survival, "probability": probability}
    if not (asked := {name: given for name, given in asked.items() if given is not None}):
        return model
    if len(asked) > 1:
        raise DataError(f"Give one of {' and '.join(f'{name}=' for name in asked)}, not both.")
    ((name, given),) = asked.items()
    make, is_valid, expected = _KINDS[name]
    points = np.asarray(given).tolist() if (is_list := np.ndim(given) == 1) else [given]
    if not (points and all(isinstance(p, Real) and not isinstance(p, bool) and is_valid(float(p)) for p in points)):
        raise DataError(f"{name} must {expected}, but is {given!r:.80}.")
    at_point, family = make(model), model.family

    def function(n: int, values: dict[str, Array]) -> Floats:
        found = [at_point(np.full(n, float(point)), values) for point in points]
        return np.column_stack(found) if is_list else found[0]

    domain = family.span if name == "quantile" else as_domain("unit")
    is_smooth = name != "quantile" or not (family.discrete or (family.atom and not family.ends))
    return replace(model, target=Target(name, function, tuple(points) if is_list else None, domain, is_smooth))


def require_distribution(model: FittedModel, name: str, purpose: str) -> Callable[..., Floats]:
    """The family's cdf or quantile function, which only a numeric response has."""
    if model.family.levels:
        raise LikregError(f"{purpose} needs a numeric response. For each level's probability, use predict().")
    return model.family.require(name, purpose)


def _quantile(model: FittedModel) -> AtPoint:
    require_distribution(model, "quantile", "A quantile")
    model.require_conditional("A quantile")
    family = model.family
    return lambda q, values: quantiles(family, q, values)


def _survival(model: FittedModel) -> AtPoint:
    logsf = require_distribution(model, "logsf", "A survival probability")
    return lambda time, values: np.exp(logsf(time, **values))


def _probability(model: FittedModel) -> AtPoint:
    """A binomial's count is of successes. Weights that only multiply the log-density play no part."""
    require_distribution(model, "logpdf", "The probability of a count")
    family, known = model.family, with_known_atoms(model.family)
    if family.ends or not (known and known.discrete):
        lack = "states no distribution" if family.quasi else "is not one. For P(Y > y), use survival="
        raise LikregError(f"probability= needs a family of counts, and {family.name} {lack}.")

    def at_count(count: Floats, values: dict[str, Array]) -> Floats:
        values = values | {"weights": 1.0} if family.weights_are_powers else values
        y = count / values.get("weights", 1.0) if family.response == "binary" else count
        is_possible = family.in_support(y, values)
        if family.censored_value:
            is_possible &= family.censored_value(y, **values) == y
        return np.where(is_possible, np.exp(family.logpdf(y, **values)), 0.0)

    return at_count


_KINDS: dict[str, tuple[Callable[[FittedModel], AtPoint], Callable[[float], bool], str]] = {
    "quantile": (_quantile, lambda q: 0 < q < 1, "lie between 0 and 1, as in quantile=0.9 or [0.1, 0.9]"),
    "survival": (_survival, np.isfinite, "be one time or several, as in survival=[365, 730]"),
    "probability": (_probability, float.is_integer, "be one count or several, as in probability=[0, 1, 2]"),
}
