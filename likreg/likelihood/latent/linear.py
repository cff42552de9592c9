"""The integral where the curvature is the same at every mode, as in a linear mixed model.

It is then exact, and the rows enter only through cross products, which are summed once.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.latent.columns import EffectColumns
from likreg.likelihood.latent.integral import Moments, moment_sums
from likreg.likelihood.latent.posterior import Posterior
from likreg.likelihood.latent.structure import Roots, Structure
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.normal import prior_weights
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import BlockCholesky, Blocks, Pattern
from likreg.numerics.linalg import ScaledSymmetric
from likreg.numerics.threads import in_parallel

_CENTRAL, _FORWARD = 1e-4, 1e-6  # steps for differences of the score, relative to each coordinate's scale
_STEADYING = 1e-5  # a penalty that keeps the centre finite, since the columns of smooths need not be independent
_COSTLY = 5_000  # effects, or entries of the dense remainder, past which forward differences are worth their error


@dataclass(frozen=True, eq=False)
class _Solved:
    """What one value of the variances gives, whatever beta is: Lambda / sigma, and the factor of H."""

    cross: Floats
    own: Floats
    variances: Floats
    roots: Roots
    factor: BlockCholesky

    @cached_property
    def projection(self) -> tuple[Floats, Floats]:
        """A = H^-1 Lambda' Z'W[X r] / sigma, and [X r]' V^-1 [X r]."""
        projected = self.factor.solve(scaled := self.roots.times(self.cross, transposed=True))
        return projected, (self.own - scaled.T @ projected) * np.exp(-2 * self.variances[0])


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """The `Integral` of a normal model with one sigma, whose coordinates are beta, log(sigma) and Lambda.

    The response enters as its least-squares residual r, so that its mean costs no digits. W are the rows' weights.

    Attributes:
        gram: Z'WZ.
        cross: Z'W[X r], (effects, p + 1).
        own: [X r]'W[X r].
        centre: The least-squares coefficients.
        constant: The log-likelihood's terms that have no parameter.
        integrated: Under REML, the directions of beta that are integrated out.
    """

    structure: Structure
    pattern: Pattern
    gram: Blocks
    cross: Floats
    own: Floats
    centre: Floats
    nobs: int
    constant: float
    integrated: Floats | None
    _last: list[_Solved | None] = field(default_factory=lambda: [None])

    @staticmethod
    def of(regression: Regression, structure: Structure, integrated: Floats | None) -> CrossProducts:
        mean, source = regression.predictors.each[0], regression.source

        def normal_equations(rows: Rows) -> tuple[Any, ...]:
            weights, response = prior_weights(rows), rows.y - mean.value(rows, np.zeros(structure.size))
            logs = rows.total(np.log(rows.columns["weights"])) if "weights" in rows.columns else 0.0
            weighted = response if weights is None else weights * response
            return mean.gram(rows, weights), mean.transpose_times(rows, weighted), logs

        gram, moment, logs = source.sum(normal_equations)
        ridge, first = np.zeros(len(gram)), len(gram) - regression.data.designs[0].n_penalised
        ridge[first:] = _STEADYING * gram.diagonal()[first:].max(initial=0)
        centre = ScaledSymmetric(gram + np.diag(ridge)).solve(moment)

        def products(rows: Rows) -> tuple[Any, ...]:
            columns, weights = EffectColumns.of(structure, rows), weights_of(rows)
            residuals = rows.y - mean.value(rows, centre)
            weighted = residuals if weights.strides == (0,) else weights * residuals
            cross = np.column_stack([columns.cross(rows, [[weights]], [mean]), columns.transpose_times([weighted])])
            last = np.append(mean.transpose_times(rows, weighted), weighted @ residuals)
            return cross, last, [columns.pattern] * (len(structure.shapes) > 1), *columns.gram([[weights]]).values()

        cross, last, patterns, *blocks = products(source.rows) if source.rows else source.uncut().sum(products)
        pattern = patterns[0] if patterns else Pattern([None] * len(structure.shapes), structure.shapes)
        own = np.vstack([np.column_stack([gram, last[:-1]]), last])
        constant = (logs - regression.nobs * np.log(2 * np.pi)) / 2
        cells = dict(zip(pattern.cells, blocks, strict=True))
        return CrossProducts(structure, pattern, cells, cross, own, centre, regression.nobs, constant, integrated)

    def solved(self, theta: Floats) -> _Solved:
        """The last is kept, since a search ends where the exact evaluation starts."""
        variances, last = theta[len(self.centre) :].copy(), self._last[0]
        if last is None or not np.array_equal(last.variances, variances):
            roots = self.structure.roots(theta / np.exp(variances[0]), self.pattern)
            factor = BlockCholesky(self.pattern, roots.curvature(self.gram))
            last = self._last[0] = _Solved(self.cross, self.own, variances, roots, factor)
        return last

    def rough(self, theta: Floats, with_information: bool) -> Evaluation:
        """The information about beta is exact."""
        at, p = self._at(theta, solved := self.solved(theta))[0], len(self.centre)
        if not (with_information and at.finite):
            return at
        sigma, inverse = np.exp(theta[p]), solved.factor.selected_inverse
        shrunk, df = solved.roots.shrunk(self.gram, inverse), self.nobs
        information = self.structure.rough_information(theta / sigma, shrunk) / sigma**2
        # sigma and Lambda together only scale the covariance, and that gives the information about log(sigma).
        used = self.pattern.size - sum(np.einsum("aal->", inverse[f, f]) for f in range(len(shrunk)))
        own, shares = information @ theta, np.concatenate([np.zeros(p + 1), *self.structure.score(shrunk)]) / sigma
        information[p] = information[:, p] = 2 * shares - own
        information[p, p] = max(2 * df - 4 * used + theta @ own, 2 * (df - used) * (1 - used / df), 1.0)
        information[:p, :p] = solved.projection[1][:p, :p]
        return at._replace(information=information)

    def score(self, theta: Floats) -> Floats:
        return self.rough(theta, False).score

    @np.errstate(all="ignore")
    def _at(self, theta: Floats, solved: _Solved) -> tuple[Evaluation, Floats]:
        """The value and score, and the part of the score that comes from the sum of squares and so scales with it."""
        roots, factor, p, size = solved.roots, solved.factor, len(self.centre), len(theta)
        if not np.isfinite(factor.logdet):
            return Evaluation.undefined(size), np.full(size, np.nan)
        sigma, df = np.exp(theta[p]), self.nobs
        combination = np.append(self.centre - theta[:p], 1.0) / sigma
        modes = factor.solve(roots.times(totals := self.cross @ combination, transposed=True))
        moment = self.own @ combination - roots.times(modes) @ self.cross
        value = self.constant - df * theta[p] - (factor.logdet + (squares := moment @ combination)) / 2

        def slopes(left: Floats, right: Floats, more: Blocks | None = None) -> Floats:
            moments = {pair: each + more[pair] if more else each for pair, each in self.pattern.outer(right).items()}
            by_level = map(np.subtract, roots.outer(left, right), roots.shrunk(self.gram, moments))
            return np.concatenate([np.zeros(0), *self.structure.score(list(by_level))]) / sigma

        left = right = np.zeros((self.pattern.size, 0))
        if self.integrated is not None:
            projected, schur = solved.projection
            restricted = ScaledSymmetric(self.integrated.T @ schur[:p, :p] @ self.integrated)
            value, df = value - restricted.logdet / 2, df - self.integrated.shape[1]
            root = self.integrated @ restricted.inverse_root / sigma
            left, right = self.cross[:, :p] @ root, projected[:, :p] @ root
        of_squares, of_logdets = slopes(totals[:, None], modes[:, None]), slopes(left, right, factor.selected_inverse)
        # Since sigma and Lambda together only scale the covariance, the score in log(sigma) follows from Lambda's.
        scaling = np.concatenate([moment[:p] / sigma, [squares - of_squares @ theta[p + 1 :]], of_squares])
        score = scaling + np.concatenate([np.zeros(p), [-df - of_logdets @ theta[p + 1 :]], of_logdets])
        return Evaluation(value, score, np.zeros((size, size))), scaling

    def evaluate(self, theta: Floats) -> Evaluation:
        (at, scaling), p = self._at(theta, solved := self.solved(theta)), len(self.centre)
        if not at.finite:
            return at
        information, is_costly = at.information, max(self.pattern.remainder[1] ** 2, self.pattern.size) > _COSTLY

        def derivative(step: Floats) -> Floats:
            before = at.score if is_costly else self.score(theta - step)
            return (before - self.score(theta + step)) / step.sum() / (2 - is_costly)

        steps = list(np.diag(self.scales(theta) * (_FORWARD if is_costly else _CENTRAL))[p + 1 :])
        run = in_parallel if is_costly and not self.pattern.is_mostly_dense else map
        information[p + 1 :] = np.reshape(list(run(derivative, steps)), (-1, len(theta)))
        # Scaling sigma and Lambda by exp(t) scales the sum of squares by exp(-2t), and Lambda's score by exp(-t) more.
        along = 2 * scaling + np.pad(at.score[p + 1 :], (p + 1, 0))
        information[p] = along - theta[p + 1 :] @ information[p + 1 :]
        information[:p, :p], information[:p, p:] = solved.projection[1][:p, :p], information[p:, :p].T
        return at._replace(information=(information + information.T) / 2)

    def scales(self, theta: Array) -> Floats:
        """The change in each coordinate over which the curvature may change."""
        scales, variance = np.ones(len(theta)), np.exp(2 * theta[len(self.centre)])
        for term in self.structure.terms:
            precision = self.gram[term.factor, term.factor][term.effects.start, term.effects.start].mean()
            scales[term.span] = term.scales(theta, variance / precision)
        return scales

    @np.errstate(all="ignore")
    def moments(self, pilot: Floats | None) -> Moments:
        variance = self.own[-1, -1] / self.nobs
        gram = {pair: block / variance for pair, block in self.gram.items()}
        sums = moment_sums(self.pattern, gram, self.cross[:, -1] / variance)
        explained = np.maximum((sums[3] - sums[1]) / sums[2], 0).sum() * self.own[0, 0] / self.nobs
        return Moments(np.append(self.centre, np.log(max(variance - explained, variance / 10)) / 2), sums)

    def posterior(self, theta: Floats) -> Posterior:
        p = len(self.centre)
        precision, combination = np.exp(-2 * theta[p]), np.append(self.centre - theta[:p], 1.0)
        modes = self.solved(theta).projection[0] @ combination * np.sqrt(precision)
        gram = {pair: block * precision for pair, block in self.gram.items()}
        cross = np.pad(self.cross[:, :p] * precision, ((0, 0), (0, 1)))
        return Posterior(self.structure, self.structure.roots(theta, self.pattern), modes, gram, cross)


def weights_of(rows: Rows) -> Floats:
    """`prior_weights`, or ones that take no memory."""
    return np.broadcast_to(1.0, len(rows)) if (weights := prior_weights(rows)) is None else weights
