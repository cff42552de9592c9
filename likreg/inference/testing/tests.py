"""Wald, likelihood ratio, score and F tests of a hypothesis."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg, special

from likreg.errors import ConvergenceError, DataError, LikregError, NoExpectation, NoRestrictedFit, NoTest, listing
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import deviance, pearson_dispersion, under_variance_of
from likreg.inference.covariance.kinds import Covariance, default
from likreg.inference.covariance.sandwich import outer_product
from likreg.inference.testing.comparable import completed, for_positions
from likreg.inference.testing.hypothesis import Hypothesis
from likreg.inference.testing.parts import estimated_parts
from likreg.inference.testing.restricted_fit import RestrictedFits
from likreg.inference.wald import Test, chi_square_or_f
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.solvers.maximise import Optimum

_SINGULAR = 1e-15  # of the largest eigenvalue of a scaled variance: a smaller one is rounding
_CANCELLED = 1e-12  # of the model-based variance: a smaller clustered one comes from scores that sum to zero
_ZERO = 1e-7  # a smaller statistic is the solver's error, and belongs to the chi-bar-square's point mass at zero


def wald(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis) -> Test:
    """(R v - r)' (R V R')^-1 (R v - r): against F where the covariance's reference is t, and else chi-square."""
    labels = estimate.likelihood.parameters.labels
    if hypothesis.on_boundary:
        raise DataError(
            f"The value tested for {labels[hypothesis.on_boundary[0]]} is on the boundary of its domain, where a "
            "Wald test is not valid. Use method='lr' or method='score'."
        )
    gaps, jacobian = departures(estimate, hypothesis)
    if covariance.kind == "cluster" and hypothesis.df > covariance.df:
        raise NoTest(f"There are too few clusters, {covariance.df + 1:g}, to test {hypothesis.df} constraints.")
    variance, floor = jacobian @ covariance.matrix @ jacobian.T, _CANCELLED * estimate.inverse_information
    cancels = covariance.kind == "cluster" and _quadratic_form(gaps, variance - jacobian @ floor @ jacobian.T) is None
    if cancels or covariance.misses(jacobian).any() or (statistic := _quadratic_form(gaps, variance)) is None:
        raise NoTest(f"The covariance ({covariance.label}) is singular in the parameters that are tested.")
    return chi_square_or_f("Wald test", statistic, hypothesis.df, covariance.joint_df(jacobian, hypothesis.df))


def departures(estimate: Estimate, hypothesis: Hypothesis) -> tuple[Floats, Floats]:
    """R v - r at the estimate, and its derivative in theta."""
    rows, targets = hypothesis.stacked()
    targets = targets - rows @ [estimate.fixed.get(label, 0.0) for label in estimate.likelihood.parameters.labels]
    rows = rows[:, estimate.shown]
    used = rows.any(axis=0)
    if (lost := estimate.labels[used & estimate.undetermined]).size:
        raise NoTest(f"{listing(lost)} is on a boundary and has no standard error. Use method='lr'.")
    return rows[:, used] @ estimate.values[used] - targets, rows[:, used] @ estimate.jacobian[used]


def extra_sum_of_squares(estimate: Estimate, hypothesis: Hypothesis) -> float:
    """The rise in a linear model's RSS under a hypothesis. Square roots keep the digits of collinear columns."""
    (gaps, jacobian), space = departures(estimate, hypothesis), estimate.optimum.space
    whitened = linalg.solve_triangular(np.linalg.cholesky(estimate.information), (jacobian @ space.basis).T, lower=True)
    effects = linalg.solve_triangular(np.linalg.qr(whitened, "r"), gaps, trans="T")
    return float(effects @ effects * estimate.likelihood.parameters.natural(estimate.theta)[-1] ** 2)


def likelihood_ratio(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis) -> Test:
    """Twice the fall in the log-likelihood. For a quasi family, it is the rise in the scaled deviance."""
    covariance.require_model_based("A likelihood ratio test")
    estimate, note = for_positions(estimate, np.flatnonzero(hypothesis.stacked()[0].any(axis=0)))
    fits, restricted = _restricted(estimate, hypothesis := completed(estimate, hypothesis))
    statistic, df = fits.lr_statistic(restricted.value), hypothesis.df
    test = chi_bar_square_test("Likelihood ratio test", statistic, df, len(hypothesis.on_boundary))
    return replace(test, note=f"{test.note} {note}".strip())


def f_test(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis) -> Test:
    """The rise in deviance for each degree of freedom, over Pearson's dispersion: exact in the linear model."""
    covariance.require_model_based("An F test")
    is_mixed = estimate.likelihood.latent is not None and estimate.likelihood.latent.is_linear
    if not (estimate.has_dispersion or is_mixed):
        raise LikregError("An F test needs a linear model, or a GLM with a dispersion. Use method='lr'.")
    if hypothesis.stacked()[0][:, estimate.likelihood.parameters.n_main :].any():
        raise DataError("An F test is about the coefficients of the mean alone. Use method='lr'.")
    if is_mixed:
        return replace(wald(estimate, default(estimate), hypothesis), name="F test")
    if estimate.is_exact or estimate.df_resid <= 0:
        raise NoTest("The fit is exact, so it has no residual variance to compare with.")
    if estimate.is_linear:
        rise, dispersion = extra_sum_of_squares(estimate, hypothesis), deviance(estimate) / estimate.df_resid
    else:
        null = _restricted(under_variance_of(estimate, estimate), hypothesis)[1]
        rise, dispersion = deviance(estimate, null.theta) - deviance(estimate), pearson_dispersion(estimate)
    return chi_square_or_f("F test", rise / dispersion, hypothesis.df, estimate.df_dispersion)


