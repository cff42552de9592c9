"""Matching a family to its response, and refusing a response that it cannot have produced."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, FirstFew, warn
from likreg.families.combinators.survival import with_survival, without_censoring_times
from likreg.families.family import Family
from likreg.families.links import as_domain
from likreg.families.support import is_number
from likreg.formula.response import SUCCESSES_AND_FAILURES
from likreg.numerics.arrays import Floats
from likreg.numerics.reductions import Range
from likreg.sources.memory import in_long_blocks
from likreg.sources.model_data import ModelData
from likreg.tables.table import row_labels

_SAME_GAP = 1e-6  # the relative rounding of (y + c) - y, for any c that one would add
_NEARLY_POSITIVE = 1e-4  # the share of the sum of y^2 that negative values may have in a positive but noisy response


def for_response(data: ModelData, family: Family) -> Family:
    """The family for these levels, for this censoring and, under the inverse link, for the response's branch.

    A step across that link's pole leads to a lower local maximum, so a positive response keeps positive means.
    """
    family = with_survival(family.for_levels(data.response.levels), data.response.form)
    if flagged := next((each for each in _bounds(family) if _stands_for_a_flag(data, *each)), None):
        reason = (
            f"{'='.join(map(str, flagged))} seems to have been made from a flag, since it has a real bound only in the "
            f"censored rows. Give each row the bound that it would have had, or write {_surv(data, flagged[0])}."
        )
        family = without_censoring_times(family, reason)
    if not has_branches(family):
        return family
    mean, *others = family.parameters
    negative, whole = data.source.sum(lambda rows: (rows.total(np.minimum(rows.y, 0) ** 2), rows.total(rows.y**2)))
    positive = replace(family, parameters=(replace(mean, domain=as_domain("positive")), *others))
    return positive if negative < _NEARLY_POSITIVE * whole else family


def has_branches(family: Family) -> bool:
    """Whether the link has a pole inside the mean's domain."""
    return any(mean.link.name == "inverse" and mean.domain == as_domain("real") for mean in family.parameters[:1])


def require_response(data: ModelData, family: Family) -> tuple[str, ...]:
    """Refuse a response or bounds that make no sense, and say how many observations each censoring bound censors."""
    bounds = _bounds(family)
    counts = [_censored_count(data, family, *each) for each in bounds]
    _require_support(data, family)
    if family.ends:
        return _censored_times(data, family)
    names = [f"{side}={bound if isinstance(bound, str) else format(bound, '.15g')}" for side, bound in bounds]
    for name, (side, bound), count in zip(names, bounds, counts, strict=True):
        beyond = f"{data.response.label} {'<=' if side == 'left' else '>='} {name.partition('=')[2]}"
        if count == data.nobs:
            flag = f" {_bound_from_flag(data, side)}" if isinstance(bound, str) else ""
            raise DataError(
                f"The bound {name} censors every row, since {beyond} in all of them, so nothing can be estimated. "
                f"Check its side and its units.{flag}"
            )
        if count == 0:
            warn(f"The bound {name} censors no row, since none has {beyond}. Check its side, units and rounding.")
    return tuple(f"{count} at {name}" for name, count in zip(names, counts, strict=True))


def _bounds(family: Family) -> list[tuple[str, float | str]]:
    """The side and the value or column of each censoring bound."""
    sides = [(side, getattr(bounds, side)) for bounds in family.censoring for side in ("left", "right")]
    return [(side, bound) for side, bound in sides if isinstance(bound, str) or np.isfinite(bound)]


def _stands_for_a_flag(data: ModelData, side: str, bound: float | str) -> bool:
    """Whether the uncensored rows have a placeholder: one value that censors no row, or y plus a constant."""
    if not isinstance(bound, str):
        return False

    def per_block(rows: Rows) -> tuple[Range, ...]:
        y, at = (np.asarray(each) * (-1 if side == "left" else 1) for each in (rows.y, rows.columns[f"bound {bound}"]))
        parts = at[y >= at], at[y < at], (at - y)[y < at]
        return tuple(Range(each.min(initial=np.inf), each.max(initial=-np.inf)) for each in parts)

    censored, others, gaps = data.source.sum(per_block)
    if not (censored.width >= 0 and others.high >= others.low):
        return False
    return others.low > censored.high if others.low == others.high else gaps.width <= _SAME_GAP * gaps.low


