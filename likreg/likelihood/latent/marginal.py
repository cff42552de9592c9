"""The marginal likelihood as the solvers see it: an `Integral`, in either set of coordinates for each term."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from likreg.errors import FirstFew
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.latent.covariance import Cholesky, Spread
from likreg.likelihood.latent.integral import Integral
from likreg.likelihood.latent.structure import Term
from likreg.likelihood.protocol import Folded, Separation, Unfolding
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.sources.protocol import Remote

_ZERO = 1e-4  # standard errors: an entry of Lambda this near zero raises the log-likelihood by 5e-9 at most
_LEAST_START = 0.2  # of one level's standard error: a start nearer to zero would be at a stationary point
_STEP = 1e-5  # for central differences of the map between coordinates
_MANY_LEVELS = 100  # with fewer, the likelihood of a variance is far from quadratic, and may have several maxima
_MANY_ROWS = 20_000  # with more, a second maximum is too rare to pay for other starts
_CLEAR_PIVOT = 1e-4  # along a separation, differences of the score give squared pivots of up to about 3e-7
_SINGULAR_PIVOT = 1e-8  # less than the preconditioner leaves in any design


@dataclass(frozen=True, eq=False)
class Marginal(Unfolding):
    """l(theta) = log of the integral of the regression's likelihood over the random effects.

    Attributes:
        regression: The model without them, whose coordinates come first.
        integral: l, in Cholesky's coordinates.
        segments: The coordinates of each term.
        constant: What REML adds, so that it integrates over the user's coefficients.
        errors: For each coordinate of Lambda, the standard error that one level's rows give its effect.
    """

    regression: Regression
    integral: Integral
    segments: Sequence[Spread]
    constant: float
    errors: Floats

    def __post_init__(self) -> None:
        vars(self).update(nobs=self.regression.nobs, parameters=self.regression.parameters.followed_by(self.segments))

    def in_cholesky(self, theta: Floats) -> tuple[Floats, Floats]:
        """The integral's coordinates, and their derivative in theta."""
        point, jacobian = theta.copy(), np.eye(len(theta))
        for segment in self.segments:
            span = segment.term.span
            point[span], jacobian[span, span] = segment.cholesky(theta[span])
        return point, jacobian

    @np.errstate(all="ignore")
    def evaluate(self, theta: Floats) -> Evaluation:
        point, jacobian = self.in_cholesky(theta)
        value, score, information = self.integral.evaluate(point)[:3]
        information = jacobian.T @ information @ jacobian
        for segment in (each for each in self.segments if each.has_boundary):
            own, span = theta[segment.term.span], segment.term.span
            changes = [segment.cholesky(own + s)[1] - segment.cholesky(own - s)[1] for s in _STEP * np.eye(len(own))]
            bend = score[span] @ np.array(changes) / (2 * _STEP)
            information[span, span] -= (bend + bend.T) / 2
        return Evaluation(value + self.constant, score @ jacobian, information)

    @np.errstate(all="ignore")
    def rough(self, theta: Floats, with_information: bool = False) -> Evaluation:
        point, jacobian = self.in_cholesky(theta)
        value, score, information = self.integral.rough(point, with_information)[:3]
        for term in (segment.term for segment in self.segments if with_information):
            # Fisher's information about Lambda vanishes with it. Near zero, the curvature is that of squaring it.
            bends = np.maximum(np.nan_to_num(-score[term.diagonal] / point[term.diagonal], posinf=0), 0)
            information[term.span, term.span] += np.diag(bends[term.lower[1]])
        return Evaluation(value + self.constant, score @ jacobian, jacobian.T @ information @ jacobian)

    def score(self, theta: Floats) -> Floats:
        point, jacobian = self.in_cholesky(theta)
        return self.integral.score(point) @ jacobian

    def impossible(self, theta: Floats) -> FirstFew:
        return self.regression.impossible(theta)

    def doubts_curvature(self, theta: Floats, least_pivot: float) -> bool:
        """The rough information is a plain cross product, so it shows a singularity that differences can hide."""
        if least_pivot > _CLEAR_PIVOT:
            return False
        return ScaledSymmetric(self.rough(theta, True).information).least_pivot < _SINGULAR_PIVOT

    def separation(self, theta: Floats) -> Separation | None:
        conditions = self.regression.separation(theta)
        return conditions and _Padded(conditions, self.regression.parameters.size)

    @property
    def is_unimodal(self) -> bool:
        """Not known, but `starts` takes the place of the usual trials, each of which would need exact informations."""
        return True

    # As an `Unfolding`

    def starts(self, theta: Floats) -> Iterator[Floats]:
        """theta in these coordinates, and then the same with variances far smaller or larger, if levels are few."""
        first, doubtful = theta.copy(), []
        for term in self._unfolded:
            first[term.span] = Spread(term).cholesky(theta[term.span])[0]
            first[term.diagonal] = np.maximum(first[term.diagonal], _LEAST_START * self.errors[term.diagonal])
            doubtful += [term] * (self.integral.structure.shapes[term.factor][1] < _MANY_LEVELS)
        yield first
        for term in doubtful if self.nobs <= _MANY_ROWS else ():
            errors = self.errors[term.diagonal]
            for diagonal in (_LEAST_START / 4 * errors, 3 * np.maximum(errors, first[term.diagonal])):
                other = first.copy()
                other[term.span], other[term.diagonal] = 0, diagonal
                yield other

    @cached_property
    def _unfolded(self) -> list[Term]:
        return [segment.term for segment in self.segments if isinstance(segment, Cholesky)]

    def folded(self, theta: Floats, precisions: Floats) -> Folded:
        size, n_labels = len(theta), len(self.parameters.labels)
        point, jacobian, held = theta.copy(), np.eye(size), np.zeros(size, dtype=bool)
        limits, lost, descriptions = np.full(n_labels, np.nan), np.zeros(n_labels, dtype=bool), []
        for term in self._unfolded:
            root, is_zero = term.root(theta), term.root(np.abs(theta) * np.sqrt(np.abs(precisions)) < _ZERO) > 0
            root[is_zero & is_zero.diagonal()] = 0
            edge = Spread(term).edge(root, self.errors[term.diagonal].min())
            labels = slice(term.span.start + n_labels - size, term.span.stop + n_labels - size)
            point[term.span], held[term.span], limits[labels], lost[labels] = edge[:4]
            signs = np.where(root.diagonal() < 0, -1, 1)[term.lower[1]]
            jacobian[term.span, term.span] = signs[:, None] * Spread(term).cholesky(edge.theta)[1]
            descriptions += [edge.description] * bool(edge.description)
        return Folded(point, jacobian, np.eye(size)[held], limits, lost, ", ".join(descriptions))


@dataclass(frozen=True, eq=False)
class _Padded:
    """The regression's `Separation`: what lowers no row's likelihood, whatever the effects, lowers no integral."""

    conditions: Any
    size: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.conditions, name)

    def violated(self, directions: Floats, most: int) -> Remote[Floats]:
        """Each other coordinate is held by the two conditions that it neither rise nor fall."""
        size, others = self.size, np.eye(len(directions))[self.size :]

        def padded(found: Floats, fixed: Floats) -> Floats:
            return np.vstack([np.pad(found, ((0, 0), (0, fixed.shape[1] - size))), fixed])

        held = np.vstack([others, -others])
        return Remote(self.conditions.violated(directions[:size], most).apply(lambda found: padded(found, held)))
