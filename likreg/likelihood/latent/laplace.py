"""The marginal log-likelihood of one `Joint`, l = J(mode) - log det H / 2, and its derivatives.

The score is exact. It takes each row's third derivatives, H^-1 at the cells and one more solve, for the movement of
the mode. The information is the difference of scores, but for `_own_information`.
The coordinates here are the regression's, and then Lambda's.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likreg.likelihood.latent.modes import Joint, Mode
from likreg.likelihood.latent.quadrature import at_mode, over_nodes
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import times
from likreg.numerics.threads import in_parallel

_STEP = 2e-7  # of a coordinate's scale: forward differences of the score then have about seven digits


class Slopes(NamedTuple):
    """l and its first derivatives, with what its second ones share.

    Attributes:
        by_row: The derivatives in each row's predictors, (K, n).
        by_level: Those in each factor's Lambda, (q, q, levels).
        third: Each row's third derivatives, (K, K, K, n).
        variances: The covariance of each row's predictors, given the data.
        adjoint: For each predictor, the weight with which the mode's movement passes a row's score on to l.
    """

    value: float
    by_row: Floats
    by_level: list[Floats]
    third: Floats
    variances: dict[tuple[int, int], Array]
    adjoint: list[Array]


def slopes(joint: Joint, mode: Mode, nodes: int) -> Slopes:
    roots, point, curvature = mode
    size, columns = roots.pattern.size, joint.columns
    averages = at_mode(mode) if nodes == 1 else over_nodes(joint, mode, nodes)
    value = point.values.sum() - curvature.logdet / 2 + averages.value
    pull, moments, by_level = averages.pull, averages.spread, averages.slopes
    variances: dict[tuple[int, int], Array] = columns.variances(roots.covariance(moments))
    if curvature.schur is not None:
        # REML's own value does not depend on the coefficients. Less b'Sb / 2, it has its maximum at their mode.
        b = point.latent[size:]
        value, pull = value - b @ curvature.information @ b / 2, pull - np.pad(curvature.information @ b, (size, 0))
        root = np.column_stack([curvature.schur.inverse_root, b])
        projected = curvature.projected @ root
        moved = joint.moved([0.0] * len(point.etas), roots, np.vstack([-projected, root]))
        for j, k in np.ndindex(len(moved), len(moved)):
            if np.ndim(moved[j]) and np.ndim(moved[k]):
                variances[j, k] = variances.get((j, k), 0) + np.einsum("rn,rn->n", moved[j], moved[k])
        moments = {pair: moments[pair] + more for pair, more in roots.pattern.outer(projected).items()}
        by_level = list(map(np.add, by_level, roots.outer(curvature.cross @ root, projected)))
    [third] = joint.terms(point.etas, (3,))
    indirect = sum(third[pair] * variance for pair, variance in variances.items()) / 2 + np.zeros((len(third), 1))
    adjoint = curvature.solve(pull + joint.pulled_back(roots, indirect)[1])
    value += adjoint @ point.score  # for what is left of the way to the mode
    for k, change in enumerate(changes := joint.moved([0.0] * len(third), roots, adjoint)):
        if np.ndim(change) or change:
            indirect -= point.weights[k] * change
    scores = np.column_stack([columns.transpose_times(indirect), point.level_scores])
    through_mode = roots.outer(scores, np.column_stack([point.latent[:size], adjoint[:size]]))
    triples = zip(by_level, through_mode, roots.shrunk(curvature.gram, moments), strict=True)
    by_level = [direct + more - less for direct, more, less in triples]
    return Slopes(value, averages.gradient + indirect, by_level, third, variances, changes)


def _value_and_score(joint: Joint, mode: Mode | None, nodes: int) -> tuple[float, Floats]:
    if mode is None or np.isnan(mode.curvature.logdet):
        return np.nan, np.full(joint.structure.size, np.nan)
    return _summed(joint, slopes(joint, mode, nodes))


def _summed(joint: Joint, found: Slopes) -> tuple[float, Floats]:
    own = joint.predictors.score(joint.unweighted, found.by_row)
    return found.value, np.concatenate([own, *joint.structure.score(found.by_level)])


def score(joint: Joint, theta: Floats, nodes: int) -> Floats:
    return _value_and_score(joint, joint.mode(theta), nodes)[1]


def rough(joint: Joint, theta: Floats, nodes: int, with_information: bool) -> tuple[float, Floats, Floats]:
    """The value and score, and an information that leaves out the curvature of log det H."""
    mode, structure = joint.mode(theta, is_rough=True), joint.structure
    information = np.zeros((structure.size, structure.size))
    if with_information and mode is not None:
        shrunk = mode.roots.shrunk(mode.curvature.gram, mode.curvature.factor.selected_inverse)
        information = structure.rough_information(theta, shrunk)
        information[: structure.n_fixed, : structure.n_fixed] = joint.information(mode)
    return *_value_and_score(joint, mode, nodes), information


def differenced(joint: Joint, theta: Floats, nodes: int) -> tuple[float, Floats, Floats, Floats]:
    """The value, the score, minus its derivative in each coordinate (rows), and the size of each score's rounding."""
    if (mode := joint.mode(theta)) is None:
        return *_value_and_score(joint, None, nodes), np.zeros((len(theta), len(theta))), np.ones(len(theta))
    steps = (theta + _STEP * _scales(joint, mode, theta)) - theta
    found = slopes(joint, mode := joint.beside(mode, theta), nodes)
    (value, score), information = _summed(joint, found), np.empty((len(theta), len(theta)))
    known = joint.structure.n_fixed if joint.by_level and nodes == 1 else 0

    def derivative(k: int) -> Floats:
        moved = joint.beside(mode, theta + steps[k] * np.eye(1, len(theta), k)[0])
        return (score - _value_and_score(joint, moved, nodes)[1]) / steps[k]

    run = in_parallel if len(joint.unweighted) > joint.kernel.size else map
    information[known:] = list(run(np.errstate(all="ignore")(derivative), range(known, len(theta))))
    if known:
        information[:known] = np.hstack([_own_information(joint, mode, found, steps), information[known:, :known].T])
    return value, score, information, np.abs(information.diagonal()) * steps**2


