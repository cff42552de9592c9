"""Likelihood ratios with random effects or REML: which fits can be compared as they stand, and which are nested."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.estimation.related import refitted
from likreg.inference.testing.hypothesis import Hypothesis
from likreg.likelihood.pairing import not_nested
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.preconditioner import triangular_factor
from likreg.numerics.arrays import Floats
from likreg.numerics.linalg import independent_columns
from likreg.sources.paired import side_by_side
from likreg.sources.protocol import Source

if TYPE_CHECKING:
    from likreg.likelihood.latent.model import Mixed
    from likreg.likelihood.latent.structure import Term

_BY_ML = "REML cannot compare different coefficients, so the model was refitted by ML."


def for_positions(estimate: Estimate, positions: Iterable[int]) -> tuple[Estimate, str]:
    """The estimate in which to restrict these labels, and a note if it is not the user's own."""
    is_fixed_effect = estimate.likelihood.parameters.is_fixed_effect
    return for_coefficients(estimate) if any(is_fixed_effect[k] for k in positions) else (estimate, "")


def for_coefficients(estimate: Estimate) -> tuple[Estimate, str]:
    """The same for any coefficients of the main formula."""
    if (latent := estimate.likelihood.latent) is None or not latent.reml:
        return estimate, ""
    return refitted(estimate, reml=False), _BY_ML


def completed(estimate: Estimate, hypothesis: Hypothesis) -> Hypothesis:
    """With zeros for the correlations that it removes without naming them, by setting a standard deviation to zero."""
    if (latent := estimate.likelihood.latent) is None:
        return hypothesis
    parameters, pins = latent.parameters, dict(hypothesis.pins)
    held = {parameters.labels[k]: value for k, value in pins.items()} | dict(estimate.fixed)
    for term in latent.structure.terms:
        labels, q = term.labels, len(term.names)
        for label, j, k in zip(labels[q:], *np.triu_indices(q, 1), strict=True):
            if label not in held and 0 in (held.get(labels[j]), held.get(labels[k])):
                pins[parameters.position(label)] = 0.0
    return replace(hypothesis, pins=pins)


def other_method(one: Likelihood, other: Likelihood) -> str | None:
    """What sets two likelihoods' methods apart, to complete "they have ...", or None."""
    if _integrated(one) != _integrated(other):
        are_both = None not in (_integrated(one), _integrated(other))
        return "restricted likelihoods (REML) with different fixed parts" if are_both else "ML and REML likelihoods"
    approximate = [each for each in (one.latent, other.latent) if each is not None and each.integration]
    if len({None if each.may_add_nodes else each.nodes for each in approximate}) > 1:
        return "different numbers of nodes in their integrals"
    return None


def _integrated(likelihood: Likelihood) -> frozenset[str] | None:
    """The coefficients that REML integrates out; None under ML."""
    return latent.integrated_labels if (latent := likelihood.latent) is not None and latent.reml else None


def alike(small: Estimate, large: Estimate) -> tuple[Estimate, Estimate, list[str]]:
    """Both by one method, with notes on any refit."""
    notes, method = [], {}
    if _integrated(small.likelihood) != _integrated(large.likelihood):
        method["reml"] = False
        notes.append("The fits are compared by ML, as REML can compare only fits that both use it on one fixed part.")
    both = [fit.likelihood.latent for fit in (small, large)]
    approximate = [each for each in both if each is not None and each.integration and each.structure.terms]
    nodes = {}
    if len({each.nodes for each in approximate}) > 1:
        are_automatic = all(each.may_add_nodes for each in approximate)
        wanted = approximate[1].nodes if are_automatic else max(each.nodes for each in approximate)
        nodes = {"nodes": min(wanted, *(each.most_nodes for each in approximate))}
        notes.append(f"The fits' integrals differed, so both are taken with nodes={nodes['nodes']}.")
    return refitted(small, **method, **nodes), refitted(large, **method, **nodes), notes


def added_variances(small: Estimate, large: Estimate) -> int:
    """How many of the large model's variances are zero in the small one. Raises unless its effects lie within them."""
    ours, theirs = small.likelihood.latent, large.likelihood.latent
    inner, outer = (() if each is None else each.structure.terms for each in (ours, theirs))
    if any(
        small.fixed.get(label) != large.fixed[label] for term in outer for label in term.labels if label in large.fixed
    ):
        raise not_nested("the second holds a variance or a correlation fixed that the first does not")
    if ours is not None and inner:
        if theirs is None:
            raise not_nested("only the first has random effects")
        rows = side_by_side(theirs.regression.source, ours.regression.source)
        for term in inner:
            candidates = [
                each for each in outer if each.prefix == term.prefix and _same_groups(ours, term, theirs, each, rows)
            ]
            if not any(_spans(each, term, rows) for each in candidates):
                raise not_nested(f"no term of the second contains ({' + '.join(term.names)} | {term.group})")
    return max(sum(len(term.names) for term in outer) - sum(len(term.names) for term in inner), 0)


def _same_groups(small: Mixed, inner: Term, large: Mixed, outer: Term, rows: Source) -> bool:
    """Whether two factors divide the rows alike, whatever their names."""
    (_, count), (_, other) = small.structure.shapes[inner.factor], large.structure.shapes[outer.factor]

    def cells(block: Rows) -> Floats:
        assert block.paired is not None
        return np.unique(block.paired.grouped[inner.source].codes * other + block.grouped[outer.source].codes)

    return count == other == rows.uncut().remote_sum(cells, np.union1d).apply(len)


def _spans(outer: Term, inner: Term, rows: Source) -> bool:
    def columns(block: Rows) -> Floats:
        assert block.paired is not None
        pairs = (block, outer), (block.paired, inner)
        return np.hstack([own.grouped[term.source].columns[:, term.columns] @ term.basis for own, term in pairs])

    return len(independent_columns(triangular_factor(rows, columns))[1]) == len(outer.names)
