"""What a job is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

Way = Callable[[], Any]


class Job(NamedTuple):
    goal: float
    likreg: Way
    peers: dict[str, Way]
    tolerance: float = 1e-2  # in standard errors, and relative for those: peers stop sooner than likreg does


class Timed(NamedTuple):
    """An answer from a peer that has timed itself."""

    answer: Any
    seconds: float
