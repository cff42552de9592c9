"""Simulation, the bootstrap and plots."""

from __future__ import annotations

from likreg.results.base import Result


class SimulationMembers(Result):
    pass
