"""The search for the highest of several maxima.

1. Maximise from the start that was given. Stop if the likelihood is declared unimodal, or showed only concavity.
2. If every row was concave in the main predictors, only the other parameters can have a second maximum. Stop if the
   quadratic model holds in their weakest direction.
3. Try a few more starts, and many more if any of those ends somewhere new. On large data the trials use a subsample.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likreg.errors import ConvergenceError, LikregError, SeparationError
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats, float64
from likreg.numerics.linalg import ScaledSymmetric
from likreg.numerics.threads import quiet_blas_for
from likreg.solvers import tolerances as tol
from likreg.solvers.failures import Partial, is_exact
from likreg.solvers.kinks import with_caveats
from likreg.solvers.maximise import Optimum, from_any_start, from_one_start
from likreg.solvers.newton import rounding
from likreg.solvers.objective import Path, Restricted
from likreg.solvers.quadratic import Quadratic
from likreg.solvers.starts import climb, further_starts
from likreg.solvers.unfolded import approach, folded

_FEW, _FEW_IF_LARGE, _MANY = 4, 2, 20  # further starts: at first, and once the likelihood has shown a second maximum
_TRIAL_STEPS = 50  # a trial that needs more is on its way to a spike or to infinity
_SPARSE = 30  # observations a parameter, below which a profile may have other ridges with no local sign of them
_SMALL = 10_000  # observations, up to which a trial takes only milliseconds


class Search(NamedTuple):
    """What a search found.

    Attributes:
        optimum: The highest proper maximum.
        others: The other maxima of all the rows that it met, from the highest down.
        starts: How many starts it tried, the first included.
        path: What they met, and Newton's iterations from all of them.
        plateau: A higher point where the likelihood levels off with no maximum, as on the way to infinity.
    """

    optimum: Optimum
    others: tuple[Optimum, ...]
    starts: int
    path: Path
    plateau: Partial | None = None


@np.errstate(all="ignore")
def search(
    likelihood: Likelihood, start: Floats, space: Subspace | None = None, starts: int = 0, *, supremum: bool = False
) -> Search:
    """`maximise`, and then further starts: as many as the likelihood's shape calls for, and `starts` more."""
    space = Subspace.whole(len(start)) if space is None else space
    if (unfolding := likelihood.unfolded(space)) is not None:
        with quiet_blas_for(likelihood.nobs):
            near, tried = approach(unfolding, start, space)
            inner = search(unfolding, near, space, starts, supremum=supremum)
        optimum, *others = (
            folded(unfolding, each, supremum or k > 0) for k, each in enumerate([inner.optimum, *inner.others])
        )
        return inner._replace(optimum=optimum, others=tuple(others), starts=inner.starts + tried - 1)
    objective, start = Restricted(likelihood, space), start[space.kept]
    with quiet_blas_for(likelihood.nobs), float64():  # once, rather than in each pass
        if likelihood.kinks is not None:
            return _among_vertices(objective, start, starts, supremum)
        try:
            first = from_any_start(objective, start, supremum)
        except ConvergenceError as error:
            is_final = isinstance(error, SeparationError) or not np.isfinite(error.partial.loglik)
            if is_final or not start.size or not (starts or _may_have_several(objective)):
                raise
            trials = _Trials(objective, start, None, supremum)
            trials.note_failure(error.partial)
            if (found := trials.run(_FEW, starts)) is None:
                raise
            return found
        if space.size and (starts or _may_have_several(objective, first)):
            trials = _Trials(objective, start, first, supremum)
            if found := trials.run(trials.needed(), starts):
                return found
        return Search(first, (), 1, objective.path)


@np.errstate(all="ignore")
def highest(likelihood: Likelihood, found: Optimum, space: Subspace, path: Path, *, supremum: bool = False) -> Optimum:
    """`found` or a higher maximum, for a restriction or a replicate of a likelihood whose search took `path`."""
    if not space.size or likelihood.is_unimodal or likelihood.kinks is not None:
        return found
    own = likelihood.start()
    objective = Restricted(likelihood, space, replace(path, is_concave=False))
    with quiet_blas_for(likelihood.nobs):
        trials = _Trials(objective, (found.theta if own is None else own)[space.kept], found, supremum)
        trials.run(3 * _FEW if likelihood.nobs < _SPARSE * space.size else trials.needed(), 0)
    return trials.best or found


