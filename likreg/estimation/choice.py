"""Which likelihood and estimator the formulas and options of `fit` call for, and which of them cannot be combined."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from likreg.errors import DataError
from likreg.estimation.estimators import Estimator, Firth, MaximumLikelihood
from likreg.estimation.related import pilot
from likreg.likelihood.regression.model import Regression

if TYPE_CHECKING:
    from likreg.likelihood.latent.model import Mixed
    from likreg.likelihood.smooths.model import Smoothed


def chosen(
    regression: Regression,
    firth: bool,
    starts: int,
    reml: bool | None,
    nodes: int | None,
    is_on_device: bool,
    fixed: Mapping[str, Any] | None,
) -> tuple[Estimator, Regression | Mixed | Smoothed]:
    """The estimator, and the regression with any smooths' penalties and random effects."""
    if firth:
        regression.require_unweighted("Firth's penalty", "Leave firth= out.")
    if firth or reml:
        regression.require_unabsorbed("firth=True" if firth else "REML")
    options = ["firth=True"] * bool(firth) + ["device="] * is_on_device
    if any(design.smooths for design in regression.data.designs):
        from likreg.estimation.smoothing import Smoothing
        from likreg.likelihood.smooths.model import smoothed_model

        _refuse(options + ["starts="] * bool(starts), "s() or ridge()")
        regression.require_unweighted("The choice of smoothness", "Use ns(x, df) in place of s(x).")
        return Smoothing(), smoothed_model(regression, reml, nodes)
    if reml or regression.data.encoder.grouped:
        from likreg.likelihood.latent.build import mixed_model

        _refuse(options, "random effects or REML")
        regression.require_unweighted("A random effect, or REML,", "For clusters, use with_cov('cluster', by=...).")
        return MaximumLikelihood(starts), mixed_model(regression, reml, nodes, pilot(regression, fixed))
    return (Firth if firth else MaximumLikelihood)(starts), regression


def _refuse(options: list[str], terms: str) -> None:
    if options:
        raise DataError(f"{options[0]} does not work with {terms}.")
