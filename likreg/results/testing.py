"""Covariances, tests and intervals."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

from likreg.inference import covariance
from likreg.results.base import Result


class TestingMembers(Result):
    def with_cov(self, kind: str, **options: Any) -> Self:
        """The same estimate under another covariance."""
        return replace(self, _chosen=covariance.compute(self._estimate, kind, **options))
