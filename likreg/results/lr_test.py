"""The likelihood ratio test of one fit against another."""

from __future__ import annotations

from dataclasses import replace

from likreg.errors import ConvergenceError, DataError
from likreg.inference.covariance.wald import Test
from likreg.inference.testing.comparable import difference, paired_rows
from likreg.inference.testing.likelihood_ratio import _other_difference, _with_full_penalty
from likreg.inference.testing.nesting import Nesting
from likreg.inference.testing.restricted_fit import RestrictedFits
from likreg.inference.testing.tests import chi_bar_square_test
from likreg.results.base import Result


def lr_test(small: Result, large: Result) -> Test:
    """Test a fit against a larger one that contains it, on the same rows.

    Where the small model is a limit of the large one, as the Poisson is of the negative binomial, the p-value comes
    from the mixture of chi-squares that holds on a boundary.

    >>> credit = lr.datasets.credit()
    >>> lr.lr_test(lr.fit("Balance ~ Limit", credit), lr.fit("Balance ~ Limit + Age", credit))
    Likelihood ratio test: chi-square(1) = 11.5..., p = 0.000...
    """
    for fit in (small, large):
        if not isinstance(fit, Result):
            raise DataError(f"lr_test takes two fits, the smaller first, but was given a {type(fit).__name__}.")
        fit._covariance.require_model_based("A likelihood ratio test")
    inner, outer = small._estimate, large._estimate
    pairs = paired_rows(inner, outer)
    if (apart := difference(inner, outer, pairs) or _other_difference(inner, outer, pairs)) is not None:
        raise DataError(
            f"The fits cannot be compared: they have {apart}. Fit both to the same rows in the same way, "
            "or test within the large fit, as in large.test('z = 0', method='lr')."
        )
    df = outer.n_params - inner.n_params
    if df <= 0:
        raise DataError(
            f"The first fit has {inner.n_params} parameters and the second {outer.n_params}, so it is not nested in "
            "the second. Give the smaller fit first, and compare fits that are not nested by aic or bic."
        )
    fits, value, n_edges, notes = RestrictedFits(outer), inner.optimum.value, 0, []
    if any(getattr(fit.likelihood, "n_terms", 0) is None for fit in (inner, outer)):
        notes.append("Nesting and boundaries were not checked, as loglik returns only its sum.")
    else:
        nesting = Nesting(inner, outer, pairs)
        n_edges = nesting.edges()
        if outer.is_penalised:
            value = _with_full_penalty(nesting)
        if n_edges and df > n_edges and outer.regression is not None and outer.regression.data.targets:
            notes.append("A formula for a parameter on its edge has no say there, so p is approximate.")
    if fits.lr_statistic(value) < -1e-5 - 1e-12 * abs(value):
        raise ConvergenceError(
            "The small fit has the higher likelihood, so the large one is only a local maximum. Refit it with "
            "start= near the small fit's estimates."
        )
    test = chi_bar_square_test("Likelihood ratio test", fits.lr_statistic(value), df, n_edges)
    return replace(test, note=" ".join([test.note, *notes]).strip())
