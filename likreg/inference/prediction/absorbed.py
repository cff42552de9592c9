"""The fitted model with its absorbed effects: each row's own, or their average."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import UNSEEN, Rows
from likreg.errors import DataError, LikregError, Unavailable, listing
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.absorbed import EffectErrors
from likreg.inference.covariance.clusters import MOST_UNSEEN
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.inference.prediction.settings import joined_levels
from likreg.likelihood.absorbed.factors import gathered
from likreg.likelihood.absorbed.predictors import Profiled
from likreg.likelihood.regression.estimability import ESTIMABLE, Aliasing
from likreg.numerics.arrays import Array, Floats
from likreg.tables.table import row_labels

_NULL = 1e-6  # of `Factors.null_effects`, whose sizes are near one: a smaller sum of them is a solve's error


@dataclass(frozen=True, eq=False, kw_only=True)
class WithAbsorbed(FittedModel):
    """The model for rows of the levels that were fitted.

    Attributes:
        limits: For each level, what to add to its effect: zero, an infinity, or NaN if it has no rows left.
        null_effects: As in `Factors`.
        spanned: The regression of the main design on the factors, (levels, p), if it has aliased columns.
        errors: Those of the effects given theta; None without the rows.
        scale: The factor on those, as of Pearson's dispersion, unless the covariance is a sandwich.
        is_robust: Whether the covariance of theta is a sandwich. The effects have none that allows for clusters.
    """

    predictors: Profiled
    limits: Floats
    null_effects: Floats
    spanned: Floats | None
    errors: EffectErrors | None
    scale: float = 1.0
    is_robust: bool = False

    @staticmethod
    def of(estimate: Estimate, model: FittedModel) -> WithAbsorbed:
        assert (absorbed := estimate.likelihood.absorbed) is not None
        given = {field.name: getattr(model, field.name) for field in fields(model)}
        given["predictors"] = absorbed.profiled(estimate.theta)
        factors, signs = absorbed.factors, absorbed.left_out.signs
        return WithAbsorbed(
            **given,
            limits=np.where(np.abs(signs) == 1, np.copysign(np.inf, signs), np.where(factors.is_present, 0.0, np.nan)),
            null_effects=factors.null_effects,
            spanned=absorbed.projection.slopes[:, : len(model.aliasings[0].sizes)] if 0 in model.aliasings else None,
            errors=EffectErrors(estimate, absorbed),
        )

    def under(self, covariance: Covariance) -> WithAbsorbed:
        is_scaled = self.errors is not None and covariance.kind != "observed"
        scale = self.errors.estimate.dispersion_ratio if self.errors and is_scaled else 1.0
        return replace(self, scale=scale, is_robust=covariance.robust)

    # Each row's predictors

    def _known(self, rows: Rows) -> tuple[Rows, Floats]:
        """The rows with a level in place of each missing one, and what to add to their main predictors."""
        is_missing = np.zeros(len(rows), dtype=bool)
        for factor, codes in zip(self.encoder.absorbed, rows.absorbed, strict=True):
            if codes is None:
                names = listing(map(repr, factor.reads))
                raise DataError(
                    f"The absorbed effects need {names} in the new rows. For their average, use random='zero'."
                )
            if (is_unseen := codes == UNSEEN).any():
                raise DataError(
                    f"{factor.label} has a level that was not fitted, in rows {row_labels(rows, is_unseen)}, and so "
                    "has no effect to add. For the average effect, use random='zero'."
                )
            is_missing |= codes < 0
        rows = replace(rows, absorbed=tuple(np.maximum(codes, 0) for codes in rows.absorbed))
        spans = self.predictors.spans
        is_open = np.abs(gathered(self.null_effects, spans, rows.absorbed)) > _NULL
        if self.spanned is not None:
            aliasing, design = self.aliasings[0], rows.matrices[0].to_array()
            left = (design - gathered(self.spanned, spans, rows.absorbed)) / aliasing.sizes
            is_open |= np.abs(left @ aliasing.null_directions).max(axis=1) > ESTIMABLE * (1 + np.abs(left).max(axis=1))
        with np.errstate(invalid="ignore"):
            limits = gathered(self.limits, spans, rows.absorbed)
        return rows, np.where(is_missing | (is_open & ~np.isinf(limits)), np.nan, limits)

    def etas(self, rows: Rows, step: Array = 0.0) -> list[Floats]:
        rows, limits = self._known(rows)
        return [eta + limits if k in self.predictors.moved else eta for k, eta in enumerate(super().etas(rows, step))]

    def estimable(self, rows: Rows, only: int | None = None) -> Array:
        """`etas` has judged the main formula."""
        others = {formula: each for formula, each in self.aliasings.items() if formula}
        return FittedModel.estimable(replace(self, aliasings=others), rows, only)

    def _errors(self) -> EffectErrors:
        if self.errors is None:
            raise LikregError("The errors of absorbed effects need the rows that were fitted. Fit the model again.")
        return self.errors

    def _own(self, rows: Rows) -> Floats:
        errors = self._errors()
        return errors.of_rows(rows) * (errors.robust_scale if self.is_robust else self.scale)

    def _of_sums(self, sums: Floats) -> Floats:
        return self._errors().of_sums(sums, self.is_robust) * (1.0 if self.is_robust else self.scale)

    def covariances(self, rows: Rows, matrix: Floats, which: Sequence[int]) -> Floats:
        (rows, limits), moved = self._known(rows), self.predictors.moved
        own = self._own(rows) + np.where(limits == 0, 0, np.nan) if set(which) & set(moved) else None
        result = self.predictors.covariances(rows, matrix, which)
        for (j, k), _ in np.ndenumerate(result[..., 0]):
            if own is not None and which[j] in moved and which[k] in moved:
                result[j, k] += own[moved.index(which[j]), moved.index(which[k])]
        return result

    def natural_predictor(self, rows: Rows, matrix: Floats, k: int) -> tuple[Floats, Floats]:
        return self.etas(rows)[k], self.covariances(rows, matrix, [k])[0, 0]

    def unseen(self, covariance: Covariance) -> Floats | None:
        """`covariances` adds the effects' own part, so the sum is positive where that is too large a share."""
        if covariance.unseen is not None or not self.is_robust:
            return covariance.unseen
        return covariance.matrix * -(MOST_UNSEEN / (1 - MOST_UNSEEN))

    def widened(self, errors: Floats, own: Floats) -> Floats:
        total = errors**2 + own
        return np.sqrt(np.where(self.is_robust & (own > MOST_UNSEEN * total), np.nan, total))

    # Sums over rows

    @property
    def n_effects(self) -> int:
        return self.predictors.effects.size

    def effect_sums(self, rows: Rows, weights: Floats) -> Floats:
        sums = np.zeros((weights.shape[2], *self.predictors.effects.shape))
        for (column, j), _ in np.ndenumerate(sums[..., 0]):
            if (own := weights[self.predictors.moved[j], :, column] * rows.counts).any():
                for span, codes in zip(self.predictors.spans, rows.absorbed, strict=True):
                    sums[column, j, span] = np.bincount(codes, own, span.stop - span.start)
        return sums.reshape(len(sums), -1)

    def through_effects(self, sums: Floats, gradients: list[Floats]) -> tuple[Floats, Floats, list[Floats]]:
        by_level = np.nan_to_num(sums).reshape(len(sums), *self.predictors.effects.shape)
        own = self._of_sums(by_level.transpose(1, 2, 0)).diagonal() if by_level.any() else 0.0
        gradients = list(gradients)
        for j, k in enumerate(self.predictors.moved if self.spanned is not None else ()):
            gradients[k] = gradients[k] - by_level[:, j] @ self.spanned
        return -np.einsum("mjl,jlp->mp", by_level, self.predictors.slopes), np.zeros(len(sums)) + own, gradients

    def averaged(self) -> AtAverage:
        """With the mean of each factor's finite effects in every row."""
        predictors, shares = self.predictors, 1.0 * (self.limits == 0)
        for span in predictors.spans:
            shares[span] /= shares[span].sum()
        effects, slopes = predictors.effects @ shares, np.einsum("l,jlp->jp", shares, predictors.slopes)
        one_level = replace(predictors, effects=effects[:, None], slopes=slopes[:, None], spans=[slice(0, 1)])
        # A mean is estimable if its columns undo what the aliased ones add to the average, and if that is determined.
        width = len(self.encoder.designs[0].labels)
        aliasing = self.aliasings.get(0, Aliasing(np.zeros((width, 0)), np.ones(width), np.zeros(0)))
        shifts = shares @ self.spanned / aliasing.sizes @ aliasing.null_directions if self.spanned is not None else []
        is_open = int(abs(shares @ self.null_effects) > _NULL)
        directions = np.pad(aliasing.null_directions, ((0, 0), (0, is_open)))
        main = {0: Aliasing(directions, aliasing.sizes, np.append(shifts, [1.0] * is_open))} if directions.size else {}
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        given.update(predictors=one_level, aliasings={**self.aliasings, **main})
        return AtAverage(**given, shares=shares)


