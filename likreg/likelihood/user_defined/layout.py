"""The parameters of `lr.mle`: from `start` and `constraints` to their labels and working coordinates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import DataError, require_choice
from likreg.families.links import as_domain
from likreg.likelihood.parameters import Linked, ParameterMap, Segment, element_labels
from likreg.likelihood.tied import Correlation, Covariance, Ordered, Simplex
from likreg.limits import MAX_PARAMETERS
from likreg.numerics.arrays import Array, Floats

_BY_ROW: dict[str, Callable[[Sequence[str]], Segment]] = {"simplex": Simplex, "ordered": Ordered}
_MATRICES: dict[str, Callable[[Sequence[str]], Segment]] = {"covariance": Covariance, "correlation": Correlation}


@dataclass(frozen=True)
class Argument:
    """One entry of the dict that a log-likelihood is given.

    Attributes:
        name, shape, domain: As `start` and `constraints` have them.
        labels: Its elements', in order. They do not change the compiled code, so equality ignores them.
    """

    name: str
    shape: tuple[int, ...]
    domain: Any
    labels: tuple[str, ...] = field(compare=False)

    def segments(self) -> Sequence[Segment]:
        name, shape, domain, labels = self.name, self.shape, self.domain, self.labels
        if isinstance(domain, str):
            require_choice("domain", domain, ["real", "positive", "unit", *_BY_ROW, *_MATRICES])
        if domain in _BY_ROW:
            if not (shape and labels) or shape[-1] < 2:
                raise DataError(f"{name} is {domain}, so its start must be a vector, or rows, of two or more values.")
            return [_BY_ROW[domain](labels[k : k + shape[-1]]) for k in range(0, len(labels), shape[-1])]
        if domain in _MATRICES:
            if len(shape) < 2 or not labels or not shape[-1] == shape[-2] > (domain == "correlation"):
                raise DataError(f"{name} is a {domain} matrix, so its start must be square, as np.eye(2) is.")
            return [_MATRICES[domain](labels[k : k + shape[-1] ** 2]) for k in range(0, len(labels), shape[-1] ** 2)]
        return [Linked(labels, as_domain(domain), as_domain(domain).link)]


Layout = tuple[Argument, ...]


def layout_of(start: Any, constraints: Mapping[str, Any]) -> tuple[Layout, Floats]:
    """The log-likelihood's arguments, and the start in working coordinates."""
    if isinstance(start, pd.Series) and start.index.is_unique:
        start = start.rename(str).to_dict()
    if not isinstance(start, Mapping) or not start:
        raise DataError("start must be a dict that gives each parameter a number or an array.")
    for name in constraints:
        require_choice("parameter", name, start)
    values = {name: np.asarray(value, dtype=float) for name, value in start.items()}
    if (size := sum(value.size for value in values.values())) > MAX_PARAMETERS:
        raise DataError(f"start has {size:,} parameters, past the limit of {MAX_PARAMETERS:,}.")
    domains = {name: spec if isinstance(spec, str) else tuple(spec) for name, spec in constraints.items()}
    layout = tuple(Argument(k, v.shape, domains.get(k, "real"), element_labels(k, start[k])) for k, v in values.items())
    return layout, parameter_map(layout).working(np.concatenate([value.ravel() for value in values.values()]))


def parameter_map(layout: Layout) -> ParameterMap:
    segments = [segment for argument in layout for segment in argument.segments()]
    return ParameterMap(segments, shapes={argument.name: argument.shape for argument in layout})


def arguments_at(layout: Layout, theta: Array) -> list[Array]:
    """Each argument's value, in its shape."""
    values, spans = [], iter(parameter_map(layout).spans)
    for argument in layout:
        first, *_ = segments = argument.segments()
        own = list(islice(spans, len(segments)))
        coordinates = theta[own[0].start : own[-1].stop]
        if isinstance(first, Linked):  # shaping first lets a link remember the exact logs of what the user gets
            values.append(first.natural(coordinates.reshape(argument.shape)))
        else:
            values.append(first.natural(coordinates.reshape(len(segments), first.size)).reshape(argument.shape))
    return values
