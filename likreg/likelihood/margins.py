"""The linear conditions under which a direction in the coefficients never lowers any row's likelihood."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from likreg.arrays import Array, Floats
from likreg.data.rows import Rows
from likreg.likelihood.regression import Regression

_RUNGS = (1.0, 10.0, 1e2, 1e3, 1e6, 1e12, 1e24)
_FEW = 300  # conditions that are cheaper to take than to choose among
TIE = 1e-11  # a margin this small, relative to the direction, is rounding


def margins(likelihood: Regression, theta: Floats, directions: Floats, most: int) -> Floats:
    """Rows `a` of the conditions `a @ d >= 0`: for each column of `directions`, the `most` that it breaks worst."""
    predictors, on_predictors = likelihood.predictors, _on_predictors(likelihood)
    take_all = likelihood.source.n_rows <= _FEW

    def visit(rows: Rows, etas: list[Array]) -> Floats:
        conditions = on_predictors(rows, etas)
        slack = sum(
            conditions[:, :, k, None] * np.asarray(predictor.change(rows, directions))[..., None, :]
            for k, predictor in enumerate(predictors.each)
        )
        chosen = np.arange(conditions[:, :, 0].size) if take_all else _worst(np.asarray(slack), directions, most)
        row, slot = np.divmod(chosen, conditions.shape[1])
        return predictors.row_scores(rows[row], conditions[row, slot].T)

    found = np.vstack(likelihood.source.map(likelihood.visitor(theta, visit)))
    found = np.unique(found[found.any(axis=1)], axis=0)
    found /= np.abs(found).max(axis=1, keepdims=True, initial=0)
    return found if take_all else found[_worst(found @ directions, directions, most)]


def _worst(slack: Floats, directions: Floats, most: int) -> Array:
    slack = slack.reshape(-1, directions.shape[1])
    broken = slack < -TIE * np.abs(directions).max(axis=0)
    if len(slack) > most:
        among = np.zeros_like(broken)
        np.put_along_axis(among, np.argpartition(slack, most, axis=0)[:most], True, axis=0)
        broken &= among
    return np.flatnonzero(broken.any(axis=1))


def _on_predictors(likelihood: Regression) -> Callable[[Rows, list[Array]], Floats]:
    """Each row's conditions (n, m, K) on its predictors: the family's own, or else found by probing its density."""
    family, kernel = likelihood.family, likelihood.kernel

    def visit(rows: Rows, etas: list[Array]) -> Floats:
        if family.margins is not None:
            return np.asarray(family.margins(np.asarray(rows.y)), dtype=float)
        conditions = np.zeros((len(rows), 2 * len(etas), len(etas)))
        here = np.asarray(kernel(rows.y, etas, rows.columns)[0])
        for k, parameter in enumerate(family.parameters):
            for slot, limit in enumerate(parameter.link.limits(parameter.domain)):
                side, last, falls = 2 * slot - 1, here, np.full(len(rows), np.isfinite(limit))
                for rung in _RUNGS:
                    if falls.all():
                        break
                    moved = [eta + side * rung if j == k else eta for j, eta in enumerate(etas)]
                    value = np.asarray(kernel(rows.y, moved, rows.columns)[0])
                    falls |= value < last - 1e-9 * (1 + np.abs(last))
                    last = np.where(np.isnan(value), last, value)  # overflow, far out, says nothing
                conditions[falls, 2 * k + slot, k] = -side
        return conditions

    return visit
