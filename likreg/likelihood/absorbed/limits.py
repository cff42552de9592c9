"""Rows that infinite effects or coefficients predict with certainty. They add nothing to the likelihood, and leave."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.errors import SeparationError, counted
from likreg.likelihood.observations import numbered_rows
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.start_values import constants_and_start
from likreg.numerics.arrays import Array
from likreg.numerics.groups import spans_of
from likreg.sources.memory import MemorySource
from likreg.sources.model_data import ModelData

_FAR = (100.0, 1e20)  # predictors that are as good as infinite: for light tails, which overflow later, and for heavy
_UNDETERMINED = 2  # in place of a sign, where only the differences between several effects are infinite
_CERTAIN = 1e-14  # a log-likelihood and a slope this small are zero


@dataclass(frozen=True, eq=False)
class LeftOut:
    """What has left the estimation.

    Attributes:
        signs: For each level, that of its effect if it is infinite, and else zero or `_UNDETERMINED`.
        in_groups: The observations of those levels.
        separated: The other observations that have left.
    """

    signs: Array
    in_groups: int = 0
    separated: int = 0

    @staticmethod
    def nothing(data: ModelData) -> LeftOut:
        return LeftOut(np.zeros(sum(counts_of(data)), np.int8))

    def in_words(self, data: ModelData) -> tuple[str, ...]:
        factors = zip(data.encoder.absorbed, spans_of(counts_of(data)), strict=True)
        counts = {factor.label: int(np.count_nonzero(self.signs[span])) for factor, span in factors}
        groups = " and ".join(f"{counted(n, 'level')} of {label}" for label, n in counts.items() if n)
        parts = [f"{counted(self.in_groups, 'observation')} in {groups}, fitted perfectly"] * bool(self.in_groups)
        return *parts, *[counted(self.separated, "separated observation")] * bool(self.separated)


def counts_of(data: ModelData) -> list[int]:
    """How many levels each absorbed factor has."""
    return [len(factor.levels) for factor in data.encoder.absorbed]


def without(data: ModelData, leaving: Array) -> ModelData:
    """The data less some rows."""
    if not leaving.any():
        return data
    if leaving.all():
        raise SeparationError(
            "Every row is predicted perfectly by the absorbed effects and the coefficients (separation), so nothing "
            f"can be estimated. Does {data.response.label} vary within the levels? If they are small, make them random "
            "effects, as in (1 | g)."
        )
    rows = data.rows[np.flatnonzero(~leaving)]
    nobs = len(rows) if rows.freq is None or data.encoder.sampling_mean else round(float(rows.freq.sum()))
    return replace(data, source=MemorySource(rows, data.source.block_size), nobs=nobs)


def without_certain_groups(regression: Regression, before: LeftOut) -> tuple[ModelData, LeftOut]:
    """The data less the levels whose responses all lie at one end, as counts that are all zero do."""
    data, signs = regression.data, before.signs.copy()
    certain = [(side, rows) for side, rows in _ends(regression) if rows.any()]
    codes, spans, kept = data.rows.absorbed, spans_of(counts_of(data)), np.ones(data.source.n_rows, dtype=bool)
    is_open = bool(certain)
    while is_open:  # a level may have only one kind of response left once another has gone
        is_open = False
        for side, is_certain in certain:
            for own, span in zip(codes, spans, strict=True):
                is_lost = np.zeros(span.stop - span.start, dtype=bool)
                is_lost[own[kept & is_certain]] = True
                is_lost[own[kept & ~is_certain]] = False
                if is_lost.any():
                    signs[span][is_lost], is_open = side, len(certain) > 1
                    kept &= ~is_lost.take(own)
    left = without(data, ~kept)
    return left, replace(before, signs=signs, in_groups=before.in_groups + data.nobs - left.nobs)


def _ends(regression: Regression) -> list[tuple[int, Array]]:
    """For each way that a level's effects can go to infinity, their sign and the rows that it makes certain."""
    family = regression.family
    if family.response == "nominal" and len(regression.predictors.main.each) > 1:
        return [(_UNDETERMINED, regression.rows().y == level) for level in range(len(family.levels or ()))]
    has_masses = family.discrete or family.atom or family.quasi or family.has_user_code or family.response != "numeric"
    is_single = len(regression.predictors.main.each) == 1
    return [(side, _is_certain(regression, side)) for side in (-1, 1) if has_masses and is_single]


def _is_certain(regression: Regression, side: int) -> Array:
    """Whether each row has a probability of one when its main predictor is far out on one side."""
    kernel, each, constants = regression.kernel, regression.predictors.each, constants_and_start(regression)[0]
    is_scaled = each[0].parameter.link.name == "identity" and regression.family.levels is None
    unit = side * (1 + np.nanmax(np.abs(regression.rows().y)) if is_scaled else 1)

    def of_block(rows: Rows) -> Array:
        return np.any([is_certain_at(rows, far * unit) for far in _FAR], axis=0)

    def is_certain_at(rows: Rows, far: float) -> Array:
        etas = [
            np.float64(c) if p.formula is None else np.full(len(rows), far if p.parameter.main else c)
            for p, c in zip(each, constants, strict=True)
        ]
        values, gradient, _ = kernel(rows.y, etas, rows.columns)
        return (np.abs(values) < _CERTAIN) & (np.abs(gradient[0]) < _CERTAIN)

    rows = regression.rows()
    if rows.columns or not regression.family.discrete:
        return regression.source.per_row(of_block)
    codes, values = pd.factorize(rows.y)  # the answer depends on y alone, which has few values
    return of_block(replace(numbered_rows(len(values)), y=values)).take(codes)
