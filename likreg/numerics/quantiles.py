"""Quantiles of a sample with frequencies."""

from __future__ import annotations

from typing import Any

import numpy as np

from likreg.numerics.arrays import Floats


def sample_quantiles(values: Floats, counts: Floats, shares: Any) -> Floats:
    """R's quantiles of the values, each repeated `counts` times."""
    if (counts == 1).all():
        return np.quantile(values, shares)
    order = np.argsort(values)
    ends = counts[order].cumsum()
    places = np.column_stack([ends - counts[order], ends - 1]).ravel()
    return np.interp(np.multiply(shares, ends[-1] - 1), places, values[order].repeat(2))
