"""The terms `s(x, by=)` and `ridge(a, b)`, as the expressions that give their columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from likreg.errors import DataError, require_choice
from likreg.formula.parser import Node, new_node, term_label

TWO_VARIABLES = "Add s(x) + s(z), or let one variable multiply the other's curve with s(x, by=z)."
_OPTIONS = ("k", "bs", "by", "knots")


@dataclass(frozen=True)
class SmoothTerm:
    """A term whose coefficients are shrunk together.

    Attributes:
        label: As in "s(x)", without its options.
        penalised: The expressions whose columns have independent normal coefficients of one variance.
        x: What a spline is a function of; None in a ridge term.
        line: The column that the penalty leaves free; None if the spline is cyclic.
        by: What multiplies the spline: a number, or a factor for one spline a level.
    """

    label: str
    penalised: tuple[Node, ...]
    x: Node | None = None
    line: Node | None = None
    by: Node | None = None

    @property
    def name(self) -> str:
        return self.label if self.by is None else f"{self.label}:{self.by.label}"

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(node for node in (*self.penalised, self.line, self.by) if node is not None)

    @property
    def level(self) -> Node:
        """A constant. Under a numeric `by` no intercept takes it from the spline."""
        return new_node("literal", (), f"{self.label}.level", 1.0)


def is_smooth(node: Node) -> bool:
    """Whether the expression is a call of `s` or `ridge`."""
    return node.is_call("s", "ridge")


def smooth_terms(terms: Sequence[tuple[Node, ...]]) -> tuple[SmoothTerm, ...]:
    """Those among a formula's terms, in the order written."""
    found: dict[str, SmoothTerm] = {}
    for term in (term for term in terms if any(map(is_smooth, term))):
        if len(term) > 1:
            raise DataError(
                f"{term_label(term)} is an interaction, which cannot hold s() or ridge(). For a curve "
                "at each level of g, write g + s(x, by=g)."
            )
        smooth = _spline(term[0]) if term[0].value == "s" else _ridge(term[0])
        if found.setdefault(smooth.name, smooth) is not smooth:
            raise DataError(f"The formula has {smooth.name} twice. Keep one of them.")
    return tuple(found.values())


def _spline(call: Node) -> SmoothTerm:
    if call.keywords.count(None) != 1 or call.keywords[0] is not None:
        raise DataError(
            f"{call.label}: s() takes one variable, and then options by name, as in s(x, k=20). {TWO_VARIABLES}"
        )
    x, options = call.args[0], dict(zip(call.keywords[1:], call.args[1:], strict=True))
    for keyword in options:
        require_choice("option of s()", keyword, _OPTIONS)
    if len(options) < len(call.args) - 1:
        raise DataError(f"{call.label}: give each option once.")
    by, label = options.pop("by", None), f"s({x.label})"
    basis = new_node("call", (x, *options.values()), label, "s", (None, *options))
    is_cyclic = "bs" in options and options["bs"].value == "cc"
    if "bs" in options and options["bs"].kind != "literal":
        raise DataError(f'In {call.label}, bs must be "cr", "ps" or "cc", in quotes.')
    return SmoothTerm(label, (basis,), x, None if is_cyclic else _scaled(x, f"{label}.line"), by)


def _ridge(call: Node) -> SmoothTerm:
    if not call.args or any(call.keywords) or len(set(call.args)) < len(call.args):
        raise DataError(f"{call.label}: ridge() takes numeric columns, each once, as in ridge(a, b, c).")
    label = f"ridge({', '.join(arg.label for arg in call.args)})"
    return SmoothTerm(label, tuple(_scaled(arg, f"ridge({arg.label})") for arg in call.args))


def _scaled(x: Node, label: str) -> Node:
    return new_node("call", (x,), label, "scale", (None,))
