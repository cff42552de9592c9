"""A design without an intercept, in a family whose cut points act as one.

Its columns are centred, as an intercept would centre them. That lowers the main predictor by a constant, and the
working cut points move with it, so the density is unchanged. A `Centring` takes both back to their natural values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from likreg.errors import DataError
from likreg.families.family import CategoricalFamily, Family
from likreg.likelihood.parameters import Centring, Segment
from likreg.likelihood.regression.preconditioner import MatrixOf, Preconditioner, find_preconditioner
from likreg.numerics.arrays import Floats
from likreg.sources.protocol import Source


def absorption_of(family: Family, intercepts: Sequence[int | None]) -> Floats | None:
    """How far each predictor must rise, with a rise of one in the main one, to leave the density as it was.

    None unless the family has cut points, and each has an intercept: `intercepts` has one place for each parameter.
    """
    if not (isinstance(family, CategoricalFamily) and family.absorption):
        return None
    if [p.main for p in family.parameters[1:]].count(True):
        raise DataError(
            f"{family.name} declares absorption, so its first parameter must be its only main one. Give several main "
            "parameters their own intercepts, with intercept=True, in place of cut points."
        )
    cuts = [k for k, p in enumerate(family.parameters) if k and p.link.name == "identity"]
    if not cuts or any(intercepts[k] is None for k in cuts):
        return None
    absorption = np.eye(1, len(intercepts))[0]
    absorption[cuts] = family.absorption
    return absorption


def centred_preconditioner(source: Source, sample: Source, design: MatrixOf, any_fixed: bool) -> Preconditioner:
    """The preconditioner that the main formula would have with an intercept, less the intercept."""
    padded = find_preconditioner(source, sample, lambda rows: design(rows).with_constant())
    transform, kept = padded.transform[1:, 1:], padded.kept[1:]
    # Holding a cut point, or a coefficient, is another way to identify columns that sum to a constant.
    if any_fixed and not kept.all() and (plain := find_preconditioner(source, sample, design)).kept.sum() > kept.sum():
        return plain
    centre = np.zeros(len(kept))
    centre[kept] = solve_triangular(transform[kept], -padded.transform[0, 1:], trans="T", check_finite=False)
    centre[kept] *= padded.places[1:] <= len(kept)  # an indicator that was replaced by its residual stays a code
    return replace(
        padded,
        transform=transform,
        orthogonaliser=None if padded.orthogonaliser is None else padded.orthogonaliser[1:, 1:],
        scale=padded.scale[1:],
        n_dense=padded.n_dense - 1,
        moved=padded.places[1:] - 1,
        centre=centre,
    )


def centrings(
    main: Preconditioner, absorption: Floats | None, segments: Sequence[Segment]
) -> tuple[Centring, Centring] | tuple[None, None]:
    """What centring took from each predictor, and from each label's value."""
    if main.centre is None or absorption is None:
        return None, None
    level = np.pad(main.centre @ main.transform, (0, sum(segment.size for segment in segments[1:])))
    by_label = [
        share * (place == segment.intercept)
        for segment, share in zip(segments, absorption, strict=True)
        for place in range(len(segment.labels))
    ]
    return Centring(level, absorption), Centring(level, np.array(by_label))
