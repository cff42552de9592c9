"""The likelihood ratio and F tests of one fit against another that contains it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from likreg.errors import ConvergenceError, DataError, LikregError, NoTest
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import deviance, deviance_beside, pearson_dispersion
from likreg.estimation.related import fixed_part
from likreg.inference.covariance.kinds import default
from likreg.inference.testing.comparable import added_variances, alike
from likreg.inference.testing.nesting import boundary_count
from likreg.inference.testing.restricted_fit import RestrictedFits
from likreg.inference.testing.tests import chi_bar_square_test
from likreg.inference.wald import Test, chi_square_or_f
from likreg.likelihood.pairing import Pairing, pair
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.solvers.maximise import maximise

_ABSOLUTE_ERROR = 1e-5  # an LR statistic may be this negative from the two fits' convergence tolerances
_RELATIVE_ERROR = 1e-12  # and this much of the log-likelihood more, from rounding in its sum
_LOCAL = (
    "The small fit has the higher likelihood, so the large one is only a local maximum. Refit it with start= near the "
    "small fit's estimates."
)


def _comparable(small: Estimate, large: Estimate) -> tuple[Pairing, int]:
    """The pairing of two fits to the same observations, and how many more parameters the large one has."""
    for fit in (small, large):
        fit.likelihood.require_unpenalised()
    pairing = pair(small.likelihood, large.likelihood)
    if (apart := pairing.difference() or _other_difference(small, large, pairing)) is not None:
        raise DataError(
            f"The fits cannot be compared: they have {apart}. Fit both to the same rows in the same way, "
            "or test within the large fit, as in large.test('z = 0', method='lr')."
        )
    if (df := round(large.n_params - small.n_params)) <= 0:
        raise DataError(
            f"The first fit has {small.n_params} parameters and the second {large.n_params}, so it is not nested in "
            "the second. Give the smaller fit first, and compare fits that are not nested by aic or bic."
        )
    return pairing, df


def compare_nested(small: Estimate, large: Estimate) -> Test:
    """Check that the fits have the same observations and are nested, and refer twice their difference to chi-square."""
    pairing, df = _comparable(small, large)
    n_variances = added_variances(small, large)
    small, large, notes = alike(small, large)
    fits, value, n_boundaries = RestrictedFits(large), small.optimum.value, 0
    if small.likelihood.has_observations and large.likelihood.has_observations:
        n_boundaries = boundary_count(fixed_part(small), fixed_part(large), pairing)
        if large.is_penalised:
            value = _under_full_penalty(small, large, pairing)
        if 0 < n_boundaries < df and len(large.likelihood.describe().formulas) > 1:
            notes.append("A formula for a parameter on its boundary is not identified there, so p is approximate.")
    else:
        notes.append("Nesting and boundaries were not checked, as loglik returns only its sum.")
    if fits.lr_statistic(value) < -_ABSOLUTE_ERROR - _RELATIVE_ERROR * abs(value):
        raise ConvergenceError(_LOCAL)
    test = chi_bar_square_test("Likelihood ratio test", fits.lr_statistic(value), df, n_boundaries + n_variances)
    return replace(test, note=" ".join([test.note, *notes]).strip())


def f_of_nested(small: Estimate, large: Estimate) -> Test:
    """The fall in deviance for each degree of freedom, over the large fit's dispersion.

    In a linear mixed model it is Wald's F for the coefficients that the small fit lacks, with Satterthwaite's df.
    """
    pairing, df = _comparable(small, large)
    is_mixed = all(each.likelihood.latent and each.likelihood.latent.is_linear for each in (small, large))
    families = {each.tangent.as_regression("An F test").family.name for each in (small, large)}
    if not is_mixed and not (small.has_dispersion and large.has_dispersion and len(families) == 1):
        raise LikregError(
            "An F test needs two linear models, two linear mixed models, or two fits of one GLM family with a "
            "dispersion. Use method='lr'."
        )
    if added_variances(small, large) or large.rank - small.rank != df:
        raise DataError("An F test is about the coefficients of the mean alone. Use method='lr'.")
    boundary_count(fixed_part(small), fixed_part(large), pairing)
    if is_mixed:
        centre, across = _constraints(fixed_part(small), fixed_part(large), pairing)
        gaps, covariance = across @ (large.theta[: len(centre)] - centre), default(large)
        across = np.pad(across, ((0, 0), (0, len(large.theta) - len(centre))))
        statistic = ScaledSymmetric(across @ covariance.matrix @ across.T).quadratic_form(gaps)
        return chi_square_or_f("F test", statistic, df, covariance.joint_df(across, df))
    if large.is_exact or large.df_resid <= 0:
        raise NoTest("The large fit is exact, so it has no residual variance to compare with.")
    if (statistic := (deviance_beside(small, large) - deviance(large)) / pearson_dispersion(large)) < -_ABSOLUTE_ERROR:
        raise ConvergenceError(_LOCAL)
    return chi_square_or_f("F test", statistic, df, large.df_dispersion)


def _other_difference(small: Estimate, large: Estimate, pairing: Pairing) -> str | None:
    if small.estimator.penalty != large.estimator.penalty:
        return f"different penalties (only one has {large.estimator.penalty or small.estimator.penalty})"
    if small.is_quasi != large.is_quasi:
        raise LikregError("A quasi family has no likelihood, so it can be tested only against the same family.")
    return "different weights" if pairing.have_other_weights() else None


def _under_full_penalty(small: Estimate, large: Estimate, pairing: Pairing) -> float:
    """The small model's maximum under the large model's penalty, since its own is not comparable."""
    centre, across = _constraints(small, large, pairing)
    return maximise(large.objective, centre, large.space.holding(across, centre)).value


def _constraints(small: Estimate, large: Estimate, pairing: Pairing) -> tuple[Floats, Floats]:
    """The small fit as a point of the large model, and the combinations of theta that the small model holds there."""
    centre = pairing.translate(small.theta, large.theta)[0]
    directions = np.array([pairing.translate(small.theta + d, large.theta)[0] - centre for d in small.space.basis.T])
    across = (large.space.basis @ null_space(directions.reshape(-1, len(centre)) @ large.space.basis)).T
    return centre, across
