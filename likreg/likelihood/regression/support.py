"""Matching a family to its response, and refusing a response that it cannot have produced."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, FirstFew
from likreg.families.family import Family
from likreg.families.links import as_domain
from likreg.sources.model_data import ModelData
from likreg.tables.table import row_labels

_NEARLY_POSITIVE = 1e-4  # the share of the sum of y^2 that negative values may have in a positive but noisy response


def for_response(data: ModelData, family: Family) -> Family:
    """The family for these levels and, under the inverse link, for the branch that the response is on.

    A step across that link's pole leads to a lower local maximum, so a positive response keeps positive means.
    """
    family = family.for_levels(data.response.levels)
    mean, *others = family.parameters
    if mean.link.name != "inverse" or mean.domain != as_domain("real"):
        return family
    negative, whole = data.source.sum(lambda rows: (rows.total(np.minimum(rows.y, 0) ** 2), rows.total(rows.y**2)))
    positive = replace(family, parameters=(replace(mean, domain=as_domain("positive")), *others))
    return positive if negative < _NEARLY_POSITIVE * whole else family


def require_support(data: ModelData, family: Family) -> None:
    """Name the first rows that lie outside the family's support."""
    if data.weighted and not family.takes_weights:
        raise DataError(
            f"Precision weights have no meaning for {family.name}. Use freq_weights to repeat rows, or give a family "
            "of your own a keyword-only argument `weights`."
        )
    if (support := family.support) is None:
        return

    def per_block(rows: Rows) -> FirstFew:
        outside = ~np.asarray(support(rows.y, **rows.columns))
        if not (named := row_labels(rows, outside)):
            return named
        pairs = zip(named.first, rows.y[outside], strict=False)
        return replace(named, first=tuple(f"{label} ({value:g})" for label, value in pairs))

    if outside := data.source.sum(per_block):
        raise DataError(
            f"The response {data.response.label} is outside the support of {family.name} in rows {outside}. "
            f"It must be {family.support_text}."
        )
