"""Affine hypotheses, read from text. Names are matched against the fit's own, and nothing is run as code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from likreg.errors import DataError, listing, suggestion
from likreg.limits import MAX_NESTING
from likreg.numerics.arrays import Floats

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|inf\b", re.IGNORECASE)
_SYMBOL = re.compile(r"==?|[-+*/(),;]")
_UNKNOWN = re.compile(r"`[^`]*`|(\[[^\]]*\]|\([^)]*\)|[^\s=,;+*/()-])+")

Names = Mapping[str, Callable[[], Floats]]  # each name's rows of weights on the parameters


class _Affine(NamedTuple):
    """`rows @ parameters + constant`. A number has one row of zeros, and a term has a row per column."""

    rows: Floats
    constant: float


def parse_equations(text: str, names: Names, width: int) -> tuple[Floats, Floats]:
    """The `rows` and `targets` of `rows @ parameters = targets`."""
    parser = _Parser(text, names, width)
    with np.errstate(invalid="ignore"):
        equations = list(parser.equations())
    rows = np.vstack([np.zeros((0, width)), *(equation.rows for equation in equations)])
    targets = np.array([-equation.constant for equation in equations for _ in equation.rows])
    if not np.isfinite(rows).all() or np.isnan(targets).any():
        raise parser.error("it multiplies by infinity or divides by zero")
    return rows, targets


class _Parser:
    """Recursive descent over sums, products and signs. `tokens` is reversed, so that the next is popped."""

    def __init__(self, text: str, names: Names, width: int) -> None:
        self.text, self.names, self.width, self.depth = text, names, width, 0
        self.spellings = {_normalised(name): name for name in names} | {f"`{name}`": name for name in names}
        self.spellings |= {name: name for name in names}
        self.longest = 2 * max(map(len, names)) + 4
        self.tokens = [*self._tokens(), ""][::-1]

    def error(self, problem: str) -> DataError:
        return DataError(f"Cannot read the hypothesis {self.text!r}: {problem}. Write it as in 'x = 0, z = 2*w'.")

    def _tokens(self) -> Iterator[str | _Affine]:
        text, at = self.text, 0
        while at < len(text):
            number, symbol = _NUMBER.match(text, at), _SYMBOL.match(text, at)
            if text[at].isspace():
                at += 1
            elif (found := self._name_at(at)) and (number is None or found[1] > number.end()):
                yield _Affine(self.names[found[0]](), 0.0)
                at = found[1]
            elif number and number[0] != "0" and number[0] in self.names:
                raise self.error(f"{number[0]} may be a number or a label. Write `{number[0]}` or {number[0]}e0")
            elif number:
                yield _Affine(np.zeros((1, self.width)), float(number[0]))
                at = number.end()
            elif symbol:
                yield symbol[0][0]
                at = symbol.end()
            else:
                raise self._unknown(at)

    def _name_at(self, start: int) -> tuple[str, int] | None:
        """The longest name that starts here, and where it ends."""
        for end in range(min(len(self.text), start + self.longest), start, -1):
            typed = self.text[start:end]
            name = self.spellings.get(typed) or self.spellings.get(_normalised(typed))
            if name and not re.match(r"[\w.\[:|]", self.text[end : end + 1]):
                return name, end
        return None

    def _unknown(self, at: int) -> DataError:
        if self.text[at] in "<>!^":
            return self.error("only linear equalities can be tested (for other functions, use derive)")
        word = (_UNKNOWN.match(self.text, at) or self.text[at])[0]
        return DataError(
            f"The hypothesis names {word!r}, which is not a parameter or a term.{suggestion(word, self.names)} "
            f"The valid ones are: {listing(map(repr, self.names), most=40)}."
        )

    def _take(self, symbols: str) -> str:
        token = self.tokens[-1]
        return str(self.tokens.pop()) if isinstance(token, str) and token and token in symbols else ""

    def equations(self) -> Iterator[_Affine]:
        while True:
            sides = [self._sum()]
            while self._take("="):
                sides.append(self._sum())
            numbers = [side for side in sides if len(side.rows) and not side.rows.any()]
            if len(numbers) == len(sides):
                raise self.error("one of its parts names no parameter")
            yield from sides if len(sides) == 1 else (self._added(a, b, -1) for a, b in pairwise(sides))
            separated = self._take(",;")
            if len(self.tokens) == 1:
                return
            if not separated:
                raise self.error("an operator or a comma is missing")

    def _added(self, left: _Affine, right: _Affine, sign: int) -> _Affine:
        if len(left.rows) != len(right.rows) and 1 not in (len(left.rows), len(right.rows)):
            raise self.error("it combines terms with different numbers of columns")
        return _Affine(left.rows + sign * right.rows, left.constant + sign * right.constant)

    def _sum(self) -> _Affine:
        total = self._product()
        while sign := self._take("+-"):
            total = self._added(total, self._product(), 1 if sign == "+" else -1)
        return total

    def _product(self) -> _Affine:
        left = self._signed()
        while True:
            after = self.tokens[-1]
            implied = isinstance(after, _Affine) and after.rows.any() and not left.rows.any()  # as in "2 x"
            if not (operator := "*" if implied else self._take("*/")):
                return left
            right = self._signed()
            if right.rows.any() and operator == "*":
                left, right = right, left
            if right.rows.any():
                raise self.error("it is not linear in the parameters (for other functions, use derive)")
            factor = right.constant if operator == "*" else 1 / right.constant if right.constant else np.inf
            left = _Affine(left.rows * factor, left.constant * factor)

    def _signed(self) -> _Affine:
        sign = 1
        while symbol := self._take("+-"):
            sign *= -1 if symbol == "-" else 1
        if self._take("("):
            self.depth += 1
            if self.depth > MAX_NESTING:
                raise self.error(f"its parentheses nest deeper than {MAX_NESTING}")
            value: str | _Affine = self._sum()
            self.depth -= 1
            if not self._take(")"):
                raise self.error("a parenthesis is not closed")
        else:
            value = self.tokens.pop()
        if isinstance(value, str):
            raise self.error("a parameter or a number is missing " + (f"before {value!r}" if value else "at its end"))
        return _Affine(sign * value.rows, sign * value.constant)


def _normalised(name: str) -> str:
    """A name without the backticks and spaces that cannot change what it means."""
    name = re.sub(r"`([^`]*)`", lambda quoted: quoted[0] if _SYMBOL.search(quoted[1]) else quoted[1], name)
    name = re.sub(r"\s*([:|])\s*", r"\1", name.replace("**", "^"))
    return re.sub(r"[(\[].*[)\]]", lambda inner: re.sub(r"\s+(?!\w)|(?<!\w)\s+", "", inner[0]), name)
