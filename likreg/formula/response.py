"""The response, from a formula's left side or from an array, as the numbers that a family asks for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from likreg.errors import DataError, listing
from likreg.formula.expressions import State, evaluate, finite_number, number
from likreg.formula.parser import Node
from likreg.limits import MAX_RESPONSE_LEVELS
from likreg.numerics.arrays import Floats
from likreg.tables.columns import Mask, as_factor, as_number, kind_of
from likreg.tables.levels import LevelCounts
from likreg.tables.model_frame import Frame

ResponseKind = Literal["numeric", "binary", "nominal", "ordered", "incomplete"]
Encoded = tuple[Floats, dict[str, Floats]]  # y, and the columns that come with it by the family's keywords


@dataclass(frozen=True)
class ResponseColumns:
    """A response of several columns, such as `cbind(successes, failures)`. A family lists those that it takes.

    A formula's left side is matched by function and number of arguments, and an array by its number of columns.

    Attributes:
        function: The name that a formula calls.
        names: What each column means.
        supplies: The keywords of the columns that the family reads beside y.
        convert: `convert(frame, label, *columns)` gives y and those columns. It rejects bad rows by `frame.refuse`.
        keeps: `keeps(y, **supplied)` is False at the rows that carry no information. They count as absent, not missing.
        open_ended: Whether some of a row's columns may be infinite, or missing, which `convert` gets as NaN.
    """

    function: str
    names: tuple[str, ...]
    supplies: tuple[str, ...]
    convert: Callable[..., Encoded]
    keeps: Callable[..., Mask] | None = None
    open_ended: bool = False

    def __str__(self) -> str:
        return f"{self.function}({', '.join(self.names)})"


def _proportions(frame: Frame, label: str, successes: Floats, failures: Floats) -> Encoded:
    frame.require_finite(trials := successes + failures, label)
    frame.refuse((successes < 0) | (failures < 0), f"{label} has a negative count", "It takes successes and failures.")
    with np.errstate(invalid="ignore"):
        return successes / trials, {"weights": trials}


def _has_trials(y: Floats, weights: Floats) -> Mask:
    return weights > 0


SUCCESSES_AND_FAILURES = ResponseColumns("cbind", ("successes", "failures"), ("weights",), _proportions, _has_trials)


def match_columns(forms: Sequence[ResponseColumns], n_columns: int, label: str, weighted: bool) -> ResponseColumns:
    """The one of a family's `forms` that has this many columns."""
    if not forms:
        raise DataError(
            f"A response of two columns, {SUCCESSES_AND_FAILURES}, needs a binomial family. One of your own declares "
            "response='binary' and a keyword-only argument `weights`: y is the proportion, and weights the trials."
        )
    form = next((form for form in forms if len(form.names) == n_columns), None)
    if form is None:
        choices = ", or ".join(" and ".join(form.names) for form in forms)
        raise DataError(f"{forms[0].function} takes {choices}, but got {label}.")
    if weighted and "weights" in form.supplies:
        raise DataError(f"{form} already gives the trials. To repeat rows, use freq_weights.")
    return form


def _read_by(expression: Node, columns: Collection[str]) -> set[str]:
    return {name for name in expression.names if name in columns}


def _open_end(node: Node, frame: Frame, state: State) -> Floats:
    """The expression as numbers, which are NaN only where a column that it reads is missing."""
    values = number(node, frame, state)
    absent = [np.isnan(frame.number(name)) for name in _read_by(node, frame.variables)]
    frame.refuse(np.isnan(values) & ~np.any(absent, axis=0), f"{node.label} is not a number")
    return values