def _own_information(joint: Joint, mode: Mode, found: Slopes, steps: Floats) -> Floats:
    """Laplace's information about the regression's coordinates, where levels are independent, in a few passes.

    With the mode following theta, it is a weighted cross product, less half of tr(H^-1 dH H^-1 dH) for each pair.
    """
    (roots, point, curvature), columns, rows, each = mode, joint.columns, joint.unweighted, joint.predictors.each
    weights = point.weights.copy()
    for k, predictor in enumerate(each):
        step = steps[predictor.span].max(initial=0) or _STEP
        [third] = joint.terms([eta + step * (j == k) for j, eta in enumerate(point.etas)], (3,))
        for pair, variance in found.variances.items():
            weights[k] -= (third[pair] - found.third[pair]) * (variance / (2 * step))
        weights -= found.third[k] * found.adjoint[k]
    weights = (weights + weights.swapaxes(0, 1)) / 2
    projected = curvature.factor.solve(roots.times(columns.cross(rows, point.weights, each), transposed=True))
    [moves] = roots.pattern.split(roots.times(projected))

    def centred(weights: Floats) -> tuple[Floats, Floats]:
        """Z'WX, and the same less Z'WZ Lambda A, each (q, levels, coordinates)."""
        [cross] = roots.pattern.split(columns.cross(rows, weights, each))
        return cross, cross - times(columns.gram(weights)[0, 0][..., None], moves[:, None])[:, 0]

    cross, left = (values.reshape(len(projected), -1) for values in centred(weights))
    information = joint.predictors.curvature(rows, weights) + projected.T @ projected
    information -= cross.T @ (flat := moves.reshape(len(projected), -1)) + flat.T @ left
    changes = np.array([centred(effect.of(found.third[effect.predictor]))[1] for effect in columns.effects[0]])
    root = times(roots.each[0], curvature.factor.root.swapaxes(0, 1))[..., None]
    changes = times(times(root.swapaxes(0, 1), changes), root).reshape(-1, len(information))
    return information - changes.T @ changes / 2


def _scales(joint: Joint, mode: Mode, theta: Floats) -> Floats:
    """The change in each coordinate over which the curvature may change: one row's standard error, or one level's."""
    scales = np.ones(len(theta))
    for k, predictor in enumerate(joint.predictors.each):
        error = (np.abs(mode.point.weights[k, k]).mean() or 1.0) ** -0.5
        scales[predictor.span] = error if predictor.parameter.link.has_units else min(error, 1.0)
    for term in joint.structure.terms:
        gram = np.einsum("aal->al", mode.curvature.gram[term.factor, term.factor][term.effects, term.effects])
        one_row = scales[joint.predictors.each[term.predictor].span].max(initial=0) or 1.0
        scales[term.span] = term.scales(theta, min(1 / (np.abs(gram).mean() or 1.0), one_row**2))
    return scales
