"""A linear mixed model with one factor, on many responses at once. Replicates run along each array's last axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from likreg.likelihood.batch import Batch, EvaluateBatch
from likreg.likelihood.latent.columns import EffectColumns
from likreg.likelihood.latent.covariance import Spread
from likreg.likelihood.latent.linear import CrossProducts, weights_of
from likreg.likelihood.latent.structure import Roots
from likreg.likelihood.observations import group_adder
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import inverse_roots, times

_STEP = 1e-6  # on the scale of log(sd), for forward differences of the score


def of_responses(regression: Regression, products: CrossProducts, segments: Sequence[Spread]) -> EvaluateBatch:
    """`CrossProducts.evaluate` for a batch, in the coordinates of `segments`. The values lack their constant."""
    rows, mean, p = regression.rows(), regression.predictors.each[0], len(products.centre)
    columns, weights = EffectColumns.of(products.structure, rows), weights_of(rows)
    q, levels = products.pattern.shapes[0]
    adders = [group_adder(columns.codes[0], levels, np.array(effect.of(weights))) for effect in columns.effects[0]]
    design, fitted = mean.columns(rows), mean.value(rows, products.centre)

    def evaluate(theta: Floats, batch: Batch, which: Array) -> tuple[Floats, Floats, Floats]:
        residuals, theta = (batch.varying[which] - fitted).T, np.ascontiguousarray(theta.T)
        cross = np.repeat(products.cross.reshape(q, levels, -1, 1).swapaxes(1, 2), len(which), axis=3)
        own = np.repeat(products.own[:, :, None], len(which), axis=2)
        cross[:, p] = [adder @ residuals for adder in adders]
        own[p, :p] = own[:p, p] = design.T * weights @ residuals
        own[p, p] = weights @ residuals**2
        value, score, schur = _value_and_score(products, segments, cross, own, theta)
        information = np.empty((len(theta), *theta.shape))
        for k, step in enumerate(_STEP * np.eye(len(theta))[p:, :, None], p):
            information[k] = (score - _value_and_score(products, segments, cross, own, theta + step)[1]) / _STEP
        information[:p, :p], information[:p, p:] = schur[:p, :p], information[p:, :p].swapaxes(0, 1)
        return value, score.T, (information + information.swapaxes(0, 1)).T / 2

    return evaluate


def _value_and_score(
    products: CrossProducts, segments: Sequence[Spread], cross: Floats, own: Floats, theta: Floats
) -> tuple[Floats, Floats, Floats]:
    p, sigma, df = len(own) - 1, np.exp(theta[len(own) - 1]), products.nobs
    factor, gram = np.zeros((len(cross), len(cross), 1, len(sigma))), {(0, 0): products.gram[0, 0][..., None]}
    changes = [segment.any_root(theta[segment.term.span].T) for segment in segments]
    for segment, (root, _) in zip(segments, changes, strict=True):
        factor[segment.term.effects, segment.term.effects, 0] = root.transpose(1, 2, 0) / sigma
    roots = Roots([factor], products.pattern)
    root, scaled = inverse_roots(roots.curvature(gram)[0, 0]), times(factor.swapaxes(0, 1), cross)
    projected = times(inverse := times(root.swapaxes(0, 1), root), scaled)
    schur = (own - np.einsum("ailr,ajlr->ijr", scaled, projected)) / sigma**2
    combination = np.vstack([products.centre[:, None] - theta[:p], np.ones(len(sigma))])
    slope, moments = np.einsum("ijr,jr->ir", schur, combination), combination * combination[:, None]
    squares = (slope * combination).sum(axis=0)
    value = np.log(np.einsum("aalr->alr", root)).sum(axis=(0, 1)) - df * theta[p] - squares / 2
    if (directions := products.integrated) is not None:
        half = inverse_roots(np.einsum("ia,ijr,jb->abr", directions, schur[:p, :p], directions))
        value, df = value + np.log(np.einsum("aar->ar", half)).sum(axis=0), df - len(half)
        half = times(half, directions.T[:, :, None])
        moments[:p, :p] += times(half.swapaxes(0, 1), half)
    weighted = times(projected, moments[:, :, None] / sigma**2).swapaxes(0, 1)
    [shrunk] = roots.shrunk(gram, {(0, 0): inverse + times(projected, weighted)})
    slopes = (times(cross, weighted) - shrunk).sum(axis=2)
    of_terms = [
        np.einsum("abr,rjab->jr", slopes[segment.term.effects, segment.term.effects], change) / sigma
        for segment, (_, change) in zip(segments, changes, strict=True)
    ]
    of_sigma = squares - df - (slopes * factor[:, :, 0]).sum(axis=(0, 1))
    return value, np.vstack([slope[:p], of_sigma, *of_terms]), schur
