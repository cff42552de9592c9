"""`Surv(...)`, the response of times that may be censored, as in R's survival package."""

from __future__ import annotations

import numpy as np

from likreg.errors import DataError
from likreg.formula.parser import Node
from likreg.formula.response import Encoded, Response, ResponseColumns, ResponseKind
from likreg.numerics.arrays import Floats
from likreg.tables.model_frame import Frame

# The keywords of the columns that come with y. A space keeps each apart from a family's own.
EVENT, LOW, HIGH, ENTRY = "Surv event", "Surv low", "Surv high", "Surv entry"


def _right_censored(frame: Frame, label: str, time: Floats, event: Floats) -> Encoded:
    frame.refuse(
        (event != 0) & (event != 1),
        f"The event of {label} is neither 0 nor 1",
        "Compare it with the value that marks an event, as in Surv(time, status == 2). For the two ends of an "
        "interval, add type='interval2'.",
    )
    return np.array(time), {EVENT: np.array(event)}


def _entered_late(frame: Frame, label: str, entry: Floats, time: Floats, event: Floats) -> Encoded:
    y, columns = _right_censored(frame, label, time, event)
    frame.refuse(
        entry >= time, f"The entry of {label} is not before its time", "Correct those rows, or leave them out."
    )
    return y, columns | {ENTRY: np.array(entry)}


def _between(frame: Frame, label: str, low: Floats, high: Floats) -> Encoded:
    """y is the middle of the interval, or its one finite end."""
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    frame.refuse(low > high, f"The low end of {label} is above its high end")
    frame.refuse(np.isinf(low) & np.isinf(high), f"{label} has no finite end")
    y = np.where(np.isinf(low), high, low) / 2 + np.where(np.isinf(high), low, high) / 2
    return y, {LOW: low, HIGH: high}


# By R's name for each type.
FORMS = {
    "right": ResponseColumns("Surv", ("time", "event"), (EVENT,), _right_censored),
    "counting": ResponseColumns("Surv", ("entry", "time", "event"), (EVENT, ENTRY), _entered_late),
    "interval2": ResponseColumns("Surv", ("low", "high"), (LOW, HIGH), _between, open_ended=True),
}
_KEYWORDS = {"right": ("time", "event"), "counting": ("time", "time2", "event"), "interval2": ("time", "time2")}  # R's


def survival_response(call: Node, kind: ResponseKind) -> Response:
    """The response that a call of `Surv` stands for."""
    given = list(zip(call.keywords, call.args, strict=True))
    types = [node.value if node.kind == "literal" else None for keyword, node in given if keyword == "type"]
    given = [(keyword, node) for keyword, node in given if keyword != "type"]
    name = str(types[0]) if types else "counting" if len(given) == 3 else "right"
    named = {keyword: node for keyword, node in given if keyword}
    unnamed = [node for keyword, node in given if not keyword]
    keywords = _KEYWORDS.get(name, ())
    if (
        not given
        or len(types) > 1
        or len(given) != len(keywords)
        or len(named.keys() & keywords) + len(unnamed) < len(given)
    ):
        raise DataError(
            "Write Surv(time, event), Surv(entry, time, event) for late entry, or Surv(low, high, type='interval2'), "
            f"in which a missing end is open. Got {call.label}."
        )
    if kind != "numeric":
        raise DataError(f"{call.label} needs a family of numbers with a cdf, such as 'weibull' or 'lognormal'.")
    return Response(call.label, kind, tuple(named.get(key) or unnamed.pop(0) for key in keywords), FORMS[name])