@dataclass(frozen=True, eq=False, kw_only=True)
class AtAverage(WithAbsorbed):
    """The model for rows of no level in particular, whose effect is the sum of all with the weights `shares`."""

    shares: Floats

    def _known(self, rows: Rows) -> tuple[Rows, Floats]:
        return replace(rows, absorbed=(np.zeros(len(rows), np.intp),)), np.zeros(len(rows))

    def estimable(self, rows: Rows, only: int | None = None) -> Array:
        return FittedModel.estimable(self, rows, only)

    @cached_property
    def _of_average(self) -> Floats:
        q = len(self.predictors.moved)
        return self._of_sums(np.eye(q)[:, None, :] * self.shares[:, None])

    def _own(self, rows: Rows) -> Floats:
        return self._of_average[..., None]

    def shared_slopes(self, k: int) -> Array:
        moved = self.predictors.moved
        return -self.predictors.slopes[moved.index(k), 0] if k in moved else 0.0

    def shared_variance(self, gradient: Floats) -> Array:
        on_main = gradient[self.predictors.moved]
        return np.einsum("j...,jk,k...->...", on_main, self._of_average, on_main) if on_main.any() else 0.0


def absorbed_effects(model: FittedModel) -> pd.DataFrame:
    """Each level's effect, by factor and level, with a column for each main predictor."""
    if not isinstance(model, WithAbsorbed):
        raise Unavailable("This model absorbs no effects. A formula does after a bar, as in 'y ~ x | firm + year'.")
    predictors, factors = model.predictors, model.encoder.absorbed
    names = [model.family.parameters[k].label for k in predictors.moved] if model.family.response == "nominal" else None
    effects = np.where(np.abs(predictors.effects) < 1e-100, 0.0, predictors.effects) + model.limits
    tables: dict[str, Any] = {}
    written = model.encoder.spec.absorbed if model.encoder.spec else ()
    for factor, span in sorted(zip(factors, predictors.spans, strict=True), key=lambda f: written.index(f[0].grouping)):
        tables[factor.label] = pd.DataFrame(effects[:, span].T, joined_levels(factor.levels), names or ["estimate"])
    return pd.concat(tables, names=["factor", "level"])
