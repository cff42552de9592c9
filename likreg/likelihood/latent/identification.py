"""Refusing, before any fit, the variances that the data cannot determine."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from likreg.errors import DataError
from likreg.likelihood.latent.columns import EffectColumns
from likreg.likelihood.latent.structure import Structure, Term
from likreg.likelihood.regression.model import Regression
from likreg.numerics.groups import is_constant_within
from likreg.numerics.linalg import ScaledSymmetric

_FIRST_ROWS = 10_000  # nearly always enough to find two responses of one group that differ
_ABSORBED = 1e-9  # the share of a column's sum of squares that is only rounding, once the fixed part is taken out


def require_estimable(regression: Regression, structure: Structure, fixed: Collection[str], reml: bool) -> None:
    """Each term, unless all of it is `fixed`."""
    family, nobs, rows = regression.family, regression.nobs, regression.source.rows
    has_sigma = family.gaussian and family.parameters[-1].label not in fixed
    has_classes = family.response != "numeric" and not regression.data.weighted
    for term in (term for term in structure.terms if not set(term.labels) <= set(fixed)):
        q, levels = len(term.names), structure.shapes[term.factor][1]
        shown, is_main = f"({' + '.join(term.names)} | {term.group})", family.parameters[term.predictor].main
        if q > 1 and q * levels >= nobs + (not has_sigma):
            raise DataError(
                f"{shown} has {q * levels:,} random effects, and there are only {nobs:,} rows. Give each group fewer "
                "effects."
            )
        if "Intercept" in term.names and is_main and (has_sigma or has_classes):
            if levels == nobs:
                raise DataError(
                    f"{term.group} has one row in each of its {levels:,} groups, so its variance cannot be told from "
                    f"{'sigma' if has_sigma else 'the scale of the link'}. Leave the term out."
                )
            if rows is not None and _never_varies(rows.y, rows.grouped[term.source].codes, levels):
                raise DataError(
                    f"The response does not vary within any level of {term.group}, so the likelihood has no maximum. "
                    "Keep one row for each group, and leave the term out."
                )
            if has_sigma and not (reml or fixed) and _is_saturated(regression, term, levels):
                raise DataError(
                    f"The coefficients and the {levels:,} effects of {term.group} fit all {nobs:,} rows exactly, so "
                    "the likelihood grows without limit. Use fewer terms, or groups with more rows."
                )
        is_narrow = rows is not None and levels <= regression.parameters.main_size - len(fixed)
        if reml and is_main and is_narrow and _is_fixed_too(regression, structure, term):
            raise DataError(
                f"The fixed part has a coefficient for each level of {term.group}, which leaves REML nothing to "
                f"estimate {shown} from. Make it fixed or random. For groups within its levels, write (1 | a:b)."
            )


def _never_varies(y: np.ndarray, codes: np.ndarray, levels: int) -> bool:
    return all(is_constant_within(y[:n], codes[:n], levels) for n in (_FIRST_ROWS, len(y)))


def _is_saturated(regression: Regression, term: Term, levels: int) -> bool:
    """Whether the fixed design takes all the degrees of freedom that there are within the groups."""
    rows, mean = regression.source.rows, regression.predictors.each[term.predictor]
    if rows is None or regression.data.curve or regression.nobs - levels > regression.parameters.main_size:
        return False
    codes, columns = rows.grouped[term.source].codes, mean.columns(rows)
    first = np.unique(codes, return_index=True)[1]
    return bool(np.linalg.matrix_rank(columns - columns[first][codes], _ABSORBED) == regression.nobs - levels)


def _is_fixed_too(regression: Regression, structure: Structure, term: Term) -> bool:
    """Whether the fixed design spans the term's first effect at every level."""
    rows, each = regression.rows(), regression.predictors.each[: term.predictor + 1]
    columns, weights = EffectColumns.of(structure, rows), np.ones((len(regression.predictors.each),) * 2 + (len(rows),))
    cross = columns.pattern.split(columns.cross(rows, weights, each))[term.factor][term.effects.start, :, each[-1].span]
    total = columns.gram(weights)[term.factor, term.factor][term.effects.start, term.effects.start].sum()
    return bool((cross.T * ScaledSymmetric(each[-1].gram(rows)).solve(cross.T)).sum() > (1 - _ABSORBED) * total)
