"""What the rest of likreg may ask of an encoder, whether the model came from formulas or from arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import pandas as pd

from likreg.design.block import Rows
from likreg.design.contrasts import Design
from likreg.design.derivatives import BlockIncrements
from likreg.design.grouped import AbsorbedFactor, GroupedDesign
from likreg.formula.response import Response
from likreg.formula.specification import Specification


class Encoder(Protocol):
    """All that was learnt from the training rows, to turn other rows into numbers in the same way. It has no rows."""

    @property
    def spec(self) -> Specification | None:
        """The parsed formulas, or None for a design matrix."""

    @property
    def response(self) -> Response: ...

    @property
    def designs(self) -> tuple[Design, ...]:
        """One for each formula."""

    @property
    def grouped(self) -> tuple[GroupedDesign, ...]:
        """One for each random-effects term."""

    @property
    def absorbed(self) -> tuple[AbsorbedFactor, ...]:
        """The factors after the main formula's bar, the one with most levels first."""

    @property
    def kinds(self) -> Mapping[str, str]:
        """The `kind_of` each raw variable, such as "date". A matrix's columns are numbers, and are not listed."""

    @property
    def has_array_weights(self) -> bool:
        """Whether any weights came as an array, so that another table cannot supply them."""

    @property
    def sampling_mean(self) -> float | None:
        """The mean of the sampling weights, by which they are divided to give `Rows.freq`; None without them."""

    def fit_arguments(self, new: Any) -> tuple[Any, Any, str | None, str | None]:
        """The `formula, data, weights, freq_weights` that fit the same model to a new table, or a new pair (X, y)."""

    def new_rows(self, new: Any, need_columns: bool = False, need_response: bool = False) -> tuple[Rows, pd.Index]:
        """The complete rows of new data, and the index of all its rows, into which `Rows.position` points.

        The weights and the family's columns are read if `new` has them. Unless `need_columns` demands them, a
        missing value there stays NaN and costs no row.
        """

    def variables_at(self, rows: Rows) -> dict[str, Any]:
        """The raw variables at training rows: factors as categoricals, and times and numbers as float64."""

    def increments(self, in_memory: Rows | None) -> Callable[[Rows], BlockIncrements]:
        """For a block of training rows, how its designs change with a variable. Pass `source.rows`."""


def all_designs(encoder: Encoder) -> list[Design]:
    """Those of the formulas, and then those of the random-effects terms."""
    return [*encoder.designs, *(each.design for each in encoder.grouped)]
