"""Covariances, tests and intervals."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from likreg.errors import require_choice
from likreg.inference import covariance
from likreg.results.base import Result


class TestingMembers(Result):
    def with_cov(self, kind: str) -> Self:
        """The same estimate under another covariance."""
        require_choice("covariance", kind, ["default", "observed"])
        return replace(self, _chosen=getattr(covariance, kind)(self._estimate))
