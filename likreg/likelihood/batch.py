"""Many replicates of a likelihood's data, to be evaluated at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from likreg.numerics.arrays import Array, Floats

MOST_ROWS = 2**14  # beyond this, a single fit's own overhead no longer matters


@dataclass(frozen=True)
class Batch:
    """One row per replicate, of responses or else of counts."""

    responses: Floats | None = None
    counts: Floats | None = None

    @property
    def varying(self) -> Array:
        return self.counts if self.responses is None else self.responses

    def __len__(self) -> int:
        return len(self.varying)

    def __getitem__(self, which: Any) -> Batch:
        return Batch(*(None if values is None else values[which] for values in (self.responses, self.counts)))

    def nobs(self, otherwise: int) -> Floats:
        return np.full(len(self), float(otherwise)) if self.counts is None else self.counts.sum(axis=1)


# From theta (replicates, size), a batch and which of its replicates those are: the values (None where they are not
# needed), the scores and the informations.
EvaluateBatch = Callable[[Floats, Batch, Array], tuple[Any, Floats, Floats]]
