"""The tail of a weighted sum of chi-squares."""

from __future__ import annotations

import numpy as np

from likreg.numerics.arrays import Array, Floats

_RAY = np.exp(3j * np.pi / 8)  # leaning to the right, so that the integrand decays where it would only oscillate
_LOGS, _SPACING = np.linspace(-32, 32, 1281, retstep=True)  # of distances along the ray


def weighted_chi_square_sf(x: float, weights: Floats, df: float = np.inf) -> float:
    """P(sum_i weights_i z_i^2 > x W), where z are standard normal and W is chi-square(df) / df, or one.

    It inverts the moment generating function along a ray from its saddle point, so small values keep their digits.

    >>> round(weighted_chi_square_sf(5.991465, np.ones(2)), 6)
    0.05
    """
    from scipy.optimize import minimize_scalar

    if not x > 0:
        return 1.0 if x <= 0 else np.nan
    x, weights = x / weights.max(), weights / weights.max()

    def log_integrand(z: Array) -> Array:
        scale = -z * x if np.isinf(df) else -df / 2 * np.log1p(2 * z * x / df)
        return scale - np.log1p(-2 * np.multiply.outer(z, weights)).sum(axis=-1) / 2 - np.log(z)

    saddle = minimize_scalar(log_integrand, bounds=(0, 0.5), method="bounded", options={"xatol": 1e-9}).x
    steps = _RAY * np.exp(_LOGS) * min(saddle, 0.5 - saddle)
    return float(np.clip((np.exp(log_integrand(saddle + steps)) * steps).imag.sum() * _SPACING / np.pi, 0, 1))
