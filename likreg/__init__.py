"""likreg: write a log-density, get a regression."""

from likreg.errors import ConvergenceError, DataError, LikregError, LikregWarning, SeparationError

__all__ = ["ConvergenceError", "DataError", "LikregError", "LikregWarning", "SeparationError"]
