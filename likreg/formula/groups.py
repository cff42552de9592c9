"""Random-effects terms such as `(1 + x | g)`, as in lme4 (Bates et al., 2015), and the factors of `y ~ x | g`."""

from __future__ import annotations

from dataclasses import dataclass

from likreg.errors import DataError
from likreg.formula.parser import Node, term_label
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
        return term_label(self.grouping)


def grouped_terms(expansions: tuple[Expansion, ...], response: Node) -> tuple[GroupedTerm, ...]:
    """Those of all formulas, in the order written."""
    terms = []
    for formula, expansion in enumerate(expansions):
        for bar in expansion.bars:
            _refuse_caret(bar.args[1])
            columns, groups = (_expanded(side, response) for side in bar.args)
            if columns.bars or groups.bars or columns.offsets or groups.offsets:
                raise DataError(f"({bar.label}) cannot hold an offset or another random effect.")
            if columns.smooths or groups.smooths:
                raise DataError(f"({bar.label}) cannot hold s() or ridge(). For a curve a level, write s(x, by=g).")
            if not groups.terms:
                raise DataError(f"({bar.label}) needs a grouping column after the bar, as in (1 | subject).")
            if not (columns.terms or columns.intercept):
                raise DataError(f"({bar.label}) has no effect before the bar. For an intercept, write (1 | ...).")
            terms += [GroupedTerm(formula, columns, grouping, bar.kind == "|") for grouping in groups.terms]
    return tuple(terms)


def split_absorbed(right: Node, response: Node) -> tuple[Node, tuple[Grouping, ...]]:
    """The main formula's right side up to its bar, and the factors after that."""
    if right.kind != "|":
        return right, ()
    _refuse_caret(right.args[1])
    factors = _expanded(right.args[1], response)
    if factors.bars or factors.offsets or factors.smooths or not factors.terms:
        raise DataError(
            f"After the bar come the factors to absorb, as in 'y ~ x | firm + year', and not {right.args[1].label}. "
            "Offsets and all other terms go before it."
        )
    return right.args[0], factors.terms


def _expanded(side: Node, response: Node) -> Expansion:
    if "." in side.names:
        raise DataError("A random effect or an absorbed factor takes no dot. Name its columns.")
    return expand(side, response, [])


def _refuse_caret(groupings: Node) -> None:
    """fixest writes a:b as a^b."""
    if groupings.kind == "^" and groupings.args[1].kind != "literal":
        raise DataError(f"For each combination of their levels, write {groupings.label.replace('^', ':')}.")
    for node in groupings.args if groupings.kind in ("sum", "group", ":", "*", "/") else ():
        _refuse_caret(node)
