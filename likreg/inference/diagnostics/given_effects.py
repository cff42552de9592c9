"""Residuals, influence and checks of a model with random effects.

Modes are shrunk, so residuals from them are too small and not independent. Given one draw of the effects from their
distribution given the data, though, the rows follow the regression exactly (Waagepetersen, 2006). So quantile
residuals and `check` use a draw, and the rest use the modes.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.block import Rows
from likreg.errors import LikregError, require_choice
from likreg.estimation.estimate import Estimate
from likreg.estimation.related import fixed_part
from likreg.inference.diagnostics import residuals as plain
from likreg.inference.diagnostics.findings import Finding, Findings
from likreg.inference.diagnostics.specification_tests import check_refitted, jarque_bera
from likreg.inference.prediction.fitted_model import FittedModel, fitted_model
from likreg.inference.prediction.predict import as_pandas
from likreg.inference.prediction.random_effects import KnownGroups
from likreg.likelihood.latent.columns import EffectColumns
from likreg.likelihood.latent.draws import drawn_effects
from likreg.likelihood.latent.model import Mixed
from likreg.likelihood.latent.posterior import Posterior
from likreg.likelihood.regression.replicates import on_rows
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import inverse_within
from likreg.numerics.seeds import generator_from

_ROUNDING = 1e-10  # a leverage this near one is one
_NOTE = "The checks hold the random effects at one draw from their distribution given the data."
_FEW_LEVELS = 20  # with fewer, skewness and kurtosis say nothing of the effects' shape


@dataclass(frozen=True, eq=False)
class GivenEffects:
    """The diagnostics of `estimate`, whose `likelihood` has the random effects that `model` holds at their modes."""

    estimate: Estimate
    likelihood: Mixed
    model: KnownGroups

    @staticmethod
    def of(estimate: Estimate, model: FittedModel, posterior: Posterior) -> GivenEffects | None:
        """None unless the likelihood integrates something out."""
        if (latent := estimate.likelihood.latent) is None:
            return None
        return GivenEffects(estimate, latent, KnownGroups.of(model, posterior, posterior.effects))

    def residuals(self, kind: str, seed: Any) -> Any:
        require_choice("kind of residual", kind, plain.KINDS)
        estimate, model = self.estimate, self.model
        if kind == "studentized":
            raise LikregError("Studentized residuals are not given with random effects. Use 'standardized'.")
        if kind == "standardized":
            if model.family.levels:
                raise LikregError("A response with levels has no standardized residuals. Use 'quantile'.")
            h = self.influence().leverage
            return (plain.residuals(estimate, model, "pearson") / np.sqrt(1 - h.where(h < 1 - _ROUNDING))).rename(kind)
        if kind == "deviance":
            given = self._regression(model.effects)
            return plain.residuals(given, fitted_model(given, "A residual"), kind)
        if kind == "quantile":
            model = replace(model, effects=model.posterior.roots.times(self._drawn(seed)))
        return plain.residuals(fixed_part(estimate), model, kind, seed)

    def influence(self) -> pd.DataFrame:
        """With the variances held: the hat matrix's diagonal, and Cook's distance for the main coefficients."""
        regression, model, space = self.likelihood.regression, self.model, fixed_part(self.estimate).optimum.space
        kernel, placing, data = regression.kernel, regression.predictors.with_cut_points, regression.data
        free, which = space.basis[:, space.kept < placing.size], range(len(placing.each))

        def derivatives(rows: Rows) -> list[Floats]:
            return kernel(rows.y, model.kernel_etas(rows), rows.columns)

        information = regression.source.sum(lambda rows: regression.predictors.curvature(rows, -derivatives(rows)[2]))
        information = information + model.posterior.cross.T @ model.posterior.slopes
        information += self.estimate.prior(len(information))
        count = free.shape[1] - self.estimate.shrinkage(placing.size)
        inverse = inverse_within(information, free)

        @np.errstate(all="ignore")
        def per_block(rows: Rows) -> Floats:
            _, gradient, hessian = derivatives(rows)
            h = -np.einsum("jkn,jkn->n", hessian[: len(which), : len(which)], model.covariances(rows, inverse, which))
            scores = np.einsum("kn,kpn->pn", gradient[: len(which)], model.slopes(rows)[: len(which)])
            size = np.einsum("pn,pn->n", inverse @ scores, scores) / count
            return np.column_stack([h, size / np.where(h < 1 - _ROUNDING, 1 - h, np.nan) ** 2])

        return as_pandas(regression.source.per_row(per_block), data.index, ["leverage", "cooks_distance"])

    def check(self) -> Findings:
        """The regression's own checks, and one of the normality of each term's effects."""
        # One seed for all data would give them the same noise, and a test its level only on average over seeds.
        y = self.likelihood.regression.data.rows.y
        roots, v = self.model.posterior.roots, self._drawn(zlib.crc32(np.packbits(y > y.mean()).tobytes()))
        findings: Findings = {}
        if self.model.family.response != "nominal":
            given = self._regression(roots.times(v))
            findings = check_refitted(given, self.estimate.interior_start()[: len(given.theta)])
        for term in self.likelihood.structure.terms:
            if (own := roots.pattern.split(v)[term.factor][term.effects]).shape[1] >= _FEW_LEVELS:
                z = (own.T - own.mean(axis=1)) / own.std(axis=1)
                findings[f"normality of {term.prefix}({' + '.join(term.names)} | {term.group})"] = Finding(
                    jarque_bera(len(z), (z**3).mean(axis=0), (z**4).mean(axis=0) - 3),
                    "No sign that the effects are not normal.",
                    "The effects are not normal. Look in plot('random') for groups that stand apart.",
                )
        return findings | {"random effects": _NOTE}

    def at_draw(self) -> Estimate:
        """The estimate as a regression that has one draw of the effects in its offsets."""
        return self._regression(self.model.posterior.roots.times(self._drawn(0)))

    def _drawn(self, seed: Any) -> Floats:
        rng = generator_from(seed).spawn(1)[0]
        return drawn_effects(self.likelihood, self.estimate.theta, self.model.posterior, rng)

    def _regression(self, effects: Floats) -> Estimate:
        """The estimate as a regression that has these effects in its offsets."""
        regression, rows = self.likelihood.regression, self.likelihood.regression.data.rows
        each, offsets = regression.predictors.each, list(rows.offsets)
        shifts = EffectColumns.of(self.likelihood.structure, rows).added([0.0] * len(each), effects)
        for predictor, shift in zip(each, shifts, strict=True):
            if predictor.formula is not None and np.ndim(shift):
                offset = rows.offsets[predictor.formula]
                offsets[predictor.formula] = shift if offset is None else offset + shift
        return replace(fixed_part(self.estimate), likelihood=on_rows(regression, replace(rows, offsets=tuple(offsets))))
