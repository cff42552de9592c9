"""Terms to columns, with R's coding of factors and in R's order."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from likreg.design.matrix import Indicator, Matrix
from likreg.errors import DataError
from likreg.formula.expressions import State, evaluate
from likreg.formula.parser import SUM_CODED, Node, term_label
from likreg.formula.smooths import SmoothTerm
from likreg.formula.terms import Expansion
from likreg.limits import MAX_COLUMNS
from likreg.numerics.arrays import Floats
from likreg.tables.columns import as_factor, as_number, kind_of, level_label
from likreg.tables.model_frame import Frame, by_chunks

_COMPACT_CELLS = 1_000_000  # dummies beyond this many are stored as codes; below it, dense products are quicker
_COMPACT_WIDTH = 4  # a term with fewer columns gains too little from codes
_COMPACT_SLOPES = 32  # the same for numbers times dummies, which keep more digits if dense and so orthogonalised


class Part(NamedTuple):
    """One expression within one term.

    Attributes:
        node: The expression.
        levels: A factor's levels, or None for numbers.
        skip: 1 where one level has no column: the first, which is the reference, or under sum contrasts the last.
        width: Its number of columns.
    """

    node: Node
    levels: tuple[Any, ...] | None
    skip: int
    width: int

    @property
    def sums_to_zero(self) -> bool:
        """Whether each column is a level's dummy less the last level's."""
        return bool(self.skip) and self.node.is_call(SUM_CODED)

    @property
    def first(self) -> int:
        """The code of the level that has the first column."""
        return 0 if self.sums_to_zero else self.skip

    def columns_at(self, codes: Any) -> Any:
        """A factor's columns, (width, n), where it has these codes."""
        dummies = codes == np.arange(self.first, self.first + self.width, dtype=np.int32)[:, None]
        return np.subtract(dummies, codes == self.width, dtype=np.int8) if self.sums_to_zero else dummies

    @property
    def labels(self) -> list[str]:
        if self.levels is not None and self.sums_to_zero:
            return [f"{self.node.label}[S.{level_label(level)}]" for level in self.levels[:-1]]
        if self.levels is not None:
            return [f"{self.node.label}[{'T.' * self.skip}{level_label(level)}]" for level in self.levels[self.skip :]]
        return [f"{self.node.label}[{i + 1}]" for i in range(self.width)] if self.width > 1 else [self.node.label]


class Term(NamedTuple):
    """A product of expressions, such as `x:g`.

    Attributes:
        label: Its name in tables.
        columns: Its columns of the design, in which the first part varies fastest.
        factors: The labels of the expressions.
        parts: How each expression is coded.
    """

    label: str
    columns: slice
    factors: frozenset[str]
    parts: tuple[Part, ...]

    @property
    def width(self) -> int:
        return self.columns.stop - self.columns.start


class Smooth(NamedTuple):
    """Columns whose coefficients are shrunk together: those of a `term`, at one `level` if it has a factor for `by`.

    Attributes:
        free: The columns of its line, which the penalty leaves alone.
        penalised: Its other columns. Those of all smooths are a design's last.
    """

    label: str
    term: SmoothTerm
    level: Any
    free: tuple[int, ...]
    penalised: slice


@dataclass(frozen=True, eq=False)
class Design:
    """What the columns of one formula mean.

    Attributes:
        labels: One for each column.
        terms: In the order of their columns, without the intercept.
        intercept: Its column, if there is one.
        offsets: The expressions that are added to the linear predictor.
        variables: Each raw variable that the formula reads, with its levels if it is a factor.
        smooths: In the order written. Their columns are those of the last `terms`.
    """

    labels: tuple[str, ...]
    terms: tuple[Term, ...]
    intercept: int | None
    offsets: tuple[Node, ...]
    variables: Mapping[str, tuple[Any, ...] | None]
    smooths: tuple[Smooth, ...] = ()

    @property
    def n_plain(self) -> int:
        """How many columns come before those of the smooths."""
        return min((min((*each.free, each.penalised.start)) for each in self.smooths), default=len(self.labels))

    @property
    def n_penalised(self) -> int:
        return sum(each.penalised.stop - each.penalised.start for each in self.smooths)

    @property
    def plain_terms(self) -> tuple[Term, ...]:
        """Those that are no part of a smooth."""
        n_plain = self.n_plain
        return tuple(term for term in self.terms if term.columns.start < n_plain)

    @property
    def has_offset(self) -> bool:
        return bool(self.offsets)


Coding = tuple[tuple[Part, ...], ...]  # the parts of each term


def code(expansion: Expansion, levels: Mapping[Node, Any], widths: Mapping[Node, int], intercept: bool) -> Coding:
    """Choose contrasts or full dummies for each factor of each term, by R's rule.

    A factor loses its reference level where the term without it is covered by an earlier term. Without
    an intercept, the first factor that would lose one keeps it.
    """
    containing: dict[Node, set[int]] = defaultdict(set)
    coding = []
    for i, term in enumerate(expansion.terms):
        parts = []
        for node in term:
            if node not in levels:
                parts.append(Part(node, None, 0, widths[node]))
                continue
            margin = [containing[other] for other in term if other != node]
            skip = not margin or bool(set.intersection(*margin))
            if not intercept:
                skip, intercept = False, True
            parts.append(Part(node, levels[node], int(skip), len(levels[node]) - skip))
        coding.append(tuple(parts))
        for node in term:
            containing[node].add(i)
    return tuple(coding)


