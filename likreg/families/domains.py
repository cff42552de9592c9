"""Where a parameter may lie, and the link that keeps it there."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from likreg.errors import DataError, suggestion
from likreg.families.links import LINKS, Link, rescaled

_NAMED = {"real": (-math.inf, math.inf), "positive": (0.0, math.inf), "unit": (0.0, 1.0)}
_NAMED_LINKS = {_NAMED["real"]: "identity", _NAMED["positive"]: "log", _NAMED["unit"]: "logit"}


@dataclass(frozen=True)
class Domain:
    """An open interval."""

    low: float
    high: float

    @property
    def link(self) -> Link:
        """The link that maps the whole line onto the interval."""
        if (self.low, self.high) in _NAMED_LINKS:
            return LINKS[_NAMED_LINKS[self.low, self.high]]
        if self.high == math.inf:
            return rescaled(LINKS["log"], self.low, 1.0)
        if self.low == -math.inf:
            return rescaled(LINKS["log"], self.high, -1.0)
        return rescaled(LINKS["logit"], self.low, self.high - self.low)


def as_domain(spec: Any) -> Domain:
    """Read "real", "positive", "unit" or (low, high), where an end may be infinite or None.

    >>> as_domain((2, None))
    Domain(low=2.0, high=inf)
    """
    if isinstance(spec, Domain):
        return spec
    if isinstance(spec, str) and spec in _NAMED:
        return Domain(*_NAMED[spec])
    try:
        low, high = [spec] if isinstance(spec, str) else spec
        domain = Domain(-math.inf if low is None else float(low), math.inf if high is None else float(high))
    except (TypeError, ValueError):
        raise DataError(
            f"Unknown domain {spec!r}.{suggestion(spec, _NAMED)} "
            "The valid ones are: 'real', 'positive', 'unit' and a pair (low, high)."
        ) from None
    if not domain.low < domain.high:
        raise DataError(f"The domain {spec!r} is empty: it needs low < high.")
    return domain