def _among_vertices(objective: Restricted, start: Floats, starts: int, supremum: bool) -> Search:
    """`search` for a likelihood with kinks, where Newton's trials would stall. Each start is solved in full."""
    maxima, rng = [from_any_start(objective, start, supremum)], np.random.default_rng(0)
    is_curved = objective.path.iterations > 2  # a linear programme takes one round, and one to confirm it
    starts += _FEW * (is_curved and objective.nobs <= _SMALL)
    for k in range(starts):
        best = maxima[0]
        root = best.space.basis @ ScaledSymmetric(best.information).inverse_root
        step = (root @ rng.normal(size=best.space.size))[objective.space.kept] * tol.PROBE * 4 ** (k % 3 / 2)
        with contextlib.suppress(ConvergenceError):
            found = from_any_start(objective, best.theta[objective.space.kept] + step, supremum)
            if all(abs(found.value - each.value) > tol.HIGHER for each in maxima):
                maxima = sorted([*maxima, found], key=lambda each: -each.value)
    return Search(with_caveats(objective.likelihood, maxima[0]), tuple(maxima[1:]), 1 + starts, objective.path)


def _may_have_several(objective: Restricted, first: Optimum | None = None) -> bool:
    if objective.likelihood.is_unimodal:
        return False
    path = objective.path
    has_boundary = objective.likelihood.parameters.has_boundary
    at_limit = first is not None and any((boundary.held * has_boundary).any() for boundary in first.boundaries)
    # Without a family no row's curvature is seen, and a likelihood with both a location and a scale is not concave.
    has_scale = objective.likelihood.family is None and has_boundary.any() and not has_boundary.all()
    return path.has_convex_row or not path.is_concave or at_limit or bool(has_scale)