@dataclass(frozen=True)
class Response:
    """What is modelled, and how a frame's rows give it.

    Attributes:
        label: Its name in tables and messages.
        kind: What the family asks for.
        expressions: One for each column.
        form: How several columns become y. None for one column.
        levels: Those of a categorical response, whose y is then their code 0, 1, ... Set by `with_levels`.
    """

    label: str
    kind: ResponseKind
    expressions: tuple[Node, ...]
    form: ResponseColumns | None = None
    levels: tuple[Any, ...] | None = None

    @property
    def supplies(self) -> tuple[str, ...]:
        return self.form.supplies if self.form else ()

    def encode(self, frame: Frame, state: State) -> Encoded:
        """y and the columns that come with it, each of shape (n,)."""
        if not len(frame):
            return np.empty(0), dict.fromkeys(self.supplies, np.empty(0))
        if self.form:
            read = _open_end if self.form.open_ended else finite_number
            return self.form.convert(frame, self.label, *(read(e, frame, state) for e in self.expressions))
        value = evaluate(self.expressions[0], frame, state)
        if self.levels is None or kind_of(value) == "number":
            y = frame.kept(as_number(value, self.label))
            absent = [np.isnan(frame.number(name)) for name in self._may_miss(frame.variables)]
            frame.require_finite(np.where(np.any(absent, axis=0), 0, y) if absent else y, self.label)
        return y if self.levels is None else as_factor(value).coded_as(self.levels, self.label).astype(np.float64), {}

    def _may_miss(self, columns: Collection[str]) -> set[str]:
        may_miss = self.kind == "incomplete" or (self.form and self.form.open_ended)
        return {name for node in self.expressions for name in _read_by(node, columns)} if may_miss else set()

    def keep_missing(self, variables: dict[str, Any], missing: dict[str, Mask], needed: Collection[str] = ()) -> None:
        """Where y may be missing by design, move its masks into the values as NaN, unless the column is `needed`."""
        if not (names := self._may_miss(missing).difference(needed)):
            return
        lacking = [np.any([missing[name] for name in _read_by(node, missing)], axis=0) for node in self.expressions]
        for name in names:
            seen, values = ~missing.pop(name), variables[name]
            variables[name] = np.full(len(seen), np.nan)
            variables[name][seen] = as_number(values[seen], name) if seen.any() else np.nan
        if self.form and (lacks_all := functools.reduce(np.logical_and, lacking)).any():
            missing |= dict.fromkeys(sorted(names), lacks_all)

    def informative(self, frame: Frame) -> Frame:
        """The frame without the rows that say nothing, such as those with no trials."""
        if self.form is None or self.form.keeps is None:
            return frame
        y, supplied = self.encode(frame, {})
        return frame.where(self.form.keeps(y, **supplied))

    def level_counts(self, frame: Frame, state: State) -> LevelCounts | None:
        """The response's levels in these rows, if it is to have any."""
        if self.form:
            return None
        value = evaluate(self.expressions[0], frame, state)
        if self.kind in ("numeric", "incomplete") or (
            self.kind == "binary" and kind_of(value) not in ("factor", "logical")
        ):
            return None
        if kind_of(value) == "number":
            frame.require_finite(value, self.label)
        return LevelCounts.of(as_factor(value)).require_few(self.label)

    def with_levels(self, counts: LevelCounts | None) -> Response:
        """The response with its levels fixed, given their counts over all rows."""
        if counts is None:
            return self
        label, is_binary, levels = self.label, self.kind == "binary", counts.levels(self.label)
        if is_binary and len(levels) == 1 and isinstance(levels[0], bool):
            return replace(self, levels=(False, True))
        if not is_binary or len(levels) != 2:
            counts.require_categories(label)
        shown = listing(map(repr, levels))
        if is_binary and len(levels) > 2:
            raise DataError(f"A binary response has two levels, but {label} has {shown}. Try family='multinomial'.")
        if len(levels) > MAX_RESPONSE_LEVELS:
            raise DataError(
                f"The response {label} has {len(levels):,} levels, past the limit of {MAX_RESPONSE_LEVELS}. If it is a "
                "measurement, choose a family for numbers; otherwise group its levels."
            )
        if len(levels) < 2:
            raise DataError(f"The response {label} has only one level, {shown}, in the rows used.")
        return replace(self, levels=counts.ascending(label) if self.kind == "ordered" else levels)
