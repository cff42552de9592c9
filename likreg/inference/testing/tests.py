"""Wald, likelihood ratio, score and F tests of a hypothesis or of each term, and the exact interval for sigma^2."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from likreg.errors import ConvergenceError, DataError, LikregError, NoExpectation, Unavailable, listing, require_choice
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import deviance
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.covariance.sandwich import outer_product
from likreg.inference.testing.hypothesis import Hypothesis, from_equations, without_term
from likreg.inference.testing.restricted_fit import RestrictedFits
from likreg.inference.wald import Test, chi_square_or_f, critical_value
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import ScaledSymmetric
from likreg.solvers.maximise import Optimum

_SINGULAR = 1e-15  # of the largest eigenvalue of a scaled variance: a smaller one is rounding
_ZERO = 1e-7  # a smaller statistic is the solver's error, and belongs to the chi-bar-square's point mass at zero


def wald(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis) -> Test:
    """(R v - r)' (R V R')^-1 (R v - r): against F where the covariance's reference is t, and else chi-square."""
    labels = estimate.likelihood.parameters.labels
    if hypothesis.on_boundary:
        raise DataError(
            f"The value tested for {labels[hypothesis.on_boundary[0]]} is on the boundary of its domain, where a "
            "Wald test is not valid. Use method='lr' or method='score'."
        )
    rows, targets = hypothesis.stacked()
    targets = targets - rows @ [estimate.fixed.get(label, 0.0) for label in labels]
    rows = rows[:, estimate.shown]
    used = rows.any(axis=0)
    if (lost := estimate.labels[used & estimate.undetermined]).size:
        raise LikregError(f"{listing(lost)} is on a boundary and has no standard error. Use method='lr'.")
    jacobian = rows[:, used] @ estimate.jacobian[used]
    gaps = rows[:, used] @ estimate.values[used] - targets
    statistic = _quadratic_form(gaps, jacobian @ covariance.matrix @ jacobian.T)
    if covariance.kind == "cluster" and hypothesis.df > covariance.df:
        raise LikregError(f"There are too few clusters, {covariance.df + 1:g}, to test {hypothesis.df} constraints.")
    if statistic is None:
        raise LikregError(f"The covariance ({covariance.label}) is singular in the parameters that are tested.")
    return chi_square_or_f("Wald test", statistic, hypothesis.df, covariance.df)


def likelihood_ratio(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis) -> Test:
    """Twice the fall in the log-likelihood. For a quasi family, it is the rise in the scaled deviance."""
    covariance.require_model_based("A likelihood ratio test")
    fits, restricted = _restricted(estimate, hypothesis)
    statistic = fits.lr_statistic(restricted.value)
    return chi_bar_square_test("Likelihood ratio test", statistic, hypothesis.df, len(hypothesis.on_boundary))


def f_test(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis) -> Test:
    """The rise in deviance over the residual deviance, each per degree of freedom: exact in the linear model."""
    covariance.require_model_based("An F test")
    if not estimate.has_dispersion:
        raise LikregError("An F test needs a linear model, or a GLM with a dispersion. Use method='lr'.")
    if hypothesis.stacked()[0][:, estimate.likelihood.parameters.n_main :].any():
        raise DataError("An F test is about the coefficients of the mean alone. Use method='lr'.")
    fits, restricted = _restricted(estimate, hypothesis)
    if estimate.is_linear:
        rise = np.expm1(fits.lr_statistic(restricted.value) / estimate.nobs)
    else:
        rise = deviance(estimate, restricted.theta) / deviance(estimate) - 1
    return chi_square_or_f("F test", rise * estimate.df_resid, hypothesis.df, estimate.df_resid)


