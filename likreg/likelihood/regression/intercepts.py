"""A design without an intercept, in a family whose own parameters act as one, as cut points do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError
from likreg.families.family import Family
from likreg.likelihood.regression.preconditioner import Preconditioner, find_preconditioner, matrix_of, narrowed
from likreg.numerics.arrays import Floats, float64
from likreg.sources.model_data import ModelData
from likreg.sources.protocol import Source

# The share of a constant's length that the columns leave unexplained. Below it, standard errors have under four digits.
_LEAST_GAP = 1e-6


def beside_own_intercepts(
    data: ModelData, family: Family, varying: Sequence[bool], sample: Source, basis: Preconditioner
) -> Preconditioner:
    """The main formula's basis, less the columns that a constant and earlier ones explain."""
    design = matrix_of(0)
    padded = find_preconditioner(data.source, sample, lambda rows: design(rows).with_constant())
    leaning = np.abs(padded.transform[0, 1:])  # how much of the constant each column had to shed
    kept, is_too_near = basis.kept & padded.kept[1:], np.linalg.norm(leaning) > 1 / _LEAST_GAP
    if (kept.all() and not is_too_near) or not (sign := _absorption(family, varying, sample)):
        return basis
    if is_too_near:
        label = data.designs[0].labels[np.flatnonzero(padded.kept[1:])[leaning.argmax()]]
        raise DataError(
            f"{label} lies so far from zero, for its spread, that it cannot be told from the intercepts of "
            f"{family.name}. Centre its variable, as with scale(x) or poly(x, 2)."
        )
    if (kept != basis.kept).any():
        basis = narrowed(basis, data.source, sample, design, kept)
    return replace(basis, absorption=sign)


def _absorption(family: Family, varying: Sequence[bool], sample: Source) -> int:
    """How the real constants must move, +1 or -1, to undo a rise of one in the main predictors; 0 if neither does."""
    is_main = np.array([parameter.main for parameter in family.parameters])
    is_intercept = np.array([parameter.link.name == "identity" for parameter in family.parameters]) & ~np.array(varying)
    point = np.linspace(-1, 1, len(varying))

    def per_block(rows: Rows) -> int:
        rows = rows[:: -(-len(rows) // 512)]

        def density(etas: Floats) -> Floats:
            values = family.values([np.full(len(rows), eta) for eta in etas], rows.columns)
            return np.asarray(family.logpdf(rows.y, **values))

        with float64(), np.errstate(all="ignore"):
            before, *after = map(density, (point, point + is_main + is_intercept, point + is_main - is_intercept))
        return next((sign for sign, each in zip((1, -1), after, strict=True) if np.abs(each - before).max() < 1e-9), 0)

    return sample.gathered(per_block)