def score(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis, within: Hypothesis | None = None) -> Test:
    """Rao's (1948) u' I^-1 u, where I is the expected information or, failing that, the scores' outer product.

    The alternative is the whole model, or the part of it `within` some of the hypothesis's constraints on coefficients.
    """
    covariance.require_model_based("A score test")
    if completed(estimate, hypothesis).df > hypothesis.df:
        raise NoTest("A correlation has no score once its standard deviation is zero. Use method='lr'.")
    estimate, refit = for_positions(estimate, np.flatnonzero(hypothesis.stacked()[0].any(axis=0)))
    fits, restricted = _restricted(estimate, hypothesis)
    theta, df = restricted.theta, hypothesis.df
    jacobian = estimate.likelihood.parameters.jacobian(theta)
    rows = hypothesis.stacked()[0] @ jacobian
    space = fits.free_beside(rows)[0]
    if within is not None:
        space, df = space.holding(within.stacked()[0] @ jacobian, theta), df - within.df
    others = np.eye(len(theta))[estimate.main_size :]
    if not (rows @ others.T).any() and (main := estimate.likelihood.main_information(theta)) is not None:
        # The other parameters are orthogonal to the mean and have a score of zero, so they add nothing.
        information, note = np.pad(main, (0, len(others))), ""
        space = space.holding(others, theta)
    else:
        information, note = _score_information(estimate, theta)
    for boundary in restricted.boundaries:  # the rest of a limiting model stays at its limit, if the test allows
        held = space.holding(boundary.held, theta)
        space = held if held.size - held.holding(rows, theta).size == df else space
    gradient = fits.likelihood.evaluate(theta).score @ space.basis
    information = space.basis.T @ information @ space.basis
    if (statistic := _quadratic_form(gradient, information)) is None:
        raise NoTest("The information is singular under this hypothesis, so it has no score test. Use 'lr'.")
    if len(hypothesis.on_boundary) == 1:  # a score that points out of the domain is no evidence against the null
        [k] = hypothesis.on_boundary
        row = rows[list(hypothesis.pins).index(k)] @ space.basis
        direction = ScaledSymmetric(information).solve(row)
        step = direction @ gradient  # of the parameter, in one Newton iteration
        if (step > 0) == (hypothesis.pins[k] == estimate.likelihood.parameters.bounds[k, 1]):
            statistic -= step**2 / (direction @ row)
    elif hypothesis.on_boundary:
        raise LikregError("A score test allows one parameter on the boundary of its domain. Use method='lr'.")
    test = chi_bar_square_test("Score test", statistic / fits.dispersion, df, len(hypothesis.on_boundary))
    return replace(test, note=" ".join(filter(None, [test.note, note, refit])))


def _score_information(estimate: Estimate, theta: Floats) -> tuple[Floats, str]:
    try:
        return estimate.likelihood.expected_information(theta), ""
    except NoExpectation:
        return outer_product(estimate, theta), "The information is the outer product of the scores."


def chi_bar_square_test(name: str, statistic: float, df: int, n_boundaries: int = 0) -> Test:
    """Against chi-square or, on a boundary, an even mixture of those with df and df - 1 (Self and Liang, 1987)."""
    test = chi_square_or_f(name, statistic if statistic > _ZERO or not n_boundaries else 0.0, df)
    if not n_boundaries:
        return test
    fewer = special.chdtrc(df - 1, test.statistic) if df > 1 else float(test.statistic == 0)
    note = f"The null is on a boundary, so p is the mean of the chi-square({df - 1}) and chi-square({df}) tails."
    note += " With several parameters there, that is an upper bound." * (n_boundaries > 1)
    return replace(test, p_value=float(test.p_value + fewer) / 2, note=note)


METHODS = {"wald": wald, "lr": likelihood_ratio, "score": score, "f": f_test}


def run_test(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis, method: str) -> Test:
    """The test by one of `METHODS`, with the hypothesis's own note and the estimates of its parts."""
    test = METHODS[method](estimate, covariance, hypothesis)
    parts = hypothesis.written and estimated_parts(estimate, covariance, *hypothesis.written)
    return replace(test, note=f"{test.note} {hypothesis.note}".strip(), _parts=parts)


def _restricted(estimate: Estimate, hypothesis: Hypothesis) -> tuple[RestrictedFits, Optimum]:
    """The maximum under the hypothesis, or a refusal if it is higher than the estimate."""
    fits = RestrictedFits(estimate)
    try:
        optimum = fits.under(hypothesis)
    except ConvergenceError as error:
        raise NoRestrictedFit(f"The model under the hypothesis could not be fitted. {error}", error.partial) from None
    if message := fits.higher_maximum(optimum.theta, optimum.value):
        raise ConvergenceError(message)
    return fits, optimum


def _quadratic_form(vector: Floats, variance: Floats) -> float | None:
    """v' variance^-1 v, or None if the variance is singular."""
    factored = ScaledSymmetric(variance)
    is_regular = factored.is_definite() and factored.is_definite(_SINGULAR * factored.eigen[0][-1])
    return factored.quadratic_form(vector) if is_regular else None
