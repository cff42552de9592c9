"""Many replicates of a likelihood's data, to be evaluated at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from likreg.numerics.arrays import Array, Floats

MOST_ROWS = 2**14  # beyond this, a single fit's own overhead no longer matters


@dataclass(frozen=True)
class Batch:
    """What differs between R replicates, which run along the first axis of each array.

    Attributes:
        responses: (R, rows), or None.
        counts: How often each row counts, (R, rows), or None.
        arrays: In a random design, the other data, under keys that only their likelihood reads.
    """

    responses: Floats | None = None
    counts: Floats | None = None
    arrays: Mapping[Any, Floats] = field(default_factory=dict)

    @property
    def varying(self) -> Array:
        return next(each for each in (self.responses, self.counts, *self.arrays.values()) if each is not None)

    def __len__(self) -> int:
        return len(self.varying)

    def __getitem__(self, which: Any) -> Batch:
        responses, counts = (None if values is None else values[which] for values in (self.responses, self.counts))
        return Batch(responses, counts, {key: values[which] for key, values in self.arrays.items()})

    def nobs(self, otherwise: int) -> Floats:
        return np.full(len(self), float(otherwise)) if self.counts is None else self.counts.sum(axis=1)


Sums = tuple[Any, Floats, Floats]  # the values (None where they are not needed), the scores and the informations
EvaluateBatch = Callable[
    [Floats, Batch, Array], Sums
]  # from theta (some, size), a batch, and which replicates those are
