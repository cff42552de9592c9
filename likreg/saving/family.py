"""The section "family": the name of a built-in one, or values by which to recognise a user's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, LikregError
from likreg.estimation.estimate import Estimate
from likreg.families import Family, censored, hurdle, resolve, truncated, zero_inflated
from likreg.families.builtin.quantiles import quantile
from likreg.families.combinators.survival import with_survival, without_censoring_times
from likreg.families.freezing import frozen
from likreg.families.links import Domain
from likreg.formula.response import Response
from likreg.likelihood.regression.support import has_branches
from likreg.numerics.arrays import Array, Floats, float64
from likreg.numerics.reductions import Range
from likreg.saving.file import Section
from likreg.saving.values import array, numbers, read_levels

_COMBINATORS: dict[str, Any] = {each.__name__: each for each in (censored, truncated, zero_inflated, hurdle)}
_SPREAD = np.array([-2.0, -0.7, 0.1, 0.9, 2.3])  # standard deviations from the mean, at which a family is checked
_SAME = 1e-7  # wide enough for another version of JAX or SciPy
_CHECKED = {"log_density": "logpdf", "mean": "mean", "variance": "variance", "cdf": "cdf"}


class WrongFamily(DataError):
    """The file is sound, but needs another `family=`."""


def stored_family(estimate: Estimate) -> Section:
    regression = estimate.tangent.as_regression("Saving")
    requested, fitted = regression.requested, regression.family
    family = requested.for_levels(regression.data.response.levels)
    return {
        "name": requested.name,
        "link": requested.link_name,
        "built_in": requested.recipe and _stored_recipe(requested.recipe),
        "parameters": _parameters(family),
        "mean_domain": numbers([(domain := fitted.parameters[0].domain).low, domain.high])
        if has_branches(family)
        else None,
        "has_kink": estimate.likelihood.kinks is not None,
        "unseen_censoring": fitted.unseen_censoring,
        "check": None if requested.recipe else _stored_check(estimate, family),
    }


def _stored_recipe(recipe: Any) -> Section:
    """A bound that is absent is infinite in a recipe, and left out of a file."""
    known = {key: value for key, value in recipe.items() if value not in (-np.inf, np.inf)}
    return known | ({"family": _stored_recipe(recipe["family"])} if "family" in recipe else {})


def _built_in(stored: Section) -> Family:
    options = {key: value for key, value in stored.items() if key not in ("name", "family")}
    if "family" in stored:
        return _COMBINATORS[stored["name"]](_built_in(stored["family"]), **options)
    return quantile(**options) if stored["name"] == "quantile" else resolve(stored["name"])


def _parameters(family: Family) -> list[Section]:
    return [
        {"name": p.label, "link": p.link.name, "domain": numbers([p.domain.low, p.domain.high]), "main": p.main}
        for p in family.parameters
    ]


def read_family(stored: Section, given: Any, levels: Any) -> Family:
    """The family as `fit` was given it, with its link."""
    name, built_in = stored["name"], stored["built_in"] and _built_in(stored["built_in"])
    if built_in and given is not None and resolve(given).key != built_in.key:
        raise WrongFamily(f"The model was fitted with the built-in family {name}. Leave out family=.")
    if built_in:
        return built_in.with_link(stored["link"])
    if given is None:
        raise WrongFamily(
            f"The model was fitted with {name}, a family of your own, and a saved model holds no code. Define that "
            "family in Python, and pass it as fit had it: lr.load(path, family=...)."
        )
    try:
        requested = resolve(given).with_link(stored["link"])
        _require_same(requested.for_levels(read_levels(levels)), stored)
    except LikregError as error:
        raise WrongFamily(f"The family given is not the {name} that was fitted. {error}") from None
    return requested


def as_fitted(stored: Section, requested: Family, response: Response, weighted: bool) -> tuple[Family, Family]:
    """Frozen copies of the family as it was given, and as it was matched to the response."""
    family = with_survival(requested.for_levels(response.levels), response.form)
    if stored["unseen_censoring"]:
        family = without_censoring_times(family, stored["unseen_censoring"])
    if stored["mean_domain"] is not None:
        mean = replace(family.parameters[0], domain=Domain(*array(stored["mean_domain"], 2).tolist()))
        family = replace(family, parameters=(mean, *family.parameters[1:]))
    return frozen(requested, family, weighted)


# A user's family


def _stored_check(estimate: Estimate, family: Family) -> Section:
    """Its functions at made-up points, which span the responses and parameters that were fitted."""
    regression, keywords = estimate.tangent.as_regression("Saving"), list(family.columns)
    fitted = regression.family

    def per_block(rows: Rows, etas: list[Array]) -> tuple[Floats, Range]:
        values = fitted.values(etas, rows.columns)
        linked = [p.domain.link.forward(np.asarray(values[p.name])) for p in family.parameters]
        x = np.array(np.broadcast_arrays(rows.y, *linked, *(values[key] for key in keywords)))
        is_known, x = np.isfinite(x), np.where(np.isfinite(x), x, 0)
        return np.array([is_known, x, x * x, x % 1 > 0]).sum(axis=2), Range.of(x[0])

    (count, total, squares, fractions), span = regression.sum(estimate.theta, per_block)
    mean, sd = total / count.clip(1), np.sqrt((squares / count.clip(1) - (total / count.clip(1)) ** 2).clip(0))
    points = mean[:, None] + sd[:, None] * _SPREAD
    whole = [k for k in (0, *range(1 + len(family.parameters), len(points))) if not fractions[k]]
    points[whole] = points[whole].round()
    y = np.unique(np.append(points[0], [0, 1, *range(len(family.levels or ()))]))
    y = y[((span.low <= y) & (y <= span.high)) | (y == points[0, 2])]
    at = {"y": y, "weights": np.ones(len(y))} if family.takes_weights else {"y": y}
    size = len(family.parameters)
    for k, p in enumerate(family.parameters, 1):  # a parameter without a formula is moved too
        at[p.name] = p.domain.link.inverse(np.resize(np.roll(points[k] + 0.1 * _SPREAD, k), len(y)))
    at |= {key: np.resize(points[k, 1:4], len(y)) for k, key in enumerate(keywords, 1 + size)}
    values = _values_at(family, at)
    is_possible = family.in_support(y, {key: at[key] for key in at if key in (*keywords, "weights")})
    kept = np.asarray(is_possible) & np.isfinite(values["log_density"])
    kept |= not kept.any()
    return {
        "discrete": bool(family.discrete),
        "at": {name: numbers(each[kept]) for name, each in at.items() if name != "y"},
        "response": numbers(y[kept]),
        **{name: numbers(each[kept]) for name, each in values.items()},
    }


def _values_at(family: Family, at: dict[str, Floats]) -> dict[str, Floats]:
    y, given, found = at["y"], {key: each for key, each in at.items() if key != "y"}, {}
    with float64(), np.errstate(all="ignore"):
        for key, name in _CHECKED.items():
            if (function := getattr(family, name)) is not None:
                values = np.asarray(function(*[y] * (name in ("logpdf", "cdf")), **given), dtype=float)
                found[key] = values if values.ndim else np.full(len(y), values)
    return found


def _require_same(family: Family, stored: Section) -> None:
    def in_words(parameters: list[Section]) -> str:
        return ", ".join("{} in ({:g}, {:g})".format(p["name"], *map(float, p["domain"])) for p in parameters)

    check, ours = stored["check"], _parameters(family)
    if ours != stored["parameters"]:
        raise DataError(f"Its parameters are {in_words(ours)}, and must be {in_words(stored['parameters'])}.")
    at = {name: array(each, -1) for name, each in (check["at"] | {"y": check["response"]}).items()}
    reads = {*family.columns, *["weights"] * family.takes_weights}
    if reads != (wanted := at.keys() - {"y", *(p.name for p in family.parameters)}):
        raise DataError(f"It reads the columns {sorted(reads)}, and must read {sorted(wanted)}.")
    if family.discrete != check["discrete"]:
        raise DataError(f"It must have discrete={check['discrete']}.")
    found = _values_at(family, at)
    for key in (key for key in _CHECKED if key in check):
        what, want = key.replace("_", "-"), np.array(check[key], dtype=float)
        if key not in found:
            raise DataError(f"It has no {what}.")
        differs = ~np.isclose(found[key], want, _SAME, _SAME * (key != "variance") * 1e-3, equal_nan=True)
        if differs.any():
            first = tuple(np.argwhere(differs)[0])
            point = ", ".join(f"{name} = {each[first[0]]:.6g}" for name, each in at.items())
            raise DataError(f"At {point}, its {what} is {found[key][first]:.9g}, and was {want[first]:.9g}.")
