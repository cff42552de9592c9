"""Joint likelihood regions of two parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from likreg.numerics.arrays import Floats

if TYPE_CHECKING:
    pass


def crossings(root: Callable[[float], float], targets: Floats) -> Floats:
    """The radii at which a rising function, which is near the identity, meets each target; NaN where it does not."""
    seen = {0.0: 0.0, targets[-1]: root(targets[-1])}
    if abs(seen[targets[-1]] / targets[-1] - 1) < 0.01:
        return targets * targets[-1] / seen[targets[-1]]
    found = np.full(len(targets), np.nan)
    for k, target in enumerate(targets):
        for _ in range(12):
            low = max(radius for radius, value in seen.items() if value < target)
            high = min((radius for radius in seen if radius > low), default=None)
            if high is None:
                if low > 5 * targets[-1]:
                    found[k] = np.nan
                    break
                found[k] = low * min(2.0, 1.02 * target / max(seen[low], 1e-9))
            elif np.isfinite(seen[high]):
                found[k] = np.interp(target, [seen[low], seen[high]], [low, high])
                if min(target - seen[low], seen[high] - target) < 0.02 * target:
                    break
                found[k] = np.clip(found[k], low + (high - low) / 10, high - (high - low) / 10)
            else:
                found[k] = (low + high) / 2
            seen[found[k]] = root(found[k])
    return found
