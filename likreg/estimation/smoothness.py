"""The criterion that chooses smoothness: the likelihood with the coefficients integrated out by Laplace's method.

    l = J(mode) - b'Pb / 2 + log det P / 2 - log det(I + P) / 2                        (Wood, Pya and Saefken, 2016)

P is diagonal, with 1 / tau on a smooth's penalised coefficients. Their variance is tau = (unit x sinh t)^2, so that
the coordinate t is like log(sd) for a wiggly curve, and a straight line is the ordinary point t = 0.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likreg.families.links import as_domain
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import MAX_LINK_STEP, Linked
from likreg.likelihood.protocol import Folded, Likelihood, Unfolding
from likreg.likelihood.smooths.conditional import Conditional
from likreg.likelihood.smooths.model import Smoothed
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric, symmetrised
from likreg.solvers.newton import Status, newton
from likreg.solvers.objective import Restricted, Tally
from likreg.solvers.quadratic import Quadratic

_STRAIGHT = 1e-5  # the least |t| that is used, at which a smooth has 1e-10 degrees of freedom beyond its line
_AT_MODE = 1e-16  # a decrement of the coefficients that the criterion cannot tell from zero
_STEP = 1e-4  # of a coordinate's scale, for forward differences of the score
_ABSORBED = 1e-11  # the share of a smooth's information that other terms leave, if only rounding is left
_GRID = np.append(0, np.logspace(-2, 14, 129))  # tau, in units of the smoothest column's sampling variance


class Mode(NamedTuple):
    """The coefficients' maximum: theta, J's evaluation there, and the penalised model in the free coefficients."""

    theta: Floats
    at: Evaluation
    model: Quadratic


class _Penalised(Likelihood):
    """J - b'Pb / 2, which remembers its last evaluation of J."""

    def __init__(self, model: Smoothed, conditional: Conditional, precisions: Floats) -> None:
        self.parameters, self.nobs = model.parameters, model.nobs
        self.conditional, self.precisions = conditional, precisions
        self.last: tuple[Floats, Evaluation] | None = None

    def plain(self, theta: Floats) -> Evaluation:
        if self.last is None or not np.array_equal(theta, self.last[0]):
            self.last = theta, self.conditional.at(theta)
        return self.last[1]

    def evaluate(self, theta: Floats) -> Evaluation:
        (value, score, information), pull = self.plain(theta)[:3], self.precisions * theta
        return Evaluation(value - pull @ theta / 2, score - pull, information + np.diag(self.precisions))


