"""Residuals, influence and checks of a fit's assumptions."""

from __future__ import annotations

from likreg.results.base import Result


class DiagnosticMembers(Result):
    pass
