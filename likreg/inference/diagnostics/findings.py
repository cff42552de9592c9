"""The result of one test of a model's assumptions."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from likreg.inference.wald import Test

LEVEL = 0.05


class Finding(NamedTuple):
    """A test, with its reading if it passes and if it fails."""

    test: Test
    passed: str
    failed: str


def confirmed(classical: Test, robust: Callable[[], Test]) -> Test:
    """The classical test, unless it rejects and a form of it that assumes less does not: then that form."""
    if classical.p_value < LEVEL and (second := robust()).p_value >= LEVEL:
        return second
    return classical
