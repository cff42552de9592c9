"""A design without an intercept, in a family whose own parameters act as one, as cut points do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likreg.errors import DataError
from likreg.families.family import CategoricalFamily, Family
from likreg.likelihood.regression.preconditioner import Preconditioner, find_preconditioner, matrix_of, narrowed
from likreg.sources.model_data import ModelData
from likreg.sources.protocol import Source

# The share of a constant's length that the columns leave unexplained. Below it, standard errors have under four digits.
_LEAST_GAP = 1e-6


def beside_own_intercepts(
    data: ModelData, family: Family, varying: Sequence[bool], sample: Source, preconditioner: Preconditioner
) -> Preconditioner:
    """The main formula's preconditioner, less the columns that are aliased with the family's cut points.

    `varying` says which parameters have a formula. Cut points absorb a constant only while none of them has one.
    """
    is_cut = np.array([not p.main and p.link.name == "identity" for p in family.parameters])
    if (is_cut & varying).any() or not (isinstance(family, CategoricalFamily) and family.absorption):
        return preconditioner
    design = matrix_of(0)
    padded = find_preconditioner(data.source, sample, lambda rows: design(rows).with_constant())
    on_constant = np.abs(padded.transform[0, 1:])  # how much of the constant is subtracted to orthogonalise each
    kept, is_too_near = preconditioner.kept & padded.kept[1:], np.linalg.norm(on_constant) > 1 / _LEAST_GAP
    if kept.all() and not is_too_near:
        return preconditioner
    if is_too_near:
        label = data.designs[0].labels[np.flatnonzero(padded.kept[1:])[on_constant.argmax()]]
        raise DataError(
            f"{label} lies so far from zero, for its spread, that it cannot be told from the intercepts of "
            f"{family.name}. Centre its variable, as with scale(x) or poly(x, 2)."
        )
    if (kept != preconditioner.kept).any():
        preconditioner = narrowed(preconditioner, data.source, sample, design, kept)
    return replace(preconditioner, absorption=family.absorption)
