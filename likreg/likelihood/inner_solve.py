"""The inner solve that random and absorbed effects share: Newton's method over the effects, with theta held."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from likreg.numerics.arrays import Floats

_ROUNDING = 1e-11  # of the value: a step that lowers it by less is accepted
_STEPS, _HALVINGS = 200, 40  # a predictor that overshoots under a log link comes back by one unit a step


class Iterate(Protocol):
    """The objective at some value of the effects."""

    @property
    def values(self) -> Floats:
        """Its terms, of which no two share an effect."""

    @property
    def effect_weights(self) -> Floats:
        """The W of Z'WZ: minus each row's Hessian in the predictors, (K, K, n)."""


Point = TypeVar("Point", bound=Iterate)
Mode = TypeVar("Mode")


@dataclass(frozen=True)
class Step(Generic[Point]):
    """Newton's step. `taken(lengths)` is the point after these shares of it, one for each of the terms."""

    taken: Callable[[Floats], Point]


def inner_maximum(
    point: Point | None, advance: Callable[[Point, Floats, bool], Step[Point] | Mode | None]
) -> Mode | None:
    """The mode; None if there is none at which the objective is finite and concave.

    Args:
        point: The start.
        advance: From a point, weights, and whether those are its own: the mode if it has been reached, else the next
            step, or None if the curvature that those weights give is not positive definite.
    """
    for _ in range(_STEPS):
        if point is None or not np.isfinite((values := point.values).sum()):
            break
        found = advance(point, point.effect_weights, True) or advance(point, _definite(point.effect_weights), False)
        if not isinstance(found, Step):
            return found
        point = None  # it holds several numbers for each row
        point = _rising(found, values)
    return None


def _rising(step: Step[Point], values: Floats) -> Point | None:
    """Terms halve their steps apart, so that one that overshoots holds no other back."""
    lengths, floor = np.ones(len(values)), values - _ROUNDING * (1 + np.abs(values))
    for _ in range(_HALVINGS):
        if (rose := (trial := step.taken(lengths)).values >= floor).all():
            return trial
        lengths[~rose] /= 2 + 6 * ~np.isfinite(trial.values[~rose])
        del trial
    return None


def _definite(weights: Floats) -> Floats:
    """Each row's weights with their absolute eigenvalues, which give a step that ascends where it is not concave."""
    if len(weights) == 1 or not np.isfinite(weights).all():
        return np.abs(weights)
    scale = np.sqrt(np.abs(np.einsum("kkn->kn", weights)).mean(axis=1))
    scale = np.outer(*[np.where(scale > 0, scale, 1)] * 2)
    values, vectors = np.linalg.eigh(weights.T / scale)
    return ((vectors * np.abs(values)[:, None]) @ vectors.transpose(0, 2, 1) * scale).T
