"""The right side of a formula, expanded into terms in R's order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from likreg.errors import DataError
from likreg.formula.parser import COMPARISONS, Node, deparse, name_node, term_label
from likreg.formula.smooths import SmoothTerm, is_smooth, smooth_terms
from likreg.limits import MAX_ORDER, MAX_PRODUCTS, MAX_TERMS

Terms = dict[frozenset[int], None]  # an ordered set; a term is a set of expressions, numbered as they first appear


@dataclass(frozen=True)
class Expansion:
    """A right side, expanded.

    Attributes:
        terms: The expressions that each term multiplies. Main effects come first, then pairs, and so on.
        intercept: False after `0 +` or `- 1`.
        offsets: The calls of `offset`.
        mentioned: Every expression, those of removed terms too.
        bars: The random-effects terms, such as `1 | g`.
        dot: The columns that `.` stands for, if it is used.
        smooths: The calls of `s` and `ridge`, which are not among the `terms`.
    """

    terms: tuple[tuple[Node, ...], ...]
    intercept: bool
    offsets: tuple[Node, ...]
    mentioned: tuple[Node, ...]
    bars: tuple[Node, ...]
    dot: tuple[str, ...]
    smooths: tuple[SmoothTerm, ...]

    @property
    def expressions(self) -> tuple[Node, ...]:
        by = [smooth.by for smooth in self.smooths if smooth.by is not None]
        return tuple(dict.fromkeys([*(node for term in self.terms for node in term), *by]))

    @property
    def evaluated(self) -> tuple[Node, ...]:
        """All expressions that its design is made from."""
        return *self.expressions, *self.offsets, *(node for smooth in self.smooths for node in smooth.nodes)


def is_bar(node: Node) -> bool:
    """Whether the expression is a random-effects term, with its parentheses."""
    return node.kind == "group" and node.args[0].kind in ("|", "||")


def expand(right: Node, response: Node, dot: list[str]) -> Expansion:
    """The terms of a right side, in which `.` stands for the columns `dot`. The response is never one of them."""
    algebra = _Algebra(dot)
    numbered = sorted((sorted(term) for term in algebra.terms(right) if term), key=len)
    nodes = list(algebra.numbers)
    terms = [tuple(nodes[i] for i in term) for term in numbered]
    for term in terms:
        if len(term) > 1 and any(node.is_call("offset") for node in term):
            raise DataError(f"An offset cannot be part of an interaction: {term_label(term)}.")
    offsets = tuple(node for node in nodes if node.is_call("offset"))
    if removed := [node for node in offsets if (node,) not in terms]:
        raise DataError(f"{removed[0].label} cannot be removed. To subtract an offset, write + offset(-x).")
    smooths = smooth_terms(terms)
    terms = [term for term in terms if term != (response,) and term[0] not in offsets and not is_smooth(term[0])]
    nodes = [*(node for node in nodes if not is_smooth(node)), *(node for each in smooths for node in each.nodes)]
    return Expansion(
        tuple(terms), algebra.intercept, offsets, tuple(nodes), tuple(algebra.bars), algebra.dot_used, smooths
    )


def simplified(right: Node, dot: Sequence[str]) -> str:
    """A right side as text that lists each of its terms once."""

    def text(node: Node) -> str:
        return deparse(node) if node.kind in ("name", "call") else f"({node.label})"

    algebra = _Algebra(list(dot))
    terms, nodes = algebra.terms(right), list(algebra.numbers)
    parts = [":".join(text(nodes[i]) for i in sorted(term)) for term in sorted(terms, key=len) if term]
    return " + ".join(["0"] * (not algebra.intercept) + parts + list(map(text, algebra.bars))) or "1"


class _Algebra:
    """The operators of Wilkinson and Rogers (1973) on ordered sets of terms. `adding` is False under a minus sign."""

    def __init__(self, dot: list[str]) -> None:
        self.dot = dot
        self.dot_used: tuple[str, ...] = ()
        self.numbers: dict[Node, int] = {}
        self.bars: dict[Node, None] = {}
        self.intercept = True
        self.adding = True
        self.products = 0

    def terms(self, node: Node) -> Terms:
        terms = self._terms(node)
        if len(terms) > MAX_TERMS:
            raise _too_many_terms()
        return terms

    def _terms(self, node: Node) -> Terms:
        match node.kind:
            case "name" if node.value == ".":
                self.count_products(len(self.dot))
                self.dot_used = tuple(self.dot)
                return {self.single(name_node(name)): None for name in self.dot}
            case "name" | "call":
                return {self.single(node): None}
            case "literal" if node.value in (0, 1):
                self.intercept = self.adding == bool(node.value)
                return {}
            case "group" if node.args[0].kind in (*COMPARISONS, "&", "!"):
                return {self.single(node.args[0]): None}
            case "group" if is_bar(node) and self.adding:
                self.bars[node.args[0]] = None
                return {}
            case "group" if is_bar(node):
                self.bars.pop(node.args[0], None)
                return {}
            case "group":
                return self.terms(node.args[0])
            case "sum" | "-":
                return self.total(node.args if node.kind == "sum" else (node,))
            case "^":
                return self.power(node)
            case ":" | "*" | "/" | "%in%":
                return self.product(node)
            case "|" | "||":
                raise DataError(
                    "Only the main formula has a | part, and only one, for absorbed factors: 'y ~ x | firm + year'. "
                    "Give another parameter its own formula, as in ['y ~ x', 'sigma ~ z'], and put a random effect in "
                    "parentheses: + (1 | g)."
                )
        raise DataError(
            f"{node.label} is not a term. Arithmetic and comparisons go inside I(), as in I(2 * x), "
            "and an unusual column name inside backticks."
        )

    def single(self, node: Node) -> frozenset[int]:
        return frozenset([self.numbers.setdefault(node, len(self.numbers))])

    def total(self, parts: tuple[Node, ...]) -> Terms:
        terms: Terms = {}
        for part in parts:
            if part.kind == "-":
                self.adding = not self.adding
                for term in self.terms(part.args[0]):
                    terms.pop(term, None)
                self.adding = not self.adding
            else:
                terms |= self.terms(part)
        return terms

    def power(self, node: Node) -> Terms:
        base, exponent = self.terms(node.args[0]), node.args[1].value
        if len(base) <= 1:
            raise DataError(f"In a formula, {node.label} crosses terms. For a power, write I({node.label}).")
        if not (isinstance(exponent, float) and exponent >= 1 and exponent.is_integer()):
            raise DataError(f"The exponent in {node.label} must be a positive whole number.")
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = self.crossed(base, terms)
        return terms

    def product(self, node: Node) -> Terms:
        n_bars, (left, right) = len(self.bars), map(self.terms, node.args)
        if len(self.bars) > n_bars:
            raise DataError(f"A random effect is added with +, so it cannot be part of {node.label}.")
        if not (left and right):
            raise DataError(f"{node.label} has no term on one side. Arithmetic goes inside I(): I({node.label}).")
        if len(left) == 1 and left == right:
            square = f"I({node.args[0].label}^2)"
            raise DataError(f"In a formula, {node.label} is just {node.args[0].label}. For a square, write {square}.")
        if node.kind == "%in%":
            return self.crossed(left, {frozenset().union(*right): None})
        if node.kind == "/":
            return left | self.crossed({frozenset().union(*left): None}, right)
        return (left | right if node.kind == "*" else {}) | self.crossed(left, right)

    def count_products(self, products: int) -> None:
        self.products += products
        if self.products > MAX_PRODUCTS:
            raise _too_many_terms()

    def crossed(self, left: Terms, right: Terms) -> Terms:
        """left:right, with the right side's terms varying fastest. Too many are refused before they are made."""
        self.count_products(len(left) * len(right))
        terms = {a | b: None for a in left for b in right}
        if max(map(len, terms)) > MAX_ORDER:
            raise DataError(f"The formula has an interaction of more variables than the limit, {MAX_ORDER}.")
        return terms


def _too_many_terms() -> DataError:
    return DataError(
        f"The formula expands to too many terms: the limit is {MAX_TERMS:,} terms, from at most {MAX_PRODUCTS:,} "
        "products. Cross fewer variables, or to a lower order, as in (a + b + c)^2."
    )
