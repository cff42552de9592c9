"""The Cramer-Rao bound of a study's model: the least standard deviation of an unbiased estimator, if it is true."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from likreg.errors import NoExpectation
from likreg.estimation.estimate import Estimate
from likreg.estimation.options import with_values
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import inverse_within


@np.errstate(all="ignore")
def lower_bounds(examples: Sequence[Estimate], values: Mapping[str, float]) -> pd.Series:
    """The roots of the diagonal of the inverse information at `values`, which is averaged over the examples' data.

    Without an expected information, the mean of the observed one stands in, as it has the same expectation.
    """
    if not examples or examples[0].is_quasi:
        return pd.Series(dtype=float)
    first = examples[0]
    alike = [each for each in examples if each.labels.equals(first.labels) and each.n_params == first.n_params]
    values = {label: value for label, value in values.items() if label in first.labels and np.isfinite(value)}
    jacobian = first.likelihood.parameters.jacobian(with_values(first.likelihood.parameters, first.theta, values))
    sizes = np.linalg.norm(jacobian, axis=1, keepdims=True).clip(1e-300)
    total, has_expectation = np.zeros((len(first.theta),) * 2), True
    for likelihood, theta in ((each.likelihood, each.theta) for each in alike):
        theta = with_values(likelihood.parameters, theta, values)
        try:
            information = likelihood.expected_information(theta) if has_expectation else None
        except NoExpectation:
            information, has_expectation = None, False
        information = _observed(likelihood, theta) if information is None else information
        own = likelihood.parameters.jacobian(theta)
        if not np.isfinite([information.sum(), own.sum(), sizes.sum()]).all():
            return pd.Series(dtype=float)
        change = np.linalg.lstsq(own / sizes, jacobian / sizes)[0]  # each data set has working coordinates of its own
        total += change.T @ information @ change / len(alike)
    covariance = inverse_within(total, first.space.basis)
    return pd.Series(np.sqrt((jacobian @ covariance * jacobian).sum(axis=1))[first.shown], first.labels)


def _observed(likelihood: Likelihood, theta: Floats) -> Floats:
    """Minus the Hessian or, as that misses the curvature in a kink, the squared scores."""
    if likelihood.kinks is None:
        return likelihood.evaluate(theta).information
    return likelihood.scores(theta).sum(lambda block: block.outer())
