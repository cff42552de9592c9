"""Whether each row's log-density is concave in its predictor, which rules out a second maximum in the coefficients."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from likreg.families.family import Family
from likreg.families.links import Domain
from likreg.numerics.arrays import Array

_ROUNDING = 1e-8  # a change that is this share of the values around it is no evidence of convexity
_GRID = np.linspace(-8, 8, 33)  # of means, on the link's scale of their domain


def has_convex_row(curvatures: Array) -> bool:
    """Whether any of the rows' second derivatives is positive."""
    highest = float(curvatures.max())
    return highest > 0 and highest > -_ROUNDING * float(curvatures.min())


@lru_cache(maxsize=32)
@np.errstate(all="ignore")
def is_concave_glm(family: Family) -> bool:
    """Whether the score (y - mu) mu' / V falls with eta for every y. It is linear in y, so the ends of y decide."""
    mean, *others = family.parameters
    if family.variance is None or family.columns or any(p.name != family.dispersion for p in others):
        return False
    domain = Domain(max(mean.domain.low, mean.link.range[0]), min(mean.domain.high, mean.link.range[1]))
    eta = np.sort(mean.link.forward(domain.link.inverse(_GRID)))
    values = family.values([eta, *(p.link.forward(p.domain.link.inverse(np.zeros(1))) for p in others)], {})
    factor = mean.link.slope(eta) / np.asarray(family.variance(**values))
    ends = mean.domain.low, mean.domain.high
    scores = np.array([factor * (np.sign(y) if np.isinf(y) else y - values[mean.name]) for y in ends])
    return bool((np.diff(scores) <= _ROUNDING * np.abs(scores[:, 1:])).all())
