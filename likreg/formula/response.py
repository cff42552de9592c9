"""The left side of a formula as numbers, in the way that a family asks for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from likreg.errors import DataError, listing
from likreg.limits import MAX_RESPONSE_LEVELS
from likreg.numerics.arrays import Floats
from likreg.tables.columns import as_factor, as_number, kind_of
from likreg.tables.levels import LevelCounts
from likreg.tables.model_frame import Frame

ResponseKind = Literal["numeric", "binary", "nominal", "ordered"]


@dataclass(frozen=True)
class Response:
    """What is modelled. With `levels`, y holds their codes."""

    label: str
    levels: tuple[Any, ...] | None = None

    def numbers(self, value: Any, frame: Frame) -> Floats:
        if self.levels is None or kind_of(value) == "number":
            y = np.array(as_number(value, self.label))
            frame.require_finite(y, self.label)
        return y if self.levels is None else as_factor(value).coded_as(self.levels, self.label).astype(np.float64)


def response_counts(value: Any, kind: ResponseKind, label: str, frame: Frame) -> LevelCounts | None:
    """The response's levels in these rows, if it is to have any."""
    if kind == "numeric" or (kind == "binary" and kind_of(value) not in ("factor", "logical")):
        return None
    if kind_of(value) == "number":
        frame.require_finite(value, label)
    return LevelCounts.of(as_factor(value)).require_few(label)


def settle_response(level_counts: LevelCounts | None, kind: ResponseKind, label: str) -> Response:
    """The response, given its levels over all rows."""
    if level_counts is None:
        return Response(label)
    levels = level_counts.levels(label)
    if kind == "binary" and len(levels) == 1 and isinstance(levels[0], bool):
        return Response(label, (False, True))
    if kind != "binary" or len(levels) != 2:
        level_counts.require_categories(label)
    shown = listing(map(repr, levels))
    if kind == "binary" and len(levels) > 2:
        raise DataError(f"A binary response has two levels, but {label} has {shown}. Try family='multinomial'.")
    if len(levels) > MAX_RESPONSE_LEVELS:
        raise DataError(
            f"The response {label} has {len(levels):,} levels, past the limit of {MAX_RESPONSE_LEVELS}. If it is a "
            "measurement, choose a family for numbers; otherwise group its levels."
        )
    if len(levels) < 2:
        raise DataError(f"The response {label} has only one level, {shown}, in the rows used.")
    if kind == "ordered" and level_counts.guessed:
        raise DataError(
            f"The response {label} is plain text, which has no order. Make it an ordered categorical column, or "
            f"list its levels from lowest to highest: factor({label}, levels=c({shown}))."
        )
    return Response(label, levels)


def trials(successes: Floats, failures: Floats, label: str, frame: Frame) -> Floats:
    """The number of trials in each row of a two-column response."""
    frame.require_finite(successes + failures, label)
    frame.refuse((successes < 0) | (failures < 0), f"{label} has a negative count", "It takes successes and failures.")
    return successes + failures


def require_countable(kind: ResponseKind, weighted: bool) -> None:
    """Refuse successes and failures where they cannot be the response."""
    if kind != "binary":
        raise DataError("A response of two columns, cbind(successes, failures), needs a binomial family.")
    if weighted:
        raise DataError("cbind(successes, failures) already gives the trials. To repeat rows, use freq_weights.")
