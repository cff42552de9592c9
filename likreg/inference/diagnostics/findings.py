"""The results of tests of a model's assumptions, and how they are read together."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from likreg.inference.wald import Test

LEVEL = 0.05
# A wrong mean distorts every residual, and a changing spread gives them heavy tails. No test can tell these apart.
_OF_SHAPE = ("normality", "distribution")
_OF_LEVELS_OR_COUNTS = ("overdispersion", "excess zeros", "proportional odds")
_CONSEQUENCES = {
    "linearity": ("constant variance", "independence", *_OF_SHAPE, *_OF_LEVELS_OR_COUNTS),
    "constant variance": _OF_SHAPE,
}


class Finding(NamedTuple):
    """A test, with its reading if it passes and if it fails."""

    test: Test
    passed: str
    failed: str


Findings = dict[str, Finding | str | None]  # by assumption: a test, a note, or None where no test applies


def tabulated(findings: Findings) -> pd.DataFrame:
    """A row for each test that has a p-value, with its reading."""
    rows, doubtful = {}, list[str]()
    for name, finding in findings.items():
        if isinstance(finding, Finding) and np.isfinite((test := finding.test).p_value):
            reading = finding.passed
            if test.p_value < LEVEL:
                causes = [cause for cause in doubtful if name in _CONSEQUENCES.get(cause, ())]
                reading = finding.failed + (f" But see to {causes[0]} first: it may be the cause." if causes else "")
                doubtful.append(name)
            rows[name] = test.name, test.statistic, float(test.df), test.p_value, reading
    return pd.DataFrame(list(rows.values()), list(rows), ["test", "statistic", "df", "p_value", "reading"])


def confirmed(classical: Test, robust: Callable[[], Test]) -> Test:
    """The classical test, unless it rejects and a form of it that assumes less does not: then that form."""
    if classical.p_value < LEVEL and (second := robust()).p_value >= LEVEL:
        return second
    return classical
