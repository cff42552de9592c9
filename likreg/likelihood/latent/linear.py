"""The integral where the curvature is the same at every mode, as in a linear mixed model.

It is then exact, and the rows enter only through cross products, which are summed once.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.latent.columns import EffectColumns
from likreg.likelihood.latent.integral import Moments, moment_sums
from likreg.likelihood.latent.posterior import Posterior
from likreg.likelihood.latent.structure import Roots, Structure
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import BlockCholesky, Blocks, Pattern
from likreg.numerics.linalg import ScaledSymmetric

_CENTRAL, _FORWARD = 1e-4, 1e-6  # steps for differences of the score, relative to each coordinate's scale
_COSTLY = 100_000  # effects, or entries of the dense remainder, past which forward differences are worth their error


class _Solved(NamedTuple):
    """At one theta: Lambda / sigma, the factor of H, A = H^-1 Lambda' Z'W[X r] / sigma, and [X r]' V^-1 [X r]."""

    roots: Roots
    factor: BlockCholesky
    projected: Floats
    schur: Floats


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

    @staticmethod
    def of(regression: Regression, structure: Structure, integrated: Floats | None) -> CrossProducts:
        mean, source = regression.predictors.each[0], regression.source

        def normal_equations(rows: Rows) -> tuple[Any, ...]:
            weights, response = _weights(rows), rows.y - mean.value(rows, np.zeros(structure.size))
            logs = rows.total(np.log(rows.columns["weights"])) if "weights" in rows.columns else 0.0
            gram = mean.gram(rows, None if weights.strides == (0,) else weights)
            return gram, mean.transpose_times(rows, weights * response), logs

        gram, moment, logs = source.sum(normal_equations)
        centre = ScaledSymmetric(gram).solve(moment)

        def products(rows: Rows) -> tuple[Any, ...]:
            columns, weights = EffectColumns.of(structure, rows), _weights(rows)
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
        sigma = np.exp(theta[len(self.centre)])
        roots = self.structure.roots(theta / sigma, self.pattern)
        factor, scaled = BlockCholesky(self.pattern, roots.curvature(self.gram)), roots.times(self.cross, True)
        projected = np.full(scaled.shape, np.nan) if np.isnan(factor.logdet) else factor.solve(scaled)
        return _Solved(roots, factor, projected, (self.own - scaled.T @ projected) / sigma**2)

    @np.errstate(all="ignore")
    def rough(self, theta: Floats, with_information: bool) -> Evaluation:
        """The information about beta is exact."""
        (roots, factor, projected, schur), p = self.solved(theta), len(self.centre)
        if not np.isfinite(schur.sum()):
            return Evaluation(np.nan, np.full(len(theta), np.nan), np.zeros((len(theta), len(theta))))
        sigma, combination = np.exp(theta[p]), np.append(self.centre - theta[:p], 1.0)
        squares, root, df = combination @ schur @ combination, combination[:, None], self.nobs
        value = self.constant - self.nobs * theta[p] - (factor.logdet + squares) / 2
        if self.integrated is not None:
            restricted = ScaledSymmetric(self.integrated.T @ schur[:p, :p] @ self.integrated)
            value, df = value - restricted.logdet / 2, df - self.integrated.shape[1]
            root = np.column_stack(
                [root, np.vstack([self.integrated, np.zeros(self.nobs - df)]) @ restricted.inverse_root]
            )
        projected, inverse = projected @ (root := root / sigma), factor.selected_inverse
        moments = {pair: inverse[pair] + more for pair, more in self.pattern.outer(projected).items()}
        slopes = map(np.subtract, roots.outer(self.cross @ root, projected), roots.shrunk(self.gram, moments))
        of_roots = np.concatenate([np.zeros(0), *self.structure.score(list(slopes))]) / sigma
        of_sigma = squares - df - of_roots @ theta[p + 1 :]  # sigma and Lambda together only scale the covariance
        information = np.zeros((len(theta), len(theta)))
        if with_information:
            information = self.structure.rough_information(theta / sigma, roots.shrunk(self.gram, inverse)) / sigma**2
            # That about log(sigma) follows from the same scaling, since tr(V^-1 ZZ') is the effects' degrees of freedom.
            used = self.pattern.size - sum(np.einsum("aal->", inverse[f, f]) for f in range(len(roots.each)))
            own = information @ theta
            shares = np.concatenate([np.zeros(p + 1), *self.structure.score(roots.shrunk(self.gram, inverse))]) / sigma
            information[p] = information[:, p] = 2 * shares - own
            information[p, p] = max(2 * df - 4 * used + theta @ own, 2 * (df - used) * (1 - used / df), 1.0)
        information[:p, :p] = schur[:p, :p]
        return Evaluation(value, np.concatenate([schur[:p] @ combination, [of_sigma], of_roots]), information)

    def evaluate(self, theta: Floats) -> Evaluation:
        at, p = self.rough(theta, False), len(self.centre)
        is_costly = self.pattern.remainder[1] ** 2 > _COSTLY or self.pattern.size > _COSTLY
        for k, step in enumerate(np.diag(self.scales(theta) * (_FORWARD if is_costly else _CENTRAL))[p:], p):
            before = at.score if is_costly else self.rough(theta - step, False).score
            at.information[k] = (before - self.rough(theta + step, False).score) / step[k] / (2 - is_costly)
        at.information[:p, p:] = at.information[p:, :p].T
        return at._replace(information=(at.information + at.information.T) / 2)

    def scales(self, theta: Array) -> Floats:
        """The change in each coordinate over which the curvature may change."""
        scales, variance = np.ones(len(theta)), np.exp(2 * theta[len(self.centre)])
        for term in self.structure.terms:
            noise = (
                variance
                * self.pattern.shapes[term.factor][1]
                / self.gram[term.factor, term.factor][term.effects.start, term.effects.start].sum()
            )
            scales[term.span] = np.sqrt((term.root(theta) ** 2).sum(axis=1) + noise)[term.lower[0]]
        return scales

    @np.errstate(all="ignore")
    def moments(self) -> Moments:
        variance = self.own[-1, -1] / self.nobs
        gram = {pair: block / variance for pair, block in self.gram.items()}
        sums = moment_sums(self.pattern, gram, self.cross[:, -1] / variance)
        explained = np.maximum((sums[3] - sums[1]) / sums[2], 0).sum() * self.own[0, 0] / self.nobs
        return Moments(np.append(self.centre, np.log(max(variance - explained, variance / 10)) / 2), sums)

    def posterior(self, theta: Floats) -> Posterior:
        p = len(self.centre)
        precision, combination = np.exp(-2 * theta[p]), np.append(self.centre - theta[:p], 1.0)
        modes = self.solved(theta).projected @ combination * np.sqrt(precision)
        gram = {pair: block * precision for pair, block in self.gram.items()}
        cross = np.pad(self.cross[:, :p] * precision, ((0, 0), (0, 1)))
        return Posterior(self.structure, self.structure.roots(theta, self.pattern), modes, gram, cross)


def _weights(rows: Rows) -> Floats:
    """Precisions times frequencies, or ones that take no memory."""
    weights = rows.columns.get("weights", 1.0) * (1.0 if rows.freq is None else rows.freq)
    return np.broadcast_to(weights, len(rows))