def _censored_times(data: ModelData, family: Family) -> tuple[str, ...]:
    """How many of a Surv response's times are censored in each way. Some must be bounded on each side."""
    ends = family.require("ends", "Surv")

    def per_block(rows: Rows) -> Floats:
        low, high = ends(np.asarray(rows.y), **rows.numpy_columns)
        right, left = high == np.inf, (low <= family.span.low) & (low < high) & (high < np.inf)
        return np.stack([right, left, (low < high) & ~(right | left)]) @ np.asarray(rows.counts, dtype=float)

    counts = dict(zip(("on the right", "on the left", "in an interval"), data.source.sum(per_block), strict=True))
    for side in ("on the right", "on the left"):
        if counts[side] == data.nobs:
            raise DataError(
                f"Every row of {data.response.label} is censored {side}, so nothing can be estimated. An event is "
                "1 or True, and a censored time is 0 or False."
            )
    return tuple(f"{count:.0f} {side}" for side, count in counts.items() if count)


def _censored_count(data: ModelData, family: Family, side: str, bound: float | str) -> int:
    """The observations at or beyond a bound. A column of zeros and ones must behave as a bound, and not as a flag."""
    censored_value, sign = family.require("censored_value", "Censoring"), -1 if side == "left" else 1

    def per_block(rows: Rows) -> Floats:
        y, columns = np.asarray(rows.y), rows.numpy_columns
        at = columns[f"bound {bound}"] if isinstance(bound, str) else np.full(len(y), bound)
        censored = (censored_value(y, **columns) == at) & (sign * y >= sign * at)
        kinds = [censored, sign * y > sign * at, at == 0, at == 1, censored & (at == 0), censored & (at == 1)]
        return np.stack(kinds) @ np.asarray(rows.counts, dtype=float)

    count, past, zeros, ones, on_zero, on_one = np.rint(data.source.sum(per_block))
    if zeros and ones and zeros + ones == data.nobs and (past or not (on_zero and on_one)):
        raise DataError(
            f"{side}={bound} holds only 0 and 1, so it looks like a flag, but a censoring bound is the value at which "
            f"{data.response.label} is censored. {_bound_from_flag(data, side)} If the bounds really are 0 and 1, "
            "set each censored response equal to its bound."
        )
    return int(count)


def _bound_from_flag(data: ModelData, side: str) -> str:
    return f"If a flag marks the censored rows, leave out censored() and write {_surv(data, side)}."


def _surv(data: ModelData, side: str) -> str:
    if side == "right":
        return f"the response as Surv({data.response.label}, event), where event is 0 in the censored rows"
    return f"the response as Surv(low, {data.response.label}, type='interval2'), with low missing in the censored rows"


def _require_support(data: ModelData, family: Family) -> None:
    """Name the first rows that lie outside the family's support."""
    if data.response.form == SUCCESSES_AND_FAILURES and not family.takes_weights:
        raise DataError(
            f"To take {data.response.label}, {family.name} needs a keyword-only argument `weights`, as in "
            "def density(y, mu, *, weights). y is then the proportion of successes, and weights the trials."
        )
    if family.response == "incomplete" and not data.source.sum(lambda rows: rows.total(rows.y == rows.y)):
        raise DataError(f"The response {data.response.label} is missing in every row.")
    if data.weighted and not family.takes_weights:
        raise DataError(
            f"Precision weights have no meaning for {family.name}. Use freq_weights to repeat rows, or "
            "sampling_weights for a survey's, or give a family of your own a keyword-only argument `weights`."
        )
    if (support := family.support) is None or support is is_number:  # only finite responses are read
        return

    def per_block(rows: Rows) -> FirstFew:
        outside = ~np.asarray(support(rows.y, **rows.columns))
        if not (named := row_labels(rows, outside)):
            return named
        pairs = zip(named.first, rows.y[outside], strict=False)
        return replace(named, first=tuple(f"{label} ({value:g})" for label, value in pairs))

    if outside := in_long_blocks(data.source).sum(per_block):
        raise DataError(
            f"The response {data.response.label} is outside the support of {family.name} in rows {outside}. "
            f"It must be {family.support_text}."
        )
