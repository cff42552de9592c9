"""Whether a predictor can take given values in every row, and with which coordinates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likreg.design.block import Rows
from likreg.likelihood.regression.predictors import Predictor
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.reductions import Range
from likreg.sources.protocol import Source

_OF_RANGE = 1e-7  # residuals within this share of the target's range count as zero
_OF_SIZE = 1e-10  # and so do those within this share of its size, which is all that a constant target has


@dataclass(frozen=True, eq=False)
class ColumnSpace:
    """The values that a predictor can take on a source's rows; if `up_to_constant`, give or take a constant."""

    predictor: Predictor
    source: Source
    up_to_constant: bool = False

    @cached_property
    def _inverse_gram(self) -> Floats:
        """Of the predictor's columns and a last one, which holds ones if `up_to_constant`, and else zeros."""
        predictor, one = self.predictor, float(self.up_to_constant)

        def per_block(rows: Rows) -> Floats:
            sums = predictor.transpose_times(rows, np.full(len(rows), one))
            return np.block([[predictor.gram(rows), sums[:, None]], [sums, one * len(rows)]])

        return np.linalg.pinv(self.source.sum(per_block), hermitian=True)

    def coordinates_of(self, target: Callable[[Rows], Array]) -> tuple[Floats, float] | None:
        """The predictor's own coordinates that give the target's values, if any do, and the constant left over."""
        predictor, one = self.predictor, float(self.up_to_constant)
        theta = np.zeros(predictor.span.stop + 1)  # the last is the constant

        def per_block(rows: Rows) -> tuple[Floats, Range, Range]:
            with np.errstate(all="ignore"):
                wanted = np.broadcast_to(target(rows), len(rows))
                residuals = np.asarray(wanted - predictor.value(rows, theta) - theta[-1])
                moment = np.append(predictor.transpose_times(rows, residuals), one * residuals.sum())
                return moment, Range.of(residuals), Range.of(wanted)

        for _ in range(3):  # least squares, refined on its own residuals
            moment, residuals, wanted = self.source.sum(per_block)
            if not np.isfinite(wanted.width):
                return None
            theta[predictor.span.start :] += self._inverse_gram @ moment
            if residuals.largest <= _OF_RANGE * wanted.width + _OF_SIZE * wanted.largest:
                return theta[predictor.span], theta[-1]
        return None
