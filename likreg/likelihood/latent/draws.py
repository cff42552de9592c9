"""One draw of the random effects given the data, beside which the rows are an ordinary regression's."""

from __future__ import annotations

import numpy as np

from likreg.likelihood.latent.columns import EffectColumns
from likreg.likelihood.latent.model import Mixed
from likreg.likelihood.latent.posterior import Posterior
from likreg.numerics.arrays import Floats
from likreg.numerics.block_cholesky import inverse_roots

_SWEEPS = 30  # from a start that is nearly right, each accepts about four in ten of its steps
_STRIDE = 2.4  # the best scale for a random walk on a normal target (Gelman, Roberts and Gilks, 1996)


@np.errstate(all="ignore")
def drawn_effects(model: Mixed, theta: Floats, posterior: Posterior, rng: np.random.Generator) -> Floats:
    """v from the normal approximation, which Metropolis steps then correct, one factor's levels at a time."""
    v, rows, roots = posterior.draw(rng), model.regression.data.rows, posterior.roots
    if model.is_linear:
        return v
    columns, fixed = EffectColumns.of(model.structure, rows), model.regression.predictors.at(rows, theta)
    curvature, kernel = roots.curvature(posterior.gram), model.regression.kernel

    def by_row(v: Floats) -> Floats:
        return kernel(rows.y, columns.added(fixed, roots.times(v)), rows.columns, (0, 1, 2))[0] * rows.counts

    if not np.isfinite(values := by_row(v)).all():
        values = by_row(v := posterior.modes.copy())
    for _ in range(_SWEEPS):
        for f, codes in enumerate(columns.codes):
            own, moved = roots.pattern.split(v)[f], roots.pattern.split(trial := v.copy())[f]
            step = np.einsum("bal,bl->al", inverse_roots(curvature[f, f]), rng.standard_normal(own.shape))
            moved += step * _STRIDE / len(own) ** 0.5
            gain = np.bincount(codes, (there := by_row(trial)) - values) - (moved**2 - own**2).sum(axis=0) / 2
            taken = gain > np.log(rng.random(len(gain)))
            own[:, taken], values = moved[:, taken], np.where(taken[codes], there, values)
    return v
