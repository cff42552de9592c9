"""Exhaustive searches for the best model of each size. A model is a bit mask over the candidate terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from likreg.design.block import Rows
from likreg.design.contrasts import Term
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.preconditioner import triangular_factor
from likreg.numerics.arrays import Array, Floats

_BATCH = 1 << 20  # numbers held for the models that are worked on at once
_ALIASED = 1e-10  # of a column's own length, as in a fit
_SLACK = 1e-6  # in a criterion, so that the solver's tolerance prunes no tie


class Candidate(NamedTuple):
    """A fitted subset. Bit k of `mask` is set if it has term k."""

    mask: int
    loglik: float
    n_params: int


class Leaders:
    """The best model so far for each number of terms."""

    def __init__(self, n_terms: int, penalty: float) -> None:
        self.penalty = penalty  # for each parameter
        self.criteria = np.full(n_terms + 1, np.inf)
        self.models: dict[int, Candidate] = {}

    def offer(self, masks: Array, logliks: Array, n_params: Array) -> None:
        sizes, criteria = np.bitwise_count(masks), self.penalty * n_params - 2 * logliks
        better = np.flatnonzero(criteria < self.criteria[sizes])
        better = better[np.lexsort((masks[better], criteria[better]))]
        for k in better[np.unique(sizes[better], return_index=True)[1]]:
            self.criteria[sizes[k]] = criteria[k]
            self.models[int(sizes[k])] = Candidate(int(masks[k]), float(logliks[k]), int(n_params[k]))


def marginal_terms(terms: Sequence[Term]) -> list[int]:
    """For each term, the mask of those that must be in any model that has it, as x and z for x:z."""
    return [sum(1 << j for j, other in enumerate(terms) if other.factors < term.factors) for term in terms]


def _dependents(margins: Sequence[int]) -> list[int]:
    """For each term, the mask of those that must leave a model with it."""
    return [sum(1 << j for j, needed in enumerate(margins) if needed >> k & 1) for k in range(len(margins))]


def projection_work(terms: Sequence[Term]) -> float:
    """About how many numbers `by_projections` computes, at most."""
    widths = np.sort([term.width for term in terms])[::-1].astype(float)
    return float((2.0 ** np.arange(len(terms)) * widths * (widths[::-1].cumsum()[::-1] + 1)).sum() * (widths.sum() + 2))


def by_projections(model: Regression, leaders: Leaders) -> None:
    """Every linear model, from one pass over the rows.

    The R of [X y] stands in for the rows. Each term doubles a stack of models: one half leaves it out, and the other
    projects it out of the later columns and y. That is Gram-Schmidt, so the condition number is never squared.
    """
    design, n = model.data.designs[0], model.nobs
    margins, terms = marginal_terms(design.terms), design.terms
    dependents = _dependents(margins)
    order = sorted(range(len(terms)), key=lambda k: -terms[k].width)  # wide terms while the stack is short
    constant = [] if design.intercept is None else [design.intercept]
    columns = [*constant, *(j for k in order for j in range(len(design.labels))[terms[k].columns]), -1]
    r = triangular_factor(model.source, _weighted_columns)[:, columns]
    lengths = np.linalg.norm(r, axis=0)
    r = r / np.where(lengths > 0, lengths, 1)
    log_weights = model.source.sum(lambda rows: rows.total(np.log(rows.columns.get("weights", np.ones(len(rows))))))

    def extend(stack: Floats, masks: Array, ranks: Array, depth: int, decided: int) -> None:
        """Decide the terms from `depth` on, for models whose residual columns are `stack`, (models, columns, rows)."""
        if depth == len(order):
            rss = np.maximum(np.einsum("mi,mi->m", stack[:, 0], stack[:, 0]) * lengths[-1] ** 2, 1e-300)
            logliks = (log_weights - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
            leaders.offer(masks, np.where(ranks < n, logliks, -np.inf), ranks + 1)  # a saturated model has no MLE
        elif stack.size > _BATCH and len(stack) > 1:
            for half in (slice(len(stack) // 2), slice(len(stack) // 2, None)):
                extend(stack[half], masks[half], ranks[half], depth, decided)
        else:
            k = order[depth]
            width, needed = terms[k].width, margins[k] & decided
            without, with_it = masks & dependents[k] == 0, masks & needed == needed
            projected, gained = _project_out(stack[with_it], width)
            stack = np.concatenate([stack[without, width:], projected])
            masks = np.concatenate([masks[without], masks[with_it] | 1 << k])
            extend(stack, masks, np.concatenate([ranks[without], ranks[with_it] + gained]), depth + 1, decided | 1 << k)

    stack, ranks = _project_out(r.T[None].copy(), len(constant))
    extend(stack, np.zeros(1, np.int64), ranks, 0, 0)


def _weighted_columns(rows: Rows) -> Floats:
    y = rows.y if rows.offsets[0] is None else rows.y - rows.offsets[0]
    roots = np.sqrt(rows.counts * rows.columns.get("weights", 1.0))
    return np.column_stack([rows.matrices[0].to_array(), y]) * roots[:, None]


def _project_out(stack: Floats, width: int) -> tuple[Floats, Array]:
    """Remove each model's first columns from its others, in place. Also, how many of them were independent."""
    rank = np.zeros(len(stack), np.int64)
    for _ in range(width):
        first, stack = stack[:, 0], stack[:, 1:]
        square = np.einsum("mi,mi->m", first, first)
        independent = square > _ALIASED**2
        slopes = np.einsum("mji,mi->mj", stack, first) / np.where(independent, square, np.inf)[:, None]
        stack -= slopes[:, :, None] * first[:, None]
        rank += independent
    return stack, rank


def by_refits(terms: Sequence[Term], refit: Callable[[int], Candidate], leaders: Leaders) -> None:
    """Branch and bound (Furnival and Wilson, 1974): a model's likelihood bounds that of each model within it."""
    margins, widths = marginal_terms(terms), [term.width for term in terms]
    dependents, fitted = _dependents(margins), {}

    def fit(mask: int) -> Candidate:
        if mask not in fitted:
            fitted[mask] = refit(mask)
            leaders.offer(*(np.array([value]) for value in fitted[mask]))
        return fitted[mask]

    def members(mask: int) -> Iterator[int]:
        return (k for k in range(len(terms)) if mask >> k & 1)

    def explore(parent: Candidate, mask: int, free: int) -> None:
        """The models within `mask` that drop only `free` terms."""
        if not (is_promising(parent, mask, free) and is_promising(model := fit(mask), mask, free)):
            return
        branches = []
        for k in sorted(members(free), key=importance.__getitem__, reverse=True):
            dropped = (1 << k | dependents[k]) & mask
            if not dropped & ~free:
                branches.append((mask & ~dropped, free & ~dropped))
            free &= ~(1 << k)
        for branch in reversed(branches):  # good models first, which then cut off the large branches
            explore(model, *branch)

    def is_promising(bound: Candidate, mask: int, free: int) -> bool:
        """Whether a model within `mask` could lead at its size, if it had the likelihood of `bound`."""
        fewest = bound.n_params - sum(widths[k] for k in members(bound.mask & ~mask))
        fewest -= np.cumsum([0, *sorted((widths[k] for k in members(free)), reverse=True)])
        sizes = mask.bit_count() - np.arange(len(fewest))
        return bool((leaders.penalty * fewest - 2 * bound.loglik <= leaders.criteria[sizes] + _SLACK).any())

    everything = (1 << len(terms)) - 1
    full = fit(everything)
    importance = [full.loglik - fit(everything & ~(1 << k | dependents[k])).loglik for k in range(len(terms))]
    explore(full, everything, everything)
