"""Families, their links, and the combinators that make one family from another."""

from __future__ import annotations

from likreg.families.decorator import categorical, family
from likreg.families.family import Family, Parameter
from likreg.families.registry import FAMILIES, resolve

__all__ = ["FAMILIES", "Family", "Parameter", "categorical", "family", "resolve"]
