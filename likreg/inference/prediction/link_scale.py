"""The linear predictor, as a quantity to predict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, LikregError, require_choice
from likreg.families.links import LINKS, Domain, Link
from likreg.inference.prediction.fitted_model import FittedModel, Quantity, is_same
from likreg.numerics.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class OnLink(Quantity):
    """The predictors `which`, with their offsets. Several, as a multinomial has, count as levels."""

    which: tuple[int, ...] = ()

    @property
    def levels(self) -> tuple[Any, ...] | None:
        return tuple(self.model.family.parameters[k].label for k in self.which) if self.predictor is None else None

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def domain(self) -> Domain:
        return Domain(-np.inf, np.inf)

    @property
    def link(self) -> Link:
        return LINKS["identity"]

    def at(self, rows: Rows, etas: Sequence[Array]) -> Floats:
        values = np.column_stack([etas[k] + self.model.centring(k) for k in self.which])
        if len(self.model.steps):  # under separation, theta only stands for its limit
            here, further = (
                np.array(self.model.etas(rows, step))[list(self.which)].T for step in (0, self.model.steps[0])
            )
            values = np.where(is_same(further, here), values, np.copysign(np.inf, further - here))
        return values if self.levels else values[:, 0]

    def is_at_limit(self, rows: Rows) -> Array:
        return np.isinf(self.at(rows, self.model.etas(rows)))

    def gradient(self, rows: Rows, etas: Sequence[Floats]) -> Floats:
        gradient = np.repeat(np.eye(len(etas))[:, None, list(self.which)], len(rows), axis=1)
        return gradient if self.levels else gradient[..., 0]


def quantity_on(
    scale: str, model: FittedModel, parameter: str | None, purpose: str, observed: bool = False
) -> Quantity:
    """On the "response" scale, `model.quantity`. On the "link" scale, the main predictors or that of `parameter`."""
    require_choice("scale", scale, ["response", "link"])
    if scale == "response":
        return model.quantity(parameter, purpose, observed)
    if model.target:
        raise DataError(f"Give scale= or {model.target.option}=, not both.")
    if observed:
        raise DataError("observed=True is about the mean of the response. Give it or scale='link', not both.")
    which = predictors_of(model, parameter)
    return OnLink(model, which[0] if len(which) == 1 else None, which=which)


def predictors_of(model: FittedModel, parameter: str | None) -> tuple[int, ...]:
    """The position of a parameter's predictor or, for None, of each that takes the main formula."""
    if parameter is not None:
        return (model.quantity(parameter, "A predictor").predictor or 0,)
    if model.family.curved is not None:
        raise LikregError(
            "With random effects or REML, a nonlinear formula has no one linear predictor, and so no link scale, means "
            f"or contrasts. Name one of its parameters, as in parameter={model.family.parameters[0].label!r}."
        )
    return tuple(k for k, each in enumerate(model.family.parameters) if each.main)
