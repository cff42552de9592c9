"""The options `start=` and `fixed=`, from labels to working coordinates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from likreg.errors import DataError
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import ParameterMap
from likreg.numerics.arrays import Floats


def by_label(parameters: ParameterMap, given: Any, option: str) -> dict[str, float]:
    """A value for each label, from a mapping in which an array's name stands for all its labels."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise DataError(f"{option} must map labels to values, as in {option}={{{parameters.labels[-1]!r}: 1.0}}.")
    values: dict[str, float] = {}
    for name, value in given.items():
        labels = [name] if name in parameters.labels else [k for k in parameters.labels if k.startswith(f"{name}[")]
        labels = labels or [parameters.labels[parameters.position(name)]]
        try:
            numbers = np.broadcast_to(np.asarray(value, dtype=float).ravel(), len(labels))
        except (TypeError, ValueError):
            raise DataError(f"{option}[{name!r}] must be {len(labels)} number(s), not {value!r}.") from None
        values |= dict(zip(labels, numbers.tolist(), strict=True))
    return values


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
    theta = with_values(parameters, start, fixed) if fixed else start
    for label in fixed:
        position = parameters.position(label)
        segment, span, _ = parameters.locate(position)
        if parameters.aliased[position]:
            raise DataError(f"{label} is aliased, so it cannot be fixed. Put its term in offset() instead.")
        pin = parameters.pin(position, fixed[label])
        if pin is None and not set(segment.labels) <= set(fixed):
            raise DataError(f"{label} is tied to the rest of its vector: fix all of it, or none.")
        space = space.holding(np.eye(len(theta))[span] if pin is None else pin[0], theta)
    return space
