"""The solvers' thresholds, each with its reason."""

from __future__ import annotations

SINGULAR = 1e-14  # an eigenvalue of the scaled information that is only rounding
STEADY = 0.01  # over one Newton step
POLISHED = 1e-5  # a decrement at which the quadratic model gives the maximum to about 1e-8


def tolerance_for(nobs: float) -> float:
    """The Newton decrement, score' information^-1 score, at which the information has eight to ten correct digits.

    The estimate has about twice as many, after one more step.
    """
    return min(1e-22 * max(nobs, 100), 1e-16) * max(nobs, 100)
