"""The report that `Fit.check` returns."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from likreg.inference.diagnostics.findings import LEVEL, Findings, tabulated
from likreg.results.report import Report, p_text, significant


@dataclass(frozen=True, repr=False)
class Checks(Report):
    """What `check()` found. It prints as a report, and `table` has a row for each test."""

    table: pd.DataFrame


def report_checks(findings: Findings) -> Checks:
    """The table of tests, then each one's reading, and then any notes."""
    table, notes = tabulated(findings), [each for each in findings.values() if isinstance(each, str)]
    if table.empty:
        none = "No check applies: the fit is exact, or its family lacks a mean, variance and cdf."
        return Checks(tuple(notes or [none]), table)
    cells = {
        "Test": table.test,
        "Statistic": table.statistic.map(significant),
        "df": ["" if np.isnan(df) else f"{df:g}" for df in table.df],
        "p-value": table.p_value.map(p_text),
        "": np.where(table.p_value < LEVEL, "doubtful", "ok"),
    }
    lines = [
        *(f"{_capitalised(str(name))}. {reading}" for name, reading in table.reading.items()),
        *notes,
        f"Each is read at p < {LEVEL}. With many rows, even a harmless departure shows: see plot('diagnostics').",
    ]
    return Checks((pd.DataFrame(cells), *(f"\n{textwrap.fill(line, 100)}" for line in lines)), table)


def _capitalised(name: str) -> str:
    """But for a smooth's k, which is the name of an option."""
    return name if name.startswith("k of") else name[0].upper() + name[1:]
