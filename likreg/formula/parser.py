"""Formula text to a tree, with R's grammar. Nothing here, or downstream, hands text to Python to run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from likreg.errors import DataError, require_choice
from likreg.limits import MAX_LENGTH, MAX_NESTING

_TOKEN = re.compile(
    r"""(?P<number>(?>\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?(?![\w.]))
      | (?P<name>(?:splines::(?=[bn]s\())?[\w.]+|`[^`]+`)
      | (?P<string>"[^"]*"|'[^']*')
      | (?P<symbol>%in%|%/%|%%|\*\*|\|\||[<>=!]=|[-+*/:^~()<>=!&|,\[\]])
      | (?P<other>\S)""",
    re.VERBOSE,
)
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# Precedence, as in R: a higher number binds more tightly.
_BINDING = {"|": 1, "||": 1, "&": 2, **dict.fromkeys(COMPARISONS, 4), "+": 5, "-": 5, "*": 6, "/": 6}
_BINDING |= {"%in%": 7, "%%": 7, "%/%": 7, ":": 8, "^": 10}
_LOGICALS = ("TRUE", "True", "FALSE", "False")
SUM_CODED = "contr.sum"  # the function that C(g, sum) calls
_CONTRASTS = {"sum": SUM_CODED, "treatment": "C"}
_PREFIX = {"!": 3, "-": 9, "+": 9}


@dataclass(frozen=True)
class Node:
    """An expression. Two are equal when they differ only in spacing.

    Attributes:
        key: A canonical form, by which nodes are compared and hashed.
        kind: "name", "literal", "call", "sum", "group" (parentheses) or an operator's symbol.
        value: A column's or a function's name, or a literal's value.
        args: The operands or arguments. In a "sum", a subtracted one is wrapped in a "-".
        keywords: For a call, each argument's keyword or None.
        label: The text as the user wrote it.
        depth: The height of the tree, which is 1 for a leaf.
    """

    key: str
    kind: str = field(compare=False)
    value: Any = field(compare=False)
    args: tuple[Node, ...] = field(compare=False)
    keywords: tuple[str | None, ...] = field(compare=False)
    label: str = field(compare=False)
    depth: int = field(compare=False)

    def walk(self) -> Iterator[Node]:
        """Every node, inner ones first."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    @property
    def names(self) -> list[str]:
        """Those of the columns, constants and parameters that it mentions, in the order written."""
        return [node.value for node in self.walk() if node.kind == "name"]

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions


def new_node(kind: str, args: Sequence[Node], label: str, value: Any = None, keywords: tuple[Any, ...] = ()) -> Node:
    """Any expression but a name."""
    key = f"{kind}{value!r}{keywords}({','.join(arg.key for arg in args)})"
    return Node(key, kind, value, tuple(args), keywords, label, 1 + max((arg.depth for arg in args), default=0))


def name_node(name: str) -> Node:
    """A reference to a column."""
    return Node(f"`{name}`", "name", name, (), (), "`Intercept`" if name == "Intercept" else name, 1)


def term_label(nodes: Iterable[Node]) -> str:
    """The label of an interaction, or of a grouping by several columns."""
    return ":".join(node.label for node in nodes)


def deparse(node: Node) -> str:
    """Text that parses to this node."""
    if node.kind != "name":
        return node.label
    token = _TOKEN.fullmatch(node.value)
    is_plain = token is not None and token.lastgroup == "name" and node.value not in _LOGICALS
    return node.label if is_plain else f"`{node.value}`"


def with_dots_as(text: str, replacement: str) -> str:
    """The text with each `.` replaced, where that is a whole name."""
    return _TOKEN.sub(lambda token: replacement if token[0] == "." else token[0], text)


def parse(formula: str) -> tuple[Node, Node]:
    """The two sides of a formula.

    >>> [side.label for side in parse("log(y) ~ x + I(x^2)")]
    ['log(y)', 'x + I(x^2)']
    """
    if len(formula) > MAX_LENGTH:
        raise DataError(f"The formula has {len(formula):,} characters; the limit is {MAX_LENGTH:,}.")
    if "~" not in formula or formula.lstrip().startswith("~"):
        raise DataError(f"A formula has a left side, a ~ and a right side, as in 'y ~ x'. Got {formula[:80]!r}.")
    parser = _Parser(formula)
    left = parser.expression()
    parser.expect("~")
    right = parser.expression()
    parser.expect("")
    return left, right


def parse_expression(text: str) -> Node:
    """One side of a formula."""
    return parse(f"y ~ {text}")[1]


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class _Parser:
    """Precedence climbing. A chain of + and - is one flat node, so that a long formula is not a deep one."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [
            _Token(str(match.lastgroup), "^" if match[0] == "**" else match[0], *match.span())
            for match in _TOKEN.finditer(text)
        ]
        self.tokens += [_Token("end", "", len(text), len(text))] * 2
        self.at = 0
        self.nesting = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def take(self) -> _Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def expect(self, text: str) -> None:
        if self.next.text != text:
            self.refuse(self.next)
        self.take()

    def refuse(self, token: _Token) -> NoReturn:
        if token.kind == "end":
            raise DataError(f"The formula ends too soon, after {self.text[-40:]!r}. Is a term or a ')' missing?")
        earlier = {each.text for each in self.tokens if each.start < token.start}
        remedy = "Join terms with +, and put backticks around a name with spaces or symbols: `my column`."
        if token.text == "~" and "~" in earlier:
            remedy = (
                "There is no part for instruments: write the equations' joint likelihood with lr.mle. Another "
                "parameter's formula goes in a list, as in ['y ~ x', 'sigma ~ z']."
            )
        elif token.text == "[" and "|" in earlier:
            remedy = "Slopes cannot be absorbed. For g[x], put factor(g):x before the bar, and g after it."
        raise DataError(
            f"The formula has an unexpected {token.text[:40]!r} at character {token.start + 1}, in "
            f"{self.text[max(0, token.start - 30) : token.start + 30]!r}. {remedy}"
        )

    def node(self, start: int, kind: str, args: list[Node], value: Any = None, keywords: tuple[Any, ...] = ()) -> Node:
        node = new_node(kind, args, self.text[start : self.tokens[self.at - 1].end], value, keywords)
        _require_shallow(node.depth)
        return node

    def expression(self, tighter_than: int = 0) -> Node:
        self.nesting += 1
        _require_shallow(self.nesting)
        start = self.next.start
        left = self.operand()
        while (binding := _BINDING.get(self.next.text, 0)) > tighter_than:
            if self.next.text in ("+", "-"):
                parts = [left]
                while self.next.text in ("+", "-"):
                    sign, part = self.take(), self.expression(binding)
                    parts.append(part if sign.text == "+" else self.node(sign.start, "-", [part]))
                left = self.node(start, "sum", parts)
            else:
                symbol = self.take().text
                left = self.node(start, symbol, [left, self.expression(binding - (symbol == "^"))])
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        token = self.take()
        if token.kind == "number":
            return self.node(token.start, "literal", [], float(token.text.removesuffix("L")))
        if token.kind == "string":
            return self.node(token.start, "literal", [], token.text[1:-1])
        if token.text in _LOGICALS:
            return self.node(token.start, "literal", [], token.text[0] == "T")
        if token.kind == "name" and self.next.text == "(":
            self.take()
            return self.call(token.start, token.text.removeprefix("splines::"), ")")
        if token.kind == "name":
            return name_node(token.text.strip("`"))
        if token.text == "[":
            return self.call(token.start, "c", "]")
        if token.text == "(":
            inner = self.expression()
            self.expect(")")
            return self.node(token.start, "group", [inner])
        if token.text not in _PREFIX:
            self.refuse(token)
        inner = self.expression(_PREFIX[token.text])
        return inner if token.text == "+" else self.node(token.start, token.text, [inner])

    def call(self, start: int, function: str, closer: str) -> Node:
        args: list[Node] = []
        keywords: list[str | None] = []
        while self.next.text != closer:
            if args:
                self.expect(",")
            is_keyword = self.next.kind == "name" and self.tokens[self.at + 1].text == "="
            keywords.append(self.next.text if is_keyword else None)
            self.at += 2 * is_keyword
            args.append(self.expression())
        self.take()
        if function == "C" and keywords[1:2] in ([None], ["contr"]) and args[1].kind in ("name", "literal"):
            contrasts, _ = args.pop(1), keywords.pop(1)  # a word of the grammar, and no column
            require_choice("kind of contrasts", name := str(contrasts.value).lower().removeprefix("contr."), _CONTRASTS)
            function = _CONTRASTS[name]
        return self.node(start, "call", args, function, tuple(keywords))


def _require_shallow(depth: int) -> None:
    if depth > MAX_NESTING:
        raise DataError(f"The formula nests parentheses, calls or operators past the limit of {MAX_NESTING} levels.")
