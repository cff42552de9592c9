"""The likelihood's supremum under a hypothesis, for LR tests, score tests and profiles."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from likreg.errors import ConvergenceError, DataError, LikregError, listing
from likreg.estimation.estimate import Estimate
from likreg.estimation.linear_model import SumOfSquares, has_closed_form
from likreg.inference.testing.hypothesis import Hypothesis
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.parameters import MAX_LINK_STEP
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.solvers.augmented_lagrangian import maximise_given
from likreg.solvers.boundaries import Boundary
from likreg.solvers.maximise import Optimum, maximise
from likreg.solvers.search import highest
from likreg.solvers.starts import possible_start
from likreg.solvers.tolerances import HIGHER

_ROUNDING = 1e-12  # of a log-likelihood, which its sum may lose
_AT_LIMIT, _LIMIT_ROUNDING = 1e-4, 1e-14  # a change that small, absolute plus relative, ends the walk to a boundary
_NEARLY_AT_LIMIT = 1e-2  # once changes are smaller, one that fails to shrink is the density's rounding
_REDUNDANT = 1e-15  # an eigenvalue of the constraints' correlation below this is rounding
_ORTHOGONAL = 1e-10  # a smaller cosine between a constraint and a direction of recession is rounding


@dataclass(frozen=True, eq=False)
class RestrictedFits:
    """Maxima, under hypotheses, of the objective l that an estimate maximised, which includes any penalty.

    The LR statistic of a restricted maximum l_0 is 2 (l(theta_hat) - l_0) / dispersion.

    Attributes:
        estimate: The unrestricted fit.
        likelihood: l. The linear model has it in closed form, which needs no pass over the rows.
        dispersion: Pearson's estimate for a quasi-likelihood; 1 otherwise.
    """

    estimate: Estimate

    def __post_init__(self) -> None:
        self.estimate.likelihood.require_smooth("A likelihood ratio")
        if self.estimate.is_exact:
            raise LikregError("The fit is exact, so its likelihood has no maximum to compare others with.")

    @cached_property
    def likelihood(self) -> Likelihood:
        return SumOfSquares.of(self.estimate) if has_closed_form(self.estimate) else self.estimate.objective

    @property
    def dispersion(self) -> float:
        return self.estimate.quasi_dispersion

    def lr_statistic(self, value: float) -> float:
        """The likelihood ratio statistic of a point with this value."""
        return 2 * (self.estimate.optimum.value - value) / self.dispersion

    def higher_maximum(self, theta: Floats, value: float) -> str:
        """A message for the user if a point has a higher likelihood than their estimate; otherwise empty."""
        maximum, parameters = self.estimate.optimum.value, self.likelihood.parameters
        if value - maximum < HIGHER * self.dispersion + _ROUNDING * abs(maximum):
            return ""
        pairs = zip(parameters.labels, parameters.natural(theta), strict=True)
        start = listing((f"{label!r}: {number:.6g}" for label, number in pairs), most=30)
        return (
            f"The estimate is only a local maximum: the log-likelihood is higher by {value - maximum:.4g} at "
            f"{{{start}}}. Refit with these as start=."
        )

    def free_beside(self, rows: Floats) -> tuple[Subspace, Optimum]:
        """The space to constrain by `rows @ theta`, and the maximum on it.

        Constraints that are orthogonal to a separation leave it in place, so it need not be found again.
        """
        estimate, sizes = self.estimate, np.abs(rows).max(axis=1, keepdims=True)
        if any((np.abs(rows @ each.held.T) > _ORTHOGONAL * sizes).any() for each in estimate.separations):
            return estimate.space, estimate.optimum
        others = tuple(each for each in estimate.optimum.boundaries if each.separated is None)
        return estimate.finite_space, replace(estimate.optimum, boundaries=others)

    def highest(self, optimum: Optimum, space: Subspace, likelihood: Likelihood | None = None) -> Optimum:
        """A supremum over `space`, or a higher one from further starts if the likelihood may have several ridges."""
        search = self.estimate.search
        if search is None or (search.starts == 1 and not self.estimate.is_penalised):
            return optimum
        return highest(likelihood or self.likelihood, optimum, space, search.path, supremum=True)

    def under(self, hypothesis: Hypothesis, near: Optimum | None = None) -> Optimum:
        """The supremum where the hypothesis holds, sought from the estimate or from another optimum."""
        parameters, estimate = self.likelihood.parameters, self.estimate
        free, maximum = self.free_beside(hypothesis.stacked()[0] @ parameters.jacobian(np.zeros(parameters.size)))
        near = near or maximum
        start = off_boundaries(self.likelihood, near.theta, near.boundaries)
        if is_separated(near):  # no nearby point need be any good
            start = estimate.interior_start()
        linear, nonlinear, outward = _by_kind(self.likelihood, hypothesis)

        def solve(space: Subspace, theta: Floats) -> Optimum:
            if nonlinear:
                rows, targets = map(np.array, zip(*nonlinear, strict=True))
                gradients = rows @ parameters.jacobian(estimate.theta)
                errors = np.sqrt(np.einsum("ij,jk,ik->i", gradients, estimate.inverse_information, gradients))
                return maximise_given(self.likelihood, theta, space, rows, targets, errors)
            return maximise(self.likelihood, theta, space, supremum=True)

        rows = np.array([row for row, _ in linear]).reshape(-1, parameters.size)
        targets = np.array([target for _, target in linear])
        shift = self._shift(rows, targets - rows @ start)
        try:
            optimum = solve(free.where(rows, targets), start + shift)
        except ConvergenceError:  # the guess may be impossible, or too far out, so go there in steps
            theta = start
            for share in np.arange(1, 9) / 8:
                space = free.where(rows, targets * share + rows @ start * (1 - share))
                if not self.likelihood.evaluate(space.embed((guess := theta + shift / 8)[space.kept])).finite:
                    guess = theta if (found := possible_start(self.likelihood, theta, space)) is None else found
                optimum = solve(space, guess)
                theta = off_boundaries(self.likelihood, optimum.theta, optimum.boundaries)
        if not outward:
            return optimum if nonlinear else self.highest(optimum, free.where(rows, targets))

        if (limit := self._limit(solve, free.where(rows, targets), np.array(outward), optimum)) is not None:
            return limit
        named = listing(f"{parameters.labels[k]} = {hypothesis.pins[k]:g}" for k in hypothesis.on_boundary)
        raise DataError(f"The likelihood has no finite limit at {named}, so the data rule it out without a test.")

    def _limit(
        self, solve: Callable[[Subspace, Floats], Optimum], space: Subspace, outward: Floats, optimum: Optimum
    ) -> Optimum | None:
        """The supremum on the boundary: step `outward` until the changes shrink geometrically, and sum their series."""
        stride, change = MAX_LINK_STEP * np.linalg.pinv(outward).sum(axis=1), np.inf
        theta = off_boundaries(self.likelihood, optimum.theta, optimum.boundaries)
        with contextlib.suppress(ConvergenceError):
            for step in range(12):
                further = solve(space.holding(outward, theta + stride), theta + stride)
                before, change = change, further.value - optimum.value if step else np.inf
                if abs(before) < min(10 * abs(change), _NEARLY_AT_LIMIT):
                    return optimum
                optimum, theta = further, off_boundaries(self.likelihood, further.theta, further.boundaries)
                if step > 1 and abs(change) < _AT_LIMIT + _LIMIT_ROUNDING * abs(optimum.value):
                    rest = change**2 / (before - change) if abs(change) < abs(before) / 2 else 0.0
                    return replace(optimum, value=optimum.value + rest)
        return None

    def _shift(self, rows: Floats, gaps: Floats) -> Floats:
        """The step d with `rows @ d = gaps` that lowers the quadratic approximation of the likelihood the least."""
        covariance = self.estimate.inverse_information @ rows.T  # of theta with the constraints
        step = covariance @ ScaledSymmetric(rows @ covariance).pseudo_solve(gaps, _REDUNDANT)
        return np.clip(step, -self.likelihood.parameters.max_step, self.likelihood.parameters.max_step)


def _by_kind(
    likelihood: Likelihood, hypothesis: Hypothesis
) -> tuple[list[tuple[Floats, float]], list[tuple[Floats, float]], list[Floats]]:
    """The constraints that are linear in working coordinates, those that are not, and directions to boundaries."""
    parameters = likelihood.parameters
    linear, nonlinear, outward = [], [], []
    jacobian, at_zero = parameters.jacobian(zero := np.zeros(parameters.size)), parameters.natural(zero)
    for k, value in hypothesis.pins.items():
        if k in hypothesis.on_boundary and parameters.pin(k, at_zero[k]) is not None:
            outward.append(jacobian[k] / np.abs(jacobian[k]).max() * (1 if value == parameters.bounds[k, 1] else -1))
        elif (pin := parameters.pin(k, value)) is not None:
            linear.append(pin)
        else:
            nonlinear.append((np.eye(1, len(jacobian), k)[0], value))
    for row, target in zip(hypothesis.rows, hypothesis.targets, strict=True):
        if row[~parameters.is_linear].any():
            nonlinear.append((row, target))
        else:
            linear.append((row @ jacobian, target))
    return linear, nonlinear, outward


def is_separated(optimum: Optimum) -> bool:
    return any(boundary.separated is not None for boundary in optimum.boundaries)


def off_boundaries(likelihood: Likelihood, theta: Floats, boundaries: Sequence[Boundary]) -> Floats:
    """theta moved back from these boundaries, where the likelihood is too flat for a solver to leave them."""
    for boundary in boundaries:
        unbounded = likelihood.parameters.has_boundary | (boundary.separated is not None)
        reached = boundary.held @ (theta * unbounded)
        far = boundary.held.T @ reached * unbounded
        way = far if boundary.ridge is None else boundary.ridge * reached
        theta = theta - way * max(0.0, 1 - MAX_LINK_STEP / max(np.abs(far).max(), 1.0))
    return theta
