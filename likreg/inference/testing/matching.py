"""The search for a point at which a large model gives each observation the log-likelihood that a small one gives it.

It reads single rows, so it runs where they live, and holds no source.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import Coefficients, ParameterMap
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.sources.memory import MemorySource

if TYPE_CHECKING:
    from likreg.likelihood.user_defined import UserDefined

_FAR = (35.0, 20.0, 17.0, 14.0)  # on a link's scale; a user's density may lose its digits before the limit

Terms = Callable[[Any, Floats, int], Floats]  # of rows, theta and an order: each log-likelihood (0) or score (1)


def terms_of(likelihood: Regression | UserDefined) -> Terms:
    """A likelihood, observation by observation. A free-form one has its own data, and ignores the rows."""
    if not isinstance(likelihood, Regression):
        return lambda _, theta, order: likelihood.row_scores(theta) if order else likelihood.pointwise(theta)
    kernel, predictors = likelihood.kernel, likelihood.predictors

    def terms(rows: Rows, theta: Floats, order: int) -> Floats:
        def per_block(block: Rows, etas: list[Array]) -> Floats:
            found = np.asarray(kernel(block.y, etas, block.columns)[order])
            return predictors.row_scores(block, found) if order else found

        return MemorySource(rows, kernel.size).per_row(predictors.block_function(theta, per_block))

    return terms


@dataclass(frozen=True, eq=False)
class Match:
    """All but `small` and `point` is of the large model."""

    small: Terms
    point: Floats
    large: Terms
    parameters: ParameterMap
    space: Subspace
    start: Floats  # `point` translated
    extra: Array  # the coordinates that have no counterpart in the small model
    levels: list[Floats]  # each moves one extra parameter that has an edge, equally in all rows
    estimate: Floats

    def edges(self, rows: Rows | None) -> int | None:
        """How many extra parameters are on an edge at a matching point; None if none is found."""
        wanted = self.small(rows if rows is None or rows.paired is None else rows.paired, self.point, 0)
        terms, parameters, space = functools.partial(self.large, rows), self.parameters, self.space
        for candidate in self._candidates(terms, wanted):
            point = space.embed(candidate[space.kept])
            if (np.abs(terms(point, 0) - wanted) <= 1e-5 * (1 + np.abs(wanted))).all():
                idle = self.extra & parameters.has_boundary & (np.abs(terms(point, 1)).max(axis=0) < 1e-3)
                return sum(
                    int(idle[span].all() if isinstance(segment, Coefficients) else idle[span].sum())
                    for segment, span in zip(parameters.segments, parameters.spans, strict=True)
                    if segment.size
                )
        return None

    def _candidates(self, terms: Callable[[Floats, int], Floats], wanted: Floats) -> Iterator[Floats]:
        """The extra parameters at their limits, and then wherever least squares takes them."""
        from scipy.optimize import least_squares

        space, levels = self.space, self.levels
        plain = np.where(self.extra & self.parameters.has_boundary, 0, self.start)
        if len(levels) <= 3:
            for far, signs in itertools.product(_FAR, itertools.product((1, -1), repeat=len(levels))):
                yield plain + far * np.array(signs) @ np.reshape(levels, (-1, len(plain)))

        def fitted(theta: Floats, basis: Floats) -> Iterator[Floats]:
            if basis.size and np.isfinite(terms(theta, 0) - wanted).all():
                found = least_squares(
                    lambda step: terms(theta + basis @ step, 0) - wanted,
                    np.zeros(basis.shape[1]),
                    lambda step: terms(theta + basis @ step, 1) @ basis,
                    x_scale="jac",
                    gtol=None,
                    max_nfev=150,
                )
                yield theta + basis @ found.x

        for theta in (plain, self.start, self.estimate):
            theta = space.embed(theta[space.kept])
            yield from fitted(theta, space.basis[:, self.extra[space.kept]])
            yield from fitted(theta, space.basis)
