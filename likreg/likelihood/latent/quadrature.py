"""Adaptive Gauss-Hermite quadrature over each level's effects (Liu and Pierce, 1994), with its exact derivative."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from likreg.likelihood.latent.modes import Joint, Mode
from likreg.numerics.arrays import Floats
from likreg.numerics.block_cholesky import Blocks, times
from likreg.numerics.threads import BLOCK_SIZES

_FEW_BLOCKS = 40  # of rows at all nodes: with more, compiling a kernel for longer blocks pays


class Averages(NamedTuple):
    """What the integral adds to the mode, with means under each level's posterior. Laplace has the mode's own values.

    Attributes:
        value: The log of the integral over that of the normal approximation.
        gradient: The mean of each row's derivatives in the predictors, (K, n).
        slopes: For each factor, the mean of J's derivative in Lambda, (q, q, levels).
        pull: The derivative in the mode, around which the nodes lie.
        spread: Minus twice the derivative in H, which scales the nodes and enters through log det H.
    """

    value: float
    gradient: Floats
    slopes: list[Floats]
    pull: Floats
    spread: Blocks


@functools.lru_cache(maxsize=32)
def hermite_rule(nodes: int, dimensions: int) -> tuple[Floats, Floats]:
    """The product rule for a standard normal vector: its points (dimensions, m) and the logs of their weights."""
    points, weights = special.roots_hermitenorm(nodes)
    picks = np.array(list(itertools.product(np.flatnonzero(weights), repeat=dimensions))).T
    return points[picks], np.log(weights[picks] / weights.sum()).sum(axis=0)


def at_mode(mode: Mode) -> Averages:
    """Laplace's approximation, which is the rule of one node."""
    point, size = mode.point, mode.roots.pattern.size
    slopes = mode.roots.outer(point.level_scores[:, None], point.latent[:size, None])
    return Averages(0.0, point.gradient, slopes, point.score, mode.curvature.factor.selected_inverse)


def over_nodes(joint: Joint, mode: Mode, nodes: int) -> Averages:
    """The nodes are the mode plus R z, where RR' = H^-1. The rows must be sorted by the level of their one factor."""
    point, rows, [effects], [codes] = mode.point, joint.unweighted, joint.columns.effects, joint.columns.codes
    (q, levels), n, root = mode.roots.pattern.shapes[0], len(rows), mode.roots.each[0][:, :, 0]
    points, log_weights = hermite_rule(nodes, q)
    kernel, scale = joint.kernel, mode.curvature.factor.root.swapaxes(0, 1)
    if kernel.size < BLOCK_SIZES[-1] and n * len(log_weights) > _FEW_BLOCKS * kernel.size:
        kernel = kernel.of_size(BLOCK_SIZES[-1])
    starts, run = np.searchsorted(codes, np.arange(levels)), max(1, BLOCK_SIZES[-1] // n)
    total, gradient = np.zeros(levels), np.zeros(point.gradient.shape)
    slopes, pull, stretch = np.zeros((q, q, levels)), np.zeros((q, levels)), np.zeros((q, q, levels))
    for first in range(0, len(log_weights), run):
        z = points[:, first : first + run]
        count, shift = z.shape[1], np.einsum("abl,bm->mal", scale, z)
        moved = joint.columns.added(point.etas, (root @ shift).reshape(count, -1))
        etas = [eta.ravel() if np.ndim(eta) == 2 else np.tile(eta, count) if np.ndim(eta) else eta for eta in moved]
        columns = {name: np.tile(column, count) for name, column in rows.columns.items()}
        values, slope = kernel(np.tile(rows.y, count) if count > 1 else rows.y, etas, columns, (0, 1))
        values, slope, v = values.reshape(count, n), slope.reshape(-1, count, n), shift + point.latent.reshape(q, -1)
        if joint.freq is not None:
            values, slope = values * joint.freq, slope * joint.freq
        fall = np.add.reduceat(values, starts, axis=1) - (v * v).sum(axis=1) / 2 - point.values
        mass = np.exp(fall + (log_weights[first : first + run] + (z * z).sum(axis=0) / 2)[:, None])
        if not np.isfinite(slope.sum() + mass.sum()):  # a node outside the link's range, or one that overflows
            slope, mass = np.where(np.isfinite(slope), slope, 0), np.where(np.isnan(mass), 0, mass)
        level_scores = np.array([np.add.reduceat(e.of(slope[e.predictor]), starts, axis=1) for e in effects]) * mass
        score = np.tensordot(root.T, level_scores, 1) - v.swapaxes(0, 1) * mass
        total += mass.sum(axis=0)
        gradient += (slope * mass.take(codes, axis=1)).sum(axis=1)
        slopes += np.einsum("aml,mbl->abl", level_scores, v)
        pull += score.sum(axis=1)
        stretch += np.einsum("am,bml->abl", z, score)
    lower = times(stretch / total, scale) * np.tri(q)[:, :, None]  # from the derivative of Cholesky's factor
    middle = lower + lower.swapaxes(0, 1) + (1 - lower) * np.eye(q)[:, :, None]
    spread = {(0, 0): times(times(scale, middle), scale.swapaxes(0, 1))}
    return Averages(np.log(total).sum(), gradient / total[codes], [slopes / total], (pull / total).ravel(), spread)
