"""Ways to make one family from another, built in or a user's."""

from likreg.families.combinators.censoring import censored
from likreg.families.combinators.truncation import truncated
from likreg.families.combinators.zeros import hurdle, zero_inflated

__all__ = ["censored", "hurdle", "truncated", "zero_inflated"]
