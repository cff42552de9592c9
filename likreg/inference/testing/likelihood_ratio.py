"""The likelihood ratio test of one fit against another that contains it."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space

from likreg.errors import LikregError
from likreg.estimation.estimate import Estimate
from likreg.inference.testing.comparable import have_other_weights
from likreg.inference.testing.nesting import Nesting
from likreg.solvers.maximise import maximise
from likreg.sources.protocol import Source


def _other_difference(small: Estimate, large: Estimate, pairs: Source | None) -> str | None:
    if small.is_penalised != large.is_penalised:
        return "different penalties (only one has firth=True)"
    if small.is_quasi != large.is_quasi:
        raise LikregError("A quasi family has no likelihood, so it can be tested only against the same family.")
    if small.regression is None or large.regression is None or pairs is None:
        return None
    return "different weights" if have_other_weights(small.regression, large.regression, pairs) else None


def _with_full_penalty(nesting: Nesting) -> float:
    """The small model's maximum under the large model's Firth penalty, since its own is not comparable."""
    small, large = nesting.small, nesting.large
    centre = nesting.translated(small.theta)[0]
    directions = np.array([nesting.translated(small.theta + step)[0] - centre for step in small.space.basis.T])
    across = (large.space.basis @ null_space(directions.reshape(-1, len(centre)) @ large.space.basis)).T
    return maximise(large.objective, centre, large.space.holding(across, centre)).value
