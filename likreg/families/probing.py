"""Whether a user's family is one of counts, when it does not say. Zeros, bounds and the cdf all depend on that."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from likreg.families.family import Family
from likreg.numerics.arrays import Floats

_COUNTS = np.arange(4000.0)
_PREDICTORS = (-2.3, 0.3, 2.3)  # far enough apart that a continuous density cannot sum to one at all three
_SUM_TOLERANCE = 1e-6  # leaves room for a heavy tail beyond the last count
_INTEGRAL_TOLERANCE = 1e-3  # the trapezoid rule is rough where a density jumps


def detect_counts(family: Family) -> Family:
    """The family with `discrete=True` if its density sums to one over 0, 1, 2, ..., and otherwise as it is."""
    if family.as_counts and _sums_to_one(family):
        return replace(family.as_counts(), key=family.key, parameters=family.parameters)
    return family


@functools.lru_cache(maxsize=256)
def _sums_to_one(family: Family) -> bool:
    return all(abs(_density(family, _COUNTS, eta).sum() - 1) < _SUM_TOLERANCE for eta in _PREDICTORS)


def is_ambiguous_at_zero(family: Family) -> bool:
    """Whether a family that is not known to be one of counts is positive at zero, yet does not integrate to one."""
    if family.as_counts is None or _density(family, np.zeros(len(_COUNTS)))[0] == 0:
        return False
    return _mass_error(family) > _INTEGRAL_TOLERANCE


def with_known_atoms(family: Family) -> Family | None:
    """The family, with an `is_atom` that can be trusted. None if it neither says, nor sums or integrates to one."""
    if (family := detect_counts(family.curved.base if family.curved else family)).as_counts is None:
        return family
    ends = (_density(family, _COUNTS, eta)[:2].sum() for eta in _PREDICTORS)
    if family.response == "binary" and all(abs(total - 1) < _SUM_TOLERANCE for total in ends):
        return replace(family, discrete=True)
    return family if _mass_error(family) <= _INTEGRAL_TOLERANCE else None


def _mass_error(family: Family) -> float:
    """How far from one the density's integral is, over the positive numbers or over all."""
    logs, step = np.linspace(-30, 30, len(_COUNTS), retstep=True)  # of one length, so that JAX compiles once
    with np.errstate(over="ignore"):
        right, left = (step * np.sum(_density(family, side * np.exp(logs)) * np.exp(logs)) for side in (1, -1))
    return float(min(abs(right - 1), abs(right + left - 1)))


def _density(family: Family, y: Floats, eta: float = _PREDICTORS[1]) -> Floats:
    """The density at y, with every predictor at eta and every column at 1. NaN if the function rejects such values."""
    values = {p.name: p.domain.link.inverse(np.float64(eta)) for p in family.parameters}
    try:
        with np.errstate(all="ignore"):
            density = np.exp(family.logpdf(y, **values, **dict.fromkeys(family.columns, np.ones_like(y))))
    except (IndexError, TypeError, ValueError):  # it looks y up in a table
        return np.full(len(y), np.nan)
    return np.where(np.isfinite(density), density, 0.0)
