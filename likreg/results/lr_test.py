"""The likelihood ratio test of one fit against another."""

from __future__ import annotations

from likreg.errors import DataError
from likreg.inference.testing.likelihood_ratio import compare_nested
from likreg.inference.wald import Test
from likreg.results.fit import Fit


def lr_test(small: Fit, large: Fit) -> Test:
    """Test a fit against a larger one that contains it, on the same rows.

    Where the small model is a limit of the large one, as the Poisson is of the negative binomial, the p-value comes
    from the mixture of chi-squares that holds on a boundary.

    >>> credit = lr.datasets.credit()
    >>> lr.lr_test(lr.fit("Balance ~ Limit", credit), lr.fit("Balance ~ Limit + Age", credit))
    Likelihood ratio test: chi-square(1) = 11.5..., p = 0.000...
    """
    for fit in (small, large):
        if not isinstance(fit, Fit):
            raise DataError(f"lr_test takes two fits, the smaller first, but was given a {type(fit).__name__}.")
        fit._covariance.require_model_based("A likelihood ratio test")
    return compare_nested(small._estimate, large._estimate)
