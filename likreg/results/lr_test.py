"""The likelihood ratio test of one fit against another."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from likreg.data.rows import Source
from likreg.errors import ConvergenceError, DataError, LikregError
from likreg.inference.comparable import difference, have_other_weights, paired_rows
from likreg.inference.estimate import Estimate
from likreg.inference.hypothesis_tests import referred
from likreg.inference.nesting import Nesting
from likreg.inference.supremum import Surface
from likreg.inference.wald import Test
from likreg.results.base import Result
from likreg.solvers.maximise import maximise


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
    surface, value, n_edges, notes = Surface(outer), inner.optimum.value, 0, []
    if any(getattr(fit.likelihood, "n_terms", 0) is None for fit in (inner, outer)):
        notes.append("Nesting and boundaries were not checked, as loglik returns only its sum.")
    else:
        nesting = Nesting(inner, outer, pairs)
        n_edges = nesting.edges()
        if outer.is_penalised:
            value = _with_full_penalty(nesting)
        if n_edges and df > n_edges and outer.regression is not None and outer.regression.data.targets:
            notes.append("A formula for a parameter on its edge has no say there, so p is approximate.")
    if surface.drop(value) < -1e-5 - 1e-12 * abs(value):
        raise ConvergenceError(
            "The small fit has the higher likelihood, so the large one is only a local maximum. Refit it with "
            "start= near the small fit's estimates."
        )
    test = referred("Likelihood ratio test", surface.drop(value), df, n_edges)
    return replace(test, note=" ".join([test.note, *notes]).strip())


def _other_difference(small: Estimate, large: Estimate, pairs: Source | None) -> str | None:
    if small.is_penalised != large.is_penalised:
        return "different penalties (only one has firth=True)"
    if small.is_quasi != large.is_quasi:
        raise LikregError("A quasi family has no likelihood, so it can be tested only against the same family.")
    if small.regression is None or large.regression is None or pairs is None:
        return None
    return "different weights" if have_other_weights(small.regression, large.regression, pairs) else None


def _with_full_penalty(nesting: Nesting) -> float:
    """The small model's maximum under the large model's Firth penalty, since its own is not comparable."""
    small, large = nesting.small, nesting.large
    centre = nesting.translated(small.theta)[0]
    directions = np.array([nesting.translated(small.theta + step)[0] - centre for step in small.space.basis.T])
    across = (large.space.basis @ null_space(directions.reshape(-1, len(centre)) @ large.space.basis)).T
    return maximise(large.objective, centre, large.space.holding(across, centre)).value
