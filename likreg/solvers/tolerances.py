"""The solvers' thresholds, each with its reason.

A decrement is Newton's, score' information^-1 score: twice the increase that the quadratic model predicts, and the
squared distance to its maximum in standard errors. Eigenvalues and pivots are those of the information scaled to a
unit diagonal. Neither depends on the units of the data.

These tests in tests/solvers fail when a threshold is moved far enough to turn its check off:

    STEADY, NULL_EIGENVALUE    test_partial_separation_names_the_infinite_coefficients_alone
    SINGULAR, UNIDENTIFIED     test_parameters_that_are_not_identified_are_named
    NEGATIVE                   test_a_saddle_is_escaped
    DRIFTING                   test_a_boundary_is_named_and_gives_the_limiting_model
    BARRIERS                   test_a_probability_of_one_under_the_log_link
"""

from __future__ import annotations

import numpy as np

EPSILON = float(np.finfo(float).eps)


def final_decrement(nobs: float) -> float:
    """The decrement at which the information has eight to ten correct digits.

    The estimate has about twice as many, after one more step. The rounding error of a score grows with `nobs`.
    """
    return min(1e-22 * max(nobs, 100), 1e-16) * max(nobs, 100)


# Decrements

CLOSE = 1e-2  # below this, a step's increase may be lost in the value's rounding, so the decrement judges the step
FLAT = 1e-4  # below this, a true maximum is two Newton steps away
POLISHED = 1e-5  # the quadratic model then gives the maximum to about 1e-8
SUPREMUM = 1e-8  # the value is then accurate enough for an LR statistic, even if the parameters are diverging
ROUNDING = 1e-14  # an increase this small is within the rounding of any log-likelihood

# The information

SINGULAR = 1e-14  # an eigenvalue or squared pivot that is only rounding
NEGATIVE = -1e-8  # an eigenvalue below this is real negative curvature, and so a saddle point to move away from
ILL_CONDITIONED = 1e-6  # below this eigenvalue or squared pivot, a small score is weak evidence of a maximum
UNIDENTIFIED = 1e-10  # an error message names the parameters in every eigenvector whose eigenvalue is below this
STEADY = 0.01  # the pivots' relative change over one step, at a maximum. On the way to infinity it stays far larger.
UNSTEADY_STEPS = 3  # Newton's method converges quadratically, so more steps than this near a maximum need a diagnosis
PATIENT_STEPS = 250  # the same, once no diagnosis applies: a maximum far out on a link's scale is neared a unit a step
SADDLE_STEPS = 25  # of those, between attempts to leave a saddle: each that fails costs 24 evaluations

# Steps

NEGLIGIBLE_STEP = 1e-4  # relative to theta. On the way to infinity, step k is about 1 / k of theta.
LEAST_GAIN_RATIO = 1e-4  # of the actual to the predicted increase, to accept a step: the usual sufficient increase
NEGLIGIBLE_DAMPING = 0.05  # relative to the least eigenvalue. It changes a step by under 5%, and so is dropped.
INVOLVED = 0.1  # a coordinate takes part in a step if it moves this share of the largest move, in standard errors
CANCELLED = 1e-3  # a coefficient does not move if the coordinates' contributions to it cancel to this share
UNEXPLAINED = 1e-12  # the share of a deviance that a step is predicted to leave, below which it may be only rounding
EXACT_FIT = 1e-2  # if theta's last digit changes the log-likelihood this much per row, the residuals are rounding

# Boundaries, on a log or logit scale

DRIFTING = 0.05  # on the way to a boundary Newton's steps are about 1, and near a maximum far shorter than this
UNDETERMINED = 25.0  # a variance beyond which the data cannot tell a parameter from its limit
CLEAR_GAIN = 100.0  # times the value's rounding: a gain that shows which way the likelihood rises
FAR_OUT = 20.0  # a variance of exp(-20) at which the likelihood still rises steeply means that it is unbounded
AT_LIMIT = 35.0  # a parameter of exp(35) = 1e15 gives its limiting model to the last digit
VANISHED = 1e-8  # an eigenvalue of the unscaled information at the limit, in a direction that no longer matters
ZERO_LOADING = 1e-6  # an entry of such an eigenvector that is only rounding
BARRIERS = 10.0 ** -np.arange(1, 10)  # strengths. The last costs 1e-9 of log-likelihood per constraint.
INNER_DECREMENT = 1e-3  # relative to a barrier's strength or a shortfall's unit: these solves only give the next start

# The search for other maxima

HIGHER = 1e-6  # a maximum must be higher by this to replace another: far more than two solves of one maximum differ
SAME_MAXIMUM = 0.02  # a trial stops at half this decrement, and has met a known maximum if its value is this near
PROBE = 2.0  # standard errors from a maximum, at which the quadratic model is tested
QUADRATIC = 2.0  # the factor by which the fall there may differ from that model's
SPIKE = 0.1  # the share of a parameter's information that is left without the few rows on which a spike rests

# Separation

NULL_EIGENVALUE = 1e-13  # of the conditions' Gram matrix, relative to the largest: rounding, with room for many rows
TIE_MARGIN = 10.0  # a condition counts as strictly met at this many times the rounding of a tie
PARALLEL = 1e-14  # one less the cosine between two conditions that differ only by rounding
IN_CONE = 1e-7  # the distance of a unit vector from a cone that it lies in, as non-negative least squares finds it
# Steps along a direction of recession. Tails as heavy as the Cauchy's need the last; beyond it, other rows lose digits.
RECESSION_LENGTHS = (0.0, 2.0, 5.0, 10.0, 20.0, AT_LIMIT, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7)

# The augmented Lagrangian, whose constraints are measured in standard errors

SATISFIED = 1e-7  # a violation this small changes an LR statistic in about its seventh digit
LARGEST_PENALTY = 1e11  # beyond this, the likelihood's own information is nearly lost in the penalty's rounding
USABLE_ERROR = 1e-6  # a standard error below this share of the violation, as on a boundary, is no unit for it
DIFFERENCE_STEP = 1e-5  # near the cube root of EPSILON, the best step for a central difference

# Batches

MOST_INFLATION = 1e9  # a variance inflation factor beyond which a single fit must judge identification
SINGULAR_RIDGE = 1e-7  # a matrix that this much damping makes definite is singular, and not indefinite

# Least squares

CHOLESKY_CONDITION = 1e10  # up to this, each refinement from a Gram matrix's Cholesky factor gains about six digits
REFINED = 1e-18  # the share of the RSS that a refinement explains, once it moves the fit by 1e-9 of the residuals
EXACT_VARIANCE = 1e-200  # stands for the zero variance of an exact fit: the information is finite, and errors are ~0

# Nonlinear least squares, by the share of the RSS that a Gauss-Newton step would explain

FINAL_EXPLAINED = 1e-16  # as `final_decrement`: the step is then 1e-8 of the residuals' length, and one more is taken
BATCH_EXPLAINED = 1e-12  # a replicate's estimate and error then have about seven digits
SAMPLE_EXPLAINED = 1e-4  # within the sampling error of a few thousand rows
NEAR_EXPLAINED = 1e-2  # one more step, which is always taken, then leaves about `SAMPLE_EXPLAINED`
CLOSE_EXPLAINED = 1e-5  # below this, the undamped step is tried first, and judged by what is left to explain
STALLED_EXPLAINED = 1e-11  # a descent that can go no further is at the minimum, as far as the RSS's rounding shows
SAME_SQUARES = 1e-7  # two minima whose RSS differ by less, relatively, are one
LAST_DIGITS = 4 * EPSILON  # the relative rounding of a curve's value
