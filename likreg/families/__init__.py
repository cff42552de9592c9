"""Families, their links, and the combinators that make one family from another."""

from __future__ import annotations

from likreg.families.combinators import censored, hurdle, truncated, zero_inflated
from likreg.families.decorator import categorical, family
from likreg.families.family import Family, Parameter
from likreg.families.lookup import NAMES, resolve

__all__ = [
    "NAMES",
    "Family",
    "Parameter",
    "categorical",
    "censored",
    "family",
    "hurdle",
    "resolve",
    "truncated",
    "zero_inflated",
]
