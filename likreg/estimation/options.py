"""The options of a fit. `start=` and `fixed=` go from labels to working coordinates."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import ParameterMap, element_labels
from likreg.likelihood.tied import Tied
from likreg.numerics.arrays import Floats


def by_label(parameters: ParameterMap, given: Any, option: str) -> dict[str, float]:
    """A value for each label, from a mapping in which the name of an array, or of a row, stands for its labels."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise DataError(f"{option} must map labels to values, as in {option}={{{parameters.labels[-1]!r}: 1.0}}.")
    values: dict[str, float] = {}
    for name, value in given.items():
        starts = f"{name}[", f"{str(name).removesuffix(']')},"  # of an array's elements, and of a row's
        labels = [name] if name in parameters.labels else [k for k in parameters.labels if k.startswith(starts)]
        labels = labels or [parameters.labels[parameters.position(name)]]
        if set(own := element_labels(name, value) if hasattr(value, "axes") else ()) == set(labels):
            labels = list(own)  # a Series is matched by its labels
        try:
            numbers = np.broadcast_to(np.asarray(value, dtype=float).ravel(), len(labels))
        except (TypeError, ValueError):
            raise DataError(f"{option}[{name!r}] must be {len(labels)} number(s), not {value!r}.") from None
        values |= dict(zip(labels, numbers.tolist(), strict=True))
    return _with_implied(parameters, values)


def _with_implied(parameters: ParameterMap, values: dict[str, float]) -> dict[str, float]:
    """These values, and those that follow from them, as an element of a symmetric matrix does from its mirror."""
    if not len(parameters.equalities[0]):
        return values
    space, segments = values_allowed(parameters, values), {parameters.locate(parameters.position(k))[0] for k in values}
    implied = [k for k in np.flatnonzero(~space.basis.any(axis=1)).tolist() if parameters.locate(k)[0] in segments]
    return {parameters.labels[k]: float(space.origin[k]) for k in implied} | values


def values_allowed(parameters: ParameterMap, fixed: Mapping[str, float]) -> Subspace:
    """The natural values that have these fixed values, and meet the equalities among the others."""
    size, (rows, targets) = len(parameters.labels), parameters.equalities
    held = [parameters.position(label) for label in fixed]
    space = Subspace.whole(size).where(1.0 * (np.array(held)[:, None] == np.arange(size)), np.array([*fixed.values()]))
    is_open = np.delete(rows, held, axis=1).any(axis=1)
    return space.where(rows[is_open], targets[is_open])


def require_options(reml: Any, nodes: Any) -> None:
    """Refuse values of `reml` and `nodes` that mean nothing."""
    if not isinstance(reml, bool | np.bool_ | None):
        raise DataError(f"reml must be True, False or None, but is {reml!r}.")
    if nodes is not None and (isinstance(nodes, bool) or not isinstance(nodes, Integral) or int(nodes) < 1):
        raise DataError(f"nodes must be a whole number from 1, as in nodes=9, but is {nodes!r}.")


def with_values(parameters: ParameterMap, theta: Floats, values: Mapping[str, float]) -> Floats:
    """`theta` with these labels set to these natural values."""
    natural = parameters.natural(theta)
    for label, value in values.items():
        position = parameters.position(label)
        natural[position] = 0 if parameters.aliased[position] else value
    return parameters.working(natural)


def moved_to(parameters: ParameterMap, theta: Floats, values: Mapping[str, float]) -> Floats:
    """`with_values`, by the shortest step, so that intercepts follow the coefficient of a column far from zero."""
    given = {parameters.position(label): value for label, value in values.items() if np.isfinite(value)}
    linear = [k for k in given if parameters.is_linear[k] and not parameters.aliased[k]]
    rows, gaps = parameters.jacobian(theta)[linear], [given[k] for k in linear] - parameters.natural(theta)[linear]
    lengths = np.linalg.norm(rows, axis=1)
    return with_values(parameters, theta + np.linalg.lstsq(rows / lengths[:, None], gaps / lengths)[0], values)


def subspace_holding(parameters: ParameterMap, start: Floats, fixed: Mapping[str, float]) -> Subspace:
    """The subspace in which the labels of `fixed` have those values."""
    space = Subspace.whole(parameters.size)
    partly = [s.labels for s in parameters.segments if fixed and isinstance(s, Tied) and set(s.labels) - set(fixed)]
    whole = {label: value for label, value in fixed.items() if not any(label in labels for labels in partly)}
    theta = with_values(parameters, start, whole) if whole else start
    for label, value in fixed.items():
        position = parameters.position(label)
        if parameters.aliased[position]:
            raise DataError(f"{label} is aliased, so it cannot be fixed. Put its term in offset() instead.")
        parameters.require_inside(position, value)
        pin = parameters.pin(position, value)
        if label in whole:
            space = space.holding(np.eye(len(theta))[parameters.locate(position)[1]] if pin is None else pin[0], theta)
        elif pin is not None:
            space = space.where(pin[0], np.array([pin[1]]))
        elif not parameters.is_constant[position]:
            raise DataError(
                f"{label} is tied to the rest of its vector or matrix: fix all of it, or none. "
                f"To test one value, use test('{label} = {value:g}', 'lr')."
            )
    return space
