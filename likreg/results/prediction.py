"""Predictions and marginal effects."""

from __future__ import annotations

from likreg.results.base import Result


class PredictionMembers(Result):
    pass
