"""The likelihood's supremum under a hypothesis: what LR tests, score tests and profiles all stand on."""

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
from likreg.likelihood.parameters import MAX_LINK_STEP, Coefficients, Linked
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.solvers.augmented_lagrangian import maximise_given
from likreg.solvers.boundaries import Boundary
from likreg.solvers.maximise import Optimum, maximise


@dataclass(frozen=True, eq=False)
class RestrictedFits:
    """What an estimate maximised, Firth's penalty included."""

    estimate: Estimate

    def __post_init__(self) -> None:
        if self.estimate.is_exact:
            raise LikregError("The fit is exact, so its likelihood has no maximum to compare others with.")

    @cached_property
    def likelihood(self) -> Likelihood:
        return SumOfSquares.of(self.estimate) if has_closed_form(self.estimate) else self.estimate.objective

    @cached_property
    def dispersion(self) -> float:
        """What a quasi-likelihood is divided by to act as a likelihood."""
        return self.estimate.dispersion_ratio if self.estimate.is_quasi else 1.0

    def lr_statistic(self, value: float) -> float:
        """The likelihood ratio statistic of a point with this value."""
        return 2 * (self.estimate.optimum.value - value) / self.dispersion

    def better(self, theta: Floats, value: float) -> str:
        """What to tell the user if a point is higher than their estimate; else nothing."""
        top, parameters = self.estimate.optimum.value, self.likelihood.parameters
        if value - top < 1e-6 * self.dispersion + 1e-12 * abs(top):
            return ""
        pairs = zip(parameters.labels, parameters.natural(theta), strict=True)
        start = listing((f"{label!r}: {number:.6g}" for label, number in pairs), most=30)
        return (
            f"The estimate is only a local maximum: the log-likelihood is higher by {value - top:.4g} at "
            f"{{{start}}}. Refit with these as start=."
        )

    def under(self, hypothesis: Hypothesis, near: Optimum | None = None) -> Optimum:
        """The supremum where the hypothesis holds, sought from the estimate or from another optimum."""
        parameters, estimate = self.likelihood.parameters, self.estimate
        near = near or estimate.optimum
        start = off_boundaries(self.likelihood, near.theta, near.boundaries)
        linear, curved, edges = _by_kind(self.likelihood, hypothesis)

        def solve(space: Subspace, theta: Floats) -> Optimum:
            if curved:
                rows, targets = map(np.array, zip(*curved, strict=True))
                slopes = rows @ parameters.jacobian(estimate.theta)
                spread = np.sqrt(np.einsum("ij,jk,ik->i", slopes, estimate.inverse_information, slopes))
                return maximise_given(self.likelihood, theta, space, rows, targets, spread)
            return maximise(self.likelihood, theta, space, supremum=True)

        rows = np.array([row for row, _ in linear]).reshape(-1, parameters.size)
        targets = np.array([target for _, target in linear])
        shift = self._shift(rows, targets - rows @ start)
        try:
            optimum = solve(estimate.space.where(rows, targets), start + shift)
        except ConvergenceError:  # the guess may be impossible, or too far out, so go there in steps
            theta = start
            for share in np.arange(1, 9) / 8:
                space = estimate.space.where(rows, targets * share + rows @ start * (1 - share))
                optimum = solve(space, theta + shift / 8)
                theta = off_boundaries(self.likelihood, optimum.theta, optimum.boundaries)
        if not edges:
            return optimum

        limit = self._limit(solve, estimate.space.where(rows, targets), np.array(edges), optimum)
        if limit is not None:
            return limit
        named = listing(f"{parameters.labels[k]} = {hypothesis.pins[k]:g}" for k in hypothesis.edges)
        raise DataError(f"The likelihood has no finite limit at {named}, so the data rule it out without a test.")

    def _limit(
        self, solve: Callable[[Subspace, Floats], Optimum], space: Subspace, outward: Floats, optimum: Optimum
    ) -> Optimum | None:
        """Walk out to the edges until the changes shrink geometrically, and add up the rest of their series."""
        stride, change = MAX_LINK_STEP * np.linalg.pinv(outward).sum(axis=1), np.inf
        theta = off_boundaries(self.likelihood, optimum.theta, optimum.boundaries)
        with contextlib.suppress(ConvergenceError):
            for step in range(12):
                further = solve(space.holding(outward, theta + stride), theta + stride)
                before, change = change, further.value - optimum.value if step else np.inf
                if abs(before) < min(10 * abs(change), 1e-2):  # a density that has run out of digits
                    return optimum
                optimum, theta = further, off_boundaries(self.likelihood, further.theta, further.boundaries)
                if step > 1 and abs(change) < 1e-4 + 1e-14 * abs(optimum.value):
                    rest = change**2 / (before - change) if abs(change) < abs(before) / 2 else 0.0
                    return replace(optimum, value=optimum.value + rest)
        return None

    def _shift(self, rows: Floats, gaps: Floats) -> Floats:
        """The step that closes the gaps at the least cost to the quadratic model."""
        leaning = self.estimate.inverse_information @ rows.T
        scale = np.sqrt(np.einsum("ij,ji->i", rows, leaning))
        scale[~(scale > 0)] = 1
        step = leaning @ (np.linalg.pinv(rows @ leaning / scale / scale[:, None]) @ (gaps / scale) / scale)
        return np.clip(step, -self.likelihood.parameters.max_step, self.likelihood.parameters.max_step)


def _by_kind(
    likelihood: Likelihood, hypothesis: Hypothesis
) -> tuple[list[tuple[Floats, float]], list[tuple[Floats, float]], list[Floats]]:
    """The constraints that are linear in working coordinates, those that are not, and the ways out to edges."""
    parameters = likelihood.parameters
    linear, curved, edges = [], [], []
    jacobian = parameters.jacobian(np.zeros(parameters.size))
    for k, value in hypothesis.pins.items():
        if k in hypothesis.edges and isinstance(parameters.locate(k)[0], Coefficients | Linked):
            edges.append(jacobian[k] / np.abs(jacobian[k]).max() * (1 if value == parameters.bounds[k, 1] else -1))
        elif (pin := parameters.pin(k, value)) is not None:
            linear.append(pin)
        else:
            curved.append((np.eye(1, len(jacobian), k)[0], value))
    straight = [isinstance(s, Coefficients) or not s.has_boundary for s in parameters.segments for _ in s.labels]
    for row, target in zip(hypothesis.rows, hypothesis.targets, strict=True):
        if row[~np.array(straight)].any():
            curved.append((row, target))
        else:
            linear.append((row @ jacobian, target))
    return linear, curved, edges


def off_boundaries(likelihood: Likelihood, theta: Floats, boundaries: Sequence[Boundary]) -> Floats:
    """A start from which the optimiser can see whether a limiting model is still the best. At the limit all is flat."""
    has_boundary = likelihood.parameters.has_boundary
    for boundary in boundaries:
        far = boundary.held.T @ (boundary.held @ (theta * has_boundary)) * has_boundary
        theta = theta - far * max(0.0, 1 - MAX_LINK_STEP / max(np.abs(far).max(), 1.0))
    return theta
