"""Random numbers from a user's seed."""

from __future__ import annotations

from typing import Any

import numpy as np

from likreg.errors import DataError


def generator_from(seed: Any) -> np.random.Generator:
    """NumPy's generator for this seed, or a refusal."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise DataError(f"seed must be a whole number from 0, None or a NumPy generator, but is {seed!r}.") from None
