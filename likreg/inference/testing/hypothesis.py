"""A linear hypothesis about the natural values, reduced to the independent constraints that it adds."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from likreg.errors import DataError, listing
from likreg.estimation.estimate import Estimate
from likreg.estimation.options import values_allowed
from likreg.inference.testing.parser import parse_equations
from likreg.likelihood.protocol import ModelTerm
from likreg.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Independent linear constraints on the natural values v, which has all of the parameter map's labels.

    Attributes:
        pins: v[k] = pins[k], for each parameter that the hypothesis determines alone.
        rows: R in the remaining constraints R v = r, (m, labels).
        targets: r, (m,).
        on_boundary: The k whose pin is an end of its domain. Their tests need a chi-bar-square distribution.
        note: What a reader could mistake about its meaning.
        written: The rows and targets as the user wrote them, redundant ones too.
    """

    pins: dict[int, float]
    rows: Floats
    targets: Floats
    on_boundary: tuple[int, ...] = ()
    note: str = ""
    written: tuple[Floats, Floats] | None = None

    @property
    def df(self) -> int:
        return len(self.pins) + len(self.rows)

    def stacked(self) -> tuple[Floats, Floats]:
        """All the constraints as rows and targets."""
        pinned = _unit_vectors(list(self.pins), self.rows.shape[1])
        return np.vstack([pinned, self.rows]), np.append(list(self.pins.values()), self.targets)


def parse_hypothesis(estimate: Estimate, text: str | Sequence[str]) -> Hypothesis:
    """The hypothesis that one string, or a list of them, states about this fit's parameters and terms."""
    texts = [text] if isinstance(text, str) else text
    if not isinstance(texts, list | tuple) or not texts or not all(isinstance(each, str) for each in texts):
        raise DataError("A hypothesis is text, as in 'x = 0, z = 2*w', or a list of such texts.")
    labels, terms, named = estimate.likelihood.parameters.labels, estimate.likelihood.terms(), []

    def rows_of(name: str) -> Floats:
        named.append(name)
        return _unit_vectors([labels.index(name)], len(labels)) if name in labels else without_terms(estimate, [name])

    shown = [label for label, hidden in zip(labels, estimate.likelihood.parameters.hidden, strict=True) if not hidden]
    names = {name: partial(rows_of, name) for name in (*shown, *terms)}
    rows, targets = zip(*(parse_equations(each, names, len(labels)) for each in texts), strict=True)
    hypothesis = from_equations(estimate, *(written := (np.vstack(rows), np.concatenate(targets))))
    if not hypothesis.df:
        raise DataError(f"The hypothesis {text!r} restricts nothing that is estimated, so there is nothing to test.")
    return replace(hypothesis, note=_reference_note(terms, named), written=written)


def _reference_note(terms: Mapping[str, ModelTerm], named: Collection[str]) -> str:
    """Where the test of a term holds, if an interaction that contains it is not tested too."""
    notes = []
    for name in dict.fromkeys(name for name in named if name in terms):
        if kept := {label: where for label, where in terms[name].containing.items() if label not in named}:
            levels = listing(dict.fromkeys(level for where in kept.values() for level in where))
            notes.append(f"{name} is inside {listing(kept)}, so this holds at the reference level, {levels}.")
    return " ".join([*notes, "anova() has the overall test."]) if notes else ""


def without_terms(estimate: Estimate, labels: Collection[str], averaged: bool = False) -> Floats:
    """The combinations of the natural values that are zero in the model without these terms. Fixed ones stay."""
    rows = estimate.likelihood.without_terms(labels, averaged)
    return rows[rows[:, estimate.shown].any(axis=1)]


def holding(estimate: Estimate, values: dict[str, float]) -> Hypothesis:
    """The hypothesis that each of these parameters has its value."""
    parameters = estimate.likelihood.parameters
    rows = _unit_vectors([parameters.position(label) for label in values], len(parameters.labels))
    return from_equations(estimate, rows, np.array(list(values.values()), float))


def from_equations(estimate: Estimate, rows: Floats, targets: Floats) -> Hypothesis:
    """The hypothesis `rows @ v = targets`, less what is redundant. A contradictory or impossible one is refused."""
    parameters = estimate.likelihood.parameters
    for k in np.flatnonzero(rows.any(axis=0) & parameters.aliased).tolist():
        raise DataError(f"{parameters.labels[k]} is aliased: it has no estimate, so nothing about it can be tested.")
    infinite: dict[int, float] = {}
    for row, target in zip(rows[np.isinf(targets)], targets[np.isinf(targets)], strict=True):
        k = int(np.abs(row).argmax())
        if np.count_nonzero(row) != 1 or rows[np.isfinite(targets), k].any():
            raise DataError("Only a single parameter can be infinite, as in 'theta = inf'.")
        infinite[k] = float(target * row[k])
    rows, targets = rows[np.isfinite(targets)], targets[np.isfinite(targets)]

    space = values_allowed(parameters, estimate.fixed)
    solved, pins, kept = space.where(rows, targets), {}, []
    for k in np.flatnonzero(~solved.basis.any(axis=1)).tolist():
        narrower = space.where(_unit_vectors([k], len(space.origin)), solved.origin[[k]])
        if narrower.size < space.size:
            pins[k], space = float(solved.origin[k]), narrower
    for j in range(len(rows) if space.size > solved.size else 0):
        if (narrower := space.where(rows[j], targets[j])).size < space.size:
            space = narrower
            kept.append(j)
    pins |= infinite

    for k, value in pins.items():
        low, high = parameters.bounds[k]
        if not low <= value <= high or (np.isinf(value) and not parameters.locate(k)[0].has_boundary):
            raise DataError(f"{parameters.labels[k]} = {value:g} is outside its domain, ({low:g}, {high:g}).")
    on_boundary = tuple(k for k, value in pins.items() if value in parameters.bounds[k])
    return Hypothesis(pins, rows[kept], targets[kept], on_boundary)


def _unit_vectors(positions: Sequence[int], size: int) -> Floats:
    return (np.array(positions, int)[:, None] == np.arange(size)).astype(float)