@dataclass(eq=False)
class Criterion(Unfolding):
    """l in the model's coordinates, of which it ignores the coefficients', and then in each smooth's t.

    Attributes:
        inner: The coefficients that are free. Each other coordinate of its origin is replaced.
        outer: Which other coordinates of the model are free.
        units: Each smooth's.
        last: The last mode, from which the next is predicted.
        is_rough: Whether the rows are so many that the rough information is as good as the exact.
        tally: The points tried so far, and the searches begun, which copies share.
    """

    model: Smoothed
    conditional: Conditional
    inner: Subspace
    outer: Array
    units: Floats
    last: tuple[Floats, Evaluation]
    is_rough: bool = False
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        own, real = (self.conditional.marginal or self.model).parameters, as_domain("real")
        labels = Linked([f"the smoothness of {each.label}" for each in self.model.each], real, real.link)
        self.nobs, self.parameters, self.size = self.model.nobs, own.followed_by([labels]), own.size
        self.parameters.max_step[self.size :] = MAX_LINK_STEP / 2
        self._known: tuple[Floats, Evaluation, Floats] | None = None

    @cached_property
    def places(self) -> list[Array]:
        """Each smooth's penalised coefficients among the free ones."""
        return [np.searchsorted(self.inner.kept, np.r_[each.span]) for each in self.model.each]

    @cached_property
    def _penalised(self) -> tuple[Array, Floats]:
        """All of `places`, and the matrix that sums over each smooth's."""
        counts = list(map(len, self.places))
        return np.concatenate(self.places), np.repeat(np.eye(len(counts)), counts, axis=1)

    @cached_property
    def _integrated(self) -> Array:
        """Those of the free coefficients that are integrated out."""
        return np.arange(self.inner.size) if self.model.reml else np.sort(self._penalised[0])

    def variances(self, point: Floats) -> Floats:
        """Each tau."""
        return (self.units * np.sinh(np.maximum(np.abs(point[self.size :]), _STRAIGHT))) ** 2

    def precisions(self, variances: Floats) -> Floats:
        """The diagonal of P, over the model's coordinates."""
        precisions = np.zeros(self.size)
        precisions[self.inner.kept[self._penalised[0]]] = (1 / variances) @ self._penalised[1]
        return precisions

    # The coefficients' mode

    def mode(self, theta: Floats, variances: Floats, good_enough: float = _AT_MODE) -> Mode | None:
        """The maximum over the coefficients, with theta's other coordinates held; None if there is none."""
        kept, (old, there) = self.inner.kept, self.last
        penalised = _Penalised(self.model, self.conditional, precisions := self.precisions(variances))
        moved = np.where(self.inner.basis.any(axis=1), old, theta)
        objective = Restricted(penalised, replace(self.inner, origin=moved - self.inner.basis @ old[kept]))
        start = self._predicted(there._replace(score=there.score - there.information @ (moved - old)), precisions)[0]
        at = objective.evaluate(start)
        if not (at.finite and at.value > there.value - precisions @ old**2 / 2 - 1):
            before = objective.evaluate(old[kept])
            start, at = (start, at) if at.finite and not before.value > at.value else (old[kept], before)
        if not at.finite:
            return None
        here, status = newton(objective, start, at, good_enough=good_enough, iterations=200)
        if status is not Status.MAXIMUM or not here.concave:
            return None
        self.last = (found := objective.space.embed(here.theta)), penalised.plain(found)
        return Mode(*self.last, here)

    def _predicted(self, at: Evaluation, precisions: Floats) -> tuple[Floats, ScaledSymmetric, Evaluation]:
        """The mode of the quadratic model `at` around the last one, with its factorised information, and that model."""
        at, before = self.inner.reduce(at), self.last[0][self.inner.kept]
        factor = ScaledSymmetric(at.information + np.diag(precisions[self.inner.kept]))
        return factor.solve(at.score + at.information @ before), factor, at

    def covariance(self, at: Evaluation, variances: Floats) -> Floats:
        """V, in the model's coordinates: the inverse of I + P over the coefficients that are integrated out."""
        basis = self.inner.basis[:, self._integrated]
        information = basis.T @ (at.information + np.diag(self.precisions(variances))) @ basis
        return basis @ ScaledSymmetric(information).inverse @ basis.T

    # Its value and derivatives

    @np.errstate(all="ignore")
    def rough(self, theta: Floats, with_information: bool = False) -> Evaluation:
        """The information is that for a quadratic J."""
        if self._known is None or not np.array_equal(theta, self._known[0]):
            self._known = theta.copy(), *self._at(theta)
            self.tally.iterations += 1
        return self._known[1]

    def _at(self, point: Floats) -> tuple[Evaluation, Floats]:
        """`rough`, and the scale of each coordinate."""
        size, outer, variances = len(point), self.outer, self.variances(point)
        if (mode := self.mode(point[: self.size], variances)) is None:
            return Evaluation.undefined(size), np.ones(size)
        scales = self._scales(mode)
        at, basis, model = self.conditional.completed(mode.theta, mode.at, scales), self.inner.basis, mode.model
        (penalised, sums), integrated = self._penalised, self._integrated
        own, cross = basis.T @ at.information @ basis, basis.T @ at.information[:, outer]
        precisions, inverse = (1 / variances) @ sums, model.inverse
        logdet, covariance = model.logdet, inverse
        if not self.model.reml:
            factor = ScaledSymmetric(model.at.information[np.ix_(integrated, integrated)])
            logdet, covariance = factor.logdet, np.zeros(inverse.shape)
            covariance[np.ix_(integrated, integrated)] = factor.inverse

        # In tau. As tau goes to zero I V P stays finite, and so does g = P b, which is also J's score.
        pulls = sums * (at.score @ basis - own @ model.newton)[penalised]
        left, of_mode = ((own[penalised] @ each[:, penalised]) * precisions for each in (covariance, inverse))
        score = ((pulls**2).sum(axis=1) - sums @ left.diagonal()) / 2
        information = pulls @ of_mode @ pulls.T - sums @ (left * left.T) @ sums.T / 2

        t, m = point[self.size :], len(outer)
        first, second = self.units**2 * np.sinh(2 * t), 2 * self.units**2 * np.cosh(2 * t)
        moves = np.hstack([-inverse @ cross, (inverse[:, penalised] * precisions) @ pulls.T * first])
        tangents, free = basis @ moves, np.append(outer, np.arange(self.size, size))
        tangents[outer, np.arange(m)] = 1.0
        scales = np.append(scales, np.ones(len(t)))
        more, drift = self.conditional.drift(mode.theta, basis @ covariance @ basis.T, tangents, scales[free])

        value = model.at.value + model.decrement / 2 + more + (np.log(precisions).sum() - logdet) / 2
        full = Evaluation(value, np.zeros(size), np.zeros((size, size)))
        full.score[free] = np.append(at.score[outer] - model.newton @ cross, score * first) + drift
        bends = np.zeros((len(free), len(free)))
        bends[:m] = cross.T @ moves
        bends[m:, :m] = bends[:m, m:].T
        bends[:m, :m] += at.information[np.ix_(outer, outer)]
        bends[m:, m:] = information * np.outer(first, first) - np.diag(score * second)
        full.information[np.ix_(free, free)] = (bends + bends.T) / 2
        return full, scales

    def _scales(self, mode: Mode) -> Floats:
        """The change in each of the model's coordinates over which the curvature may change."""
        errors = np.sqrt(self.nobs / np.abs(mode.at.information.diagonal()))
        scales = np.where(self.parameters.has_boundary[: self.size] | ~np.isfinite(errors), 1.0, errors)
        if (marginal := self.conditional.marginal) is not None:
            for segment in (each for each in marginal.segments if not each.has_boundary):
                span = segment.term.span
                scales[span] = np.hypot(marginal.errors[span], np.abs(mode.theta[span]).max())
        return scales

    def score(self, theta: Floats) -> Floats:
        return self.rough(theta).score

    @np.errstate(all="ignore")
    def evaluate(self, theta: Floats) -> Evaluation:
        if self.is_rough or not (at := self.rough(theta)).finite:
            return self.rough(theta)
        assert self._known is not None
        information, last = np.zeros(at.information.shape), self.last
        for k in [*self.outer, *range(self.size, len(theta))]:
            step = _STEP * self._known[2][k]
            information[k] = (at.score - self._at(theta + step * np.eye(1, len(theta), k)[0])[0].score) / step
            self.last = last
        return at._replace(information=symmetrised(information, np.abs(information.diagonal()) * self._known[2] ** 2))

    @property
    def is_unimodal(self) -> bool:
        """Not known, but `scanned` looks for other maxima far more cheaply than restarts would."""
        return True

    # As an `Unfolding`

    def starts(self, theta: Floats) -> Iterator[Floats]:
        yield theta

    def folded(self, theta: Floats, precisions: Floats) -> Folded:
        size, more, n_labels = self.size, len(theta) - self.size, len(self.model.parameters.labels)
        own = Folded(
            theta[:size], np.eye(size), np.zeros((0, size)), np.full(n_labels, np.nan), np.zeros(n_labels, bool), ""
        )
        if (marginal := self.conditional.marginal) is not None:
            own = marginal.folded(theta[:size], precisions[:size])
        jacobian = np.eye(len(theta))
        jacobian[:size, :size] = own.jacobian
        held, limits = np.pad(own.held, ((0, 0), (0, more))), np.append(own.limits, np.full(more, np.nan))
        lost = np.pad(own.lost, (0, more))
        return Folded(np.append(own.theta, theta[size:]), jacobian, held, limits, lost, own.description)

    # A search of each smooth's whole range

    def scanned(self, variances: Floats, which: Sequence[int]) -> tuple[Floats, Floats, float]:
        """Each tau in turn at its best on a grid, if J is quadratic around the last mode; new units; and the gain.

        A unit is NaN where the other terms leave a smooth's penalised part no information.
        """
        variances, units, gain = variances.copy(), self.units.copy(), 0.0
        for j in which:
            before, variances[j], own = variances[j], (self.units[j] * _STRAIGHT) ** 2, self.places[j]
            mode, factor, at = self._predicted(self.last[1], self.precisions(variances))
            left = at.information[own] @ factor.solve(np.eye(len(mode))[:, own]) / variances[j]
            values, vectors = np.linalg.eigh(np.nan_to_num(left + left.T) / 2)
            if not (factor.least_pivot and values[-1] > _ABSORBED * np.abs(at.information.diagonal()[own]).max()):
                variances[j], units[j] = (variances[j], np.nan) if factor.least_pivot else (before, units[j])
                continue
            squares = (mode[own] / variances[j] @ vectors)[values > _ABSORBED**1.3 * values[-1]] ** 2
            tried, values = np.append(_GRID / values[-1], before)[:, None], values[-len(squares) :]
            heights = (squares * tried / (1 + tried * values) - np.log1p(tried * values)).sum(axis=1) / 2
            units[j], gain = values[-1] ** -0.5, gain + heights.max() - heights[-1]
            variances[j] = max(tried[heights.argmax(), 0], (units[j] * _STRAIGHT) ** 2)
        return variances, units, gain
