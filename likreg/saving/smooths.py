"""The section "smooths": how much each smooth was shrunk. Their coefficients are among the other coordinates."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from likreg.likelihood.smooths.model import Smoothed, Smoothness
from likreg.saving.file import Section
from likreg.saving.values import array, numbers, require


def stored_smooths(model: Smoothed) -> Section:
    found = model.smoothness
    terms = [
        {
            "label": each.label,
            "precision": numbers(found.precisions[each.span]),
            "shares": numbers(found.shares[k]),
            "trace_of_squared_shares": numbers(found.squared_shares[k]),
            "cross_products": numbers(found.grams[k]),
        }
        for k, each in enumerate(model.each)
    ]
    return {"reml": model.reml, "conditional_log_likelihood": numbers(found.loglik), "terms": terms}


def read_smooths(stored: Section, base: Any) -> Smoothed:
    model, terms = Smoothed(base, stored["reml"]), stored["terms"]
    require([each.label for each in model.each] == [own["label"] for own in terms], "it lists other smooths")
    precisions, shares, grams = np.zeros(model.parameters.size), [], []
    for each, own in zip(model.each, terms, strict=True):
        precisions[each.span] = array(own["precision"], width := each.span.stop - each.span.start)
        shares.append(array(own["shares"], width, width))
        grams.append(array(own["cross_products"], len(each.columns), len(each.columns)))
    found = Smoothness(
        precisions=precisions,
        shares=tuple(shares),
        squared_shares=array([own["trace_of_squared_shares"] for own in terms], len(terms)),
        loglik=float(stored["conditional_log_likelihood"]),
        grams=tuple(grams),
    )
    return replace(model, fitted=found)
