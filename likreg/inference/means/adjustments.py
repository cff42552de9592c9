"""P-values and critical values that hold for a whole family of comparisons."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import interpolate, special

from likreg.inference.wald import critical_value, two_sided_p
from likreg.numerics.arrays import Floats

_WIDEST = 52.0  # a range of normals past this has a probability under 1e-290
_NEGLIGIBLE = 1e-13  # the share of an integral that its limits leave out
_NODES = 300  # for the estimated standard deviation, which give six digits even on one degree of freedom
_NORMAL = 1e9  # degrees of freedom that stand for infinity


def adjusted(method: str, t: Floats, df: Floats, level: float, n_means: int) -> tuple[Floats, Floats]:
    """For the t statistics of m differences among `n_means` means: each one's p-value and critical value.

    Holm's (1979) steps have no intervals of their own, so they take Bonferroni's.
    """
    p, m = two_sided_p(t, df), len(t)
    if method == "none" or m < 2:
        return p, critical_value(level, df)
    if method == "sidak":
        with np.errstate(divide="ignore"):
            return -np.expm1(m * np.log1p(-p)), critical_value(level ** (1 / m), df)
    if method == "holm":
        order = np.argsort(p)
        p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(m, 0, -1)), 1)
        return p, critical_value(1 - (1 - level) / m, df)
    distinct, which = np.unique(df, return_inverse=True)
    return range_tail(np.sqrt(2) * np.abs(t), n_means, df), range_quantile(level, n_means, distinct)[which] / np.sqrt(2)


def range_tail(q: Floats, k: int, df: Floats) -> Floats:
    """P(Q > q), for the range Q of k standard normals over an independent estimate s of their standard deviation.

    SciPy's takes 50 ms a value and stops at 1e-14. Here the integrand is nearly the density of a chi-square in
    s^2 (df + q^2 / 2), however far out q is, and the trapezoidal rule in log(s) spans that.
    """
    q, df = q[:, None], np.minimum(df, _NORMAL)[:, None]

    def rule(rate: Floats) -> tuple[Floats, Floats]:
        ends = special.gammaincinv(df / 2, _NEGLIGIBLE), special.gammainccinv(df / 2, _NEGLIGIBLE / k**2)
        low, high = (np.log(end / rate) / 2 for end in ends)
        log_s = low + (high - low) * np.linspace(0, 1, _NODES)
        return np.exp(log_s), np.log(high - low) + df * (log_s - np.expm1(2 * log_s) / 2)

    s, log_weights = rule(df / 2 + q**2 / 4)
    log_tails = np.where(q * s < _WIDEST, _log_range_tail(k)(np.minimum(q * s, _WIDEST)), -np.inf)
    return np.minimum(np.exp(log_weights + log_tails).sum(axis=1) / np.exp(rule(df / 2)[1]).sum(axis=1), 1)


def range_quantile(level: float, k: int, df: Floats) -> Floats:
    """By the secant method on the log of the tail, from between one comparison's quantile and Bonferroni's."""
    old, new = (np.sqrt(2) * critical_value(1 - (1 - level) / m, df) for m in (1, k * (k - 1) / 2))
    before = np.log(range_tail(old, k, df) / (1 - level))
    for _ in range(50):
        now = np.log(range_tail(new, k, df) / (1 - level))
        if not (moving := np.abs(now) > 1e-10).any():
            break
        share = np.divide(now, now - before, out=np.zeros(len(df)), where=moving)
        old, new, before = new, new * (old / new) ** share, now
    return new


@lru_cache(maxsize=16)
def _log_range_tail(k: int) -> Callable[[Floats], Floats]:
    """log P(W > w) for the range W of k standard normals: the largest is at z, and some other is below z - w."""
    w = _WIDEST * np.linspace(0, 1, 700)[:, None] ** 2
    z, step = np.linspace(w / 2 - 9, w / 2 + 9, 181, axis=1)[..., 0], 0.1
    with np.errstate(divide="ignore"):
        some_below = -np.expm1((k - 1) * np.log1p(-special.ndtr(z - w) / special.ndtr(z)))
    density = k * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * special.ndtr(z) ** (k - 1)
    return interpolate.CubicSpline(w[:, 0], np.log(step * (density * some_below).sum(axis=1)))