def describe(coding: Coding, intercept: bool, offsets: tuple[Node, ...], variables: Mapping[str, Any]) -> Design:
    """Label the columns, unless there are too many."""
    names = [term_label(part.node for part in parts) for parts in coding]
    widths = [math.prod(part.width for part in parts) for parts in coding]
    if intercept + sum(widths) > MAX_COLUMNS:
        raise DataError(
            f"The design would have {intercept + sum(widths):,} columns, past the limit of {MAX_COLUMNS:,}. "
            f"The widest term is {names[widths.index(max(widths))]}, with {max(widths):,}."
        )
    labels, terms = ["Intercept"] * intercept, []
    for name, parts, width in zip(names, coding, widths, strict=True):
        columns = slice(len(labels), len(labels) + width)
        terms.append(Term(name, columns, frozenset(part.node.label for part in parts), parts))
        labels += [":".join(pick[::-1]) for pick in itertools.product(*(part.labels for part in parts[::-1]))]
    require_distinct(labels)
    return Design(tuple(labels), tuple(terms), 0 if intercept else None, offsets, variables)


def require_distinct(labels: Any) -> None:
    if len(set(labels)) < len(labels):
        raise DataError(f"Two columns would both be labelled {Counter(labels).most_common(1)[0][0]!r}. Rename one.")


def build(design: Design, frame: Frame, state: State, n_training: int) -> Matrix:
    """The design's matrix at these rows: one allocation, and one copy of each column.

    The number of training rows decides which terms are stored as codes, so that all partitions agree.
    """
    if not len(frame):
        return Matrix(np.empty((0, len(design.labels))))
    if not design.terms:  # as a nonlinear formula's has none
        return Matrix(np.broadcast_to(1.0, (len(frame), int(design.intercept is not None))))
    parts = {part.node: part for term in design.terms for part in term.parts}
    values = {node: numbers_or_codes(part, frame, state) for node, part in parts.items()}
    compact = _compact_terms(design, max(n_training, len(frame)))
    indicators, dense = [], []
    width = first = int(design.intercept is not None)
    for i, term in enumerate(design.terms):
        if i in compact:
            indicators.append(
                Indicator(_cells(term, values), term.columns.start, term.width, _slopes(term, values, frame))
            )
        else:
            dense.append((term.label, slice(width, width + term.width), [(p, values[p.node]) for p in term.parts]))
            width += term.width
    columns = _allocate(width, len(frame))

    def fill(rows: slice) -> bool:
        columns[:first, rows] = 1.0
        with np.errstate(all="ignore"):
            for _, where, parts in dense:
                columns[where, rows] = functools.reduce(_interact, (_columns_of(p, v[..., rows]) for p, v in parts))
            return math.isfinite(columns[first:, rows].sum())

    if not all(by_chunks(fill, len(frame)) if dense else [fill(slice(None))]):
        for label, where, _ in dense:
            frame.require_finite(columns[where], label)
    return Matrix(columns.T, tuple(indicators))


def stored_width(design: Design, n_rows: int) -> int:
    """How many numbers `build` keeps for a row: a compact term takes one, or two if it has values."""
    compact = [design.terms[i] for i in _compact_terms(design, n_rows)]
    return len(design.labels) - sum(term.width - 1 - _has_numbers(term) for term in compact)


def numbers_or_codes(part: Part, frame: Frame, state: State) -> Any:
    """An expression's values, or a factor's codes."""
    value = evaluate(part.node, frame, state)
    if part.levels is None:
        return value if kind_of(value) == "number" else as_number(value, part.node.label)
    if kind_of(value) == "number":
        frame.require_finite(value, part.node.label)
    return as_factor(value).coded_as(part.levels, part.node.label)


def _compact_terms(design: Design, n_rows: int) -> set[int]:
    """The terms that are stored as codes: wide ones of dummies and single numbers, where their cells would be many."""
    wide = {
        i: term.width
        for i, term in enumerate(design.plain_terms)
        if term.width >= (_COMPACT_SLOPES if _has_numbers(term) else _COMPACT_WIDTH)
        and all(part.width == 1 if part.levels is None else not part.sums_to_zero for part in term.parts)
    }
    return set(wide) if n_rows * sum(wide.values()) > _COMPACT_CELLS else set()


def _has_numbers(term: Term) -> bool:
    return any(part.levels is None for part in term.parts)


def _slopes(term: Term, values: Mapping[Node, Any], frame: Frame) -> Floats | None:
    """The product of a compact term's numbers, if it has any."""
    if not _has_numbers(term):
        return None
    with np.errstate(all="ignore"):
        product = math.prod((values[p.node].ravel() for p in term.parts if p.levels is None), start=np.ones(len(frame)))
    frame.require_finite(product, term.label)
    return product


def _cells(term: Term, codes: Mapping[Node, Any]) -> Any:
    """Each row's column within a compact term, or its width where a reference level leaves it none."""
    cells: Any = 0
    stride, width = 1, term.width
    for part in (part for part in term.parts if part.levels is not None):
        offsets = np.concatenate([[width] * part.skip, stride * np.arange(part.width)]).astype(np.int32)
        cells = cells + offsets.take(codes[part.node])
        stride *= part.width
    return np.minimum(cells, width, out=cells)


def _allocate(width: int, n_rows: int) -> Floats:
    try:
        return np.empty((width, n_rows))
    except MemoryError:
        raise DataError(
            f"The design's {width:,} dense columns of {n_rows:,} rows need {width * n_rows * 8e-9:,.1f} GB, "
            "more than the memory at hand. Use fewer columns, or a Dask DataFrame."
        ) from None


def _columns_of(part: Part, values: Any) -> Any:
    return values.reshape(part.width, -1) if part.levels is None else part.columns_at(values)


def _interact(fast: Any, slow: Any) -> Floats:
    """All products of two sets of columns, each of shape (columns, rows)."""
    return np.multiply(slow[:, None], fast, dtype=np.float64).reshape(-1, fast.shape[1])