class _Trials:
    """Runs from further starts. Each is judged by its value alone, so a maximum with swapped labels is no new one."""

    def __init__(self, objective: Restricted, start: Floats, first: Optimum | None, supremum: bool) -> None:
        self.objective, self.start, self.supremum = objective, start, supremum
        self.best, self.maxima = first, [] if first is None else [first]
        self.plateaus: list[Partial] = []
        self.sample = objective.likelihood.subsample()
        self.trial = objective if self.sample is None else replace(objective, likelihood=self.sample.likelihood)
        self.unit = 1 if self.sample is None else 1 / self.sample.share  # the sampling error of a trial's value
        self.same = tol.SAME_MAXIMUM * self.unit

    def needed(self) -> int:
        """How many starts to try before any has met a second maximum."""
        objective, likelihood = self.objective, self.objective.likelihood
        if not _may_have_several(objective, self.best):
            return 0
        is_small, rows_unseen = likelihood.nobs <= _SMALL, likelihood.family is None
        if objective.path.has_convex_row or (is_small and rows_unseen):
            return _FEW if is_small else _FEW_IF_LARGE
        return 0 if self._is_quadratic() else _FEW if is_small else _FEW_IF_LARGE

    def _is_quadratic(self) -> bool:
        """Whether the fall is about as predicted, on both sides of the estimate along the weakest direction."""
        assert self.best is not None
        objective, best = self.objective, self.best
        if best.boundaries:
            return False
        covariance = Subspace.whole(best.space.size).inverse(best.information / objective.likelihood.dispersion)
        others = objective.space.kept >= objective.likelihood.parameters.main_size
        among = np.flatnonzero(others if others.any() else ~others)
        if not np.isfinite(covariance).all():
            return False
        sizes, vectors = np.linalg.eigh(covariance[np.ix_(among, among)])
        step = tol.PROBE * covariance[:, among] @ vectors[:, -1] / np.sqrt(sizes[-1])
        theta, is_sampled = best.theta[objective.space.kept], self.sample is not None
        top = self.trial.evaluate(theta).value if is_sampled else best.value / objective.likelihood.dispersion
        falls = np.array([top - self.trial.evaluate(theta + side * step).value for side in (1, -1)])
        # A sample's maximum is elsewhere, but the mean of the two falls does not depend on that.
        ratios = (falls.mean() if is_sampled else falls) / (tol.PROBE**2 / 2)
        return bool(np.all(np.abs(np.log(ratios)) < np.log(tol.QUADRATIC)))

    def run(self, needed: int, asked: int) -> Search | None:
        """None if there is no maximum."""
        count = 0
        if needed or asked:
            known = [self._trial_value(self.best)] if self.best else []
            for start in further_starts(self.trial, self.start, self.best, self.unit):
                count += 1
                end = climb(self.trial, start, _TRIAL_STEPS, self.same / 2)
                if end is not None and end.decrement < self.same and self._is_new(end, known):
                    known.append(end.at.value + end.decrement / 2)
                    # For a supremum a lower maximum is of no use, and on a boundary it is slow to finish.
                    margin = self.unit if self.sample is not None else self.same if self.supremum else np.inf
                    if known[-1] > max(known) - margin:
                        self._finish(end)
                if count >= asked + (_MANY if needed and len(known) != 1 else needed):
                    break
        if self.best is None:
            return None
        others = sorted((each for each in self.maxima if each is not self.best), key=lambda each: -each.value)
        higher = [each for each in self.plateaus if each.loglik > self.best.value + self.same]
        plateau = max(higher, key=lambda each: each.loglik, default=None)
        return Search(self.best, tuple(others), 1 + count, self.objective.path, plateau)

    def _trial_value(self, optimum: Optimum) -> float:
        """The value at which a trial would meet this maximum."""
        if self.sample is None:
            return optimum.value / self.objective.likelihood.dispersion
        end = climb(self.trial, optimum.theta[self.objective.space.kept], _TRIAL_STEPS, self.same / 2)
        return -np.inf if end is None else end.at.value + end.decrement / 2

    def _is_new(self, end: Quadratic, known: list[float]) -> bool:
        if self.sample is None and end.at.value > max(known, default=-np.inf) + tol.HIGHER:
            return True
        return all(abs(end.at.value + end.decrement / 2 - value) > self.same for value in known)

    def _finish(self, end: Quadratic) -> None:
        """Converge on all the rows, and keep the result if it is a new and proper maximum."""
        objective, best = self.objective, self.best
        try:
            found = from_one_start(objective, end.theta, self.supremum)
        except ConvergenceError as error:
            self.note_failure(error.partial)
            return
        margin = (tol.HIGHER + 10 * rounding(objective, end)) * objective.likelihood.dispersion
        if any(abs(found.value - each.value) <= margin for each in self.maxima):
            return
        if best is None or found.value > best.value:
            if best is not None and self._is_spike(found, best):
                return
            self.best = found
        self.maxima.append(found)

    def note_failure(self, stopped: Partial) -> None:
        """Remember where a solve failed if the rise had died out there, as it never does in a spike."""
        objective = self.objective
        end = climb(objective, stopped.theta[objective.space.kept], 0, 0.0)
        if end and end.decrement < tol.SAME_MAXIMUM and not is_exact(end.theta, end.at.information, objective.nobs):
            self.plateaus.append(stopped)

    def _is_spike(self, found: Optimum, best: Optimum) -> bool:
        """Whether its lead, and what it says of some parameter, rest on no more rows than there are parameters."""
        likelihood, space = self.objective.likelihood, found.space
        if self.sample is not None or not likelihood.has_observations:
            return False
        try:
            counts = np.array(likelihood.rows().counts)
            gains = likelihood.pointwise(found.theta) - likelihood.pointwise(best.theta)
            order = np.argsort(-gains)
            counts[order] = np.clip(np.cumsum(counts[order]) - self.objective.space.size, 0, counts[order])
            if gains @ counts > 0 or not counts.any():
                return False
            rest = space.reduce(likelihood.with_counts(counts).evaluate(found.theta)).information
        except LikregError:  # the rows are out of reach
            return False
        is_separated = any(boundary.separated is not None for boundary in found.boundaries)
        # A slope may rest on a few far rows at a proper maximum too, but it is then no sharper than at the other.
        curvatures, before = found.information.diagonal(), space.reduce(likelihood.evaluate(best.theta)).information
        is_narrow = likelihood.parameters.has_boundary[space.kept] | (before.diagonal() < tol.SPIKE * curvatures)
        return is_separated or bool((is_narrow & (rest.diagonal() < tol.SPIKE * curvatures)).any())