def score(estimate: Estimate, covariance: Covariance, hypothesis: Hypothesis) -> Test:
    """Rao's (1948) u' I^-1 u, where I is the expected information or, failing that, the scores' outer product."""
    covariance.require_model_based("A score test")
    fits, restricted = _restricted(estimate, hypothesis)
    theta, space = restricted.theta, estimate.space
    rows = hypothesis.stacked()[0] @ estimate.likelihood.parameters.jacobian(theta)
    others = np.eye(len(theta))[estimate.main_size :]
    if not (rows @ others.T).any() and (main := estimate.likelihood.main_information(theta)) is not None:
        # The other parameters are orthogonal to the mean and have a score of zero, so they add nothing.
        information, note = np.pad(main, (0, len(others))), ""
        space = space.holding(others, theta)
    else:
        information, note = _score_information(estimate, theta)
    for boundary in restricted.boundaries:  # the rest of a limiting model stays at its limit, if the test allows
        held = space.holding(boundary.held, theta)
        space = held if held.size - held.holding(rows, theta).size == hypothesis.df else space
    gradient = fits.likelihood.evaluate(theta).score @ space.basis
    information = space.basis.T @ information @ space.basis
    if (statistic := _quadratic_form(gradient, information)) is None:
        raise LikregError("The information is singular under this hypothesis, so it has no score test. Use 'lr'.")
    if len(hypothesis.on_boundary) == 1:  # a score that points out of the domain is no evidence against the null
        [k] = hypothesis.on_boundary
        row = rows[list(hypothesis.pins).index(k)] @ space.basis
        direction = ScaledSymmetric(information).solve(row)
        step = direction @ gradient  # of the parameter, in one Newton iteration
        if (step > 0) == (hypothesis.pins[k] == estimate.likelihood.parameters.bounds[k, 1]):
            statistic -= step**2 / (direction @ row)
    elif hypothesis.on_boundary:
        raise LikregError("A score test allows one parameter on the boundary of its domain. Use method='lr'.")
    test = chi_bar_square_test("Score test", statistic / fits.dispersion, hypothesis.df, len(hypothesis.on_boundary))
    return replace(test, note=f"{test.note} {note}".strip())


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


def by_term(estimate: Estimate, covariance: Covariance, method: str) -> pd.DataFrame:
    """Test each term that no other contains."""
    require_choice("method", method, METHODS)
    found = {}
    for label, term in estimate.likelihood.as_regression("A table of terms").terms().items():
        if term.droppable:
            rows = without_term(estimate, term)
            hypothesis = from_equations(estimate, rows, np.zeros(len(rows)))
            test = METHODS[method](estimate, covariance, hypothesis) if hypothesis.df else Test("", np.nan, 0, np.nan)
            found[label] = test.df, test.statistic, test.p_value
    table = pd.DataFrame(list(found.values()), pd.Index(list(found), dtype=str), ["df", "statistic", "p_value"])
    return table.astype({"df": int, "statistic": float, "p_value": float})


def _restricted(estimate: Estimate, hypothesis: Hypothesis) -> tuple[RestrictedFits, Optimum]:
    """The maximum under the hypothesis, or a refusal if it is higher than the estimate."""
    fits = RestrictedFits(estimate)
    optimum = fits.under(hypothesis)
    if message := fits.higher_maximum(optimum.theta, optimum.value):
        raise ConvergenceError(message)
    return fits, optimum


def _quadratic_form(vector: Floats, variance: Floats) -> float | None:
    """v' variance^-1 v, or None if the variance is singular."""
    factored = ScaledSymmetric(variance)
    is_regular = factored.is_definite() and factored.is_definite(_SINGULAR * factored.eigen[0][-1])
    return factored.quadratic_form(vector) if is_regular else None


def variance_interval(estimate: Estimate, level: float) -> Floats:
    """The linear model's equal-tailed interval for sigma^2, which follows from RSS / sigma^2 being chi-square."""
    if not estimate.is_linear:
        raise Unavailable("Exact intervals belong to the normal linear model. Use confint(method='profile').")
    critical_value(level)
    return deviance(estimate) / special.chdtri(estimate.df_resid, [(1 - level) / 2, (1 + level) / 2])
