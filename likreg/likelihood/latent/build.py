"""From a regression whose formulas have random-effects terms to its marginal likelihood, or to a refusal."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, listing
from likreg.likelihood.latent.columns import codes_at
from likreg.likelihood.latent.model import NODES, Mixed
from likreg.likelihood.latent.structure import Structure, Term
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.normal import is_linear
from likreg.likelihood.regression.preconditioner import gram_factor
from likreg.limits import MAX_CROSSED, MAX_EFFECTS, MAX_NODES
from likreg.numerics.arrays import Floats
from likreg.numerics.block_cholesky import Pattern
from likreg.numerics.linalg import independent_columns, triangular_inverse

_WELL_CONDITIONED = 1e8  # up to this, a Gram matrix orthonormalises columns to eight digits, and is cheaper than QR


def mixed_model(regression: Regression, reml: Any, nodes: Any, pilot: Floats | None = None) -> Mixed:
    """The likelihood for the options `reml` and `nodes` of `fit`."""
    if regression.family.quasi:
        raise DataError(
            f"Random effects and REML integrate a likelihood, and {regression.family.name} has none. "
            "For overdispersion, use a negative binomial, or a random effect with a level for each row."
        )
    if regression.kinks is not None:
        raise DataError(f"Random effects and REML need a smooth density, and {regression.family.name} has a kink.")
    structure, is_exact = structure_of(regression), is_linear(regression)
    reml = is_exact if reml is None else bool(reml)
    if regression.source.rows is None and (len(structure.shapes) > 1 or (reml and not is_exact)):
        raise DataError(
            "On a Dask DataFrame a model can have one grouping factor, and REML only if it is linear. Anything else "
            "joins rows across partitions, so it needs them in memory: use table.compute()."
        )
    if is_exact or nodes == 1 or not structure.terms:
        return Mixed(regression, structure, reml, pilot)
    q = structure.shapes[0][0]
    obstacle = "one grouping factor" if len(structure.shapes) > 1 else "reml=False" if reml else ""
    if nodes is None:
        can_add = not obstacle and q in NODES
        return Mixed(regression, structure, reml, pilot, NODES[q][0] if can_add else 1, can_add)
    if obstacle:
        raise DataError(f"Quadrature needs {obstacle}. Leave nodes= out for Laplace's approximation.")
    if int(nodes) ** q > MAX_NODES:
        raise DataError(f"{nodes} nodes for each of {q} effects are past the limit of {MAX_NODES:,} points in all.")
    return Mixed(regression, structure, reml, pilot, int(nodes))


def structure_of(regression: Regression) -> Structure:
    """The random effects, with orthonormal columns, unless they are too many to connect."""
    structure = arranged(regression, partial(_orthonormaliser, regression))
    if len(structure.shapes) > 1 and regression.source.rows is not None:
        _require_small_remainder(regression, structure)
    return structure


def arranged(regression: Regression, basis_of: Callable[[int, slice], Floats]) -> Structure:
    """Give each predictor its formula's terms. Those with one grouping are one factor, whose levels they share."""
    written, predictors = regression.data.encoder.grouped, regression.predictors.each
    found, widths, levels = [], {}, {}  # type: ignore[var-annotated]
    for k, predictor in enumerate(predictors):
        for source, each in enumerate(written):
            if each.term.formula == predictor.formula:
                q, key = len(each.design.labels), frozenset(each.term.grouping)
                levels.setdefault(key, (source, len(each.levels)))
                for columns in [slice(0, q)] if each.term.correlated else [slice(j, j + 1) for j in range(q)]:
                    before, widths[key] = widths.get(key, 0), widths.get(key, 0) + columns.stop - columns.start
                    found.append((k, source, columns, key, slice(before, widths[key])))
    order = sorted(widths, key=lambda key: -widths[key] * levels[key][1])
    for key in order:
        _require_factor(written[levels[key][0]].term.group, widths[key], levels[key][1])
    terms, start = [], regression.parameters.size
    for k, source, columns, key, effects in found:
        each, prefix = written[source], regression.predictors.prefix(predictors[k])
        names = each.design.labels[columns]
        span = slice(start, start := start + len(names) * (len(names) + 1) // 2)
        basis = basis_of(source, columns)
        terms.append(Term(names, each.term.group, prefix, source, columns, basis, k, order.index(key), effects, span))
    shapes = tuple((widths[key], levels[key][1]) for key in order)
    structure = Structure(tuple(terms), shapes, regression.parameters.size)
    _require_distinct(structure)
    return structure


def _orthonormaliser(regression: Regression, source: int, columns: slice) -> Floats:
    """`Term.basis`, or a refusal of columns that depend on each other."""
    each = regression.data.encoder.grouped[source]
    if (names := each.design.labels[columns]) == ("Intercept",):
        return np.ones((1, 1))

    def own(rows: Rows) -> Floats:
        values = rows.grouped[source].columns[:, columns]
        return values if rows.freq is None else values * np.sqrt(rows.freq)[:, None]

    gram = regression.source.sum(lambda rows: own(rows).T @ own(rows))
    kept, factor = independent_columns(gram_factor(regression.source, own, gram, _WELL_CONDITIONED))
    if len(factor) < len(names):
        lost = listing(np.delete(names, kept))
        raise DataError(f"Among the effects of {each.term.group}, {lost} is zero or a combination of those before it.")
    basis = triangular_inverse(factor) * np.sqrt(regression.nobs) * np.sign(factor.diagonal())
    if each.design.intercept == columns.start:
        basis[0, 0] = 1.0  # exactly, so that its column needs no product
    return basis


def _require_factor(group: str, effects: int, levels: int) -> None:
    if levels < 2:
        raise DataError(f"{group} has only one level in the rows used, and a variance needs two or more groups.")
    if effects > MAX_EFFECTS:
        raise DataError(
            f"Each level of {group} would have {effects:,} random effects, past the limit of {MAX_EFFECTS}. "
            f"For a factor f with many levels, write (1 | {group}/f) in place of (f | {group})."
        )


def _require_distinct(structure: Structure) -> None:
    seen = set()
    for term in structure.terms:
        for name in term.names:
            if (key := (term.factor, term.predictor, name)) in seen:
                raise DataError(
                    f"{name} has two random effects for {term.group}, whose variances cannot be told apart. A term has "
                    f"an intercept unless it starts with 0 +, as in (0 + x | {term.group})."
                )
            seen.add(key)


def _require_small_remainder(regression: Regression, structure: Structure) -> None:
    if sum(q * levels for q, levels in structure.shapes[1:]) <= MAX_CROSSED:
        return
    count, size = Pattern(codes_at(structure, regression.rows()), structure.shapes).remainder
    if size > MAX_CROSSED or count * size**2 > max(MAX_CROSSED**2, 4 * regression.source.n_rows):
        first, *others = (terms[0].group for terms in structure.by_factor)
        raise DataError(
            f"Beside {first}, the rows connect {size:,} random effects of {' and '.join(others)}"
            f"{f', in {count:,} such sets' * (count > 1)}. That is past the limit of {MAX_CROSSED:,} in one set, or as "
            "much memory in several. Only the largest factor, and those that it is nested in, may have more levels."
        )
