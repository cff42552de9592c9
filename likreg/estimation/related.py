"""The estimates that go with one that has random effects or REML: its regression alone, and refits by other methods."""

from __future__ import annotations

import contextlib
import warnings
from dataclasses import replace
from typing import Any

from likreg.errors import ConvergenceError, LikregWarning
from likreg.estimation.estimate import Estimate
from likreg.estimation.estimators import MaximumLikelihood
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Floats
from likreg.solvers.maximise import Optimum


def fixed_part(estimate: Estimate) -> Estimate:
    """The same values as a point of the regression without its random effects. It is no maximum of that."""
    if (latent := estimate.likelihood.latent) is None:
        return estimate
    size, optimum = latent.structure.n_fixed, estimate.optimum
    free = optimum.space.kept < size
    fixed = {label: value for label, value in estimate.fixed.items() if label in latent.regression.parameters.labels}
    own = Optimum(optimum.theta[:size], optimum.value, optimum.information[free][:, free], optimum.space.first(size))
    return Estimate(latent.regression, estimate.estimator, estimate.space.first(size), own, fixed)


def pilot(regression: Regression, fixed: Any) -> Floats | None:
    """The fit without random effects, as a start, where its search may find what a constant start would miss."""
    if regression.is_unimodal or regression.kinks is not None or regression.family.quasi:
        return None
    own = (
        {label: value for label, value in fixed.items() if " | " not in str(label)} if hasattr(fixed, "items") else None
    )
    with warnings.catch_warnings(action="ignore", category=LikregWarning), contextlib.suppress(ConvergenceError):
        return MaximumLikelihood().fit(regression, None, own).interior_start()
    return None


def refitted(estimate: Estimate, **method: Any) -> Estimate:
    """The estimate with another `reml` or `nodes`. It is itself if that changes nothing."""
    latent = estimate.likelihood.latent
    if latent is None or all(getattr(latent, name) == value for name, value in method.items()):
        return estimate
    with warnings.catch_warnings(action="ignore", category=LikregWarning):  # the user's own fit has said it
        other = replace(latent, **method, may_add_nodes=False)
        return estimate.estimator.fit(other, estimate.interior_start(), estimate.fixed)
