"""Whether one model lies inside another, judged by numbers rather than by labels.

It does if the large model can reproduce each observation's log-likelihood at an arbitrary point of the small one.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from likreg.estimation.estimate import Estimate
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.pairing import Pairing, Pointwise, not_nested, pair
from likreg.likelihood.parameters import Coefficients, ParameterMap
from likreg.numerics.arrays import Array, Floats

_FAR = (35.0, 20.0, 17.0, 14.0)  # on a link's scale; a user's density may lose its digits before the limit
# Large counts need more: theta must dwarf the counts, and the log-odds of an extra zero must pass -mu.
_FURTHER = (100.0, -100.0, 1e30, -1e30)
_MATCH = 1e-5  # of each log-likelihood: what is left of a limit at the nearest of those points
_RTOL, _ATOL = 1e-7, 1e-9  # what translating a point between two models' coordinates may lose to rounding
_FLAT = 1e-3  # a coordinate in which no observation's score is larger has reached its limit


def boundary_count(small: Estimate, large: Estimate, pairing: Pairing) -> int:
    """How many of the large model's parameters are on a boundary in the small one. Raises if it is not nested."""
    pairing.require_row_for_row()
    if small.likelihood.absorbed or large.likelihood.absorbed:
        from likreg.estimation.absorbed import with_effects_as_offsets

        small, large = with_effects_as_offsets(small, large)
        pairing = pair(small.likelihood, large.likelihood)
    theta, space = _arbitrary_point(small), large.space
    start, extra = pairing.translate(theta, large.theta)
    extra &= space.basis.any(axis=1)
    if pairing.same_density:
        if not np.allclose(space.embed(start[space.kept]), start, rtol=_RTOL, atol=_ATOL):
            raise not_nested("the second holds a parameter fixed that the first does not")
        return 0
    outward = pairing.towards_boundaries(extra)
    search = _Search(theta, large.likelihood.parameters, space, start, extra, outward, large.theta)
    if (count := pairing.on_observations(search.boundary_count, enough=400 + 20 * len(start))) is None:
        raise not_nested(
            "no parameters of the second were found that give the first's log-likelihood, constants included"
        )
    return count


def _arbitrary_point(small: Estimate) -> Floats:
    """A point with a finite likelihood near the small estimate. At the estimate itself a match could be chance."""
    kept, rng = small.space.kept, np.random.default_rng(0)
    sizes = np.minimum(np.sqrt(small.inverse_information.diagonal()[kept]), 1 + np.abs(small.theta[kept]))
    step = small.space.basis @ (sizes * rng.choice([-1, 1], len(kept)) * rng.uniform(0.5, 1, len(kept)))
    step = np.where(small.likelihood.parameters.has_boundary, np.clip(step, -0.5, 0.5), step)
    for _ in range(0 if small.is_linear else 40):
        if small.likelihood.evaluate(small.theta + step).finite:
            break
        step /= 4
    return small.space.embed((small.theta + step)[kept])


@dataclass(frozen=True, eq=False)
class _Search:
    """The search for a point of the large model that matches `point` of the small one. It runs where the rows live.

    Attributes:
        parameters, space, estimate: The large model's.
        start: `point`, translated.
        extra: The coordinates that have no counterpart in the small model.
        outward: Each direction moves one extra parameter that has a boundary, equally in all rows.
    """

    point: Floats
    parameters: ParameterMap
    space: Subspace
    start: Floats
    extra: Array
    outward: list[Floats]
    estimate: Floats

    def boundary_count(self, small: Pointwise, large: Pointwise) -> int | None:
        """How many extra parameters are on a boundary at a matching point; None if none is found."""
        wanted, parameters, space = small(self.point, 0), self.parameters, self.space
        allowed = _MATCH * (1 + np.abs(wanted))
        for candidate in self._candidates(large, wanted):
            point = space.embed(candidate[space.kept])
            if (np.abs(large(point, 0) - wanted) <= allowed).all():
                # Near a limit, a score is about as large as what is left of the log-likelihood.
                excess = np.abs(large(point, 1)) - 10 * allowed[:, None]
                flat = self.extra & parameters.has_boundary & (excess.max(axis=0) < _FLAT)
                return sum(
                    int(flat[span].all() if isinstance(segment, Coefficients) else flat[span].sum())
                    for segment, span in zip(parameters.segments, parameters.spans, strict=True)
                    if segment.size
                )
        return None

    def _candidates(self, large: Pointwise, wanted: Floats) -> Iterator[Floats]:
        """The extra parameters at their limits, and then wherever least squares takes them."""
        from scipy.optimize import least_squares

        space, outward = self.space, self.outward
        plain = np.where(self.extra & self.parameters.has_boundary, 0, self.start)
        if len(outward) <= 3:
            for distances in (*((far, -far) for far in _FAR), _FURTHER):
                for each in itertools.product(distances, repeat=len(outward)):
                    yield plain + np.array(each) @ np.reshape(outward, (-1, len(plain)))

        def fitted(theta: Floats, basis: Floats) -> Iterator[Floats]:
            if basis.size and np.isfinite(large(theta, 0) - wanted).all():
                found = least_squares(
                    lambda step: large(theta + basis @ step, 0) - wanted,
                    np.zeros(basis.shape[1]),
                    lambda step: large(theta + basis @ step, 1) @ basis,
                    x_scale="jac",
                    gtol=None,
                    max_nfev=150,
                )
                yield theta + basis @ found.x

        for theta in (plain, self.start, self.estimate):
            theta = space.embed(theta[space.kept])
            yield from fitted(theta, space.basis[:, self.extra[space.kept]])
            yield from fitted(theta, space.basis)
