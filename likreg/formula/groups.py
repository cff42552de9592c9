"""Random-effects terms such as `(1 + x | g)`, with the meanings that lme4 gave them (Bates et al., 2015)."""

from __future__ import annotations

from dataclasses import dataclass

from likreg.errors import DataError
from likreg.formula.parser import Node
from likreg.formula.terms import Expansion, expand

Grouping = tuple[Node, ...]  # the expressions whose combinations of values are the levels of a grouping factor


@dataclass(frozen=True)
class GroupedTerm:
    """Columns whose coefficients vary by the level of one grouping factor.

    Attributes:
        formula: Which formula it stands in.
        columns: What stands before the bar.
        grouping: What stands after it. `(1 | a/b)` is two terms, by `a` and by `a:b`.
        correlated: False for `||`.
    """

    formula: int
    columns: Expansion
    grouping: Grouping
    correlated: bool

    @property
    def group(self) -> str:
        return ":".join(node.label for node in self.grouping)


def grouped_terms(expansions: tuple[Expansion, ...], response: Node) -> tuple[GroupedTerm, ...]:
    """Those of all formulas, in the order written."""
    terms = []
    for formula, expansion in enumerate(expansions):
        for bar in expansion.bars:
            columns, groups = (expand(side, response, []) for side in bar.args)
            if columns.bars or groups.bars or columns.offsets or groups.offsets:
                raise DataError(f"({bar.label}) cannot hold an offset or another random effect.")
            if not groups.terms:
                raise DataError(f"({bar.label}) needs a grouping column after the bar, as in (1 | subject).")
            if not (columns.terms or columns.intercept):
                raise DataError(f"({bar.label}) has no effect before the bar. For an intercept, write (1 | ...).")
            terms += [GroupedTerm(formula, columns, grouping, bar.kind == "|") for grouping in groups.terms]
    return tuple(terms)
